"""Operators that work element by element, with and without broadcasting."""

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
    Build,
    Case,
    per_type,
)
from graph_builder import Graph
from graph_core import Range, Shape
from number_formats import QUANTIZED_TYPES, covering, per_tensor
from tflite_writer import Tensor, options, type_code

IMAGE = (1, 5, 7, 13)
BATCHED_SHAPES = [(IMAGE, IMAGE), (IMAGE, (1, 1, 1, 13)), ((1, 5, 1, 1), (1, 1, 3, 67))]
OTHER_SHAPES = [((), (3, 13)), ((2, 1, 7, 1), (5, 1, 3)), ((67,), (67,))]
RANK_5_SHAPES = [((2, 1, 3, 1, 5), (4, 1, 2, 1))]
ORDERINGS = ("LESS", "LESS_EQUAL", "GREATER", "GREATER_EQUAL")

ShapePairs = list[tuple[Shape, Shape]]


def unary(name: str, table: Any = None, **keywords: Any) -> Build:
    return lambda g: g.apply(name, [g.shared(*IMAGE, **keywords)], table)


def rounding(g: Graph) -> list[Tensor]:
    """Quarters land on whole numbers and on ties."""
    inputs = g.shared(*IMAGE), g.shared(1, 67, multiple_of=0.25)
    return [g.unary(name, x) for name in ("FLOOR", "CEIL", "ROUND") for x in inputs]


def gelu(g: Graph) -> list[Tensor]:
    x = g.shared(*IMAGE)
    return [g.apply("GELU", [x], options("GeluOptions", approximate=a)) for a in (False, True)]


def leaky_relu(g: Graph) -> list[Tensor]:
    x = g.shared(*IMAGE)
    return [g.apply("LEAKY_RELU", [x], options("LeakyReluOptions", alpha=a)) for a in (0.2, 1.5)]


def prelu(g: Graph) -> list[Tensor]:
    slopes = [g.constant(*shape, between=(-0.5, 1.25)) for shape in ((1, 1, 13), (5, 7, 1), (1,))]
    slopes.append(g.input(*IMAGE, between=(-0.5, 1.25)))
    return [g.apply("PRELU", [g.shared(*IMAGE), slope]) for slope in slopes]


def large_arguments(g: Graph) -> list[Tensor]:
    x = g.input(1, 67, between=(-200, 200))
    names = ("ELU", "HARD_SWISH", "SIN", "COS", "LOG_SOFTMAX")
    return [
        *(g.unary(name, x) for name in names),
        *(g.apply("GELU", [x], options("GeluOptions", approximate=a)) for a in (False, True)),
    ]


def binary(
    name: str, pairs: ShapePairs, first: Range | None = None, second: Range | None = None
) -> Build:
    """On inputs of each pair of shapes; in a batched model also with constants."""

    def build(g: Graph) -> list[Tensor]:
        other = second
        if other is None and g.is_quantized and name not in ("MAXIMUM", "MINIMUM"):
            other = (-4, 3)

        def constant(shape: Shape, between: Range | None) -> Tensor:
            return g.constant(*shape, between=between) if between else g.table(*shape)

        def right(shape: Shape) -> Tensor:
            return g.shared(*shape, between=other, role="right")

        operands = [(g.shared(*a, between=first), right(b)) for a, b in pairs]
        if pairs is BATCHED_SHAPES:
            operands.append((g.shared(*IMAGE, between=first), constant((13,), other)))
            operands.append((constant((), first), right(IMAGE)))
        return [g.binary(name, a, b) for a, b in operands]

    return build


def fused(name: str) -> Build:
    def build(g: Graph) -> list[Tensor]:
        a = g.shared(*IMAGE, between=(-9, 9))
        b = g.shared(*IMAGE, between=(1, 3))
        return [g.binary(name, a, b, kind) for kind in ("RELU", "RELU6", "RELU_N1_TO_1")]

    return build


def negative_divisor(name: str) -> Build:
    return binary(name, BATCHED_SHAPES[:1], (-50, 50), (-7, -1))


def floor_division_of_small_integers(g: Graph) -> list[Tensor]:
    """LiteRT takes these types here only as plain integers."""
    x = g.input(*IMAGE, between=(-100, 100), plain=True)
    divisors = [g.input(1, 13, between=between, plain=True) for between in ((2, 7), (-7, -1))]
    return [g.binary(name, x, y) for name in ("FLOOR_DIV", "FLOOR_MOD") for y in divisors]


def power(pairs: ShapePairs) -> Build:
    def build(g: Graph) -> list[Tensor]:
        base, exponent = ((0.1, 4), (-2, 2)) if g.dtype == "float32" else ((-6, 6), (0, 7))
        return binary("POW", pairs, base, exponent)(g)

    return build


