#!/usr/bin/env python3
"""Measures serving at many sizes: mixed batches, the cost of a new size, and memory.

Run it with nothing else running.
"""

import statistics
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

sys.path.append(str(Path(__file__).resolve().parents[1] / "e2e/support"))

import numpy as np
from common import memory_mb, spread
from harness import SHARED, Daemon, noise, parameters_of

ROUNDS = 25
MODELS = {
    "ppocr_v3_det_dbnet_dynamic": [(32 * h, 32 * w) for h in range(1, 46) for w in range(1, 46)],
    "ppocr_v2_rec_en": [(32, w) for w in range(8, 2008)],
}
MIXED = {
    "ppocr_v3_det_dbnet_dynamic": [(96 + 64 * (i * 3 % 8), 160 + 64 * i) for i in range(8)],
    "ppocr_v2_rec_en": [(32, 60 + 53 * i) for i in range(8)],
}


def worker_ms(daemon, model, image):
    return parameters_of(daemon.request(model, image))["worker_us"] / 1000


def start(model, folder):
    """Serves the model as "alone", and as "mixed" and "zeros" in batches of eight."""
    path = SHARED / f"models/{model}.onnx"
    (folder / "config").write_text(f"""
        model {{ path: "{path}" name: "alone" }}
        model {{ path: "{path}" name: "mixed" max_delay_ms: 60000 }}
        model {{ path: "{path}" name: "zeros" max_delay_ms: 60000 padding: zeros }}
        always_wait: true""")
    return Daemon("--config", folder / "config", cache=folder / "cache")


def report_mixed(daemon, sizes):
    images = [noise(1, 3, *size) for size in sizes]
    ratios = {"mixed": [], "zeros": []}
    with ThreadPoolExecutor(len(images)) as pool:
        for _ in range(ROUNDS + 2):
            alone = sum(worker_ms(daemon, "alone", image) for image in images)
            for name, values in ratios.items():
                (batch,) = set(pool.map(lambda x, name=name: worker_ms(daemon, name, x), images))
                values.append(batch / alone)
    print(f"  eight sizes in one batch over the sum of them alone: {spread(ratios['mixed'][2:])}")
    print(f"  the same with padding: zeros: {spread(ratios['zeros'][2:])}")


def report_many_sizes(daemon, sizes, cache):
    def cached_files():
        return {path: path.stat().st_mtime_ns for path in cache.rglob("*") if path.is_file()}

    def planning_ms(image):
        """The worker's time outside H2D, compute and D2H, in ms."""
        times = parameters_of(daemon.request("alone", image))
        return (
            times["worker_us"] - sum(times[f"{s}_us"] for s in ("h2d", "compute", "d2h"))
        ) / 1000

    # The largest goes first, since memory grows to fit it.
    sizes = [sizes[-1], *np.random.default_rng(0).permutation(sizes[:-1])][:2000]
    files, planning, extra, memory = cached_files(), [], [], []
    (worker,) = daemon.workers().values()
    for count, size in enumerate(sizes, 1):
        image = np.zeros((1, 3, *size), np.float32)
        if count % 4 == 0:
            extra.append(worker_ms(daemon, "alone", image) - worker_ms(daemon, "alone", image))
        else:
            planning.append(planning_ms(image))
        if count in (100, 500, 1000, 2000):
            resident = [memory_mb(pid, "Rss") for pid in (worker, daemon.process.pid)]
            device = daemon.metric("inferry_device_memory_bytes") / 1e6
            memory.append(f"{count}: {resident[0]:.0f}, {device:.0f}, {resident[1]:.0f}")
    median, high = np.percentile(planning, [50, 99])
    print(f"  planning a new size: median {median:.2f} ms, 99th percentile {high:.2f} ms")
    print(f"  first run of a size less its second: median {statistics.median(extra):.2f} ms")
    print(f"  files written to the kernel cache: {len(cached_files().items() - files.items())}")
    print(f"  MB in the worker, on the device and in the daemon after sizes {'; '.join(memory)}")


if __name__ == "__main__":
    for name in MODELS:
        print(name)
        with tempfile.TemporaryDirectory() as scratch, start(name, Path(scratch)) as server:
            report_mixed(server, MIXED[name])
            report_many_sizes(server, MODELS[name], Path(scratch) / "cache")
