"""`inferry run` and `inferry infer` on folders."""

import json
import os
import pickle
import pty
import shutil
from contextlib import suppress

import numpy as np
import onnx
import pytest
from harness import (
    SHAPES,
    Daemon,
    noise,
    run,
    wait_until,
)
from jobs import PICTURE, assert_result, contents, fill, job, started
from numpy.lib.format import write_array
from onnx_builder import OnnxBuilder, assert_close, onnx_runtime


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


def test_a_model_that_takes_no_photos_says_so_once_and_takes_the_arrays(source, out, tmp_path):
    shutil.copy(SHAPES, tmp_path / "bare.tflite")
    images = fill(source, 3)
    for number in range(40):
        shutil.copy(PICTURE, source / f"{number}.png")
    status, report, errors = job("run", tmp_path / "bare.tflite", source, "--out", out)
    assert (status, report["failed"], contents(out).keys()) == (1, 40, images.keys())
    reason, total = errors.splitlines()
    assert "cannot take a photo" in reason
    assert total == "inferry: 40 of 43 files failed, of which 40 as the model takes no photos"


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
