"""Small requests that run in the pauses of a long one."""

from concurrent.futures import ThreadPoolExecutor

import onnx
import pytest
from harness import Daemon, noise
from onnx_builder import OnnxBuilder, assert_close, onnx_runtime


def deep(seed):
    b = OnnxBuilder(seed=seed)
    x = b.Conv(b.input(1, 4, "h", "w"), b.weights(32, 4, 1, 1))
    for _ in range(12):
        x = b.Conv(x, b.weights(32, 32, 5, 5), pads=[2] * 4)
        x = b.Tanh(b.Sub(x, b.GlobalAveragePool(x)))
    return b.finish(b.GlobalMaxPool(x))


@pytest.mark.parametrize(
    ("other", "flags"), [("long", ()), ("quick", ()), ("quick", ("--transfer", "copy"))]
)
def test_both_answers_are_right(tmp_path, other, flags):
    models = {"long": deep(1), "quick": deep(2)}
    for name, model in models.items():
        onnx.save(model, tmp_path / f"{name}.onnx")
    page, frame = noise(1, 4, 400, 400), noise(1, 4, 8, 8)
    right = onnx_runtime(models[other])(frame)
    with Daemon(tmp_path, "--log-level", "debug", *flags) as daemon, ThreadPoolExecutor(1) as pool:
        alone = daemon.infer("long", page)
        result = pool.submit(daemon.infer, "long", page)
        while not result.done():
            assert_close(daemon.infer(other, frame), right)
        assert_close(result.result(), alone)
        assert f"a batch of {other} has overtaken" in daemon.log()
