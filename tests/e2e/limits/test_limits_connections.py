"""The limits on connections, and on what is on its way over them."""

import resource
import select
import socket
import threading
import time
from contextlib import ExitStack, suppress
from itertools import takewhile
from pathlib import Path

import grpc
import numpy as np
import pytest
import tritonclient.grpc as triton
from certificates import Identity
from grpc_reflection.v1alpha import reflection_pb2, reflection_pb2_grpc
from harness import FREE_PORTS, get, noise, run, wait_until
from limits_table import DEFAULT, MIB, capped, limited, trial
from load import descriptors, encode, peak_mb, stall_an_upload
from raw_http import INFER, answer, body, connect, head
from repositories import ROW
from tritonclient.utils import InferenceServerException

SERVICE = "/inference.GRPCInferenceService"
OWN_CONNECTION = [("grpc.use_local_subchannel_pool", 1)]
PING = b"GET /v2 HTTP/1.1\r\n\r\n"


@pytest.fixture
def hold():
    """Opens connections that stay until the test ends."""
    before = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (before[1], before[1]))
    with ExitStack() as stack:
        yield lambda url, count: [stack.enter_context(connect(url)) for _ in range(count)]
    resource.setrlimit(resource.RLIMIT_NOFILE, before)


def close(connections):
    for connection in connections:
        connection.close()


def is_admitted(client):
    with suppress(InferenceServerException):
        return client.is_server_ready()


@trial("Connections to each of the two ports", 2, DEFAULT)
def test_connections(limit, hold, tmp_path):
    with limited(tmp_path, limit.config + "stall_limit_seconds: 600") as daemon:
        held = hold(daemon.http_url, limit.value)
        limit.refused(daemon.http("POST", INFER, body()))
        held[-1].sendall(head(len(body())) + body())
        assert answer(held[-1])[0] == 200
        close(held)
        wait_until(lambda: daemon.http("GET", "/v2")[0] == 200)

        held = hold(daemon.url, limit.value - 1)
        assert daemon.client.is_server_live()
        late = triton.InferenceServerClient(daemon.url, channel_args=OWN_CONNECTION)
        with limit.refusal():
            late.is_server_ready()
        assert daemon.infer("one", ROW)[0].tolist() == (ROW + 1).tolist()
        close(held)
        wait_until(lambda: is_admitted(late))
        assert "warning refusing a client" in daemon.log()


def with_files(count):
    prlimit, *rest = capped("inferryd")
    return (prlimit, f"--nofile={count}", *rest)


@trial("Open files that clients must leave free")
def test_spare_files(limit, hold, tmp_path):
    with limited(tmp_path, program=with_files(128)) as daemon:
        for url in (daemon.http_url, daemon.url):
            assert hold(url, 500)[-1].recv(1) == b""
        wait_until(lambda: descriptors(daemon.process.pid) == 128 - limit.value)
        limit.logged(daemon.log())


@trial("Open files that the daemon needs to start")
def test_open_files(limit, tmp_path):
    with limited(tmp_path, program=with_files(limit.value)) as daemon:
        assert daemon.infer("one", ROW)[0].tolist() == (ROW + 1).tolist()
    for count in (limit.value - 1, 16):
        limit.refused(run(*with_files(count), tmp_path, *FREE_PORTS))


@trial("Excess connections that get an error message")
def test_excess_connections(limit, hold, tmp_path):
    with limited(tmp_path, "max_connections: 1") as daemon:
        held = hold(daemon.url, 10 * limit.value)
        greeted = [bool(connection.recv(1)) for connection in held]
        assert greeted == [number <= limit.value for number in range(len(held))]

        held = hold(daemon.http_url, 1 + limit.value)
        held[-1].sendall(PING)
        assert answer(held[-1])[0] == 503
        held += hold(daemon.http_url, 10 * limit.value)
        assert held[-1].recv(1) == b""
        close(held)


@trial("Connections to the metrics")
def test_scrapers(limit, hold, tmp_path):
    with limited(tmp_path) as daemon:
        address = daemon.metrics_url.split("/")[2]
        held = hold(address, limit.value)
        limit.refused(tuple(map(str, get(address, "/metrics"))))
        hold(address, 10 * limit.value)
        held[-1].sendall(b"GET /metrics HTTP/1.1\r\n\r\n")
        assert held[-1].recv(12) == b"HTTP/1.1 200"


@trial("Open streams of gRPC's reflection")
def test_reflection_streams(limit, tmp_path):
    done = threading.Event()

    def requests():
        yield reflection_pb2.ServerReflectionRequest(list_services="")
        done.wait()

    def is_answered(stream):
        with suppress(grpc.RpcError):
            return next(stream).list_services_response.service

    with limited(tmp_path) as daemon, grpc.insecure_channel(daemon.url) as channel:
        threads = Path(f"/proc/{daemon.process.pid}/task")
        before = len(list(threads.iterdir()))
        call = reflection_pb2_grpc.ServerReflectionStub(channel).ServerReflectionInfo
        try:
            held = [call(requests()) for _ in range(limit.value)]
            assert all(map(is_answered, held))
            for _ in range(10 * limit.value):
                with limit.refusal():
                    next(call(requests()))
            wait_until(lambda: len(list(threads.iterdir())) <= before + limit.value + 4)
            assert daemon.client.is_server_live()
        finally:
            done.set()
        wait_until(lambda: is_answered(call(requests())))


