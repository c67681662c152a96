"""Each decoder's answer against the same computation in Python."""

import base64
import io
import zipfile

import numpy as np
import photo_oracle as oracle
import pytest
from ai_edge_litert.interpreter import Interpreter
from harness import Daemon, litert
from onnx_builder import onnx_runtime
from photo_client import PLAIN, Served, ask, refusal, seen, send, serve
from photo_forms import deep
from photo_models import (
    ANCHORS,
    COLOUR,
    GREY,
    HEAD_SIZE,
    NAMES,
    PLANES,
    candidates,
    detector,
    export_properties,
    mirror,
    onnx_head,
    tflite_head,
)
from photo_oracle import assert_detections, assert_near, box_of, corners_of, shown
from photo_writers import bmp, png, save, scene, turned
from PIL import Image, ImageDraw
from repositories import write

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
    """Checks the daemon's resizing against Pillow's, and then gives the daemon's pixels.

    A model magnifies a difference of one level, which would leave no tight bound on a decoder.
    """
    folder = tmp_path_factory.mktemp("mirrors")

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


def heads():
    """Each form of YOLO head: the model, and what makes boxes and class scores of its output."""
    rows, sway = candidates(ANCHORS)
    sides = np.array([*HEAD_SIZE, *HEAD_SIZE] + [1] * len(NAMES))
    exported = export_properties()

    def with_objectness(count):
        many, _ = candidates(count)
        objectness = np.random.default_rng(3).uniform(0.7, 0.95, count)
        return np.insert(many, 4, objectness, axis=1), np.insert(sway, 4, 0.01)

    def by_objectness(output):
        return output[:, :4], output[:, 4:5] * output[:, 5:]

    def by_columns(scale):
        return lambda output: np.split(output.T * scale, [4], axis=1)

    offsets, _ = with_objectness(ANCHORS)
    offsets[:, :4] = np.random.default_rng(4).uniform(-0.5, 1.5, (ANCHORS, 4))
    normalised = (rows / sides).T, (sway / sides)[:, None]
    return {
        "pixels": (detector(), by_columns(1)),
        "normalised": (onnx_head(*normalised, exported), by_columns(sides)),
        "tflite": (tflite_head(*normalised, exported), by_columns(sides)),
        "v5": (onnx_head(*with_objectness(3 * ANCHORS)), by_objectness),
        "yolox_pixels": (onnx_head(*with_objectness(ANCHORS)), by_objectness),
        "yolox_offsets": (
            onnx_head(offsets, 0.02),
            lambda output: (oracle.off_the_grids(output, *HEAD_SIZE), by_objectness(output)[1]),
        ),
    }


def end_to_end(scale):
    rows, _ = candidates(300)
    values = np.column_stack([corners_of(rows) / scale, rows[:, 4:].max(1), rows[:, 4:].argmax(1)])
    sway = np.array([*(np.full(4, 2) / scale), 0.02, 0])
    return onnx_head(values[np.argsort(-values[:, 4])], sway, export_properties(end2end=True))


HEADS = heads()
END_TO_END = {"end_to_end": 1, "end_to_end_normalised": np.tile(HEAD_SIZE, 2)}
CLASSIFIER = onnx_head(np.linspace(0.1, 0.3, 5), 0.02, export_properties(task="classify"))
MASK = 'decoder: "mask"  channels: rgb  pixel_range: 255  width: 32  height: 24 '
MODES = ["stretch", "letterbox", "letterbox_corner"]
WIDE, TALL = turned(scene(640, 300), 1, "PNG"), turned(scene(375, 500, seed=1), 8, "PNG")


def spelled(classes):
    """A recogniser of "a", "b" and perhaps a space, whose best classes are always these."""
    steps = np.full((len(classes), 4), 0.02)
    steps[np.arange(len(classes)), classes] = np.linspace(0.6, 0.94, len(classes))
    return steps


