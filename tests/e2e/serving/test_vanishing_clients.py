"""Clients that go away at each point of a request leave nothing behind."""

import socket
from contextlib import contextmanager

import pytest
from harness import UNTIL_FULL, Daemon, noise, wait_until
from load import descriptors, encode_inputs, resident_mb
from raw_grpc import await_answer, call_bytes
from raw_http import answer, body, connect, head, reset_on_close
from repositories import added, adder, write

MIB = 1 << 20
MESSAGE = encode_inputs("one", {"input0": noise(1, 4000)})
BARE_TENSOR = "Inference-Header-Content-Length: 0"
GRPC_METHODS = ("ModelInfer", "ModelStreamInfer")

pytestmark = pytest.mark.parametrize("is_reset", [False, True], ids=["closed", "reset"])


def serve(folder, *flags):
    """A few requests that were not let go would use up its buffers."""
    config = "max_request_mb: 16 http_buffer_mb: 32 grpc_buffer_mb: 32"
    write(folder, {"one.onnx": adder(1, ("n", "length")), "config": config})
    return Daemon(folder, "--config", folder / "config", *flags)


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    with serve(tmp_path_factory.mktemp("models")) as daemon:
        assert_serves(daemon)
        before = descriptors(daemon.process.pid)
        yield daemon
        # Also those that were gone before the daemon had taken them.
        wait_until(lambda: descriptors(daemon.process.pid) <= before)


@pytest.fixture(scope="module")
def waiting_server(tmp_path_factory):
    """A request waits for a second one."""
    with serve(tmp_path_factory.mktemp("models"), "--max-batch", 2, *UNTIL_FULL) as daemon:
        assert daemon.client.is_server_ready()
        yield daemon


@contextmanager
def vanishing(daemon, way, is_reset):
    """A connection, which the daemon must have closed too before this ends."""
    before, log = descriptors(daemon.process.pid), daemon.log()
    with connect(daemon.http_url if way == "HTTP" else daemon.url) as connection:
        if is_reset:
            reset_on_close(connection)
        yield connection
    wait_until(lambda: descriptors(daemon.process.pid) <= before)
    assert daemon.log() == log


def whole_request(way):
    return head(len(body())) + body() if way == "HTTP" else call_bytes(way, MESSAGE, window=16)


def assert_serves(daemon):
    assert added(daemon, "one") == 1
    with connect(daemon.http_url) as connection:
        connection.sendall(head(16 * MIB, BARE_TENSOR) + bytes(16 * MIB))
        assert connection.recv(12) == b"HTTP/1.1 200"


@pytest.mark.parametrize("way", ["HTTP", *GRPC_METHODS])
def test_with_its_request_half_sent(server, way, is_reset):
    def answered():
        """A gRPC call whose header has arrived counts as cancelled."""
        samples = [s for s in server.samples() if s.name == "inferry_requests_total"]
        return sum(s.value for s in samples if s.labels["code"] != "CANCELLED")

    request, before = whole_request(way), answered()
    for length in [*range(0, min(len(request), 220), 3), len(request) - 1]:
        with vanishing(server, way, is_reset) as connection:
            connection.sendall(request[:length])
    assert answered() == before
    assert_serves(server)


def test_with_a_long_body_half_sent(server, is_reset):
    for _ in range(4):
        with vanishing(server, "HTTP", is_reset) as connection:
            connection.sendall(head(16 * MIB, BARE_TENSOR) + bytes(15 * MIB))
    assert_serves(server)


def counts(daemon):
    """Of the requests that wait, and those that were cancelled."""
    cancelled = daemon.metric("inferry_requests_total", code="CANCELLED")
    return daemon.metric("inferry_queue_items"), cancelled


@pytest.mark.parametrize("way", ["HTTP", *GRPC_METHODS])
def test_while_it_waits(waiting_server, way, is_reset):
    _, before = counts(waiting_server)
    with vanishing(waiting_server, way, is_reset) as connection:
        connection.sendall(whole_request(way))
        wait_until(lambda: counts(waiting_server) == (1, before))
    wait_until(lambda: counts(waiting_server) == (0, before + 1))


def test_after_connection_close_only_a_reset_cancels(waiting_server, is_reset):
    """Such a client may close its half and wait for the answer."""
    _, before = counts(waiting_server)
    with connect(waiting_server.http_url) as connection:
        connection.sendall(head(len(body()), "Connection: close") + body())
        wait_until(lambda: counts(waiting_server) == (1, before))
        if is_reset:
            reset_on_close(connection)
        else:
            connection.shutdown(socket.SHUT_WR)
            assert added(waiting_server, "one") == 1  # It fills the batch.
            assert answer(connection)[0] == 200
    wait_until(lambda: counts(waiting_server) == (0, before + is_reset))


@pytest.mark.parametrize("way", GRPC_METHODS)
def test_while_its_grpc_answer_is_written(server, way, is_reset):
    for _ in range(20):
        with vanishing(server, way, is_reset) as connection:
            connection.sendall(whole_request(way))
            await_answer(connection)
    assert_serves(server)


def test_while_its_http_answer_is_written(server, is_reset):
    assert_serves(server)
    before = resident_mb(server.process.pid)
    for _ in range(8):
        with vanishing(server, "HTTP", is_reset) as connection:
            connection.sendall(head(16 * MIB, BARE_TENSOR) + bytes(16 * MIB))
            assert connection.recv(12) == b"HTTP/1.1 200"
    assert resident_mb(server.process.pid) < before + 64  # The answers come to 134.
