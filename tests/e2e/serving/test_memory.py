"""The memory that batches leave behind."""

import onnx
import pytest
from harness import Daemon, noise, wait_until
from load import resident_mb
from onnx_builder import OnnxBuilder, assert_close, onnx_runtime

SMALL, LARGE = noise(1, 4, 16, 16), noise(1, 4, 1200, 1200)


def widening():
    """Its pooling needs the whole of a tensor eight times the input's size."""
    b = OnnxBuilder()
    x = b.Conv(b.input(1, 4, "h", "w"), b.weights(32, 4, 1, 1))
    return b.finish(b.Conv(b.Mul(x, b.GlobalMaxPool(x)), b.weights(4, 32, 1, 1)))


@pytest.mark.parametrize("transfer", ["map", "copy"])
def test_a_peak_s_memory_comes_back_under_small_requests(tmp_path, transfer):
    onnx.save(model := widening(), tmp_path / "m.onnx")
    (tmp_path / "config").write_text(f"transfer: {transfer}")
    reference = onnx_runtime(model)
    with Daemon(tmp_path / "m.onnx", "--config", tmp_path / "config") as server:

        def worker_mb_after(image):
            assert_close(server.infer("m", image), reference(image))
            return resident_mb(server.workers()["cpu0"])

        before = worker_mb_after(SMALL)
        assert worker_mb_after(LARGE) > before + 200
        wait_until(lambda: worker_mb_after(SMALL) < before + 10, 60)
        wait_until(lambda: resident_mb(server.process.pid, "RssShmem") < 5, 60)
        assert worker_mb_after(LARGE) > before + 200


def test_models_share_one_arena(tmp_path):
    for name in "abc":
        onnx.save(widening(), tmp_path / f"{name}.onnx")
    image = noise(1, 4, 128, 128)
    with Daemon(tmp_path) as server:
        sizes = []
        for name in "abc":
            assert_close(server.infer(name, image), onnx_runtime(widening())(image))
            sizes.append(server.metric("inferry_device_memory_bytes"))
    assert sizes[0] > 8 * image.nbytes
    assert sizes[2] - sizes[0] < image.nbytes
