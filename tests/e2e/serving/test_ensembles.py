"""Triton's ensembles, through its own clients."""

import json
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import tritonclient.grpc as triton
import tritonclient.http as triton_http
from harness import SHAPES, Daemon, make_inputs, run, wait_until
from onnx_builder import OnnxBuilder
from photo_client import answer_of, photo_input
from repositories import ROW, adder, index, write
from text_models import small_folder
from tritonclient.utils import InferenceServerException

PHOTO = SHAPES.with_suffix(".png").read_bytes()


def step(model, inputs, outputs, version=-1):
    maps = [
        f'{kind}_map {{ key: "{port}" value: "{tensor}" }}'
        for kind, ports in (("input", inputs), ("output", outputs))
        for port, tensor in ports.items()
    ]
    return f'step {{ model_name: "{model}" model_version: {version} {" ".join(maps)} }}'


def add(model, source="x", target="y", **options):
    return step(model, {"input0": source}, {"Add0_0": target}, **options)


def nest(model, source="x", target="y"):
    return step(model, {"x": source}, {"y": target})


def ensemble(*steps, rows=4, x="TYPE_FP32 dims: 4", y=None, outputs="y", more=""):
    ports = f'input {{ name: "x" data_type: {x} }}'
    ports += "".join(f'output {{ name: "{name}" data_type: {y or x} }}' for name in outputs)
    return (
        f'platform: "ensemble" max_batch_size: {rows} {ports} {more}'
        f"ensemble_scheduling {{ {' '.join(steps)} }}"
    )


def product():
    b = OnnxBuilder()
    return b.finish(b.Mul(b.input("n", 4), b.input("n", 4))).SerializeToString()


def configs(ensembles):
    return {f"{name}/config.pbtxt": config for name, config in ensembles.items()}


def call(daemon, model, x=ROW, **options):
    result = daemon.client.infer(model, make_inputs({"x": x}), **options)
    return {each.name: result.as_numpy(each.name) for each in result.get_response().outputs}


MEMBERS = {
    "one.onnx": adder(1),
    "ten.onnx": adder(10),
    "product.onnx": product(),
    "labelled/1/model.onnx": adder(1),
    "labelled/config.pbtxt": """max_batch_size: 2
        output { name: "Add0_0" dims: 4 label_filename: "labels" }""",
    "labelled/labels": "a\nb\nc\nd\n",
}
TEXT = "TYPE_STRING dims: 1"
GOOD = {
    "chain": ensemble(add("ten", "m"), add("one", target="m")),
    # The shape of the example in Triton's guide: one step feeds two branches.
    "branches": ensemble(
        add("one", target="m"), add("one", "m"), add("ten", "m", "z"), outputs="yz"
    ),
    "diamond": ensemble(
        step("product", {"input0": "a", "input1": "b"}, {"Mul0_0": "y"}),
        add("one", target="a"),
        add("ten", target="b"),
    ),
    "nested": ensemble(nest("chain", target="m"), nest("diamond", "m")),
    "no_batch": ensemble(add("one"), rows=0),
    "classes": ensemble(add("labelled"), rows=2),
    "photo": ensemble(step("shapes", {"photo": "x"}, {"answer": "y"}), rows=0, x=TEXT),
    "text": ensemble(
        step("encoder", {"text": "x"}, {"embedding": "y"}), x=TEXT, y="TYPE_FP32 dims: 16"
    ),
}
BROKEN = {
    "cycle": (
        ensemble(add("one", "m"), add("ten", "y", "m"), add("one", target="z"), outputs="yz"),
        "steps form a cycle",
    ),
    "egg": (ensemble(nest("hen")), "cycle of ensembles"),
    "hen": (ensemble(nest("egg")), "cycle of ensembles"),
    "missing": (ensemble(add("absent")), 'member is missing: there is no model "absent"'),
    "version": (ensemble(add("one", version=7)), '"one" has no version "7"'),
    "twice": (ensemble(add("one"), add("ten")), '"y" is written twice'),
    "unused": (ensemble(add("one"), add("ten", target="m")), '"m" is no output, and no step'),
    "unwritten": (ensemble(add("one", "m")), '"m" is no input, and no step'),
    "unreached": (ensemble(add("one", target="m")), 'no step writes the output "y"'),
    "key": (ensemble(nest("one")), 'member "one": it has no input "x"'),
    "unmapped": (
        ensemble(step("product", {"input0": "x"}, {"Mul0_0": "y"})),
        'lacks its input "input1"',
    ),
    "type": (
        ensemble(add("one"), x="TYPE_INT8 dims: 4"),
        "needs TYPE_FP32 [-1,4] and gets TYPE_INT8",
    ),
    "shape": (ensemble(add("one"), y="TYPE_FP32 dims: 5"), 'output "y": it needs TYPE_FP32 [-1,5]'),
    "rows": (ensemble(add("labelled")), "max_batch_size is 2, below the ensemble's 4"),
    "instances": (ensemble(add("one"), more="instance_group {}"), "takes no instance_group"),
    "latin": (ensemble(add("größe")).encode("latin-1"), "UTF-8"),
}


