"""The engine on many random networks, on very deep ones, and on a very large page."""

import os
import re
import subprocess

import numpy as np
import pytest
from deep_networks import CHANNELS, SIDE, deep_onnx, deep_tflite
from harness import BIN, CACHE, Daemon, litert, noise, run
from onnx_builder import assert_close, onnx_runtime
from PIL import Image

pytestmark = pytest.mark.full

WRITERS = {"onnx": deep_onnx, "tflite": deep_tflite}


@pytest.mark.parametrize(
    ("names", "seeds"),
    [
        ("RandomNetworks.*", "1-20000"),
        *(
            (f"*OnDevices.*/{target}", f"{1001 * i}-{1001 * i + 59}")
            for i, target in enumerate(
                ["Neon", "Sse", "Avx2", "Avx512", "Portable", "Card", "Images", "Tiny"], 1
            )
        ),
    ],
)
def test_random_networks(names, seeds):
    result = run("engine-tests", f"--gtest_filter={names}", INFERRY_SEEDS=seeds)
    assert "[  PASSED  ] 1 test" in result.stdout, result.stdout + result.stderr


@pytest.mark.parametrize("form", ["chain", "branches", "skips"])
def test_5000_layers(tmp_path, form):
    models = {name: write(form, 5000) for name, write in WRITERS.items()}
    for name, model in models.items():
        (tmp_path / f"{name}.{name}").write_bytes(model)
    planes, pixels = noise(2, CHANNELS, 9, 7), noise(1, SIDE, SIDE, CHANNELS)
    with Daemon(tmp_path) as daemon:
        assert_close(daemon.infer("onnx", planes), onnx_runtime(models["onnx"])(planes), 1e-4)
        assert_close(daemon.infer("tflite", pixels), litert(models["tflite"], [pixels]), 1e-4)


def peak_bytes(*arguments):
    command = [BIN / "inferry", *arguments, "--cache-dir", CACHE]
    with subprocess.Popen(command, stdout=subprocess.DEVNULL) as process:
        _, status, usage = os.wait4(process.pid, 0)
    assert status == 0
    return usage.ru_maxrss << 10


@pytest.mark.parametrize("name", WRITERS)
def test_memory_grows_with_the_number_of_layers(tmp_path, name):
    def peak(operators):
        path = tmp_path / f"deep.{name}"
        path.write_bytes(WRITERS[name]("branches", operators))
        shape = ["--shape", f"1,{CHANNELS},{SIDE},{SIDE}"] if name == "onnx" else []
        # The first run may compile.
        return min(peak_bytes("bench", path, "--runs", "1", *shape) for _ in range(2))

    assert (peak(10000) - peak(1000)) / 9000 < 20_000


def test_a_page_of_4096_by_4096(shared):
    model = shared / "models/ppocr_v3_det_dbnet_dynamic.onnx"
    lines = np.float32(Image.open(shared / "images/page_text.png").convert("RGB")) / 127.5 - 1
    page = np.tile(lines, (4096 // lines.shape[0] + 1, 4096 // lines.shape[1] + 1, 1))
    page = np.ascontiguousarray(page[None, :4096, :4096].transpose(0, 3, 1, 2))
    with Daemon(model) as daemon:
        (mask,) = daemon.infer(model.stem, page)
        (worker,) = daemon.workers().values()
        with open(f"/proc/{worker}/status") as status:
            peak = int(re.search(r"VmHWM:\s*(\d+)", status.read())[1]) << 10
    (expected,) = onnx_runtime(model)(page)
    error = np.linalg.norm(mask - expected) / np.linalg.norm(expected)
    print(f"\nrelative error {error:.2g}, the worker's peak {peak >> 20} MiB")
    assert 0.05 < (expected > 0.3).mean() < 0.6
    assert error <= 2e-4
    assert peak < 8 * page.nbytes
