"""Operators that move elements about, and the resizes."""

from collections.abc import Sequence
from typing import Any

from case_model import (
    ALL_TYPES,
    BOOL,
    BYTES,
    FLOAT,
    INT8,
    INT16,
    INT32,
    INTEGERS,
    NUMBERS,
    UINT8,
    Build,
    Case,
    per_type,
)
from graph_builder import Graph
from graph_core import Shape
from number_formats import symmetric
from tflite_writer import Tensor, options

IMAGE = (1, 5, 7, 13)
BLOCK = (3, 4, 5)
RANK_5 = (2, 3, 2, 4, 3)
CORNER_MODES = ({}, {"corners": True}, {"centers": True})


def each(name: str, shape: Shape, *parameters: Any, index_type: str = "int32") -> Build:
    """For operators whose only other operand is a constant."""
    return lambda g: [
        g.apply(name, [g.shared(*shape), g.literal(values, index_type)]) for values in parameters
    ]


def pad_with_value(shape: Shape, paddings: list[list[int]]) -> Build:
    return lambda g: [
        g.apply("PADV2", [g.shared(*shape), paddings, value]) for value in (g.table(), g.table(1))
    ]


def mirror_pad(shape: Shape, paddings: list[list[int]], index_type: str = "int32") -> Build:
    return lambda g: [
        g.apply(
            "MIRROR_PAD",
            [g.shared(*shape), g.literal(paddings, index_type)],
            options("MirrorPadOptions", mode=mode),
        )
        for mode in (0, 1)
    ]


def plain_slice(shape: Shape, begin: Shape, size: Shape, index_type: str = "int32") -> Build:
    return lambda g: g.apply(
        "SLICE", [g.shared(*shape), g.literal(begin, index_type), g.literal(size, index_type)]
    )


def batched_strided_slices(g: Graph) -> list[Tensor]:
    x = g.shared(*IMAGE)
    return [
        g.strided_slice(x, [0, 1, 2, 3], [1, 4, 7, 12], [1, 1, 2, 3]),
        g.strided_slice(x, [0, -4, -99, 2], [1, -1, 99, -2], [1, 1, 1, 1]),
        g.strided_slice(x, [0, 3, 99, 0], [0, 0, -99, 0], [1, -1, -2, -1], beginMask=9, endMask=9),
        g.strided_slice(x, [0, 2, 2, 2], [0, 3, 3, 3], [1, 1, 1, 2], beginMask=5, endMask=11),
        g.strided_slice(x, [0, -1, 0, 4], [1, 0, 7, 5], [1, 1, 1, 1], shrinkAxisMask=10),
        g.strided_slice(x, [0, 1], [0, 9], [1, 2], ellipsisMask=1),
        g.strided_slice(x, [0, 0, 1], [1, 0, 3], [1, 1, 1], newAxisMask=2),
        g.strided_slice(
            x, [0, 2, 0], [0, 3, 0], [1, 1, 1], ellipsisMask=1, shrinkAxisMask=2, newAxisMask=4
        ),
        g.strided_slice(x, [0, 1, 2, 3], [1, 2, 3, 4], [1, 1, 1, 1], offset=True),
        g.strided_slice(x, [0, -2, -7, 3], [1, 2, 3, 4], [1, 1, 1, 1], offset=True, beginMask=8),
    ]


def other_strided_slices(g: Graph) -> list[Tensor]:
    block = g.shared(*BLOCK)
    return [
        g.strided_slice(block, [1], [3], [1]),
        g.strided_slice(block, [2, 1, -2], [3, 2, -1], [1, 1, 1], shrinkAxisMask=7),
        g.strided_slice(block, [1, 0, 4], [3, 0, 0], [1, 1, -3], ellipsisMask=2),
        g.strided_slice(g.shared(67), [60], [0], [-7], endMask=1),
        g.strided_slice(g.shared(*RANK_5), [1, 0, 0, 3, 0], [2, 3, 2, 0, 3], [1, 2, 1, -1, 2]),
    ]


