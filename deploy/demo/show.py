"""Prints a picture beside the bundled model's mask for it, as text.

inferry infer shapes shapes.png --json | python3 show.py shapes.png
"""

import argparse
import base64
import io
import json
import math
import sys
from collections.abc import Callable
from typing import Any

from PIL import Image

COLUMNS = 36
CHARACTER_ASPECT = 2  # A character is about twice as tall as it is wide.
CLASS_CHARACTERS = " CST"
MIN_COLOUR_DISTANCE = 50


def panel(title: str, image: Image.Image, character_of: Callable[[Any], str]) -> list[str]:
    rows = max(1, round(COLUMNS * image.height / image.width / CHARACTER_ASPECT))
    small = image.resize((COLUMNS, rows), Image.Resampling.NEAREST)
    lines = (
        "".join(character_of(small.getpixel((x, y))) for x in range(COLUMNS)) for y in range(rows)
    )
    edge = "+" + "-" * COLUMNS + "+"
    return [title, edge, *(f"|{line}|" for line in lines), edge]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("picture")
    picture = Image.open(parser.parse_args().picture).convert("RGB")
    mask = Image.open(io.BytesIO(base64.b64decode(json.load(sys.stdin)["mask"])))
    paper: Any = picture.getpixel((0, 0))

    def ink(colour: tuple[int, ...]) -> str:
        return "#" if math.dist(colour, paper) > MIN_COLOUR_DISTANCE else " "

    left = panel("The picture", picture, ink)
    right = panel("C circle, S square, T triangle", mask, lambda number: CLASS_CHARACTERS[number])
    for one, other in zip(left, right, strict=True):
        print(f"{one:{COLUMNS + 2}}  {other}")


if __name__ == "__main__":
    main()
