"""The daemon's page, in headless Chromium.

The small models here answer in ways that a test can foresee, and go through the real decoders.
"""

import os
import re
import signal
import threading
from contextlib import closing, contextmanager, suppress
from http.client import HTTPConnection
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import numpy as np
import pytest
from browser import DESKTOP, PHONE, Browser
from drawing import CLASS_NAMES, one_of_each
from harness import PATIENCE_SECONDS, SHAPES, Daemon
from onnx_builder import OnnxBuilder
from PIL import ExifTags, Image, ImageDraw
from repositories import adder, write
from selenium.webdriver.common.keys import Keys
from selenium.webdriver.support.select import Select

MARKUP = "<img src=x onerror=\"document.title='ran'\"><b>bold</b> &amp; </li><script>x()</script>"
LONG = "Überlänge猫" * 60
LABELS = [MARKUP, "green", LONG]
ODD_NAME = '<b id=x>"it\'s" #1  %41 100%? 猫 ' + "w" * 120
RGB = "channels: rgb  pixel_range: 1  "

# Left, top, right and bottom, as shares of the photo. The second is in its top right corner.
BOXES = np.array([[0.125, 0.25, 0.5, 0.75], [0.75, 0, 1, 0.375]])


def colour_meter():
    """Its three classes score the photo's mean red, green and blue."""
    b = OnnxBuilder()
    return b.finish(b.Flatten(b.GlobalAveragePool(b.input(1, 3, 64, 64)))).SerializeToString()


def always(output):
    b = OnnxBuilder()
    mean = b.ReduceMean(b.Flatten(b.GlobalAveragePool(b.input(1, 3, 64, 64))), axes=[1])
    nothing = b.Mul(b.Unsqueeze(mean, [2]), 1e-9)
    return b.finish(b.Add(nothing, np.float32(output[None]))).SerializeToString()


def two_boxes():
    """An Ultralytics head that finds the first label at 90% and the last at 60%."""
    head = np.zeros((4 + len(LABELS), 84))
    head[:2, :2] = 64 * (BOXES[:, :2] + BOXES[:, 2:]).T / 2
    head[2:4, :2] = 64 * (BOXES[:, 2:] - BOXES[:, :2]).T
    head[4, 0], head[6, 1] = 0.9, 0.6
    return always(head)


def ink_finder():
    """A map of text, which takes all that is dark for it."""
    b = OnnxBuilder()
    darkness = b.Conv(b.input(1, 3, 128, 128), np.full((1, 3, 1, 1), -1 / 3), np.ones(1))
    return b.finish(darkness).SerializeToString()


def files_of(name, model, settings, labels=()):
    files = {f"{name}.onnx": model, f"{name}.photo.textproto": RGB + settings}
    return files | ({f"{name}.labels.txt": "\n".join(labels)} if labels else {})


CLASSES = 'decoder: "classes"  scores: probabilities'
COLOURS = files_of("colours", colour_meter(), CLASSES, ["red", "green", "blue"])


@pytest.fixture(scope="module")
def daemon(tmp_path_factory):
    files = {
        **COLOURS,
        **files_of(ODD_NAME, colour_meter(), CLASSES, LABELS),
        **files_of("boxes", two_boxes(), 'decoder: "ultralytics"  resize: stretch', LABELS),
        **files_of("ink", ink_finder(), 'decoder: "dbnet"  resize: stretch  scores: probabilities'),
        **files_of(
            "reader",
            always(np.eye(4)[[1, 1, 0, 2, 3]]),
            'decoder: "ctc"  scores: probabilities  blank: first',
            "<i>",
        ),
        "adder/1/model.onnx": adder(1),
        "adder/2/model.onnx": adder(2),
        "adder/config.pbtxt": "version_policy { all {} }",
        "<u>broken.onnx": "no model",
    }
    with Daemon(write(tmp_path_factory.mktemp("models"), files), SHAPES) as running:
        yield running


@pytest.fixture(scope="module")
def browser(chromium):
    with Browser(*chromium) as running:
        yield running


