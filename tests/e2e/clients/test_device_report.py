"""What `inferry devices` says of several drivers, and its report on good and bad ones."""

import json
import platform
import shutil

import pytest
from harness import SHAPES, run
from posed_device import PosedDevice

LAYERS = 10

pytestmark = pytest.mark.usefixtures("pocl_cache")


def inferry(vendors, *arguments):
    return run("inferry", *arguments, OCL_ICD_VENDORS=str(vendors), RUSTICL_ENABLE="llvmpipe")


def test_devices_that_are_not_used_by_default_are_marked(icd, tmp_path):
    for name, driver in [("a", "rusticl"), ("b", "pocl"), ("c", "pocl")]:
        shutil.copy(icd(driver), tmp_path / f"{name}.icd")
    devices = json.loads(inferry(tmp_path, "devices", "--json").stdout)["devices"]
    assert [(d["used_by_default"], d["remark"]) for d in devices] == [
        (False, "is a software rasteriser"),
        (True, ""),
        (False, "is the same hardware as device 1"),
    ]
    assert inferry(tmp_path, "devices").stdout.count("Not used unless named") == 2
    bench = inferry(tmp_path, "bench", SHAPES, "--runs", 1, "--json")
    assert json.loads(bench.stdout)["device"] == devices[1]["name"]


def test_every_check_passes_on_the_cpu(icd):
    result = inferry(icd("pocl"), "devices", "--report", "--device", "cpu", "--json")
    assert result.returncode == 0, result.stdout
    report = json.loads(result.stdout)
    assert platform.release() in report["system"]
    (device,) = report["devices"]
    assert device["limits"]["int64"] and device["limits"]["event_times"]
    assert device["copies"]["h2d_gb_per_second"] > 0 and device["copies"]["pinned"]
    kernels = {
        "wide": "wide kernels",
        "grid": "grid kernels, fp32, buffers",
        "grid, fp16": "grid kernels, fp16, buffers",
        "grid, images": "grid kernels, fp32, images",
    }
    assert [check["name"] for check in device["checks"]] == list(kernels)
    for check in device["checks"]:
        assert check["kernels"].startswith(kernels[check["name"]])
        assert len(check["layers"]) == LAYERS
        assert all(layer["ok"] and layer["median_ms"] > 0 for layer in check["layers"])


def test_limits_and_faults_have_their_rows(tmp_path):
    wrong = "#define get_global_id(i) (get_global_id(i) == 1 ? 0 : get_global_id(i))\n"
    PosedDevice(
        tmp_path,
        work_group_size=12,
        image_side=0,
        int64=False,
        profiling=False,
        build_faults=[{"having": ['"gpu/conv.cl"'], "replacement": wrong}],
    )
    result = inferry(tmp_path, "devices", "--report")
    assert result.returncode == 1, result.stdout
    for row in [
        "| Largest work-group | 12 |",
        "| Largest image | none |",
        "| 64-bit integers | no |",
        "| Event times | no |",
        "| grid | 1x1 convolution | WRONG |",
        "| grid | pooling | ok |",
    ]:
        assert row in result.stdout, result.stdout


def test_a_driver_that_hangs_or_crashes_costs_only_its_rows(tmp_path):
    PosedDevice(tmp_path, image_side=0, build_faults=[{"hang_seconds": 600}])
    PosedDevice(tmp_path, "crasher", a_setting_that_makes_it_abort=True)
    result = inferry(tmp_path, "devices", "--report", "--timeout", 3)
    assert result.returncode == 1
    for kernels in ("grid", "grid, fp16"):
        assert f"| {kernels} | all | FAILED: " in result.stdout
    assert "did not answer within 3 s" in result.stdout
    assert 'crasher.icd": the worker ended with signal 6' in result.stdout


def test_the_command_ends_although_a_build_never_does(tmp_path):
    PosedDevice(tmp_path, build_faults=[{"hang_seconds": 100_000}])
    result = inferry(tmp_path, "bench", SHAPES, "--build-limit", 0.2, "--cache-dir", tmp_path)
    assert result.returncode == 1
    assert "within 0.2 s" in result.stderr