STEPS = spelled([0, 1, 1, 0, 1, 2, 2, 3, 2, 0])


@pytest.fixture(scope="module")
def made(tmp_path_factory):
    names = "\n".join(NAMES).encode()
    plain = "channels: rgb  pixel_range: 1 "
    models = {name: Served(model) for name, (model, _) in HEADS.items()}
    models |= {name: Served(end_to_end(scale)) for name, scale in END_TO_END.items()}
    models |= {f"mask_{m}": Served(PLANES, f"{MASK} resize: {m}") for m in MODES}
    models |= {
        name: Served(HEADS[name][0], plain + f'decoder: "{decoder}"', names)
        for name, decoder in [
            ("v5", "ultralytics"),
            ("yolox_pixels", "yolox"),
            ("yolox_offsets", "yolox"),
        ]
    }
    models |= {
        "strict": Served(detector(), "iou_threshold: 0.1  min_confidence: 0.6  max_results: 9"),
        "cropping": Served(detector(), "resize: crop"),
        "classify": Served(CLASSIFIER),
        "pose": Served(detector(task="pose")),
        "RT-DETR": Served(detector(head="RTDETRDecoder")),
        "v5_export": Served(
            onnx_head(np.full((3 * ANCHORS, 10), 0.9), 0, {"stride": 32, "names": NAMES}),
            plain + 'decoder: "ultralytics"  resize: stretch',
        ),
        "map": Served(GREY, 'decoder: "dbnet"  pixel_range: 1'),
        "spaces": Served(onnx_head(STEPS), plain + 'decoder: "ctc"', "a\né\n".encode()),
        "no_spaces": Served(onnx_head(STEPS), plain + 'decoder: "ctc"', b"a\nb\nc\n"),
        "blank": Served(onnx_head(spelled([0] * 10)), plain + 'decoder: "ctc"', b"a\nb\n"),
        "no_background": Served(PLANES, MASK, b"red\ngreen\nblue\n"),
        "numbers": Served(mirror(1, 3, "h", "w", operator="ArgMax", axis=1, keepdims=0), MASK),
    }
    with serve(tmp_path_factory.mktemp("made"), models) as running:
        yield running


def head_output(model, fitted):
    if model[4:8] == b"TFL3":
        return fast_litert(model, fitted.pixels / 255)
    return onnx_runtime(model)(fitted.planes() / 255)[0][0]


@pytest.mark.parametrize("photo", [WIDE, TALL], ids=["wide", "tall"])
@pytest.mark.parametrize("name", HEADS)
def test_each_form_of_yolo_head(made, fit, name, photo):
    model, read = HEADS[name]
    fitted = fit(photo, HEAD_SIZE, "letterbox_corner" if "yolox" in name else "letterbox")
    candidates = read(head_output(model, fitted))
    assert_detections(ask(made, name, photo), oracle.yolo(fitted, *candidates), NAMES)
    answer = ask(made, name, photo, min_confidence=0.15, max_results=100)
    assert_detections(answer, oracle.yolo(fitted, *candidates, least=0.15, most=100), NAMES)


@pytest.mark.parametrize("name", END_TO_END)
def test_an_end_to_end_head_keeps_boxes_that_overlap(made, fit, name):
    fitted = fit(WIDE, HEAD_SIZE, "letterbox")
    rows = head_output(end_to_end(END_TO_END[name]), fitted)
    expected = oracle.detections(fitted, rows[:, :4] * END_TO_END[name], rows[:, 5], rows[:, 4])
    assert_detections(ask(made, name, WIDE), expected, NAMES)


@pytest.mark.parametrize(
    ("name", "mode", "limits"),
    [("strict", "letterbox", {"iou": 0.1, "least": 0.6, "most": 9}), ("cropping", "crop", {})],
)
def test_settings_override_an_export_s(made, fit, name, mode, limits):
    model, read = HEADS["pixels"]
    fitted = fit(WIDE, HEAD_SIZE, mode)
    expected = oracle.yolo(fitted, *read(head_output(model, fitted)), **limits)
    assert_detections(ask(made, name, WIDE), expected, NAMES)


