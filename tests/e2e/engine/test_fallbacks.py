"""Devices with small limits, and drivers with faults, as tests/icd poses them."""

import re
import shutil
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import numpy as np
import onnx
import pytest
import test_operators
from case_model import Case
from harness import SETTLED, UNTIL_FULL, Daemon, noise, parameters_of, run, wait_until
from onnx_builder import OnnxBuilder, assert_close, onnx_runtime
from posed_device import PosedDevice
from tritonclient.utils import InferenceServerException

pytestmark = pytest.mark.usefixtures("pocl_cache")

CONV = '"gpu/conv.cl"'
WIDE = '"cpu/steps.cl"'
SIMPLEST = "#define ROWS 1\n"
STAGED = '"gpu/tiled_conv.cl"'
IMAGES = "#define HAS_IMAGES 1"

# Several times what PoCL takes for a grid kernel on a busy host.
BUILD_LIMIT = "build_limit_seconds: 6"

FAILS = {"replacement": "#error the compiler gives up\n"}
# The second work-item repeats the first, so only a few results are missing.
SKIPS = {"replacement": "#define get_global_id(i) (get_global_id(i) == 1 ? 0 : get_global_id(i))\n"}
# A ReLU lets small negative numbers through.
LEAKS = {"text": "other > value ?", "replacement": "other > value + 0.125f ?"}


def make_network():
    b = OnnxBuilder()
    x = b.input("n", 3, "h", "w")
    x = b.Relu(b.Conv(x, b.weights(32, 3, 3, 3), b.weights(32), pads=[1] * 4))
    x = b.Relu(b.Conv(x, b.weights(32, 1, 3, 3), b.weights(32), pads=[1] * 4, group=32))
    return b.finish(b.Conv(x, b.weights(32, 32, 1, 1), b.weights(32), strides=[4, 4]))


NETWORK = make_network()
REFERENCE = onnx_runtime(NETWORK)


def picture(side, seed=0):
    """The network holds two activations of 128 bytes for each of its pixels."""
    return noise(1, 3, side, side, seed=seed)


def assert_serves(server, side=21, seed=0):
    x = picture(side, seed)
    assert_close(server.infer("network", x), REFERENCE(x))


def fallbacks_of(server):
    return "\n".join(server.fallbacks())


def kernels_of(server, device="gpu0"):
    return re.findall(rf"info model network on {device}: (.*)", server.log())[-1]


@pytest.fixture
def vendors(tmp_path, monkeypatch):
    (tmp_path / "vendors").mkdir()
    monkeypatch.setenv("OCL_ICD_VENDORS", str(tmp_path / "vendors"))
    return tmp_path / "vendors"


@pytest.fixture
def models(tmp_path):
    (tmp_path / "models").mkdir()
    onnx.save(NETWORK, tmp_path / "models/network.onnx")
    return tmp_path / "models"


@pytest.fixture
def serve(tmp_path, models):
    @contextmanager
    def start(device, *flags, config=""):
        (tmp_path / "config").write_text(config)
        flags = ["--config", tmp_path / "config", *flags]
        options = {"cache": tmp_path / "cache", "wait_for": SETTLED, "may_fall_back": True}
        with Daemon(models, *flags, **options) as server:
            assert server.client.is_model_ready("network"), server.log()
            yield server
            # A fallback must not hide a broken limit, nor a new worker a crash.
            assert device.notes("violation") == [], server.log()
            assert server.metric("inferry_worker_restarts_total") == 0, server.log()

    return start


@pytest.mark.parametrize(
    ("limits", "flags", "most"),
    [
        ({"work_group_size": 12}, [], 12),
        ({"work_group_size": 12}, ["--work-group-size", 64], 12),
        ({"kernel_work_group_size": 5, "local_memory_bytes": 32 << 10}, [], 5),
        ({}, ["--work-group-size", 24], 24),
    ],
    ids=["device", "device_over_user", "kernel", "user"],
)
def test_work_groups_keep_to_the_limit(vendors, serve, limits, flags, most):
    device = PosedDevice(vendors, **limits)
    with serve(device, *flags) as server:
        assert_serves(server)
        assert kernels_of(server).startswith("grid kernels, fp32")
    _, sizes, _ = device.launches()
    assert most / 2 < max(sizes) <= most


