"""A generated model, with its inputs and what LiteRT makes of them."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from ai_edge_litert.interpreter import OpResolverType
from graph_builder import Graph, Weights
from litert_runner import REFERENCE_KERNELS, run_each
from tflite_writer import Tensor

Build = Callable[[Graph], Tensor | list[Tensor]]

FLOAT = ("float32",)
INT8 = ("int8",)
UINT8 = ("uint8",)
INT16 = ("int16",)
INT32 = ("int32",)
INT64 = ("int64",)
BOOL = ("bool",)
BYTES = INT8 + UINT8
INTEGERS = INT32 + INT64
NUMBERS = FLOAT + BYTES + INT16 + INTEGERS
ALL_TYPES = NUMBERS + BOOL


@dataclass(frozen=True)
class Output:
    name: str
    operator: str
    is_quantized: bool


@dataclass(frozen=True)
class Case:
    name: str
    build: Build
    rows_per_detection: int = 1
    dtype: str = "float32"
    weights: Weights | None = None
    resolver: OpResolverType = REFERENCE_KERNELS

    def model(self) -> bytes:
        return self._built[0].writer.to_bytes()

    def inputs(self, seed: int) -> list[np.ndarray]:
        rng = np.random.default_rng(seed)
        return [source.draw(rng) for source in self._built[0].inputs]

    def outputs(self) -> list[Output]:
        return self._built[1]

    def expected(self, inputs: Sequence[np.ndarray]) -> list[np.ndarray]:
        return run_each(self.reference.model(), [inputs], self.resolver)[0]

    def coverage(self) -> set[tuple[str, str]]:
        """Each operator's name, with the type of its data input."""
        return {(step.operator, step.data.dtype) for step in self._built[0].steps}

    @cached_property
    def reference(self) -> "Case":
        """What LiteRT runs. It would quantise the input of a dynamic-range convolution too."""
        if self.dtype == "float32" and self.weights and self.weights.dtype in ("int8", "int4"):
            return replace(self, weights=replace(self.weights, dequantized=True))
        return self

    @cached_property
    def _built(self) -> tuple[Graph, list[Output]]:
        graph = Graph(self.name, self.dtype, self.weights)
        tensors = _as_list(self.build(graph))
        producers = {result: step.operator for step in graph.steps for result in step.results}
        outputs = []
        for position, tensor in enumerate(tensors):
            name = f"output_{position}"
            graph.writer.output(tensor, name)
            outputs.append(Output(name, producers[tensor], tensor.quantization is not None))
        return graph, outputs


def side_by_side(*builds: Build) -> Build:
    return lambda g: [tensor for build in builds for tensor in _as_list(build(g))]


def per_type(name: str, *parts: tuple[Sequence[str], Build]) -> list[Case]:
    """One model for each type, made of the parts that list it. Models are slow to compile."""
    return [
        Case(f"{name}_{dtype}", side_by_side(*builds), dtype=dtype)
        for dtype in ALL_TYPES
        if (builds := [build for dtypes, build in parts if dtype in dtypes])
    ]


def _as_list(tensors: Tensor | list[Tensor]) -> list[Tensor]:
    return tensors if isinstance(tensors, list) else [tensors]
