"""`inferry run` and `inferry infer` on folders."""

import fcntl
import json
import os
import pickle
import pty
import shutil
import signal
import subprocess
from contextlib import contextmanager, suppress

import numpy as np
import onnx
import pytest
from harness import (
    BIN,
    CACHE,
    FREE_PORTS,
    PATIENCE_SECONDS,
    SHAPES,
    UNTIL_FULL,
    Daemon,
    children_of,
    is_running,
    litert,
    noise,
    run,
    wait_until,
)
from numpy.lib.format import write_array
from onnx_builder import OnnxBuilder, assert_close, onnx_runtime

PICTURE = SHAPES.with_suffix(".png")


def job(*arguments):
    result = run("inferry", *arguments, "--json")
    return result.returncode, json.loads(result.stdout or "null"), result.stderr


@contextmanager
def started(*arguments, **streams):
    environment = {**os.environ, "CACHE_DIRECTORY": str(CACHE)}
    command = [BIN / "inferry", *map(str, arguments)]
    streams = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, **streams}
    with subprocess.Popen(command, env=environment, text=True, **streams) as process:
        try:
            yield process
        finally:
            process.kill()


def contents(folder):
    names = (path.relative_to(folder) for path in folder.rglob("*") if path.is_file())
    return {
        str(name): (folder / name).read_bytes() for name in names if name.parts[0] != ".inferry"
    }


def fill(folder, count):
    folder.mkdir(parents=True, exist_ok=True)
    images = {f"{i}.npy": noise(1, 8 + i % 7 * 4, 8 + i % 5 * 4, 3, seed=i) for i in range(count)}
    for name, image in images.items():
        np.save(folder / name, image)
    return images


def assert_result(path, image):
    expected = [litert(SHAPES.read_bytes(), [row[None]])[0] for row in image]
    assert_close([np.load(path)], [np.concatenate(expected)], 2e-5)


@pytest.fixture
def source(tmp_path):
    (tmp_path / "in").mkdir()
    return tmp_path / "in"


@pytest.fixture
def out(tmp_path):
    return tmp_path / "out"


@pytest.fixture
def remote(daemon):
    return lambda *arguments: job("infer", "shapes", *arguments, "--url", daemon.url)


def test_both_ways_give_the_same_files(source, tmp_path, remote):
    images = fill(source, 40)
    here = job("run", SHAPES, source, "--out", tmp_path / "a", "--devices", 0, "--split-cpu", 2)
    there = remote(source, "--out", tmp_path / "b")
    for status, report, errors in (here, there):
        assert (status, errors, report["done"], report["items"]) == (0, "", 40, 40)
    assert contents(tmp_path / "a").keys() == images.keys()
    assert contents(tmp_path / "a") == contents(tmp_path / "b")
    for name, image in images.items():
        assert_result(tmp_path / "a" / name, image)


def test_the_table_agrees_with_the_daemon_s_metrics(source):
    fill(source, 120)
    with Daemon(SHAPES, "--split-cpu", 2, "--transfer", "copy") as server:
        _, report, _ = job("infer", "shapes", source, "--url", server.url)
        assert sum(device["items"] for device in report["devices"]) == 120
        for device in report["devices"]:
            assert device["items_per_second"] == pytest.approx(device["items"] / report["seconds"])
            for stage in ("h2d", "compute", "d2h"):
                labels = {"device": device["device"], "stage": stage}
                count = server.metric("inferry_device_stage_seconds_count", **labels)
                seconds = server.metric("inferry_device_stage_seconds_sum", **labels)
                times = device[f"{stage}_ms"]
                assert device["batches"] == count
                assert times["mean"] == pytest.approx(seconds / count * 1e3, abs=1e-3)
                assert times["min"] <= times["median"] <= times["p99"] <= times["max"]
        text = run("inferry", "infer", "shapes", source, "--url", server.url).stdout
    assert text.split()[:10] == [
        "device",
        "batches",
        "items",
        "items/s",
        "ms",
        "min",
        "mean",
        "median",
        "p99",
        "max",
    ]
    assert "120 of 120 files done" in text


