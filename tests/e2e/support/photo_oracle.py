"""What the models' makers compute before and after a model, in Pillow, NumPy and OpenCV."""

import io
import itertools
from dataclasses import dataclass
from fractions import Fraction

import cv2
import numpy as np
from PIL import Image, ImageOps

BOX = ("x_min", "y_min", "x_max", "y_max")

# In levels of a pixel.
RESIZING = 1  # Pillow rounds between its two passes.
# Decoding at a smaller scale blurs a little. A shift by a sixth of a pixel would exceed this.
SCALED_DECODING = 6


def shown(photo):
    """The file as a viewer shows it on a white page."""
    image = ImageOps.exif_transpose(Image.open(io.BytesIO(photo))).convert("RGBA")
    return Image.alpha_composite(Image.new("RGBA", image.size, "white"), image).convert("RGB")


@dataclass
class Fitted:
    """A model's input, and the place on it of the whole photo."""

    pixels: np.ndarray
    photo_size: tuple
    size: tuple
    corner: tuple = (0, 0)

    def planes(self):
        return np.float32(self.pixels).transpose(2, 0, 1)[None]

    def to_photo(self, points):
        """For x and y in turn."""
        pairs = (np.reshape(points, (-1, 2)) - self.corner) * self.photo_size / self.size
        return np.clip(pairs, 0, self.photo_size).reshape(np.shape(points))


def fit(image, size, mode="stretch", pad=114):
    if mode == "stretch":
        return Fitted(np.asarray(image.resize(size, Image.BILINEAR)), image.size, size)
    ratios = np.divide(size, image.size)
    if mode == "crop":
        whole = ratios.max() * np.array(image.size)
        pixels = np.asarray(ImageOps.fit(image, size, Image.BILINEAR))
        return Fitted(pixels, image.size, whole, (size - whole) / 2)
    # Ultralytics rounds, and YOLOX cuts off.
    whole = round if mode == "letterbox" else int
    inner = tuple(max(1, whole(side * min(map(Fraction, size, image.size)))) for side in image.size)
    corner = tuple(np.subtract(size, inner) // 2) if mode == "letterbox" else (0, 0)
    canvas = Image.new("RGB", size, (pad,) * 3)
    canvas.paste(image.resize(inner, Image.BILINEAR), corner)
    return Fitted(np.asarray(canvas), image.size, inner, corner)


def softmax(logits):
    powers = np.exp(logits - logits.max(-1, keepdims=True))
    return powers / powers.sum(-1, keepdims=True)


def overlap(a, b):
    """Intersection over union."""
    a, b = np.asarray(a), np.asarray(b)
    both = np.prod(np.maximum(np.minimum(a[2:], b[2:]) - np.maximum(a[:2], b[:2]), 0))
    return both / (np.prod(a[2:] - a[:2]) + np.prod(b[2:] - b[:2]) - both)


def corners_of(centres_and_sizes):
    centres, sizes = centres_and_sizes[:, :2], centres_and_sizes[:, 2:4]
    return np.hstack([centres - sizes / 2, centres + sizes / 2])


def detections(fitted, boxes, classes, scores, least=0.4, most=20, iou=None):
    """The class, score and box on the photo of each. Boxes come in the input's pixels."""
    kept = []
    for i in np.argsort(-scores, kind="stable")[: np.sum(scores >= least)]:
        rivals = [k for k in kept if iou and classes[k] == classes[i]]
        if all(overlap(boxes[i], boxes[k]) <= iou for k in rivals):
            kept.append(i)
    found = [(int(classes[i]), scores[i], fitted.to_photo(boxes[i])) for i in kept]
    # A box that lies wholly on a letterbox's bars is not on the photo.
    return [entry for entry in found if all(entry[2][2:] > entry[2][:2])][:most]


def yolo(fitted, boxes, class_scores, iou=0.7, **limits):
    best = class_scores.argmax(1), class_scores.max(1)
    return detections(fitted, corners_of(boxes), *best, iou=iou, **limits)


def off_the_grids(rows, width, height):
    """YOLOX's offsets from each cell, and logarithms of sizes, as centres and sizes in pixels."""
    cells = np.array(
        [
            (x, y, stride)
            for stride in (8, 16, 32)
            for y, x in np.ndindex(height // stride, width // stride)
        ]
    )
    return np.hstack([rows[:, :2] + cells[:, :2], np.exp(rows[:, 2:4])]) * cells[:, 2:]


def box_of(prediction):
    return [prediction[key] for key in BOX]


def assert_near(actual, expected, tolerance):
    assert np.shape(actual) == np.shape(expected)
    np.testing.assert_allclose(np.float64(actual), np.float64(expected), rtol=0, atol=tolerance)


def assert_detections(answer, expected, labels, score_tolerance=1e-4):
    """Boxes may differ by their rounding alone."""
    found = answer["predictions"]
    assert expected
    assert [(p["class"], p["label"]) for p in found] == [(c, labels[c]) for c, _, _ in expected]
    assert_near([p["confidence"] for p in found], [s for _, s, _ in expected], score_tolerance)
    assert_near([box_of(p) for p in found], [box for _, _, box in expected], 0.52)


def text_boxes(fitted, probabilities, least=0.6):
    """The score, and the corners on the photo clockwise from the top left, of each patch."""
    outlines, _ = cv2.findContours(
        np.uint8(probabilities > 0.3), cv2.RETR_LIST, cv2.CHAIN_APPROX_SIMPLE
    )
    found = []
    for outline in outlines:
        centre, (width, height), angle = rectangle = cv2.minAreaRect(outline)
        if min(width, height) < 3:
            continue
        corners = cv2.boxPoints(rectangle)
        # Cells on the edge are inside, though OpenCV's corners have only single precision.
        score = np.mean(
            [
                probabilities[y, x]
                for y, x in np.ndindex(probabilities.shape)
                if cv2.pointPolygonTest(corners, (x, y), True) > -2e-4
            ]
        )
        margin = 1.5 * width * height / (2 * (width + height))
        grown = cv2.boxPoints((centre, (width + 2 * margin, height + 2 * margin), angle))
        grown += 0.5  # OpenCV counts from a pixel's centre, and answers from its corner.
        left, right = (
            sorted(p, key=lambda p: p[1]) for p in np.split(grown[grown[:, 0].argsort()], 2)
        )
        if score >= least:
            found.append((score, fitted.to_photo([left[0], right[0], right[1], left[1]])))
    return found


def ctc(steps, characters):
    """The text, and the mean probability of its characters."""
    runs = itertools.groupby(steps, np.argmax)
    kept = [(characters[best - 1], next(run).max()) for best, run in runs if best]
    return "".join(character for character, _ in kept), np.mean([score for _, score in kept])


def spread(fitted, scores):
    """Scores of the shape [height, width, classes], interpolated at each pixel of the photo."""
    for axis in (0, 1):
        count, side = scores.shape[axis], fitted.photo_size[1 - axis]
        on_input = (np.arange(side) + 0.5) * fitted.size[1 - axis] / side + fitted.corner[1 - axis]
        places = np.clip(on_input * count / fitted.pixels.shape[axis] - 0.5, 0, count - 1)
        low = np.int32(places)
        share = np.float32(places - low).reshape([-1 if a == axis else 1 for a in range(3)])
        high = np.minimum(low + 1, count - 1)
        scores = scores.take(low, axis) * (1 - share) + scores.take(high, axis) * share
    return scores
