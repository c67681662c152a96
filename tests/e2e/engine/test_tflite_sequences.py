"""TFLite's WHILE and fused LSTM, served, against LiteRT."""

import numpy as np
import pytest
from harness import Daemon, litert, run
from onnx_builder import assert_close
from tflite_writer import ModelWriter, TensorSpec, activation_code, options

RNG = np.random.default_rng(0)


def lstm(is_time_major):
    """The large biases push the cell to its clip within the 30 steps."""
    w, shape = ModelWriter(), (30, 1) if is_time_major else (1, 30)
    weights = [w.constant(RNG.normal(size=(6, n)) / 2) for n in [3] * 4 + [6] * 4]
    biases = [w.constant(RNG.normal(2, size=6)) for _ in range(4)]
    states = [w.variable((1, 6)) for _ in range(2)]
    inputs = w.input("x", (*shape, 3)), *weights, *[None] * 3, *biases, None, None, *states
    settings = {"fusedActivationFunction": activation_code("TANH"), "timeMajor": is_time_major}
    table = options("UnidirectionalSequenceLSTMOptions", cellClip=1.5, **settings)
    w.output(w.operator("UNIDIRECTIONAL_SEQUENCE_LSTM", inputs, (*shape, 6), table), "y")
    return w.to_bytes(), [np.float32(RNG.normal(size=(*shape, 3)))]


def loop(trips):
    """Applies one layer so often. With None, the count is an input."""
    w = ModelWriter()
    specs = [TensorSpec((), "int32"), TensorSpec((1, 4), "float32")]
    test, body = w.subgraph(), w.subgraph()
    (left, _), (count, x) = ([g.input("", s.shape, s.dtype) for s in specs] for g in (test, body))
    zero, one = test.constant(np.array(0)), body.constant(np.array(1))
    test.output(test.operator("GREATER", [left, zero], (), dtype="bool"), "goes_on")
    body.output(
        body.operator("SUB", [count, one], (), options("SubOptions"), dtype="int32"), "count"
    )
    operands = [x, body.constant(RNG.normal(size=(4, 4))), None]
    product = body.operator("FULLY_CONNECTED", operands, (1, 4), options("FullyConnectedOptions"))
    body.output(body.operator("TANH", [product], (1, 4)), "x")
    first = w.input("n", (), "int32") if trips is None else w.constant(np.array(trips))
    table = options("WhileOptions", condSubgraphIndex=1, bodySubgraphIndex=2)
    w.output(w.multi_operator("WHILE", [first, w.input("x", (1, 4))], specs, table)[1], "y")
    return w.to_bytes(), [np.float32(RNG.normal(size=(1, 4)))]


MODELS = {"lstm": lstm(False), "time_major": lstm(True), "loop": loop(4), "no_trips": loop(0)}


@pytest.mark.parametrize("family", ["wide", "grid"])
def test_each_request_matches_a_fresh_litert(tmp_path, family):
    for name, (model, _) in MODELS.items():
        (tmp_path / f"{name}.tflite").write_bytes(model)
    with Daemon(tmp_path, "--family", family) as server:
        for name, (model, inputs) in [*MODELS.items()] * 2:
            assert_close(server.infer(name, *inputs), litert(model, inputs), context=name)


@pytest.mark.parametrize(
    ("trips", "cause"), [(None, "depends on the request"), (2000, "runs over")]
)
def test_a_loop_is_refused_with_the_cause(tmp_path, trips, cause):
    (tmp_path / "m.tflite").write_bytes(loop(trips)[0])
    assert cause in run("inferry", "inspect", tmp_path / "m.tflite").stderr
