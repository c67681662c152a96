"""The ways to send a photo, as each client does it."""

import base64
import io
import json
import queue
import re
import signal
import subprocess
from concurrent.futures import ThreadPoolExecutor

import grpc
import numpy as np
import pytest
import tritonclient.grpc as triton
import tritonclient.http as triton_http
from harness import PATIENCE_SECONDS, UNTIL_FULL, make_inputs, parameters_of, run, wait_until
from onnx_builder import onnx_runtime
from openapi_schema_validator import OAS30Validator
from photo_client import (
    DETECTION,
    PLAIN,
    Served,
    answer_of,
    ask,
    photo_input,
    post,
    refusal,
    send,
    serve,
)
from photo_models import HEAD_SIZE, NAMES, PLANES, detector, probabilities
from photo_oracle import BOX, assert_detections, assert_near, box_of, fit, shown, yolo
from photo_writers import png, save, scene, turned
from PIL import Image
from tritonclient.grpc import service_pb2, service_pb2_grpc
from tritonclient.utils import InferenceServerException

DETECTOR = detector()
CLASSIFIER = Served(probabilities(np.float32([0.4, 0.25, 0.2, 0.1, 0.05])), PLAIN, b"a\nb\nc\nd\ne")
OUTPUT = "Reshape3_0"
PHOTO = save(scene(300, 200), "JPEG")


def head(photo):
    fitted = fit(shown(photo), HEAD_SIZE, "letterbox")
    return fitted, onnx_runtime(DETECTOR)(fitted.planes() / 255)[0]


def assert_found(answer, photo=PHOTO, **limits):
    fitted, (output,) = head(photo)
    limits.setdefault("most", 20 if answer["truncated"] else 300)
    assert (answer["success"], answer["width"], answer["height"]) == (True, *fitted.photo_size)
    assert_detections(answer, yolo(fitted, output[:4].T, output[4:].T, **limits), NAMES)


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    models = {
        "things": Served(DETECTOR),
        "kinds": CLASSIFIER,
        "regions": Served(PLANES, PLAIN + 'decoder: "mask"  scores: logits  max_side: 64'),
        "misnamed": Served(DETECTOR, labels=b"a\nb\n"),
    }
    with serve(tmp_path_factory.mktemp("routes"), models) as running:
        yield running


def curl(daemon, path, *arguments):
    command = ["curl", "-sS", "--noproxy", "*", *arguments, daemon.http_url + path]
    return json.loads(subprocess.check_output(command, timeout=PATIENCE_SECONDS))


def frigate(daemon, key="", **options):
    return post(daemon, DETECTION, data={"api_key": key}, files={"image": PHOTO}, **options)


def test_the_first_example_in_the_docs(shared, tmp_path):
    name, photo = "ssd_mobilenet_v1_coco_300_uint8", shared / "images/pets.jpg"
    with serve(tmp_path, {}, shared / f"models/{name}.tflite") as daemon:
        answer = curl(daemon, DETECTION, "-F", f"image=@{photo}")
        result = run(
            "inferry", "infer", name, photo, "--draw", tmp_path / "out.png", "--url", daemon.url
        )
    assert [p["label"] for p in answer["predictions"][:2]] == ["dog", "dog"]
    assert (result.returncode, result.stdout.count("dog")) == (0, 2), result.stderr
    assert Image.open(tmp_path / "out.png").size == Image.open(photo).size


def test_curl_sends_a_form_or_the_file_alone(server, tmp_path):
    path = tmp_path / 'a "photo"; name=x.jpg'
    path.write_bytes(PHOTO)
    (tmp_path / "plain").write_bytes(PHOTO)
    quoted = str(path).replace('"', '\\"')
    form, body = ["-F", f'image=@"{quoted}"'], ["--data-binary", f"@{path}"]
    for route in (DETECTION, "/v1/vision/custom/things"):
        for arguments in [
            form,
            ["-F", f"image=<{tmp_path}/plain"],
            [*form, "-H", "Transfer-Encoding: chunked"],
            [*form, "-H", "Expect: 100-continue"],
            body,
            [*body, "-H", "Content-Type: image/jpeg"],
        ]:
            assert_found(curl(server, route, *arguments))
    assert_found(curl(server, DETECTION + "?x&max_results=2", *body), most=2)
    limits = ["-F", "min_confidence=0.7", "-F", "unknown=1"]
    assert_found(curl(server, DETECTION, *form, *limits), least=0.7)