def power_of_negative_base(g: Graph) -> list[Tensor]:
    return [g.apply("POW", [g.shared(*IMAGE), g.literal(n, "float32")]) for n in (0, 2, 3)]


def product(name: str, pairs: ShapePairs) -> Build:
    """Integer operands are as large as they can be without overflow."""

    def build(g: Graph) -> list[Tensor]:
        between = {"int32": (-20_000, 20_000), "int64": (-(2**30), 2**30)}.get(g.dtype)
        return binary(name, pairs, between, between)(g)

    return build


def add_n(g: Graph) -> list[Tensor]:
    x, y, z = (g.input(*IMAGE) for _ in range(3))
    return [g.apply("ADD_N", terms) for terms in ([x, y], [x, y, z, x, g.table(*IMAGE)])]


def arithmetic(pairs: ShapePairs) -> list[tuple[tuple[str, ...], Build]]:
    dividend, divisor = (-50, 50), (2, 7)
    return [
        (NUMBERS, binary("ADD", pairs)),
        (NUMBERS, binary("SUB", pairs)),
        (NUMBERS, product("MUL", pairs)),
        (FLOAT + BYTES + INT16 + INT32, binary("DIV", pairs, dividend, divisor)),
        (FLOAT + INT32, binary("FLOOR_DIV", pairs, dividend, divisor)),
        (FLOAT + INTEGERS, binary("FLOOR_MOD", pairs, dividend, divisor)),
        (FLOAT + INT32, power(pairs)),
        (NUMBERS, binary("MAXIMUM", pairs)),
        (NUMBERS, binary("MINIMUM", pairs)),
        (FLOAT + INT8 + INT32, product("SQUARED_DIFFERENCE", pairs)),
        (BOOL, binary("LOGICAL_AND", pairs)),
        (BOOL, binary("LOGICAL_OR", pairs)),
    ]


def compare(names: tuple[str, ...], pairs: ShapePairs) -> Build:
    """The operands take few values, so that many are equal."""

    def operand(g: Graph, shape: Shape, scale: float, offset: int) -> Tensor:
        if g.is_quantized:
            zero_point = {"int8": offset, "uint8": 128 + offset, "int16": 0}[g.dtype]
            quantization = per_tensor(scale, zero_point)
            return g.shared(*shape, between=(-2, 2), quantization=quantization, multiple_of=0.5)
        if g.dtype == "bool":
            return g.input(*shape)
        # Neighbours this large are equal as floats.
        centre = {"float32": 0, "int32": 2**30, "int64": 2**60}[g.dtype]
        step = 0.5 if g.dtype == "float32" else None
        return g.input(*shape, between=(centre - 2, centre + 2), multiple_of=step)

    def build(g: Graph) -> list[Tensor]:
        operands = [(operand(g, a, 1 / 16, -9), operand(g, b, 1 / 32, 20)) for a, b in pairs]
        return [g.apply(name, pair, dtype="bool") for name in names for pair in operands]

    return build


def select(name: str, *shape_triples: tuple[Shape, Shape, Shape]) -> Build:
    return lambda g: [
        g.apply(name, [g.shared(*condition, dtype="bool"), g.shared(*a), g.input(*b)])
        for condition, a, b in shape_triples
    ]


def casts(g: Graph) -> list[Tensor]:
    """Between all types, on values that both can hold, and wrapping from wider integers."""

    def cast(x: Tensor, dtype: str) -> Tensor:
        table = options("CastOptions", inDataType=type_code(x.dtype), outDataType=type_code(dtype))
        return g.apply("CAST", [x], table, dtype=dtype)

    def source(dtype: str, between: Range) -> Tensor:
        return g.shared(1, 3, 23, dtype=dtype, between=between, plain=True)

    ranges = {
        "float32": (-100, 100),
        "int8": (-128, 127),
        "uint8": (0, 255),
        "int16": (-32768, 32767),
        "int32": (-(2**30), 2**30),
        "int64": (-(2**40), 2**40),
        "bool": (0, 1),
    }
    # Converting a float that is out of range is undefined, and wide integers are seldom zero.
    narrower = {("float32", "uint8"): (0, 255)} | {
        (dtype, "bool"): (0 if dtype == "uint8" else -2, 2) for dtype in NUMBERS[1:]
    }
    halves = g.input(1, 3, 23, between=(-1, 1), multiple_of=0.5)
    return [
        cast(halves, "bool"),
        *(
            cast(source(dtype, narrower.get((dtype, target), ranges[dtype])), target)
            for dtype in ALL_TYPES
            for target in ALL_TYPES
        ),
    ]


