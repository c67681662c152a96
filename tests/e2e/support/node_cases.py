"""ONNX's own node tests, made into models that a server can be asked about."""

import re
import warnings
from dataclasses import dataclass
from functools import cache

import numpy as np
import onnx
from harness import ROOT
from onnx import TensorProto, helper, numpy_helper
from onnx.backend.test.case.node import collect_testcases

RULES = sorted(
    name
    for path in ROOT.glob("engine/import/onnx/*.cc")
    for name in re.findall(r'\{"([\w.]+)",\s+Import', path.read_text())
)
# The others are ONNX Runtime's own or take sequences. No node test can be sent for them.
OPERATORS = [name for name in RULES if onnx.defs.has(name) and "Sequence" not in name]
OPERATORS.append("ReverseSequence")

# The inputs that must be constants. A case gives them as inputs, like all others.
FIRST_CONSTANT = dict.fromkeys(["ConstantOfShape", "Loop", "Range"], 0) | dict.fromkeys(
    [name for name in OPERATORS if name.startswith("Reduce")]
    + re.split(
        r"\s+",
        """Conv ConvInteger ConvTranspose CumSum DFT Dropout Expand OneHot Pad QLinearConv
        Reshape Resize STFT Slice Split Squeeze Tile TopK Unsqueeze Upsample""",
    ),
    1,
)

# These take another way when their weights are constants, so they run both ways.
WEIGHTED = re.compile(r".*Normalization|Clip|.*izeLinear|GRU|Gemm|LSTM|.*MatMul.*|RNN")

SERVED_TYPES = {
    getattr(TensorProto, name)
    for name in ["FLOAT", "FLOAT16", "BOOL"]
    + [f"{sign}INT{bits}" for sign in ("", "U") for bits in (8, 16, 32, 64)]
}


def as_array(value):
    return numpy_helper.to_array(value) if isinstance(value, TensorProto) else value


@dataclass
class NodeCase:
    name: str
    operator: str
    model: onnx.ModelProto
    inputs: dict
    outputs: dict
    rtol: float
    atol: float
    has_served_types: bool


def corrected(model, inputs, outputs):
    """Mends the three kinds of case whose expected values are at fault."""
    (node,) = model.graph.node
    if node.op_type == "QLinearMatMul":
        # They wrap around where the definition saturates.
        given = {t.name: numpy_helper.to_array(t) for t in model.graph.initializer} | inputs
        a, a_scale, a_zero, b, b_scale, b_zero, scale, zero = (
            np.float64(given[n]) for n in node.input
        )
        steps = np.rint((a - a_zero) @ (b - b_zero) * a_scale * b_scale / scale) + zero
        dtype = given[node.input[-1]].dtype
        return dict.fromkeys(
            outputs, steps.clip(np.iinfo(dtype).min, np.iinfo(dtype).max).astype(dtype)
        )
    if node.op_type == "LpNormalization":
        # They hold the NaN of 0 / 0. Later releases of ONNX define that as 0.
        return {name: np.nan_to_num(value) for name, value in outputs.items()}
    if any(attribute.name == "inverse" and attribute.i for attribute in node.attribute):
        # They come from a transform in float32, whose own rounding is over their tolerance.
        (pairs,) = inputs.values()
        exact = np.fft.ifft(np.float64(pairs) @ [1, 1j], axis=1)
        return dict.fromkeys(outputs, np.float32(np.stack([exact.real, exact.imag], -1)))
    return outputs


def convert(case, first_constant, suffix=""):
    name = case.name.removeprefix("test_") + suffix
    model = onnx.compose.add_prefix(case.model, name + "/")
    graph = model.graph
    (node,) = graph.node
    given, expected = case.data_sets[0]
    ports = [*graph.input, *graph.output]
    has_served_types = all(port.type.tensor_type.elem_type in SERVED_TYPES for port in ports)

    inputs = {}
    for port, value in zip(list(graph.input), given, strict=True):
        is_tensor = port.type.HasField("tensor_type")
        if list(node.input).index(port.name) < first_constant or not is_tensor:
            inputs[port.name] = as_array(value)
            continue
        graph.input.remove(port)
        graph.initializer.append(numpy_helper.from_array(np.asarray(as_array(value)), port.name))
    if not inputs:
        inputs[f"{name}/unused"] = np.zeros(1, np.float32)
        graph.input.append(helper.make_tensor_value_info(*inputs, TensorProto.FLOAT, [1]))
    # A case has the opset in which its operator last changed.
    model.opset_import[0].version = max(model.opset_import[0].version, 7)
    outputs = {p.name: as_array(value) for p, value in zip(graph.output, expected, strict=True)}
    outputs = corrected(model, inputs, outputs)
    return NodeCase(
        name, node.op_type, model, inputs, outputs, case.rtol, case.atol, has_served_types
    )


@cache
def node_cases():
    np.random.seed(0)
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        collected = collect_testcases(None)
    cases = []
    for case in collected:
        operator = case.model.graph.node[0].op_type
        if "expanded" in case.name or len(case.model.graph.node) > 1 or operator not in OPERATORS:
            continue
        cases.append(convert(case, FIRST_CONSTANT.get(operator, 99)))
        if WEIGHTED.fullmatch(operator):
            cases.append(convert(case, 1, "_with_constants"))
    return cases


def merge(cases):
    """One model for cases of one opset, since each model takes a compilation."""
    model = helper.make_model(helper.make_graph([], "merged", [], []))
    model.opset_import[0].version = cases[0].model.opset_import[0].version
    for case in cases:
        model.graph.MergeFrom(case.model.graph)
    return model
