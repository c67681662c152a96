"""Labels, settings that are missing or wrong, and the files that hold them."""

import re

import numpy as np
import pytest
from harness import SHAPES, Daemon, run, wait_until
from photo_client import PLAIN, Served, ask, photo_input, refusal, seen, send, serve
from photo_models import COLOUR, HEIGHT, NAMES, ROW, WIDTH, detector, probabilities
from photo_oracle import assert_near, softmax
from photo_writers import save, scene
from repositories import adder, write
from tritonclient.utils import InferenceServerException

PHOTO = save(scene(40, 30))
SCORES = np.float32([0.4, 0.25, 0.2, 0.1, 0.05])
FIVE = probabilities(SCORES)
WORDS = ["ant", "bee", "cow", "dog", "eel"]
LINES = "\n".join(WORDS) + "\n"

# Each file's text, and the labels of the five classes.
LABEL_FILES = {
    "plain": (LINES, WORDS),
    "no_last_line_end": (LINES.strip(), WORDS),
    "crlf": (LINES.replace("\n", "\r\n"), WORDS),
    "cr": (LINES.replace("\n", "\r"), WORDS),
    "mark": ("\ufeff" + LINES, WORDS),
    "empty_line": ("ant\n\ncow\ndog\neel\n", ["ant", "1", "cow", "dog", "eel"]),
    "unknown": ("ant\n???\ncow\ndog\neel\n", ["ant", "1", "cow", "dog", "eel"]),
    "text": ('Kühe\n牛 🐄\n"a"\nb\\c\nd, e: f\n', ["Kühe", "牛 🐄", '"a"', "b\\c", "d, e: f"]),
    **{
        name: ("".join(f"{i}{mark}{word}\n" for i, word in enumerate(WORDS)), WORDS)
        for name, mark in {
            "comma": ",",
            "semicolon": ";",
            "colon": ": ",
            "tab": "\t",
            "spaces": "  ",
        }.items()
    },
    "quoted": ("".join(f'"{i}","{word}"\n' for i, word in enumerate(WORDS)), WORDS),
    "empty_cells": ("0;ant;\n;;\n1;bee;\n2;cow;\n3;dog;\n4;eel;\n;;\n", WORDS),
    "marks": ("0,a\n1,,\n2,;\n3,b\n4,c\n", [*"a,;bc"]),
    "gaps": ("\ufeff0 ant\r\n2 sea cow\r\n4 eel\r\n", ["ant", "1", "sea cow", "3", "eel"]),
    "from_one": ("1:bee\n2:cow\n3:dog\n4:eel\n", ["0", *WORDS[1:]]),
    "coins": ("1 p\n2 p\n5 p\n10 p\n20 p\n", ["1 p", "2 p", "5 p", "10 p", "20 p"]),
    "by_name": ("3,dog\n0,ant\n4,eel\n1,bee\n2,cow\n", WORDS),
    "by_name_with_spaces": ("3 dog\n0 ant\n4 eel\n1 bee\n2 cow\n", WORDS),
    "sparse": ("0 ant\n4 eel\n", ["ant", *"123", "eel"]),
    "unknowns": ("0 ant\n1 n/a\n2 n/a\n3 n/a\n4 eel\n", ["ant", *["n/a"] * 3, "eel"]),
    "reals": ("".join(f"{i}.0,{word}\n" for i, word in enumerate(WORDS)), WORDS),
    "heading": ("id,name\n" + "".join(f"{i},{word}\n" for i, word in enumerate(WORDS)), WORDS),
    **{
        name: (text.replace("|", "\n"), text.split("|"))
        for name, text in {
            "counts": "0 cars|1 car|2 cars|3 cars|4 cars",
            "ranges": "0 to 9|10 to 19|20 to 29|30 to 39|40 or more",
            "cards": "0 red|0 blue|1 red|1 blue|2 green",
            "notes": "1,000 yen|2,000 yen|5,000 yen|10,000 yen|none",
            "ratios": "1:1|3:2|4:3|16:9|21:9",
        }.items()
    },
    "digits": ("1\n2\n3\n4\n5\n", [*"12345"]),
    "characters": ("a\r\n \r\n,\r\n0\r\né\r\n", [*"a ,0é"]),
}