def quantize_and_dequantize(g: Graph) -> list[Tensor]:
    """The targets are narrower than the inputs, so that both ends saturate."""
    sources = {dtype: g.input(*IMAGE, dtype=dtype) for dtype in FLOAT + QUANTIZED_TYPES}
    return [
        *(g.apply("DEQUANTIZE", [sources[dtype]], dtype="float32") for dtype in QUANTIZED_TYPES),
        *(
            g.apply("QUANTIZE", [x], dtype=target, quantization=covering(-6, 7, target))
            for dtype, x in sources.items()
            for target in QUANTIZED_TYPES
            if (dtype, target) != ("int16", "uint8")
        ),
    ]


def change_of_sign(g: Graph) -> list[Tensor]:
    """What converters put at the edges of an int8 model that takes and gives uint8."""
    return [
        g.apply(
            "QUANTIZE",
            [g.input(*IMAGE, dtype=source, between=(-1, 3))],
            dtype=target,
            quantization=covering(-1, 3, target),
        )
        for source, target in (BYTES, BYTES[::-1])
    ]


POSITIVE = (0.25, 9.0)

CASES: list[Case] = [
    *per_type(
        "unary",
        (FLOAT + BYTES + INT16, unary("RELU")),
        (FLOAT + BYTES + INT16, unary("RELU6")),
        (FLOAT + BYTES, unary("RELU_N1_TO_1", between=(-2, 3))),
        (FLOAT + BYTES, unary("RELU_0_TO_1", between=(-2, 3))),
        (FLOAT + BYTES + INT16, leaky_relu),
        (FLOAT + BYTES, prelu),
        (FLOAT + BYTES, unary("HARD_SWISH")),
        (FLOAT + BYTES + INT16, unary("LOGISTIC")),
        (FLOAT + BYTES, unary("TANH", between=(-2, 3))),
        (FLOAT + INT8, unary("ELU", between=(-2, 3))),
        (FLOAT + BYTES, gelu),
        (FLOAT + INT8, unary("EXP", between=(-2, 3))),
        (FLOAT + INT8, unary("LOG", between=POSITIVE)),
        (FLOAT + INT8 + INT16, unary("SQRT", between=POSITIVE)),
        (FLOAT + INT8, unary("RSQRT", between=POSITIVE)),
        (FLOAT, unary("SQUARE")),
        (FLOAT + INT8 + INT16 + INT32, unary("ABS")),
        (FLOAT + INTEGERS, unary("NEG")),
        (FLOAT + INTEGERS, unary("ZEROS_LIKE")),
        (FLOAT, unary("SIN")),
        (FLOAT, unary("COS")),
        (FLOAT, rounding),
        (FLOAT, large_arguments),
        (BOOL, unary("LOGICAL_NOT")),
    ),
    *per_type(
        "binary",
        *arithmetic(BATCHED_SHAPES),
        (NUMBERS, fused("ADD")),
        (NUMBERS, fused("SUB")),
        (NUMBERS, fused("MUL")),
        (FLOAT + BYTES + INT32, fused("DIV")),
        (FLOAT + INT32, negative_divisor("DIV")),
        # LiteRT can saturate by mistake on a dividend that is next to zero.
        (BYTES, binary("DIV", [(IMAGE, IMAGE)], (5, 50), (-7, -1))),
        (FLOAT + INT32, negative_divisor("FLOOR_DIV")),
        (FLOAT + INTEGERS, negative_divisor("FLOOR_MOD")),
        (INT8 + INT16, floor_division_of_small_integers),
        (FLOAT, power_of_negative_base),
        (FLOAT + INT32, add_n),
    ),
    *per_type(
        "binary_ranks",
        *arithmetic(OTHER_SHAPES),
        *((NUMBERS, binary(name, RANK_5_SHAPES)) for name in ("ADD", "SUB", "MAXIMUM")),
        (FLOAT + BYTES + INTEGERS, compare(("LESS", "EQUAL"), OTHER_SHAPES)),
        (ALL_TYPES, select("SELECT", ((3,), (3, 5, 13), (3, 5, 13)), ((), (2, 13), (2, 13)))),
        (ALL_TYPES, select("SELECT_V2", ((3,), (3, 3), ()), ((2, 1, 1, 1, 3), (5, 1), (4, 1, 1)))),
    ),
    *per_type(
        "compare",
        (FLOAT + BYTES + INTEGERS, compare(ORDERINGS, BATCHED_SHAPES)),
        (ALL_TYPES, compare(("EQUAL", "NOT_EQUAL"), BATCHED_SHAPES)),
        (ALL_TYPES, select("SELECT", (IMAGE,) * 3, ((1,), IMAGE, IMAGE))),
        (ALL_TYPES, select("SELECT_V2", ((1, 5, 1, 1), IMAGE, (1, 13)))),
    ),
    Case("cast", casts),
    Case("quantize_and_dequantize", quantize_and_dequantize),
    Case("quantize_change_of_sign", change_of_sign),
]
