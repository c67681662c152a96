#!/usr/bin/env python3
"""Measures a daemon that serves the SSD: time to ready, memory, and the three stage timings.

Run it with nothing else running.
"""

import re
import statistics
import sys
import tempfile
import time
from pathlib import Path

sys.path.append(str(Path(__file__).resolve().parents[1] / "e2e/support"))

from harness import SHAPES, SHARED, SSD, Daemon, noise, parameters_of

SSD_FILE = SHARED / f"models/{SSD}.tflite"


def megabytes(pid, *fields):
    rollup = Path(f"/proc/{pid}/smaps_rollup").read_text()
    return sum(int(re.search(rf"^{f}: +(\d+)", rollup, re.M)[1]) for f in fields) * 1024 / 1e6


def seconds_to_ready(cache, *flags):
    start = time.perf_counter()
    with Daemon(SSD_FILE, *flags, cache=cache):
        return time.perf_counter() - start


def report_start_and_memory(*flags):
    cold, warm = [], []
    for _ in range(3):
        with tempfile.TemporaryDirectory() as cache:
            cold.append(seconds_to_ready(cache, *flags))
            warm.append(seconds_to_ready(cache, *flags))
    print(f"inferryd {SSD} {' '.join(flags)}")
    print(f"  ready, slowest of 3: {max(cold):.2f} s cold, {max(warm):.2f} s warm")
    with tempfile.TemporaryDirectory() as cache, Daemon(SSD_FILE, *flags, cache=cache) as daemon:
        image = noise(1, 300, 300, 3)
        for _ in range(1000):
            daemon.infer(SSD, image)
        private = megabytes(daemon.process.pid, "Private_Clean", "Private_Dirty")
        heap = megabytes(daemon.process.pid, "Anonymous")
        worker = max(megabytes(pid, "Rss") for pid in daemon.workers().values())
        print(f"  after 1000 requests: daemon {private:.1f} MB private ({heap:.1f} anonymous)")
        print(f"  largest worker: {worker:.1f} MB resident")


def report_stages():
    print("transfer: copy, medians of 50 in microseconds")
    print("| Model | Input | H2D | Compute | D2H | Sum / time in the worker |\n" + "|---" * 6 + "|")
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
            medians = " | ".join(f"{statistics.median(r[s] for r in runs):.0f}" for s in stages)
            share = statistics.median(sum(r[s] for s in stages) / r["worker_us"] for r in runs)
            print(f"| {model} | {list(shape)} | {medians} | {share:.3f} |")


if __name__ == "__main__":
    report_start_and_memory()
    report_start_and_memory("--split-cpu", "2")
    report_stages()
