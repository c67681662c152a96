"""Attention, rotary embedding and ONNX Runtime's fused layers, in models with open sizes."""

import itertools
from dataclasses import dataclass

import numpy as np
from onnx import TensorProto
from onnx_builder import OnnxBuilder
from onnx_cases import Case

CASES = []
# n rows have s new tokens and p cached ones, or room for r. Another sequence has m tokens.
SIZES = [{"n": 1, "s": 1, "p": 6, "r": 1, "m": 3}, {"n": 3, "s": 19, "p": 2, "r": 22, "m": 5}]
HEADS, SIZE, HIDDEN = 4, 16, 64


@dataclass
class Tensor:
    """Normal noise, or integers from 0 to `most`, which may name a size."""

    shape: tuple
    dtype: type = np.float32
    most: int | str = 1

    def draw(self, rng, sizes):
        shape = [sizes.get(size, size) for size in self.shape]
        if self.dtype == np.float32:
            return np.float32(rng.normal(size=shape))
        return rng.integers(sizes.get(self.most, self.most) + 1, size=shape).astype(self.dtype)


class TypedCase(Case):
    """Its shapes are Tensors."""

    def inputs(self, sizes):
        rng = np.random.default_rng(1)
        return [tensor.draw(rng, sizes) for tensor in self.shapes]


def case(*tensors, opset=17, batched=True, name=None):
    def register(build):
        b = OnnxBuilder(opset)
        outputs = build(b, *(b.input(*tensor.shape, dtype=tensor.dtype) for tensor in tensors))
        CASES.append(TypedCase(name or build.__name__, b.finish(*outputs), tensors, batched))

    return register


TOKENS = Tensor(("n", "s", HIDDEN))
OTHERS = Tensor(("n", "m", HIDDEN))
MASK = Tensor(("n", "s"), np.int32)
POSITIONS = Tensor(("n", "s"), np.int64, 29)


def cache(heads=HEADS):
    return Tensor(("n", heads, "p", SIZE))


def dense(b, x, width=HIDDEN):
    return b.MatMul(x, b.weights(width, HIDDEN).T)