def split(shape: Shape, axis: int, count: int) -> Build:
    table = options("SplitOptions", numSplits=count)
    return lambda g: g.apply_multi("SPLIT", [axis, g.shared(*shape)], [None] * count, table)


def split_sizes(shape: Shape, axis: int, sizes: Shape, index_type: str = "int32") -> Build:
    return lambda g: g.apply_multi(
        "SPLIT_V",
        [g.shared(*shape), g.literal(sizes, index_type), axis],
        [None] * len(sizes),
        options("SplitVOptions", numSplits=len(sizes)),
    )


def unpack(shape: Shape, axis: int) -> Build:
    table = options("UnpackOptions", num=shape[axis], axis=axis)
    return lambda g: g.apply_multi("UNPACK", [g.shared(*shape)], [None] * shape[axis], table)


def pack(shape: Shape, *axes: int) -> Build:
    def build(g: Graph) -> list[Tensor]:
        parts = g.shared(*shape), g.input(*shape), g.table(*shape)
        return [g.pack(axis, *parts) for axis in axes]

    return build


def concat(axis: int, *shapes: Shape) -> Build:
    return lambda g: g.concat(axis, *(g.shared(*shape) for shape in shapes))


def concat_rescaling(g: Graph) -> list[Tensor]:
    parts = [g.shared(*IMAGE), g.input(*IMAGE, between=(0, 6)), g.input(*IMAGE, between=(-12, 3))]
    return [g.concat(axis, *parts) for axis in (1, 3)]


def gather(
    shape: Shape, indices: Shape, axis: int, *, batch_dims: int = 0, index_type: str = "int32"
) -> Build:
    """With constant indices, and with indices that are an input."""

    def build(g: Graph) -> list[Tensor]:
        table = options("GatherOptions", axis=axis, batchDims=batch_dims)
        fixed = g.literal(g.rng.integers(0, shape[axis], indices), index_type)
        given = g.input(*indices, between=(0, shape[axis] - 1), dtype=index_type, plain=True)
        return [g.apply("GATHER", [g.shared(*shape), x], table) for x in (fixed, given)]

    return build


def embedding(g: Graph) -> Tensor:
    tokens = g.input(1, 9, between=(0, 66), dtype="int32")
    return g.apply("GATHER", [g.table(67, 13), tokens], options("GatherOptions"))


def embedding_lookups(g: Graph) -> list[Tensor]:
    tokens = g.input(9, between=(0, 66), dtype="int32")
    real = g.rng.uniform(-1, 1, (67, 13))
    tables = [g.literal(real, "int8", symmetric(real, "int8", axis)) for axis in (None, 0)]
    return [
        g.apply("EMBEDDING_LOOKUP", [tokens, table], dtype="float32")
        for table in (g.table(67, 13), *tables)
    ]


def gather_nd(shape: Shape, indices: Shape, index_type: str = "int32") -> Build:
    def build(g: Graph) -> list[Tensor]:
        limits = shape[: indices[-1]]
        fixed = g.literal(g.rng.integers(0, limits, indices), index_type)
        given = g.input(*indices, between=(0, min(limits) - 1), dtype=index_type)
        return [g.apply("GATHER_ND", [g.shared(*shape), x]) for x in (fixed, given)]

    return build


def table_lookup_nd(g: Graph) -> Tensor:
    return g.apply("GATHER_ND", [g.table(5, 7, 3), g.input(1, 9, 2, between=(0, 4), dtype="int32")])


def blocks(name: str, shape: Shape, size: int) -> Build:
    table = options(f"{name.title().replace('_', '')}Options", blockSize=size)
    return lambda g: g.apply(name, [g.shared(*shape)], table)


def batch_blocks(name: str, shape: Shape, block: Shape, edges: list[list[int]]) -> Build:
    return lambda g: g.apply(name, [g.shared(*shape), block, edges])


