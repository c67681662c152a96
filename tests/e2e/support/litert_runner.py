"""Runs a model in LiteRT with a chosen set of kernels."""

from collections.abc import Iterable, Sequence

import numpy as np
from ai_edge_litert.interpreter import Interpreter, OpResolverType

REFERENCE_KERNELS = OpResolverType.BUILTIN_REF
XNNPACK_KERNELS = OpResolverType.BUILTIN


def every_tensor(model: bytes, array: np.ndarray) -> dict[str, np.ndarray]:
    """By name, from the reference kernels, for a model with one input."""
    interpreter = Interpreter(
        model_content=model,
        experimental_op_resolver_type=REFERENCE_KERNELS,
        experimental_preserve_all_tensors=True,
    )
    (spec,) = interpreter.get_input_details()
    named = {
        each["name"]: each["index"] for each in interpreter.get_tensor_details() if each["name"]
    }
    interpreter.resize_tensor_input(spec["index"], array.shape)
    interpreter.allocate_tensors()
    interpreter.set_tensor(spec["index"], array)
    interpreter.invoke()
    return {name: interpreter.get_tensor(index) for name, index in named.items()}


def run_each(
    model: bytes, items: Iterable[Sequence[np.ndarray]], resolver: OpResolverType
) -> list[list[np.ndarray]]:
    """The outputs for each set of inputs, which have the shapes that the file gives."""
    interpreter = Interpreter(model_content=model, experimental_op_resolver_type=resolver)
    interpreter.allocate_tensors()
    inputs = [spec["index"] for spec in interpreter.get_input_details()]
    outputs = [spec["index"] for spec in interpreter.get_output_details()]
    results = []
    for arrays in items:
        for index, array in zip(inputs, arrays, strict=True):
            interpreter.set_tensor(index, array)
        interpreter.invoke()
        results.append([interpreter.get_tensor(index) for index in outputs])
    return results
