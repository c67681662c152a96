"""The soak's models, and requests whose answers LiteRT and ONNX Runtime give beforehand."""

import base64
import io
import json
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import photo_oracle as oracle
import tritonclient.http as triton_http
from harness import SHAPES, litert, make_inputs, noise
from load import encode_inputs
from onnx_builder import OnnxBuilder, onnx_runtime
from photo_client import photo_input
from photo_writers import save, scene
from PIL import Image
from repositories import adder, heavy, write

# Version v of the model "swapped" is file v % 3.
VERSIONS = [heavy(seed, width=256) for seed in range(3)]
# More than the 64 plans that a worker keeps.
SIZES = 80
PHOTOS = 9
FORMATS = ("JPEG", "PNG", "BMP")


@dataclass
class Case:
    """One request in each encoding. `is_right` takes the one output and the model's version."""

    model: str
    message: bytes
    http_forms: list[tuple[bytes, dict]]
    is_right: Callable[[np.ndarray, int], bool]
    photo: bytes | None = None


def classifier():
    """Scores for five classes, from the mean colour of each quarter of a picture."""
    b = OnnxBuilder()
    quarters = b.AveragePool(b.input(1, 3, 32, 32), kernel_shape=[16, 16], strides=[16, 16])
    return b.finish(b.Softmax(b.MatMul(b.Flatten(quarters), b.weights(12, 5) * 4)))


def write_repository(folder, doomed_device):
    """Gives the config. "rows" is tied to one device, so its requests wait for each new worker."""
    write(
        folder,
        {
            "models/swapped/1/model.onnx": VERSIONS[1],
            "rows.onnx": adder(1, ("n", "length")),
            "kinds.onnx": classifier().SerializeToString(),
        },
    )
    return f"""
        model {{ path: "{SHAPES}" }}
        model {{ path: "models" }}
        model {{ path: "rows.onnx" devices: "{doomed_device}" }}
        model {{ path: "kinds.onnx" photo {{ decoder: "classes" channels: rgb pixel_range: 1 }} }}
    """


def is_near(actual, expected, tolerance):
    return actual.shape == expected.shape and np.abs(actual - expected).max() <= tolerance


def http_form(inputs):
    body, length = triton_http.InferenceServerClient.generate_request_body(inputs)
    return body, {"Inference-Header-Content-Length": length} if length else {}


def tensor_case(model, name, array, expected):
    """`expected` has an output for each version, in turn."""
    # JSON is for small tensors.
    binaries = (True, False) if array.size <= 1000 else (True,)
    return Case(
        model,
        encode_inputs(model, {name: array}),
        [http_form(make_inputs({name: array}, triton_http, binary_data=b)) for b in binaries],
        lambda output, version: is_near(output, expected[version % len(expected)], 1e-4),
    )


def photo_case(model, photo, is_right):
    return Case(
        model,
        encode_inputs(model, {"photo": np.array([photo], object)}),
        [http_form(photo_input(photo, triton_http))],
        lambda output, _: is_right(json.loads(output[0])),
        photo,
    )


def mask_case(photo):
    """The photo is too small to be resized. Only where two classes all but tie may either win."""
    image = oracle.shown(photo)
    fitted = oracle.fit(image, image.size)
    ((coarse,),) = litert(SHAPES.read_bytes(), [np.float32(fitted.pixels)[None] / 255])
    scores = oracle.spread(fitted, coarse)

    def is_right(answer):
        mask = np.asarray(Image.open(io.BytesIO(base64.b64decode(answer["mask"]))))
        return mask.shape == scores.shape[:2] and is_near(
            np.take_along_axis(scores, mask[..., None], 2)[..., 0], scores.max(2), 1e-3
        )

    return photo_case("shapes", photo, is_right)


def classes_case(photo, reference):
    ((scores,),) = reference(oracle.fit(oracle.shown(photo), (32, 32)).planes() / 255)

    def is_right(answer):
        found = sorted(answer["predictions"], key=lambda prediction: prediction["class"])
        # Pillow's resizing differs from ours by up to one level of a pixel.
        return is_near(np.array([prediction["confidence"] for prediction in found]), scores, 4e-3)

    return photo_case("kinds", photo, is_right)


def make_cases(seed):
    """A list for each kind of request. No two have the same answer."""
    rng = np.random.default_rng(seed)

    def values(*shape):
        return noise(*shape, seed=rng.integers(1 << 32))

    def photos(least, most):
        for number in range(PHOTOS):
            pixels = scene(*map(int, rng.integers(least, most, 2)), seed=rng.integers(1 << 32))
            yield save(pixels, FORMATS[number % len(FORMATS)])

    images = [values(1, *rng.integers(8, 64, 2), 3) for _ in range(SIZES)]
    # From a few bytes to those that stay in gRPC's buffers.
    rows = [values(rng.integers(1, 4), length) for length in np.geomspace(1, 5e4, SIZES, dtype=int)]
    vectors = [values(count, 256) for count in (1, 1, 1, 2, 3, 8)]
    add = onnx_runtime(adder(1, ("n", "length")))
    versions = [onnx_runtime(model) for model in VERSIONS]
    classify = onnx_runtime(classifier())
    return [
        [tensor_case("shapes", "image", x, litert(SHAPES.read_bytes(), [x])) for x in images],
        [tensor_case("rows", "input0", x, add(x)) for x in rows],
        [tensor_case("swapped", "input0", x, [run(x)[0] for run in versions]) for x in vectors],
        [mask_case(photo) for photo in photos(24, 64)],
        [classes_case(photo, classify) for photo in photos(40, 320)],
    ]
