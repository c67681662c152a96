"""Folders and config.pbtxt files as Triton's users have them."""

import json
import re

import numpy as np
import pytest
import tritonclient.grpc as triton
import tritonclient.http as triton_http
from google.protobuf import text_format
from harness import SHAPES, Daemon, make_inputs, noise, parameters_of, run
from repositories import ROW, added, adder, index, write
from tritonclient.grpc import model_config_pb2
from tritonclient.utils import InferenceServerException

FULL = """# As a tuned deployment has it.
name: "full"
platform: "onnxruntime_onnx"
max_batch_size : 3
input [ { name: "input0" data_type: TYPE_FP32 dims: [ 4 ] optional: false } ]
output [
\t{ name: "Add0_0", data_type: TYPE_FP32, dims: [ -1 ], label_filename: "labels.txt" }
]
instance_group [ { count: 2 kind: KIND_GPU gpus: [ 0, 1 ] }, { name: "a}" "b" } ]
optimization { execution_accelerators { gpu_execution_accelerator [ { name : "tensorrt" } ] } }
model_warmup []
dynamic_batching { max_queue_delay_microseconds: 60000000 priority_levels: 3 }
parameters { key: "metadata" value: { string_value: "{'names': {0: 'größe'}}" } }
parameters [ { key: "b" value < string_value: "" > } ]
"""
LABELS = "zero\none: 1\n\ndrei ü\n"
PORT = 'input { name: "input0" %s }'
BROKEN = {
    "ensemble": (
        {"config.pbtxt": "ensemble_scheduling { step [ { model_version: -1 } ] }"},
        "an ensemble must list its inputs",
    ),
    "python": ({"config.pbtxt": 'backend: "python"', "1/model.onnx": adder(1)}, "Python back end"),
    "plan": ({"1/model.plan": ""}, "TensorRT plan"),
    "dali": ({"config.pbtxt": 'backend: "dali"'}, 'back end "dali"'),
    "stateful": ({"config.pbtxt": "sequence_batching {}"}, "sequence_batching"),
    "versionless": ({"model.onnx": adder(1)}, "no version; put the model in"),
    "cut": ({"1/model.onnx": adder(1)[:40]}, "cut short"),
    "syntax": ({"config.pbtxt": "\nmax_batch_size: many"}, r"config.pbtxt:2:17"),
    "unclosed": ({"config.pbtxt": "\ninstance_group [ {"}, r"config.pbtxt:2:1: .*instance_group"),
    "escape": (
        {"config.pbtxt": 'default_model_filename: "../../full/1/model.onnx"'},
        "in the model's folder",
    ),
    **{
        name: ({"config.pbtxt": config, "1/model.onnx": adder(1)}, reason)
        for name, config, reason in [
            ("tensor", 'input { name: "x" }', 'input "x" and the model has "input0"'),
            ("type", PORT % "data_type: TYPE_INT8", "TYPE_INT8 and the model has TYPE_FP32"),
            (
                "dims",
                "max_batch_size: 2" + " " + PORT % "dims: [1, 4]",
                r"\[-1,1,4\] and the model has",
            ),
            ("size", PORT % "dims: 5 reshape { shape: [1, 4] }", "another size"),
            ("labels", 'output { name: "Add0_0" label_filename: "gone" }', "gone.*No such file"),
            ("absent", "version_policy { specific { versions: 2 } }", "absent/2.*No such file"),
        ]
    },
}
POLICIES = {
    "": ["10"],
    "version_policy: { latest: { num_versions: 2 } }": ["2", "10"],
    "version_policy: { all {} }": ["1", "2", "10"],
    "version_policy { specific { versions: [1, 2] } }": ["1", "2"],
}