def resizes(name: str, shape: Shape, sizes: Sequence[Shape]) -> Build:
    modes = list(CORNER_MODES)
    if name == "RESIZE_NEAREST_NEIGHBOR":
        modes.append({"corners": True, "centers": True})
    return lambda g: [
        g.resize(name, g.shared(*shape), size, **mode) for size in sizes for mode in modes
    ]


UNPACK_TYPES = FLOAT + BYTES + INT16 + INT32 + BOOL
RESIZED_SIZES = ([10, 14], [13, 9], [3, 4], [1, 1])

CASES: list[Case] = [
    *per_type(
        "pad_and_slice",
        (
            ALL_TYPES,
            each("PAD", IMAGE, [[0, 0], [1, 2], [0, 1], [0, 0]], [[0, 0], [0, 0], [2, 0], [3, 8]]),
        ),
        (ALL_TYPES, pad_with_value(IMAGE, [[0, 0], [2, 1], [1, 0], [1, 2]])),
        (ALL_TYPES, mirror_pad(IMAGE, [[0, 0], [4, 1], [2, 6], [0, 3]])),
        (ALL_TYPES, plain_slice(IMAGE, [0, 1, 2, 3], [1, 3, -1, 9])),
        (ALL_TYPES, plain_slice(IMAGE, [0, 2, 0, 0], [-1, 2, 7, -1], "int64")),
        (ALL_TYPES, batched_strided_slices),
        (ALL_TYPES, each("REVERSE_V2", IMAGE, [1], [-1], [1, 2])),
    ),
    *per_type(
        "rearrange",
        (NUMBERS, split((1, 4, 3, 39), -1, 3)),
        (NUMBERS, split((1, 4, 3, 39), 1, 2)),
        (NUMBERS, split_sizes(IMAGE, 3, [1, -1, 5])),
        (UNPACK_TYPES, unpack((1, 4, 3, 39), -2)),
        (NUMBERS, pack((1, 5, 13), 1, 2, -1)),
        (ALL_TYPES, concat(3, IMAGE, (1, 5, 7, 3), IMAGE)),
        (UINT8, concat_rescaling),
        (ALL_TYPES, each("TILE", IMAGE, [1, 2, 1, 3])),
        (ALL_TYPES, each("TRANSPOSE", IMAGE, [0, 3, 1, 2], [0, 2, 1, 3], [0, -1, 2, 1])),
        (ALL_TYPES, each("BROADCAST_TO", (1, 5, 1, 1), [1, 5, 3, 13])),
        (ALL_TYPES, each("EXPAND_DIMS", IMAGE, 1, [-1])),
        (ALL_TYPES, each("RESHAPE", IMAGE, [1, -1, 7])),
        (ALL_TYPES, lambda g: g.squeeze(g.shared(1, 5, 1, 1), [2])),
        (ALL_TYPES, gather(IMAGE, (1, 4), 2, batch_dims=1)),
        (ALL_TYPES, embedding),
        (ALL_TYPES, table_lookup_nd),
        (FLOAT + BYTES + INTEGERS, blocks("DEPTH_TO_SPACE", (1, 3, 2, 52), 2)),
        (FLOAT + BYTES + INTEGERS, blocks("SPACE_TO_DEPTH", (1, 6, 9, 5), 3)),
    ),
    *per_type(
        "move_ranks",
        (
            ALL_TYPES,
            each("PAD", RANK_5, [[1, 0], [0, 1], [1, 1], [0, 0], [2, 0]], index_type="int64"),
        ),
        (ALL_TYPES, each("PAD", (67,), [[3, 5]])),
        (ALL_TYPES, pad_with_value(BLOCK, [[1, 1], [0, 2], [3, 0]])),
        (ALL_TYPES, mirror_pad(BLOCK, [[2, 1], [0, 3], [1, 1]], "int64")),
        (ALL_TYPES, plain_slice(RANK_5, [1, 0, 1, 1, 0], [1, 2, -1, 2, 3])),
        (ALL_TYPES, plain_slice((67,), [5], [33])),
        (ALL_TYPES, other_strided_slices),
        (ALL_TYPES, each("REVERSE_V2", BLOCK, [0], [0, 1, 2])),
        (NUMBERS, split(BLOCK, 0, 3)),
        (NUMBERS, split_sizes(RANK_5, -2, [3, 1], "int64")),
        (UNPACK_TYPES, unpack(BLOCK, 0)),
        (UNPACK_TYPES, unpack((2,), 0)),
        (NUMBERS, pack(BLOCK, 0)),
        (NUMBERS, pack((), 0)),
        (ALL_TYPES, each("TILE", BLOCK, [2, 3, 1], index_type="int64")),
        (ALL_TYPES, each("TRANSPOSE", (13, 67), [1, 0], [0, 1])),
        (ALL_TYPES, each("TRANSPOSE", (2, 3, 2, 4, 3, 2), [5, 3, 0, 4, 1, 2])),
        (ALL_TYPES, each("BROADCAST_TO", (3, 1), [2, 2, 4, 3, 5], index_type="int64")),
        (ALL_TYPES, each("BROADCAST_TO", (), [3, 13])),
        (ALL_TYPES, each("EXPAND_DIMS", BLOCK, 0, -2, index_type="int64")),
    ),
    *per_type(
        "gather_and_blocks",
        (ALL_TYPES, gather(BLOCK, (7,), 0)),
        (ALL_TYPES, gather(BLOCK, (), 1, index_type="int64")),
        (ALL_TYPES, gather(BLOCK, (2, 13), -1, index_type="int16")),
        (ALL_TYPES, gather(RANK_5, (2, 3, 5), 3, batch_dims=-1, index_type="int64")),
        (ALL_TYPES, gather_nd(BLOCK, (7, 1))),
        (ALL_TYPES, gather_nd(BLOCK, (2, 5, 3), "int64")),
        (ALL_TYPES, gather_nd(RANK_5, (2,))),
        (FLOAT + BYTES + INTEGERS, blocks("DEPTH_TO_SPACE", (2, 3, 2, 9), 3)),
        (FLOAT + BYTES + INTEGERS, blocks("SPACE_TO_DEPTH", (2, 4, 6, 13), 2)),
        (ALL_TYPES, batch_blocks("SPACE_TO_BATCH_ND", (2, 5, 7, 13), [2, 3], [[1, 2], [2, 0]])),
        (ALL_TYPES, batch_blocks("SPACE_TO_BATCH_ND", BLOCK, [3], [[1, 1]])),
        (ALL_TYPES, batch_blocks("BATCH_TO_SPACE_ND", (12, 3, 2, 13), [2, 3], [[1, 0], [2, 1]])),
        (ALL_TYPES, batch_blocks("BATCH_TO_SPACE_ND", BLOCK, [3], [[0, 2]])),
    ),
    Case("empty_piece", lambda g: split_sizes((1, 5), 1, (2, 0, 3))(g)[::2]),
    Case("embedding_lookups", embedding_lookups),
    *per_type(
        "resize",
        (FLOAT + BYTES + INT16, resizes("RESIZE_BILINEAR", IMAGE, RESIZED_SIZES)),
        (
            FLOAT + BYTES + INT16 + INT32 + BOOL,
            resizes("RESIZE_NEAREST_NEIGHBOR", IMAGE, RESIZED_SIZES),
        ),
        (FLOAT + BYTES, resizes("RESIZE_BILINEAR", (1, 1, 1, 67), [[3, 4]])),
    ),
    *per_type(
        "resize_rows",
        (FLOAT + INT8, resizes("RESIZE_BILINEAR", (2, 9, 14, 3), [[33, 17], [9, 14]])),
        (FLOAT + INT8, resizes("RESIZE_NEAREST_NEIGHBOR", (2, 9, 14, 3), [[33, 17], [6, 21]])),
    ),
]
