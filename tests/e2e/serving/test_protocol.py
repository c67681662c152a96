import hashlib
import re

import grpc
import numpy as np
import pytest
import tritonclient.grpc as triton
from grpc_health.v1 import health_pb2, health_pb2_grpc
from grpc_reflection.v1alpha.proto_reflection_descriptor_database import (
    ProtoReflectionDescriptorDatabase,
)
from harness import SHAPES, Daemon, make_inputs, noise, parameters_of
from tflite_writer import ModelWriter
from tritonclient.grpc import service_pb2, service_pb2_grpc

IMAGE = noise(1, 8, 12, 3)


@pytest.fixture
def channel(daemon):
    with grpc.insecure_channel(daemon.url) as opened:
        yield opened


def raw_request(*, name="image", datatype="FP32", shape=IMAGE.shape, raw=None, **fields):
    tensor = {"name": name, "datatype": datatype, "shape": shape, **fields.pop("tensor", {})}
    contents = [IMAGE.tobytes()] if raw is None else raw
    defaults = {"model_name": "shapes", "inputs": [tensor], "raw_input_contents": contents}
    return service_pb2.ModelInferRequest(**{**defaults, **fields})


def test_health_calls(daemon, channel):
    assert daemon.client.is_server_live()
    assert daemon.client.is_server_ready()
    assert daemon.client.is_model_ready("shapes", "1")
    assert not daemon.client.is_model_ready("shapes", "2")
    assert not daemon.client.is_model_ready("other")
    for service in ("", "inference.GRPCInferenceService"):
        reply = health_pb2_grpc.HealthStub(channel).Check(
            health_pb2.HealthCheckRequest(service=service)
        )
        assert reply.status == reply.SERVING


def test_reflection_describes_the_same_fields_as_the_client_has(channel):
    database = ProtoReflectionDescriptorDatabase(channel)
    assert "inference.GRPCInferenceService" in database.get_services()

    def compare(message, scope):
        theirs = service_pb2.DESCRIPTOR.pool.FindMessageTypeByName(f"{scope}.{message.name}")
        for field in message.field:
            twin = theirs.fields_by_name[field.name]
            assert (field.number, field.type) == (twin.number, twin.type), twin.full_name
        return len(message.field) + sum(compare(m, theirs.full_name) for m in message.nested_type)

    files = [
        database.FindFileContainingSymbol(f"inference.{s}")
        for s in ("ModelInferRequest", "ModelConfig")
    ]
    assert sum(compare(m, "inference") for file in files for m in file.message_type) > 100


def test_metadata_and_config(daemon):
    assert daemon.client.get_server_metadata().extensions == [
        "binary_tensor_data",
        "classification",
        "model_configuration",
        "model_repository",
        "schedule_policy",
        "statistics",
    ]
    metadata = daemon.client.get_model_metadata("shapes")
    assert [(t.name, t.datatype, t.shape) for t in [*metadata.inputs, *metadata.outputs]] == [
        ("image", "FP32", [-1, -1, -1, 3]),
        ("classes", "FP32", [-1, -1, -1, 4]),
    ]
    config = daemon.client.get_model_config("shapes", as_json=True)["config"]
    assert config["max_batch_size"] == 8
    assert config["input"] == [
        {
            "name": "image",
            "data_type": "TYPE_FP32",
            "format": "FORMAT_NHWC",
            "dims": ["-1", "-1", "3"],
        }
    ]


def test_without_batching_the_model_keeps_its_own_shape():
    with Daemon(SHAPES, "--max-batch", 0) as daemon:
        assert daemon.client.get_model_metadata("shapes").inputs[0].shape == [1, -1, -1, 3]
        config = daemon.client.get_model_config("shapes").config
        assert (config.max_batch_size, config.input[0].dims) == (0, [1, -1, -1, 3])
        assert daemon.infer("shapes", IMAGE)[0].shape == (1, 2, 3, 4)


