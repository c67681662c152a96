#!/usr/bin/env python3
"""Times decoding and resizing a 1080p JPEG to the SSD's input, in the daemon and in OpenCV.

Run it with nothing else running.
"""

import os
import statistics
import sys
from pathlib import Path

sys.path.append(str(Path(__file__).resolve().parents[1] / "e2e/support"))

import cv2
import numpy as np
from common import cores, median_text, print_header, print_row, spread, times_ms
from harness import SHARED, Daemon, parameters_of
from photo_client import photo_input
from photo_writers import save
from PIL import Image

MODEL = "ssd_mobilenet_v1_coco_300_uint8"
SIZE = (300, 300)
ROUNDS, RUNS = 9, 40


def frames():
    """Tiles the small shared photos, because an upscaled one would have little detail to decode."""
    frame = Image.new("RGB", (1920, 1080))
    names = ["pets.jpg", "coffee.png", "astronaut.png", "cat_chelsea.png"]
    photos = [Image.open(SHARED / "images" / name) for name in names]
    for i, (row, column) in enumerate(np.ndindex(4, 5)):
        frame.paste(photos[i % len(photos)], (400 * column, 300 * row))
    return {
        "Quality 75, 4:2:0": save(frame, "JPEG", quality=75),
        "Quality 90, 4:2:0": save(frame, "JPEG", quality=90),
        "Quality 95, 4:2:2": save(frame, "JPEG", quality=95, subsampling=1),
        "Quality 90, 4:2:0, progressive": save(frame, "JPEG", quality=90, progressive=True),
    }


def opencv(flags, interpolation):
    def convert(file):
        image = cv2.imdecode(np.frombuffer(file, np.uint8), flags)
        cv2.cvtColor(cv2.resize(image, SIZE, interpolation=interpolation), cv2.COLOR_BGR2RGB)

    return lambda file: times_ms(lambda: convert(file), 1)[0]


def main():
    os.sched_setaffinity(0, cores()[:1])
    cv2.setNumThreads(1)
    with Daemon(SHARED / f"models/{MODEL}.tflite") as daemon:

        def ours(file):
            return parameters_of(daemon.client.infer(MODEL, photo_input(file)))["photo_us"] / 1000

        sides = {
            "Inferry": ours,
            "OpenCV": opencv(cv2.IMREAD_COLOR, cv2.INTER_LINEAR),
            "OpenCV, at half size": opencv(cv2.IMREAD_REDUCED_COLOR_2, cv2.INTER_LINEAR),
            "OpenCV, at half size and averaging": opencv(
                cv2.IMREAD_REDUCED_COLOR_2, cv2.INTER_AREA
            ),
        }
        print(f"OpenCV {cv2.__version__}")
        print_header("JPEG", "KB", *sides)
        for name, file in frames().items():
            rounds = np.array(
                [
                    [statistics.median(side(file) for _ in range(RUNS)) for side in sides.values()]
                    for _ in range(ROUNDS)
                ]
            )
            own, *peers = rounds.T
            cells = (f"{median_text(peer, 1)}: {spread(own / peer)}" for peer in peers)
            print_row(name, len(file) // 1000, median_text(own, 1), *cells)


if __name__ == "__main__":
    main()