@pytest.fixture(scope="module")
def repository(tmp_path_factory):
    files = {
        "full/config.pbtxt": FULL,
        "full/labels.txt": LABELS,
        "full/1/model.onnx": adder(1),
        "windows/config.pbtxt": "\ufeff" + FULL.replace("full", "windows").replace("\n", "\r\n"),
        "windows/labels.txt": "\ufeff" + LABELS.replace("\n", " \r\n"),
        "windows/1/model.onnx/model.onnx": adder(1),
        "reshaped/config.pbtxt": """max_batch_size: 0 default_model_filename: "net.bin"
            input { name: "input0" dims: [2, -1] reshape { shape: [1, 2, -1] } }
            output { name: "Add0_0" dims: [-1, 2] reshape { shape: [1, 2, -1] } }""",
        "reshaped/1/net.bin": adder(1, (1, 2, "width")),
        "narrowed/config.pbtxt": 'backend: "armnn_tflite" input { name: "image" dims: [8, 8, 3] }',
        "narrowed/3/model.tflite": SHAPES.read_bytes(),
        "scalar/config.pbtxt": 'input { name: "input0" dims: 1 } output { name: "Add0_0" dims: 1 }',
        "scalar/1/model.onnx": adder(1, ()),
        "loose.onnx": adder(7),
        "notes/readme.txt": "",
    }
    for i, policy in enumerate(POLICIES):
        files[f"policy{i}/config.pbtxt"] = policy
        files |= {f"policy{i}/{v}/model.onnx": adder(int(v)) for v in ("1", "2", "10", "011")}
    for name, (own, _) in BROKEN.items():
        files |= {f"{name}/{path}": contents for path, contents in own.items()}
    return write(tmp_path_factory.mktemp("repository"), files)


@pytest.fixture(scope="module")
def server(repository):
    with Daemon(f"--model-repository={repository}") as daemon:
        yield daemon


@pytest.mark.parametrize("name", ["full", "windows"])
def test_the_config_is_followed_and_echoed(server, name):
    theirs = text_format.Parse(FULL, model_config_pb2.ModelConfig())
    config = server.client.get_model_config(name).config
    assert (config.platform, config.max_batch_size) == ("onnxruntime_onnx", 3)
    assert config.parameters == theirs.parameters
    assert server.http("GET", f"/v2/models/{name}/config")[1]["parameters"] == {
        key: {"string_value": value.string_value} for key, value in theirs.parameters.items()
    }
    done = []
    for _ in range(2):
        server.client.async_infer(
            name, make_inputs({"input0": ROW}), lambda result, error: done.append(error)
        )
    assert parameters_of(server.request(name, ROW))["batch_size"] == 3
    with pytest.raises(InferenceServerException, match="4 rows and the limit is 3"):
        server.request(name, noise(4, 4))


def test_ignored_keys_are_logged_once(server):
    server.reload()
    assert re.findall("model full: ignoring (.*) in its config", server.log()) == [
        '"input.optional", "instance_group", "optimization", "model_warmup"'
    ]
    assert server.log().count("model full loaded") == 1


@pytest.mark.parametrize("name", ["full", "windows"])
def test_classification_with_labels(server, name):
    rows = np.float32([[1, 4, 2, 3], [0, np.nan, 0, -2], [-1, 0.5, 1e6, 0]])
    expected = [
        ["5.000000:1:one: 1", "4.000000:3:drei ü", "3.000000:2"],
        ["1.000000:0:zero", "1.000000:2", "-1.000000:3:drei ü"],
        ["1000001.000000:2", "1.500000:1:one: 1", "1.000000:3:drei ü"],
    ]
    result = server.request(name, rows, outputs=[triton.InferRequestedOutput("Add0_0", 3)])
    assert [[text.decode() for text in row] for row in result.as_numpy("Add0_0")] == expected
    with triton_http.InferenceServerClient(server.http_url) as client:
        wanted = [triton_http.InferRequestedOutput("Add0_0", binary_data=False, class_count=3)]
        result = client.infer(name, make_inputs({"input0": rows}, triton_http), outputs=wanted)
    assert result.as_numpy("Add0_0").tolist() == expected


