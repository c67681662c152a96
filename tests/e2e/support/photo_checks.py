"""Holds a decoder's answer to the same computation in Python."""

import base64
import io

import numpy as np
import photo_oracle as oracle
from ai_edge_litert.interpreter import Interpreter
from harness import Daemon
from photo_client import PLAIN, seen
from photo_models import (
    COLOUR,
)
from photo_oracle import assert_near, box_of, shown
from PIL import Image
from repositories import write


def fitter(folder):
    """Checks the daemon's resizing against Pillow's, and then gives the daemon's pixels.

    A model magnifies a difference of one level, which would leave no tight bound on a decoder.
    """

    def checked(photo, size, mode="stretch"):
        name = f"{mode}_{size[0]}_{size[1]}"
        settings = f"{PLAIN} width: {size[0]}  height: {size[1]}  resize: {mode}"
        write(folder, {f"{name}.onnx": COLOUR, f"{name}.photo.textproto": settings})
        daemon.client.load_model(name)
        fitted, pixels = oracle.fit(shown(photo), size, mode), np.uint8(seen(daemon, name, photo))
        is_scaled = photo[:2] == b"\xff\xd8" and min(np.divide(fitted.photo_size, fitted.size)) >= 2
        assert_near(pixels, fitted.pixels, oracle.SCALED_DECODING if is_scaled else oracle.RESIZING)
        fitted.pixels = pixels
        return fitted

    with Daemon(folder, wait_for=r"HTTP on ") as daemon:
        yield checked


def fast_litert(model, array):
    """For real numbers, where LiteRT's usual kernels agree with its slow reference ones."""
    interpreter = Interpreter(model_content=model, num_threads=1)
    interpreter.allocate_tensors()
    interpreter.set_tensor(interpreter.get_input_details()[0]["index"], np.float32(array)[None])
    interpreter.invoke()
    return interpreter.get_tensor(interpreter.get_output_details()[0]["index"])[0]


def assert_classes(answer, scores, labels, tolerance=1e-4):
    """Equal scores may come in any order."""
    found = answer["predictions"]
    confidences = [p["confidence"] for p in found]
    assert_near(confidences, np.sort(scores)[::-1][:5], tolerance)
    assert_near(confidences, [scores[p["class"]] for p in found], tolerance)
    assert [p["label"] for p in found] == [labels[p["class"]] for p in found]
    assert len({p["class"] for p in found}) == len(found)


def assert_text_boxes(answer, expected, pixels, score_tolerance):
    found = answer["predictions"]
    assert len(found) == len(expected) > 0
    for score, corners in expected:
        nearest = min(found, key=lambda p: np.abs(p["corners"] - corners).max())
        assert nearest["label"] == "text"
        assert_near(nearest["corners"], corners, pixels)
        assert_near(nearest["confidence"], score, score_tolerance)
        given = np.array(nearest["corners"])
        assert box_of(nearest) == [*given.min(0), *given.max(0)]


def assert_mask(answer, scores, labels, background=0):
    """`scores` has each class's at each pixel. Only where two all but tie may the mask differ."""
    image = Image.open(io.BytesIO(base64.b64decode(answer["mask"], validate=True)))
    assert (image.format, image.mode, image.size[::-1]) == ("PNG", "P", scores.shape[:2])
    mask = np.asarray(image)
    assert_near(np.take_along_axis(scores, mask[..., None], 2)[..., 0], scores.max(2), 1e-3)
    alpha = np.asarray(image.convert("RGBA"))[..., 3]
    assert_near(alpha, np.where(mask == background, 0, 127.5), 0.5)

    counts = np.bincount(mask.ravel())
    classes = [c for c in np.argsort(-counts, kind="stable") if counts[c] and c != background]
    found = answer["predictions"]
    assert [(p["class"], p["label"]) for p in found] == [(c, labels[c]) for c in classes]
    for prediction in found:
        y, x = np.nonzero(mask == prediction["class"])
        assert box_of(prediction) == [x.min(), y.min(), x.max() + 1, y.max() + 1]
        assert_near(prediction["area"], len(x) / mask.size, 1e-4)
        assert 0 < prediction["confidence"] <= 1
