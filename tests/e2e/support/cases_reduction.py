"""Operators that reduce or normalise along axes, and the Fourier transform."""

from case_model import (
    ALL_TYPES,
    BOOL,
    BYTES,
    FLOAT,
    INT8,
    INT32,
    INTEGERS,
    NUMBERS,
    Build,
    Case,
    per_type,
)
from graph_builder import Graph
from graph_core import Shape
from tflite_writer import Tensor, options, type_code

IMAGE = (1, 5, 7, 13)

# Each is a shape, its axes, and whether they are kept.
Reductions = list[tuple[Shape, int | list[int], bool]]
BATCHED: Reductions = [
    (IMAGE, [1, 2], True),
    (IMAGE, [2, 1], False),
    (IMAGE, -1, False),
    (IMAGE, [1, 3, -1], True),
    ((1, 3, 67), [2], True),
]
OTHER: Reductions = [
    ((3, 4, 13), [0], False),
    ((3, 4, 13), [0, 1, 2], False),
    ((2, 3, 2, 5, 3), [4, 0, 2], True),
    ((67,), [0], True),
]


def reduce(name: str, reductions: Reductions) -> Build:
    def build(g: Graph) -> list[Tensor]:
        # Products must stay in range, and ANY and ALL must not always agree.
        between = {
            "REDUCE_PROD": (0.8, 1.25),
            "REDUCE_ANY": (0, 0.52),
            "REDUCE_ALL": (0.48, 1),
            "SUM": (-(2**23), 2**23) if g.dtype == "int32" else None,
        }.get(name)
        return [
            g.reduce(name, g.shared(*shape, between=between), axes, keep_dims=keep)
            for shape, axes, keep in reductions
        ]

    return build


def signed_products(g: Graph) -> list[Tensor]:
    x = g.input(1, 4, 3, 5, between=(-4, 4))
    return [g.reduce("REDUCE_PROD", x, axes) for axes in ([1], [2], [3])]


def mean_at_same_scale(g: Graph) -> list[Tensor]:
    """LiteRT has kernels of their own for this."""
    x = g.shared(*IMAGE)
    return [
        g.apply(
            "MEAN", [x, axes], options("ReducerOptions", keepDims=True), quantization=x.quantization
        )
        for axes in ([1, 2], [3])
    ]


def reducers(reductions: Reductions) -> list[tuple[tuple[str, ...], Build]]:
    return [
        (NUMBERS, reduce("MEAN", reductions)),
        (NUMBERS, reduce("SUM", reductions)),
        (ALL_TYPES, reduce("REDUCE_MAX", reductions)),
        (ALL_TYPES, reduce("REDUCE_MIN", reductions)),
        (FLOAT + INT8, reduce("REDUCE_PROD", reductions)),
        (BOOL, reduce("REDUCE_ANY", reductions)),
        (BOOL, reduce("REDUCE_ALL", reductions)),
    ]


def with_ties(g: Graph, shape: Shape) -> Tensor:
    if g.dtype == "bool":
        return g.shared(*shape)
    return g.shared(*shape, between=(-9, 9), multiple_of=1)


def arg_extremes(shape: Shape, *axes: int) -> Build:
    def build(g: Graph) -> list[Tensor]:
        return [
            g.apply(
                name,
                [with_ties(g, shape), g.literal([axis], dtype)],
                options(table, outputType=type_code(dtype)),
                dtype=dtype,
            )
            for name, table in (("ARG_MAX", "ArgMaxOptions"), ("ARG_MIN", "ArgMinOptions"))
            for position, axis in enumerate(axes)
            for dtype in [INTEGERS[position % 2]]
        ]

    return build


def top_k(shape: Shape, *counts: int) -> Build:
    return lambda g: [
        result
        for x in (g.shared(*shape), with_ties(g, shape))
        for count in counts
        for result in g.apply_multi("TOPK_V2", [x, count], [None, "int32"])
    ]


def l2_normalize(*shapes: Shape) -> Build:
    return lambda g: [
        g.apply("L2_NORMALIZATION", [g.shared(*shape)], options("L2NormOptions"))
        for shape in shapes
    ]


