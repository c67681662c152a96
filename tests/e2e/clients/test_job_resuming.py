"""Folder jobs that wait, end early and are resumed."""

import fcntl
import os
import shutil
import signal
import subprocess

import numpy as np
import pytest
from harness import (
    BIN,
    FREE_PORTS,
    PATIENCE_SECONDS,
    SHAPES,
    UNTIL_FULL,
    Daemon,
    children_of,
    is_running,
    noise,
    wait_until,
)
from jobs import PICTURE, assert_result, contents, fill, job, started
from namespaces import after_mounting
from onnx_builder import assert_close, onnx_runtime
from repositories import ROW, adder_with_external_data, index, write


def tick(folder):
    """File times tick coarsely."""
    latest = max(path.stat().st_mtime_ns for path in folder.iterdir())
    wait_until(lambda: folder.touch() or folder.stat().st_mtime_ns > latest)


def test_resume_redoes_only_what_is_missing_or_stale(source, out, remote):
    fill(source, 5)
    older = noise(1, 8, 8, 3, seed=99)
    np.save(source.parent / "older.npy", older)
    assert remote(source, "--out", out, "--resume")[1]["done"] == 5
    (out / "1.npy").unlink()
    tick(out)
    (source.parent / "older.npy").rename(source / "2.npy")
    status, report, _ = remote(source, "--out", out, "--resume")
    assert (status, report["done"], report["resumed"]) == (0, 2, 3)
    assert_result(out / "2.npy", older)
    assert "leave out --resume" in remote(source, "--out", out, "--resume", "--raw")[2]
    assert remote(source, "--out", out)[1]["done"] == 5
    with open(out / ".inferry/lock") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        assert "another job is writing" in remote(source, "--out", out)[2]


def test_one_file_s_result_counts_for_a_job_unless_its_source_differs(
    source, out, tmp_path, remote
):
    fill(source, 3)
    fill(tmp_path / "other", 3)
    for name in ("0.npy", "1.npy"):
        assert remote(source / name, "--out", out)[0] == 0
    assert remote(source, "--out", out, "--resume")[1]["resumed"] == 2
    assert "leave out --resume" in remote(tmp_path / "other", "--out", out, "--resume")[2]
    assert remote(tmp_path / "other/0.npy", "--out", out)[0] == 0
    assert "leave out --resume" in remote(source, "--out", out, "--resume")[2]


def test_a_model_that_changes_fails_the_job(source, out, tmp_path):
    fill(source, 12)
    model = tmp_path / SHAPES.name
    shutil.copy(SHAPES, model)
    # The last four wait for a full batch, until the old model retires.
    with (
        Daemon(model, *UNTIL_FULL) as server,
        started("infer", "shapes", source, "--out", out, "--url", server.url) as process,
    ):
        wait_until(lambda: any(out.glob("*.npy")))
        model.write_bytes(SHAPES.read_bytes() + b"\0")
        server.reload()
        _, errors = process.communicate(timeout=PATIENCE_SECONDS)
    assert (process.returncode, "model changed during the job" in errors) == (1, True)
    assert "leave out --resume" in job("run", SHAPES, source, "--out", out, "--resume")[2]


def test_resume_refuses_another_model_of_the_same_name(source, out, tmp_path):
    fill(source, 2)
    assert job("run", SHAPES, source, "--out", out)[0] == 0
    (tmp_path / SHAPES.name).write_bytes(SHAPES.read_bytes() + b"\0")
    assert (
        "leave out --resume"
        in job("run", tmp_path / SHAPES.name, source, "--out", out, "--resume")[2]
    )


def test_resume_refuses_other_external_data(source, out, tmp_path):
    np.save(source / "0.npy", ROW)
    resume = ("run", tmp_path / "m.onnx", source, "--out", out, "--resume")
    write(tmp_path, adder_with_external_data(1))
    assert [job(*resume)[1]["resumed"] for _ in range(2)] == [0, 1]
    write(tmp_path, adder_with_external_data(2))
    assert "leave out --resume" in job(*resume)[2]


def test_resume_refuses_other_padding_here_or_in_the_daemon(source, out, remote):
    fill(source, 2)
    assert job("run", SHAPES, source, "--out", out, "--pad-multiple", 16)[0] == 0
    assert "leave out --resume" in job("run", SHAPES, source, "--out", out, "--resume")[2]
    assert "--pad-multiple 16" in remote(source, "--out", out, "--resume")[2]


def test_resume_redoes_a_folder_that_an_older_one_has_replaced(source, out, tmp_path, remote):
    older = noise(1, 8, 8, 3, seed=99)
    fill(tmp_path / "older", 2)
    np.save(tmp_path / "older/0.npy", older)
    images = fill(source, 2)
    assert remote(source, "--out", out)[0] == 0
    for leaving, coming, image in [("newer", "older", older), ("older", "newer", images["0.npy"])]:
        source.rename(tmp_path / leaving)
        (tmp_path / coming).rename(source)
        report = remote(source, "--out", out, "--resume")[1]
        assert (report["done"], report["resumed"]) == (1, 1)
        assert_result(out / "0.npy", image)


