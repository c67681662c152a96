"""Each decoder's answer for real models, against the same computation in Python."""

import io
import zipfile

import numpy as np
import photo_oracle as oracle
import pytest
from harness import litert
from onnx_builder import onnx_runtime
from photo_checks import assert_classes, assert_mask, assert_text_boxes, fast_litert, fitter
from photo_client import Served, ask, serve
from photo_forms import deep
from photo_oracle import assert_detections, assert_near, box_of, shown
from photo_writers import bmp, png, save, turned
from PIL import Image, ImageDraw

MEAN, STD = [0.485, 0.456, 0.406], [0.229, 0.224, 0.225]
IMAGENET = f"pixel_range: 1  mean: {MEAN}  std: {STD} "

# The file, the settings and the labels.
REAL = {
    "mobilenet": ("mobilenet_v1_025_224_f32.tflite", "", None),
    "mobilenet_uint8": ("mobilenet_v1_025_128_uint8.tflite", "", None),
    "squeezenet": (
        "squeezenet_f16.onnx",
        "channels: bgr  mean: [104, 117, 123]  resize: crop",
        "imagenet_1000_squeezenet.txt",
    ),
    "mnist": ("mnist.onnx", 'decoder: "classes"  pixel_range: 255', None),
    "ssd": ("ssd_mobilenet_v1_coco_300_uint8.tflite", "", None),
    "food": (
        "ssd_mobilenet_v2_fpnlite_food_320_int8.tflite",
        "channels: rgb  raw_bytes: true",
        "food_8.txt",
    ),
    "yolox": (
        "yolox_nano_coco_416.onnx",
        'decoder: "yolox"  channels: bgr  pixel_range: 255',
        "coco_80.txt",
    ),
    "dbnet": (
        "ppocr_v3_det_dbnet_dynamic.onnx",
        IMAGENET + 'decoder: "dbnet"  channels: bgr',
        None,
    ),
    "ctc": (
        "ppocr_v2_rec_en.onnx",
        'decoder: "ctc"  channels: bgr  mean: 127.5  std: 127.5',
        "ppocr_en_dict.txt",
    ),
    "deeplab": ("deeplabv3_257_f32.tflite", "", None),
    "selfie": (
        "mediapipe_selfie_segmentation_f16.tflite",
        'decoder: "mask"  channels: rgb  pixel_range: 1',
        None,
    ),
}


class RealModels:
    def __init__(self, daemon, shared):
        self.daemon, self.shared = daemon, shared

    def model(self, name):
        return (self.shared / "models" / REAL[name][0]).read_bytes()

    def labels(self, name):
        return (self.shared / "labels" / name).read_text().splitlines()

    def photo(self, name):
        return (self.shared / "images" / name).read_bytes()

    def ask(self, model, photo, decoder, **fields):
        answer = ask(self.daemon, model, photo, **fields)
        assert (answer["model"], answer["decoder"]) == (model, decoder)
        assert (answer["width"], answer["height"]) == shown(photo).size
        return answer


@pytest.fixture(scope="module")
def real(shared, tmp_path_factory):
    models = {
        name: Served(shared / "models" / file, settings, labels and shared / "labels" / labels)
        for name, (file, settings, labels) in REAL.items()
    }
    with serve(tmp_path_factory.mktemp("real"), models) as running:
        yield RealModels(running, shared)


@pytest.fixture(scope="module")
def fit(tmp_path_factory):
    yield from fitter(tmp_path_factory.mktemp("mirrors"))


