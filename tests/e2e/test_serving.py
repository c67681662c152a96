"""Batching, overload, lost workers and shutdown."""

import os
import signal
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest
from harness import PATIENCE_SECONDS, SHAPES, Daemon, litert, noise, parameters_of, wait_until
from tflite_writer import ModelWriter, options, padding_code
from tritonclient.utils import InferenceServerException

LONGEST_DELAY = ("--max-delay-ms", 60_000)


def assert_right(result, image):
    np.testing.assert_allclose(
        result.as_numpy("classes"), litert(SHAPES.read_bytes(), [image])[0], atol=2e-5
    )


def is_running(pid):
    try:
        return Path(f"/proc/{pid}/stat").read_text().rsplit(")", 1)[1].split()[0] != "Z"
    except (FileNotFoundError, ProcessLookupError):
        return False


def test_requests_of_one_shape_meet_in_a_batch_and_keep_their_answers():
    images = [noise(1, size, 16, 3, seed=seed) for seed in range(3) for size in (16, 20)]
    images[0][0, 3, 3] = np.nan  # It must stay in its own item.
    with Daemon(SHAPES, "--max-batch", 3, *LONGEST_DELAY) as daemon, ThreadPoolExecutor(6) as pool:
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
        Daemon(SHAPES, "--config", tmp_path / "config", *LONGEST_DELAY) as daemon,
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


def test_a_killed_worker_is_replaced_and_its_batch_runs_again(tmp_path):
    model = tmp_path / "shapes.tflite"
    model.write_bytes(SHAPES.read_bytes())
    image = noise(1, 32, 32, 3)
    with Daemon(model) as daemon, ThreadPoolExecutor(1) as pool:
        model.write_bytes(b"")  # The next worker must get the bytes that the first had.
        for restarts in (1, 2, 3, 4):
            worker = daemon.workers()["cpu0"]
            os.kill(worker, signal.SIGSTOP)
            slots_before = (
                Path(f"/proc/{daemon.process.pid}/maps").read_text().count("inferry-batch")
            )
            future = pool.submit(daemon.request, "shapes", image)
            if slots_before == 0:  # The daemon maps a slot when it first hands over a batch.
                wait_until(
                    lambda: "inferry-batch" in Path(f"/proc/{daemon.process.pid}/maps").read_text()
                )
            os.kill(worker, signal.SIGKILL)
            assert_right(future.result(), image)
            assert daemon.metric("inferry_worker_restarts_total") == restarts
        assert daemon.metric("inferry_worker_up") == 1


def test_workers_have_cores_of_their_own_and_die_with_the_daemon():
    with Daemon(SHAPES, "--split-cpu", 2) as daemon:
        first, second = daemon.workers().values()
        if len(os.sched_getaffinity(0)) > 1:
            assert not os.sched_getaffinity(first) & os.sched_getaffinity(second)
        assert "libpocl" in Path(f"/proc/{first}/maps").read_text()
        assert "libOpenCL" not in Path(f"/proc/{daemon.process.pid}/maps").read_text()
        os.kill(first, signal.SIGSTOP)  # As good as hung in a driver.
        daemon.process.kill()
        wait_until(lambda: not is_running(first) and not is_running(second))


def test_a_damaged_cache_only_costs_a_compilation(tmp_path):
    def damage(folder):
        files = [path for path in folder.rglob("*") if path.is_file()]
        assert files
        for path in files:
            path.unlink()  # A running worker keeps the file that it has mapped.
            path.write_bytes(b"damaged")

    image = noise(1, 16, 16, 3)
    with Daemon(SHAPES, cache=tmp_path) as daemon:
        damage(tmp_path / "inferry-drivers")
        os.kill(daemon.workers()["cpu0"], signal.SIGKILL)
        assert_right(daemon.request("shapes", image), image)
    damage(tmp_path)
    with Daemon(SHAPES, cache=tmp_path) as daemon:
        assert_right(daemon.request("shapes", image), image)
