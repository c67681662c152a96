"""Draws a picture for the demo model, and shows the model's answer beside it."""

import argparse
import struct
import sys
import zlib
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from drawing import BACKGROUND, CLASS_NAMES, SHAPE_KINDS, one_of_each
from numpy.typing import NDArray

DEFAULT_SIZE = 144

MAX_PANEL_COLUMNS = 36
MAX_PANEL_ROWS = 24
CHARACTER_ASPECT = 2  # A character is about twice as tall as it is wide.
PICTURE_CHARACTERS = " #"
CLASS_CHARACTERS = " CST"
MIN_COLOUR_DISTANCE = 0.2

# The smallest shapes the model was trained on cover 200 pixels; much less than that is a speck.
MIN_SHAPE_PIXELS = 80

CLASS_COLOURS = np.array([(255, 255, 255), (0, 114, 178), (230, 159, 0), (0, 158, 115)], np.uint8)
PNG_PANEL_SIZE = 432
PNG_GUTTER = 8


@dataclass(frozen=True)
class Finding:
    kind: int
    x: float
    y: float
    confidence: float


def find_shapes(classes: NDArray[np.float32], height: int, width: int) -> list[Finding]:
    """One finding per connected patch of cells that are not background, in picture pixels."""
    cell_height, cell_width = height / classes.shape[0], width / classes.shape[1]
    findings = []
    for patch in connected_patches(classes.argmax(axis=-1) != BACKGROUND):
        if len(patch) * cell_height * cell_width < MIN_SHAPE_PIXELS:
            continue
        rows, columns = np.transpose(patch)
        votes = classes[rows, columns][:, list(SHAPE_KINDS)].sum(axis=0)
        findings.append(
            Finding(
                kind=SHAPE_KINDS[int(votes.argmax())],
                x=float(columns.mean() + 0.5) * cell_width,
                y=float(rows.mean() + 0.5) * cell_height,
                confidence=float(votes.max() / votes.sum()),
            )
        )
    return sorted(findings, key=lambda finding: finding.kind)


def connected_patches(mask: NDArray[np.bool_]) -> Iterator[list[tuple[int, int]]]:
    unvisited = {(int(row), int(column)) for row, column in np.argwhere(mask)}
    while unvisited:
        patch = [unvisited.pop()]
        for row, column in patch:  # Grows as it is walked.
            beside = {(row - 1, column), (row + 1, column), (row, column - 1), (row, column + 1)}
            patch.extend(beside & unvisited)
            unvisited -= beside
        yield patch


def resample(values: NDArray[Any], rows: int, columns: int) -> NDArray[Any]:
    """Nearest-neighbour resize of the first two axes."""
    row_indices = ((np.arange(rows) + 0.5) * values.shape[0] / rows).astype(int)
    column_indices = ((np.arange(columns) + 0.5) * values.shape[1] / columns).astype(int)
    return np.asarray(values[row_indices[:, None], column_indices])


def text_panel(title: str, indices: NDArray[Any], characters: str) -> list[str]:
    columns = indices.shape[1]
    edge = "+" + "-" * columns + "+"
    rows = ["|" + "".join(characters[index] for index in row) + "|" for row in indices.tolist()]
    return [title, edge, *rows, edge]


def text_art(image: NDArray[np.float32], classes: NDArray[np.float32]) -> str:
    height, width, _ = image.shape
    scale = min(MAX_PANEL_COLUMNS / width, MAX_PANEL_ROWS * CHARACTER_ASPECT / height)
    rows = max(1, round(height * scale / CHARACTER_ASPECT))
    columns = max(1, round(width * scale))

    background_colour = np.median(image, axis=(0, 1))
    is_ink = np.linalg.norm(image - background_colour, axis=-1) > MIN_COLOUR_DISTANCE
    picture = text_panel("The picture", resample(is_ink, rows, columns), PICTURE_CHARACTERS)
    labels = resample(classes.argmax(axis=-1), rows, columns)
    answer = text_panel("The model's answer", labels, CLASS_CHARACTERS)
    legend = ", ".join(f"{CLASS_CHARACTERS[kind]} {CLASS_NAMES[kind]}" for kind in SHAPE_KINDS)
    return "\n".join(
        f"{left:{MAX_PANEL_COLUMNS + 2}}  {right}"
        for left, right in zip([*picture, ""], [*answer, legend], strict=True)
    )