@pytest.mark.parametrize("key", ["", "not needed"])
def test_frigate_gets_at_most_twenty_sorted_boxes(server, key):
    status, answer = frigate(server, key)
    assert status == 200
    assert_found(answer)
    assert answer["count"] == 20 < ask(server, "things", PHOTO, max_results=99)["count"]
    assert (answer["model"], answer["decoder"]) == ("things", "ultralytics")
    assert answer["device"] in server.workers()
    assert {type(answer[key]) for key in ("inferenceMs", "processMs")} == {int}
    for prediction in answer["predictions"]:
        assert set(prediction) == {"label", "class", "confidence", *BOX}
        assert {type(value) for value in box_of(prediction)} == {int}


@pytest.mark.parametrize(
    ("field", "value"),
    [
        *(("min_confidence", value) for value in ("-0.1", "40", "nan", "high", "0.5x")),
        *(("max_results", value) for value in ("0", "-1", "10001", "2.5", "9" * 30)),
    ],
)
def test_a_limit_out_of_range_is_named(server, field, value):
    assert field in refusal(send(server, "things", PHOTO, **{field: value}))


def test_the_list_names_the_detectors_that_take_photos(server):
    status, answer = server.http("POST", "/v1/vision/custom/list")
    assert (status, answer["success"], answer["models"]) == (200, True, ["things"])


def test_answers_are_as_the_openapi_file_says(server):
    components = server.http("GET", "/openapi.json")[1]["components"]
    schema = components["schemas"]["PhotoAnswer"]
    for model in ("things", "kinds", "regions"):
        answer = ask(server, model, PHOTO)
        OAS30Validator({**schema, "components": components}).validate(answer)
        assert set(answer) <= set(schema["properties"])
        assert set(answer["predictions"][0]) <= set(components["schemas"]["Finding"]["properties"])


def test_errors_have_the_form_of_an_answer(server):
    assert "absent" in refusal(send(server, "absent", PHOTO), 404)
    assert "empty" in refusal(send(server, "things", b""))
    assert "empty" in refusal(post(server, DETECTION))
    assert "cut short" in refusal(send(server, "things", PHOTO[:-500]))
    huge = png(scene(1, 1), 2, claimed_size=(12_000, 10_001))
    assert "max_photo_megapixels" in refusal(send(server, "things", huge), 413)
    refusal(server.http("GET", DETECTION), 405)


def test_which_detector_is_the_default(tmp_path):
    with serve(tmp_path, {"kinds": CLASSIFIER}) as daemon:
        assert "detector" in refusal(frigate(daemon), 404)
    two = {"first": Served(DETECTOR), "second": Served(DETECTOR)}
    with serve(tmp_path, two) as daemon:
        assert re.search("uses the detector first.*second.*default_detector", daemon.log())
        assert frigate(daemon)[1]["model"] == "first"
        assert daemon.http("POST", "/v1/vision/custom/list")[1]["models"] == ["first", "second"]
        daemon.client.unload_model("first")
        assert frigate(daemon)[1]["model"] == "second"
        daemon.client.load_model("first")
        assert frigate(daemon)[1]["model"] == "second"
    with serve(
        tmp_path, two, "--default-detector", "second", config='default_detector: "first"'
    ) as daemon:
        assert frigate(daemon)[1]["model"] == "second"
    with serve(tmp_path, two, config='default_detector: "third"') as daemon:
        assert "third" in refusal(frigate(daemon), 404)