def test_a_response_echoes_the_id_and_reports_its_batch(daemon):
    wanted = [triton.InferRequestedOutput("classes")]
    result = daemon.request(
        "shapes", noise(3, 8, 8, 3), request_id="größe 7", outputs=wanted, priority=1
    )
    response = result.get_response()
    assert (response.id, response.model_name, response.model_version) == ("größe 7", "shapes", "1")
    parameters = parameters_of(result)
    assert parameters["device"] in ("cpu0.0", "cpu0.1")
    assert parameters["batch_size"] == 3
    assert parameters["compute_us"] > 0
    assert all(parameters[key] >= 0 for key in ("queue_us", "h2d_us", "d2h_us"))


def test_typed_contents_give_the_same_as_raw(channel):
    stub = service_pb2_grpc.GRPCInferenceServiceStub(channel)
    typed = raw_request(raw=[], tensor={"contents": {"fp32_contents": IMAGE.ravel()}})
    assert (
        stub.ModelInfer(typed).raw_output_contents
        == stub.ModelInfer(raw_request()).raw_output_contents
    )


def test_typed_contents_of_every_integer_type(tmp_path):
    fields = {
        "int8": "int",
        "int16": "int",
        "int32": "int",
        "uint8": "uint",
        "int64": "int64",
        "bool": "bool",
    }
    writer = ModelWriter("casts")
    for dtype in fields:
        cast = writer.operator(
            "CAST", [writer.input(dtype, (1, 2), dtype)], (1, 2), dtype="float32"
        )
        writer.output(cast, f"from_{dtype}")
    (tmp_path / "casts.tflite").write_bytes(writer.to_bytes())

    def request(**changes):
        values = {
            "int8": [-128, 127],
            "int16": [-300, 1],
            "int32": [-70000, 2],
            "uint8": [0, 255],
            "int64": [2**40, 3],
            "bool": [True, False],
            **changes,
        }
        inputs = [
            {
                "name": t,
                "datatype": t.upper(),
                "shape": [1, 2],
                "contents": {f"{field}_contents": values[t]},
            }
            for t, field in fields.items()
        ]
        return service_pb2.ModelInferRequest(model_name="casts", inputs=inputs), list(
            values.values()
        )

    with Daemon(tmp_path) as daemon, grpc.insecure_channel(daemon.url) as channel:
        stub = service_pb2_grpc.GRPCInferenceServiceStub(channel)
        message, sent = request()
        outputs = stub.ModelInfer(message).raw_output_contents
        assert [np.frombuffer(raw, np.float32).tolist() for raw in outputs] == sent
        with pytest.raises(grpc.RpcError, match="the value 256, which does not fit UINT8"):
            stub.ModelInfer(request(uint8=[0, 256])[0])


def test_a_request_past_grpcs_default_size_is_served(daemon):
    assert daemon.infer("shapes", noise(1, 1080, 1920, 3))[0].shape == (1, 270, 480, 4)


INVALID = grpc.StatusCode.INVALID_ARGUMENT
BAD_REQUESTS = [
    (
        {"model_name": "shape"},
        grpc.StatusCode.NOT_FOUND,
        'no model "shape"; the models are "shapes"',
    ),
    ({"model_name": "x" * 100_000}, grpc.StatusCode.NOT_FOUND, "no model"),
    ({"model_version": "2"}, grpc.StatusCode.NOT_FOUND, 'no version "2"'),
    ({"name": "img\n"}, INVALID, 'no input "img\\x0a"; the inputs are "image"'),
    ({"inputs": [], "raw": []}, INVALID, 'input "image" is missing'),
    ({"outputs": [{"name": "boxes"}]}, INVALID, 'no output "boxes"; the outputs are "classes"'),
    ({"outputs": [{"name": "classes"}] * 2}, INVALID, "twice"),
    ({"datatype": "FP64"}, INVALID, "has type FP64; the model takes FP32"),
    ({"datatype": "float"}, INVALID, 'has type "float"'),
    ({"shape": [8, 12, 3]}, INVALID, "has shape [8,12,3]; the model takes [-1,-1,-1,3]"),
    ({"shape": [1, 3, 8, 12]}, INVALID, "has shape [1,3,8,12]"),
    ({"shape": [1, -1, 12, 3]}, INVALID, "has shape [1,-1,12,3]"),
    ({"shape": [0, 8, 12, 3], "raw": [b""]}, INVALID, "size 0"),
    ({"shape": [1, 2**32, 2**32, 3]}, INVALID, "over the limit"),
    ({"shape": [1] * 100_000}, INVALID, "has shape [1,1,"),
    ({"shape": [9, 8, 12, 3]}, INVALID, "has 1152 bytes; shape [9,8,12,3] of FP32 needs 10368"),
    ({"raw": [b"abc"]}, INVALID, "has 3 bytes; shape [1,8,12,3] of FP32 needs 1152"),
    ({"raw": [b"", b""]}, INVALID, "2 raw contents for 1 inputs"),
    ({"raw": [], "tensor": {"contents": {"fp32_contents": [1]}}}, INVALID, "1 values"),
    ({"tensor": {"contents": {"fp32_contents": [1]}}}, INVALID, "one or the other"),
    (
        {"outputs": [{"name": "classes", "parameters": {"shared_memory_region": {}}}]},
        grpc.StatusCode.UNIMPLEMENTED,
        "system_shared_memory",
    ),
]