def tables(b, pairs=SIZE // 2):
    angles = b.weights(30, pairs) * 5
    return np.cos(angles), np.sin(angles)


def integers(b, x):
    return b.Cast(x, to=TensorProto.INT32)


def with_first_set(b, mask):
    """A line with no key left has only the rounding of the penalty to go by."""
    return b.Pad(b.Slice(mask, [1], [99], [-1]), [1, 0], np.int32(1), [-1])


def self_attention(b, x, *inputs, width=3 * HIDDEN, **options):
    weights = b.weights(width, HIDDEN).T, b.weights(width)
    return b.microsoft("Attention", x, *weights, *inputs, num_heads=HEADS, **options)


@case(
    TOKENS,
    Tensor(("n",), np.int32, "s"),
    MASK,
    Tensor(("n", "s", "s"), np.int32),
    Tensor(("n", HEADS, "s", "s")),
    opset=18,
)
def fused_attention(b, x, lengths, mask, square, bias):
    masks = [None, b.Max(lengths, np.int32(1)), with_first_set(b, mask), with_first_set(b, square)]
    return [
        *(
            self_attention(b, x, given, unidirectional=causal)
            for given, causal in itertools.product(masks, [0, 1])
        ),
        self_attention(b, x, mask, None, bias, mask_filter_value=-2.0, scale=0.5),
        self_attention(b, x, lengths, mask_filter_value=-2.0, unidirectional=1),
        self_attention(b, x, width=44, qkv_hidden_sizes=[16, 16, 12]),
    ]


@case(TOKENS, Tensor((2, "n", HEADS, "p", SIZE)), batched=False)
def fused_attention_with_a_cache(b, x, past):
    return [
        *self_attention(b, x, None, past, unidirectional=1, outputs=2),
        *self_attention(b, x, None, past, outputs=2),
    ]


@case(TOKENS, OTHERS, Tensor(("n", "m"), np.int32), Tensor(("n", 1, "s", "m")), cache(), cache())
def multi_head_attention(b, x, others, mask, bias, keys, values):
    def attend(*inputs, **options):
        return b.microsoft("MultiHeadAttention", x, *inputs, num_heads=HEADS, **options)

    lengths = b.ReduceSum(mask, [1], keepdims=0)
    return [
        attend(others, dense(b, others, 12), b.weights(2 * HIDDEN + 12)),
        attend(others, others, None, mask, bias, mask_filter_value=-3.0, scale=0.2),
        attend(others, others, None, lengths, mask_filter_value=-3.0),
        attend(keys, values, b.weights(3 * HIDDEN)),
        *attend(dense(b, x), x, None, None, None, keys, values, unidirectional=1, outputs=3),
    ]


def grouped(b, x, *inputs, is_packed=False, **options):
    widths = [2 * HIDDEN] if is_packed else [HIDDEN, HIDDEN // 2, HIDDEN // 2]
    projected = [dense(b, x, width) for width in widths] + [None] * (3 - len(widths))
    options |= {"num_heads": HEADS, "kv_num_heads": HEADS // 2, "outputs": 3}
    return b.microsoft("GroupQueryAttention", *projected, *inputs, **options)


def grouped_forms(b, x, *inputs):
    return [
        *grouped(b, x, *inputs),
        *grouped(b, x, *inputs, is_packed=True, local_window_size=3, scale=0.5),
        *grouped(b, x, *inputs, *tables(b), do_rotary=1, softcap=1.5),
        *grouped(b, x, *inputs, *tables(b), do_rotary=1, rotary_interleaved=1),
    ]


def length(b, x, axis):
    return integers(b, b.Gather(b.Shape(x), axis))


@case(TOKENS, Tensor(("n",), np.int32, "s"))
def grouped_prompts(b, x, lengths):
    last = b.Max(b.Sub(lengths, np.int32(1)), np.int32(0))
    return grouped_forms(b, x, None, None, last, length(b, x, 1))


@case(TOKENS, Tensor(("n",), np.int32, "s"), *[Tensor(("n", 2, "r", SIZE))] * 2)
def grouped_prompts_into_a_cache(b, x, lengths, keys, values):
    last = b.Max(b.Sub(lengths, np.int32(1)), np.int32(0))
    return grouped_forms(b, x, keys, values, last, length(b, x, 1))


@case(Tensor(("n", 1, HIDDEN)), Tensor(("n",), np.int32, "p"), cache(2), cache(2))
def grouped_steps(b, x, last, keys, values):
    return grouped_forms(b, x, keys, values, last, b.Add(length(b, keys, 2), np.int32(1)))


@case(Tensor((1, "s", HIDDEN)), *[Tensor((1, 2, "p", SIZE))] * 2)
def grouped_chunks(b, x, keys, values):
    total = b.Add(length(b, keys, 2), length(b, x, 1))
    return grouped_forms(b, x, keys, values, b.Sub(total, np.int32([1])), total)


@case(TOKENS, OTHERS, Tensor(("n", 1, "s", "m"), np.bool_), Tensor(("n",), np.int64, "m"), opset=24)
def onnx_attention(b, x, others, mask, lengths):
    def attend(*inputs, shared=2, **options):
        keys, values = (dense(b, others, shared * SIZE) for _ in range(2))
        return b.Attention(
            x, keys, values, *inputs, q_num_heads=HEADS, kv_num_heads=shared, **options
        )

    return [
        attend(shared=1),
        attend(mask),
        attend(mask, is_causal=1),
        attend(is_causal=1, softcap=1.5),
        attend(b.Where(mask, 0.0, -np.inf), softcap=1.5),
        attend(None, None, None, lengths),
        attend(None, None, None, lengths, is_causal=1),
    ]


@case(TOKENS, cache(), cache(), opset=23)
def onnx_attention_with_a_cache(b, x, keys, values):
    options = {"q_num_heads": HEADS, "kv_num_heads": HEADS, "is_causal": 1, "outputs": 3}
    return b.Attention(x, dense(b, x), dense(b, x), None, keys, values, **options)


@case(TOKENS, Tensor(("n", HEADS, "s", SIZE)), POSITIONS, opset=23)
def rotary_embeddings(b, x, split, positions):
    outputs = [b.microsoft("RotaryEmbedding", x, [3], *tables(b))]
    for given, interleaved, size in itertools.product([x, split], [0, 1], [SIZE, 4]):
        options = {"interleaved": interleaved, "rotary_embedding_dim": size, "num_heads": HEADS}
        cos, sin = tables(b, size // 2)
        outputs += [
            b.RotaryEmbedding(given, cos, sin, positions, **options),
            b.microsoft("RotaryEmbedding", given, positions, cos, sin, **options),
        ]
    return outputs


def embedding(b, ids, segments=None, *inputs, **options):
    words, places, kinds = (b.weights(rows, HIDDEN) for rows in (50, 30, 2))
    affine = b.weights(HIDDEN), b.weights(HIDDEN)
    given = ids, segments, words, places, kinds if segments else None, *affine, *inputs
    return b.microsoft("EmbedLayerNormalization", *given, **options)


IDS = Tensor(("n", "s"), np.int32, 49)


@case(IDS, MASK, MASK, POSITIONS)
def embeddings(b, ids, segments, mask, positions):
    return [
        *embedding(b, ids, outputs=2),
        *embedding(b, ids, segments, mask, outputs=3, epsilon=0.1, mask_index_type=1),
        *embedding(b, ids, segments, mask, integers(b, positions), outputs=2),
    ]


@case(IDS, MASK, MASK)
def quantized_embeddings(b, ids, segments, mask):
    levels = [
        np.uint8(b.rng.integers(256, size=(*rows, HIDDEN))) for rows in ([50], [30], [2], [], [])
    ]
    steps = *b.rng.uniform(0.001, 0.01, 5), *np.uint8([100, 128, 7, 0, 200])
    return b.microsoft("QEmbedLayerNormalization", ids, segments, *levels, mask, *steps, outputs=2)


@case(TOKENS, TOKENS, opset=14)
def fused_norms(b, x, skip):
    scale, beta, bias = (b.weights(HIDDEN) for _ in range(3))
    full = b.microsoft("SkipLayerNormalization", x, skip, scale, beta, bias, outputs=4)
    simplified = b.microsoft("SkipSimplifiedLayerNormalization", x, skip, scale, bias, outputs=4)
    b.graph.node[-1].output[1] = ""
    return [
        *full[::3],
        *simplified[::3],
        b.microsoft("SkipLayerNormalization", x, skip, scale, epsilon=0.1),
        b.microsoft("SkipSimplifiedLayerNormalization", x, skip, scale, epsilon=0.1),
        b.SimplifiedLayerNormalization(x, scale, axis=-1, epsilon=0.1, stash_type=1),
        b.LayerNormalization(x, scale, beta, axis=-1, epsilon=0.1),
    ]


@case(TOKENS)
def fused_activations(b, x):
    return [
        *(b.microsoft(name, x) for name in ("Gelu", "FastGelu", "QuickGelu")),
        *(b.microsoft(name, x, b.weights(HIDDEN)) for name in ("BiasGelu", "FastGelu")),
        b.microsoft("QuickGelu", x, alpha=1.0),
    ]


@case(Tensor(("n", 5, 5, 5)), Tensor(("n", 5, 5, 5)))
def fused_products(b, x, y):
    return [
        b.microsoft("FusedMatMul", x, other, transA=first, transB=second, alpha=0.5)
        for other, first, second in itertools.product([y, b.weights(5, 5)], [0, 1], [0, 1])
    ]


@case(Tensor((3, 3, 3, 3)), Tensor((3, 3, 3, 3)), batched=False)
def fused_products_across_rows(b, x, y):
    names = "transA", "transB", "transBatchA", "transBatchB"
    return [
        b.microsoft("FusedMatMul", x, y, **dict(zip(names, flags, strict=True)))
        for flags in itertools.product([0, 1], repeat=4)
    ]


@case(TOKENS, Tensor(("n",), np.int32, "s"))
def attention_by_lengths(b, x, lengths):
    projected = [dense(b, x) for _ in range(3)]
    options = {"num_heads": HEADS, "mask_filter_value": -5.0}
    x = b.microsoft("MultiHeadAttention", *projected, b.weights(3 * HIDDEN), lengths, **options)
    return [self_attention(b, x, lengths, mask_filter_value=-5.0, unidirectional=1)]


@case(IDS, MASK, opset=18)
def optimised_encoder(b, ids, mask):
    def add_and_norm(x, skip):
        return b.microsoft("SkipLayerNormalization", x, skip, *b.weights(3, HIDDEN))

    x, _ = embedding(b, ids, outputs=2)
    mask = with_first_set(b, mask)
    for _ in range(2):
        x = add_and_norm(dense(b, self_attention(b, x, mask)), x)
        x = add_and_norm(dense(b, b.microsoft("BiasGelu", dense(b, x), b.weights(HIDDEN))), x)
    return [x]


@case(TOKENS, POSITIONS, opset=23)
def decoder_block(b, x, positions):
    cos, sin = (b.Identity(table) for table in tables(b))
    normed = b.RMSNormalization(x, b.weights(HIDDEN))
    queries, keys = (
        b.RotaryEmbedding(dense(b, normed, heads * SIZE), cos, sin, positions, num_heads=heads)
        for heads in (HEADS, 2)
    )
    values = dense(b, normed, 2 * SIZE)
    return [b.Attention(queries, keys, values, q_num_heads=HEADS, kv_num_heads=2, is_causal=1)]
