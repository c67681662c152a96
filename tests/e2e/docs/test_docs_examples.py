"""Every fenced block of the README and the docs, from the text of the pages themselves.

A new block needs nothing here if USUAL_CHECKS has its kind; docs_reader.FILES has the files that it
may name. Any other block, or one that makes a claim, gets a function under `@example`.
"""

import json
import re
import shlex
from typing import NamedTuple

import numpy as np
import pytest
import yaml
from docs_blocks import all_blocks, blocks_in, commands_in, form_of
from docs_reader import FILES, USUAL_DAEMON, Reader
from harness import ROOT, SHAPES, Daemon, litert, run, substitute
from photo_client import photo_input
from PIL import Image
from posed_device import PosedDevice
from repositories import write
from text_models import MINILM, pulled


class NotRun(NamedTuple):
    reason: str
    stand_in: str  # A function of docs_stand_ins.sh.
    other_test: str = ""


# The only commands that do not run as they are written. The rest of their blocks does.
NOT_RUN = {
    "sudo apt install ./inferry_": NotRun(
        "needs the packages", "install_from_the_build", "test_in_a_fresh_root"
    ),
    "sudo deploy/packages.sh": NotRun(
        "needs root, a mirror and four builds", "check_the_arguments", "test_in_a_fresh_root"
    ),
    "sudo systemctl enable": NotRun(
        "needs a running systemd", "enable_and_start_the_unit", "test_under_systemd"
    ),
    "sudo systemctl restart": NotRun(
        "needs a running systemd", "restart_the_unit", "test_under_systemd"
    ),
    "deploy/quickstart.sh": NotRun("installs and builds", "run_without_installing_or_building"),
    "inferry pull": NotRun(
        "needs the hub", "link_what_was_pulled", "test_only_needed_files_come_and_only_once"
    ),
    "tests/run.sh": NotRun("is what runs this test", "check_the_script"),
    "docker build": NotRun("needs Docker's engine", "check_the_build"),
    "docker run": NotRun(
        "needs Docker's engine",
        "check_the_container",
        "test_the_image_s_command_serves_and_passes_its_health_check",
    ),
    "INFERRY_MODELS=$PWD/models docker compose": NotRun(
        "needs Docker's engine", "print_the_composition"
    ),
}

BLOCKS = all_blocks()
OWN_CHECKS = {}


def example(page, words):
    """Makes a function the check of the page's one block that has these words."""
    return lambda check: OWN_CHECKS.setdefault((page, words), check)


def blocks_with(page, words):
    return [block for block in BLOCKS if block.page == page and words in block.text]


def python_source(block):
    """A block with no import goes on from the page's Python block before it."""
    earlier = [each for each in block.earlier if each.kind == "python"]
    stands_alone = re.search(r"(?m)^(import|from) ", block.text) or not earlier
    return block.text if stands_alone else python_source(earlier[-1]) + block.text


def check_config(block, reader):
    (reader.folder / "example.textproto").write_text(block.text)
    reader.shell("inferryd models --config example.textproto --check-config")


USUAL_CHECKS = {
    "sh": lambda block, reader: reader.run(block),
    "console": lambda block, reader: reader.run(block),
    "python": lambda block, reader: reader.python(python_source(block)),
    "c": lambda block, reader: reader.compiled("c", block.text),
    "cpp": lambda block, reader: reader.compiled("cpp", block.text),
    "textproto": check_config,
}


def check_of(block):
    for (page, words), check in OWN_CHECKS.items():
        if block in blocks_with(page, words):
            return check
    assert block.kind in USUAL_CHECKS, (
        f"{block}: tag it as one of {[*USUAL_CHECKS]}, or add a check"
    )
    return USUAL_CHECKS[block.kind]


@pytest.fixture
def reader(shared, tmp_path, prometheus):
    stand_ins = {start: entry.stand_in for start, entry in NOT_RUN.items()}
    return Reader(tmp_path, stand_ins, tools=[prometheus])


@pytest.mark.parametrize("block", [b for b in BLOCKS if b.kind != "diagram"], ids=repr)
def test_example(block, reader, request):
    if "MiniLM" in block.text:
        (reader.home / "all-MiniLM-L6-v2").symlink_to(pulled(MINILM))
    if "docker compose" in block.text:
        reader.add_tool(request.getfixturevalue("docker_compose"))
    check_of(block)(block, reader)


@example("docs/ensembles.md", "ensemble_scheduling")
def ensemble(block, reader):
    folder = write(reader.folder / "ensembles", {"segments/config.pbtxt": block.text})
    with Daemon(folder, SHAPES) as daemon:
        photo = photo_input(SHAPES.with_suffix(".png").read_bytes(), name="PHOTO")
        assert json.loads(daemon.client.infer("segments", photo).as_numpy("ANSWER")[0])["success"]


