"""The example that turns scans into text, with its own config."""

import difflib
import os
import shutil
import subprocess
import sys

import numpy as np
import pytest
from harness import PATIENCE_SECONDS, ROOT, Daemon
from photo_writers import turned
from PIL import Image, ImageDraw, ImageFont

EXAMPLES = ROOT / "deploy/examples"
LINES = ["Invoice number 20417", "Please pay within thirty days", "Thank you for your order"]


@pytest.fixture(scope="module")
def server(shared, tmp_path_factory):
    folder = tmp_path_factory.mktemp("ocr")
    for path in [*shared.glob("models/ppocr*"), *shared.glob("labels/ppocr*")]:
        (folder / path.name).symlink_to(path)
    with Daemon("--config", shutil.copy(EXAMPLES / "ocr.textproto", folder)) as running:
        yield running


def read_scans(server, folder, *flags):
    script = [sys.executable, EXAMPLES / "read_scans.py"]
    return subprocess.run(
        [*script, folder, folder / "texts", "--url", server.http_url, *flags],
        capture_output=True,
        text=True,
        timeout=PATIENCE_SECONDS,
        env={**os.environ, "no_proxy": "*"},
    )


def letter(lines=LINES):
    page = Image.new("L", (640, 320), "white")
    for row, line in enumerate(lines):
        ImageDraw.Draw(page).text((50, 50 + 70 * row), line, font=ImageFont.load_default(30))
    return page


def assert_reads(text, lines):
    """The recogniser is small, and gets a letter or a space wrong here and there."""
    assert len(text.splitlines()) == len(lines), text
    for got, line in zip(text.splitlines(), lines, strict=True):
        assert difflib.SequenceMatcher(None, got, line).ratio() > 0.9, text


def test_a_folder_of_scans_becomes_text_and_a_bad_file_is_named(server, shared, tmp_path):
    page = letter()
    page.save(tmp_path / "plain.png")
    page.rotate(4, Image.BICUBIC, fillcolor="white").save(tmp_path / "askew ä.jpg", quality=90)
    (tmp_path / "sideways.jpg").write_bytes(turned(np.asarray(page), 6, quality=90))
    Image.fromarray(np.uint16(page) * 200 + 9000).save(tmp_path / "deep.png")
    page.save(tmp_path / "two.tiff", save_all=True, append_images=[letter(LINES[::-1])])
    letter([]).save(tmp_path / "blank.bmp")
    shutil.copy(shared / "images/page_text.png", tmp_path / "book.png")
    (tmp_path / "broken.png").write_bytes((tmp_path / "plain.png").read_bytes()[:900])

    result = read_scans(server, tmp_path)
    assert result.returncode == 1
    (complaint,) = result.stderr.splitlines()
    assert "broken.png" in complaint
    texts = {path.stem: path.read_text() for path in (tmp_path / "texts").iterdir()}
    for name in ("plain.png", "askew ä.jpg", "sideways.jpg", "deep.png"):
        assert_reads(texts.pop(name), LINES)
    for text, lines in zip(texts.pop("two.tiff").split("\f"), [LINES, LINES[::-1]], strict=True):
        assert_reads(text, lines)
    book = texts.pop("book.png").splitlines()
    assert_reads(book[0], ["Region-based segmentation"])
    assert len(book) == 7 and "extreme" in book[4], "the bent line is there"
    assert texts == {"blank.bmp": ""}


def test_a_missing_model_ends_the_job_at_the_first_scan(server, tmp_path):
    for name in ("a.png", "b.png"):
        letter().save(tmp_path / name)
    result = read_scans(server, tmp_path, "--reader", "absent")
    assert (result.returncode, result.stderr.count('no model "absent"')) == (1, 1)
