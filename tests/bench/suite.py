"""The models that runtimes.py times, and the golden outputs that are checked before timing."""

import json
import sys
from dataclasses import dataclass, replace
from itertools import chain
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image
from transformer_models import EXPORTS, SOURCES, export

ROOT = Path(__file__).resolve().parents[2]
SHARED = ROOT.parent / "shared"
RESNET = ROOT / "build/bench/resnet18.onnx"

sys.path.append(str(SHARED / "tools"))  # For agreement.py.

Arrays = list[np.ndarray]
Shape = tuple[int, ...]

# The goldens' usual tolerances, for models that have no goldens.
FLOAT_TOLERANCE = 2e-4
QUANTIZED_TOLERANCE = 0.06


@dataclass(frozen=True)
class Model:
    path: Path
    shape: Shape | None = None  # Of each input, if they have dynamic axes.
    # The input image when no golden has this shape, and the float range its pixels map to.
    photo: str = "parrot.jpg"
    span: tuple[float, float] = (-1, 1)
    inputs: int = 1
    original: Path | None = None  # The float file that this one was quantized from.

    @property
    def name(self) -> str:
        return self.path.stem + ("@" + "x".join(map(str, self.shape)) if self.shape else "")


SUITE = [
    Model(SHARED / "models/ssd_mobilenet_v1_coco_300_f32.tflite"),
    Model(SHARED / "models/ssd_mobilenet_v1_coco_300_uint8.tflite"),
    Model(SHARED / "models/mobilenet_v2_100_224_f32.tflite"),
    Model(SHARED / "models/mobilenet_v2_100_224_int8.tflite"),
    Model(SHARED / "models/deeplabv3_257_f32.tflite"),
    Model(SHARED / "models/mediapipe_face_detection_short_f16.tflite"),
    Model(
        SHARED / "models/ppocr_v3_det_dbnet_dynamic.onnx",
        (1, 3, 640, 640),
        "page_text.png",
        (-2, 2.4),
    ),
    Model(SHARED / "models/yolox_nano_coco_416.onnx"),
    Model(SHARED / "models/yunet_n_dynamic.onnx", (1, 3, 480, 640), "astronaut.png", (0, 255)),
    Model(RESNET, span=(-2, 2.4)),
]


TRANSFORMERS = [
    Model(EXPORTS / f"{name}.onnx", shape, inputs=len(source.inputs))
    for name, source in SOURCES.items()
    for shape in source.shapes
]
GROUPS = {
    "transformers": [*TRANSFORMERS, Model(EXPORTS / "minilm_litert.tflite")],
    "transformers-int8": [
        replace(model, path=model.path.with_stem(f"{model.path.stem}_int8"), original=model.path)
        for model in TRANSFORMERS
    ],
}


def select(words: list[str]) -> list[Model]:
    """Each word is FILE, FILE@1x3x640x640, a group, or part of the names of some models."""
    models = [] if words else list(SUITE)
    known = [*SUITE, *chain(*GROUPS.values())]
    for word in words:
        file, _, sizes = word.partition("@")
        if Path(file).is_file():
            shape = tuple(map(int, sizes.split("x"))) if sizes else None
            models.append(Model(Path(file).resolve(), shape))
        elif matches := GROUPS.get(word) or [model for model in known if word in model.name]:
            models += matches
        else:
            names = ", ".join([*GROUPS, *(model.name for model in known)])
            raise ValueError(f'"{word}" is neither a file nor part of one of: {names}')
    if not RESNET.exists() and any(model.path == RESNET for model in models):
        import resnet18

        resnet18.write(RESNET)
    for model in models:
        if model.path.parent == EXPORTS:
            export(model.path)
    return models