def test_each_check_and_each_exception_has_its_block():
    assert [key for key in OWN_CHECKS if len(blocks_with(*key)) != 1] == []
    shells = [block for block in BLOCKS if block.kind in ("sh", "console")]
    commands = [command for block in shells for command, _ in commands_in(block)]
    tests = "".join(path.read_text() for path in (ROOT / "tests/e2e").rglob("test_*.py"))
    for start, entry in NOT_RUN.items():
        assert any(command.startswith(start) for command in commands), start
        assert not entry.other_test or f"def {entry.other_test}(" in tests


@pytest.mark.parametrize(
    ("markdown", "complaint"),
    [
        ("```rust\nfn main() {}\n```", "add a check"),
        ("- A list\n\n  ~~~\n  inferry devices\n  ~~~", "add a check"),
        ("```sh\ninferry devices\n", "not closed"),
        ("```sh\necho 'open\n```", "cannot parse"),
        ("```sh\ninferry inspect absent.onnx | cat\ntrue\n```", "absent.onnx"),
        ("```sh\ninferryd --no-such-flag\ntrue\n```", "no-such-flag"),
        ("```sh\nmkdir m\ntouch m/a.onnx\ninferryd m\n```", "no model could be loaded"),
        ("```\n$ inferry --version\ninferry 0.0.0\n```", "inferry --version"),
        ("```python\nimport inferry_absent\n```", "inferry_absent"),
        ("```c\ninferry_absent();\n```", "inferry_absent"),
        ("```textproto\nlissen: 1\n```", "lissen"),
    ],
    ids=[
        "tag",
        "bare",
        "fence",
        "quote",
        "pipe",
        "flag",
        "idle",
        "output",
        "python",
        "c",
        "config",
    ],
)
def test_a_wrong_example_fails(reader, markdown, complaint):
    with pytest.raises(AssertionError, match=complaint):
        (block,) = blocks_in("page.md", markdown)
        check_of(block)(block, reader)


def curl(route, *arguments):
    return shlex.join(["curl", "--silent", "--fail-with-body", f"localhost:{route}", *arguments])


def json_in(printed):
    """Behind curl's progress meter."""
    return json.JSONDecoder().raw_decode(printed[printed.index("{") :])[0]


def assert_finds_the_dogs(printed):
    assert [p["label"] for p in json_in(printed)["predictions"]].count("dog") == 2, printed


def assert_drawn_on(reader, photo):
    drawing, plain = (
        Image.open(reader.folder / name).convert("RGB") for name in ("out.png", photo)
    )
    assert drawing.size == plain.size
    assert np.abs(np.int16(drawing) - np.int16(plain)).max() > 100


def assert_names_the_shapes(printed):
    assert all(shape in printed for shape in ("circle", "square", "triangle")), printed


def classes_of(image):
    return litert(SHAPES.read_bytes(), [np.float32(image)])[0]


@example("README.md", "deploy/quickstart.sh")
def the_quick_start_shows_a_result(block, reader):
    assert_names_the_shapes(reader.run(block)[0])


@example("README.md", "inferryd deploy/demo")
def the_daemon_has_its_page_and_metrics(block, reader):
    *_, page, metrics = reader.run(block, after=[curl("8000/"), curl("8002/metrics")])
    assert "<html" in page and "inferry_requests_total" in metrics


@example("README.md", "curl -F")
def photos_are_answered_three_ways(block, reader):
    answer, findings, _ = reader.run(block, "inferryd deploy/demo/shapes.tflite")
    assert_names_the_shapes(answer)
    assert_names_the_shapes(findings)
    assert_drawn_on(reader, "deploy/demo/shapes.png")
    assert (reader.folder / "found/pets.jpg.json").exists()


@example("README.md", "import inferry")
@example("docs/serving.md", "import tritonclient")
def tensors_are_answered(block, reader):
    assert reader.python(block.text) == "(1, 36, 36, 4)\n"


@example("docs/configuration.md", "[FLAG]...")
def the_synopsis_has_real_flags(block, reader):
    program, *flags = re.findall(r"^\w+|--[\w-]+", block.text)
    assert flags and set(flags) <= set(re.findall(r"--[\w-]+", run(program, "--help").stdout))


@example("docs/cli.md", "inferry tune")
def the_tuning_lies_in_the_service_s_cache(block, reader):
    before = """set_up_as_the_package_does
        cp model.tflite /var/lib/inferry/models
        export CACHE_DIRECTORY=/var/cache/inferry"""
    after = ["ls $CACHE_DIRECTORY/programs", "inferry infer model --random"]
    tuning, _, files, answer = reader.run(block, before, after)
    assert "time_ratio" in tuning and "tuning-" in files and "classes" in answer