@pytest.fixture(scope="module")
def daemon(tmp_path_factory):
    folder = tmp_path_factory.mktemp("ensembles")
    small_folder(folder / "encoder")
    write(folder, MEMBERS | configs(GOOD | {name: case[0] for name, case in BROKEN.items()}))
    with Daemon(folder, SHAPES) as daemon:
        yield daemon


@pytest.mark.parametrize("rows", [1, 4])
@pytest.mark.parametrize(
    ("model", "formula"),
    [
        ("chain", lambda x: [x + 11]),
        ("branches", lambda x: [x + 2, x + 11]),
        ("diamond", lambda x: [(x + 1) * (x + 10)]),
        ("nested", lambda x: [(x + 12) * (x + 21)]),
    ],
)
def test_answers(daemon, model, formula, rows):
    x = np.arange(4 * rows, dtype=np.float32).reshape(rows, 4)
    np.testing.assert_array_equal(list(call(daemon, model, x).values()), formula(x))
    with triton_http.InferenceServerClient(daemon.http_url) as client:
        result = client.infer(model, make_inputs({"x": x}, triton_http))
    np.testing.assert_array_equal(result.as_numpy("y"), formula(x)[0])


def test_a_batch_axis_comes_and_goes(daemon):
    assert call(daemon, "no_batch", ROW[0])["y"].tolist() == [2, 5, 3, 4]


def test_steps_that_feed_no_wanted_output_are_skipped(daemon):
    before = daemon.metric("inferry_requests_total", model="ten")
    assert list(call(daemon, "branches", outputs=[triton.InferRequestedOutput("y")])) == ["y"]
    assert daemon.metric("inferry_requests_total", model="ten") == before


def test_classes_have_the_member_s_labels(daemon):
    wanted = [triton.InferRequestedOutput("y", class_count=1)]
    assert call(daemon, "classes", outputs=wanted)["y"].item().endswith(b":1:b")


def test_photo_and_text_models_are_members(daemon):
    direct = answer_of(daemon.client.infer("shapes", photo_input(PHOTO)))["predictions"]
    (answer,) = daemon.client.infer("photo", photo_input(PHOTO, name="x")).as_numpy("y")
    assert json.loads(answer)["predictions"] == direct != []
    texts = [b"a b", b"d c a"]
    direct = daemon.client.infer("encoder", photo_input(texts, shape=(2,), name="text"))
    chained = daemon.client.infer("text", photo_input(texts, shape=(2, 1), name="x"))
    np.testing.assert_allclose(chained.as_numpy("y"), direct.as_numpy("embedding"), atol=1e-5)


def test_an_ensemble_cannot_raise_the_alert_for_a_cold_model(daemon):
    names = {sample.name for sample in daemon.samples() if sample.labels.get("model") == "chain"}
    assert "inferry_requests_total" in names
    assert "inferry_model_warm" not in names


def test_the_config_is_reported(daemon):
    config = daemon.client.get_model_config("chain").config
    assert (config.platform, config.backend, config.max_batch_size) == ("ensemble", "", 4)
    assert [each.model_name for each in config.ensemble_scheduling.step] == ["ten", "one"]