@pytest.fixture
def page(browser):
    yield browser
    assert browser.leave() == []


@pytest.fixture
def plain(tmp_path):
    """Makes a photo of one colour."""

    def make(colour, suffix="png"):
        path = tmp_path / f"{colour}.{suffix}"
        Image.new("RGB", (320, 200), colour).save(path)
        return path

    return make


def on_photo(page, selector):
    """The elements' boxes, as shares of the photo that is shown."""
    (photo,) = page.boxes("#photo")
    return (page.boxes(selector) - np.tile(photo[:2], 2)) / np.tile(photo[2:] - photo[:2], 2)


def model_rows(page):
    parts = "['.name', '.badge', '.counts', '.reason', '.photo-problem']"
    return page.each("#models > li", f"{parts}.map(part => e.querySelector(part).textContent)")


def state_of(page, model):
    return [state for name, state, *_ in model_rows(page) if name == model]


def device_of(daemon):
    (device,) = daemon.http("GET", "/status")[1]["devices"]
    return device


@contextmanager
def proxy(daemon, prefix):
    """Serves the daemon under a prefix. Its `intercept` may deal with a request instead."""

    class Handler(BaseHTTPRequestHandler):
        def forward(self):
            body = self.rfile.read(int(self.headers.get("content-length", 0)))
            if not self.path.startswith(prefix + "/"):
                return self.send_error(404)
            if server.intercept(self):
                return None
            with closing(HTTPConnection(daemon.http_url, timeout=PATIENCE_SECONDS)) as upstream:
                upstream.request(self.command, self.path[len(prefix) :], body, dict(self.headers))
                response = upstream.getresponse()
                self.send_response_only(response.status)
                for header in response.getheaders():
                    self.send_header(*header)
                with suppress(ConnectionError):
                    self.end_headers()
                    self.wfile.write(response.read())

        do_GET = do_POST = forward

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        server.intercept = lambda _: False
        server.address = f"127.0.0.1:{server.server_port}{prefix}"
        threading.Thread(target=server.serve_forever).start()
        try:
            yield server
        finally:
            server.shutdown()


def test_lists_each_version_with_its_state_and_offers_those_that_take_photos(page, daemon):
    page.open(daemon.http_url)
    assert page.text("#health") == "Ready"
    rows = model_rows(page)
    adders = [row for row in rows if row[0] == "adder"]
    assert sorted(counts for _, _, counts, *_ in adders) == [
        "Version 1 · 0 requests",
        "Version 2 · 0 requests",
    ]
    assert all(state == "Ready" and problem for _, state, _, _, problem in adders)
    ((_, state, _, reason, _),) = [row for row in rows if row[0] == "<u>broken"]
    assert state == "Unavailable"
    assert reason and reason in page.text("#models .reason")
    offered = {ODD_NAME, "boxes", "colours", "ink", "reader", "shapes"}
    assert set(page.each("#model option", "e.value")) == offered


def test_names_and_labels_stay_text(page, daemon, plain):
    page.open(daemon.http_url)
    assert ODD_NAME in page.texts("#models .name")
    assert ODD_NAME in page.each("#model option", "e.textContent")
    foreign = "body :is(b, i, u, script, [onerror])"

    assert page.ask(ODD_NAME, plain("#ff8020")) == LABELS
    assert page.text("#caption") == f"{MARKUP} · 100%"
    assert page.each(foreign, "e.outerHTML") == []

    page.choose("boxes")
    assert page.findings() == [MARKUP, LONG]
    assert set(page.texts(".tag .label")) == {MARKUP, LONG}
    assert page.each(foreign, "e.outerHTML") == []

    page.choose("reader")
    assert page.findings() == ["<i>"]
    assert page.text("#caption") == "<i>"
    assert page.each(foreign, "e.outerHTML") == []
    assert page.driver.title == "Inferry"


