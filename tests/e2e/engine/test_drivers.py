"""Each kernel family on each OpenCL implementation, in short. tests/drivers.sh has it in full."""

import re
import shutil
import subprocess
import sys
from collections import Counter
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import onnx
import onnx_cases
import operator_cases
import pytest
import test_onnx_models
import test_operators
from harness import SETTLED, SHAPES, SHARED, Daemon, assert_right, noise, parameters_of
from posed_device import PosedDevice

RUSTICL = {"RUSTICL_ENABLE": "llvmpipe"}

# The driver, the daemon's flags, and the family that must follow.
SETUPS = {
    "pocl-grid": ("pocl", ["--family", "grid"], "grid"),
    "rusticl": ("rusticl", [], "grid"),
    "pocl-conda": ("pocl-conda", [], "wide"),
}

TFLITE_SAMPLE = [
    "conv_3x3_many_channels",
    "graph_squeeze_and_excite",
    "graph_classifier",
    "dense_int8",
]
ONNX_SAMPLE = ["attention"]
SMALL_MODELS = ["mlperf_tiny_resnet_cifar10_int8", "mnist"]
FIVE_MODELS = [
    "mobilenet_v2_100_224_f32",
    "mobilenet_v2_100_224_int8",
    "ssd_mobilenet_v1_coco_300_f32",
    "mediapipe_selfie_segmentation_f16",
    "yunet_n_dynamic",
]
MOBILENETS = ["mobilenet_v1_025_224_f32", "mobilenet_v2_100_224_f32"]
QUANTIZED_MOBILENETS = ["mobilenet_v1_025_128_uint8", "mobilenet_v2_100_224_int8"]

# Of the scores' length, as the goldens' own tolerances are. Measured: 0.025, or 0.037 in halves.
FP16_TOLERANCE = 0.05


def named(cases, name):
    (case,) = (case for case in cases if case.name == name)
    return case


def model_files(names):
    return [path for name in names for path in SHARED.glob(f"models/{name}.*")]


def serve(icd_file, *arguments):
    environment = {"OCL_ICD_VENDORS": str(icd_file), **RUSTICL}
    return Daemon(*arguments, environment=environment, wait_for=SETTLED)


def assert_kernels(server, model, description):
    assert re.search(rf"model {model} on \S+: {description}", server.log()), server.log()
    assert server.fallbacks() == []


def assert_conforms(server, names):
    tool = [sys.executable, "-B", SHARED / "tools/conformance.py", "--url", server.url]
    files = [path.name for path in model_files(names)]
    result = subprocess.run([*tool, *files], capture_output=True, text=True)
    print(result.stdout)
    assert f"{len(names)} passed, 0 failed" in result.stdout, result.stderr


@pytest.mark.parametrize("setup", SETUPS)
def test_a_sample_of_operators(icd, tmp_path, setup):
    driver, flags, family = SETUPS[setup]
    tflite = [named(operator_cases.CASES, name) for name in TFLITE_SAMPLE]
    others = [named(onnx_cases.CASES, name) for name in ONNX_SAMPLE]
    for case in tflite:
        (tmp_path / f"{case.name}.tflite").write_bytes(case.model())
    for case in others:
        onnx.save(case.model, tmp_path / f"{case.name}.onnx")
    with serve(icd(driver), tmp_path, *flags) as server:
        for case in tflite:
            test_operators.test_matches_litert(server, case)
        for case in others:
            test_onnx_models.test_matches_onnx_runtime(server, case)
        for case in tflite + others:
            assert_kernels(server, case.name, f"{family} kernels")


@pytest.mark.parametrize(
    "names",
    [
        pytest.param(SMALL_MODELS, id="small"),
        pytest.param(FIVE_MODELS, id="five", marks=pytest.mark.drivers),
    ],
)
@pytest.mark.parametrize("setup", SETUPS)
@pytest.mark.usefixtures("shared")
def test_goldens(icd, setup, names):
    driver, flags, family = SETUPS[setup]
    with serve(icd(driver), *model_files(names), *flags) as server:
        assert_conforms(server, names)
        for name in names:
            assert_kernels(server, name, f"{family} kernels")


