"""Real workers that are killed or stopped, and a daemon that is."""

import os
import signal
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import grpc
from chaos import run_chaos
from harness import PATIENCE_SECONDS, SHAPES, Daemon, assert_right, is_running, noise, wait_until


def test_no_request_is_lost_wrong_or_answered_twice_in_chaos(tmp_path):
    (tmp_path / "config").write_text("split_cpu: 2 watchdog_seconds: 1 restart_wait_seconds: 600")
    images = [noise(1, 64 + 8 * (i % 5), 96, 3, seed=i) for i in range(37)]
    with Daemon(SHAPES, "--config", tmp_path / "config") as daemon:
        counts = run_chaos(daemon, SHAPES, images, requests=2000, kills=20, stops=3)
    assert counts["outcomes"] == {"right": counts["sent"]}
    assert counts["answered_by_daemon"] == counts["computed"] == counts["sent"]
    assert counts["workers_lost"] >= 23
    assert counts["found_hung"] >= 3


def test_a_driver_that_goes_away_makes_the_server_unready_until_it_is_back(tmp_path, monkeypatch):
    driver, installed = tmp_path / "pocl.icd", Path("/etc/OpenCL/vendors/pocl.icd").read_text()
    driver.write_text(installed)
    (tmp_path / "config").write_text("restart_wait_seconds: 600")
    monkeypatch.setenv("OCL_ICD_VENDORS", str(tmp_path))
    image = noise(1, 16, 16, 3)
    with (
        Daemon(SHAPES, "--config", tmp_path / "config") as daemon,
        grpc.insecure_channel(daemon.url, [("grpc.enable_http_proxy", 0)]) as channel,
        ThreadPoolExecutor(1) as pool,
    ):
        check = channel.unary_unary("/grpc.health.v1.Health/Check")

        def readiness():
            client = daemon.client
            return {
                check(b"") == b"\x08\x01",
                client.is_server_ready(),
                client.is_model_ready("shapes"),
            }

        assert readiness() == {True}
        driver.write_text("libgone.so\n")
        os.kill(daemon.workers()["cpu0"], signal.SIGKILL)
        daemon.wait_for_log(r"starting another worker in 0\.4 s")
        assert readiness() == {False}
        assert daemon.client.is_server_live()

        waiting = pool.submit(daemon.request, "shapes", image)
        wait_until(lambda: daemon.metric("inferry_queue_items") == 1)
        driver.write_text(installed)
        assert_right(waiting.result(), image)
        wait_until(lambda: readiness() == {True})


def test_a_killed_worker_is_replaced_and_its_batch_runs_again(tmp_path):
    model = tmp_path / "shapes.tflite"
    model.write_bytes(SHAPES.read_bytes())
    with Daemon(model) as daemon, ThreadPoolExecutor(1) as pool:
        model.write_bytes(b"")  # The next worker must get the bytes that the first had.
        for restarts in (1, 2, 3, 4):
            image = noise(1, 256 * restarts, 512, 3)  # Too large for the slots so far.
            worker = daemon.workers()["cpu0"]
            os.kill(worker, signal.SIGSTOP)
            future = pool.submit(daemon.request, "shapes", image)
            wait_until(lambda image=image: daemon.slot_bytes() >= image.nbytes)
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
        daemon.process.wait(PATIENCE_SECONDS)
        wait_until(lambda: not is_running(first) and not is_running(second))