def test_only_frigate_s_routes_cut_at_20_and_an_answer_says_so(tmp_path):
    models = {"a": Served(DETECTOR), "set": Served(DETECTOR, "max_results: 25")}
    with serve(tmp_path, models) as daemon:
        whole = answer_of(daemon.client.infer("a", photo_input(PHOTO)))
        assert_found(whole, most=300)
        assert (whole["count"] > 25, whole["truncated"]) == (True, False)
        for answer, count in [
            (frigate(daemon)[1], 20),
            (ask(daemon, "a", PHOTO), 20),
            (ask(daemon, "set", PHOTO, api_key=""), 20),
            (ask(daemon, "set", PHOTO), 25),
            (ask(daemon, "a", PHOTO, max_results=whole["count"]), whole["count"]),
        ]:
            assert answer["predictions"] == whole["predictions"][:count]
            assert answer["truncated"] == (count < whole["count"])


def test_frigate_gets_the_labels_that_it_knows_first(tmp_path):
    labels = b"motorbike\nperson\nTruck\nsofa\ndog"
    with serve(tmp_path, {"a": Served(DETECTOR, labels=labels)}) as daemon:
        found = ask(daemon, "a", PHOTO)["predictions"]
        expected = sorted(found, key=lambda p: p["label"] in ("motorbike", "sofa"))
        assert frigate(daemon)[1]["predictions"] == expected != found


def test_the_api_key_is_a_token(tmp_path):
    (tmp_path / "tokens").write_text("secret\n")
    models = {"things": Served(DETECTOR)}
    with serve(tmp_path, models, "--token-file", tmp_path / "tokens") as daemon:
        right, wrong = ({"Authorization": f"Bearer {token}"} for token in ("secret", "other"))
        key_last = [("image", PHOTO), ("api_key", (None, "secret"))]
        for _, answer in [
            frigate(daemon, "secret"),
            frigate(daemon, headers=right),
            post(daemon, DETECTION, files=key_last),
            post(daemon, DETECTION, data=PHOTO, headers=right),
        ]:
            assert_found(answer)
        for reply in [
            *(frigate(daemon, key) for key in ("", "secre", "secret2")),
            frigate(daemon, headers=wrong),
            send(daemon, "things", PHOTO),
            send(daemon, "absent", PHOTO),
            post(daemon, DETECTION, data=PHOTO),
            daemon.http("POST", "/v1/vision/custom/list"),
        ]:
            assert "token" in refusal(reply, 401)
        listed = post(daemon, "/v1/vision/custom/list", files={"api_key": (None, "secret")})
        assert listed[1]["models"] == ["things"]
        plain_form = post(daemon, "/v1/vision/custom/list", data="x=1&api_key=s%65cret")
        assert plain_form == listed
        assert daemon.http("GET", "/v1/status/ping") == (200, {"success": True})
        with pytest.raises(InferenceServerException, match="UNAUTHENTICATED"):
            daemon.client.infer("things", photo_input(PHOTO))
        assert "secre" not in daemon.log()


def part(name, contents, disposition='Content-Disposition: form-data; name="{}"'):
    return b"--edge\r\n%b\r\n\r\n%b\r\n" % (disposition.format(name).encode(), contents)


IMAGE, END, FORM = part("image", PHOTO), b"--edge--\r\n", "multipart/form-data; boundary=edge"


@pytest.mark.parametrize(
    ("content_type", "body"),
    [
        # As .NET writes it.
        (
            'multipart/form-data; boundary="edge"',
            part(
                "image",
                PHOTO,
                "Content-Type: image/jpeg\r\n"
                "Content-Disposition: form-data; name={}; filename=a.jpg; filename*=utf-8''a.jpg",
            )
            + END,
        ),
        ("Multipart/Form-Data; charset=utf-8; Boundary=edge", IMAGE + END),
        (FORM, part("image", PHOTO, 'content-disposition:form-data;filename="x";name="{}"') + END),
        (FORM, b"a preamble\r\n" + IMAGE + END + b"an epilogue"),
        (FORM, IMAGE + END.strip()),
        (FORM, part("image", PHOTO + b"--edge\r\n--edg\r\n") + END),
        (FORM, part("other", b"") * 63 + IMAGE + END),
    ],
    ids=["unquoted", "capitals", "name last", "preamble", "no line end", "near boundary", "64"],
)
def test_forms_as_other_clients_write_them(server, content_type, body):
    assert_found(server.http("POST", DETECTION, body, {"Content-Type": content_type})[1])


