"""Attention under masks that are computed from token positions, as Hugging Face's exports have."""

import numpy as np
from onnx import TensorProto
from onnx_builder import OnnxBuilder

LOWEST = np.finfo(np.float32).min
WORDS, WIDTH, HEADS, DEPTH = 50, 64, 4, 16

# Which keys a query sees, from the positions of both and the padding mask.
VISIBILITY = {
    "padding": lambda b, query, key, kept: b.And(kept, b.GreaterOrEqual(query, 0)),
    "causal": lambda b, query, key, kept: b.And(b.LessOrEqual(key, query), kept),
    "window": lambda b, query, key, kept: b.And(
        b.Not(b.Less(query, key)), b.And(kept, b.Greater(key, b.Sub(query, 5)))
    ),
    "ahead": lambda b, query, key, kept: b.And(b.Less(query, key), kept),
    # Bounds cannot describe this one.
    "striped": lambda b, query, key, kept: b.And(b.Equal(b.Mod(b.Add(query, key), 2), 0), kept),
}


def decoder(visibility, fill=LOWEST, group=1, on_scores=False, by_row_number=False):
    """Takes token numbers and a mask of ones and zeros, both [n,length]."""
    b = OnnxBuilder(18)
    tokens, mask = (b.input("n", "length", dtype=np.int64) for _ in range(2))
    x = b.Gather(b.weights(WORDS, WIDTH) * 8, tokens)
    batch, length = b.size(tokens, 0), b.size(tokens, 1)

    def shape(*parts):
        return b.Concat(*(p if isinstance(p, str) else [p] for p in parts), axis=0)

    def heads(count):
        projected = b.MatMul(x, b.weights(count * DEPTH, WIDTH).T)
        split = b.Transpose(
            b.Reshape(projected, shape(batch, length, -1, DEPTH)), perm=[0, 2, 1, 3]
        )
        if count == HEADS:
            return split
        repeated = b.Expand(b.Unsqueeze(split, [2]), shape(batch, count, group, length, DEPTH))
        return b.Reshape(repeated, shape(batch, HEADS, length, DEPTH))

    positions = b.Range(0, b.Squeeze(length, [0]), 1)
    query, key = b.Unsqueeze(positions, [0, 1, 3]), b.Unsqueeze(positions, [0, 1, 2])
    kept = b.Unsqueeze(b.Cast(mask, to=TensorProto.BOOL), [1, 2])
    if by_row_number:
        rows = b.Unsqueeze(b.Range(0, b.Squeeze(batch, [0]), 1), [1, 2, 3])
        kept = b.Gather(b.Reshape(kept, [-1]), b.Add(key, b.Mul(rows, length)))
    seen = b.Expand(VISIBILITY[visibility](b, query, key, kept), shape(batch, 1, length, length))
    keys = b.Transpose(heads(HEADS // group), perm=[0, 1, 3, 2])
    scores = b.Mul(b.MatMul(heads(HEADS), keys), DEPTH**-0.5)
    scores = b.Where(seen, scores, fill) if on_scores else b.Add(scores, b.Where(seen, 0.0, fill))
    weights = b.Softmax(scores, axis=-1)
    if np.isinf(fill):
        weights = b.Where(b.IsNaN(weights), 0.0, weights)
    joined = b.Transpose(b.MatMul(weights, heads(HEADS // group)), perm=[0, 2, 1, 3])
    attended = b.MatMul(b.Reshape(joined, shape(batch, length, -1)), b.weights(WIDTH, WIDTH).T)
    return b.finish(b.LayerNormalization(b.Add(attended, x), b.weights(WIDTH), b.weights(WIDTH)))


def sentences(rows, length):
    """The second row is padded at its end, the third at its start, and a fourth is all padding."""
    mask = np.ones((4, length), np.int64)
    mask[1, length // 2 + 1 :] = mask[2, : length // 2] = mask[3] = 0
    return np.random.default_rng(length).integers(WORDS, size=(rows, length)), mask[:rows]