def test_arrays_as_numpy_writes_them(source, out, remote):
    image = noise(1, 12, 20, 3)
    forms = {
        "fortran.npy": np.asfortranarray(image),
        "big endian.npy": image.astype(">f4"),
        "doubles.npy": np.asfortranarray(image.astype(">f8")),
        "no batch.npy": image[0],
        "größe\n1.npy": image,
    }
    for name, array in forms.items():
        np.save(source / name, array)
    for version in (1, 2, 3):
        with open(source / f"v{version}.npy", "wb") as file:
            write_array(file, image, (version, 0))
    np.savez(source / "unnamed.npz", image)
    np.savez_compressed(source / "named.npz", label=np.int8(1), image=image)
    shutil.copy(source / "v1.npy", source / "UPPER.NPY")
    shutil.copy(source / "v1.npy", source / "bare")
    assert remote(source, "--out", out)[::2] == (0, "")
    names = {p.name if p.suffix == ".npy" else f"{p.name}.npy" for p in source.iterdir()}
    assert contents(out).keys() == names
    assert len(set(contents(out).values())) == 1
    assert_result(out / "v1.npy", image)


def test_a_file_with_more_rows_than_a_batch(source, out, remote):
    rows = noise(19, 8, 12, 3)
    np.save(source / "rows.npy", rows)
    status, report, _ = remote(source, "--out", out)
    assert (status, report["items"]) == (0, 19)
    assert_result(out / "rows.npy", rows)


def test_bad_files_are_named_and_skipped(source, out, remote):
    good = fill(source, 3)
    whole = (source / "0.npy").read_bytes()
    np.save(source / "objects.npy", np.array([{}], object))
    np.savez(source / "objects.npz", image=np.array([{}], object))
    np.savez(source / "names.npz", a=good["0.npy"], b=good["0.npy"])
    np.save(source / "bytes.npy", np.zeros((8, 8, 3), np.uint8))
    np.save(source / "huge.npy", np.full((8, 8, 3), 1e300))
    np.save(source / "complex.npy", np.zeros((8, 8, 3), np.complex64))
    np.save(source / "channels.npy", noise(1, 8, 8, 4))
    for name, data in {
        "pickle.npy": pickle.dumps(good["0.npy"]),
        "cut.npy": whole[:-1],
        "cut.npz": (source / "names.npz").read_bytes()[:-30],
        "empty.npy": b"",
        "v4.npy": whole[:6] + b"\4" + whole[7:],
        "cut.png": PICTURE.read_bytes()[:100],
        "phone.heic": b"\0\0\0\x18ftypheic" + bytes(64),
        "large.npy": b"",
    }.items():
        (source / name).write_bytes(data)
    os.truncate(source / "large.npy", 2**30 + 1)
    os.mkfifo(source / "pipe.npy")
    (source / "gone.npy").symlink_to("nowhere")
    (source / "unmounted").symlink_to("nowhere")
    reasons = {
        "objects.npy": "pickle",
        "objects.npz": "pickle",
        "pickle.npy": "pickle",
        "names.npz": 'no array is named "image"',
        "bytes.npy": "has type UINT8",
        "huge.npy": "FP32 cannot hold",
        "complex.npy": "not a real number",
        "channels.npy": "has shape [1,8,8,4]",
        "cut.npy": "bytes of data",
        "cut.npz": "damaged or cut short",
        "empty.npy": "not a .npy file",
        "v4.npy": "format version 4",
        "cut.png": "PNG",
        "phone.heic": "JPEG",
        "large.npy": "more than 1 GiB",
        "pipe.npy": "not a regular file",
        "gone.npy": "No such file",
        "unmounted": "No such file",
    }
    status, report, errors = remote(source, "--out", out)
    assert (status, report["done"], report["failed"]) == (1, 3, len(reasons))
    assert contents(out).keys() == good.keys()
    for name, reason in reasons.items():
        (line,) = [line for line in errors.splitlines() if f"{source}/{name}" in line]
        assert reason in line.replace(str(source / name), "")