@pytest.mark.parametrize("ending", [signal.SIGKILL, signal.SIGINT])
def test_a_job_that_is_ended_and_resumed_gives_the_same_files(shared, source, tmp_path, ending):
    model = shared / "models/ppocr_v3_det_dbnet_dynamic.onnx"
    for i in range(150):
        np.save(source / f"{i}.npy", noise(3, 32 * (2 + i % 5), 32 * (2 + i % 3), seed=i))
    command = ("run", model, source, "--split-cpu", 2, "--batch-size", 4, "--out")
    assert job(*command, tmp_path / "whole")[0] == 0
    whole, out = contents(tmp_path / "whole"), tmp_path / "out"
    reference = onnx_runtime(str(model))
    for name in list(whole)[::30]:
        expected = reference(np.load(source / name)[None])
        assert_close([np.load(tmp_path / "whole" / name)], expected, 1e-3)

    with started(*command, out) as process:
        wait_until(lambda: any(out.glob("*.npy")))
        workers = children_of(process.pid)
        process.send_signal(ending)
        _, errors = process.communicate(timeout=PATIENCE_SECONDS)
    assert (process.returncode, "interrupted; --resume" in errors) in [(-9, False), (1, True)]
    wait_until(lambda: not any(map(is_running, workers)))
    part = contents(out)
    assert part.items() < whole.items()
    status, report, _ = job(*command, out, "--resume")
    assert (status, report["resumed"], report["done"]) == (0, len(part), 150 - len(part))
    assert contents(out) == whole


def test_a_job_outlasts_a_small_queue_and_a_daemon_s_restart(source, out, tmp_path):
    images = fill(source, 60)
    # The last four wait for a full batch, so the job cannot end before the kill.
    (tmp_path / "config").write_text("max_queue_items: 8")
    with (
        Daemon(SHAPES, "--config", tmp_path / "config", *UNTIL_FULL) as first,
        started(
            "infer", "shapes", source, "--out", out, "--url", first.url, "--wait", 600
        ) as process,
    ):
        wait_until(lambda: any(out.glob("*.npy")))
        first.process.kill()
        first.process.wait()
        port = first.url.split(":")[1]
        with Daemon(SHAPES, ports=("--grpc-port", port, *FREE_PORTS[2:])):
            _, errors = process.communicate(timeout=PATIENCE_SECONDS)
    assert (process.returncode, errors) == (0, "")
    assert contents(out).keys() == images.keys()


def test_resume_tells_a_chmod_from_a_copy_that_keeps_the_size_and_the_date(source, out, remote):
    images = fill(source, 3)
    assert remote(source, "--out", out)[0] == 0
    tick(out)
    (source / "0.npy").chmod(0o600)
    before, other = (source / "1.npy").stat(), 1 - images["1.npy"]
    np.save(source / "1.npy", other)
    os.utime(source / "1.npy", ns=(before.st_atime_ns, before.st_mtime_ns))
    report = remote(source, "--out", out, "--resume")[1]
    assert (report["done"], report["resumed"]) == (1, 2)
    assert_result(out / "1.npy", other)

    tick(out)
    np.save(source / "1.npy", images["1.npy"])  # Known bytes, but no longer those of the result.
    assert remote(source, "--out", out, "--resume")[1]["done"] == 1
    assert_result(out / "1.npy", images["1.npy"])


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("labels.txt", "a\nb\nc\nd\n"),
        ("photo.textproto", 'decoder: "mask" channels: bgr pixel_range: 1'),
    ],
)
def test_resume_refuses_other_labels_or_photo_settings(source, out, tmp_path, name, text):
    write(tmp_path, {path.name: path.read_bytes() for path in SHAPES.parent.glob("shapes.*")})
    shutil.copy(PICTURE, source)
    resume = ("run", tmp_path / SHAPES.name, source, "--out", out, "--resume")
    assert [job(*resume)[1]["resumed"] for _ in range(2)] == [0, 1]
    (tmp_path / f"shapes.{name}").write_text(text)
    assert "leave out --resume" in job(*resume)[2]


def test_a_full_disk_ends_the_job_with_whole_results(source, out, tmp_path, daemon):
    images = fill(source, 60)
    (disk := tmp_path / "disk").mkdir()
    *prefix, _ = after_mounting(f"mount -t tmpfs -o size=1m disk {disk}")
    script = f"""set -- {BIN}/inferry infer shapes {source} --out {disk}/out --url {daemon.url}
        head -c 960K /dev/zero >{disk}/ballast
        "$@" && exit 9
        cp -a {disk}/out {tmp_path}/part
        rm {disk}/ballast && "$@" --resume && cp -a {disk}/out {out}"""
    result = subprocess.run([*prefix, "sh", "-c", script], capture_output=True, text=True)
    assert result.returncode == 0, result.stderr
    (complaint,) = result.stderr.splitlines()
    assert complaint.endswith("No space left on device; --resume does the rest")
    part = contents(tmp_path / "part")
    assert part and part.items() < contents(out).items()
    assert not any((tmp_path / "part/.inferry/drafts").iterdir())
    for name, image in images.items():
        assert_result(out / name, image)


@pytest.mark.full
def test_a_wait_ends_for_a_model_that_is_unknown_or_broken_but_not_while_one_loads(tmp_path):
    write(tmp_path, {"broken.onnx": "no model", "first.tflite": SHAPES.read_bytes()})
    write(tmp_path, {"config": "watchdog_seconds: 600"})
    with Daemon(tmp_path, "--watch", "--config", tmp_path / "config") as server:
        wait = ("--random", "--url", server.url, "--wait", 100_000)
        for name, reason in {"frist": "the models are", "broken": "is unavailable"}.items():
            status, _, errors = job("infer", name, *wait)
            assert (status, reason in errors) == (1, True)

        os.kill(server.workers()["cpu0"], signal.SIGSTOP)
        shutil.copy(SHAPES, tmp_path / "slow.tflite")
        with started("infer", "slow", *wait) as process:
            wait_until(lambda: "LOADING" in str(index(server)))
            with pytest.raises(subprocess.TimeoutExpired):
                process.wait(15)
            os.kill(server.workers()["cpu0"], signal.SIGCONT)
            assert process.wait(PATIENCE_SECONDS) == 0