def side_by_side(image: NDArray[np.float32], classes: NDArray[np.float32]) -> NDArray[np.uint8]:
    zoom = max(1, PNG_PANEL_SIZE // max(image.shape[:2]))
    rows, columns = image.shape[0] * zoom, image.shape[1] * zoom
    picture = resample(np.rint(np.clip(image, 0, 1) * 255).astype(np.uint8), rows, columns)
    answer = resample(CLASS_COLOURS[classes.argmax(axis=-1)], rows, columns)
    gutter = np.zeros((rows, PNG_GUTTER, 3), np.uint8)
    return np.concatenate([picture, gutter, answer], axis=1)


def encode_png(pixels: NDArray[np.uint8]) -> bytes:
    def chunk(kind: bytes, data: bytes) -> bytes:
        checksum = zlib.crc32(kind + data)
        return struct.pack(">I", len(data)) + kind + data + struct.pack(">I", checksum)

    height, width, _ = pixels.shape
    bit_depth, rgb_colour_type, no_filter = 8, 2, b"\0"
    header = struct.pack(">IIBBxxx", width, height, bit_depth, rgb_colour_type)
    rows = b"".join(no_filter + row.tobytes() for row in pixels)
    chunks = chunk(b"IHDR", header) + chunk(b"IDAT", zlib.compress(rows)) + chunk(b"IEND", b"")
    return b"\x89PNG\r\n\x1a\n" + chunks


def load_single_item(path: Path, channels: int) -> NDArray[np.float32]:
    with path.open("rb") as file:
        try:
            values = np.lib.format.read_array(file)
        except ValueError as error:
            raise ValueError(f"{path} is not a usable .npy file: {error}") from error
    if values.ndim != 4 or (len(values), values.shape[3]) != (1, channels) or values.size == 0:
        raise ValueError(
            f"{path} has shape {list(values.shape)}, not [1, height, width, {channels}]"
        )
    return np.asarray(values[0], np.float32)


def run_draw(arguments: argparse.Namespace) -> None:
    scene = one_of_each(np.random.default_rng(arguments.seed), arguments.height, arguments.width)
    with arguments.output.open("wb") as file:  # Given a name, numpy would append ".npy" to it.
        np.save(file, scene.image[None])


def run_answer(arguments: argparse.Namespace) -> None:
    image = load_single_item(arguments.image, channels=3)
    classes = load_single_item(arguments.classes, channels=len(CLASS_NAMES))
    print(text_art(image, classes))
    findings = find_shapes(classes, image.shape[0], image.shape[1])
    for finding in findings:
        print(
            f"{CLASS_NAMES[finding.kind]} at x={finding.x:.0f}, y={finding.y:.0f} "
            f"({finding.confidence:.0%} sure)"
        )
    if not findings:
        print("no shapes found")
    if arguments.png:
        arguments.png.write_bytes(encode_png(side_by_side(image, classes)))
        print(f"wrote {arguments.png} (circles blue, squares orange, triangles green)")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    commands = parser.add_subparsers(dest="command", required=True)

    draw = commands.add_parser("draw", help="write a picture of a circle, a square and a triangle")
    draw.add_argument("output", type=Path, metavar="OUT.npy")
    draw.add_argument("--height", type=int, default=DEFAULT_SIZE, help="default: %(default)s")
    draw.add_argument("--width", type=int, default=DEFAULT_SIZE, help="default: %(default)s")
    draw.add_argument("--seed", type=int, default=0, help="chooses the colours and places")
    draw.set_defaults(run=run_draw)

    answer = commands.add_parser("answer", help="print the picture beside the model's answer")
    answer.add_argument("image", type=Path, metavar="IMAGE.npy")
    answer.add_argument("classes", type=Path, metavar="CLASSES.npy")
    answer.add_argument("--png", type=Path, metavar="FILE", help="also write both as an image")
    answer.set_defaults(run=run_answer)

    arguments = parser.parse_args()
    try:
        arguments.run(arguments)
    except (OSError, ValueError) as error:
        sys.exit(f"{parser.prog}: {error}")


if __name__ == "__main__":
    main()
