"""Networks of any depth, on small pictures. Each gives a file's bytes."""

import numpy as np
from onnx_builder import OnnxBuilder
from tflite_writer import ModelWriter, options, padding_code

CHANNELS = 8
SIDE = 12


def stack(form, operators, x, layers, count):
    """`layers` has the format's functions, and `count` tells how many operators there are."""
    conv, negate, add, pad, join, half = layers
    skips = []
    while count() < operators:
        if form == "branches":
            inner = negate(conv(pad(half(x)), padded=False))
            x = add(x, conv(join(inner, conv(half(x)))))
        elif form == "chain" or count() < operators // 2:
            x = negate(conv(x))
            skips.append(x)
        else:  # With "skips", every early result waits for a late layer.
            x = negate(add(x, skips.pop() if skips else x))
    return x


def weights(rng, depth):
    """As [O,H,W,C]. Each layer changes its input a little, so that all show in the output."""
    values = rng.normal(size=(CHANNELS, 3, 3, depth)) / np.sqrt(9 * depth)
    if depth == CHANNELS:
        values = 0.01 * values + np.pad(np.eye(depth)[:, None, None], [[0], [1], [1], [0]])
    return values * (0.01 if depth > CHANNELS else 1), 0.01 * rng.normal(size=CHANNELS)


def deep_onnx(form, operators):
    """Its height and width are open."""
    b = OnnxBuilder()
    channels = {}

    def made(x, count):
        channels[x] = count
        return x

    def conv(x, padded=True):
        filters, bias = weights(b.rng, channels.get(x, CHANNELS))
        return b.Conv(x, filters.transpose(0, 3, 1, 2), bias, pads=[int(padded)] * 4)

    layers = (
        conv,
        b.Neg,
        b.Add,
        lambda x: made(b.Pad(x, [0, 0, 1, 1] * 2), channels[x]),
        lambda *parts: made(b.Concat(*parts, axis=1), 2 * CHANNELS),
        lambda x: made(b.Slice(x, [0], [CHANNELS // 2], [1]), CHANNELS // 2),
    )
    x = stack(form, operators, b.input("n", CHANNELS, "h", "w"), layers, b.graph.node.__len__)
    return b.finish(x).SerializeToString()


def deep_tflite(form, operators):
    rng = np.random.default_rng(0)
    writer = ModelWriter("deep")
    results = []

    def apply(name, operands, table=None, side=SIDE, channels=CHANNELS):
        results.append(writer.operator(name, operands, (1, side, side, channels), table))
        return results[-1]

    def conv(x, padded=True):
        padding = padding_code("SAME" if padded else "VALID")
        table = options("Conv2DOptions", padding=padding, strideH=1, strideW=1)
        return apply("CONV_2D", [x, *weights(rng, x.shape[3])], table)

    margins = np.array([[0, 0], [1, 1], [1, 1], [0, 0]])
    box = [np.zeros(4, int), np.array([1, SIDE, SIDE, CHANNELS // 2])]
    by_channel = options("ConcatenationOptions", axis=3)
    layers = (
        conv,
        lambda x: apply("NEG", [x]),
        lambda *terms: apply("ADD", terms),
        lambda x: apply("PAD", [x, margins], side=SIDE + 2, channels=x.shape[3]),
        lambda *parts: apply("CONCATENATION", parts, by_channel, channels=2 * CHANNELS),
        lambda x: apply("SLICE", [x, *box], channels=CHANNELS // 2),
    )
    x = writer.input("x", (1, SIDE, SIDE, CHANNELS))
    writer.output(stack(form, operators, x, layers, results.__len__), "y")
    return writer.to_bytes()