@pytest.mark.usefixtures("shared")
def test_goldens_on_the_pocl_of_debian_13(icd):
    # Unlike 3 and 7, it mistakes assembly in a kernel's body for a call of its own.
    with serve(icd("pocl-6"), *model_files(SMALL_MODELS)) as server:
        assert_conforms(server, SMALL_MODELS)
        for name in SMALL_MODELS:
            assert_kernels(server, name, "wide kernels")


@pytest.mark.usefixtures("shared")
def test_mobilenet_goldens_with_image_storage(icd):
    names = MOBILENETS + QUANTIZED_MOBILENETS
    with serve(icd("pocl"), *model_files(names), "--storage", "image") as server:
        assert_conforms(server, names)
        for name in names:
            assert_kernels(server, name, "grid kernels, fp32, images")


@pytest.mark.parametrize(
    ("driver", "storage"),
    [
        ("pocl", "buffer"),
        ("halves", "image"),
        pytest.param("pocl-conda", "buffer", marks=pytest.mark.drivers),
        pytest.param("pocl-conda", "image", marks=pytest.mark.drivers),
        pytest.param("rusticl", "buffer", marks=pytest.mark.drivers),
    ],
)
def test_mobilenet_goldens_with_fp16(icd, shared, tmp_path, driver, storage):
    # None of the real drivers has cl_khr_fp16, so they only store halves.
    if driver == "halves":
        PosedDevice(tmp_path, fp16=True, local_memory_bytes=32 << 10)
    else:
        shutil.copy(icd(driver), tmp_path)
    precision = "fp16 with half arithmetic" if driver == "halves" else "fp16"
    flags = ["--precision", "fp16", "--storage", storage]
    with serve(tmp_path, *model_files(MOBILENETS), *flags) as server:
        for name in MOBILENETS:
            assert_kernels(server, name, f"grid kernels, {precision}, {storage}s")
            for golden in (shared / "goldens" / name / number for number in "01"):
                (scores,) = server.infer(name, np.load(golden / "input_0.npy"))
                wanted = np.load(golden / "output_0.npy")
                error = np.linalg.norm(scores - wanted) / np.linalg.norm(wanted)
                print(f"{name} {golden.name}: error {error:.2g}")
                assert scores.argmax() == wanted.argmax()
                # Floats would be a hundred times nearer.
                assert 1e-4 < error <= FP16_TOLERANCE


def test_one_daemon_serves_from_pocl_and_rusticl(icd, tmp_path):
    for driver in ("pocl", "rusticl"):
        shutil.copy(icd(driver), tmp_path)
    (tmp_path / "config").write_text(f"""
        model {{ path: "{SHAPES}" name: "on_pocl" devices: "0" }}
        model {{ path: "{SHAPES}" name: "on_rusticl" devices: "llvmpipe" }}
        model {{ path: "{SHAPES}" name: "on_both" }}""")
    images = [noise(1, 96, 96, 3, seed=seed) for seed in range(8)]
    with serve(tmp_path, "--config", tmp_path / "config", "--devices", "0,llvmpipe") as server:
        pinned = [server.request(model, images[0]) for model in ("on_pocl", "on_rusticl")]
        pocl, rusticl = (parameters_of(result)["device"] for result in pinned)
        assert pocl != rusticl
        for result in pinned:
            assert_right(result, images[0])
        np.testing.assert_allclose(*(result.as_numpy("classes") for result in pinned), atol=2e-5)
        assert f"model on_both on {pocl}: wide kernels" in server.log()
        assert f"model on_both on {rusticl}: grid kernels" in server.log()

        with ThreadPoolExecutor(16) as pool:
            results = list(pool.map(lambda image: server.request("on_both", image), images * 25))
    for result, image in zip(results, images * 25, strict=True):
        assert_right(result, image)
    # On the same cores, llvmpipe takes many times as long.
    served = Counter(parameters_of(result)["device"] for result in results)
    print(served)
    assert served[pocl] > 2 * served[rusticl]


def test_a_software_rasteriser_is_left_out_unless_it_is_named(icd, tmp_path):
    for driver in ("pocl", "rusticl"):
        shutil.copy(icd(driver), tmp_path)
    with serve(tmp_path, SHAPES) as server:
        assert list(server.workers()) == ["cpu0"]