# The model, and what its refusal says.
UNFIT = {
    "no_channels": (Served(FIVE, "pixel_range: 1", LINES.encode()), "channels"),
    "no_range": (Served(FIVE, "channels: rgb", LINES.encode()), "pixel_range"),
    "nothing": (Served(FIVE), "channels.*pixel_range|pixel_range.*channels"),
    "too_few": (Served(FIVE, PLAIN, b"a\nb\nc\nd\n"), r"\b4\b.*\b5\b|\b5\b.*\b4\b"),
    "too_many": (Served(FIVE, PLAIN, b"x\n" + LINES.encode()), r"\b6\b.*\b5\b|\b5\b.*\b6\b"),
    "last_too_many": (Served(FIVE, PLAIN, LINES.encode() + b"x"), '"ant" to "x".*trained with'),
    "gap_first": (Served(FIVE, PLAIN, b"???\n" + LINES.encode()), "take out the first line"),
    "from_1": (Served(FIVE, PLAIN, b"1,a\n2,b\n3,c\n4,d\n5,e"), "numbered from 0"),
    "raw_reals": (Served(FIVE, "channels: rgb  raw_bytes: true", LINES.encode()), "raw_bytes"),
    **{
        f"no_{decoder}": (Served(FIVE, PLAIN + f'decoder: "{decoder}"'), decoder)
        for decoder in ("ssd", "yolox", "ultralytics", "dbnet", "ctc", "mask")
    },
}


def row(count, settings="pixel_range: 1  scores: probabilities", labels=None):
    """A classifier whose scores are the pixels of a photo one row high."""
    return Served(ROW, f'decoder: "classes"  height: 1  width: {count}  {settings}', labels)


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    models = {name: Served(FIVE, PLAIN, text.encode()) for name, (text, _) in LABEL_FILES.items()}
    models |= {name: served for name, (served, _) in UNFIT.items()}
    models |= {
        "plain_row": row(7),
        "open_fit": row(5, labels=LINES.encode()),
        "open_misfit": row(6, labels=LINES.encode()),
        "logits": row(7, "pixel_range: 1  scores: logits"),
        "probabilities": row(7, "pixel_range: 4  scores: probabilities"),
        "limited": row(
            7, "pixel_range: 1  scores: probabilities  min_confidence: 0.5  max_results: 2"
        ),
        "renamed": Served(detector(), labels=LINES.encode()),
        "misnamed": Served(detector(), labels=b"a\nb\nc\n"),
        "no_image": Served(adder(1)),
    }
    with serve(tmp_path_factory.mktemp("settings"), models) as running:
        yield running


def labels(daemon, model, photo=PHOTO):
    found = ask(daemon, model, photo, max_results=10_000)["predictions"]
    return [p["label"] for p in sorted(found, key=lambda p: p["class"])]


@pytest.mark.parametrize("name", LABEL_FILES)
def test_forms_of_label_file(server, name):
    assert labels(server, name) == LABEL_FILES[name][1]


def test_label_files_as_their_makers_publish_them(shared, tmp_path):
    lines = {path: path.read_text().splitlines() for path in shared.glob("labels/*.txt")}
    models = {path.stem: row(len(lines[path]), labels=path) for path in lines}
    with serve(tmp_path, models) as daemon:
        for path, expected in lines.items():
            if "squeezenet" in path.name:
                # Its last line ends in a stray quote.
                expected = [line.split(",", 1)[1].rstrip('"') for line in expected]
            expected = [str(i) if label == "???" else label for i, label in enumerate(expected)]
            assert labels(daemon, path.stem) == expected, path.name


