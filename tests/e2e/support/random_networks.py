"""Seeded networks over open sizes, made of layers that would notice any padding."""

import numpy as np
from onnx_builder import OnnxBuilder
from tflite_writer import ModelWriter, options, padding_code

CHANNELS = 5


def random_onnx(seed):
    """Gives an image and a vector. The least size is 1."""
    b = OnnxBuilder(seed=seed)

    def window():
        kernel = b.rng.integers(2, 5, 2)
        rule = b.rng.choice(["SAME_UPPER", "SAME_LOWER", "NOTSET"])
        pads = {"pads": [*kernel // 2] * 2} if rule == "NOTSET" else {"auto_pad": rule}
        return {"kernel_shape": kernel, "strides": b.rng.integers(1, 3, 2), **pads}

    def conv(x, **settings):
        groups = b.rng.choice([1, CHANNELS])
        weights = b.weights(CHANNELS, CHANNELS // groups, *settings["kernel_shape"])
        return b.Conv(x, weights, b.weights(CHANNELS), group=groups, **settings)

    layers = [
        lambda x: b.Tanh(conv(x, **window())),
        lambda x: b.Add(x, conv(x, kernel_shape=[3, 3], pads=[1] * 4)),
        lambda x: b.MaxPool(x, **window()),
        lambda x: b.AveragePool(x, count_include_pad=b.rng.integers(2), **window()),
        lambda x: b.Mul(x, b.Sigmoid(b.GlobalAveragePool(x))),
        lambda x: b.Resize(x, None, [1.0, 1.0, 1.5, 2.0], mode="linear"),
        lambda x: b.ConvTranspose(x, b.weights(CHANNELS, CHANNELS, 3, 2), strides=[2, 1]),
        lambda x: b.Add(x, b.Softmax(x, axis=b.rng.integers(2, 4))),
        lambda x: b.Pad(x, [0, 0, 1, 0, 0, 0, 2, 1], mode="edge"),
    ]
    x = conv(b.input("n", CHANNELS, "h", "w"), **window())
    for choice in b.rng.integers(len(layers), size=5):
        x = layers[choice](x)
    return b.finish(x, b.ReduceMean(x, axes=[2, 3], keepdims=0))


def random_tflite(seed):
    """Gives an image, which some layers size by computing with its shape."""
    rng = np.random.default_rng(seed)
    writer = ModelWriter("random")
    image = (1, -1, -1, CHANNELS)

    def window(table, **fields):
        stride_y, stride_x = map(int, rng.integers(1, 3, 2))
        same = padding_code("SAME")
        return options(
            table, **{"padding": same, "strideH": stride_y, "strideW": stride_x} | fields
        )

    def integers(name, inputs, count, table=None):
        return writer.operator(name, inputs, (count,), table, dtype="int32")

    def shape_times(x, factors):
        return integers(
            "MUL",
            [integers("SHAPE", [x], 4, options("ShapeOptions", outType=2)), np.array(factors)],
            4,
        )

    def weights():
        return rng.normal(size=(CHANNELS, 3, 2, CHANNELS)) / 5

    def conv(x):
        operands = [x, weights(), rng.normal(size=CHANNELS)]
        return writer.operator("CONV_2D", operands, image, window("Conv2DOptions"))

    def pool(x):
        table = window("Pool2DOptions", filterHeight=3, filterWidth=2)
        return writer.operator("AVERAGE_POOL_2D", [x], image, table)

    def excite(x):
        keep = options("ReducerOptions", keepDims=True)
        mean = writer.operator("MEAN", [x, np.array([1, 2])], (1, 1, 1, CHANNELS), keep)
        return writer.operator("ADD", [x, mean], image)

    def enlarge(x):
        bounds = [np.array([value]) for value in (1, 3, 1)]
        table = options("StridedSliceOptions")
        size = integers("STRIDED_SLICE", [shape_times(x, [1, 2, 3, 1]), *bounds], 2, table)
        table = options("ResizeBilinearOptions", halfPixelCenters=True)
        return writer.operator("RESIZE_BILINEAR", [x, size], image, table)

    def transposed_conv(x):
        table = window("TransposeConvOptions", strideH=2, strideW=2)
        operands = [shape_times(x, [1, 2, 2, 1]), weights(), x]
        return writer.operator("TRANSPOSE_CONV", operands, image, table)

    x = conv(writer.input("x", image))
    for layer in rng.permutation([conv, pool, excite, enlarge, transposed_conv])[:4]:
        x = layer(x)
    writer.output(x, "y")
    return writer.to_bytes()
