"""Runs a model in LiteRT with a chosen set of kernels."""

from collections.abc import Iterable, Sequence

import numpy as np
from ai_edge_litert.interpreter import Interpreter, OpResolverType

REFERENCE_KERNELS = OpResolverType.BUILTIN_REF
XNNPACK_KERNELS = OpResolverType.BUILTIN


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
