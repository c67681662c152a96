"""Builds small float32 .tflite files.

    writer = ModelWriter()
    image = writer.input("image", [1, -1, -1, 3])
    edges = writer.operator("CONV_2D", [image, filters, bias], [1, -1, -1, 8], options)
    writer.output(edges, "edges")
    contents = writer.to_bytes()

The writer infers no shapes and checks nothing, so it can describe invalid models too.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import flatbuffers
import numpy as np
from ai_edge_litert import schema_py_generated as schema
from flatbuffers import flexbuffers
from numpy.typing import NDArray

OPEN_SIZE = -1

_SCHEMA_VERSION = 3
_EMPTY_BUFFER = 0
_OMITTED_TENSOR = -1
_BUFFER_ALIGNMENT = 16


@dataclass(frozen=True)
class Tensor:
    index: int
    shape: tuple[int, ...]


# An array becomes a constant; None is an omitted optional input.
Operand = Tensor | NDArray[Any] | None


def options(table: str, **fields: object) -> Any:
    """The schema's options table of that name, with fields in the generated API's camelCase."""
    return getattr(schema, f"{table}T")(**fields)


def activation_code(name: str) -> int:
    return int(getattr(schema.ActivationFunctionType, name))


def padding_code(name: str) -> int:
    return int(getattr(schema.Padding, name))


class _AlignedBuffer(schema.BufferT):  # type: ignore[misc]
    """The generated Python code drops the alignment that the schema asks of buffer data."""

    def Pack(self, builder: Any) -> Any:
        builder.Prep(_BUFFER_ALIGNMENT, len(self.data))
        return super().Pack(builder)


class ModelWriter:
    """One subgraph. Operators run in the order they are added."""

    def __init__(self, description: str = "") -> None:
        self._graph = schema.SubGraphT(name="main", tensors=[], inputs=[], outputs=[], operators=[])
        self._model = schema.ModelT(
            version=_SCHEMA_VERSION,
            description=description,
            operatorCodes=[],
            subgraphs=[self._graph],
            buffers=[schema.BufferT()],
        )
        self._code_indices: dict[tuple[int, str | None], int] = {}

    def input(self, name: str, shape: Sequence[int]) -> Tensor:
        tensor = self._add_tensor(name, shape)
        self._graph.inputs.append(tensor.index)
        return tensor

    def output(self, tensor: Tensor, name: str) -> None:
        self._graph.tensors[tensor.index].name = name
        self._graph.outputs.append(tensor.index)

    def constant(self, values: NDArray[Any]) -> Tensor:
        """Stores integers as int32 and everything else as float32."""
        is_integer = np.issubdtype(values.dtype, np.integer)
        data = values.astype("<i4" if is_integer else "<f4").tobytes()
        self._model.buffers.append(_AlignedBuffer(data=np.frombuffer(data, np.uint8)))
        tensor = self._add_tensor(f"constant_{len(self._graph.tensors)}", values.shape)
        entry = self._graph.tensors[tensor.index]
        entry.buffer = len(self._model.buffers) - 1
        if is_integer:
            entry.type = schema.TensorType.INT32
        return tensor

    def operator(
        self,
        name: str,
        inputs: Sequence[Operand],
        output_shape: Sequence[int],
        builtin_options: Any = None,
    ) -> Tensor:
        """Adds the builtin operator of that name; `builtin_options` comes from `options`."""
        entry = self._add_operator(getattr(schema.BuiltinOperator, name), None, inputs)
        if builtin_options is not None:
            table = type(builtin_options).__name__.removesuffix("T")
            entry.builtinOptionsType = getattr(schema.BuiltinOptions, table)
            entry.builtinOptions = builtin_options
        result = self._add_tensor(f"{name.lower()}_{len(self._graph.tensors)}", output_shape)
        entry.outputs = [result.index]
        return result

    def custom_operator(
        self,
        name: str,
        inputs: Sequence[Operand],
        output_shapes: Sequence[Sequence[int]],
        custom_options: Mapping[str, bool | int | float],
    ) -> list[Tensor]:
        """Adds a custom operator whose options are a FlexBuffer map."""
        entry = self._add_operator(schema.BuiltinOperator.CUSTOM, name, inputs)
        entry.customOptions = np.frombuffer(flexbuffers.Dumps(dict(custom_options)), np.uint8)
        results = [
            self._add_tensor(f"{name.lower()}_{len(self._graph.tensors)}", shape)
            for shape in output_shapes
        ]
        entry.outputs = [result.index for result in results]
        return results

    def to_bytes(self) -> bytes:
        builder = flatbuffers.Builder()
        builder.Finish(self._model.Pack(builder), file_identifier=b"TFL3")
        return bytes(builder.Output())

    def _add_tensor(self, name: str, shape: Sequence[int]) -> Tensor:
        self._graph.tensors.append(
            schema.TensorT(
                name=name,
                type=schema.TensorType.FLOAT32,
                buffer=_EMPTY_BUFFER,
                shape=[1 if size == OPEN_SIZE else size for size in shape],
                shapeSignature=list(shape) if OPEN_SIZE in shape else None,
                hasRank=True,
            )
        )
        return Tensor(len(self._graph.tensors) - 1, tuple(shape))

    def _add_operator(self, code: int, custom_name: str | None, inputs: Sequence[Operand]) -> Any:
        if (code, custom_name) not in self._code_indices:
            self._code_indices[code, custom_name] = len(self._model.operatorCodes)
            largest_old_code = schema.BuiltinOperator.PLACEHOLDER_FOR_GREATER_OP_CODES
            self._model.operatorCodes.append(
                schema.OperatorCodeT(
                    builtinCode=code,
                    deprecatedBuiltinCode=min(code, largest_old_code),
                    customCode=custom_name,
                )
            )
        entry = schema.OperatorT(
            opcodeIndex=self._code_indices[code, custom_name],
            inputs=[self._index_of(operand) for operand in inputs],
        )
        self._graph.operators.append(entry)
        return entry

    def _index_of(self, operand: Operand) -> int:
        if operand is None:
            return _OMITTED_TENSOR
        if isinstance(operand, Tensor):
            return operand.index
        return self.constant(operand).index
