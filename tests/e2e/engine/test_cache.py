"""The kernel cache and the drivers' scratch folder, on disks in a bad way."""

import os
import shutil
import signal
import subprocess
import time
from pathlib import Path

import pytest
from harness import FREE_PORTS, PATIENCE_SECONDS, SHAPES, Daemon, assert_right, noise, run
from namespaces import after_mounting
from repositories import added, adder, write

IMAGE = noise(1, 16, 16, 3)


def stamps(folder):
    return {path: path.stat().st_mtime_ns for path in [folder, *folder.rglob("*")]}


def files(folder):
    return [path for path in folder.rglob("*") if path.is_file()]


def survives_a_lost_worker(daemon):
    assert_right(daemon.request("shapes", IMAGE), IMAGE)
    os.kill(daemon.workers()["cpu0"], signal.SIGKILL)
    assert_right(daemon.request("shapes", IMAGE), IMAGE)


@pytest.fixture
def scratch(tmp_path_factory, monkeypatch):
    folder = tmp_path_factory.mktemp("scratch")
    monkeypatch.setenv("TMPDIR", str(folder))
    return folder


def test_a_warm_start_writes_nothing_and_damage_costs_a_compilation(tmp_path, scratch):
    with Daemon(SHAPES, cache=tmp_path):
        verdict, program = sorted(files(tmp_path))
    before, whole = stamps(tmp_path), program.read_bytes()
    with Daemon(SHAPES, cache=tmp_path) as daemon:
        survives_a_lost_worker(daemon)
        assert stamps(tmp_path) == before

        assert files(scratch)
        for path in files(scratch):
            path.unlink()  # A running worker keeps the file that it has mapped.
            path.write_bytes(b"damaged")
        survives_a_lost_worker(daemon)

    # What a power loss leaves: no data, part of it, or blocks of zeros.
    half = len(whole) // 2
    for damaged in (b"", whole[:half], whole[:half] + bytes(len(whole) - half)):
        program.write_bytes(damaged)
        verdict.write_bytes(damaged)
        with Daemon(SHAPES, cache=tmp_path) as daemon:
            assert_right(daemon.request("shapes", IMAGE), IMAGE)
            assert daemon.metric("inferry_worker_restarts_total") == 0
        assert damaged not in (program.read_bytes(), verdict.read_bytes())


@pytest.mark.parametrize(
    ("options", "warning"),
    [("ro", "Read-only file system"), ("size=4k", "No space left"), ("noexec", None)],
)
def test_a_cache_on_a_bad_disk_does_no_harm(tmp_path, options, warning):
    program = after_mounting(f"mount -t tmpfs -o {options} disk {tmp_path}")
    with Daemon(SHAPES, cache=tmp_path, program=program) as daemon:
        survives_a_lost_worker(daemon)
        assert warning in daemon.log() if warning else "cache" not in daemon.log()
        assert daemon.metric("inferry_worker_restarts_total") == 1


@pytest.mark.parametrize("options", ["ro", "size=1m", "noexec"])
def test_a_temporary_folder_that_cannot_serve_is_passed_over(scratch, options):
    program = after_mounting(f"mount -t tmpfs -o {options} disk {scratch}")
    with Daemon(SHAPES, program=program) as daemon:
        assert_right(daemon.request("shapes", IMAGE), IMAGE)
        assert daemon.metric("inferry_worker_restarts_total") == 0


def test_a_scratch_folder_that_has_filled_up_is_emptied(tmp_path, scratch):
    program = after_mounting(f"mount -t tmpfs -o size=20m disk {scratch}")
    models = write(tmp_path / "models", {"one.onnx": adder(1)})
    with Daemon(models, cache=tmp_path, program=program) as daemon:
        (folder,) = Path(f"/proc/{daemon.process.pid}/root{scratch}").iterdir()
        with pytest.raises(OSError, match="No space"):
            (folder / "old").write_bytes(bytes(20 << 20))
        shutil.copy(SHAPES, models)
        daemon.reload()
        assert_right(daemon.request("shapes", IMAGE), IMAGE)
        assert added(daemon, "one") == 1


def test_scratch_folders_go_with_their_process_or_with_the_next(scratch):
    def folders():
        return set(scratch.glob("inferry-scratch-*"))

    with Daemon(SHAPES):
        (kept,) = folders()
        with Daemon(SHAPES) as doomed:
            doomed.process.kill()
            doomed.process.wait()
        assert len(folders()) == 2
        assert run("inferry", "devices").returncode == 0
        assert folders() == {kept}
    assert not folders()


def test_the_least_recently_used_programs_go_first(tmp_path):
    cache, day = tmp_path / "cache", 86400
    write(tmp_path, {"one.onnx": adder(1), "config": "cache_mb: 2"})
    arguments = (tmp_path / "one.onnx", "--config", tmp_path / "config")
    ages = {
        f"programs/wide-{'1' * 32}.bin": 1,
        f"programs/wide-{'2' * 32}.bin": 2,
        f"programs/wide-{'3' * 32}.bin.77.tmp": 3,
        "inferry-drivers/mesa/00/11": 4,
        f"programs/wide-{'4' * 32}.bin": -400,
        "programs/mine.bin": 9,
        "mine.txt": 9,
    }
    write(cache, dict.fromkeys(ages, bytes(1 << 20)))
    for name, days in ages.items():
        os.utime(cache / name, (time.time() - days * day,) * 2)
    with Daemon(*arguments, cache=cache) as daemon:
        assert added(daemon, "one") == 1
    left = {str(path.relative_to(cache)) for path in files(cache)}
    assert left & set(ages) == {f"programs/wide-{'1' * 32}.bin", "programs/mine.bin", "mine.txt"}

    _verdict, program = sorted(cache / name for name in left - set(ages))
    os.utime(program, (time.time() - 30 * day,) * 2)
    inode = program.stat().st_ino
    with Daemon(*arguments, cache=cache):
        assert program.stat().st_ino == inode
        assert program.stat().st_mtime > time.time() - day


def test_a_cache_of_no_size_is_never_touched(tmp_path):
    write(tmp_path, {"one.onnx": adder(1), "config": "cache_mb: 0"})
    with Daemon(tmp_path, "--config", tmp_path / "config", cache=tmp_path / "cache") as daemon:
        assert added(daemon, "one") == 1
    assert not (tmp_path / "cache").exists()


def test_with_no_folder_for_the_driver_it_says_so(tmp_path):
    folders = ("/tmp", "/var/tmp", "/dev/shm")
    script = "; ".join(f"mount --rbind {f} {f}; mount -o remount,bind,ro {f}" for f in folders)
    result = subprocess.run(
        [*after_mounting(script), SHAPES, "--cache-dir", "/proc/none", *map(str, FREE_PORTS)],
        capture_output=True,
        text=True,
        timeout=PATIENCE_SECONDS,
        env={name: value for name, value in os.environ.items() if name != "TMPDIR"},
    )
    assert result.returncode == 1
    assert '"/tmp": Read-only file system' in result.stderr
    assert "name one in TMPDIR" in result.stderr
