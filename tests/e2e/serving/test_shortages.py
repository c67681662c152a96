"""A daemon that runs out of file descriptors or of disk space."""

import os
import resource
import signal
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from pathlib import Path

import pytest
from harness import BIN, FREE_PORTS, PATIENCE_SECONDS, Daemon, run, wait_until
from load import descriptors, is_asleep
from namespaces import after_mounting
from onnx_builder import OnnxBuilder
from raw_http import INFER, answer, body, connect, head
from repositories import ROW, added, adder, write
from tritonclient.utils import InferenceServerException

LEAST_FILES = 128


@pytest.fixture
def models(tmp_path):
    return write(tmp_path / "models", {"one.onnx": adder(1)})


def with_files(count):
    return ("prlimit", f"--nofile={count}", BIN / "inferryd")


def addresses(daemon):
    return daemon.http_url, daemon.url, daemon.metrics_url.split("/")[2]


def survives_a_lost_worker(daemon):
    os.kill(daemon.workers()["cpu0"], signal.SIGKILL)
    assert added(daemon, "one") == 1


@pytest.mark.parametrize("count", [8, 16, LEAST_FILES - 1])
def test_too_few_descriptors_stop_the_start(models, count):
    result = run("/usr/bin/env", *with_files(count), models, *FREE_PORTS)
    assert result.returncode == 1
    assert f"may have only {count} open files, and needs {LEAST_FILES}" in result.stderr


def test_clients_cannot_take_the_descriptors_that_workers_and_loads_need(models):
    with Daemon(models, program=with_files(LEAST_FILES)) as daemon:
        assert added(daemon, "one") == 1
        with ExitStack() as stack:
            for url in addresses(daemon):
                crowd = [stack.enter_context(connect(url)) for _ in range(LEAST_FILES)]
                assert crowd[-1].recv(1) == b""
            survives_a_lost_worker(daemon)
            write(models, {"two.onnx": adder(2)})
            daemon.client.load_model("two")
            assert added(daemon, "two") == 2
        assert "Too many open files" not in daemon.log()
        wait_until(lambda: descriptors(daemon.process.pid) < LEAST_FILES / 4)
        assert daemon.http("POST", INFER, body())[0] == 200


@contextmanager
def out_of_descriptors(daemon, left=0):
    """Those that it has stay open, and it gets only `left` more."""
    pid, kind = daemon.process.pid, resource.RLIMIT_NOFILE
    usual = resource.prlimit(pid, kind)
    free = sorted(set(range(LEAST_FILES)) - set(map(int, os.listdir(f"/proc/{pid}/fd"))))
    # A limit of 3 also keeps it from those that it closes meanwhile.
    resource.prlimit(pid, kind, (free[left] if left else 3, usual[1]))
    yield
    if daemon.process.poll() is None:
        resource.prlimit(pid, kind, usual)


def test_with_no_descriptor_left_it_serves_on_says_why_and_recovers(models):
    (models / "config").write_text("restart_wait_seconds: 600")
    with Daemon(models, "--config", models / "config") as daemon, ThreadPoolExecutor(1) as pool:
        assert added(daemon, "one") == 1
        write(models, {"two.onnx": adder(2)})
        with out_of_descriptors(daemon):
            late = connect(daemon.http_url)
            late.sendall(head(len(body())) + body())
            daemon.wait_for_log("cannot accept a connection: Too many open files")
            assert added(daemon, "one") == 1
            with pytest.raises(InferenceServerException, match="Too many open files"):
                daemon.client.load_model("two")
            daemon.reload()
            assert added(daemon, "one") == 1

            os.kill(daemon.workers()["cpu0"], signal.SIGKILL)
            waiting = pool.submit(added, daemon, "one")
            daemon.wait_for_log(r"Too many open files; starting another worker in 0\.2 s")
            wait_until(lambda: is_asleep(daemon.process.pid))  # So no thread spins.
        assert waiting.result() == 1
        with late:
            assert answer(late)[0] == 200
        daemon.client.load_model("two")
        assert added(daemon, "two") == 2


def test_the_first_client_of_each_port_may_find_one_descriptor_left(models):
    with Daemon(models) as daemon:
        with out_of_descriptors(daemon, left=1):
            for url in addresses(daemon):
                with connect(url) as connection:
                    assert connection.recv(1) == b""
        assert "refusing a client: the process has nearly all" in daemon.log()
        assert daemon.http("POST", INFER, body())[0] == 200


def test_with_no_descriptor_left_a_signal_still_ends_it(models):
    with Daemon(models) as daemon, out_of_descriptors(daemon), connect(daemon.url):
        daemon.wait_for_log("cannot accept a connection")
        daemon.process.terminate()
        assert daemon.process.wait(PATIENCE_SECONDS) == 0


def reducer():
    b = OnnxBuilder()
    return b.finish(b.ReduceMax(b.input("n", 4), axes=[1])).SerializeToString()


def fill(disk):
    with pytest.raises(OSError, match="No space"), (disk / "filler").open("ab", 0) as filler:
        while True:
            filler.write(bytes(1 << 20))


def test_a_disk_that_fills_up_under_the_cache_the_log_and_the_temporary_folder(models, tmp_path):
    mount = tmp_path / "disk"
    mount.mkdir()
    # The log goes to the disk, and from there to the test.
    script = f"""mount -t tmpfs -o size=24m disk {mount}
        : >{mount}/log; tail -f --pid $$ -s 0.01 {mount}/log >&2 & exec 2>>{mount}/log"""
    options = {"program": after_mounting(script), "environment": {"TMPDIR": str(mount)}}
    with Daemon(models, cache=mount, **options) as daemon:
        disk = Path(f"/proc/{daemon.process.pid}/root{mount}")
        worker = daemon.workers()["cpu0"]
        # What is left of the log's last page would take a few more lines.
        with (disk / "log").open("a") as log:
            log.write("\n" * (-log.tell() % resource.getpagesize()))
        fill(disk)
        size = (disk / "log").stat().st_size
        assert added(daemon, "one") == 1

        write(models, {"other.onnx": reducer()})
        with pytest.raises(InferenceServerException, match=r"EXHAUSTED.*only 0 KiB free.*TMPDIR"):
            daemon.client.load_model("other")
        assert (disk / "log").stat().st_size == size
        fill(disk)
        assert list(disk.glob("inferry-scratch-*/**/*.so")), "a new worker will need these"
        os.kill(worker, signal.SIGKILL)
        assert added(daemon, "one") == 1

        (disk / "filler").unlink()
        daemon.client.load_model("other")
        assert daemon.infer("other", ROW)[0].tolist() == [[4]]
        daemon.wait_for_log("model other loaded")
