"""Each limit on clients, from just within it to past it."""

import gzip
import select
import socket
import threading
import time
from contextlib import ExitStack, contextmanager, suppress
from itertools import takewhile

import grpc
import numpy as np
import pytest
import tritonclient.grpc as triton
from certificates import Identity
from harness import Daemon, noise, wait_until
from load import encode
from raw_http import INFER, answer, body, connect, head
from repositories import ROW, adder, write
from tritonclient.utils import InferenceServerException

MIB = 1 << 20
SERVICE = "/inference.GRPCInferenceService"
OWN_CONNECTION = [("grpc.use_local_subchannel_pool", 1)]


@contextmanager
def limited(folder, config):
    write(folder, {"one.onnx": adder(1, ("n", "length")), "config": config})
    with Daemon(folder, "--config", folder / "config") as daemon:
        yield daemon


@pytest.fixture(scope="module")
def small(tmp_path_factory):
    with limited(tmp_path_factory.mktemp("small"), "max_request_mb: 1 http_buffer_mb: 2") as daemon:
        yield daemon


def peak_mb(daemon):
    with open(f"/proc/{daemon.process.pid}/status") as status:
        return next(int(line.split()[1]) for line in status if line.startswith("VmHWM")) / 1024


def test_message_size(small):
    assert small.http("POST", INFER, body().ljust(MIB))[0] == 200
    for sent in (body().ljust(MIB + 1), bytes(50 * MIB), iter([bytes(MIB), b" "])):
        status, reply = small.http("POST", INFER, sent)
        assert (status, "max_request_mb allows 1048576" in reply["error"]) == (413, True)
    with connect(small.http_url) as connection:
        connection.sendall(head(2**40, "Expect: 100-continue"))
        assert answer(connection)[0] == 413
    status, reply = small.http("POST", INFER, body(shape=[1, 300_000], data=[0] * 300_000))
    assert (status, "the tensors come to more" in reply["error"]) == (413, True)

    assert small.infer("one", noise(1, MIB // 4 - 100))[0].min() >= 1
    with pytest.raises(InferenceServerException, match=r"RESOURCE_EXHAUSTED.*1048576"):
        small.infer("one", noise(1, MIB // 4))


def test_decompressed_size(small):
    packed = {"Content-Encoding": "gzip"}
    assert small.http("POST", INFER, gzip.compress(body().ljust(MIB)), packed)[0] == 200
    before = peak_mb(small)
    for sent in (gzip.compress(body().ljust(MIB + 1)), gzip.compress(bytes(MIB)) * 900):
        status, reply = small.http("POST", INFER, sent, packed)
        assert (status, "once decompressed" in reply["error"]) == (413, True)
    with pytest.raises(InferenceServerException, match=r"RESOURCE_EXHAUSTED.*once decompressed"):
        small.request("one", np.zeros((1, 50 * MIB), "f4"), compression_algorithm="gzip")
    assert peak_mb(small) - before < 50


def test_json_depth_and_entries(small):
    def nested(depth):
        return b'{"x":' + b"[" * (depth - 1) + b"]" * (depth - 1) + b"," + body()[1:]

    assert small.http("POST", INFER, nested(32))[0] == 200
    for path in (INFER, "/v2/repository/index"):
        for depth in (33, 400_000):
            assert small.http("POST", path, nested(depth)) == (
                400,
                {"error": "the JSON is nested more than 32 deep"},
            )
    assert (
        "more than 4096 entries" in small.http("POST", INFER, {"outputs": [{}] * 4097})[1]["error"]
    )


def test_header_size(small):
    assert small.client.is_server_ready(headers={"cookie": "x" * 7000})
    with pytest.raises(InferenceServerException, match=r"RESOURCE_EXHAUSTED.*metadata"):
        small.client.is_server_ready(headers={"cookie": "x" * 9000})
    assert small.http("GET", "/v2", headers={"Cookie": "x" * 32_000})[0] == 200
    assert small.http("GET", "/v2", headers={"Cookie": "x" * 33_000})[0] == 431
    with connect(small.http_url) as connection:
        connection.sendall(head(None, "Transfer-Encoding: chunked") + b"1;" + b"x" * MIB)
        assert answer(connection)[0] == 431


def test_classification_size(small):
    def classify(count):
        wanted = [triton.InferRequestedOutput("Add0_0", count)]
        return small.request("one", noise(1, 70_000), outputs=wanted).as_numpy("Add0_0")

    assert classify(65_536).shape == (1, 65_536)
    with pytest.raises(InferenceServerException, match="65537 entries and the limit is 65536"):
        classify(65_537)


def test_bodies_on_their_way_in(small):
    with ExitStack() as stack:
        connections = [stack.enter_context(connect(small.http_url)) for _ in range(3)]
        for connection in connections:
            connection.sendall(head(MIB) + body().ljust(MIB - 1))
        refused = select.select(connections, [], [])[0][0]
        status, reply = answer(refused)
        assert (status, "http_buffer_mb" in reply["error"]) == (503, True)
    wait_until(lambda: small.http("POST", INFER, body().ljust(MIB))[0] == 200)


def is_admitted(client):
    try:
        return client.is_server_ready()
    except InferenceServerException as error:
        assert "max_connections" in error.message()
        return False


def test_connections(tmp_path):
    with limited(tmp_path, "max_connections: 2") as daemon:
        with connect(daemon.http_url), connect(daemon.http_url) as second:
            status, reply = daemon.http("POST", INFER, body())
            assert (status, "max_connections" in reply["error"]) == (503, True)
            second.sendall(head(len(body())) + body())
            assert answer(second)[0] == 200
        wait_until(lambda: daemon.http("GET", "/v2")[0] == 200)

        assert daemon.client.is_server_live()
        with connect(daemon.url):
            third = triton.InferenceServerClient(daemon.url, channel_args=OWN_CONNECTION)
            assert not is_admitted(third)
            assert daemon.infer("one", ROW)[0].tolist() == (ROW + 1).tolist()
            with ExitStack() as stack:
                more = [stack.enter_context(connect(daemon.url)) for _ in range(64)]
                assert more[0].recv(1) and not more[-1].recv(1)
        wait_until(lambda: is_admitted(third))
        assert "warning refusing a client" in daemon.log()


def drip(connection, data):
    """Sends a byte at a time until there is an answer."""
    while not select.select([connection], [], [], 0.02)[0]:
        connection.sendall(data)
    return answer(connection)


def test_clients_that_stall_or_idle(tmp_path):
    with limited(tmp_path, "stall_limit_seconds: 2 idle_limit_seconds: 2") as daemon:
        with ExitStack() as stack:
            silent, paused, idle, dripping, deaf = (
                stack.enter_context(connect(daemon.http_url)) for _ in range(5)
            )
            silent_grpc = stack.enter_context(connect(daemon.url))
            paused.sendall(head(10) + b"{")
            idle.sendall(b"GET /v2 HTTP/1.1\r\n\r\n")
            dripping.sendall(b"GET /")
            deaf.sendall(head(32 * MIB, "Inference-Header-Content-Length: 0") + bytes(32 * MIB))
            for (status, reply), start in [
                (drip(dripping, b"x"), "the header did not arrive within"),
                (answer(paused), "the request paused for more than"),
            ]:
                assert status == 408
                assert reply["error"] == f"{start} the 2.0 s that stall_limit_seconds allows"
            assert answer(idle)[0] == 200
            assert idle.recv(1) == silent.recv(1) == b""
            assert b"handshake timeout" in silent_grpc.makefile("rb").read()
            wait_until(lambda: not is_open_in(daemon, deaf))
            assert len(deaf.makefile("rb").read()) < 32 * MIB

        with grpc.insecure_channel(daemon.url, OWN_CONNECTION) as channel:
            states = []
            channel.subscribe(states.append, try_to_connect=True)
            wait_until(lambda: grpc.ChannelConnectivity.READY in states[:-1])


def test_a_handshake_that_is_busy_at_its_deadline_ends_too(tmp_path):
    Identity(tmp_path, "own")
    config = 'tls_cert: "own.crt" tls_key: "own.key" stall_limit_seconds: 0.2'
    with limited(tmp_path, config) as daemon:
        for _ in range(5):
            with connect(daemon.http_url) as connection, suppress(ConnectionError):
                connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
                connection.sendall(bytes.fromhex("1603014000"))  # A record of 16 KiB begins.
                time.sleep(0.19)
                end = time.monotonic() + 0.02
                for _ in takewhile(lambda _, end=end: time.monotonic() < end, range(16_000)):
                    connection.sendall(b"\1")
                assert connection.recv(1) == b""


def is_open_in(daemon, connection):
    """Whether the daemon's end of it is still established."""
    ports = (int(daemon.http_url.split(":")[1]), connection.getsockname()[1])
    with open("/proc/net/tcp") as table:
        return "0100007F:{:04X} 0100007F:{:04X} 01".format(*ports) in table.read()


def test_messages_that_take_too_long(tmp_path):
    with limited(tmp_path, "message_limit_seconds: 2") as daemon:
        with connect(daemon.http_url) as connection:
            connection.sendall(head(MIB))
            status, reply = drip(connection, b" ")
            assert (status, "message_limit_seconds" in reply["error"]) == (408, True)

        is_over = threading.Event()
        with grpc.insecure_channel(daemon.url) as channel:
            with pytest.raises(grpc.RpcError, match="message_limit_seconds"):
                channel.stream_unary(f"{SERVICE}/ModelInfer")(iter(is_over.wait, True))
            is_over.set()

            # A client learns of the end only by reading, so it tries ever longer pauses.
            message = encode(daemon, "one", noise(1, MIB // 4))
            stream = channel.stream_stream(f"{SERVICE}/ModelStreamInfer")
            with pytest.raises(grpc.RpcError, match="CANCELLED"):
                for pause in (3, 12, 48):
                    unread = stream(iter([message] * 300))
                    time.sleep(pause)
                    list(unread)
