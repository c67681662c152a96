"""Reads shapes off the demo model's output, to measure its accuracy."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from drawing import BACKGROUND, SHAPE_KINDS
from numpy.typing import NDArray

# The smallest shapes the model was trained on cover 200 pixels; much less than that is a speck.
MIN_SHAPE_PIXELS = 80


def find_kinds(classes: NDArray[np.float32], height: int, width: int) -> list[int]:
    """The kind of each connected patch of cells that are not background."""
    cell_pixels = height * width / (classes.shape[0] * classes.shape[1])
    kinds = []
    for patch in connected_patches(classes.argmax(axis=-1) != BACKGROUND):
        if len(patch) * cell_pixels < MIN_SHAPE_PIXELS:
            continue
        rows, columns = np.transpose(patch)
        votes = classes[rows, columns][:, list(SHAPE_KINDS)].sum(axis=0)
        kinds.append(SHAPE_KINDS[int(votes.argmax())])
    return kinds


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