def test_photos_come_by_picker_drop_and_paste(page, daemon, plain):
    page.open(daemon.http_url)
    page.choose("colours")
    for give, photo in [
        (page.pick, plain("red", "jpg")),
        (page.drop, plain("green", "bmp")),
        (page.paste, plain("blue")),
    ]:
        give(photo)
        page.wait(lambda photo=photo: page.findings()[0] == photo.stem)
        assert page.pixels("#photo")[20, 20].argmax() == ["red", "green", "blue"].index(photo.stem)


@pytest.mark.parametrize("screen", [DESKTOP, PHONE], ids=["desktop", "phone"])
def test_boxes_lie_where_the_model_put_them_and_nothing_overflows(page, daemon, plain, screen):
    page.open(daemon.http_url, screen)
    page.ask("boxes", plain("white"))
    np.testing.assert_allclose(on_photo(page, "polygon")[::-1], BOXES, atol=0.015)
    tags = on_photo(page, ".tag")
    assert len(tags) == 2 and tags.min() > -0.001 and tags.max() < 1.001
    picture = page.pixels("#photo")
    height, width, _ = picture.shape
    assert np.ptp(picture[height // 2, width // 8]) > 100, "the left edge has a colour"
    assert picture[height // 2, width // 4].min() > 250, "the inside is clear"

    page.find("#findings li").click()
    np.testing.assert_allclose(on_photo(page, "polygon.chosen"), BOXES[:1], atol=0.015)

    page.choose(ODD_NAME)
    assert LONG in page.findings()
    assert page.boxes(".card, .card :is(h3, p, span, select)")[:, 2].max() <= screen["width"]
    assert page.each("html", "e.scrollWidth") == [screen["width"]]


def test_a_phone_offers_its_camera_and_follows_the_dark_scheme(page, daemon, plain):
    page.open(daemon.http_url, PHONE, "dark")
    assert page.pixels("header")[0, 0].max() < 50
    assert page.texts("#shoot") == ["Camera"]
    controls = page.boxes("#shoot, #choose, #model, #min-confidence")
    assert (controls[:, 3] - controls[:, 1]).min() >= 44
    page.choose("colours")
    page.pick(plain("blue", "jpg"), "input[capture]")
    assert page.findings()[0] == "blue"


def test_the_least_confidence_is_sent(page, daemon, plain):
    page.open(daemon.http_url)
    assert len(page.ask("boxes", plain("white"))) == 2
    Select(page.find("#min-confidence")).select_by_visible_text("75%")
    assert page.findings() == [MARKUP]
    assert page.texts(".tag .confidence") == ["90%"]
    assert page.ask("ink", plain("white")) == []
    assert page.text("#summary").startswith("Nothing found")
    assert len(page.boxes("polygon")) == 0


@pytest.mark.parametrize(("suffix", "orientation"), [("jpg", 6), ("jpg", 2), ("png", 7)])
def test_corners_surround_the_ink_of_a_turned_photo(page, daemon, tmp_path, suffix, orientation):
    photo = Image.new("RGB", (400, 300), "white")
    ImageDraw.Draw(photo).polygon([(40, 60), (160, 30), (166, 54), (46, 84)], "black")
    exif = Image.Exif()
    exif[ExifTags.Base.Orientation] = orientation
    photo.save(tmp_path / f"turned.{suffix}", exif=exif)
    page.open(daemon.http_url)
    assert page.ask("ink", tmp_path / f"turned.{suffix}") == ["text"]
    (columns,) = page.each("polygon", "[...e.points].map(point => point.x)")
    assert len(set(columns)) == 4, "the outline is slanted, as the ink is"

    ink = page.pixels("#photo").max(axis=2) < 20
    assert (ink.shape[0] > ink.shape[1]) == (orientation > 4)
    centre = np.argwhere(ink).mean(axis=0) / ink.shape
    (outline,) = on_photo(page, "polygon")
    np.testing.assert_allclose((outline[:2] + outline[2:]) / 2, centre[::-1], atol=0.03)


def test_a_mask_tints_each_shape_in_the_colour_of_its_finding(page, daemon, tmp_path):
    scene = one_of_each(np.random.default_rng(0), 144, 192)
    photo = np.uint8(scene.image * 255)
    Image.fromarray(photo).save(tmp_path / "scene.png")
    page.open(daemon.http_url)
    labels = page.ask("shapes", tmp_path / "scene.png")
    assert sorted(labels) == sorted(CLASS_NAMES[1:])
    page.wait(lambda: page.each(".mask", "e.complete") == [True])
    colours = page.each("#findings li", "e.style.getPropertyValue('--colour')")
    shown = page.pixels("#photo")
    zoom = len(shown) / len(photo)
    for shape in scene.shapes:
        x, y = int(shape.x), int(shape.y)
        colour = np.int64(re.findall(r"\d+", colours[labels.index(CLASS_NAMES[shape.kind])]))
        tinted = shown[int((y + 0.5) * zoom), int((x + 0.5) * zoom)]
        np.testing.assert_allclose(tinted, (photo[y, x] + colour) / 2, atol=12)
    np.testing.assert_allclose(shown[-2, 1], photo[-1, 0], atol=12)


def test_a_real_detector_finds_the_pets(page, shared):
    name = "ssd_mobilenet_v1_coco_300_uint8"
    with Daemon(shared / f"models/{name}.tflite") as daemon:
        page.open(daemon.http_url)
        labels = page.ask(name, shared / "images/pets.jpg")
        assert {"cat", "dog"} & set(labels)
        assert page.texts(".tag .label")[::-1] == labels


def test_a_refusal_shows_the_daemons_words_and_no_old_answer(page, daemon, plain, tmp_path):
    notes = write(tmp_path, {"notes.jpg": "not a photo"}) / "notes.jpg"
    _, refusal = daemon.http("POST", "/v1/vision/custom/boxes", notes.read_bytes())
    page.open(daemon.http_url)
    page.ask("boxes", plain("red"))
    page.pick(notes)
    assert page.outcome() == refusal["error"]
    assert page.texts("#photo, polygon, .tag, #findings li") == []
    assert len(page.ask("boxes", plain("red"))) == 2


def test_device_times_are_those_of_the_latest_batches(page, daemon, plain):
    def seen(device):
        page.wait(lambda: page.text("#devices .counts").startswith(f"{device['batches']} batch"))
        return device

    page.open(daemon.http_url)
    page.ask("colours", plain("red"))
    before = seen(device_of(daemon))
    page.choose("shapes")
    page.findings()
    after = seen(device_of(daemon))
    assert page.text("#devices .label") == after["label"]
    assert page.text("#devices .basis") == "The last batch"
    times = page.texts("#devices dd")
    for stage, text in zip(("h2d", "compute", "d2h"), times, strict=True):
        number, unit = text.split()
        seconds = after[f"{stage}_seconds"] - before[f"{stage}_seconds"]
        shown = float(number) * {"µs": 1e-6, "ms": 1e-3, "s": 1}[unit]
        assert shown == pytest.approx(seconds, rel=0.01, abs=1e-6)

    # A failure shows that another poll has come, and it had no batch.
    rows = model_rows(page)
    assert daemon.http("POST", "/v1/vision/custom/shapes", b"not a photo")[0] == 400
    page.wait(lambda: model_rows(page) != rows)
    assert page.texts("#devices dd") == times


def test_follows_models_that_leave_and_workers_that_restart(page, daemon, plain):
    page.open(daemon.http_url)
    page.ask("colours", plain("red"))
    daemon.client.unload_model("colours")
    page.wait(lambda: state_of(page, "colours") == ["Unavailable"])
    assert page.each("#model :checked", "e.textContent") == ["colours (away)"]
    daemon.client.load_model("colours")
    page.wait(lambda: state_of(page, "colours") == ["Ready"])
    assert page.each("#model :checked", "e.textContent") == ["colours"]

    (worker,) = daemon.workers().values()
    os.kill(worker, signal.SIGKILL)
    page.wait(lambda: page.text("#devices .counts").endswith("1 restart"))
    page.wait(lambda: state_of(page, "colours") == ["Ready"] and daemon.client.is_server_ready())
    page.find("#again").click()
    assert page.findings()[0] == "red"


def test_behind_a_proxy_with_a_prefix(page, daemon, plain):
    with proxy(daemon, "/boards/one") as front:
        page.open(front.address)
        assert page.ask("colours", plain("red"))[0] == "red"
        loaded = page.each("html", "performance.getEntriesByType('resource').map(r => r.name)")[0]
        assert loaded and all(url.startswith(f"http://{front.address}/") for url in loaded)

        front.intercept = lambda request: request.send_error(502) or True
        page.wait(lambda: "502 Bad Gateway" in page.text("#outage"))
        front.intercept = lambda _: False
        page.wait(lambda: page.text("#health") == "Ready")
        assert page.text("#outage") == ""


def test_a_new_photo_ends_the_call_for_the_one_before(page, daemon, plain):
    held, dropped = threading.Event(), threading.Event()

    def hold_first_photo(request):
        if request.command != "POST" or held.is_set():
            return False
        held.set()
        with suppress(ConnectionError):
            request.rfile.read()
        dropped.set()
        return True

    with proxy(daemon, "") as front:
        front.intercept = hold_first_photo
        page.open(front.address)
        page.choose("colours")
        page.pick(plain("red"))
        page.wait(held.is_set)
        page.pick(plain("blue"))
        page.wait(dropped.is_set)
        assert page.findings()[0] == "blue"


def test_asks_for_a_token_and_again_once_it_is_revoked(page, plain, tmp_path):
    def enter(token):
        page.wait(lambda: page.texts("#token-form"))
        assert page.texts("#panels") == []
        page.driver.switch_to.active_element.send_keys(token, Keys.ENTER)

    models = write(tmp_path / "models", COLOURS)
    with Daemon(models, "--token-file", write(tmp_path, {"t": "se#cret"}) / "t") as daemon:
        page.open(daemon.http_url)
        assert "colours" not in page.driver.page_source
        assert page.text("#token-error") == ""
        enter("wrong")
        page.wait(lambda: page.text("#token-error") == "the token is not valid")
        enter(" se#cret ")
        assert page.ask("colours", plain("red"))[0] == "red"
        assert page.driver.current_url == f"http://{daemon.http_url}/"

        page.open(daemon.http_url)
        page.wait(lambda: page.texts("#models .name") == ["colours"])
        write(tmp_path, {"t": "new"})
        daemon.reload()
        enter("new")
        page.wait(lambda: page.texts("#forget-token"))
        page.find("#forget-token").click()
        page.wait(lambda: page.texts("#token-form"))
        assert page.driver.execute_script("return sessionStorage.length") == 0


def test_notices_a_daemon_that_is_frozen_or_gone(page, plain, tmp_path):
    models = tmp_path / "models"
    models.mkdir()
    with Daemon(models, wait_for=r"HTTP on ") as daemon:
        page.open(daemon.http_url)
        assert page.texts("#no-models")
        page.pick(plain("red"))
        assert page.text("#summary") == "Waiting for a model that takes photos"
        write(models, COLOURS)
        daemon.reload()
        assert page.findings()[0] == "red"

        daemon.process.send_signal(signal.SIGSTOP)
        try:
            page.wait(lambda: page.text("#health") == "Unreachable")
        finally:
            daemon.process.send_signal(signal.SIGCONT)
        page.wait(lambda: page.text("#health") == "Ready")
    page.wait(lambda: page.text("#outage").startswith("The daemon does not answer"))
    page.find("#again").click()
    assert page.outcome() == "The daemon does not answer"


def test_every_control_has_a_name(page, daemon, plain):
    page.open(daemon.http_url, PHONE)
    page.ask("boxes", plain("red"))
    nodes = page.driver.execute_cdp_cmd("Accessibility.getFullAXTree", {})["nodes"]
    roles = {"button", "combobox", "image", "region"}
    named = [(n["role"]["value"], n["name"]["value"]) for n in nodes if not n["ignored"]]
    assert roles <= {role for role, _ in named}
    assert [role for role, name in named if role in roles and not name] == []