@pytest.mark.parametrize(
    ("content_type", "body", "named"),
    [
        ("multipart/form-data", IMAGE + END, "boundary"),
        (FORM + "2", IMAGE + END, "form"),
        (FORM, b"", "empty"),
        (FORM, END, "image"),
        (FORM, part("file", PHOTO) + END, "image"),
        (FORM, IMAGE, "form"),
        (FORM, IMAGE[:30], "form"),
        (FORM, part("image", PHOTO, "Content-Type: image/jpeg") + END, "form|image"),
        (FORM, part("other", b"") * 64 + IMAGE + END, "64"),
    ],
    ids=[
        "no boundary",
        "other boundary",
        "empty",
        "no parts",
        "no image",
        "no end",
        "cut",
        "no name",
        "65",
    ],
)
def test_a_malformed_form_is_refused(server, content_type, body, named):
    reply = server.http("POST", DETECTION, body, {"Content-Type": content_type})
    assert re.search(named, refusal(reply))
    assert frigate(server)[0] == 200


@pytest.mark.parametrize("module", [triton, triton_http], ids=["grpc", "http"])
def test_tritonclient_sends_bytes(server, module):
    with module.InferenceServerClient(
        server.url if module is triton else server.http_url
    ) as client:
        for shape, name in [((1,), "photo"), ((1, 1), "input0")]:
            result = client.infer("things", photo_input(PHOTO, module, shape, name))
            assert_found(answer_of(result))
            assert result.as_numpy(OUTPUT) is None

        inputs = photo_input(PHOTO, module)
        for parameters, limits in [
            ({"min_confidence": 0.7}, {"least": 0.7}),
            ({"min_confidence": 0, "max_results": 3}, {"least": 0, "most": 3}),
        ]:
            assert_found(answer_of(client.infer("things", inputs, parameters=parameters)), **limits)

        for names in ([OUTPUT], ["answer", OUTPUT], [OUTPUT, "answer"]):
            outputs = [module.InferRequestedOutput(name) for name in names]
            result = client.infer("things", inputs, outputs=outputs)
            assert_near(result.as_numpy(OUTPUT), head(PHOTO)[1], 1e-3)
            if "answer" in names:
                assert_found(answer_of(result))

        two = module.InferInput("photo", [2], "BYTES")
        two.set_data_from_numpy(np.array([PHOTO, PHOTO], object))
        for arguments, named in [
            ({"inputs": [two]}, "each photo by itself"),
            ({"inputs": inputs, "outputs": [module.InferRequestedOutput("absent")]}, "absent"),
            ({"inputs": inputs, "parameters": {"min_confidence": 2.0}}, "min_confidence"),
            ({"inputs": inputs, "parameters": {"max_results": "many"}}, "max_results"),
        ]:
            with pytest.raises(InferenceServerException, match=f"(INVALID_ARGUMENT|400).*{named}"):
                client.infer("things", **arguments)


def test_typed_contents_and_wrong_lengths(server):
    def infer(typed=(), raw=()):
        tensor = {"name": "x", "datatype": "BYTES", "shape": [1]}
        tensor |= {"contents": {"bytes_contents": typed}} if typed else {}
        request = service_pb2.ModelInferRequest(
            model_name="things", inputs=[tensor], raw_input_contents=raw
        )
        return service_pb2_grpc.GRPCInferenceServiceStub(channel).ModelInfer(request)

    with grpc.insecure_channel(server.url) as channel:
        assert_found(answer_of(triton.InferResult(infer(typed=[PHOTO]))))
        framed = len(PHOTO).to_bytes(4, "little") + PHOTO
        wrong = [{"raw": [raw]} for raw in (b"", b"\1", PHOTO, framed[:-1], framed * 2)]
        for contents in [{}, {"typed": [PHOTO] * 2}, *wrong]:
            with pytest.raises(grpc.RpcError, match="INVALID_ARGUMENT"):
                infer(**contents)


