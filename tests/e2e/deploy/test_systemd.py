"""What the daemon tells a service manager. test_packages.py runs it under the real one."""

import ctypes
import os
import queue
import re
import signal
import socket
import subprocess
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path

import pytest
from harness import (
    BIN,
    FREE_PORTS,
    PATIENCE_SECONDS,
    ROOT,
    SHAPES,
    Daemon,
    assert_right,
    noise,
    wait_until,
)
from repositories import adder, write

UNIT = ROOT / "deploy/systemd/inferry.service"
PTRACE_DETACH, PTRACE_SEIZE, PTRACE_INTERRUPT = 17, 0x4206, 0x4207
WAIT_FOR_THREADS = 0x40000000


class Manager:
    """It reads all the time, as systemd does: a full socket would block the daemon."""

    def __init__(self, listener):
        self._listener = listener
        self._messages = queue.Queue()

    def listen(self):
        while message := self._listener.recv(4096):
            self._messages.put(message.decode())

    def until(self, pattern, patience=None):
        """The messages up to the first that matches."""
        messages = []
        while not messages or not re.search(pattern, messages[-1]):
            messages.append(self._messages.get(timeout=patience or PATIENCE_SECONDS))
        return messages


@pytest.fixture
def manager(monkeypatch):
    with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as listener, ThreadPoolExecutor() as pool:
        listener.bind("")
        monkeypatch.setenv("NOTIFY_SOCKET", "@" + listener.getsockname()[1:].decode())
        monkeypatch.setenv("WATCHDOG_USEC", "400000")
        manager = Manager(listener)
        pool.submit(manager.listen)
        yield manager
        listener.shutdown(socket.SHUT_RD)


@contextmanager
def frozen_thread(pid, name):
    (thread,) = (
        int(task.name)
        for task in Path(f"/proc/{pid}/task").iterdir()
        if (task / "comm").read_text() == name + "\n"
    )
    ptrace = ctypes.CDLL(None).ptrace
    assert ptrace(PTRACE_SEIZE, thread, None, None) == 0
    try:
        assert ptrace(PTRACE_INTERRUPT, thread, None, None) == 0
        os.waitpid(thread, WAIT_FOR_THREADS)
        yield
    finally:
        ptrace(PTRACE_DETACH, thread, None, None)


def test_start_reload_and_stop(manager, tmp_path):
    models = write(tmp_path / "models", {"one.onnx": adder(1), "bad\n.onnx": b"no"})
    config = write(tmp_path, {"config": "max_batch_size: 4"}) / "config"
    with Daemon(models, "--config", config, cache=tmp_path, wait_for="HTTP on") as daemon:
        start = manager.until("READY=1")
        assert daemon.client.is_model_ready("one")
        assert start[0] == "STATUS=Looking for devices"
        assert any(re.search("compiling and loading .*one", message) for message in start)
        assert any("EXTEND_TIMEOUT_USEC=" in message for message in start)
        statuses = [message for message in start if message.startswith("STATUS=")]
        assert statuses[-1] == "STATUS=Serving one on cpu0; unavailable: bad\\x0a"
        assert manager.until("WATCHDOG")[-1] == "WATCHDOG=1"

        write(tmp_path, {"models/two.onnx": adder(2), "config": "max_batch_size: 2"})
        daemon.process.send_signal(signal.SIGHUP)
        assert re.fullmatch(r"RELOADING=1\nMONOTONIC_USEC=\d+", manager.until("RELOADING")[-1])
        manager.until("READY=1")
        assert daemon.client.is_model_ready("two")
        assert "has changed, which takes a restart" in daemon.log()

        daemon.process.send_signal(signal.SIGTERM)
        manager.until("STOPPING=1")
        assert manager.until("EXTEND")[-1] == "EXTEND_TIMEOUT_USEC=60000000"
        assert daemon.process.wait(PATIENCE_SECONDS) == 0


def test_a_folder_of_broken_models_does_not_hold_up_the_boot(manager, tmp_path):
    with Daemon(write(tmp_path, {"bad.onnx": b"no"}), wait_for="no model could") as daemon:
        assert any("unavailable: bad" in message for message in manager.until("READY=1"))
        assert not daemon.client.is_server_ready()


def test_a_disk_that_is_not_there_yet_is_not_an_empty_repository(tmp_path):
    with Daemon(tmp_path / "disk", "--watch", wait_for="no model could") as daemon:
        assert not daemon.client.is_server_ready()
        write(tmp_path / "disk", {"one.onnx": adder(1)})
        wait_until(daemon.client.is_server_ready)
        assert daemon.client.is_model_ready("one")


def test_the_watchdog_starves_while_the_scheduler_is_stuck(manager):
    with Daemon(SHAPES, wait_for="HTTP on") as daemon:
        manager.until("READY=1")
        with frozen_thread(daemon.process.pid, "scheduler"):
            # The messages under way, and then ten periods of silence. Food would never stop.
            with pytest.raises(queue.Empty):
                for _ in range(100):
                    manager.until("WATCHDOG", patience=1)
            assert daemon.http("GET", "/v2/health/live")[0] == 200
        manager.until("WATCHDOG=1")


def test_with_a_shutdown_delay_it_serves_on_while_it_is_not_ready():
    image = noise(1, 16, 16, 3)
    in_background = ("sh", "-c", 'trap "" INT; exec "$0" "$@"', BIN / "inferryd")
    with Daemon(SHAPES, "--shutdown-delay", 3600, program=in_background) as daemon:
        daemon.process.send_signal(signal.SIGTERM)
        wait_until(lambda: not daemon.client.is_server_ready())
        assert daemon.http("GET", "/v2/health/ready")[0] != 200
        assert not daemon.client.is_model_ready("shapes")
        time.sleep(0.2)
        assert_right(daemon.request("shapes", image), image)
        daemon.process.send_signal(signal.SIGINT)
        assert daemon.process.wait(PATIENCE_SECONDS) == -signal.SIGINT


@pytest.mark.parametrize("is_journal", [True, False])
def test_lines_for_the_journal_start_with_their_priority(tmp_path, is_journal):
    with (tmp_path / "log").open("w") as log:
        stat = os.fstat(log.fileno())
        subprocess.run(
            [BIN / "inferryd", "absent.onnx", "--cache-dir", SHAPES / "x", *map(str, FREE_PORTS)],
            stderr=log,
            env={**os.environ, "JOURNAL_STREAM": f"{stat.st_dev}:{stat.st_ino + (not is_journal)}"},
            timeout=PATIENCE_SECONDS,
        )
    lines = (tmp_path / "log").read_text().splitlines()
    assert {line.startswith("<") for line in lines} == {is_journal}
    for start in ("<6>gRPC on", "<4>cannot write", "<3>model absent", "<3>no model could"):
        assert any(line.startswith(start) for line in lines) == is_journal, lines


def test_systemd_accepts_the_unit_and_scores_it_2_or_lower(tmp_path):
    unit = tmp_path / UNIT.name
    unit.write_text(UNIT.read_text().replace("=inferryd ", f"={BIN}/inferryd "))
    verified = subprocess.run(
        ["systemd-analyze", "verify", "--man=no", unit], capture_output=True, text=True
    )
    assert verified.returncode == 0 and UNIT.name not in verified.stderr, verified.stderr
    scored = subprocess.check_output(["systemd-analyze", "security", "--offline=yes", UNIT])
    assert float(re.search(rb"exposure level for inferry.service: (\S+)", scored)[1]) <= 2
