"""Small models whose answer tells which one ran, and folders of them in Triton's layout."""

import numpy as np
import onnx
from onnx_builder import OnnxBuilder

ROW = np.float32([[1, 4, 2, 3]])


def adder(amount, shape=("n", 4)):
    """Its input is "input0", and its output "Add0_0"."""
    builder = OnnxBuilder()
    return builder.finish(
        builder.Add(builder.input(*shape), np.float32(amount))
    ).SerializeToString()


def heavy(seed, width=1024, layers=1, transform=lambda weights: weights):
    """It has 4 MiB of weights a layer at the default width."""
    builder = OnnxBuilder(seed=seed)
    x = builder.input("n", width)
    for _ in range(layers):
        x = builder.MatMul(x, transform(builder.weights(width, width)))
    return builder.finish(x).SerializeToString()


def adder_with_external_data(amount):
    """The files "m.onnx", which is the same for any amount, and "weights.bin"."""
    model = onnx.load_from_string(adder([amount] * 4))
    (constant,) = model.graph.initializer
    data = constant.raw_data
    onnx.external_data_helper.set_external_data(constant, "weights.bin")
    constant.ClearField("raw_data")
    return {"m.onnx": model.SerializeToString(), "weights.bin": data}


def write(folder, files):
    for name, contents in files.items():
        path = folder / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(contents.encode() if isinstance(contents, str) else contents)
    return folder


def added(daemon, model, version=""):
    """What the model that answers adds."""
    result = daemon.request(model, ROW, model_version=version)
    (amount,) = set((result.as_numpy("Add0_0") - ROW).flat)
    return amount


def index(daemon):
    models = daemon.client.get_model_repository_index().models
    return {(model.name, model.version): (model.state, model.reason) for model in models}