def test_an_exported_classifier_sees_the_centre(made, fit):
    scores = head_output(CLASSIFIER, fit(WIDE, HEAD_SIZE, "crop"))
    assert_classes(ask(made, "classify", WIDE), scores, NAMES)


@pytest.mark.parametrize("kind", ["pose", "RT-DETR"])
def test_an_export_of_another_kind_is_not_taken_for_a_detector(made, kind):
    assert f'no decoder reads a model of the kind "{kind}"' in refusal(send(made, kind, WIDE))


def test_yolov5_s_exporter_gives_only_the_labels(made):
    assert [p["label"] for p in ask(made, "v5_export", WIDE)["predictions"]] == NAMES[:1]


def test_patches_of_text_are_boxed_and_put_in_reading_order(made, fit):
    """The photo is itself the map. The first line's words step upwards."""
    page = Image.new("L", (320, 192))
    draw = ImageDraw.Draw(page)
    draw.rectangle((20, 24, 80, 38), 250)
    draw.rectangle((120, 22, 180, 36), 200)
    draw.rectangle((220, 20, 319, 34), 225)
    draw.polygon([(30, 80), (150, 110), (146, 126), (26, 96)], 240)
    draw.rectangle((10, 160, 90, 175), 180)
    draw.rectangle((200, 160, 300, 175), 120)  # A patch, but too faint.
    draw.rectangle((200, 100, 300, 115), 70)  # No patch.
    draw.point((250, 70), 255)
    fitted = fit(save(page), page.size)
    answer = ask(made, "map", save(page))
    assert_text_boxes(answer, oracle.text_boxes(fitted, fitted.pixels[..., 0] / 255), 0.52, 1e-4)
    confidences = [p["confidence"] * 255 for p in answer["predictions"]]
    assert_near(confidences, [250, 200, 225, 240, 180], 9)
    assert ask(made, "map", save(page), min_confidence=0.1)["count"] == 6
    best = ask(made, "map", save(page), max_results=2)["predictions"]
    assert best == [answer["predictions"][i] for i in (0, 3)]
    assert ask(made, "map", save(Image.new("L", (64, 64))))["predictions"] == []


def test_repeats_merge_unless_a_blank_parts_them(made):
    _, score = oracle.ctc(STEPS, "abc")
    for model, text in [("spaces", "aaé é"), ("no_spaces", "aabcb")]:
        expected = {"label": text, "confidence": pytest.approx(score, abs=1e-4)}
        assert ask(made, model, WIDE)["predictions"] == [expected]
    assert ask(made, "blank", WIDE)["predictions"] == []


@pytest.mark.parametrize("photo", [WIDE, TALL], ids=["wide", "tall"])
@pytest.mark.parametrize("mode", MODES)
def test_a_mask_lies_on_the_upright_photo_without_the_bars(made, fit, mode, photo):
    """The three colours are the scores of three classes."""
    fitted = fit(photo, (32, 24), mode)
    assert_mask(ask(made, f"mask_{mode}", photo), oracle.spread(fitted, fitted.pixels), "012")


def test_a_class_0_with_a_name_is_no_background(made, fit):
    fitted = fit(WIDE, (32, 24))
    answer, scores = ask(made, "no_background", WIDE), oracle.spread(fitted, fitted.pixels)
    assert_mask(answer, scores, ["red", "green", "blue"], background=None)


def test_a_mask_from_class_numbers(made, fit):
    image = Image.fromarray(scene(96, 120))
    numbers = np.uint8(fit(save(image), (32, 24)).pixels.argmax(2))
    nearest = np.asarray(Image.fromarray(numbers).resize(image.size, Image.NEAREST))
    assert_mask(ask(made, "numbers", save(image)), np.eye(3)[nearest], "012")
