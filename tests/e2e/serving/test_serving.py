"""Batching, overload, deadlines and shutdown."""

import os
import shutil
import signal
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from harness import (
    BIN,
    FREE_PORTS,
    PATIENCE_SECONDS,
    SHAPES,
    UNTIL_FULL,
    Daemon,
    assert_right,
    is_running,
    make_inputs,
    noise,
    parameters_of,
    run,
    wait_until,
)
from load import Sender, encode, resident_mb
from tflite_writer import ModelWriter, options, padding_code
from tritonclient.utils import InferenceServerException


def computed(daemon):
    return daemon.client.get_inference_statistics("shapes").model_stats[0].inference_count


def test_requests_of_one_shape_meet_in_a_batch_and_keep_their_answers():
    images = [noise(1, size, 16, 3, seed=seed) for seed in range(3) for size in (16, 20)]
    images[0][0, 3, 3] = np.nan  # It must stay in its own item.
    with Daemon(SHAPES, "--max-batch", 3, *UNTIL_FULL) as daemon, ThreadPoolExecutor(6) as pool:
        results = list(pool.map(lambda image: daemon.request("shapes", image), images))
    assert [parameters_of(result)["batch_size"] for result in results] == [3] * 6
    for result, image in zip(results[1:], images[1:], strict=True):
        assert_right(result, image)


def test_a_size_that_the_model_cannot_take_is_named(tmp_path):
    writer = ModelWriter("pool")
    window = options(
        "Pool2DOptions",
        padding=padding_code("VALID"),
        filterHeight=5,
        filterWidth=5,
        strideH=1,
        strideW=1,
    )
    writer.output(
        writer.operator("MAX_POOL_2D", [writer.input("x", (1, -1, -1, 2))], (1, -1, -1, 2), window),
        "y",
    )
    (tmp_path / "pool.tflite").write_bytes(writer.to_bytes())
    with Daemon(tmp_path) as daemon:
        with pytest.raises(
            InferenceServerException,
            match=r"INVALID_ARGUMENT.*height 4 is less than the window's 5",
        ):
            daemon.infer("pool", noise(1, 4, 9, 2))
        assert daemon.infer("pool", noise(1, 5, 9, 2))[0].shape == (1, 1, 5, 2)
        assert daemon.metric("inferry_worker_restarts_total") == 0


@pytest.mark.parametrize("stop_signal", [signal.SIGTERM, signal.SIGINT])
def test_a_full_queue_refuses_and_a_signal_answers_what_was_accepted(tmp_path, stop_signal):
    (tmp_path / "config").write_text("max_queue_items: 3")
    images = [noise(1, 16, 16, 3, seed=seed) for seed in range(3)]
    with (
        Daemon(SHAPES, "--config", tmp_path / "config", *UNTIL_FULL) as daemon,
        ThreadPoolExecutor(3) as pool,
    ):
        futures = [pool.submit(daemon.request, "shapes", image) for image in images]
        wait_until(lambda: daemon.metric("inferry_queue_items") == 3)
        with pytest.raises(InferenceServerException, match=r"UNAVAILABLE.*queue is full"):
            daemon.infer("shapes", images[0])

        os.killpg(daemon.process.pid, stop_signal)  # The workers get it too, as under systemd.
        for future, image in zip(futures, images, strict=True):
            assert_right(future.result(), image)
        assert daemon.process.wait(PATIENCE_SECONDS) == 0
        assert "starting another worker" not in daemon.log()
        assert not any(map(is_running, daemon.workers().values()))


def test_a_signal_during_compilation_ends_the_daemon_cleanly(tmp_path):
    with Daemon(SHAPES, cache=tmp_path, wait_for="gRPC on") as daemon:
        daemon.process.terminate()
        assert daemon.process.wait(PATIENCE_SECONDS) == 0


@pytest.mark.parametrize("answering_workers", [0, 1])
def test_a_signal_ends_the_daemon_while_a_driver_hangs_at_the_start(
    icd, tmp_path, answering_workers
):
    """The first worker lists the devices, and the second opens the one that is required."""
    shutil.copy(BIN / "inferryd", tmp_path)
    (tmp_path / "inferry-worker").write_text(f"""#!/bin/sh
        [ {answering_workers} = 1 ] && mkdir "$0.listed" 2>/dev/null && exec "{BIN}/inferry-worker"
        kill -TERM $PPID
        exec sleep 1000""")
    (tmp_path / "inferry-worker").chmod(0o755)
    flags = ("--require-devices", "cpu", *FREE_PORTS)
    result = run(tmp_path / "inferryd", SHAPES, *flags, OCL_ICD_VENDORS=str(icd("pocl")))
    assert result.returncode == 0, result.stderr
    assert "did not answer" not in result.stderr


