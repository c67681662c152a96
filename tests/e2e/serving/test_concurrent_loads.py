"""While one model compiles, a cached one loads and another unloads."""

import os
import signal
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import pytest
from harness import Daemon, wait_until
from onnx_builder import OnnxBuilder
from posed_device import PosedDevice
from repositories import added, adder, heavy, index, write


def unary(operator):
    b = OnnxBuilder()
    return b.finish(getattr(b, operator)(b.input("n", 4))).SerializeToString()


@pytest.fixture
def models(tmp_path):
    return write(tmp_path / "models", {"old.onnx": adder(1)})


@pytest.fixture
def serve(tmp_path, models, pocl_cache):
    """Adders are in the cache, and any build from source hangs."""
    vendors = tmp_path / "vendors"
    vendors.mkdir()
    device = PosedDevice(vendors)
    options = {"cache": tmp_path / "cache", "environment": {"OCL_ICD_VENDORS": str(vendors)}}
    with Daemon(models, **options):
        device.set_up(build_faults=[{"having": ["kernel"], "hang_seconds": 600}])

    @contextmanager
    def start(*flags, **more):
        with Daemon(models, *flags, **options, **more) as daemon:
            daemon.await_compiling = lambda: wait_until(lambda: device.notes("fault hang"))
            yield daemon
            assert {state for (name, _), (state, _) in index(daemon).items() if "slow" in name} == {
                "LOADING"
            }
            # Only one build ever started.
            assert len(device.notes("fault hang")) == 1

    return start


SLOW = {"a_slow.onnx": unary("Neg"), "b_slow.onnx": unary("Abs")}


def test_by_calls(models, serve):
    with ThreadPoolExecutor() as pool, serve("--model-control-mode=explicit") as daemon:
        daemon.client.load_model("old")
        write(models, {**SLOW, "new.onnx": adder(2)})
        for name in ("a_slow", "b_slow"):
            pool.submit(daemon.client.load_model, name)
        daemon.await_compiling()
        daemon.client.load_model("new")
        assert added(daemon, "new") == 2
        daemon.client.unload_model("old")
        assert index(daemon)["old", ""] == ("UNAVAILABLE", "unloaded")


def test_by_the_watch(models, serve):
    with serve("--model-control-mode=poll", "--repository-poll-secs=0.1") as daemon:
        write(models, SLOW)
        daemon.await_compiling()
        write(models, {"new.onnx": adder(2)})
        (models / "old.onnx").unlink()
        daemon.wait_for_log("model old version 1 unloaded")
        wait_until(lambda: daemon.client.is_model_ready("new"))
        assert added(daemon, "new") == 2


def test_at_the_start(models, serve):
    write(models, SLOW)
    with serve(wait_for="model old loaded") as daemon:
        wait_until(lambda: daemon.client.is_model_ready("old"))
        assert added(daemon, "old") == 1
        assert not daemon.client.is_server_ready()


def test_a_load_waits_for_the_room_of_a_model_that_is_leaving(tmp_path):
    write(tmp_path, {"a.onnx": heavy(1, layers=8)})
    with Daemon(tmp_path, "--memory-budget-mb=60") as daemon, ThreadPoolExecutor() as pool:
        worker = daemon.workers()["cpu0"]
        os.kill(worker, signal.SIGSTOP)
        try:
            (tmp_path / "a.onnx").unlink()
            write(tmp_path, {"b.onnx": heavy(2, layers=8)})
            reloading = pool.submit(daemon.reload)
            daemon.wait_for_log("model b (cannot be served|loaded)")
        finally:
            os.kill(worker, signal.SIGCONT)
        reloading.result()
        assert index(daemon) == {("b", "1"): ("READY", "")}
