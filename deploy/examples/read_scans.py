"""Turns each scan in a folder into a text file, with the two models of ocr.textproto.

    inferryd --config ocr.textproto &
    python3 read_scans.py scans/ texts/

It needs Pillow, and takes what that can open. Lines are read across the whole page, so columns
are not told apart.
"""

import argparse
import io
import json
import os
import sys
import urllib.error
import urllib.parse
import urllib.request
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from PIL import Image, ImageOps, ImageSequence

Corners = list[list[int]]  # Four [x, y], clockwise from the top left.

LINES_AT_ONCE = 8  # So that the daemon can batch them.
MARGIN = 0.12  # Of a line's height.
TIMEOUT_SECONDS = 300


class DaemonError(Exception):
    """It would fail every other scan too."""


@dataclass(frozen=True)
class Model:
    url: str
    name: str

    def ask(self, image: Image.Image) -> list[dict[str, Any]]:
        file = io.BytesIO()
        image.save(file, "PNG", compress_level=1)
        address = f"{self.url}/v1/vision/custom/{urllib.parse.quote(self.name, safe='')}"
        request = urllib.request.Request(address, file.getvalue())
        if token := os.environ.get("INFERRY_TOKEN"):
            request.add_header("Authorization", f"Bearer {token}")
        try:
            with urllib.request.urlopen(request, timeout=TIMEOUT_SECONDS) as response:
                return list(json.load(response)["predictions"])
        except urllib.error.HTTPError as error:
            is_json = error.headers.get_content_type() == "application/json"
            message = json.load(error)["error"] if is_json else str(error)
            raise (ValueError if error.code == 413 else DaemonError)(message) from error
        except OSError as error:
            raise DaemonError(f"no answer from {self.url}: {error}") from error


def on_white_paper(page: Image.Image) -> Image.Image:
    if page.mode.startswith("I;16"):  # Converting would clip it.
        page = page.convert("I").point(lambda level: level / 257)
    page = page.convert("RGBA")
    return Image.alpha_composite(Image.new("RGBA", page.size, "white"), page).convert("RGB")


def cut_out(page: Image.Image, corners: Corners) -> Image.Image:
    """The line of text, made level, with a margin: the finder's boxes clip the tallest letters."""
    top_left, top_right, _, bottom_left = (complex(*corner) for corner in corners)
    along, down = top_right - top_left, bottom_left - top_left
    side = MARGIN * abs(down) * along / max(abs(along), 1)
    start = top_left - side - MARGIN * down
    along, down = along + 2 * side, down * (1 + 2 * MARGIN)
    points = (start, start + down, start + down + along, start + along)
    return page.transform(
        (max(1, round(abs(along))), max(1, round(abs(down)))),
        Image.Transform.QUAD,
        [number for point in points for number in (point.real, point.imag)],
        Image.Resampling.BICUBIC,
        fillcolor="white",
    )


def continues(before: Corners, after: Corners) -> bool:
    """Whether the second starts on the row where the first ends."""
    middle = (after[0][1] + after[3][1]) / 2
    return after[0][0] > before[0][0] and before[1][1] < middle < before[2][1]


def read_page(page: Image.Image, finder: Model, reader: Model) -> str:
    places = [found["corners"] for found in finder.ask(page)]
    with ThreadPoolExecutor(LINES_AT_ONCE) as pool:
        readings = list(pool.map(lambda corners: reader.ask(cut_out(page, corners)), places))
    lines: list[str] = []
    previous = None
    for corners, reading in zip(places, readings, strict=True):
        if not reading:
            continue
        if previous and continues(previous, corners):
            lines[-1] += " " + reading[0]["label"].strip()
        else:
            lines.append(reading[0]["label"].strip())
        previous = corners
    return "".join(line + "\n" for line in lines)


def read_scan(path: Path, finder: Model, reader: Model) -> str:
    """A form feed parts the pages of a TIFF."""
    with Image.open(path) as file:
        pages = ImageSequence.Iterator(file) if file.format == "TIFF" else [file]
        upright = (ImageOps.exif_transpose(page) or page for page in pages)
        return "\f".join(read_page(on_white_paper(page), finder, reader) for page in upright)


def main() -> int:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("scans", type=Path, help="a folder of pictures")
    parser.add_argument("texts", type=Path, help="gets page.jpg.txt for page.jpg")
    parser.add_argument("--url", default="http://127.0.0.1:8000", help="a token: $INFERRY_TOKEN")
    parser.add_argument("--finder", default="find_text", help="a model with the decoder dbnet")
    parser.add_argument("--reader", default="read_text", help="a model with the decoder ctc")
    arguments = parser.parse_args()
    if not arguments.scans.is_dir():
        parser.error(f"{arguments.scans} is no folder")
    url = (arguments.url if "://" in arguments.url else f"http://{arguments.url}").rstrip("/")
    finder, reader = Model(url, arguments.finder), Model(url, arguments.reader)

    arguments.texts.mkdir(parents=True, exist_ok=True)
    status = 0
    for path in sorted(arguments.scans.iterdir()):
        if path.name.startswith(".") or path.suffix == ".txt" or not path.is_file():
            continue
        try:
            text = read_scan(path, finder, reader)
            (arguments.texts / f"{path.name}.txt").write_text(text, encoding="utf-8")
            print(f"{path.name!r}: {len(text.splitlines())} lines")
        except DaemonError as error:
            sys.exit(f"{parser.prog}: {error}")
        except (OSError, ValueError, Image.DecompressionBombError) as error:
            print(f"{path.name!r} was skipped: {error}", file=sys.stderr)
            status = 1
    return status


if __name__ == "__main__":
    sys.exit(main())