@pytest.mark.parametrize(("local_bytes", "is_used"), [(32 << 10, True), (16, False), (0, False)])
def test_local_memory_is_used_where_there_is_enough(icd, vendors, serve, local_bytes, is_used):
    harmless = {"text": STAGED, "replacement": STAGED}
    device = PosedDevice(
        vendors, discrete=True, local_memory_bytes=local_bytes, build_faults=[harmless]
    )
    with serve(device) as server:
        assert_serves(server, 64)
        assert fallbacks_of(server) == ""
    assert bool(device.notes("fault source")) == is_used
    # PoCL 6 gives every kernel's local memory as 0.
    drivers = run("inferry", "devices", OCL_ICD_VENDORS=str(icd("pocl"))).stdout
    _, _, used = device.launches()
    assert any(used) == (is_used and "Portable Computing Language 6." not in drivers)


def test_a_launch_of_over_65535_groups_is_split(vendors, serve):
    device = PosedDevice(vendors, work_group_size=1, groups=65535)
    with serve(device) as server:
        assert_serves(server, 512)
    groups, _, _ = device.launches()
    # Otherwise the picture is too small to need it.
    assert max(groups) > 65535 / 2


def test_a_tensor_past_the_image_limits_uses_a_buffer(vendors, serve):
    device = PosedDevice(vendors, image_side=256)
    with serve(device, "--storage", "image") as server:
        assert ", images" in kernels_of(server)
        assert_serves(server, 32)
        # Eight texels for each pixel.
        assert any(note.split()[0] == "256" for note in device.notes("image"))
        assert_serves(server, 33)


def test_a_device_without_images_uses_buffers(vendors, serve):
    with serve(PosedDevice(vendors, image_side=0), "--storage", "image") as server:
        assert_serves(server)
        assert ", buffers" in kernels_of(server)


def test_a_device_without_64_bit_integers_refuses_only_models_that_need_them(
    vendors, models, serve
):
    quantized = Case(
        "quantized",
        lambda g: g.mean(g.depthwise(g.conv(g.input(1, 9, 7, 5), 13)), [1, 2]),
        dtype="int8",
    )
    (models / "quantized.tflite").write_bytes(quantized.model())
    b = OnnxBuilder()
    x = b.input(1, 4, dtype=np.int64)
    onnx.save(b.finish(b.Mul(x, x)), models / "squares.onnx")
    with serve(PosedDevice(vendors, int64=False)) as server:
        assert_serves(server)
        test_operators.test_matches_litert(server, quantized)
        with pytest.raises(InferenceServerException, match=r"INT64|64-bit"):
            server.infer("squares", np.int64([[1, 2, 3, 1 << 20]]))


def test_without_a_profiling_queue_the_host_s_clock_times_the_stages(vendors, serve):
    device = PosedDevice(vendors, profiling=False)
    with serve(device) as server:
        assert_serves(server)
        for stage in ("h2d", "compute", "d2h"):
            assert server.metric(f"inferry_device_{stage}_seconds_sum") > 0
    assert device.notes("fault profiling")


@pytest.mark.parametrize(
    ("fault", "config", "reason"),
    [
        (FAILS, "", "the compiler gives up"),
        (SKIPS, "", "wrong"),
        ({"hang_seconds": 600}, BUILD_LIMIT, "within 6 s"),
    ],
    ids=["fails", "is_wrong", "hangs"],
)
def test_a_bad_variant_gives_way_to_a_simpler_one_and_is_not_tried_again(
    vendors, serve, fault, config, reason
):
    device = PosedDevice(vendors, build_faults=[{"having": [CONV], "lacking": [SIMPLEST], **fault}])
    with serve(device, config=config) as server:
        assert_serves(server)
        assert reason in fallbacks_of(server)
        assert kernels_of(server).startswith("grid kernels")
    assert device.notes("fault")

    device.forget()
    with serve(device, config=config) as server:
        assert_serves(server, 40)
    assert device.notes("source") == []


def test_one_slow_build_changes_no_kernel(vendors, serve):
    slow = {"having": [CONV], "lacking": [SIMPLEST], "hang_seconds": 600}
    device = PosedDevice(vendors, build_faults=[slow])

    def recover():
        wait_until(lambda: device.notes("fault hang"))
        device.set_up()

    with ThreadPoolExecutor(1) as pool:
        pool.submit(recover)
        with serve(device, config=BUILD_LIMIT) as server:
            assert_serves(server)
            assert "within 6 s; trying again in a new worker" in server.log()
            assert fallbacks_of(server) == ""