def test_json_carries_the_file_in_base64(server):
    def infer(data, shape=(1,)):
        tensor = {"name": "x", "datatype": "BYTES", "shape": shape, "data": data}
        request = {"id": "7", "inputs": [tensor], "parameters": {"max_results": 4}}
        return server.http("POST", "/v2/models/things/infer", request)

    text = base64.b64encode(PHOTO).decode()
    for status, reply in (infer([text]), infer([[text]], [1, 1])):
        (output,) = reply["outputs"]
        assert (status, reply["id"]) == (200, "7")
        assert (output["name"], output["datatype"], output["shape"]) == ("answer", "BYTES", [1])
        assert_found(json.loads(output["data"][0]), most=4)
    assert "base64" in infer(["not base 64!"])[1]["error"]
    assert [infer(data)[0] for data in ([], [5], [text, text], [""])] == [400] * 4


def stream(daemon, requests):
    """Sends each pair of a model and its inputs, and returns the queue of replies."""
    replies = queue.Queue()
    daemon.client.start_stream(lambda result, error: replies.put(error or result))
    for model, inputs in requests:
        daemon.client.async_stream_infer(model, inputs)
    return replies


LARGE = save(scene(2000, 1500), compress_level=1)


def test_a_stream_keeps_its_order_and_outlives_a_bad_photo(server):
    photos = [LARGE, PHOTO, PHOTO[:900], save(scene(9, 7))]
    replies = stream(server, [("things", photo_input(photo)) for photo in photos])
    server.client.stop_stream()
    for photo in photos:
        reply = replies.get_nowait()
        if photo == PHOTO[:900]:
            assert "cut short" in str(reply)
        else:
            assert_found(answer_of(reply), photo)


@pytest.mark.parametrize("limit", ["max_queue_mb: 16", "max_queue_items: 2"])
def test_a_fast_stream_of_photos_is_slowed_and_not_refused(tmp_path, limit):
    photo = save(scene(1000, 750), compress_level=1)
    with serve(tmp_path, {"kinds": CLASSIFIER}, "--max-batch", 1, config=limit) as daemon:
        replies = stream(daemon, [("kinds", photo_input(photo))] * 40)
        daemon.client.stop_stream()
    assert [answer_of(replies.get_nowait())["count"] for _ in range(40)] == [5] * 40


def test_photos_of_any_size_share_a_batch_that_bad_ones_do_not_spoil(tmp_path):
    good = [PHOTO, save(scene(90, 400, 1), "BMP"), turned(scene(333, 222, 2), 6, "PNG")]
    bad = [b"", b"GIF89a", PHOTO[:-300], good[2][:-3000]]
    with (
        serve(tmp_path, {"things": Served(DETECTOR)}, "--max-batch", 4, *UNTIL_FULL) as daemon,
        ThreadPoolExecutor(3) as pool,
    ):
        waiting = [pool.submit(ask, daemon, "things", photo) for photo in good]
        wait_until(lambda: daemon.metric("inferry_queue_items") == 3)
        for photo in bad:
            refusal(send(daemon, "things", photo))
        fitted, output = head(PHOTO)
        result = daemon.request("things", fitted.planes() / 255)
        assert parameters_of(result)["batch_size"] == 4
        assert_near(result.as_numpy(OUTPUT), output, 1e-3)
        for photo, future in zip(good, waiting, strict=True):
            assert_found(future.result(), photo)
        for code in ("OK", "INVALID_ARGUMENT"):
            assert daemon.metric("inferry_requests_total", model="things", code=code) == 4


def test_photos_that_were_accepted_before_a_signal_are_answered(tmp_path):
    models = {"things": Served(DETECTOR), "kinds": CLASSIFIER}
    with (
        serve(tmp_path, models, *UNTIL_FULL, config="photo_threads: 1") as daemon,
        ThreadPoolExecutor(1) as pool,
    ):
        queued = pool.submit(frigate, daemon)
        wait_until(lambda: daemon.metric("inferry_queue_items", model="things") == 1)
        # The tensor overtakes the photos, and shows that they were read from the stream.
        tensor = make_inputs({"input0": head(PHOTO)[0].planes()})
        replies = stream(daemon, [("things", photo_input(LARGE))] * 6 + [("kinds", tensor)])
        wait_until(lambda: daemon.metric("inferry_queue_items", model="kinds") == 1)
        daemon.process.send_signal(signal.SIGTERM)
        assert_found(queued.result()[1])
        answers = [answer_of(replies.get(timeout=PATIENCE_SECONDS)) for _ in range(6)]
        assert_found(answers[0], LARGE)
        assert [answer["count"] for answer in answers] == [answers[0]["count"]] * 6
        daemon.client.stop_stream()
        assert daemon.process.wait(PATIENCE_SECONDS) == 0