def test_what_a_walk_takes_and_leaves(source, remote):
    fill(source / "a/b", 1)
    fill(source / ".hidden", 1)
    fill(source, 1)
    (source / "a/loop").symlink_to(source)
    (source / "._0.npy").write_text("left by macOS")
    (source / "notes.txt").write_text("scanned on Monday")
    shutil.copy(PICTURE, source / "a/0.png")
    for _ in range(2):
        status, report, errors = remote(source, "--out", source / "results")
        assert (status, errors, report["files"], report["other_files"]) == (0, "", 3, 1)
        assert report["result_folders"] == 1
        assert contents(source / "results").keys() == {"0.npy", "a/b/0.npy", "a/0.png.json"}
    assert remote(source / "a/b/", source / "0.npy", "--out", source.parent / "two")[0] == 0
    assert contents(source.parent / "two").keys() == {"0.npy", "b/0.npy"}


def test_no_input_and_no_foreign_file_is_replaced(source, out, tmp_path, remote):
    fill(source, 2)
    fill(tmp_path / "other/in", 2)
    np.savez(tmp_path / "other/in/twin.npz", noise(1, 8, 8, 3))
    np.save(tmp_path / "other/in/twin.npz.npy", noise(1, 8, 8, 3))
    (tmp_path / "link").symlink_to(source)
    (tmp_path / "empty").mkdir()
    (tmp_path / "links").mkdir()
    (tmp_path / "links/0.npy").symlink_to(source / "0.npy")
    before = contents(tmp_path)
    for arguments, message in [
        ([source, "--out", tmp_path / "link"], "could replace the input"),
        ([source, "--out", tmp_path], "could replace the input"),
        ([source / "0.npy", "--out", source], "would replace the input"),
        ([source / "0.npy", source / "1.npy", "--out", source], "could replace the input"),
        ([tmp_path / "other", "--out", tmp_path / "other/in"], "could replace the input"),
        ([tmp_path / "links", "--out", source], "could replace the input"),
        ([source / "0.npy", "--out", tmp_path / "other/in"], "which no job wrote"),
        ([source, "--out", tmp_path / "other/in"], "which no job wrote"),
        ([source, tmp_path / "other/in", "--out", out], "would have the same name"),
        ([tmp_path / "other/in", "--out", out], "would have the same name"),
        ([source, "--out", tmp_path / "other/in/0.npy"], "cannot create"),
        ([tmp_path / "empty"], "holds no .npy file"),
        ([tmp_path / "absent"], "No such file"),
    ]:
        status, report, errors = remote(*arguments)
        assert (status, report) == (1, None)
        assert message in errors
    assert contents(tmp_path) == before


def test_photos_give_findings_or_tensors(shared, source, tmp_path):
    model = shared / "models/ssd_mobilenet_v1_coco_300_uint8.tflite"
    for name in ("pets.jpg", "cat_chelsea.png"):
        shutil.copy(shared / "images" / name, source)
    assert job("run", model, source, "--out", tmp_path / "found", "--max-results", 1)[0] == 0
    found = {name: json.loads(text) for name, text in contents(tmp_path / "found").items()}
    assert {
        name: [p["label"] for p in answer["predictions"]] for name, answer in found.items()
    } == {
        "pets.jpg.json": ["dog"],
        "cat_chelsea.png.json": ["cat"],
    }
    assert job("run", model, source, "--out", tmp_path / "raw", "--raw")[0] == 0
    _, classes, scores, _ = np.load(tmp_path / "raw/pets.jpg.npz").values()
    best = found["pets.jpg.json"]["predictions"][0]
    assert (classes[0, 0], scores[0, 0]) == (best["class"], pytest.approx(best["confidence"]))


