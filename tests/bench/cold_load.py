#!/usr/bin/env python3
"""Measures how much longer a request takes while another model is compiled and loaded.

Each model starts from an empty cache. The aim is at most 250 ms. Run it with nothing else running.
"""

import statistics
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

sys.path.append(str(Path(__file__).resolve().parents[1] / "e2e/support"))

from common import median_text, print_header, print_row, times_ms
from harness import SHARED, SSD, Daemon, make_inputs, noise
from repositories import heavy, write

SERVED = "mobilenet_v2_100_224_f32"
LOADED = [
    SSD,
    "ssd_mobilenet_v1_coco_300_uint8",
    "ppocr_v3_det_dbnet_dynamic",
    "yolox_nano_coco_416",
]
LARGE = "matmul_256_mib"


def latencies_during(daemon, work):
    """The latencies, in ms, of back-to-back requests sent while `work` runs."""
    name = daemon.client.get_model_metadata(SERVED).inputs[0].name
    inputs = make_inputs({name: noise(1, 224, 224, 3)})
    times = []
    with ThreadPoolExecutor(1) as pool:
        working = pool.submit(work)
        while not working.done():
            times += times_ms(lambda: daemon.client.infer(SERVED, inputs), 1)
        working.result()
    return times


def report(folder, model):
    flags = ("--model-control-mode=explicit", f"--load-model={SERVED}")
    with (
        tempfile.TemporaryDirectory() as cache,
        Daemon(SHARED / "models", folder, *flags, cache=cache) as daemon,
    ):
        quiet = latencies_during(daemon, lambda: time.sleep(2))
        busy = latencies_during(daemon, lambda: daemon.client.load_model(model))
    delay = max(busy) - statistics.median(quiet)
    medians = (median_text(times, 1) for times in (quiet, busy))
    print_row(model, f"{sum(busy) / 1000:.1f}", *medians, f"{delay:.0f}")


if __name__ == "__main__":
    print_header(
        "Model loaded", "Load, s", "Median before, ms", "Median during, ms", "Worst delay, ms"
    )
    with tempfile.TemporaryDirectory() as scratch:
        write(Path(scratch), {f"{LARGE}.onnx": heavy(0, width=2048, layers=16)})
        for loaded in [*LOADED, LARGE]:
            report(scratch, loaded)
