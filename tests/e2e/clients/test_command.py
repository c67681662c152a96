"""The inferry command."""

import json
import socket

import numpy as np
import pytest
from harness import SHAPES, SSD, Daemon, litert, noise, run


def report(*arguments, **environment):
    result = run("inferry", *arguments, "--json", **environment)
    assert result.returncode == 0, result.stderr
    return json.loads(result.stdout)


def test_devices():
    device = report("devices")["devices"][0]
    assert device["number"] == 0
    assert device["name"] in run("inferry", "devices").stdout


def test_inspect_needs_no_device_and_scales_with_the_shape(tmp_path):
    small, large = (
        report("inspect", SHAPES, "--shape", shape, OCL_ICD_VENDORS=str(tmp_path))
        for shape in ("1,64,64,3", "2,64,128,3")
    )
    assert small["inputs"] == [{"name": "image", "datatype": "FP32", "shape": [-1, -1, -1, 3]}]
    assert small["steps"][-1]["shape"] == [1, 16, 16, 4]
    assert large["activation_bytes"] == {k: 4 * v for k, v in small["activation_bytes"].items()}


def test_inspect_shows_where_the_detector_runs(shared):
    model = report("inspect", shared / f"models/{SSD}.tflite")
    assert [s["operator"] for s in model["steps"] if s["runs_on"] == "host"] == ["DetectBoxes"]
    # The most that is alive at once: the input and the output of the first pointwise layer.
    most = 150 * 150 * (24 + 48) * 4
    assert model["activation_bytes"]["lower_bound"] == pytest.approx(most, abs=256)
    assert model["activation_bytes"]["planned"] <= 1.02 * most


def test_inspect_shows_the_blocks_of_image_storage(shared):
    model = shared / "models/mobilenet_v1_025_224_f32.tflite"
    floats, halves = (
        report("inspect", model, "--storage", "image", "--precision", precision)["image_bytes"]
        for precision in ("fp32", "fp16")
    )
    # The largest tensor is [1,112,112,16].
    assert [floats["blocks"][0][key] for key in ("width", "height")] == [112 * 4, 112]
    assert floats["planned"] == sum(block["bytes"] for block in floats["blocks"])
    assert floats["planned"] < floats["unshared"] / 3
    assert halves["planned"] == floats["planned"] / 2
    assert report("inspect", model)["image_bytes"]["blocks"] == []


def test_inspect_counts_parameters_and_multiply_adds(shared):
    model = report("inspect", shared / "models/mobilenet_v1_025_128_uint8.tflite")
    first = model["steps"][0]
    assert (first["datatype"], first["parameters"]) == ("UINT8", 8 * 27 + 8)
    assert first["multiply_adds"] == 64 * 64 * 8 * 27
    # As published for MobileNet v1 0.25 128.
    assert round(model["multiply_adds"] / 1e6) == 14
    assert round(model["parameters"] / 1e6, 2) == 0.47
    assert model["inputs"][0]["quantization"] == {"scale": 1 / 128, "zero_point": 128}


def test_verify_checks_and_dumps_every_layer(tmp_path):
    image = noise(1, 20, 28, 3)
    np.save(tmp_path / "image.npy", image)
    layers = report("verify", SHAPES, "--input", tmp_path / "image.npy", "--dump", tmp_path)[
        "layers"
    ]
    assert len(layers) == len(report("inspect", SHAPES)["steps"])
    assert all(layer["ok"] for layer in layers)
    dumped = sorted(tmp_path.glob("tensor_*.npy"))
    assert len(dumped) == len(layers)
    np.testing.assert_allclose(
        np.load(dumped[-1]), litert(SHAPES.read_bytes(), [image])[0], atol=2e-5
    )


def test_bench_reports_each_stage():
    bench = report(
        "bench", SHAPES, "--shape", "2,96,96,3", "--runs", 3, "--device", 0, "--transfer", "copy"
    )
    assert (bench["shapes"], bench["transfer"]) == ([[2, 96, 96, 3]], "copy")
    assert bench["kernels"].startswith("wide kernels")
    assert all(0 < bench[key] <= bench["median_ms"] for key in ("h2d_ms", "compute_ms", "d2h_ms"))


