"""Shapes as values, and the models with an open first axis in which Keras computes them."""

from case_model import ALL_TYPES, FLOAT, INT8, INTEGERS, Case, per_type
from graph_builder import Graph
from tflite_writer import OPEN_SIZE, Tensor, options, type_code


def shape_of(g: Graph, x: Tensor, dtype: str = "int32") -> Tensor:
    return g.apply("SHAPE", [x], options("ShapeOptions", outType=type_code(dtype)), dtype=dtype)


def size_of(g: Graph, x: Tensor, axis: int) -> Tensor:
    return g.strided_slice(shape_of(g, x), [axis], [axis + 1], [1], shrinkAxisMask=1)


def shapes_and_fills(g: Graph) -> list[Tensor]:
    """Every type in one model, as hardly any of it needs a kernel."""
    results = []
    for position, dtype in enumerate(ALL_TYPES):
        x = g.input(2, 3, 13, dtype=dtype)
        shape = shape_of(g, x, INTEGERS[position % 2])
        results.append(shape)
        if dtype != "uint8":
            results.append(g.apply("FILL", [shape, g.input(dtype=dtype)]))
    return [*results, g.apply("FILL", [[3, 5], g.literal(1.5, "float32")])]


def ranges(g: Graph) -> list[Tensor]:
    def counted(dtype: str, *bounds: float) -> Tensor:
        return g.apply("RANGE", [g.literal(bound, dtype) for bound in bounds])

    x = g.input(3, 13)
    positions = g.apply("RANGE", [0, size_of(g, x, 1), 1])
    return [
        g.add(x, g.apply("CAST", [positions], dtype="float32")),
        g.add(x, counted("float32", -1, 2.2, 0.25)),
        counted("float32", 2, -1, -0.7),
        counted("int32", 3, 20, 4),
        counted("int32", 9, -3, -3),
        counted("int64", 2**40, 2**40 + 10, 3),
    ]


def flatten(g: Graph) -> list[Tensor]:
    x = g.input(OPEN_SIZE, 5, 4, 3)
    rows = size_of(g, x, 0)
    return [
        g.dense(g.reshape(x, g.pack(0, rows, 60)), 13),
        g.reshape(g.conv(x, 6), g.pack(0, rows, -1, 3)),
    ]


def upsample(g: Graph) -> Tensor:
    x = g.input(OPEN_SIZE, 4, 5, 13)
    height, width = (
        g.apply("MUL", [size_of(g, x, axis), 2], options("MulOptions")) for axis in (1, 2)
    )
    return g.transpose_conv(x, g.pack(0, size_of(g, x, 0), height, width, 6), 6, (3, 3), (2, 2))


def resize(g: Graph) -> list[Tensor]:
    x = g.input(OPEN_SIZE, 4, 5, 13)
    size = g.strided_slice(shape_of(g, x), [1], [3], [1])
    larger = g.apply("MUL", [size, [2, 3]], options("MulOptions"))
    other = g.input(OPEN_SIZE, 7, 9, 1)
    matching = g.pack(0, size_of(g, other, 1), size_of(g, other, 2))
    return [
        g.resize("RESIZE_NEAREST_NEIGHBOR", x, larger, centers=True),
        g.resize("RESIZE_BILINEAR", x, matching, centers=True),
    ]


def size_through_float(g: Graph) -> Tensor:
    x = g.input(OPEN_SIZE, 4, 6, 3)
    size = g.apply("CAST", [g.apply("SLICE", [shape_of(g, x), [1], [2]])], dtype="float32")
    scaled = g.apply("CAST", [g.mul(size, g.literal(1.5, "float32"))], dtype="int32")
    return g.resize("RESIZE_BILINEAR", x, scaled)


def class_token(g: Graph) -> list[Tensor]:
    """Constants that grow with the number of rows."""
    x = g.input(OPEN_SIZE, 5, 13)
    rows = size_of(g, x, 0)
    extras = [
        g.apply("TILE", [g.constant(1, 1, 13), g.pack(0, rows, 1, 1)]),
        g.apply("BROADCAST_TO", [g.constant(13), g.pack(0, rows, 2, 13)]),
        g.apply("FILL", [g.pack(0, rows, 1, 13), g.constant()]),
    ]
    return [g.concat(1, x, extra) for extra in extras]


def tensordot(g: Graph) -> Tensor:
    """How Keras applies a dense layer to a sequence."""
    x = g.input(OPEN_SIZE, 5, 13)
    leading = g.apply("GATHER", [shape_of(g, x), [0, 1]], options("GatherOptions"))
    flat = g.reshape(x, g.pack(0, g.reduce("REDUCE_PROD", leading, [0]), 13))
    return g.reshape(g.dense(flat, 7), g.concat(0, leading, g.literal([7])))


def attention(g: Graph) -> Tensor:
    x = g.input(OPEN_SIZE, 7, 12, between=(-1, 1))
    rows = size_of(g, x, 0)

    def heads() -> Tensor:
        split = g.reshape(g.dense(x, 12, keep_num_dims=True), g.pack(0, rows, 7, 3, 4))
        return g.apply("TRANSPOSE", [split, [0, 2, 1, 3]])

    mixed = g.matmul(g.softmax(g.matmul(heads(), heads(), adj_y=True), 0.5), heads())
    return g.reshape(g.apply("TRANSPOSE", [mixed, [0, 2, 1, 3]]), g.pack(0, rows, 7, 12))


def dilation_by_blocks(g: Graph) -> Tensor:
    """The first axis is 1 only at the edges."""
    spread = g.apply("SPACE_TO_BATCH_ND", [g.input(1, 7, 9, 13), [2, 2], [[2, 3], [2, 3]]])
    filtered = g.depthwise(spread, padding="VALID")
    return g.apply("BATCH_TO_SPACE_ND", [filtered, [2, 2], [[0, 1], [0, 1]]])


CASES: list[Case] = [
    Case("shapes_and_fills", shapes_and_fills),
    Case("ranges", ranges),
    *per_type("keras", (FLOAT + INT8, flatten), (FLOAT + INT8, upsample), (FLOAT + INT8, resize)),
    Case("keras_size_through_float", size_through_float),
    Case("keras_class_token", class_token),
    Case("keras_tensordot", tensordot),
    Case("keras_attention", attention),
    Case("graph_dilation_by_blocks", dilation_by_blocks),
]
