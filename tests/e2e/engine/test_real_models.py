import subprocess
import sys

import numpy as np
import pytest
from harness import ROOT, SSD, Daemon
from PIL import Image

pytestmark = pytest.mark.many_kernels


@pytest.fixture(scope="module")
def server(shared):
    with Daemon(shared / "models", "--split-cpu", 2) as running:
        yield running


@pytest.mark.parametrize("protocol", ["grpc", "http"])
def test_goldens_match_on_two_devices_that_both_report_timings(server, shared, protocol):
    url = [server.url] if protocol == "grpc" else [server.http_url, "--http"]
    tool = [sys.executable, "-B", shared / "tools/conformance.py", "--url", *url]
    result = subprocess.run(tool, capture_output=True, text=True)
    assert result.returncode == 0, result.stdout + result.stderr
    assert f"{len(list(shared.glob('models/*')))} passed" in result.stdout
    for device in ("cpu0.0", "cpu0.1"):
        for stage in ("h2d", "compute", "d2h"):
            assert server.metric(f"inferry_device_{stage}_seconds_count", device=device) > 0
            assert server.metric(f"inferry_device_{stage}_seconds_sum", device=device) > 0


@pytest.mark.parametrize("name", ["mobilenet_v2_100_224_int8", "mobilenet_v1_025_128_uint8"])
def test_quantized_classifiers_equal_litert_s_reference_kernels(server, shared, name):
    golden = shared / "goldens" / name / "0"
    (scores,) = server.infer(name, np.load(golden / "input_0.npy"))
    np.testing.assert_array_equal(scores, np.load(golden / "output_0.npy"))


@pytest.mark.parametrize("model", [SSD, "ssd_mobilenet_v1_coco_300_uint8"])
def test_the_detector_finds_the_two_dogs(server, shared, model):
    photo = Image.open(shared / "images/pets.jpg").convert("RGB").resize((300, 300))
    pixels = np.asarray(photo)[None]
    _, classes, scores, _ = server.infer(
        model, (np.float32(pixels) - 127.5) / 127.5 if model == SSD else pixels
    )
    labels = (shared / "labels/coco_90.txt").read_text().splitlines()
    assert [labels[int(c)] for c in classes[scores > 0.5]] == ["dog", "dog"]


@pytest.mark.full
@pytest.mark.parametrize("mode", ["grpc", "grpc --streaming", "http", "http --async"])
def test_perf_analyzer_completes(server, mode):
    venv = ROOT / "build/venv-perf-analyzer"
    (cuda,) = venv.glob("lib/*/site-packages/nvidia/cuda_runtime/lib")
    program = venv / "bin/perf_analyzer"
    options = ["--concurrency-range", "4", "--measurement-interval", "1000", "-s", "999"]
    url = server.url if "grpc" in mode else server.http_url
    command = [program, "-i", *mode.split(), "-u", url, "-m", SSD, *options]
    result = subprocess.run(
        command, capture_output=True, text=True, timeout=600, env={"LD_LIBRARY_PATH": cuda}
    )
    print(result.stdout)
    assert result.returncode == 0, result.stdout + result.stderr
    assert "infer/sec" in result.stdout
    assert "compute infer" in result.stdout
