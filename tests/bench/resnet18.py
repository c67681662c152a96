"""Writes ResNet-18 as the ONNX graph that torch exports, from timm's ImageNet weights."""

from pathlib import Path

import numpy as np
import onnx
from huggingface_hub import hf_hub_download
from onnx_builder import OnnxBuilder
from safetensors.numpy import load_file

REPOSITORY = "timm/resnet18.a1_in1k"
NORM_EPSILON = 1e-5


def write(path: Path) -> None:
    weights = load_file(hf_hub_download(REPOSITORY, "model.safetensors"))
    b = OnnxBuilder()

    def conv(x: str, layer: str, norm: str, stride: int) -> str:
        """A convolution with its batch norm folded in, as torch's exporter does."""
        kernel = weights[f"{layer}.weight"]
        gain, shift, mean, variance = (
            weights[f"{norm}.{key}"] for key in ("weight", "bias", "running_mean", "running_var")
        )
        scale = gain / np.sqrt(variance + NORM_EPSILON)
        size = kernel.shape[-1]
        return b.Conv(
            x,
            kernel * scale[:, None, None, None],
            shift - mean * scale,
            dilations=[1, 1],
            group=1,
            kernel_shape=[size] * 2,
            pads=[size // 2] * 4,
            strides=[stride] * 2,
        )

    def block(x: str, layer: str, stride: int) -> str:
        y = b.Relu(conv(x, f"{layer}.conv1", f"{layer}.bn1", stride))
        y = conv(y, f"{layer}.conv2", f"{layer}.bn2", 1)
        if stride != 1:
            x = conv(x, f"{layer}.downsample.0", f"{layer}.downsample.1", stride)
        return b.Relu(b.Add(y, x))

    x = b.Relu(conv(b.input(1, 3, 224, 224), "conv1", "bn1", 2))
    x = b.MaxPool(x, kernel_shape=[3, 3], pads=[1] * 4, strides=[2, 2])
    for stage, stride in enumerate([1, 2, 2, 2], start=1):
        x = block(block(x, f"layer{stage}.0", stride), f"layer{stage}.1", 1)
    x = b.Flatten(b.GlobalAveragePool(x), axis=1)
    model = b.finish(b.Gemm(x, weights["fc.weight"], weights["fc.bias"], transB=1))
    # Shape inference gives the output its type and shape.
    model = onnx.shape_inference.infer_shapes(model, strict_mode=True)
    onnx.checker.check_model(model)
    path.parent.mkdir(parents=True, exist_ok=True)
    # The rename keeps an interrupted run from leaving a truncated model.
    partial = path.with_suffix(".partial")
    partial.write_bytes(model.SerializeToString())
    partial.replace(path)