@pytest.mark.parametrize(("fields", "code", "message"), BAD_REQUESTS)
def test_a_bad_request_is_told_why_and_the_next_is_served(channel, fields, code, message):
    stub = service_pb2_grpc.GRPCInferenceServiceStub(channel)
    with pytest.raises(grpc.RpcError) as refusal:
        stub.ModelInfer(raw_request(**fields))
    assert refusal.value.code() == code
    assert message in refusal.value.details()
    assert stub.ModelInfer(raw_request()).outputs[0].shape == [1, 2, 3, 4]


def test_statistics_and_metrics_count_what_happened():
    with Daemon(SHAPES) as daemon:
        daemon.infer("shapes", noise(3, 8, 8, 3))
        daemon.infer("shapes", IMAGE)
        for model in ("shapes", "secret"):
            with pytest.raises(triton.InferenceServerException):
                daemon.client.infer(model, make_inputs({"image": IMAGE.astype(np.int32)}))

        (stats,) = daemon.client.get_inference_statistics().model_stats
        assert (stats.name, stats.version, stats.inference_count, stats.execution_count) == (
            "shapes",
            "1",
            4,
            2,
        )
        totals = stats.inference_stats
        assert (totals.success.count, totals.fail.count, totals.queue.count) == (2, 1, 2)
        assert 0 < totals.compute_infer.ns < totals.success.ns
        assert [batch.batch_size for batch in stats.batch_stats] == [1, 3]

        digest = hashlib.sha256(SHAPES.read_bytes()).hexdigest()
        for name, labels, value in [
            ("requests_total", {"model": "shapes", "code": "OK"}, 2),
            ("requests_total", {"model": "shapes", "code": "INVALID_ARGUMENT"}, 1),
            ("requests_total", {"code": "NOT_FOUND"}, 1),
            ("request_seconds_count", {"model": "shapes"}, 2),
            ("queue_seconds_count", {"model": "shapes"}, 2),
            ("batch_size_sum", {"model": "shapes"}, 4),
            ("batch_padding_ratio_count", {"model": "shapes"}, 2),
            ("queue_items", {"model": "shapes"}, 0),
            ("device_h2d_seconds_count", {"model": "shapes"}, 2),
            ("device_stage_seconds_count", {"stage": "d2h"}, 2),
            ("worker_up", {"device": "cpu0"}, 1),
            ("worker_restarts_total", {"device": "cpu0"}, 0),
            ("device_info", {"device": "cpu0"}, 1),
            ("model_info", {"sha256": digest}, 1),
            ("build_info", {}, 1),
        ]:
            assert daemon.metric(f"inferry_{name}", **labels) == value, name
        assert daemon.metric("inferry_device_memory_bytes") > SHAPES.stat().st_size / 2
        samples = daemon.samples()
        quantiles = {
            s.labels["quantile"] for s in samples if s.name == "inferry_device_compute_seconds"
        }
        assert quantiles == {"0.5", "0.9", "0.99"}
        assert not re.search("secret", repr(samples))