@dataclass(frozen=True)
class Job:
    """What a runtime needs to load a model. Ports are in the file's order."""

    path: Path
    inputs: dict[str, tuple[Shape, np.dtype]]
    outputs: list[str]

    @classmethod
    def of(cls, model: Model, inspection: dict[str, Any]) -> "Job":
        inputs = {}
        for port in inspection["inputs"]:
            shape = model.shape or tuple(abs(size) for size in port["shape"])
            if not model.shape and -1 in port["shape"][1:]:
                sys.exit(f"{model.path} has dynamic axes; name it like FILE@1x3x640x640")
            dtype = np.dtype(port["datatype"].lower().replace("fp", "float"))
            inputs[port["name"]] = shape, dtype
        return cls(model.path, inputs, [port["name"] for port in inspection["outputs"]])

    def noise(self) -> Arrays:
        """Inputs distributed like `inferry bench`'s, since post-processing time depends on them."""
        random = np.random.default_rng(0)

        def draw(shape: Shape, dtype: np.dtype) -> np.ndarray:
            if dtype.kind == "f":
                return random.random(shape)
            return random.integers(256, size=shape) if dtype.itemsize == 1 else np.ones(shape)

        return [draw(shape, dtype).astype(dtype) for shape, dtype in self.inputs.values()]


def photo(model: Model, shape: Shape, dtype: np.dtype) -> np.ndarray:
    image = Image.open(SHARED / "images" / model.photo).convert("RGB")
    if len(shape) == 4 and shape[1] == 3:
        pixels = np.asarray(image.resize((shape[3], shape[2]))).transpose(2, 0, 1)
    else:
        pixels = np.asarray(image.resize((shape[2], shape[1])) if len(shape) == 4 else image)
    pixels = np.resize(pixels, shape).astype(np.float64)
    if dtype.kind == "f":
        return np.asarray(np.interp(pixels, (0, 255), model.span), dtype)
    return np.asarray(pixels - 128 if dtype == np.int8 else pixels, dtype)


def sample(model: Model, name: str, shape: Shape, dtype: np.dtype) -> np.ndarray:
    """A photo, or for wide integers token numbers, or a mask that hides the last of them."""
    if dtype.kind == "f" or dtype.itemsize == 1:
        return photo(model, shape, dtype)
    if "mask" in name or name == "args_1":
        return np.broadcast_to(np.arange(shape[-1]) < shape[-1] - 3, shape).astype(dtype)
    return np.random.default_rng(0).integers(1000, 5000, shape).astype(dtype)


@dataclass(frozen=True)
class Check:
    cases: list[tuple[Arrays, Arrays]]  # Inputs, and the outputs expected.
    manifest: dict[str, Any]

    def fault(self, answers: list[Arrays]) -> str | None:
        """What is wrong with a runtime's answers to the cases, if anything."""
        from agreement import error

        tolerance = self.manifest["tolerance"]
        for answer, (_, expected) in zip(answers, self.cases, strict=True):
            if not (gap := error(answer, expected, self.manifest)) <= tolerance:
                return f"error {gap:.2g}, tolerance {tolerance:g}"
        return None


def read_goldens(name: str) -> Check:
    def arrays(case: Path, kind: str) -> Arrays:
        count = len(list(case.glob(f"{kind}_*.npy")))
        return [np.load(case / f"{kind}_{i}.npy") for i in range(count)]

    folder = SHARED / "goldens" / name
    cases = [(arrays(case, "input"), arrays(case, "output")) for case in sorted(folder.glob("*/"))]
    return Check(cases, json.loads((folder / "manifest.json").read_text()))


def goldens(model: Model, job: Job, quantized: bool) -> Check:
    """The model's golden cases that have the job's input shapes. There may be none."""
    name = model.path.stem
    if not ((SHARED / "goldens" / name).is_dir() and model.path.parent.samefile(SHARED / "models")):
        return Check([], {"tolerance": QUANTIZED_TOLERANCE if quantized else FLOAT_TOLERANCE})
    check, shapes = read_goldens(name), [shape for shape, _ in job.inputs.values()]
    return Check([c for c in check.cases if [x.shape for x in c[0]] == shapes], check.manifest)
