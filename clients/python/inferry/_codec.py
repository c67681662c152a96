"""Between the protocol's messages and the package's types."""

import base64
import json
import math
import operator
import struct
from collections.abc import Mapping, Sequence

import numpy as np

from ._wire import Json, Reply
from .errors import InvalidArgumentError
from .results import Box, Detection, Detections, ModelMetadata, Outputs
from .tensors import TYPE_NAMES, Array, TensorSpec, dtype_of

# A BYTES element has a length prefix.
_LENGTH = struct.Struct("<I")


def encode_parameters(min_confidence: float | None = None, **counts: int | None) -> Json:
    """Those that are given, as plain numbers. The daemon checks their ranges."""
    parameters: Json = {}
    if min_confidence is not None:
        parameters["min_confidence"] = float(min_confidence)
        if not math.isfinite(parameters["min_confidence"]):
            raise InvalidArgumentError(f"min_confidence is {min_confidence}; it is from 0 to 1")
    return parameters | {key: operator.index(n) for key, n in counts.items() if n is not None}


def encode_arrays(arrays: Mapping[str, Array]) -> tuple[list[Json], list[memoryview]]:
    if any(array.dtype == object for array in arrays.values()):
        raise InvalidArgumentError("the model takes BYTES; call embed, rerank or detect")
    inputs = [
        {"name": name, "datatype": TYPE_NAMES[array.dtype], "shape": array.shape}
        for name, array in arrays.items()
    ]
    return inputs, [array.reshape(-1).view(np.uint8).data for array in arrays.values()]


def encode_photo(photo: bytes) -> tuple[list[Json], list[memoryview]]:
    inputs = [{"name": "photo", "datatype": "BYTES", "shape": [1]}]
    return inputs, [memoryview(_LENGTH.pack(len(photo)) + photo)]


def encode_texts(**lists: Sequence[str]) -> tuple[list[Json], list[memoryview]]:
    inputs: list[Json] = []
    tensors = []
    for name, texts in lists.items():
        if not all(isinstance(text, str) for text in texts):
            raise InvalidArgumentError("each text must be a string")
        inputs.append({"name": name, "datatype": "BYTES", "shape": [len(texts)]})
        encoded = (text.encode(errors="replace") for text in texts)
        tensors.append(memoryview(b"".join(_LENGTH.pack(len(each)) + each for each in encoded)))
    return inputs, tensors


def decode_metadata(reply: Reply) -> ModelMetadata:
    message = reply.message
    return ModelMetadata(
        message["name"],
        tuple(message["versions"]),
        message["platform"],
        tuple(map(_spec, message["inputs"])),
        tuple(map(_spec, message["outputs"])),
    )


def decode_outputs(reply: Reply) -> Outputs:
    specs = map(_spec, reply.message["outputs"])
    # Copy, so that the arrays are aligned and writable.
    arrays = {
        spec.name: np.frombuffer(data, spec.dtype).reshape(spec.shape).copy()
        for spec, data in zip(specs, reply.tensors, strict=True)
    }
    return Outputs(arrays, reply.message["model_version"], reply.message.get("parameters", {}))


def decode_detections(reply: Reply) -> Detections:
    answer = json.loads(bytes(reply.tensors[0][_LENGTH.size :]))
    return Detections(
        tuple(map(_detection, answer["predictions"])),
        answer["decoder"],
        answer["width"],
        answer["height"],
        base64.b64decode(answer["mask"]) if "mask" in answer else None,
        reply.message["parameters"],
        answer.get("truncated", False),
    )


def _spec(tensor: Json) -> TensorSpec:
    name, datatype = tensor["name"], tensor["datatype"]
    dtype = np.dtype(object) if datatype == "BYTES" else dtype_of(name, datatype)
    return TensorSpec(name, dtype, tuple(tensor["shape"]))


def _detection(found: Json) -> Detection:
    return Detection(
        found["label"],
        found["confidence"],
        found.get("class"),
        Box(*(found[side] for side in Box._fields)) if "x_min" in found else None,
        tuple((x, y) for x, y in found["corners"]) if "corners" in found else None,
        found.get("area"),
    )
