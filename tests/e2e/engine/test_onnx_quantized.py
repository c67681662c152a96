"""Dynamic int8 and 4-bit weights, as ONNX Runtime's tools write them, against ONNX Runtime."""

import json
import re

import numpy as np
import onnx
import pytest
from encoders import encoder
from harness import Daemon, run
from onnx.reference import ReferenceEvaluator
from onnx_builder import OnnxBuilder, assert_close, onnx_runtime
from onnxruntime import quantization

pytestmark = pytest.mark.many_kernels

RNG = np.random.default_rng(0)
TOKENS = ("n", "s", 80)


def normal(*shape):
    """Each row of the batch has a range of its own."""
    gains = np.arange(1, shape[0] + 1).reshape(-1, *[1] * (len(shape) - 1))
    return np.float32(RNG.normal(0.3, size=shape) * gains)


def levels(*shape, dtype=np.uint8):
    return RNG.integers(256, size=shape).astype(dtype)


def steps_of(path, *flags):
    report = json.loads(run("inferry", "inspect", path, "--json", *flags).stdout)
    return [step["operator"] for step in report["steps"] if step["runs_on"] == "device"]


def dense_layers(b):
    x = b.input(*TOKENS)
    first = b.Gelu(b.Add(b.MatMul(x, b.weights(52, 80).T), b.weights(52)))
    return first, b.Add(b.MatMul(x, b.weights(80, 80).T), x)


def convolutions(b):
    x = b.input("n", 12, "s", 9)
    return [
        b.Relu(
            b.Conv(x, b.weights(20, 12, 3, 3), b.weights(20), pads=[1, 0, 2, 1], strides=[2, 1])
        ),
        b.Conv(x, b.weights(6, 6, 1, 2), group=2),
        b.Conv(x, b.weights(12, 1, 3, 3), group=12, pads=[1] * 4),
    ]


def fused_attention(b):
    weights = b.weights(96, 80).T, b.weights(96)
    return [b.microsoft("Attention", b.input(*TOKENS), *weights, num_heads=2, unidirectional=1)]


# Without VNNI, ONNX Runtime's sums saturate on signed weights of the full range.
SIGNED = {"weight_type": quantization.QuantType.QInt8, "reduce_range": True}
UNSIGNED = {"weight_type": quantization.QuantType.QUInt8}


@pytest.mark.parametrize(
    ("build", "options", "operator", "count"),
    [
        (dense_layers, SIGNED, "DenseInt8", 2),
        (dense_layers, SIGNED | {"per_channel": True}, "DenseInt8", 2),
        (dense_layers, UNSIGNED, "DenseInt8", 2),
        (convolutions, UNSIGNED, "ConvInt8", 2),  # A depthwise layer computes in floats.
        (fused_attention, SIGNED, "DenseInt8", 1),
    ],
)
def test_each_row_gets_what_onnx_runtime_gives_it_alone(tmp_path, build, options, operator, count):
    b, path = OnnxBuilder(20), tmp_path / "m.onnx"
    model = b.finish(*build(b))
    for output in model.graph.output:
        output.type.tensor_type.elem_type = onnx.TensorProto.FLOAT
    quantization.quantize_dynamic(model, path, **options)
    assert steps_of(path).count(operator) == count
    reference = onnx_runtime(path)
    with Daemon(path) as server:
        for length in (1, 23):
            x = normal(3, 12, length, 9) if build is convolutions else normal(3, length, 80)
            x[2] = 0
            alone = [reference(row[None]) for row in x]
            assert_close(server.infer("m", x), map(np.concatenate, zip(*alone, strict=True)))


