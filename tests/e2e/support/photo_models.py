"""Small models that show what they were given, or answer in the form of a detector's head."""

import io
import json
import zipfile

import numpy as np
import tflite_writer as tflite
from onnx import helper
from onnx_builder import OnnxBuilder

# Not square, so that swapped axes show.
HEAD_SIZE = WIDTH, HEIGHT = 160, 128
ANCHORS = sum(WIDTH * HEIGHT // stride**2 for stride in (8, 16, 32))
POOLED = 3 * WIDTH * HEIGHT // 32**2

NAMES = ["person", "potter's wheel", "a 5\" nail, 'bent'", "back\\slash: {x}", "Kühe 牛 🐄\xa0a"]


def with_properties(model, properties):
    helper.set_model_props(model, {key: str(value) for key, value in properties.items()})
    return model.SerializeToString()


def mirror(*shape, dtype=np.float32, operator="Identity", properties=None, **attributes):
    b = OnnxBuilder()
    output = getattr(b, operator)(b.input(*shape, dtype=dtype), **attributes)
    return with_properties(b.finish(output), properties or {})


COLOUR = mirror(1, "h", "w", 3)
PLANES = mirror(1, 3, "h", "w")
GREY = mirror(1, 1, "h", "w")
ROW = mirror(1, 1, "h", "w", operator="Flatten")


def quantized_mirror(dtype, scale, zero_point):
    writer, shape = tflite.ModelWriter(), [1, 24, 32, 3]
    quantization = tflite.Quantization((scale,), (zero_point,))
    inputs = [writer.input("image", shape, dtype, quantization), np.int32(shape)]
    output = writer.operator("RESHAPE", inputs, shape, dtype=dtype, quantization=quantization)
    writer.output(output, "same")
    return writer.to_bytes()


def export_properties(**changes):
    """What Ultralytics' exporter records."""
    return {
        "description": "Ultralytics YOLO11n model trained on things.yaml",
        "author": "Ultralytics",
        "version": "8.3.0",
        "stride": 32,
        "task": "detect",
        "batch": 1,
        "imgsz": [HEIGHT, WIDTH],
        "names": dict(enumerate(NAMES)),
        "args": {"batch": 1, "half": False, "opset": None, "nms": False},
        "channels": 3,
        **changes,
    }


def head_weights(values, sway):
    weights = np.random.default_rng(1).normal(size=(POOLED, *values.shape)) * sway / POOLED**0.5
    return np.float32(weights.reshape(POOLED, -1)), np.float32(values.ravel())


def onnx_head(values, sway=0, properties=None, last=None):
    """Answers `values`, each moved by about `sway` times what every part of the input holds.

    `last` adds operators after that.
    """
    b = OnnxBuilder()
    pooled = b.AveragePool(b.input(1, 3, HEIGHT, WIDTH), kernel_shape=[32, 32], strides=[32, 32])
    flat = b.Gemm(b.Flatten(pooled), *head_weights(values, sway))
    output = b.Reshape(flat, [1, *values.shape])
    return with_properties(b.finish(last(b, output) if last else output), properties or {})


def probabilities(values, *more):
    """Its graph shows that its outputs lie from 0 to 1."""
    return onnx_head(values, *more, last=lambda b, x: b.Clip(x, 0.0, 1.0))


def tflite_head(values, sway, properties, member="metadata.json", dump=json.dumps):
    writer = tflite.ModelWriter()
    window = {"strideW": 32, "strideH": 32, "filterWidth": 32, "filterHeight": 32}
    pooled = writer.operator(
        "AVERAGE_POOL_2D",
        [writer.input("images", [1, HEIGHT, WIDTH, 3])],
        [1, HEIGHT // 32, WIDTH // 32, 3],
        tflite.options("Pool2DOptions", **window),
    )
    weights, bias = head_weights(values, sway)
    options = tflite.options("FullyConnectedOptions")
    flat = writer.operator("FULLY_CONNECTED", [pooled, weights.T, bias], [1, values.size], options)
    shape = [1, *values.shape]
    writer.output(writer.operator("RESHAPE", [flat, np.int32(shape)], shape), "Identity")
    file = io.BytesIO(writer.to_bytes())
    with zipfile.ZipFile(file, "a", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr(member, dump(properties))
    return file.getvalue()


def candidates(count):
    """Rows of centre, size and class scores, and their sway.

    Sixty stand out, in twenty crowds that overlap within and across classes. Some pass the edges.
    """
    rng = np.random.default_rng(2)
    rows = np.tile([WIDTH / 2, HEIGHT / 2, 20, 20] + [0.05] * len(NAMES), (count, 1))
    crowds = np.hstack([rng.uniform((8, 24), (152, 104), (20, 2)), rng.uniform(20, 60, (20, 2))])
    chosen = rng.choice(count, 60, replace=False)
    rows[chosen, :4] = np.repeat(crowds, 3, axis=0) + rng.uniform(-7, 7, (60, 4))
    classes = (np.arange(60) // 3 + (rng.random(60) < 0.2)) % len(NAMES)
    rows[chosen, 4 + classes] = rng.permutation(np.linspace(0.25, 0.92, 60))
    return rows, np.array([2] * 4 + [0.02] * len(NAMES))


def detector(**changes):
    """An export in the usual form, which needs no settings."""
    rows, sway = candidates(ANCHORS)
    return onnx_head(rows.T, sway[:, None], export_properties(**changes))
