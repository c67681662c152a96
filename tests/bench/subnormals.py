#!/usr/bin/env python3
"""Times ONNX models with half of their filters, or their input, scaled into the subnormal range.

Usage: subnormals.py FILE..., with build/venv/bin/python and nothing else running.
"""

import os
import statistics
import sys
from functools import partial
from pathlib import Path

sys.path.append(str(Path(__file__).resolve().parents[2] / "clients/python"))

import inferry
import numpy as np
import onnx
from common import print_header, print_row, spread, times_ms
from onnx import numpy_helper

SCALE = np.float32(1e-39)
ROUNDS = 15
LIBRARY = Path(__file__).resolve().parents[2] / "build/release/lib/libinferry.so"


def with_subnormal_filters(path: str) -> bytes:
    model = onnx.load(path)
    for tensor in model.graph.initializer:
        if len(tensor.dims) == 4 and tensor.data_type == onnx.TensorProto.FLOAT:
            filters = numpy_helper.to_array(tensor).copy()
            filters[::2] *= SCALE
            tensor.CopyFrom(numpy_helper.from_array(filters, tensor.name))
    return bytes(model.SerializeToString())


os.environ.setdefault("INFERRY_LIBRARY", str(LIBRARY))
print_header("Model", "Half of the filters", "The input")
for path in sys.argv[1:]:
    usual, scaled = (
        inferry.Session(model, "cpu") for model in (path, with_subnormal_filters(path))
    )
    image = np.random.default_rng(0).random(np.abs(usual.inputs[0].shape), np.float32)
    cases = [(usual, image), (scaled, image), (usual, image * SCALE)]
    times = np.array(
        [
            [statistics.median(times_ms(partial(s.run, None, x), 10, 3)) for s, x in cases]
            for _ in range(ROUNDS)
        ]
    )
    print_row(Path(path).stem, *(spread(times[:, i] / times[:, 0]) for i in (1, 2)))
