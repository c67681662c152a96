"""Transformer blocks, spelled as PyTorch's exporter writes them."""

import numpy as np
from onnx_builder import OnnxBuilder


def encoder(is_recent, heads=3, depth=32):
    """Takes tokens [n,length,heads*depth] and a mask [n,length] to add to the scores.

    A recent export has LayerNormalization, and the factors and NaN guard of fused attention.
    """
    b = OnnxBuilder(17 if is_recent else 13)
    width = heads * depth
    x, mask = b.input("n", "length", width), b.input("n", "length")

    def dense(x, inputs, outputs):
        return b.Add(b.MatMul(x, b.weights(outputs, inputs).T), b.weights(outputs))

    def reshape(x, like, *tail):
        return b.Reshape(x, b.Concat(b.size(like, 0), b.size(like, 1), np.array(tail), axis=0))

    def split(order):
        projected = dense(x, width, width)
        return b.Transpose(reshape(projected, projected, heads, depth), perm=order)

    def norm(x):
        if is_recent:
            return b.LayerNormalization(x, b.weights(width), b.weights(width))
        centred = b.Sub(x, b.ReduceMean(x, axes=[-1]))
        deviation = b.Sqrt(b.Add(b.ReduceMean(b.Pow(centred, 2.0), axes=[-1]), 1e-12))
        return b.Add(b.Mul(b.Div(centred, deviation), b.weights(width)), b.weights(width))

    q, k, v = split([0, 2, 1, 3]), split([0, 2, 3, 1]), split([0, 2, 1, 3])
    if is_recent:
        scores = b.MatMul(b.Mul(q, depth**-0.25), b.Mul(k, depth**-0.25))
    else:
        scores = b.Div(b.MatMul(q, k), depth**0.5)
    weights = b.Softmax(b.Add(scores, b.Unsqueeze(mask, [1, 2])), axis=-1)
    if is_recent:
        weights = b.Where(b.IsNaN(weights), 0.0, weights)
    joined = b.Transpose(b.MatMul(weights, v), perm=[0, 2, 1, 3])
    attended = norm(b.Add(dense(reshape(joined, joined, width), width, width), x))
    inner = dense(attended, width, 2 * width)
    inner = b.Mul(b.Mul(inner, b.Add(b.Erf(b.Div(inner, 2**0.5)), 1.0)), 0.5)
    return b.finish(norm(b.Add(dense(inner, 2 * width, width), attended)))
