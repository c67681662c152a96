"""The threads and buffers behind the ports."""

import gzip
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from http.client import HTTPConnection

import grpc
import numpy as np
import pytest
from grpc_health.v1.health_pb2 import HealthCheckRequest, HealthCheckResponse
from grpc_health.v1.health_pb2_grpc import HealthStub
from harness import SHAPES, UNTIL_FULL, Daemon, assert_right, get, noise, wait_until
from load import activity, encode
from repositories import adder, write

# Longer than the periods that libraries like: gRPC's longest is 10 s.
QUIET_SECONDS = 11
# These look at their empty lists every second or so, and gRPC has no setting for that.
GRPC_TIMERS = ("grpc_global_tim", "timer_manager")


def test_an_idle_daemon_and_its_workers_sleep():
    image = noise(1, 16, 16, 3)
    with Daemon(SHAPES, "--split-cpu", 2) as daemon:
        assert daemon.client.is_server_live()
        assert_right(daemon.request("shapes", image), image)
        assert daemon.http("GET", "/v2")[0] == 200
        assert daemon.samples()
        pids = [daemon.process.pid, *daemon.workers().values()]
        last_seen, quiet_since = None, 0.0

        def has_been_quiet():
            nonlocal last_seen, quiet_since
            now, seen = time.monotonic(), [activity(pid, GRPC_TIMERS) for pid in pids]
            assert all(turns > 0 for turns, _ in seen), "this kernel keeps no count"
            if seen != last_seen:
                last_seen, quiet_since = seen, time.monotonic()
            return now - quiet_since > QUIET_SECONDS

        wait_until(has_been_quiet)
        assert_right(daemon.request("shapes", image), image)


def test_a_health_watch_follows_the_daemon_to_its_end():
    with Daemon(SHAPES) as daemon, grpc.insecure_channel(daemon.url) as channel:
        health, other = HealthStub(channel), HealthCheckRequest(service="other")
        with pytest.raises(grpc.RpcError, match="NOT_FOUND"):
            health.Check(other)
        unknown = health.Watch(other)
        assert next(unknown).status == HealthCheckResponse.SERVICE_UNKNOWN
        unknown.cancel()

        watch = health.Watch(HealthCheckRequest())
        wait_until(lambda: next(watch).status == HealthCheckResponse.SERVING)
        daemon.process.terminate()
        assert next(watch).status == HealthCheckResponse.NOT_SERVING
        assert daemon.process.wait() == 0


@pytest.mark.parametrize(
    ("length", "compression"), [(2000, None), (100_000, grpc.Compression.Gzip)]
)
def test_a_health_watch_keeps_no_long_request(daemon, length, compression):
    with grpc.insecure_channel(daemon.url) as channel:
        request = HealthCheckRequest(service="x" * length)
        with pytest.raises(grpc.RpcError, match="at most 1024 bytes, not compressed"):
            next(HealthStub(channel).Watch(request, compression=compression))


def test_the_metrics_port_closes_an_idle_connection_soon(tmp_path):
    write(tmp_path, {"config": "stall_limit_seconds: 1 idle_limit_seconds: 86400"})
    with Daemon(SHAPES, "--config", tmp_path / "config") as daemon:
        address = daemon.metrics_url.split("/")[2]
        with closing(HTTPConnection(address, timeout=600)) as connection:
            connection.request("GET", "/metrics")
            assert b"inferry_build_info" in connection.getresponse().read()
            assert connection.sock.recv(1) == b""


def test_requests_that_wait_do_not_use_up_the_buffers_of_those_on_their_way(tmp_path):
    # Together they are twice the buffers. Some stay there, and the others are copied out.
    rows = [noise(1, 150_000 + 20_000 * i, seed=i) for i in range(24)]
    config = "max_request_mb: 4 grpc_buffer_mb: 16 max_batch_size: 24 max_batch_mb: 128"
    write(tmp_path, {"one.onnx": adder(1, ("n", "length")), "config": config})
    with (
        Daemon(tmp_path, "--config", tmp_path / "config", *UNTIL_FULL) as daemon,
        ThreadPoolExecutor(len(rows)) as pool,
    ):
        answers = []
        for row in rows:
            wait_until(lambda: daemon.metric("inferry_queue_items") == len(answers))
            answers.append(pool.submit(daemon.infer, "one", row))
        for row, answer in zip(rows, answers, strict=True):
            np.testing.assert_array_equal(answer.result()[0], row + 1)


def test_a_long_request_that_is_cut_short_is_refused(daemon):
    with grpc.insecure_channel(daemon.url) as channel:
        infer = channel.unary_unary("/inference.GRPCInferenceService/ModelInfer")
        message = encode(daemon, "shapes", noise(1, 128, 128, 3))
        assert infer(message)
        for damaged in (message[:-1], message + b"\x0a\x01\xff"):
            with pytest.raises(grpc.RpcError, match=r"no valid inference\.ModelInferRequest"):
                infer(damaged)


def test_the_metrics_port_has_one_page(daemon):
    address = daemon.metrics_url.split("/")[2]
    assert get(address, "/v2/health/live")[0] == 404
    with closing(HTTPConnection(address)) as connection:
        connection.request("GET", "/metrics", headers={"Accept-Encoding": "gzip"})
        page = connection.getresponse()
        assert page.headers["Content-Type"].startswith("text/plain; version=0.0.4")
        assert b"inferry_build_info" in gzip.decompress(page.read())