def test_bench_accounts_for_every_layer_once():
    shape = ("--shape", "1,256,256,3")
    steps = report("inspect", SHAPES, *shape)["steps"]
    layers = report("bench", SHAPES, *shape, "--runs", 3, "--layers")["layers"]
    timed = [step for layer in layers for step in layer["steps"]]
    assert timed == sorted(set(timed))
    assert {i for i, step in enumerate(steps) if step["multiply_adds"]} <= set(timed)
    for layer in layers:
        operations = 2 * sum(steps[i]["multiply_adds"] for i in layer["steps"])
        assert layer["gflops"] * layer["median_ms"] * 1e6 == pytest.approx(operations)
    assert layers[0]["bytes"] > 256 * 256 * 3 * 4
    assert "GFLOP/s" in run("inferry", "bench", SHAPES, "--runs", 1, "--layers").stdout


def test_a_daemon_loads_a_tuned_model_without_compiling(tmp_path):
    cache = tmp_path / "cache"
    tuned = report("tune", SHAPES, "--shape", "1,96,96,3", "--rounds", 3, "--cache-dir", cache)
    assert 0 < tuned["time_ratio"] <= 1
    files = sorted((cache / "programs").iterdir())
    assert sum(file.name.startswith("tuning-") for file in files) == 1
    image = noise(1, 40, 56, 3)
    with Daemon(SHAPES, cache=cache) as server:
        (answer,) = server.infer("shapes", image)
    np.testing.assert_allclose(answer, litert(SHAPES.read_bytes(), [image])[0], atol=2e-5)
    assert sorted((cache / "programs").iterdir()) == files


def test_tuning_refuses_a_cache_that_cannot_keep_it(tmp_path):
    (tmp_path / "programs").touch()
    result = run("inferry", "tune", SHAPES, "--cache-dir", tmp_path)
    assert result.returncode == 1
    assert "the tuning cannot be kept" in result.stderr


@pytest.mark.parametrize("store", [np.asarray, np.asfortranarray, lambda a: a.astype(">f4")])
def test_infer_reads_npy_as_numpy_writes_it(daemon, tmp_path, store):
    image = noise(1, 12, 20, 3)
    np.save(tmp_path / "a=b.npy", store(image))
    answer = report(
        "infer",
        "shapes",
        f"image={tmp_path}/a=b.npy",
        "--url",
        daemon.url,
        "--out",
        tmp_path / "out",
    )
    (expected,) = litert(SHAPES.read_bytes(), [image])
    np.testing.assert_allclose(np.load(tmp_path / "out/a=b.npy"), expected, atol=2e-5)
    np.testing.assert_allclose(answer["outputs"][0]["data"], expected.ravel(), atol=2e-5)
    assert answer["parameters"]["batch_size"] == 1


def test_failures_and_wrong_usage(daemon, tmp_path):
    np.save(tmp_path / "bytes.npy", np.zeros((1, 8, 8, 3), np.uint8))
    (tmp_path / "model.npy").write_bytes(SHAPES.read_bytes())
    url = ["--url", daemon.url]
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        for arguments, status, message in [
            ([], 2, "subcommand"),
            (["bench"], 2, "MODEL"),
            (["inspect", SHAPES, "--shape", "1x8x8x3"], 2, "commas"),
            (["inspect", SHAPES, "--shape", "1,8,8,4"], 1, "the model takes [-1,-1,-1,3]"),
            (["inspect", tmp_path], 1, "not a regular file"),
            (["bench", SHAPES, "--device", 99], 1, 'no device matches "99"'),
            (["inspect", SHAPES, "--precision", "fp8"], 2, "use one of fp32, fp16"),
            (["bench", SHAPES, "--family", "wide", "--storage", "image"], 2, "family is wide"),
            (["verify", SHAPES, "--work-group-size", 5000], 2, "use 1 to 1024"),
            (["devices", "--device", 0], 2, "--report"),
            (["infer", "other", "--random", *url], 1, 'no model "other"'),
            (["infer", "shapes", *url], 1, "one .npy file for each input"),
            (["infer", "shapes", tmp_path / "model.npy", *url], 1, "not a .npy file"),
            (["infer", "shapes", SHAPES, *url], 1, "not a JPEG, PNG or BMP file"),
            (["infer", "shapes", tmp_path / "bytes.npy", *url], 1, "has type UINT8"),
            (
                ["infer", "shapes", "--url", f"127.0.0.1:{deaf.getsockname()[1]}"],
                1,
                "no server answers",
            ),
        ]:
            result = run("inferry", *arguments)
            assert (result.returncode, result.stdout) == (status, ""), arguments
            assert message in result.stderr