@pytest.mark.parametrize("name", BROKEN)
def test_a_broken_ensemble_is_refused_with_the_cause(daemon, name):
    ((state, reason),) = [row for (model, _), row in index(daemon).items() if model == name]
    assert state == "UNAVAILABLE"
    assert BROKEN[name][1] in reason
    assert not daemon.client.is_model_ready(name)
    with pytest.raises(InferenceServerException) as refusal:
        daemon.client.load_model(name)
    assert BROKEN[name][1] in str(refusal.value)


@pytest.mark.parametrize(
    ("inputs", "cause"),
    [
        ({"z": ROW}, 'no input "z"'),
        ({"x": ROW.astype(np.int32)}, "TYPE_INT32"),
        ({"x": ROW[0]}, r"\[4\], and the config has"),
        ({"x": ROW.repeat(5, 0)}, "5 rows and the limit is 4"),
        ({}, '"x" once'),
    ],
)
def test_bad_requests(daemon, inputs, cause):
    with pytest.raises(InferenceServerException, match=f"INVALID_ARGUMENT.*{cause}"):
        daemon.client.infer("chain", make_inputs(inputs))


@pytest.fixture
def folder(tmp_path):
    return write(tmp_path, MEMBERS | configs(GOOD))


def test_an_ensemble_loads_its_members_and_follows_them(folder):
    with Daemon(folder, "--model-control-mode=explicit", "--load-model=nested") as daemon:
        ready = {name for (name, _), (state, _) in index(daemon).items() if state == "READY"}
        assert ready == {"nested", "chain", "diamond", "one", "ten", "product"}
        for loaded in ("ten", "nested"):
            daemon.client.unload_model("ten")
            with pytest.raises(InferenceServerException, match=r'UNAVAILABLE.*"ten".*unloaded'):
                call(daemon, "nested")
            daemon.client.load_model(loaded)
            np.testing.assert_array_equal(call(daemon, "nested")["y"], (ROW + 12) * (ROW + 21))
        daemon.client.unload_model("nested")
        assert not daemon.client.is_model_ready("nested")


def test_members_are_loaded_on_demand(folder):
    with Daemon(folder, "--load-on-demand") as daemon:
        np.testing.assert_array_equal(call(daemon, "nested")["y"], (ROW + 12) * (ROW + 21))


def test_swapping_a_member_or_the_ensemble_under_load_fails_no_request(folder):
    seen, is_over = set(), []

    def keep_calling():
        while not is_over:
            seen.update((call(daemon, "chain")["y"] - ROW).flat)

    with Daemon(folder) as daemon, ThreadPoolExecutor(4) as pool:
        callers = [pool.submit(keep_calling) for _ in range(4)]
        try:
            for amount in range(20, 30):
                write(folder, {"ten.onnx": adder(amount), "chain/notes": str(amount)})
                daemon.reload()
                wait_until(lambda total=amount + 1: total in seen or any(c.done() for c in callers))
        finally:
            is_over.append(True)
        assert [caller.exception() for caller in callers] == [None] * 4
    assert seen - {11} == set(range(21, 31))


def test_a_shutdown_lets_later_steps_run(tmp_path):
    small_folder(tmp_path / "encoder")
    steps = [
        step("shapes", {"photo": "x"}, {"answer": "m"}),
        step("encoder", {"text": "m"}, {"embedding": "y"}),
    ]
    write(tmp_path, configs({"e": ensemble(*steps, rows=0, x=TEXT, y="TYPE_FP32 dims: 16")}))
    waiting = ("--always-wait", "--max-delay-ms", 1000)
    with Daemon(tmp_path, SHAPES, *waiting) as daemon, ThreadPoolExecutor(1) as pool:
        answer = pool.submit(daemon.client.infer, "e", photo_input(PHOTO, name="x"))
        wait_until(lambda: daemon.metric("inferry_queue_items") > 0 or answer.done())
        daemon.process.terminate()
        assert answer.result().as_numpy("y").shape == (16,)
        assert daemon.process.wait() == 0


def test_check_config_reads_ensembles(folder):
    assert "model chain: an ensemble" in run("inferryd", folder, "--check-config").stdout
