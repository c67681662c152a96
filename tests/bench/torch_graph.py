"""Runs a convolutional ONNX file with eager PyTorch, for networks that have no PyTorch package.

SiLU and hard swish become one call each, as in the modules that the files were exported from.
"""

import onnx
import torch
import torch.nn.functional as F
from onnx import helper, numpy_helper


def sliced(_, x, starts, ends, axes, steps):
    return x[(slice(None),) * axes[0] + (slice(starts[0], ends[0], steps[0]),)]


OPERATORS = {
    "Add": lambda _, a, b: a + b,
    "BatchNormalization": lambda a, x, w, b, m, v: F.batch_norm(x, m, v, w, b, eps=a["epsilon"]),
    "Concat": lambda a, *parts: torch.cat(parts, a["axis"]),
    "Conv": lambda a, x, w, b=None: F.conv2d(
        x, w, b, a["strides"], a["pads"][:2], a["dilations"], a["group"]
    ),
    "ConvTranspose": lambda a, x, w: F.conv_transpose2d(x, w, stride=a["strides"]),
    "GlobalAveragePool": lambda _, x: F.adaptive_avg_pool2d(x, 1),
    "HardSigmoid": lambda a, x: (x * a["alpha"] + a["beta"]).clamp_(0, 1),
    "HardSwish": lambda _, x: F.hardswish(x),
    "MaxPool": lambda a, x: F.max_pool2d(x, a["kernel_shape"], a["strides"], a["pads"][:2]),
    "Mul": lambda _, a, b: a * b,
    "Relu": lambda _, x: F.relu(x),
    "Reshape": lambda _, x, shape: x.reshape(len(x), *shape[1:]),
    "Resize": lambda _, x, _roi, scales: F.interpolate(x, scale_factor=scales[2:]),
    "Sigmoid": lambda _, x: x.sigmoid(),
    "SiLU": lambda _, x: F.silu(x),
    "Slice": sliced,
    "Transpose": lambda a, x: x.permute(a["perm"]),
}
TAKE_LISTS = {"Reshape", "Resize", "Slice"}


def recognise(node, makers):
    """The node's operator and inputs, or those of the activation that it ends."""
    first, last = makers.get(node.input[0]), makers.get(node.input[-1])
    if node.op_type == "Mul" and last and last.op_type == "Sigmoid":
        return "SiLU", node.input[:1]
    if node.op_type == "Div":
        return "HardSwish", first.input[:1]
    return node.op_type, node.input


class TorchGraph(torch.nn.Module):
    def __init__(self, path):
        super().__init__()
        graph = onnx.load(path).graph
        arrays = {t.name: t for t in graph.initializer}
        arrays |= {n.output[0]: n.attribute[0].t for n in graph.node if n.op_type == "Constant"}
        makers = {n.output[0]: n for n in graph.node if n.op_type != "Constant"}
        self.input, self.output = graph.input[0].name, graph.output[0].name
        self.lists, tensors, self.steps, needed = {}, {}, [], {self.output}
        for name, node in reversed(makers.items()):
            if name not in needed:
                continue
            kind, inputs = recognise(node, makers)
            needed.update(inputs)
            for constant in arrays.keys() & set(inputs):
                tensor = torch.tensor(numpy_helper.to_array(arrays[constant]))
                if kind in TAKE_LISTS:
                    self.lists[constant] = tensor.tolist()
                else:
                    tensors[constant] = tensor
            attributes = {a.name: helper.get_attribute_value(a) for a in node.attribute}
            self.steps.insert(0, (OPERATORS[kind], attributes, list(inputs), name))
        self.names = list(tensors)
        for number, tensor in enumerate(tensors.values()):
            self.register_buffer(f"constant{number}", tensor)

    def forward(self, x):
        values = dict(zip(self.names, self._buffers.values(), strict=True), **self.lists)
        values[self.input] = x
        for operator, attributes, inputs, name in self.steps:
            values[name] = operator(attributes, *[values[source] for source in inputs])
        return values[self.output]
