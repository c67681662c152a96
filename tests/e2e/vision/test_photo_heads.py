"""The decoders on made-up models, in each form that they read."""

import numpy as np
import photo_oracle as oracle
import pytest
from onnx_builder import onnx_runtime
from photo_checks import assert_classes, assert_mask, assert_text_boxes, fast_litert, fitter
from photo_client import Served, ask, refusal, send, serve
from photo_models import (
    ANCHORS,
    GREY,
    HEAD_SIZE,
    NAMES,
    PLANES,
    candidates,
    detector,
    export_properties,
    mirror,
    onnx_head,
    probabilities,
    tflite_head,
)
from photo_oracle import assert_detections, assert_near, corners_of
from photo_writers import save, scene, turned
from PIL import Image, ImageDraw


@pytest.fixture(scope="module")
def fit(tmp_path_factory):
    yield from fitter(tmp_path_factory.mktemp("mirrors"))


DETRITUS = "Ultralytics detritus model trained on /data/rtdetr_boxes.yaml"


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
        "old_tflite": (tflite_head(*normalised, exported, "tmp8x_q.txt", str), by_columns(sides)),
        "detritus": (detector(description=DETRITUS), by_columns(1)),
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
CLASSIFIER = probabilities(np.linspace(0.1, 0.3, 5), 0.02, export_properties(task="classify"))
MASK = 'decoder: "mask"  channels: rgb  pixel_range: 255  width: 32  height: 24 '
SCORES = MASK + "scores: logits "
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
    ctc = plain + 'decoder: "ctc"  blank: first'
    models = {name: Served(model) for name, (model, _) in HEADS.items()}
    models |= {name: Served(end_to_end(scale)) for name, scale in END_TO_END.items()}
    models |= {f"mask_{m}": Served(PLANES, f"{SCORES} resize: {m}") for m in MODES}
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
        "spaces": Served(probabilities(STEPS), ctc, "a\né\n".encode()),
        "no_spaces": Served(probabilities(STEPS), ctc, b"a\nb\nc\n"),
        "blank": Served(onnx_head(spelled([0] * 10)), plain + 'decoder: "ctc"', b"a\nb\n"),
        "no_background": Served(PLANES, SCORES, b"red\ngreen\nblue\n"),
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
    iou = 0.45 if name.startswith(("v5", "yolox")) else 0.7
    assert_detections(ask(made, name, photo), oracle.yolo(fitted, *candidates, iou), NAMES)
    answer = ask(made, name, photo, min_confidence=0.15, max_results=100)
    assert_detections(answer, oracle.yolo(fitted, *candidates, iou, least=0.15, most=100), NAMES)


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
