"""Draws scenes of circles, squares and triangles, with a class label for every pixel.

Colour, area, position and rotation are chosen without regard to the class, so only the outline
tells the shapes apart.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

CLASS_NAMES = ("background", "circle", "square", "triangle")
BACKGROUND, CIRCLE, SQUARE, TRIANGLE = range(len(CLASS_NAMES))
SHAPE_KINDS = (CIRCLE, SQUARE, TRIANGLE)

MIN_RADIUS = 8.0
MAX_RADIUS = 26.0

_SIDES = {SQUARE: 4, TRIANGLE: 3}
_MIN_CONTRAST = 0.35
_MIN_GAP = 5.0
_PIXELS_PER_SHAPE = 2000
_PLACEMENT_TRIES = 30


@dataclass(frozen=True)
class Shape:
    kind: int
    x: float
    y: float
    radius: float  # Of the circle with the same area.
    rotation: float  # In radians; at 0 a polygon rests on a side.

    @property
    def inner_radius(self) -> float:
        if self.kind == CIRCLE:
            return self.radius
        sides = _SIDES[self.kind]
        return self.radius * math.sqrt(math.pi / (sides * math.tan(math.pi / sides)))

    @property
    def outer_radius(self) -> float:
        if self.kind == CIRCLE:
            return self.radius
        return self.inner_radius / math.cos(math.pi / _SIDES[self.kind])

    def depth(self, height: int, width: int) -> NDArray[np.float32]:
        """How far inside the outline each pixel's centre lies; negative outside."""
        right = (np.arange(width) + 0.5 - self.x).astype(np.float32)[None, :]
        down = (np.arange(height) + 0.5 - self.y).astype(np.float32)[:, None]
        if self.kind == CIRCLE:
            distance = np.sqrt(right**2 + down**2)
        else:
            sides = _SIDES[self.kind]
            normals = [self.rotation + math.tau * side / sides for side in range(sides)]
            distance = np.max([right * math.sin(a) + down * math.cos(a) for a in normals], axis=0)
        return np.asarray(self.inner_radius - distance, np.float32)


@dataclass(frozen=True)
class Scene:
    image: NDArray[np.float32]  # [height, width, 3], RGB from 0 to 1.
    labels: NDArray[np.uint8]  # [height, width], indices into CLASS_NAMES.
    shapes: Sequence[Shape]


def random_scene(rng: np.random.Generator, height: int, width: int) -> Scene:
    """Separate shapes of any kind, size and rotation."""
    wanted = rng.integers(1, max(1, height * width // _PIXELS_PER_SHAPE), endpoint=True)
    shapes: list[Shape] = []
    for _ in range(wanted):
        kind = SHAPE_KINDS[rng.integers(len(SHAPE_KINDS))]
        radius = rng.uniform(MIN_RADIUS, MAX_RADIUS)
        shape = _place(rng, height, width, Shape(kind, 0, 0, radius, 0), shapes)
        if shape is not None:
            shapes.append(shape)
    return _paint(rng, height, width, shapes)


def one_of_each(rng: np.random.Generator, height: int, width: int) -> Scene:
    """Three large, upright shapes."""
    layouts = [
        (_largest_radius(height / rows, width / columns), rows, columns)
        for rows, columns in ((2, 2), (1, 3), (3, 1))
    ]
    radius, rows, columns = max(layouts)
    if radius < MIN_RADIUS:
        raise ValueError(f"three shapes do not fit in a picture {height} high and {width} wide")
    shapes = []
    for kind, slot in zip(SHAPE_KINDS, rng.permutation(rows * columns), strict=False):
        row, column = divmod(int(slot), columns)
        x = (column + 0.5) * width / columns
        y = (row + 0.5) * height / rows
        if kind == TRIANGLE:
            y += 0.35 * radius  # Its tip is twice as far from its centre as its base is.
        shapes.append(Shape(kind, x, y, radius, rotation=0))
    return _paint(rng, height, width, shapes)


def _largest_radius(slot_height: float, slot_width: float) -> float:
    triangle_width_per_radius = 2.7
    room = min(slot_height, slot_width) - 2 * _MIN_GAP
    return min(room / triangle_width_per_radius, 0.95 * MAX_RADIUS)


def _place(
    rng: np.random.Generator, height: int, width: int, model: Shape, others: Sequence[Shape]
) -> Shape | None:
    """A copy of `model`, turned and moved to a free spot, if one is found."""
    reach = model.outer_radius
    if 2 * reach > min(height, width):
        return None
    for _ in range(_PLACEMENT_TRIES):
        x, y = rng.uniform(reach, width - reach), rng.uniform(reach, height - reach)
        if all(
            math.hypot(x - other.x, y - other.y) > reach + other.outer_radius + _MIN_GAP
            for other in others
        ):
            return Shape(model.kind, x, y, model.radius, rng.uniform(0, math.tau))
    return None


def _paint(rng: np.random.Generator, height: int, width: int, shapes: Sequence[Shape]) -> Scene:
    background = rng.random(3, np.float32)
    image = np.tile(background, (height, width, 1))
    labels = np.full((height, width), BACKGROUND, np.uint8)
    for shape in shapes:
        depth = shape.depth(height, width)
        coverage = np.clip(depth + 0.5, 0, 1)[:, :, None]
        image += coverage * (_contrasting_colour(rng, background) - background)
        labels[depth > 0] = shape.kind
    grain = rng.uniform(0, 0.08)
    image += grain * (rng.random(image.shape, np.float32) - 0.5)
    return Scene(np.clip(image, 0, 1), labels, shapes)


def _contrasting_colour(
    rng: np.random.Generator, background: NDArray[np.float32]
) -> NDArray[np.float32]:
    while True:
        colour = rng.random(3, np.float32)
        if np.linalg.norm(colour - background) >= _MIN_CONTRAST:
            return colour