def block_product(b, x, bits, block, zero_points=None, rows=37, depth=80):
    blocks = -(-depth // block)
    given = {
        None: None,
        "packed": levels(rows * -(-blocks * bits // 8)),
        "floats": np.float32(levels(rows * blocks)) % 2**bits,
    }
    scales = b.weights(rows * blocks) / 2**bits
    inputs = x, levels(rows, blocks, block * bits // 8), scales, given[zero_points], None
    options = {"K": depth, "N": rows, "bits": bits, "block_size": block}
    return b.microsoft("MatMulNBits", *inputs, b.weights(rows), **options)


def test_products_with_integer_weights(tmp_path):
    b = OnnxBuilder()
    x = b.input(*TOKENS)
    weights = levels(80, 19), np.abs(b.weights(19)) / 999, levels(19)
    rounded, scale, zero = b.DynamicQuantizeLinear(x, outputs=3)
    model = b.finish(
        b.microsoft("DynamicQuantizeMatMul", x, *weights, b.weights(19)),
        b.microsoft("MatMulIntegerToFloat", rounded, weights[0], scale, weights[1], zero),
        *(block_product(b, x, bits, 32, zeros) for bits in (2, 4, 8) for zeros in (None, "packed")),
        block_product(b, x, 4, 16, "floats"),
        b.Relu(block_product(b, x, 4, 128, rows=130)),
    )
    onnx.save(model, tmp_path / "m.onnx")
    with Daemon(tmp_path) as server:
        for length in (1, 70):
            x = normal(1, length, 80)
            assert_close(server.infer("m", x), onnx_runtime(model)(x))


def test_the_operator_form_is_within_one_step(tmp_path):
    b = OnnxBuilder()
    x, y = ((b.input(2, 4, 6, 6, dtype=np.uint8), scale, np.uint8(120)) for scale in (0.02, 0.03))
    steps, flat = (0.04, np.uint8(100)), (b.Flatten(x[0]), *x[1:])
    weights = levels(5, 144), np.abs(b.weights(5)) / 2000, levels(5)
    model = b.finish(
        *(b.microsoft(f"QLinear{name}", *x, *y, *steps) for name in ("Add", "Mul")),
        b.QLinearMatMul(
            *x, levels(2, 4, 6, 3), np.abs(b.weights(2, 4, 1, 3)) / 99, levels(2, 4, 1, 3), *steps
        ),
        b.microsoft("QLinearSigmoid", *x, *steps),
        b.microsoft("QLinearLeakyRelu", *x, *steps, alpha=0.2),
        b.microsoft("QLinearSoftmax", *x, 1 / 256, np.uint8(0), axis=1, opset=17),
        b.microsoft("QLinearAveragePool", *x, *steps, kernel_shape=[2, 3], pads=[1, 0, 0, 1]),
        b.microsoft("QLinearGlobalAveragePool", *x, *steps, channels_last=1),
        b.microsoft("QLinearConcat", *steps, *x, *y, axis=1),
        b.microsoft("QLinearWhere", levels(6) > 127, *x, *y, *steps),
        b.microsoft(
            "QGemm", *flat, *weights, np.int32(levels(5)) * 99, *steps, transB=1, alpha=0.5
        ),
    )
    onnx.save(model, tmp_path / "m.onnx")
    inputs = levels(2, 4, 6, 6), levels(2, 4, 6, 6)
    with Daemon(tmp_path) as server:
        pairs = zip(server.infer("m", *inputs), onnx_runtime(model)(*inputs), strict=True)
    for port, (actual, expected) in zip(model.graph.output, pairs, strict=True):
        np.testing.assert_allclose(np.int32(actual), expected, atol=1, err_msg=port.name)


def test_integer_sums_are_exact_beyond_24_bits(tmp_path):
    b = OnnxBuilder()
    x = b.input(1, 2000, 3, 3, dtype=np.uint8)
    model = b.finish(
        b.ConvInteger(x, levels(2, 2000, 2, 2) | 128, np.uint8(3), pads=[1, 0, 0, 1]),
        b.MatMulInteger(b.Flatten(x), levels(18000, 5, dtype=np.int8), np.uint8(9), np.int8(-99)),
    )
    onnx.save(model, tmp_path / "m.onnx")
    x = levels(1, 2000, 3, 3)
    expected = ReferenceEvaluator(model).run(None, {"input0": x})
    assert min(np.abs(sums).max() for sums in expected) > 2**24
    with Daemon(tmp_path) as server:
        assert_close(server.infer("m", x), expected)


def test_four_bit_weights_stay_packed(tmp_path):
    b = OnnxBuilder()
    model = b.finish(block_product(b, b.input(1, 2048), 4, 128, rows=2048, depth=2048))
    onnx.save(model, tmp_path / "m.onnx")
    with Daemon(tmp_path, "--family", "wide") as server:
        server.infer("m", normal(1, 2048))
        assert server.metric("inferry_device_memory_bytes") < 2048 * 2048


def test_precision_int8_quantizes_a_float_model_s_dense_layers(tmp_path):
    model, path = encoder(True), tmp_path / "m.onnx"
    onnx.save(model, path)
    assert steps_of(path, "--precision", "int8").count("DenseInt8") == 4
    inputs = normal(2, 30, 96), np.zeros((2, 30), np.float32)
    with Daemon(path, "--precision", "int8") as server:
        (rounded,) = server.infer("m", *inputs)
    (exact,) = onnx_runtime(model)(*inputs)
    assert 1e-4 < np.linalg.norm(rounded - exact) / np.linalg.norm(exact) < 0.02


def with_blocks(b, *extra, **changes):
    options = {"K": 32, "N": 2, "bits": 4, "block_size": 32} | changes
    inputs = b.input(1, 32), levels(2, 1, 16), b.weights(2), *extra
    return b.microsoft("MatMulNBits", *inputs, **options)


@pytest.mark.parametrize(
    ("build", "message"),
    [
        (lambda b: with_blocks(b, bits=3), "bits is 3"),
        (lambda b: with_blocks(b, block_size=24), "block_size is 24"),
        (lambda b: with_blocks(b, N=3), "B has shape .* needs 48"),
        (lambda b: with_blocks(b, [7.5, 8]), "a zero point is 7.5"),
        (lambda b: with_blocks(b, None, np.zeros(32, np.int32)), "g_idx"),
        (lambda b: b.MatMulInteger(b.input(1, 2), levels(2, 2)), "must be INT8 or UINT8"),
    ],
)
def test_is_refused_with_the_cause(tmp_path, build, message):
    b = OnnxBuilder()
    onnx.save(b.finish(build(b)), tmp_path / "m.onnx")
    result = run("inferry", "inspect", tmp_path / "m.onnx")
    assert result.returncode == 1
    assert re.search(message, result.stderr), result.stderr
