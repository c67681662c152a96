"""What the daemon works out about a model when it loads, and what it refuses to guess."""

import numpy as np
import pytest
from harness import Daemon
from onnx_builder import OnnxBuilder
from photo_client import PLAIN, Served, ask, refusal, seen, send, serve
from photo_models import ANCHORS, COLOUR, HEIGHT, ROW, WIDTH, export_properties, onnx_head
from photo_oracle import assert_near, box_of, softmax
from photo_writers import save, scene
from PIL import Image, ImageDraw
from repositories import write

PHOTO = save(scene(WIDTH, HEIGHT))
SMALL = np.float32([0.9, 0.3, 0.1])  # Logits that could pass for probabilities.


def written_out(b, x):
    powers = b.Exp(x)
    return b.Div(powers, b.ReduceSum(powers, [1]))


# The last operators, and the confidences.
ENDINGS = {
    "dense": (None, softmax(SMALL)),
    "relu": (lambda b, x: b.Relu(x), softmax(SMALL)),
    "scaled": (lambda b, x: b.Mul(x, 0.5), softmax(SMALL / 2)),
    "log_softmax": (lambda b, x: b.LogSoftmax(x), softmax(SMALL)),
    "softmax": (lambda b, x: b.Softmax(x), softmax(SMALL)),
    "written_out": (written_out, softmax(SMALL)),
    "sigmoid": (lambda b, x: b.Identity(b.Sigmoid(x)), 1 / (1 + np.exp(-SMALL))),
}


def boxes(rows, *columns):
    """One box, and nothing in the other rows."""
    table = np.zeros((rows, len(columns)), np.float32)
    table[0] = columns
    return table


