#!/usr/bin/env python3
"""Times the way from a 1080p JPEG to the SSD's input, in the daemon and in OpenCV. Run it alone."""

import os
import statistics
import sys
import time
from pathlib import Path

sys.path.append(str(Path(__file__).resolve().parents[1] / "e2e/support"))

import cv2
import numpy as np
from harness import SHARED, Daemon, parameters_of
from photo_client import photo_input
from photo_writers import save
from PIL import Image

MODEL = "ssd_mobilenet_v1_coco_300_uint8"
SIZE = (300, 300)
ROUNDS, RUNS = 9, 40


def frames():
    """The shared photos are small, and stretching one would leave little to decode."""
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
    def milliseconds(file):
        start = time.perf_counter()
        small = cv2.resize(
            cv2.imdecode(np.frombuffer(file, np.uint8), flags), SIZE, interpolation=interpolation
        )
        cv2.cvtColor(small, cv2.COLOR_BGR2RGB)
        return 1000 * (time.perf_counter() - start)

    return milliseconds


def main():
    os.sched_setaffinity(0, {min(os.sched_getaffinity(0))})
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
        print(f"OpenCV {cv2.__version__}\n")
        print("| JPEG | KB | " + " | ".join(sides) + " |\n" + "|---" * (len(sides) + 2) + "|")
        for name, file in frames().items():
            rounds = np.array(
                [
                    [statistics.median(side(file) for _ in range(RUNS)) for side in sides.values()]
                    for _ in range(ROUNDS)
                ]
            )
            cells = [f"{np.median(rounds[:, 0]):.1f}"]
            for peer in rounds.T[1:]:
                low, ratio, high = np.percentile(rounds[:, 0] / peer, [0, 50, 100])
                cells.append(f"{np.median(peer):.1f}: {ratio:.2f} ({low:.2f} to {high:.2f})")
            print(f"| {name} | {len(file) // 1000} | " + " | ".join(cells) + " |")


if __name__ == "__main__":
    main()
