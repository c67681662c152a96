#!/usr/bin/env python3
"""Runs 2,000 pages of mixed sizes through DBNet as a folder job, on two one-core devices.

It checks the results, and compares the job's speed with the engine's own and its memory with a
200-page job's. Run it with nothing else running. The pages take 6 GB in the temporary folder.
"""

import filecmp
import json
import os
import shutil
import sys
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from contextlib import suppress
from pathlib import Path

sys.path.append(str(Path(__file__).resolve().parents[1] / "e2e/support"))
sys.path.append(str(Path(__file__).resolve().parents[2] / "clients/python"))

import inferry
import numpy as np
from common import cores, spread
from harness import BIN, CACHE, SHARED, children_of
from jobs import started
from load import peak_mb
from onnx_builder import onnx_runtime
from PIL import Image

MODEL = SHARED / "models/ppocr_v3_det_dbnet_dynamic.onnx"
SIZES = [(height, width) for height in (320, 416, 512, 640) for width in (320, 416, 480, 576, 640)]
PAGES = 2000
ROUNDS = 3


def write_pages(folder):
    scan = Image.open(SHARED / "images/page_text.png").convert("RGB")
    folder.mkdir()
    for i in range(PAGES):
        pixels = np.roll(np.asarray(scan.resize(SIZES[i % len(SIZES)][::-1])), i // len(SIZES), 1)
        np.save(folder / f"{i}.npy", np.float32(pixels.transpose(2, 0, 1) / 58 - 2).copy())


def start(pages, out, *flags):
    flags += ("--out", out) if out else ()
    return started("run", MODEL, pages, "--split-cpu", 2, "--json", *flags, stderr=None)


def job(pages, out, *flags):
    """Returns the job's report, and the peak resident MB of the command and of each worker."""
    peaks, pids = {}, []
    with start(pages, out, *flags) as process:
        while process.poll() is None:
            time.sleep(0.2)
            if not pids and out and any(out.glob("*.npy")):
                pids = [process.pid, *children_of(process.pid)]
            with suppress(OSError, TypeError):  # A process has exited.
                peaks |= {pid: peak_mb(pid) for pid in pids}
        assert process.returncode == 0
        return json.load(process.stdout), [round(peak) for peak in peaks.values()]


def rate_on_core(core, pages):
    """The library's pages per second on one core, with inputs and outputs in memory."""
    os.sched_setaffinity(0, [core])
    os.environ["POCL_MAX_PTHREAD_COUNT"] = "1"
    session = inferry.Session(MODEL)
    feeds = [{"x": np.load(pages / f"{i}.npy")[None]} for i in range(len(SIZES))]
    seconds = np.zeros((41, len(feeds)))
    for turn, i in np.ndindex(seconds.shape):
        begun = time.perf_counter()
        session.run(None, feeds[i])
        seconds[turn, i] = time.perf_counter() - begun
    return 1 / seconds[1:].mean()


def engine_rate(pages):
    """The library's pages per second on two cores at once."""
    with ProcessPoolExecutor(2) as pool:
        return sum(pool.map(rate_on_core, cores()[:2], [pages] * 2))


def report_speed(pages, out):
    ratios = {"with --out": [], "without": []}
    for _ in range(ROUNDS):
        shutil.rmtree(out, ignore_errors=True)
        os.sync()
        saving, _ = job(pages, out)
        own = engine_rate(pages)
        rates = [report["items_per_second"] for report in (saving, job(pages, None)[0])]
        print(f"pages/s: engine {own:.1f}, job with --out {rates[0]:.1f}, without {rates[1]:.1f}")
        for values, rate in zip(ratios.values(), rates, strict=True):
            values.append(rate / own)
    for name, values in ratios.items():
        print(f"job over engine, {name}: {spread(values)}")


def report_memory(pages, scratch):
    """Peak memory follows the largest batch, so only jobs of one page size should match."""
    for name, source in [("mixed sizes", lambda i: i), ("the largest", lambda _: len(SIZES) - 1)]:
        for count in (PAGES // 10, PAGES):
            with tempfile.TemporaryDirectory(dir=scratch) as folder:
                for i in range(count):
                    os.link(pages / f"{source(i)}.npy", f"{folder}/{i}.npy")
                _, peaks = job(folder, Path(folder) / "out")
            print(f"peak MB of the command and its workers, {count} pages of {name}: {peaks}")


def report_results(pages, whole, out):
    reference = onnx_runtime(str(MODEL))
    names = [f"{i}.npy" for i in range(PAGES)]
    gaps = [
        np.abs(np.load(whole / name) - reference(np.load(pages / name)[None])[0]).max()
        for name in names[::49]
    ]
    print(f"largest gap to ONNX Runtime on {len(gaps)} pages: {max(gaps):.1e}")
    with start(pages, out) as process:  # Leaving the block kills the job.
        while len(list(out.glob("*.npy"))) < PAGES // 2:
            assert process.poll() is None
            time.sleep(0.1)
    report, _ = job(pages, out, "--resume")
    same, _, _ = filecmp.cmpfiles(whole, out, names, shallow=False)
    print(f"killed after {report['resumed']} pages and resumed: {len(same)} files are the same")


if __name__ == "__main__":
    os.environ["CACHE_DIRECTORY"] = str(CACHE)
    os.environ["INFERRY_LIBRARY"] = str(BIN.parent / "lib/libinferry.so")
    with tempfile.TemporaryDirectory() as scratch:
        pages, whole, resumed = (Path(scratch) / name for name in ("pages", "whole", "resumed"))
        write_pages(pages)
        report_speed(pages, whole)
        report_memory(pages, scratch)
        report_results(pages, whole, resumed)