def test_slow_builds_do_not_cost_a_model_for_good(vendors, models, serve):
    b = OnnxBuilder()
    onnx.save(b.finish(b.Neg(b.input(1, 100))), models / "negation.onnx")
    # This kernel has no simpler variant.
    slow = {"having": ['"gpu/elementwise.cl"'], "hang_seconds": 600}
    device = PosedDevice(vendors, build_faults=[slow])
    with serve(device, config=BUILD_LIMIT) as server:
        assert not server.client.is_model_ready("negation")
        assert "no kernel works on this device" in server.log()

    device.set_up()
    with serve(device, config=BUILD_LIMIT) as server:
        x = noise(1, 100)
        np.testing.assert_array_equal(server.infer("negation", x)[0], -x)
        assert fallbacks_of(server) == ""


@pytest.mark.parametrize("fault", [FAILS, LEAKS], ids=["fails", "is_wrong"])
def test_bad_image_kernels_give_way_to_buffers(vendors, serve, fault):
    device = PosedDevice(vendors, build_faults=[{"having": [IMAGES], **fault}])
    with serve(device, "--storage", "image") as server:
        assert_serves(server)
        assert ", buffers" in kernels_of(server)
        assert "trying buffers" in fallbacks_of(server)


@pytest.mark.parametrize("fault", [FAILS, LEAKS], ids=["fails", "is_wrong"])
def test_a_bad_wide_program_gives_way_to_grid_kernels(vendors, serve, fault):
    with serve(
        PosedDevice(vendors, gpu=False, build_faults=[{"having": [WIDE], **fault}])
    ) as server:
        assert_serves(server)
        assert kernels_of(server, "cpu0").startswith("grid kernels")
        assert "trying grid" in fallbacks_of(server)


def test_where_no_variant_is_right_the_other_devices_serve(icd, vendors, models, serve):
    b = OnnxBuilder()
    onnx.save(b.finish(b.Neg(b.input(1, 100))), models / "negation.onnx")
    fault = {"having": [CONV], **LEAKS}
    bad = PosedDevice(vendors, "bad", build_faults=[fault])
    PosedDevice(vendors, "good")
    shutil.copy(icd("pocl"), vendors)
    config = f'model {{ path: "{models}/negation.onnx" name: "on_bad" devices: "bad" }}'
    for _ in range(2):
        bad.forget()
        with serve(bad, config=config) as server, ThreadPoolExecutor(8) as pool:
            assert set(server.workers()) == {"gpu0", "gpu1", "cpu2"}
            assert re.search(r"0 cannot run model network.*wrongly", server.log()), server.log()
            assert kernels_of(server, "gpu1").startswith("grid kernels")
            assert kernels_of(server, "cpu2").startswith("wide kernels")
            x = picture(64)
            for result in pool.map(lambda x: server.request("network", x), [x] * 40):
                assert parameters_of(result)["device"] != "gpu0"
                assert_close([result.as_numpy(NETWORK.graph.output[0].name)], REFERENCE(x))
            assert_close(server.infer("on_bad", noise(1, 100)), [-noise(1, 100)])
    assert bad.notes("source") == []


@pytest.mark.parametrize("texels", [0, 20_000])
def test_images_that_cannot_be_allocated_give_way_to_buffers(vendors, serve, texels):
    device = PosedDevice(vendors, fail_images_over=texels)
    with serve(device, "--storage", "image") as server:
        for side in (21, 64, 30):
            assert_serves(server, side)
    assert device.notes("fault image")


@pytest.mark.parametrize("fails", [False, True])
def test_a_discrete_card_gets_pinned_memory_or_else_plain_copies(vendors, serve, fails):
    device = PosedDevice(vendors, discrete=True, fail_pinned=fails)
    with serve(device) as server, ThreadPoolExecutor(8) as pool:
        # At once, so that one batch's transfer meets another's kernels.
        list(pool.map(lambda seed: assert_serves(server, 20 + seed % 3, seed), range(64)))
    assert device.notes("fault pinned" if fails else "pinned")


@pytest.mark.parametrize("limit", ["buffer_bytes", "fail_buffers_over"])
def test_a_request_too_large_for_the_device_is_refused_alone(vendors, serve, limit):
    with serve(PosedDevice(vendors, **{limit: 6 << 20})) as server:
        with pytest.raises(InferenceServerException, match="RESOURCE_EXHAUSTED"):
            server.infer("network", picture(256))
        assert_serves(server, 128)


@pytest.mark.parametrize("limit", ["buffer_bytes", "fail_buffers_over"])
def test_a_batch_too_large_for_the_device_is_split(vendors, serve, limit):
    device = PosedDevice(vendors, **{limit: 6 << 20})
    with serve(device, "--max-batch", 4, *UNTIL_FULL) as server, ThreadPoolExecutor(4) as pool:
        list(pool.map(lambda seed: assert_serves(server, 128, seed), range(4)))
    assert limit == "buffer_bytes" or device.notes("fault buffer")
