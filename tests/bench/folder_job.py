#!/usr/bin/env python3
"""Runs 2,000 pages of mixed sizes through DBNet as a folder job, on two one-core devices.

It checks the results, and compares the job's speed with the engine's own and its memory with a
200-page job's. Run it with nothing else running. The pages take 6 GB in the temporary folder.
"""

import filecmp
import json
import os
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path

sys.path.append(str(Path(__file__).resolve().parents[1] / "e2e"))

import numpy as np
from harness import BIN, CACHE, SHARED, children_of
from onnx_builder import onnx_runtime
from PIL import Image

MODEL = SHARED / "models/ppocr_v3_det_dbnet_dynamic.onnx"
SIZES = [(height, width) for height in (320, 416, 512, 640) for width in (320, 416, 480, 576, 640)]
PAGES = 2000
ROUNDS = 3
ENVIRONMENT = {**os.environ, "CACHE_DIRECTORY": str(CACHE)}


def write_pages(folder, few):
    scan = Image.open(SHARED / "images/page_text.png").convert("RGB")
    folder.mkdir()
    few.mkdir()
    for i in range(PAGES):
        pixels = np.roll(np.asarray(scan.resize(SIZES[i % len(SIZES)][::-1])), i // len(SIZES), 1)
        np.save(folder / f"{i}.npy", np.float32(pixels.transpose(2, 0, 1) / 58 - 2).copy())
        if i < PAGES // 10:
            os.link(folder / f"{i}.npy", few / f"{i}.npy")
    os.sync()


def start(pages, out, *flags):
    command = [BIN / "inferry", "run", MODEL, pages, "--out", out, "--split-cpu", "2", "--json"]
    return subprocess.Popen([*command, *flags], stdout=subprocess.PIPE, env=ENVIRONMENT)


def peak_megabytes(pid):
    return int(Path(f"/proc/{pid}/status").read_text().split("VmHWM:")[1].split()[0]) / 1000


def job(pages, out, *flags):
    """The report, and the peak memory of the command and of each worker."""
    process, peaks, pids = start(pages, out, *flags), {}, []
    while process.poll() is None:
        time.sleep(0.2)
        if not pids and any(out.glob("*.npy")):
            pids = [process.pid, *children_of(process.pid)]
        with suppress(OSError, IndexError):
            peaks |= {pid: peak_megabytes(pid) for pid in pids}
    assert process.returncode == 0
    return json.load(process.stdout), [round(peak) for peak in peaks.values()]


def engine_rate():
    """Pages a second from `inferry bench`, on both cores at once, with no files and no queue."""

    def on_core(core):
        milliseconds = 0
        for height, width in SIZES:
            command = ["taskset", "-c", str(core), BIN / "inferry", "bench", MODEL, "--json"]
            flags = ["--shape", f"1,3,{height},{width}", "--runs", "20", "--warm-up", "2"]
            environment = {**ENVIRONMENT, "POCL_MAX_PTHREAD_COUNT": "1"}
            printed = subprocess.check_output([*command, *flags], env=environment)
            milliseconds += json.loads(printed)["median_ms"]
        return len(SIZES) / milliseconds * 1000

    with ThreadPoolExecutor(2) as pool:
        return sum(pool.map(on_core, sorted(os.sched_getaffinity(0))[:2]))


def report_speed(pages, few, out):
    ratios = []
    for _ in range(ROUNDS):
        shutil.rmtree(out, ignore_errors=True)
        _, small = job(few, out)
        shutil.rmtree(out)
        own = engine_rate()
        report, large = job(pages, out)
        ratios.append(report["items_per_second"] / own)
        print(f"pages/s: job {report['items_per_second']:.1f}, engine {own:.1f}")
        print(f"  peak MB of the command and workers: {large}; with 200 pages: {small}")
    print(
        f"job over engine: {statistics.median(ratios):.2f} ({min(ratios):.2f} to {max(ratios):.2f})"
    )


def report_results(pages, whole, out):
    reference = onnx_runtime(str(MODEL))
    names = [f"{i}.npy" for i in range(PAGES)]
    gaps = [
        np.abs(np.load(whole / name) - reference(np.load(pages / name)[None])[0]).max()
        for name in names[::49]
    ]
    print(f"largest gap to ONNX Runtime on {len(gaps)} pages: {max(gaps):.1e}")
    with start(pages, out) as process:
        while len(list(out.glob("*.npy"))) < PAGES // 2:
            assert process.poll() is None
            time.sleep(0.1)
        process.kill()
    report, _ = job(pages, out, "--resume")
    same, _, _ = filecmp.cmpfiles(whole, out, names, shallow=False)
    print(f"killed after {report['resumed']} pages and resumed: {len(same)} files are the same")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        pages, few, whole, resumed = (Path(scratch) / name for name in "abcd")
        write_pages(pages, few)
        report_speed(pages, few, whole)
        report_results(pages, whole, resumed)