@trial("HTTP bodies on their way in", 2, DEFAULT)
def test_bodies_on_their_way_in(limit, hold, tmp_path):
    all_but_a_byte = head(MIB) + body().ljust(MIB - 1)
    room = limit.value // MIB
    with limited(
        tmp_path, limit.config + "max_request_mb: 1 stall_limit_seconds: 600", gibibytes=2
    ) as daemon:
        within = hold(daemon.http_url, room)
        for connection in within:
            connection.sendall(all_but_a_byte)
        for connection in within:
            connection.sendall(b" ")
            assert answer(connection)[0] == 200

        beyond = hold(daemon.http_url, 4 * room)
        poll = select.poll()
        for connection in beyond:
            connection.sendall(all_but_a_byte)
            poll.register(connection, select.POLLIN)
        wait_until(lambda: len(poll.poll(0)) >= 3 * room)
        answered = dict(poll.poll(0))
        for connection in beyond:
            if connection.fileno() in answered:
                limit.refused(answer(connection))
        close(beyond)
        wait_until(lambda: daemon.http("POST", INFER, body().ljust(MIB))[0] == 200)


@trial("gRPC messages on their way in", 32, DEFAULT)
def test_messages_on_their_way_in(limit, tmp_path):
    size = limit.value // 4
    config = f"{limit.config} max_request_mb: {size // MIB}"
    with limited(tmp_path, config, gibibytes=2) as daemon, ExitStack() as stack:
        array = np.zeros((1, size // 4 - 100), np.float32)
        assert daemon.infer("one", array)[0].min() == 1
        message, before = encode(daemon, "one", array), peak_mb(daemon.process.pid)
        for _ in range(24):
            with suppress(ConnectionError):
                stall_an_upload(daemon.url, message, size - MIB, stack)
        assert peak_mb(daemon.process.pid) - before < 2 * limit.value / 1e6  # Not 5 times.
        assert daemon.infer("one", ROW)[0].tolist() == (ROW + 1).tolist()


def drip(connection, data):
    """Sends a byte at a time until there is an answer."""
    while not select.select([connection], [], [], 0.02)[0]:
        connection.sendall(data)
    return answer(connection)


def send_with_a_pause(connection, seconds):
    connection.sendall(head(len(body())))
    time.sleep(seconds)
    connection.sendall(body())
    return answer(connection)[0]


@trial("A handshake, an HTTP header, or a pause in an HTTP message", 2)
def test_clients_that_stall(limit, hold, tmp_path):
    with limited(tmp_path, limit.config) as daemon:
        brief, silent, paused, dripping, deaf = hold(daemon.http_url, 5)
        (silent_grpc,) = hold(daemon.url, 1)
        paused.sendall(head(10) + b"{")
        dripping.sendall(b"GET /")
        assert send_with_a_pause(brief, limit.value / 10) == 200
        deaf.sendall(head(32 * MIB, "Inference-Header-Content-Length: 0") + bytes(32 * MIB))
        for reply, start in [
            (drip(dripping, b"x"), "the header did not arrive within"),
            (answer(paused), "the request paused for more than"),
        ]:
            limit.refused(reply)
            assert reply[1]["error"].startswith(f"{start} the 2.0 s")
        assert silent.recv(1) == b""
        assert b"handshake timeout" in silent_grpc.makefile("rb").read()
        wait_until(lambda: not is_open_in(daemon, deaf))
        assert len(deaf.makefile("rb").read()) < 32 * MIB


@trial("A connection with no call", 2)
def test_clients_that_idle(limit, tmp_path):
    with (
        limited(tmp_path, limit.config) as daemon,
        connect(daemon.http_url) as idle,
        grpc.insecure_channel(daemon.url, OWN_CONNECTION) as channel,
    ):
        states = []
        channel.subscribe(states.append, try_to_connect=True)
        for _ in range(2):
            time.sleep(limit.value / 10)
            idle.sendall(PING)
            assert answer(idle)[0] == 200
        assert idle.recv(1) == b""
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


@trial("A whole request or answer", 2)
def test_messages_that_take_too_long(limit, tmp_path):
    with limited(tmp_path, limit.config) as daemon:
        with connect(daemon.http_url) as connection:
            assert send_with_a_pause(connection, limit.value / 10) == 200
            connection.sendall(head(MIB))
            limit.refused(drip(connection, b" "))

        is_over = threading.Event()
        with grpc.insecure_channel(daemon.url) as channel:
            with limit.refusal():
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