@example("docs/devices.md", "inferry devices --report")
def a_gpu_is_reported_and_tuned(block, reader):
    PosedDevice(reader.home)
    report, tuning = reader.run(block, "export OCL_ICD_VENDORS=$HOME CACHE_DIRECTORY=$HOME/cache")
    assert "grid, fp16" in report and "time_ratio" in tuning


@example("docs/operations.md", "docker compose")
def compose_mounts_the_folder(block, reader):
    services = json.loads(reader.run(block)[0])["services"]
    assert str(reader.folder / "models") in [v["source"] for v in services["inferry"]["volumes"]]
    ports = {port["published"] for service in services.values() for port in service["ports"]}
    assert ports == {"8000", "8001", "9090", "3000"}


@example("docs/operations.md", "FROM ")
def models_are_copied_to_where_the_image_serves_them(block, reader):
    image, source, target = re.fullmatch(r"FROM (\S+)\nCOPY (\S+) (\S+)/\n", block.text).groups()
    assert blocks_with(block.page, f" -t {image} ") and (reader.folder / source).is_dir()
    assert re.search(rf'(?m)^CMD .*"{target}"', (ROOT / "deploy/fleet/Dockerfile").read_text())


@example("docs/operations.md", "retryPolicy")
def the_retrying_client_connects(block, reader):
    before = f"echo 127.0.0.1 shelf >>/etc/hosts; {USUAL_DAEMON}"
    assert reader.python(f"{block.text}print(client.is_server_ready())", before) == "True\n"


@example("docs/install.md", "sudo apt install")
def the_bundled_model_is_served(block, reader):
    assert_names_the_shapes(reader.run(block, before="")[-1])
    assert_drawn_on(reader, "deploy/demo/shapes.png")


@example("docs/install.md", "sudo ldconfig")
def the_programs_and_the_library_are_installed(block, reader):
    *_, version, libraries = reader.run(
        block, after=["/usr/local/bin/inferryd --version", "ldconfig --print-cache"]
    )
    assert version == run("inferryd", "--version").stdout
    assert re.search(r"=> /usr/local/\S+/libinferry.so.0\n", libraries)


@example("docs/install.md", "systemd-sysusers")
def the_service_is_set_up(block, reader):
    (installing,) = blocks_with(block.page, "sudo ldconfig")
    after = ["id inferry", "systemctl --root=/ is-enabled inferry", curl("8000/v2")]
    *_, user, state, server = reader.run(block, installing.text, after)
    assert ("(inferry)" in user, state, json_in(server)["name"]) == (True, "enabled\n", "inferry")


@example("docs/clients.md", "--component library")
def the_table_s_command_builds_against_the_prefix(block, reader):
    build = re.search(r"`(cc .*?)`", (ROOT / block.page).read_text())[1]
    after = f"""cp ~/.local/share/doc/libinferry-dev/examples/example.c .
        export PKG_CONFIG_PATH=~/.local/lib/pkgconfig LD_LIBRARY_PATH=~/.local/lib
        {build}
        ./a.out shapes.tflite"""
    assert "classes: FP32" in reader.run(block, after=[after])[-1]


@example("docs/clients.md", "inferry_session_run")
def the_c_fragment_gets_the_probabilities(block, reader):
    ending = "inferry_result_destroy"
    source = substitute(block.text, {ending: f'printf("%f", probabilities[0]);\n{ending}'})
    first = float(reader.compiled("c", f"#include <stdio.h>\n{source}"))
    assert first == pytest.approx(classes_of(np.zeros((1, 64, 64, 3))).flat[0], abs=2e-5)


@example("docs/operations.md", "prometheus --config.file")
def prometheus_finds_the_local_daemon(block, reader):
    targets = curl("9090/api/v1/targets")
    wait = f"until [[ $({targets}) == *scrapeUrl* ]]; do sleep 0.1; done"
    *_, found, metrics = reader.run(block, after=[wait, targets, curl("8002/metrics")])
    (target,) = json_in(found)["data"]["activeTargets"]
    assert target["scrapeUrl"] == "http://127.0.0.1:8002/metrics"
    assert target["labels"]["job"] == "inferry" and "inferry_model_warm" in metrics


@example("docs/photos.md", "photo {")
def the_settings_make_a_detector(block, reader):
    check_config(block, reader)
    ask = "inferry infer yolox_nano pets.jpg --json"
    assert_finds_the_dogs(reader.shell(ask, before="inferryd --config example.textproto")[0])


@example("docs/photos.md", "yolox_nano.labels.txt")
def two_files_beside_the_model_make_a_detector(block, reader):
    assert_finds_the_dogs(reader.run(block)[-1])