@pytest.mark.parametrize(
    ("name", "best"),
    [("grace_hopper.bmp", "military uniform"), ("cat_chelsea.png", "cat"), ("coffee.png", "")],
)
def test_classifiers_that_describe_themselves(real, fit, name, best):
    photo, labels = real.photo(name), real.labels("imagenet_1001.txt")
    answer = real.ask("mobilenet", photo, "classes")
    signed = fit(photo, (224, 224)).pixels / 127.5 - 1
    assert_classes(answer, fast_litert(real.model("mobilenet"), signed), labels)
    assert any(best in p["label"] for p in answer["predictions"])

    (stored,) = litert(real.model("mobilenet_uint8"), [fit(photo, (128, 128)).pixels[None]])
    with zipfile.ZipFile(io.BytesIO(real.model("mobilenet_uint8"))) as packed:
        labels = packed.read(*packed.namelist()).decode().splitlines()
    assert_classes(real.ask("mobilenet_uint8", photo, "classes"), stored[0] / 256, labels)


def test_a_classifier_in_halves_with_numbered_labels(real, fit):
    photo = real.photo("cat_chelsea.png")
    planes = fit(photo, (224, 224), "crop").planes()[:, ::-1]
    centred = np.float16(planes - np.reshape([104, 117, 123], (3, 1, 1)))
    (scores,) = onnx_runtime(real.model("squeezenet"))(centred)
    labels = [line.split(",", 1)[1] for line in real.labels("imagenet_1000_squeezenet.txt")]
    answer = real.ask("squeezenet", photo, "classes")
    assert_classes(answer, scores.ravel(), labels)
    assert "cat" in answer["predictions"][0]["label"]


def test_logits_become_probabilities_and_numbers_stand_for_labels(real, fit):
    # So faint that the probabilities are not all 0 and 1.
    seven = Image.new("L", (84, 84))
    ImageDraw.Draw(seven).line([(20, 20), (62, 20), (38, 70)], fill=1, width=9)
    (logits,) = onnx_runtime(real.model("mnist"))(
        np.float32(fit(save(seven), (28, 28)).pixels)[None, None, ..., 0]
    )
    answer = real.ask("mnist", save(seven), "classes")
    assert_classes(answer, oracle.softmax(logits[0]), "0123456789")
    assert answer["predictions"][0]["label"] == "7"


@pytest.mark.parametrize(
    ("model", "side", "order", "labels", "name", "least"),
    [
        ("ssd", 300, (0, 1, 2), "coco_90.txt", "pets.jpg", 0.2),
        ("ssd", 300, (0, 1, 2), "coco_90.txt", "grace_hopper.bmp", 0.4),
        ("food", 320, (1, 3, 0), "food_8.txt", "coffee.png", 0.02),
    ],
)
def test_ssd(real, fit, model, side, order, labels, name, least):
    photo = real.photo(name)
    fitted = fit(photo, (side, side))
    outputs = litert(real.model(model), [fitted.pixels[None]])
    boxes, classes, scores = (outputs[i][0] for i in order)
    expected = oracle.detections(fitted, boxes[:, [1, 0, 3, 2]] * side, classes, scores, least)
    answer = real.ask(model, photo, "ssd", min_confidence=least)
    assert_detections(answer, expected, real.labels(labels))


@pytest.mark.parametrize("model", ["ssd", "yolox"])
def test_ten_forms_of_one_photo_give_the_same_objects_in_the_same_places(real, model):
    original = real.photo("pets.jpg")
    image = shown(original)
    pixels = np.asarray(image)
    large = np.asarray(image.resize((image.width * 6, image.height * 6), Image.BICUBIC))
    forms = {
        "a phone's, on its side": turned(large, 6, order=">", quality=90),
        "mirrored": turned(pixels, 2, quality=95),
        "progressive": save(image, "JPEG", progressive=True, quality=95),
        "cmyk": save(image.convert("CMYK"), "JPEG", quality=95),
        "grey": save(image.convert("L"), "JPEG", quality=95),
        "palette": save(image.quantize(256)),
        "alpha, upside down": turned(np.asarray(image.convert("RGBA")), 3, "PNG"),
        "16 bits, interlaced": png(deep(pixels), 2, 16, interlaced=True),
        "bmp": bmp(pixels, 24),
        "bmp, top-down": bmp(pixels, 24, top_down=True),
    }

    def dogs(photo):
        answer = real.ask(model, photo, model, max_results=2)
        assert [p["label"] for p in answer["predictions"]] == ["dog", "dog"]
        boxes = sorted(map(box_of, answer["predictions"]))
        return np.array(boxes) * image.width / answer["width"]

    expected = dogs(original)
    for name, photo in forms.items():
        found = dogs(photo)
        if photo[:2] == b"\xff\xd8" or name == "palette":
            # These lose pixels, and the SSD's edges move in steps of about 3% of a box.
            assert min(map(oracle.overlap, found, expected)) > 0.85, name
        else:
            assert_near(found, expected, 0)


