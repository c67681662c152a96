"""The clients that Triton's and KServe's users have."""

import asyncio
import json
import queue
import subprocess
import sys
from base64 import b64decode
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path
from random import Random

import grpc
import numpy as np
import pytest
import tritonclient.grpc as triton
import tritonclient.grpc.aio as triton_aio
import tritonclient.http as triton_http
import tritonclient.http.aio as triton_http_aio
from harness import (
    PATIENCE_SECONDS,
    SHAPES,
    UNTIL_FULL,
    Daemon,
    assert_right,
    litert,
    make_inputs,
    noise,
    wait_until,
)
from load import encode
from repositories import ROW, adder, write
from tritonclient.grpc import service_pb2
from tritonclient.utils import InferenceServerException

IMAGE = noise(2, 8, 12, 3)
EXPECTED = litert(SHAPES.read_bytes(), [IMAGE])[0]


def url_for(daemon, module):
    return daemon.http_url if "http" in module.__name__ else daemon.url


@contextmanager
def stream(daemon, **options):
    replies = queue.Queue()
    with triton.InferenceServerClient(daemon.url) as client:
        client.start_stream(lambda result, error: replies.put(error or result), **options)
        yield client, replies


@pytest.mark.parametrize("compression", [None, "gzip", "deflate"])
def test_tritonclient(daemon, compression):
    image = noise(1, 64, 64, 3).round(1)
    assert_right(daemon.request("shapes", image, compression_algorithm=compression), image)
    options = {f"{side}_compression_algorithm": compression for side in ("request", "response")}
    with triton_http.InferenceServerClient(daemon.http_url, concurrency=4) as client:
        assert client.is_server_live() and client.is_server_ready()
        assert client.is_model_ready("shapes", "1") and not client.is_model_ready("other")
        assert client.get_model_config("shapes")["input"][0]["dims"] == [-1, -1, 3]
        calls = [
            client.async_infer(
                "shapes",
                make_inputs({"image": image}, triton_http, binary_data=binary),
                outputs=[triton_http.InferRequestedOutput("classes", binary_data=binary)],
                priority=1,
                **options,
            )
            for binary in (True, False) * 4
        ]
        for call in calls:
            assert_right(call.get_result(), image)
        assert client.get_inference_statistics("shapes")["model_stats"][0]["inference_count"] >= 9


@pytest.mark.parametrize("module", [triton_aio, triton_http_aio])
def test_tritonclient_with_asyncio(daemon, module):
    images = [noise(1, 8, 4 * size, 3) for size in range(1, 17)]

    async def send():
        async with module.InferenceServerClient(url_for(daemon, module)) as client:
            assert await client.is_server_ready()
            await client.load_model("shapes")
            return await asyncio.gather(
                *(client.infer("shapes", make_inputs({"image": i}, module)) for i in images)
            )

    for result, image in zip(asyncio.run(send()), images, strict=True):
        assert_right(result, image)


def test_a_stream_with_asyncio(daemon):
    async def requests():
        for _ in range(20):
            yield {"model_name": "shapes", "inputs": make_inputs({"image": IMAGE})}

    async def send():
        async with triton_aio.InferenceServerClient(daemon.url) as client:
            return [result async for result, _ in client.stream_infer(requests())]

    results = asyncio.run(send())
    assert len(results) == 20
    for result in results:
        assert_right(result, IMAGE)


def test_a_stream_answers_in_order_and_outlives_a_bad_request(daemon):
    images = [noise(1, 8, 400 if i % 7 == 0 else 4, 2 if i == 5 else 3, seed=i) for i in range(99)]
    with stream(daemon) as (client, replies):
        for i, image in enumerate(images):
            client.async_stream_infer("shapes", make_inputs({"image": image}), request_id=str(i))
        for i, image in enumerate(images):
            reply = replies.get()
            if i == 5:
                assert "the model takes [-1,-1,-1,3]" in reply.message()
            else:
                assert reply.get_response().id == str(i)
                assert_right(reply, image)


def test_a_stream_can_ask_to_end_at_an_error(daemon):
    with stream(daemon, headers={"triton_grpc_error": "true"}) as (client, replies):
        for model in ("shapes", "other"):
            client.async_stream_infer(model, make_inputs({"image": IMAGE}))
        assert_right(replies.get(), IMAGE)
        assert replies.get().status() == "StatusCode.NOT_FOUND"


