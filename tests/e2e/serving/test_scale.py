"""Ten times the usual number of connections and of models costs no more than ten times as much.

With -s, the tests print the CPU time of each step too.
"""

import os
import resource
import signal
from contextlib import ExitStack, contextmanager

import numpy as np
import pytest
from harness import PATIENCE_SECONDS, Daemon, get, wait_until
from load import Footprint, activity, descriptors, encode_inputs, footprint, open_channel
from raw_http import answer, body, connect, head
from repositories import ROW, added, adder, write
from tritonclient.grpc import service_pb2


@pytest.fixture(autouse=True)
def many_files():
    usual = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (usual[1], usual[1]))
    yield
    resource.setrlimit(resource.RLIMIT_NOFILE, usual)


@contextmanager
def cost(daemon, step, count):
    _, before = activity(daemon.process.pid)
    yield
    each = (activity(daemon.process.pid)[1] - before) / count / 1e3
    print(f"{step}, {count} times: {each:.0f} us of the daemon each")


def page_lines(daemon):
    return get(daemon.metrics_url.split("/")[2], "/metrics")[1].count("\n")


def http_crowd(daemon, rows, stack):
    connections = [stack.enter_context(connect(daemon.http_url)) for _ in rows]
    for connection, row in zip(connections, rows, strict=True):
        text = body(data=row.tolist())
        connection.sendall(head(len(text)) + text)
    return [answer(connection)[1]["outputs"][0]["data"] for connection in connections]


def grpc_crowd(daemon, rows, stack):
    outputs = []
    for row in rows:
        channel = stack.enter_context(open_channel(daemon.url))
        infer = channel.unary_unary("/inference.GRPCInferenceService/ModelInfer")
        response = service_pb2.ModelInferResponse.FromString(
            infer(encode_inputs("one", {"input0": row[None]}), PATIENCE_SECONDS)
        )
        outputs.append(np.frombuffer(response.raw_output_contents[0], np.float32))
    return outputs


@pytest.mark.parametrize(("crowd", "most_kb"), [(http_crowd, 20), (grpc_crowd, 100)])
def test_1000_connections(tmp_path, crowd, most_kb):
    write(tmp_path, {"one.onnx": adder(1), "config": "max_queue_items: 1000"})
    with Daemon(tmp_path, "--config", tmp_path / "config") as daemon:
        pid, lines = daemon.process.pid, page_lines(daemon)
        for count in (10, 100, 1000):
            rows = ROW + np.arange(count, dtype=np.float32)[:, None]
            before = footprint(pid)
            with cost(daemon, "a connection and its request", count), ExitStack() as stack:
                np.testing.assert_array_equal(crowd(daemon, rows, stack), rows + 1)
                during = footprint(pid)
            print(during)
            assert count - 2 <= during.descriptors - before.descriptors <= count + 2
            # gRPC's pools grow up to a few threads for each core.
            assert during.threads <= before.threads + 4 * os.cpu_count()
            assert during.resident_mb < before.resident_mb + 4 + count * most_kb / 1000
            wait_until(lambda before=before: descriptors(pid) <= before.descriptors + 2)
        assert page_lines(daemon) == lines


@pytest.mark.full
def test_100_models(tmp_path):
    def measure(count):
        models = {f"m{number}": number for number in range(count)}
        write(tmp_path, {f"{name}.onnx": adder(amount) for name, amount in models.items()})
        with Daemon(tmp_path) as daemon:
            print(f"a load, {count} times: {activity(daemon.process.pid)[1] / count / 1e3:.0f} us")
            for _ in range(2):
                with cost(daemon, "a request", 500):
                    for name, amount in list(models.items()) * (500 // count):
                        assert added(daemon, name) == amount
            with cost(daemon, "a model's return to a new worker", count):
                os.kill(daemon.workers()["cpu0"], signal.SIGKILL)
                daemon.wait_for_log("starting another worker")
                assert all(added(daemon, name) == amount for name, amount in models.items())
            with cost(daemon, "a readiness check", 200):
                assert all(daemon.client.is_server_ready() for _ in range(200))
            with cost(daemon, "a model's share of a scrape", count):
                lines = page_lines(daemon)
            with cost(daemon, "a model's share of a reload", count):
                daemon.reload()
            sizes = footprint(daemon.process.pid), footprint(daemon.workers()["cpu0"])
            print(*sizes, f"{lines} lines of metrics", sep="\n")
            return np.array(sizes), lines

    (few, few_lines), (many, many_lines) = measure(10), measure(100)
    assert many_lines < 10 * few_lines
    # For each further model, in the daemon and in its worker.
    allowed = [Footprint(0.2, 1.05, 0.05, 1), Footprint(0.5, 0.05, 0.05, 10)]
    assert ((many - few) / 90 <= allowed).all(), (few, many)