@pytest.mark.parametrize("name", ["pets.jpg", "grace_hopper.bmp", "coffee.png"])
def test_yolox(real, fit, name):
    photo = real.photo(name)
    fitted = fit(photo, (416, 416), "letterbox_corner")
    ((rows,),) = onnx_runtime(real.model("yolox"))(fitted.planes()[:, ::-1])
    boxes, scores = oracle.off_the_grids(rows, 416, 416), rows[:, 4:5] * rows[:, 5:]
    answer = real.ask("yolox", photo, "yolox", min_confidence=0.1)
    expected = oracle.yolo(fitted, boxes, scores, least=0.1)
    assert_detections(answer, expected, real.labels("coco_80.txt"))


@pytest.mark.parametrize(
    ("name", "angle", "size"),
    [
        ("page_text.png", 0, (384, 192)),
        ("page_text.png", 9, (416, 256)),
        ("chips_bag_text.bmp", 0, (512, 512)),
    ],
)
def test_dbnet(real, fit, name, angle, size):
    image = shown(real.photo(name)).rotate(angle, Image.BICUBIC, expand=True, fillcolor="white")
    fitted = fit(save(image), size)
    planes = np.float32((fitted.pixels[..., ::-1] / 255 - MEAN) / STD).transpose(2, 0, 1)
    (probabilities,) = onnx_runtime(real.model("dbnet"))(planes[None])
    expected = oracle.text_boxes(fitted, probabilities[0, 0])
    assert_text_boxes(real.ask("dbnet", save(image), "dbnet"), expected, 0.52, 1e-4)


@pytest.mark.parametrize(
    ("box", "word"), [((0, 6, 300, 38), "segmentation"), ((0, 48, 176, 64), "first")]
)
def test_ctc(real, fit, box, word):
    line = shown(real.photo("page_text.png")).crop(box)
    planes = fit(save(line), (line.width * 32 // line.height, 32)).planes()
    ((steps,),) = onnx_runtime(real.model("ctc"))(planes / 127.5 - 1)
    text, score = oracle.ctc(steps, [*real.labels("ppocr_en_dict.txt"), " "])
    (found,) = real.ask("ctc", save(line), "ctc")["predictions"]
    assert found == {"label": text, "confidence": pytest.approx(score, abs=1e-4)}
    assert word in text


@pytest.mark.parametrize(("name", "largest"), [("astronaut.png", "person"), ("pets.jpg", "dog")])
def test_a_mask_of_many_classes(real, fit, name, largest):
    photo = real.photo(name)
    fitted = fit(photo, (257, 257))
    logits = fast_litert(real.model("deeplab"), fitted.pixels / 127.5 - 1)
    answer = real.ask("deeplab", photo, "mask")
    assert_mask(answer, oracle.spread(fitted, logits), real.labels("deeplabv3_voc_21.txt"))
    assert answer["predictions"][0]["label"] == largest


def test_a_mask_from_one_probability(real, fit):
    photo = real.photo("grace_hopper.bmp")
    fitted = fit(photo, (256, 256))
    person = oracle.spread(fitted, fast_litert(real.model("selfie"), fitted.pixels / 255))
    answer = real.ask("selfie", photo, "mask")
    assert_mask(answer, np.dstack([1 - person, person]), "01")
    assert 0.3 < answer["predictions"][0]["area"] < 0.7