def l2_normalize_near_zero(g: Graph) -> Tensor:
    """Most rows are all zero, which only the floor under the norm keeps finite."""
    x = g.input(1, 67, 2, between=(-0.6, 0.6), multiple_of=1)
    return g.apply("L2_NORMALIZATION", [x], options("L2NormOptions"))


def log_softmax(*shapes: Shape) -> Build:
    return lambda g: [g.unary("LOG_SOFTMAX", g.shared(*shape)) for shape in shapes]


def softmax(*shapes: Shape) -> Build:
    return lambda g: [g.softmax(g.shared(*shape), beta) for shape in shapes for beta in (1.0, 0.4)]


def spectra(*transforms: tuple[Shape, list[int]]) -> Build:
    """Complex tensors cannot be served, so each transform ends in its parts."""

    def build(g: Graph) -> list[Tensor]:
        results = [
            g.apply("RFFT2D", [g.input(*shape), lengths], dtype="complex64")
            for shape, lengths in transforms
        ]
        names = ("COMPLEX_ABS", "REAL", "IMAG")
        return [g.apply(name, [x], dtype="float32") for x in results for name in names]

    return build


def spectrogram(g: Graph) -> Tensor:
    """A short-time Fourier transform, as the converter writes it."""
    hops = g.reshape(g.input(1, 960, between=(-1, 1)), [1, 12, 80])
    windows = [[start + offset for offset in range(5)] for start in range(0, 8, 2)]
    frames = g.reshape(
        g.apply("GATHER", [hops, windows], options("GatherOptions", axis=1)), [1, 4, 400]
    )
    padded = g.apply("PAD", [g.mul(frames, g.constant(400)), [[0, 0], [0, 0], [0, 112]]])
    spectrum = g.apply(
        "RFFT2D", [g.apply("EXPAND_DIMS", [padded, -2]), [1, 512]], dtype="complex64"
    )
    return g.apply("COMPLEX_ABS", [g.reshape(spectrum, [1, 4, 257])], dtype="float32")


def squeezed_spectrum(g: Graph) -> Tensor:
    spectrum = g.apply("RFFT2D", [g.input(1, 3, 1, 64), [1, 64]], dtype="complex64")
    return g.apply("COMPLEX_ABS", [g.squeeze(spectrum, [-2])], dtype="float32")


CASES: list[Case] = [
    *per_type(
        "reduce",
        *reducers(BATCHED),
        (FLOAT + INT8 + INTEGERS, signed_products),
        (BYTES, mean_at_same_scale),
        (FLOAT + BYTES + INT32 + BOOL, arg_extremes(IMAGE, -1, 1, 2, 3)),
        (NUMBERS, top_k((1, 3, 67), 1, 5, 67)),
        (FLOAT + BYTES, l2_normalize(IMAGE, (1, 67))),
        (FLOAT + BYTES, l2_normalize_near_zero),
        (FLOAT + BYTES, log_softmax(IMAGE, (1, 1001))),
        (BYTES, softmax(IMAGE, (1, 1001))),
    ),
    *per_type(
        "reduce_ranks",
        *reducers(OTHER),
        (FLOAT + BYTES + INT32 + BOOL, arg_extremes((3, 4, 13), 0, -2)),
        (FLOAT + BYTES + INT32 + BOOL, arg_extremes((1027,), 0)),
        (FLOAT + BYTES + INTEGERS, top_k((1027,), 10)),
        (FLOAT + BYTES, l2_normalize((67,), (3, 4, 13))),
        (FLOAT + BYTES, log_softmax((3, 4, 13), (67,))),
        (BYTES, softmax((3, 4, 13), (5, 1))),
    ),
    Case(
        "rfft_rows",
        spectra(((1, 3, 1, 512), [1, 512]), ((1, 1, 400), [1, 512]), ((1, 1, 2), [1, 2])),
    ),
    Case(
        "rfft_planes", spectra(((8, 16), [8, 16]), ((2, 3, 5, 13), [8, 16]), ((3, 7, 19), [4, 8]))
    ),
    Case("rfft_spectrogram", lambda g: [spectrogram(g), squeezed_spectrum(g)]),
]