@example("docs/photos.md", "--draw out.png")
def a_photo_is_answered_and_drawn(block, reader):
    answer, findings = reader.run(block, f"inferryd {FILES['ssd.tflite'].name}")
    assert_finds_the_dogs(answer)
    assert findings.count("dog") == 2
    assert_drawn_on(reader, "pets.jpg")


@example("docs/photos.md", '"BYTES"')
def a_photo_goes_as_bytes(block, reader):
    assert_finds_the_dogs(reader.python(f"{block.text}print(json.dumps(answer))"))


@example("docs/photos.md", '"predictions"')
def the_answer_has_this_form(block, reader):
    ask = curl("8000/v1/vision/detection", "-F", "image=@pets.jpg")
    real, shown = json.loads(reader.shell(ask, before=USUAL_DAEMON)[0]), json.loads(block.text)
    assert form_of(real) == form_of(shown)
    classes = {p["label"]: p["class"] for p in real["predictions"]}
    assert all(classes[p["label"]] == p["class"] for p in shown["predictions"])


@example("docs/photos.md", "api_url")
def frigate_s_address_detects(block, reader):
    (detector,) = yaml.safe_load(block.text)["detectors"].values()
    ask = curl(detector["api_url"].removeprefix("http://HOST:"), "-F", "image=@pets.jpg")
    assert_finds_the_dogs(reader.shell(ask, before=USUAL_DAEMON)[0])


@example("docs/repository.md", "1/model.onnx")
def the_tree_is_served_as_its_notes_say(block, reader):
    models = {"tflite": SHAPES, "onnx": reader.folder / "mnist.onnx"}
    parents = [reader.home]
    for margin, name in re.findall(r"(?m)^( *)(\S+)", block.text):
        del parents[len(margin) // 2 + 1 :]
        parents.append(path := parents[-1] / name)
        path.parent.mkdir(exist_ok=True)
        if model := models.get(path.suffix[1:]):
            path.symlink_to(model)
        elif path.suffix:
            path.write_text("" if path.suffix == ".pbtxt" else "a\nb\nc\nd\n")
    ask = curl("8000/v2/repository/index", "-X", "POST")
    index = json.loads(reader.shell(ask, before="inferryd ~/models")[0])
    ready = {(model["name"], model["version"]) for model in index if model["state"] == "READY"}
    noted = re.search(r'served as "(\w+)", version (\d)', block.text).groups()
    assert ready == {noted, ("classifier", "2")}


@example("docs/repository.md", "/load")
def the_folder_is_listed_and_reloaded(block, reader):
    _, index, loading = reader.run(block)
    assert json_in(index)["state"] == "READY" and "error" not in loading


@example("docs/limits.md", "openssl rand")
def only_the_token_is_let_in(block, reader):
    *_, metadata, predictions, refusal = reader.run(
        block, after=[f"! {curl('8000/v2/models/shapes', '--show-error')}"]
    )
    assert json_in(metadata)["name"] == "shapes" and "401" in refusal
    assert_names_the_shapes(predictions)


@example("docs/limits.md", "openssl req")
def both_ports_have_tls(block, reader):
    *_, metadata, status = reader.run(block)
    assert json_in(metadata)["name"] == "shapes" and "shapes" in status


@example("docs/limits.md", "headers=")
def the_header_carries_the_token(block, reader):
    (unguarded,) = blocks_with("docs/serving.md", "import tritonclient")
    token = "a-long-enough-token-for-this"
    before = f"echo {token} >tokens; inferryd shapes.tflite --token-file tokens"
    given = f"""{unguarded.text.split("result =")[0]}
client, inputs = triton.InferenceServerClient("127.0.0.1:8001"), [tensor]
"""
    reader.python(f"{given}token = {token!r}\n{block.text}", before)
    with pytest.raises(AssertionError, match="UNAUTHENTICATED"):
        reader.python(f"{given}token = 'another'\n{block.text}", before)


@example("docs/serving.md", "curl localhost")
def nested_data_gets_a_flat_answer(block, reader):
    (image,) = json_in(block.text)["inputs"]
    (output,) = json_in(reader.run(block)[0])["outputs"]
    np.testing.assert_allclose(output["data"], classes_of(image["data"]).ravel(), atol=2e-5)


ODD_PAGE = "inferry infer dbnet --random --shape 1,3,100,64"


@example("docs/batching.md", "--pad-multiple")
def padding_takes_any_size(block, reader):
    assert "[1,1,100,64]" in reader.run(block, after=[ODD_PAGE])[-1]


@example("docs/batching.md", "is not a multiple")
def the_refusal_has_these_words(block, reader):
    assert block.text.strip() in reader.shell(f"! {ODD_PAGE}", before="inferryd dbnet.onnx")[0]


@example("docs/cli.md", "items/s")
def job_table(block, reader):
    reader.run(block, varying=r"[ \d.]+")