def test_several_inputs_and_outputs(source, tmp_path):
    b = OnnxBuilder()
    values, offsets = b.input("n", 4), b.input("n", 4, dtype=np.int32)
    model = b.finish(b.Relu(values), b.Add(offsets, np.int32(1)))
    onnx.save(model, tmp_path / "model.onnx")
    x, k = noise(2, 4) - 0.5, np.arange(8).reshape(2, 4)
    np.savez(source / "named.npz", input1=k, input0=x)
    np.savez(source / "ordered.npz", x, k)
    np.savez(source / "wide.npz", x, k << 40)
    status, _, errors = job("run", tmp_path / "model.onnx", source, "--out", tmp_path / "out")
    assert status == 1
    assert "element 1 is 1.09951e+12, which INT32 cannot hold" in errors
    assert len(set(contents(tmp_path / "out").values())) == 1
    result = np.load(tmp_path / "out/named.npz")
    outputs = [result[output.name] for output in model.graph.output]
    assert_close(outputs, onnx_runtime(model)(x, np.int32(k)))


def test_resume_redoes_only_what_is_missing_or_stale(source, out, remote):
    fill(source, 5)
    older = noise(1, 8, 8, 3, seed=99)
    np.save(source.parent / "older.npy", older)
    assert remote(source, "--out", out, "--resume")[1]["done"] == 5
    (out / "1.npy").unlink()
    # File times tick coarsely.
    wait_until(lambda: out.touch() or out.stat().st_mtime_ns > (out / "2.npy").stat().st_mtime_ns)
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


def test_a_terminal_gets_a_progress_bar(source, daemon):
    fill(source, 4)
    ours, theirs = pty.openpty()
    shown = b""
    with started("infer", "shapes", source, "--url", daemon.url, stderr=theirs) as process:
        os.close(theirs)
        with suppress(OSError), open(ours, "rb", buffering=0) as terminal:
            while piece := terminal.read(4096):
                shown += piece
        assert process.wait() == 0
    assert b"] 0/4" in shown
    assert shown.endswith(b"\r\033[K")


@pytest.mark.parametrize(
    ("flags", "status", "message"),
    [
        (["--devices", "0,99"], 1, 'no device matches "99"'),
        (["--resume"], 2, "--out"),
        (["--batch-size", 0], 2, "--batch-size"),
        (["--draw", "out.png"], 1, "--draw needs one photo"),
    ],
)
def test_wrong_flags(source, flags, status, message):
    fill(source, 1)
    result = run("inferry", "run", SHAPES, source, *flags)
    assert result.returncode == status
    assert message in result.stderr


def test_status_shows_the_daemon_and_follows_it(source):
    fill(source, 3)
    with (
        Daemon(SHAPES) as server,
        started("status", "--watch", "--json", "--url", server.url) as watch,
    ):
        assert json.loads(watch.stdout.readline())["models"][0]["requests"] == 0
        assert job("infer", "shapes", source, "--url", server.url)[0] == 0
        wait_until(lambda: json.loads(watch.stdout.readline())["models"][0]["requests"] == 3)
        report = job("status", "--url", server.url)[1]
        assert report == server.http("GET", "/status")[1]
        rows = [
            line.split()
            for line in run("inferry", "status", "--url", server.url).stdout.splitlines()
        ]
        assert ["shapes", "1", "0", "3", "0", "READY"] in rows
        (device,) = report["devices"]
        assert rows[-1][:2] == ["cpu0", "up"]
        mean = device["compute_seconds"] / device["batches"] * 1e3
        assert float(rows[-1][6]) == pytest.approx(mean, abs=1e-3)
        server.process.terminate()
        wait_until(lambda: "no server answers" in watch.stdout.readline())