def test_classification_without_a_batch_or_labels_is_cut_to_the_output(server):
    wanted = [triton.InferRequestedOutput("Add0_0", 99)]
    result = server.request("reshaped", ROW.reshape(2, 2), outputs=wanted).as_numpy("Add0_0")
    assert result.tolist() == [b"5.000000:1", b"4.000000:3", b"3.000000:2", b"2.000000:0"]


def test_clients_see_the_shapes_of_the_config(server):
    assert server.client.get_model_metadata("narrowed").inputs[0].shape == [1, 8, 8, 3]
    metadata = server.client.get_model_metadata("reshaped")
    assert (metadata.inputs[0].shape, metadata.outputs[0].shape) == ([2, -1], [-1, 2])
    assert server.infer("scalar", np.float32([2]))[0].tolist() == [3]
    array = noise(2, 3)
    for sent in (array, array[None]):
        np.testing.assert_array_equal(server.infer("reshaped", sent)[0], array.reshape(3, 2) + 1)


@pytest.mark.parametrize(("number", "versions"), list(enumerate(POLICIES.values())))
def test_version_policies(server, number, versions):
    name = f"policy{number}"
    assert server.client.get_model_metadata(name).versions == versions
    assert added(server, name) == int(versions[-1])
    for version in ("1", "2", "10"):
        assert server.client.is_model_ready(name, version) == (version in versions)
    assert [added(server, name, version) for version in versions] == list(map(int, versions))
    counts = {
        s.version: s.inference_count
        for s in server.client.get_inference_statistics(name).model_stats
    }
    assert counts == {version: 1 + (version == versions[-1]) for version in versions}


@pytest.mark.parametrize("name", BROKEN)
def test_what_cannot_be_served_is_listed_with_the_reason(server, name):
    ((state, reason),) = [value for key, value in index(server).items() if key[0] == name]
    assert state == "UNAVAILABLE"
    assert re.search(BROKEN[name][1], reason)
    with pytest.raises(InferenceServerException, match=f"UNAVAILABLE.*{BROKEN[name][1]}"):
        server.client.get_model_metadata(name)


def test_the_index_is_the_same_over_http_and_holds_nothing_else(server):
    listed = server.http("POST", "/v2/repository/index")[1]
    assert {(m["name"], m["version"]): (m["state"], m["reason"]) for m in listed} == index(server)
    ready = {m["name"] for m in server.http("POST", "/v2/repository/index", {"ready": True})[1]}
    assert {m["name"] for m in listed} - ready == set(BROKEN)
    assert added(server, "loose") == 7


def test_a_load_may_bring_a_config_but_no_file_and_no_path(server):
    config = {"max_batch_size": 2, "instance_group": [], "version_policy": {"all": {}}}
    server.client.load_model("policy0", config=json.dumps(config))
    server.reload()
    assert server.client.get_model_config("policy0", "1").config.max_batch_size == 2
    assert 'model policy0: ignoring "instance_group"' in server.log()
    for options, message in [
        ({"config": "{}", "files": {"file:1/model.onnx": adder(9)}}, "no call uploads a file"),
        ({"config": '{"output": [{"label_filename": "/etc/passwd"}]}'}, "in the model's folder"),
        ({"config": "[" * 100_000}, "not a model's config"),
    ]:
        with triton_http.InferenceServerClient(server.http_url) as http_client:
            for client in (server.client, http_client):
                with pytest.raises(InferenceServerException, match=message):
                    client.load_model("policy0", **options)
    server.client.load_model("policy0")
    assert server.client.get_model_metadata("policy0").versions == ["10"]


def test_check_config_reads_the_repository(repository):
    result = run("inferryd", repository / "full", repository / "plan", "--check-config")
    assert result.returncode == 0
    assert "model full ignores input.optional, instance_group" in result.stdout
    assert "model plan is unavailable: it is a TensorRT plan" in result.stdout
    result = run("inferryd", repository / "syntax/", "--check-config")
    assert result.returncode == 1
    assert "syntax/config.pbtxt:2:17" in result.stderr