@pytest.mark.parametrize("name", UNFIT)
def test_a_model_that_is_not_set_up_names_the_cause_and_serves_tensors(server, name):
    _, cause = UNFIT[name]
    assert re.search(cause, refusal(send(server, name, PHOTO)).replace(name, ""))
    with pytest.raises(InferenceServerException, match="FAILED_PRECONDITION"):
        server.client.infer(name, photo_input(PHOTO))
    (scores,) = server.infer(name, np.zeros((1, 3, HEIGHT, WIDTH), np.float32))
    assert_near(scores[0], SCORES, 1e-6)


def test_labels_that_do_not_fit_are_logged_with_both_counts(server):
    for name, count in [("too_few", 4), ("too_many", 6), ("misnamed", 3)]:
        (line,) = re.findall(rf"warning model {name} (.*labels.*)", server.log())
        assert {str(count), "5"} <= set(re.findall(r"\d+", line))
        assert "labels" in refusal(send(server, name, PHOTO))


def test_where_the_number_of_classes_is_open_a_photo_shows_labels_that_do_not_fit(server):
    assert labels(server, "open_fit") == WORDS
    assert re.search("5 labels.* 6 classes", refusal(send(server, "open_misfit", PHOTO)))


def test_a_model_with_no_image_input_says_so(server):
    assert "image" in refusal(send(server, "no_image", PHOTO)).replace("no_image", "")


def test_a_label_file_overrides_the_model_s_own(server):
    found = ask(server, "renamed", PHOTO)["predictions"]
    assert {(p["class"], p["label"]) for p in found} == set(enumerate(WORDS)) != set(NAMES)


def test_scores_and_limits(server):
    levels = np.uint8([[10, 250, 0, 130, 200, 60, 90]])
    order = np.argsort(-1.0 * levels[0])

    def check(model, scores, count, **fields):
        found = ask(server, model, save(levels), **fields)["predictions"]
        assert [p["class"] for p in found] == [*order[:count]]
        assert_near([p["confidence"] for p in found], scores[order[:count]], 1e-4)

    shares = levels[0] / 255
    check("plain_row", shares, 5)
    check("plain_row", shares, 7, max_results=10_000)
    check("plain_row", shares, 3, min_confidence=0.5)
    check("plain_row", shares, 0, min_confidence=1)
    check("logits", softmax(shares), 5)
    check("probabilities", np.minimum(4 * shares, 1), 5)
    check("limited", shares, 2)
    check("limited", shares, 3, max_results=6)
    check("limited", shares, 6, max_results=6, min_confidence=0)


def test_files_beside_a_model_are_read_and_read_again(tmp_path):
    folder = write(
        tmp_path / "models",
        {
            "loose.onnx": FIVE,
            "loose.photo.textproto": f"\ufeff# From an editor on Windows.\r\n{PLAIN}\r\n",
            "loose.labels.txt": LINES,
            "late.onnx": FIVE,
            "foldered/1/model.onnx": FIVE,
            "foldered/photo.textproto": PLAIN + "max_results: 2",
            "foldered/labels.txt": LINES.upper(),
        },
    )
    with Daemon(folder) as daemon:
        assert labels(daemon, "loose") == WORDS
        assert [p["label"] for p in ask(daemon, "foldered", PHOTO)["predictions"]] == ["ANT", "BEE"]
        assert "channels" in refusal(send(daemon, "late", PHOTO))

        changes = {
            "loose.labels.txt": LINES.title(),
            "late.photo.textproto": PLAIN,
            "late.labels.txt": LINES,
            "foldered/photo.textproto": PLAIN + "max_results: 3",
        }
        write(folder, changes)
        daemon.reload()
        assert labels(daemon, "loose") == LINES.title().split()
        assert labels(daemon, "late") == WORDS
        assert ask(daemon, "foldered", PHOTO)["count"] == 3

        write(folder, {"foldered/photo.textproto": "\nchanels: rgb"})
        (folder / "late.photo.textproto").unlink()
        daemon.reload()
        assert re.search(r"photo\.textproto.*2.*chanels", daemon.log())
        assert ask(daemon, "foldered", PHOTO)["count"] == 3
        assert "channels" in refusal(send(daemon, "late", PHOTO))


