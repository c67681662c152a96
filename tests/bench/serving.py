#!/usr/bin/env python3
"""Measures a daemon that serves the SSD: time to ready, memory, and the three stage timings.

Run it with nothing else running.
"""

import os
import sys
import tempfile
import time
from pathlib import Path

sys.path.append(str(Path(__file__).resolve().parents[1] / "e2e/support"))

from common import median_text, memory_mb, print_header, print_row
from harness import BIN, SHAPES, SHARED, SSD, Daemon, noise, parameters_of

SSD_FILE = SHARED / f"models/{SSD}.tflite"


def cold_and_warm_seconds(*arguments, programs=BIN):
    """The time until inferryd is ready with an empty kernel cache, and then with a warm one."""
    os.environ.pop("POCL_CACHE_DIR", None)  # Without it, Inferry gives PoCL an empty cache.

    def seconds_to_ready(cache):
        start = time.perf_counter()
        with Daemon(*arguments, cache=cache, program=[programs / "inferryd"]):
            return time.perf_counter() - start

    with tempfile.TemporaryDirectory() as cache:
        return seconds_to_ready(cache), seconds_to_ready(cache)


def report_start_and_memory(*flags):
    cold, warm = zip(*(cold_and_warm_seconds(SSD_FILE, *flags) for _ in range(3)), strict=True)
    print(f"inferryd {SSD} {' '.join(flags)}")
    print(f"  ready, slowest of 3: {max(cold):.2f} s cold, {max(warm):.2f} s warm")
    with tempfile.TemporaryDirectory() as cache, Daemon(SSD_FILE, *flags, cache=cache) as daemon:
        image = noise(1, 300, 300, 3)
        for _ in range(1000):
            daemon.infer(SSD, image)
        private = memory_mb(daemon.process.pid, "Private_Clean", "Private_Dirty")
        heap = memory_mb(daemon.process.pid, "Anonymous")
        worker = max(memory_mb(pid, "Rss") for pid in daemon.workers().values())
        print(f"  after 1000 requests: daemon {private:.1f} MB private ({heap:.1f} anonymous)")
        print(f"  largest worker: {worker:.1f} MB resident")


def report_stages():
    print("transfer: copy, medians of 50 in microseconds")
    print_header("Model", "Input", "H2D", "Compute", "D2H", "Sum / time in the worker")
    with Daemon(SHAPES, SSD_FILE, "--transfer", "copy") as daemon:
        for model, shape in [
            ("shapes", (1, 64, 64, 3)),
            ("shapes", (1, 256, 256, 3)),
            ("shapes", (1, 1024, 1024, 3)),
            (SSD, (1, 300, 300, 3)),
            (SSD, (8, 300, 300, 3)),
        ]:
            image = noise(*shape)
            runs = [parameters_of(daemon.request(model, image)) for _ in range(50)]
            stages = ("h2d_us", "compute_us", "d2h_us")
            medians = (median_text((r[s] for r in runs), 0) for s in stages)
            shares = (sum(r[s] for s in stages) / r["worker_us"] for r in runs)
            print_row(model, list(shape), *medians, median_text(shares, 3))


if __name__ == "__main__":
    report_start_and_memory()
    report_start_and_memory("--split-cpu", "2")
    report_stages()
