"""Models that are loaded at their first request, and unloaded when idle or in the way."""

from concurrent.futures import ThreadPoolExecutor

import onnx
from harness import Daemon, noise, wait_until
from onnx_builder import assert_close, onnx_runtime
from repositories import added, adder, heavy, index, write


def test_a_model_is_ready_and_answers_before_it_has_been_compiled(tmp_path, pocl_cache):
    write(tmp_path / "models", {f"m{i}.onnx": adder(i) for i in range(1, 7)})
    flags = (tmp_path / "models", "--load-on-demand")
    with Daemon(*flags, cache=tmp_path / "cache", wait_for="HTTP on") as daemon:
        assert daemon.client.is_server_ready() and daemon.client.is_model_ready("m6")
        assert {state for state, _ in index(daemon).values()} == {"READY"}
        assert added(daemon, "m6") == 6
        assert daemon.http("GET", "/v2/models/m5")[0] == 200
        daemon.wait_for_log(" ready\n")
        assert daemon.metric("inferry_model_warm") == 1
        assert daemon.metric("inferry_model_standby") == 5


def test_an_idle_model_is_freed_and_stays_ready(tmp_path):
    write(tmp_path, {"one.onnx": adder(1)})
    with Daemon(tmp_path, "--idle-unload-seconds", 0.2) as daemon:
        for _ in range(3):
            wait_until(lambda: daemon.metric("inferry_model_warm") == 0)
            assert daemon.client.is_model_ready("one") and daemon.client.is_server_ready()
            assert added(daemon, "one") == 1
        assert daemon.metric("inferry_worker_restarts_total") == 0
        daemon.client.unload_model("one")
        assert not daemon.client.is_model_ready("one")


def test_models_that_do_not_fit_together_fail_no_request(tmp_path):
    models = {f"m{i}": heavy(i) for i in range(4)}
    write(tmp_path, {f"{name}.onnx": data for name, data in models.items()})
    row = noise(1, 1024)
    right = {name: onnx_runtime(onnx.load_from_string(data))(row) for name, data in models.items()}
    flags = ("--load-on-demand", "--memory-budget-mb", 10, "--idle-unload-seconds", 0.05)
    with Daemon(tmp_path, *flags) as daemon, ThreadPoolExecutor(6) as pool:

        def ask(name):
            assert_close(daemon.infer(name, row), right[name])
            return daemon.metric("inferry_device_memory_bytes")

        assert max(pool.map(ask, list(models) * 25)) <= 10 << 20
        assert daemon.metric("inferry_worker_restarts_total") == 0