def test_a_lone_request_does_not_wait_where_that_cannot_pay():
    with Daemon(SHAPES, "--max-delay-ms", 60_000) as daemon:
        for _ in range(20):
            assert parameters_of(daemon.request("shapes", noise(1, 16, 16, 3)))["queue_us"] < 60e6


def test_a_cancelled_request_leaves_the_queue_uncomputed():
    inputs = make_inputs({"image": noise(1, 16, 16, 3)})
    with Daemon(SHAPES, *UNTIL_FULL) as daemon:
        call = daemon.client.async_infer("shapes", inputs, lambda result, error: None)
        wait_until(lambda: daemon.metric("inferry_queue_items") == 1)
        call.cancel()
        wait_until(lambda: daemon.metric("inferry_requests_total") == 1)
        assert daemon.metric("inferry_requests_total", code="CANCELLED") == 1
        assert daemon.metric("inferry_queue_items") == 0
        assert computed(daemon) == 0


def test_deadlines_timeouts_and_priorities_of_a_real_client(tmp_path):
    (tmp_path / "config").write_text("max_queue_items: 1 max_batch_size: 2 watchdog_seconds: 9999")
    image = noise(1, 320, 320, 3)  # Too large to overtake the running batch.
    with Daemon(SHAPES, "--config", tmp_path / "config") as daemon, ThreadPoolExecutor(3) as pool:
        assert_right(
            daemon.request("shapes", image, client_timeout=600, timeout=600_000_000), image
        )
        worker = daemon.workers()["cpu0"]
        os.kill(worker, signal.SIGSTOP)
        assert daemon.slot_bytes() < 512 * 512 * 12
        running = pool.submit(daemon.request, "shapes", noise(1, 512, 512, 3), priority=1)
        wait_until(lambda: daemon.slot_bytes() >= 512 * 512 * 12)

        with pytest.raises(InferenceServerException, match="DEADLINE_EXCEEDED"):
            daemon.request("shapes", image, client_timeout=2)
        wait_until(lambda: daemon.metric("inferry_queue_items") == 0)
        with pytest.raises(InferenceServerException, match=r"UNAVAILABLE.*within its timeout"):
            daemon.request("shapes", image, timeout=100_000)
        ordinary = pool.submit(daemon.request, "shapes", image)
        wait_until(lambda: daemon.metric("inferry_queue_items") == 1)
        urgent = pool.submit(daemon.request, "shapes", image, priority=1)
        with pytest.raises(InferenceServerException, match="more urgent request took its place"):
            ordinary.result()
        os.kill(worker, signal.SIGCONT)
        running.result()
        assert_right(urgent.result(), image)
        assert computed(daemon) == 3


def test_models_keep_to_their_devices(tmp_path):
    (tmp_path / "config").write_text(f"""split_cpu: 2
        model {{ path: "{SHAPES}" name: "second" devices: "cpu0.1" }}
        model {{ path: "{SHAPES}" name: "both" devices: "cpu0" }}
        model {{ path: "{SHAPES}" name: "nowhere" devices: "mali" }}""")
    with Daemon("--config", tmp_path / "config") as daemon, ThreadPoolExecutor(8) as pool:
        wait_until(lambda: daemon.metric("inferry_model_warm", model="both") == 2)
        results = pool.map(lambda _: daemon.request("second", noise(1, 64, 64, 3)), range(100))
        assert {parameters_of(result)["device"] for result in results} == {"cpu0.1"}
        assert daemon.metric("inferry_device_cost_seconds", model="second", device="cpu0.1") > 0
        with pytest.raises(InferenceServerException, match='no device matches "mali"'):
            daemon.client.infer("nowhere", [])


def test_the_memory_of_a_burst_is_given_back(tmp_path):
    (tmp_path / "config").write_text("watchdog_seconds: 9999")
    with Daemon(SHAPES, "--config", tmp_path / "config") as daemon:
        message = encode(daemon, "shapes", noise(1, 300, 300, 3))
        before = resident_mb(daemon.process.pid)
        worker = daemon.workers()["cpu0"]
        os.kill(worker, signal.SIGSTOP)
        with Sender(daemon.url, 200) as sender:
            for _ in range(200):
                sender.send(message, lambda call: None)
            wait_until(lambda: daemon.metric("inferry_queue_items") >= 180)
            assert resident_mb(daemon.process.pid) > before + 180
            os.kill(worker, signal.SIGCONT)
        assert daemon.metric("inferry_requests_total", code="OK") == 200
        wait_until(lambda: resident_mb(daemon.process.pid) < before + 60)