def flood(folder, queue_size, priorities, count):
    """The replies to so many requests on each of six streams."""
    config = f"""dynamic_batching {{
        max_queue_delay_microseconds: 20000 default_queue_policy {{ max_queue_size: {queue_size} }}
    }}"""
    write(folder, {"m/1/model.onnx": adder(1), "m/config.pbtxt": config})

    def send(seed):
        with grpc.insecure_channel(daemon.url, [("grpc.use_local_subchannel_pool", 1)]) as channel:
            method = channel.stream_stream("/inference.GRPCInferenceService/ModelStreamInfer")
            return list(method(iter(Random(seed).choices(messages, k=count)), PATIENCE_SECONDS))

    with Daemon(folder) as daemon, ThreadPoolExecutor(6) as pool:
        messages = [
            encode(daemon, "m", ROW, parameters={"priority": {"int64_param": p}})
            for p in priorities
        ]
        replies = [reply for own in pool.map(send, range(6)) for reply in own]
    return list(map(service_pb2.ModelStreamInferResponse.FromString, replies))


def test_streams_are_slowed_down_and_not_refused(tmp_path):
    outputs = [reply.infer_response.raw_output_contents for reply in flood(tmp_path, 24, [1], 1000)]
    assert outputs == [[(ROW + 1).tobytes()]] * 6000


def test_streams_may_push_each_other_s_requests_out_of_the_queue(tmp_path):
    errors = [reply.error_message for reply in flood(tmp_path, 4, [1, 2], 5000)]
    assert len(errors) == 30_000
    assert all(not error or "the queue is full" in error for error in errors)
    assert any("more urgent" in error for error in errors)


def test_a_stream_is_not_read_ahead_and_cancelling_it_empties_the_queue(tmp_path):
    write(tmp_path, {"m.onnx": adder(1)})
    with (
        Daemon(tmp_path, "--max-batch", 200, *UNTIL_FULL) as daemon,
        grpc.insecure_channel(daemon.url) as channel,
    ):
        method = channel.stream_stream("/inference.GRPCInferenceService/ModelStreamInfer")
        call = method(iter([encode(daemon, "m", ROW)] * 150))
        wait_until(lambda: daemon.metric("inferry_queue_items") >= 64)
        call.cancel()
        wait_until(lambda: daemon.metric("inferry_queue_items") == 0)
        wait_until(lambda: daemon.metric("inferry_requests_total") == 64)
        assert daemon.metric("inferry_requests_total", code="CANCELLED") == 64


@pytest.mark.parametrize(
    ("method", "extension"),
    [
        ("get_system_shared_memory_status", "system_shared_memory"),
        ("unregister_cuda_shared_memory", "cuda_shared_memory"),
        ("get_trace_settings", "trace"),
        ("get_log_settings", "logging"),
    ],
)
def test_other_extensions_are_refused_by_name(daemon, method, extension):
    with pytest.raises(InferenceServerException, match=f"UNIMPLEMENTED.*the {extension} extension"):
        getattr(daemon.client, method)()


def output_of(*command, text=None):
    result = subprocess.run(command, input=text, capture_output=True, text=True)
    assert result.returncode == 0, result.stderr
    return result.stdout


@pytest.mark.parametrize("form", ["values", "binary"])
@pytest.mark.parametrize("protocol", ["grpc", "http"])
def test_kserve(daemon, protocol, form):
    url = daemon.url if protocol == "grpc" else daemon.http_url
    command = [
        sys.executable,
        Path(__file__).parents[1] / "support/kserve_call.py",
        protocol,
        url,
        form,
    ]
    output = json.loads(output_of(*command, text=json.dumps(IMAGE.tolist())))
    np.testing.assert_allclose(output, EXPECTED, atol=2e-5)


@pytest.mark.parametrize("method", ["ModelInfer", "ModelStreamInfer"])
def test_grpcurl_through_reflection(daemon, grpcurl, method):
    service = "inference.GRPCInferenceService"
    assert f"{service}.{method}\n" in output_of(grpcurl, "-plaintext", daemon.url, "list", service)
    tensor = {"name": "image", "datatype": "FP32", "shape": IMAGE.shape}
    tensor["contents"] = {"fp32_contents": IMAGE.ravel().tolist()}
    request = json.dumps({"model_name": "shapes", "inputs": [tensor]})
    command = [grpcurl, "-plaintext", "-d", "@", daemon.url, f"{service}/{method}"]
    reply = json.loads(output_of(*command, text=request))
    (raw,) = reply.get("infer_response", reply)["raw_output_contents"]
    np.testing.assert_allclose(np.frombuffer(b64decode(raw), "f4"), EXPECTED.flat, atol=2e-5)


def test_curl(daemon):
    tensor = {"name": "image", "datatype": "FP32", "shape": IMAGE.shape, "data": IMAGE.tolist()}
    url = f"{daemon.http_url}/v2/models/shapes/infer"
    command = ["curl", "--fail", "--noproxy", "*", "--compressed", "-d", "@-", url]
    reply = json.loads(output_of(*command, text=json.dumps({"inputs": [tensor]})))
    np.testing.assert_allclose(reply["outputs"][0]["data"], EXPECTED.flat, atol=2e-5)