def test_the_watch_covers_those_files(tmp_path):
    files = {"m.onnx": FIVE, "m.photo.textproto": PLAIN, "m.labels.txt": LINES}
    folder = write(tmp_path / "models", files)
    write(tmp_path, {"config": "watch_seconds: 1"})
    with Daemon(folder, "--config", tmp_path / "config") as daemon:
        write(folder, {"m.labels.txt": LINES.upper()})
        wait_until(lambda: labels(daemon, "m") == LINES.upper().split())
        write(folder, {"m.photo.textproto": PLAIN + "max_results: 1"})
        wait_until(lambda: ask(daemon, "m", PHOTO)["count"] == 1)


def test_which_source_wins(tmp_path):
    files = {
        "keyed.onnx": FIVE,
        "keyed.labels.txt": LINES,
        "keyed.photo.textproto": PLAIN + "max_results: 1  min_confidence: 0.15",
        "triton/1/model.onnx": FIVE,
        "triton/labels.txt": LINES,
        "triton/named.txt": LINES.title(),
        "triton/config.pbtxt": 'output { name: "Clip4_0"  data_type: TYPE_FP32  dims: 5'
        '  label_filename: "named.txt" }  max_batch_size: 8',
        "export.onnx": detector(),
        "export.labels.txt": LINES,
        "pixels.onnx": COLOUR,
        "pixels.photo.textproto": "channels: bgr  mean: [1, 2, 3]",
    }
    folder = write(tmp_path / "models", files)
    models = {
        "keyed": Served(folder / "keyed.onnx", "max_results: 4", LINES.upper().encode()),
        "triton": Served(folder / "triton", PLAIN, LINES.upper().encode()),
        "export": Served(folder / "export.onnx"),
        "pixels": Served(folder / "pixels.onnx", "mean: [10, 20, 30]"),
    }
    with serve(tmp_path, models) as daemon:
        found = ask(daemon, "keyed", PHOTO)["predictions"]
        assert [p["label"] for p in found] == ["ANT", "BEE", "COW"]
        assert labels(daemon, "triton") == LINES.title().split()
        assert set(labels(daemon, "export")) == set(WORDS)
        assert_near(seen(daemon, "pixels", PHOTO), scene(40, 30)[..., ::-1] - [10, 20, 30], 0)


@pytest.mark.parametrize(
    ("setting", "named"),
    [
        ('decoder: "yolo"', "yolox"),
        ("chanels: rgb", "channels"),
        ("channels: cmyk", "channels"),
        ("mean: [1, 2]", "mean"),
        ("std: 0", "std"),
        ("pixel_range: 0", "pixel_range"),
        ("raw_bytes: true  mean: 1", "raw_bytes"),
        ("min_confidence: 40", "min_confidence"),
        ("max_results: 0", "max_results"),
        ("iou_threshold: 2", "iou_threshold"),
        ("pad_value: 256", "pad_value"),
        ("size_multiple: 0", "size_multiple"),
    ],
)
def test_a_wrong_setting_is_named(tmp_path, setting, named):
    write(tmp_path, {"config": f'model {{ path: "{SHAPES}"  photo {{ {setting} }} }}'})
    result = run("inferryd", "--config", tmp_path / "config", "--check-config")
    assert result.returncode != 0
    assert named in result.stderr


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("0,ant\n1,bee\ncow\n3,dog\n4,eel\n", 'line 3 is "cow"'),
        ("O,ant\n1,bee\n2,cow\n3,dog\n4,eel\n", 'line 1 is "O,ant"'),
        ("0 ant\n1 bee\n2 cow\n3 dog\n4eel\n", 'line 5 is "4eel"'),
        ("0,ant\n1,bee\n1,cow\n3,dog\n4,eel\n", "lines 2 and 3 both have the class number 1"),
    ],
)
def test_an_odd_line_among_numbered_labels_is_named(tmp_path, text, message):
    write(tmp_path, {"m.onnx": FIVE, "m.labels.txt": text})
    result = run("inferryd", tmp_path, "--check-config")
    assert (result.returncode, message in result.stderr) == (1, True), result.stderr
