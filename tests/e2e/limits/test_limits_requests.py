"""The limits on requests and queues."""

import gzip
import json
import os
import resource
import signal
import time
from concurrent.futures import ThreadPoolExecutor

import grpc
import numpy as np
import pytest
import tritonclient.grpc as triton
from grpc_health.v1.health_pb2 import HealthCheckRequest
from grpc_health.v1.health_pb2_grpc import HealthStub
from harness import UNTIL_FULL, noise, wait_until
from limits_table import DEFAULT, GIB, MIB, limited, trial
from load import encode, open_channel, peak_mb, resident_mb
from onnx_builder import OnnxBuilder
from raw_http import INFER, answer, body, connect, head, tensor
from repositories import ROW, adder, index, write
from tritonclient.grpc import service_pb2

SERVICE = "/inference.GRPCInferenceService"


@pytest.fixture(scope="module")
def usual(tmp_path_factory):
    with limited(tmp_path_factory.mktemp("usual")) as daemon:
        yield daemon


def floats(size):
    return np.zeros((1, size // 4), np.float32)


def room_for(limit):
    """In GiB: JSON's parser reserves six times the text, and a request is copied a few times."""
    return 1 + 20 * limit.value // GIB


@trial("A request, as sent", 1, DEFAULT)
def test_message_size(limit, tmp_path):
    far = min(50 * limit.value, GIB)
    with limited(tmp_path, limit.config, gibibytes=room_for(limit)) as daemon:
        assert daemon.http("POST", INFER, body().ljust(limit.value))[0] == 200
        for sent in (body().ljust(limit.value + 1), iter([bytes(limit.value), b" "])):
            limit.refused(daemon.http("POST", INFER, sent))
        limit.refused(daemon.http("POST", INFER, bytes(far)))
        with connect(daemon.http_url) as connection:
            connection.sendall(head(2**40, "Expect: 100-continue"))
            limit.refused(answer(connection))

        assert daemon.infer("one", floats(limit.value - 400))[0].min() == 1
        with limit.refusal():
            daemon.infer("one", floats(limit.value))
        with pytest.raises(triton.InferenceServerException, match="RESOURCE_EXHAUSTED"):
            daemon.infer("one", floats(far))


def test_json_that_the_memory_cannot_hold_is_not_called_malformed(tmp_path):
    with limited(tmp_path) as daemon:
        room = int(resident_mb(daemon.process.pid, "VmData") * 1e6) + 200 * MIB
        resource.prlimit(daemon.process.pid, resource.RLIMIT_DATA, (room, room))
        status, reply = daemon.http("POST", INFER, body().ljust(50 * MIB))
        assert (status, "not enough memory" in reply["error"]) == (413, True)
        assert daemon.http("POST", INFER, body())[0] == 200


@trial("A request, decompressed", 1, DEFAULT)
def test_decompressed_size(limit, tmp_path):
    packed = {"Content-Encoding": "gzip"}
    under, over = (gzip.compress(body().ljust(limit.value + more), 1) for more in (0, 1))
    with limited(tmp_path, limit.config, gibibytes=room_for(limit)) as daemon:
        assert daemon.http("POST", INFER, under, packed)[0] == 200
        daemon.request("one", floats(limit.value - 400), compression_algorithm="gzip")
        before = peak_mb(daemon.process.pid)
        for sent in (over, gzip.compress(bytes(MIB)) * 900 * (limit.value // MIB)):
            limit.refused(daemon.http("POST", INFER, sent, packed))
        with limit.refusal():
            daemon.request("one", floats(min(200 * limit.value, GIB)), compression_algorithm="gzip")
        assert peak_mb(daemon.process.pid) - before < 50 + 2 * limit.value / 1e6


@trial("A request's tensors, from JSON or once padded", 1, DEFAULT)
def test_tensor_size(limit, tmp_path):
    def zeros(count):
        return body(shape=[1, count], data="D").replace(b'"D"', b"[%b0]" % (b"0," * (count - 1)))

    files = {"one.onnx": adder(1, ("n", "length")), "grid.onnx": adder(1, ("n", "h", "w"))}
    count = limit.value // 4
    config = limit.config + "pad_multiple: 512"
    with limited(tmp_path, config, files=files, gibibytes=room_for(limit)) as daemon:
        top = b'{"outputs": [{"name": "Add0_0", "parameters": {"classification": 1}}],'
        assert daemon.http("POST", INFER, top + zeros(count)[1:])[0] == 200
        for over in (count + 1, 2 * count - 100):
            limit.refused(daemon.http("POST", INFER, zeros(over)))
        assert daemon.infer("grid", np.zeros((1, 1, count // 512), "f4"))[0].min() == 1
        for over in (count // 512 + 1, count - 100):
            with limit.refusal():
                daemon.infer("grid", np.zeros((1, 1, over), "f4"))


@trial("Rows in a request")
def test_rows(limit, usual):
    assert usual.infer("one", noise(limit.value, 4))[0].shape == (limit.value, 4)
    for rows in (limit.value + 1, 10**6):
        with limit.refusal():
            usual.infer("one", noise(rows, 4))


@trial("The answer to a request of several batches", 1, DEFAULT)
def test_answer_size(limit, tmp_path):
    b = OnnxBuilder()
    width = limit.value // 4 // 64
    files = {"wide.onnx": b.finish(b.Tile(b.input("n", 1), [1, width])).SerializeToString()}
    with limited(tmp_path, limit.config, files=files, gibibytes=room_for(limit)) as daemon:
        assert daemon.infer("wide", noise(64, 1))[0].shape == (64, width)
        for rows in (65, 60_000):
            with limit.refusal():
                daemon.infer("wide", noise(rows, 1))


@trial("An HTTP header")
def test_header(limit, usual):
    assert usual.http("GET", "/v2", headers={"Cookie": "x" * (limit.value - 200)})[0] == 200
    limit.refused(usual.http("GET", "/v2", headers={"Cookie": "x" * limit.value}))
    with connect(usual.http_url) as connection:
        connection.sendall(head(None, "Transfer-Encoding: chunked") + b"1;" + b"x" * MIB)
        limit.refused(answer(connection))


@trial("gRPC metadata")
def test_metadata(limit, usual):
    assert usual.client.is_server_ready(headers={"cookie": "x" * (limit.value - 1000)})
    for size in (limit.value, MIB):
        with open_channel(usual.url) as channel, limit.refusal():
            channel.unary_unary(f"{SERVICE}/ServerReady")(b"", metadata=[("cookie", "x" * size)])


@trial("Depth of JSON")
def test_json_depth(limit, usual):
    def nested(depth):
        return b'{"x":' + b"[" * (depth - 1) + b"]" * (depth - 1) + b"," + body()[1:]

    assert usual.http("POST", INFER, nested(limit.value))[0] == 200
    for path in (INFER, "/v2/repository/index"):
        for depth in (limit.value + 1, 400_000):
            limit.refused(usual.http("POST", path, nested(depth)))


@trial("Inputs, outputs or parameters in JSON")
def test_json_entries(limit, usual):
    def with_parameters(count):
        return {"inputs": [tensor()], "parameters": {f"p{i}": 0 for i in range(count)}}

    assert usual.http("POST", INFER, with_parameters(limit.value))[0] == 200
    for count in (limit.value + 1, 200_000):
        for sent in (
            with_parameters(count),
            {"outputs": [{}] * count},
            {"inputs": [tensor()] * count},
        ):
            limit.refused(usual.http("POST", INFER, sent))


def classify(daemon, scores, count):
    wanted = [triton.InferRequestedOutput("Add0_0", count)]
    return daemon.request("one", scores, outputs=wanted)


@trial("Strings in a classification")
def test_classification(limit, usual):
    scores = noise(1, 10**6)
    assert classify(usual, scores, limit.value).as_numpy("Add0_0").shape == (1, limit.value)
    for count in (limit.value + 1, 2**62):
        with limit.refusal():
            classify(usual, scores, count)


@pytest.mark.full
@trial("A response over gRPC")
def test_response(limit, tmp_path):
    b = OnnxBuilder()
    x = b.input("n", 1)
    names = [b.Add(x, np.float32(i)) for i in range(16)]
    files = {"m/1/model.onnx": b.finish(*names).SerializeToString(), "m/long": "x" * 4080}
    files["m/config.pbtxt"] = "max_batch_size: 65536 " + "".join(
        f'output {{ name: "{name}" label_filename: "long" }}' for name in names
    )
    wanted = [triton.InferRequestedOutput(name, 1) for name in names]
    rows = limit.value // len(names) // 4096
    with limited(tmp_path, files=files, gibibytes=8) as daemon:
        outputs = (
            daemon.request("m", noise(rows - 100, 1), outputs=wanted)
            .get_response()
            .raw_output_contents
        )
        assert sum(map(len, outputs)) > 0.99 * limit.value
        del outputs
        with limit.refusal():
            daemon.request("m", noise(2 * rows, 1), outputs=wanted)


@trial("The message of a gRPC status")
def test_status_message(limit, tmp_path):
    def complaint(size):
        """It repeats the wrong value."""
        write(
            tmp_path,
            {"m/1/model.onnx": adder(1), "m/config.pbtxt": f'max_batch_size: "{"x" * size}"'},
        )
        with pytest.raises(triton.InferenceServerException, match="INVALID_ARGUMENT") as caught:
            daemon.client.load_model("m")
        return caught.value.message()

    with limited(tmp_path) as daemon:
        size = limit.value - len(complaint(1))
        assert "x" * size in complaint(size)
        assert complaint(10 * MIB)[limit.value - 1 :] == "x..."


@trial("A health `Watch` request")
def test_health_watch(limit, usual):
    with grpc.insecure_channel(usual.url) as channel:
        watch = HealthStub(channel).Watch
        assert next(watch(HealthCheckRequest(service="x" * (limit.value - 3))))
        for size in (limit.value, 50 * MIB):
            with limit.refusal():
                next(watch(HealthCheckRequest(service="x" * size)))


@trial("The name in a load or unload call")
def test_name(limit, usual):
    for call in (usual.client.load_model, usual.client.unload_model):
        with pytest.raises(triton.InferenceServerException, match="no such model"):
            call("x" * limit.value)
        for size in (limit.value + 1, 50 * MIB):
            with limit.refusal():
                call("x" * size)


@trial("The `config` in a load call")
def test_config(limit, usual):
    config = json.dumps({"max_batch_size": 8})
    usual.client.load_model("one", config=config.ljust(limit.value))
    for size in (limit.value + 1, 50 * MIB):
        with limit.refusal():
            usual.client.load_model("one", config=config.ljust(size))


def overflow(limit, method, message, room, count):
    """Sends `count` calls, of which all but `room` must be refused. Gives those that wait."""
    calls = [method.future(message) for _ in range(count)]
    wait_until(lambda: sum(call.done() for call in calls) >= count - room)
    waiting = [call for call in calls if not call.done()]
    assert len(waiting) == room
    for call in set(calls) - set(waiting):
        limit.refused(call.exception())
    return waiting


def fill_the_queue(limit, folder, array, room, count):
    config = limit.config + "max_batch_size: 1000 max_batch_mb: 2047"
    with (
        limited(folder, config, *UNTIL_FULL, gibibytes=room_for(limit)) as daemon,
        grpc.insecure_channel(daemon.url, [("grpc.max_receive_message_length", -1)]) as channel,
    ):
        method = channel.unary_unary(f"{SERVICE}/ModelInfer")
        waiting = overflow(limit, method, encode(daemon, "one", array), room, count)
        daemon.process.terminate()  # What waits is then answered.
        assert all(len(call.result()) > array.nbytes for call in waiting)
        assert daemon.process.wait() == 0


@trial("Items that wait for one model")
def test_queued_items(limit, tmp_path):
    fill_the_queue(limit, tmp_path, ROW, limit.value, 10 * limit.value)


@trial("Bytes that wait for one model", 1, DEFAULT)
def test_queued_bytes(limit, tmp_path):
    fill_the_queue(limit, tmp_path, floats(limit.value // 32 - 1024), 32, 100)


@trial("Loads and unloads that wait")
def test_waiting_changes(limit, tmp_path):
    files = {"one.onnx": adder(1), "two.onnx": adder(1)}
    config = 'explicit_loading: true load_model: "one"'
    with (
        limited(tmp_path, config, files=files) as daemon,
        grpc.insecure_channel(daemon.url) as channel,
        ThreadPoolExecutor(1) as pool,
    ):
        os.kill(daemon.workers()["cpu0"], signal.SIGSTOP)
        pool.submit(daemon.client.load_model, "two")
        wait_until(lambda: "LOADING" in str(index(daemon)))
        message = service_pb2.RepositoryModelUnloadRequest(model_name="two").SerializeToString()
        method = channel.unary_unary(f"{SERVICE}/RepositoryModelUnload")
        try:
            waiting = overflow(limit, method, message, limit.value, 3 * limit.value)
        finally:
            os.kill(daemon.workers()["cpu0"], signal.SIGCONT)
        assert not any(call.exception() for call in waiting)


@trial("Undelivered answers on a stream")
def test_stream(limit, tmp_path):
    with (
        limited(tmp_path, "", "--max-batch", limit.value + 1, *UNTIL_FULL) as daemon,
        grpc.insecure_channel(daemon.url) as channel,
    ):
        messages = [encode(daemon, "one", ROW)] * 10 * limit.value
        call = channel.stream_stream(f"{SERVICE}/ModelStreamInfer")(iter(messages))
        for _ in range(10):  # One more request, from elsewhere, fills each batch.
            wait_until(lambda: daemon.metric("inferry_queue_items") == limit.value)
            assert (
                daemon.http("POST", INFER, body())[1]["parameters"]["batch_size"] == limit.value + 1
            )
        assert len(list(call)) == len(messages)


@pytest.mark.full
@trial("Calls at once on a gRPC connection")
def test_calls_at_once(limit, tmp_path):
    config = f"max_batch_size: {8 * limit.value} max_queue_items: 100000"
    with (
        limited(tmp_path, config, *UNTIL_FULL) as daemon,
        grpc.insecure_channel(daemon.url) as channel,
    ):
        message, method = encode(daemon, "one", ROW), channel.unary_unary(f"{SERVICE}/ModelInfer")
        channel.unary_unary(f"{SERVICE}/ServerLive")(b"")  # The client learns the limit.
        calls = [method.future(message) for _ in range(4 * limit.value)]
        wait_until(lambda: daemon.metric("inferry_queue_items") >= limit.value)
        time.sleep(1)  # For any further ones to show.
        assert daemon.metric("inferry_queue_items") == limit.value
        assert not any(call.done() for call in calls)
        for call in calls[:-10]:
            call.cancel()
        wait_until(lambda: daemon.metric("inferry_queue_items") == 10)