CORNERS, CENTRE = (20, 30, 60, 90), (40, 60, 40, 60)
TWO = {"names": {0: "cat", 1: "dog"}}
YOLO = PLAIN + 'decoder: "ultralytics" '
TWO_GRIDS = 3 * (WIDTH * HEIGHT // 16**2 + WIDTH * HEIGHT // 32**2)
ENDED, SIX = boxes(ANCHORS, *CORNERS, 0.8, 0), boxes(ANCHORS, *CENTRE, 0.8, 0.5)

# The model, and the confidence of its box.
HEADS = {
    "end2end": (Served(onnx_head(ENDED, 0, export_properties(end2end=True, **TWO))), 0.8),
    "nms": (Served(onnx_head(ENDED, 0, export_properties(args={"nms": True}, **TWO))), 0.8),
    "set": (Served(onnx_head(ENDED), YOLO + "yolo_head: end_to_end"), 0.8),
    "round": (Served(onnx_head(boxes(500, *CORNERS, 0.8, 0)), YOLO), 0.8),
    "plain": (Served(onnx_head(SIX, 0, export_properties(end2end=False, **TWO))), 0.8),
    "two_labels": (Served(onnx_head(SIX), YOLO, b"cat\ndog"), 0.8),
    "one_label": (Served(onnx_head(SIX), YOLO, b"cat"), 0.4),
    "other_grids": (
        Served(onnx_head(boxes(TWO_GRIDS, *CENTRE, 0.8, 0.5)), YOLO + "yolo_head: objectness"),
        0.4,
    ),
    "four_grids": (Served(onnx_head(boxes(3 * (ANCHORS + 6), *CENTRE, 0.8, 0.5)), YOLO), 0.4),
}


def reader(*classes, steps_first=False):
    """Reads four steps of a line, by the classes for white, light grey, dark grey and black."""
    b = OnnxBuilder()
    levels = np.zeros(4, np.float32)
    levels[list(classes)] = 255, 170, 85, 0
    steps = b.Reshape(b.input(1, 1, 1, 4), [4, 1, 1] if steps_first else [1, 4, 1])
    model = b.finish(b.Softmax(b.Neg(b.Abs(b.Sub(steps, levels))))).SerializeToString()
    return Served(model, 'decoder: "ctc"  pixel_range: 255', b"a\nb\nc")


def pooled():
    """A classifier of open size."""
    b = OnnxBuilder()
    scores = b.Flatten(b.GlobalAveragePool(b.input(1, 3, "h", "w")))
    return b.finish(b.Softmax(scores)).SerializeToString()


def class_numbers():
    b = OnnxBuilder()
    return b.finish(b.Cast(b.ArgMax(b.input(1, 3, 1, 3), axis=1), to=1)).SerializeToString()


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    abc = b"a\nb\nc"
    models = {
        n: Served(onnx_head(SMALL, last=last), PLAIN, abc) for n, (last, _) in ENDINGS.items()
    }
    models |= {name: served for name, (served, _) in HEADS.items()}
    models |= {
        "binary": Served(onnx_head(np.float32([1])), PLAIN, b"no\nyes"),
        "unknown": Served(ROW, "pixel_range: 1  width: 3  height: 1", abc),
        "normalised": Served(
            onnx_head(SMALL, last=lambda b, x: b.Div(x, b.ReduceMax(x))), PLAIN, abc
        ),
        "ambiguous": Served(onnx_head(SIX), YOLO),
        "blank_first": reader(0, 1, 2, 3),
        "blank_last": reader(3, 0, 1, 2),
        "steps_first": reader(3, 0, 1, 2, steps_first=True),
        "blank_inside": reader(1, 0, 3, 2),
        "open_size": Served(pooled(), PLAIN, abc),
        "numbers": Served(class_numbers(), PLAIN + 'decoder: "mask"  layout: nchw'),
        "mirror": Served(COLOUR, PLAIN),
    }
    with serve(tmp_path_factory.mktemp("models"), models) as running:
        yield running


def confidences(answer):
    return [p["confidence"] for p in sorted(answer["predictions"], key=lambda p: p["class"])]


@pytest.mark.parametrize("name", ENDINGS)
def test_the_graph_tells_logits_from_probabilities(server, name):
    assert_near(confidences(ask(server, name, PHOTO)), ENDINGS[name][1], 1e-5)


def test_one_score_with_two_labels_is_that_of_the_second(server):
    assert_near(confidences(ask(server, "binary", PHOTO)), softmax(np.array([0, 1])), 1e-5)


@pytest.mark.parametrize("name", HEADS)
def test_a_yolo_head_follows_from_metadata_grids_and_labels(server, name):
    (found,) = ask(server, name, PHOTO, min_confidence=0.3)["predictions"]
    assert (found["class"], tuple(box_of(found))) == (0, CORNERS)
    assert found["confidence"] == pytest.approx(HEADS[name][1])


@pytest.mark.parametrize("name", ["blank_first", "blank_last", "steps_first"])
def test_an_empty_picture_shows_the_blank(server, name):
    line = save(np.uint8([[170, 255, 170, 0]]))
    assert [p["label"] for p in ask(server, name, line)["predictions"]] == ["aac"]


def test_class_numbers_in_floats_stay_apart(server):
    found = ask(server, "numbers", save(np.uint8([np.eye(3) * 255])))["predictions"]
    assert {(p["class"], p["x_min"]) for p in found} == {(1, 1), (2, 2)}


@pytest.mark.parametrize(
    ("name", "setting"),
    [
        ("unknown", "scores: probabilities"),
        ("normalised", "scores: probabilities"),
        ("ambiguous", "yolo_head: plain  or  yolo_head: objectness"),
        ("blank_inside", "blank: first"),
        ("open_size", "width: 224  height: 224"),
    ],
)
def test_what_nothing_shows_is_refused_with_its_setting(server, name, setting):
    assert setting in refusal(send(server, name, PHOTO))


def test_one_refusal_has_a_line_to_paste_with_all_that_is_missing(tmp_path):
    with Daemon(write(tmp_path, {"m.onnx": pooled()})) as daemon:
        line = refusal(send(daemon, "m", PHOTO)).split("trained with: ")[1]
        write(tmp_path, {"m.photo.textproto": line})
        daemon.reload()
        assert ask(daemon, "m", PHOTO)["count"] == 3


def test_white_ink_on_a_clear_ground_is_seen_as_black_ink_is(server):
    def logo(ink):
        image = Image.new("RGBA", (40, 30), (9, 9, 9, 0))
        ImageDraw.Draw(image).rectangle((5, 5, 20, 12), ink)
        return seen(server, "mirror", save(image))

    assert logo("black").min() == 0
    assert_near(logo("white"), logo("black"), 0)


def test_a_model_s_own_output_may_be_called_answer(tmp_path):
    b = OnnxBuilder()
    model = b.finish(b.Identity(b.input(1, 3, 4, 4)))
    model.graph.node[-1].output[0] = model.graph.output[0].name = "answer"
    write(tmp_path, {"m.onnx": model.SerializeToString(), "m.photo.textproto": PLAIN})
    with Daemon(tmp_path) as daemon:
        assert seen(daemon, "m", PHOTO).shape == (3, 4, 4)
        assert "decoder" in refusal(send(daemon, "m", PHOTO))
