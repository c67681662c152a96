"""Writes ResNet-18 as the ONNX graph that torch exports, from timm's ImageNet weights."""

from pathlib import Path

import numpy as np
import onnx
from huggingface_hub import hf_hub_download
from onnx import TensorProto, helper, numpy_helper
from safetensors.numpy import load_file

REPOSITORY = "timm/resnet18.a1_in1k"
NORM_EPSILON = 1e-5


class Builder:
    """Each method takes and gives tensor names. `layer` is a prefix of the checkpoint's keys."""

    def __init__(self, weights: dict[str, np.ndarray]) -> None:
        self.weights = weights
        self.nodes: list[onnx.NodeProto] = []
        self.constants: list[TensorProto] = []

    def node(self, operator: str, *inputs: str, **attributes: int | list[int]) -> str:
        output = f"{operator.lower()}_{len(self.nodes)}"
        self.nodes.append(helper.make_node(operator, inputs, [output], output))
        self.nodes[-1].attribute.extend(helper.make_attribute(*a) for a in attributes.items())
        return output

    def constant(self, name: str, values: np.ndarray) -> str:
        self.constants.append(numpy_helper.from_array(values, name))
        return name

    def conv(self, x: str, layer: str, norm: str, stride: int) -> str:
        """With the batch norm folded in, as torch's exporter does."""
        kernel = self.weights[f"{layer}.weight"]
        gain, shift, mean, variance = (
            self.weights[f"{norm}.{key}"]
            for key in ("weight", "bias", "running_mean", "running_var")
        )
        scale = gain / np.sqrt(variance + NORM_EPSILON)
        size = kernel.shape[-1]
        return self.node(
            "Conv",
            x,
            self.constant(f"{layer}.weight", kernel * scale[:, None, None, None]),
            self.constant(f"{layer}.bias", shift - mean * scale),
            dilations=[1, 1],
            group=1,
            kernel_shape=[size] * 2,
            pads=[size // 2] * 4,
            strides=[stride] * 2,
        )

    def block(self, x: str, layer: str, stride: int) -> str:
        y = self.node("Relu", self.conv(x, f"{layer}.conv1", f"{layer}.bn1", stride))
        y = self.conv(y, f"{layer}.conv2", f"{layer}.bn2", 1)
        if stride != 1:
            x = self.conv(x, f"{layer}.downsample.0", f"{layer}.downsample.1", stride)
        return self.node("Relu", self.node("Add", y, x))


def write(path: Path) -> None:
    net = Builder(load_file(hf_hub_download(REPOSITORY, "model.safetensors")))
    x = net.node("Relu", net.conv("input", "conv1", "bn1", 2))
    x = net.node("MaxPool", x, kernel_shape=[3, 3], pads=[1] * 4, strides=[2, 2])
    for stage, stride in enumerate([1, 2, 2, 2], start=1):
        x = net.block(net.block(x, f"layer{stage}.0", stride), f"layer{stage}.1", 1)
    x = net.node("Flatten", net.node("GlobalAveragePool", x), axis=1)
    dense = [net.constant(key, net.weights[key]) for key in ("fc.weight", "fc.bias")]
    net.node("Gemm", x, *dense, transB=1)
    net.nodes[-1].output[0] = "logits"

    graph = helper.make_graph(
        net.nodes,
        "resnet18",
        [helper.make_tensor_value_info("input", TensorProto.FLOAT, [1, 3, 224, 224])],
        [helper.make_tensor_value_info("logits", TensorProto.FLOAT, [1, 1000])],
        net.constants,
    )
    model = helper.make_model(graph, ir_version=8, opset_imports=[helper.make_opsetid("", 17)])
    onnx.checker.check_model(model, full_check=True)
    path.parent.mkdir(parents=True, exist_ok=True)
    # An interrupted run must not leave half a file for the next one to take.
    partial = path.with_suffix(".partial")
    partial.write_bytes(model.SerializeToString())
    partial.replace(path)