@pytest.fixture
def infer(server, tmp_path):
    def command(model, photo, *flags, status=0):
        (tmp_path / "photo").write_bytes(photo)
        result = run("inferry", "infer", model, tmp_path / "photo", "--url", server.url, *flags)
        assert result.returncode == status, result.stderr
        return result.stderr if status else result.stdout

    return command


def test_the_command_prints_the_findings_or_the_answer(infer):
    assert_found(json.loads(infer("things", PHOTO, "--json")))
    assert_found(json.loads(infer("things", PHOTO, "--json", "--min-confidence", 0.7)), least=0.7)
    answer = json.loads(infer("things", PHOTO, "--json", "--max-results", 1))
    assert_found(answer, most=1)
    (best,) = answer["predictions"]
    text = infer("things", PHOTO, "--max-results", 1)
    assert best["label"] in text
    assert set(map(str, box_of(best))) <= set(re.findall(r"\d+", text))


def test_the_command_names_what_is_wrong(infer, tmp_path):
    assert "cut short" in infer("things", PHOTO[:900], status=1)
    assert "labels" in infer("misnamed", PHOTO, status=1)
    assert "confidence" in infer("things", PHOTO, "--min-confidence", 7, status=2)
    assert "absent" in infer("things", PHOTO, "--draw", tmp_path / "absent/out.png", status=1)


def test_the_command_draws_by_the_extension_and_spares_its_input(infer, tmp_path):
    for name, kind in {"a.JPG": "JPEG", "a.jpeg": "JPEG", "a.png": "PNG"}.items():
        infer("kinds", PHOTO, "--draw", tmp_path / name)
        assert Image.open(tmp_path / name).format == kind
    jpeg, exact = (np.int16(Image.open(tmp_path / n).convert("RGB")) for n in ("a.JPG", "a.png"))
    assert np.abs(jpeg - exact).mean() < 4
    assert ".png or .jpg" in infer("kinds", PHOTO, "--draw", tmp_path / "a.webp", status=1)
    (tmp_path / "link.png").symlink_to("photo")
    for name in ("photo", "link.png"):
        assert "replace the input" in infer("kinds", PHOTO, "--draw", tmp_path / name, status=1)
        assert (tmp_path / "photo").read_bytes() == PHOTO


def test_the_command_draws_on_the_upright_photo(infer, tmp_path):
    def draw(model, photo, *flags):
        answer = json.loads(infer(model, photo, "--json", "--draw", tmp_path / "out.png", *flags))
        return answer, Image.open(tmp_path / "out.png", formats=["PNG"]).convert("RGB")

    pixels = scene(640, 480)
    photo = turned(pixels, 6, "PNG")
    answer, drawn = draw("things", photo, "--max-results", 1)
    left, top, right, bottom = box_of(answer["predictions"][0])
    changed = (np.asarray(drawn) != pixels).any(2)
    for edge in (top, bottom):
        assert changed[max(edge - 2, 0) : edge + 2, left:right].any(0).all()
    for edge in (left, right):
        assert changed[top:bottom, max(edge - 2, 0) : edge + 2].any(1).all()
    assert changed.mean() < 0.05

    answer, drawn = draw("regions", photo)
    mask = np.asarray(Image.open(io.BytesIO(base64.b64decode(answer["mask"]))))
    assert np.mean((np.asarray(drawn) != pixels).any(2) == (mask != 0)) > 0.9

    assert 0 < (np.asarray(draw("kinds", photo)[1]) != pixels).any(2).mean() < 0.2
    assert draw("things", save(Image.new("L", (8192, 100))))[1].size == (4096, 50)
