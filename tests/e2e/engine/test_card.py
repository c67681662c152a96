"""The daemon on a real GPU. Run with `-m card -s` for the figures."""

import json
import os
import signal
import statistics
import subprocess
import sys
from collections import Counter
from concurrent.futures import ThreadPoolExecutor

import onnx
import pytest
from harness import SHAPES, Daemon, assert_right, noise, parameters_of, wait_until
from onnx_builder import OnnxBuilder

pytestmark = pytest.mark.card

FP16_TOLERANCE = 0.05


def test_goldens_match(shared):
    with Daemon(shared / "models", "--devices", "gpu") as server:
        tool = [sys.executable, "-B", shared / "tools/conformance.py", "--url", server.url]
        assert subprocess.run(tool).returncode == 0
        assert server.fallbacks() == []


def test_goldens_match_in_fp16(shared, monkeypatch):
    monkeypatch.syspath_prepend(shared / "tools")
    from conformance import worst_error

    wrong = []
    with Daemon(shared / "models", "--devices", "gpu", "--precision", "fp16") as server:
        for golden in sorted(shared.glob("goldens/*")):
            manifest = json.loads((golden / "manifest.json").read_text())
            error = worst_error(server.url, golden, manifest, False)
            print(f"{golden.name} in fp16: error {error:.2g}")
            if not error <= max(manifest["tolerance"], FP16_TOLERANCE):
                wrong.append(golden.name)
        assert (wrong, server.fallbacks()) == ([], [])


def test_it_serves_beside_the_cpu_and_loses_nothing_with_its_worker():
    images = [noise(1, 256 + 32 * (seed % 3), 320, 3, seed=seed) for seed in range(6)]
    with Daemon(SHAPES) as server, ThreadPoolExecutor(16) as pool:
        assert sorted(label[:3] for label in server.workers()) == ["cpu", "gpu"]
        (gpu,) = (label for label in server.workers() if label.startswith("gpu"))
        served = Counter()

        def send():
            for result, image in zip(
                pool.map(lambda image: server.request("shapes", image), images * 8),
                images * 8,
                strict=True,
            ):
                assert_right(result, image)
                served[parameters_of(result)["device"]] += 1
            return served[gpu]

        wait_until(send)
        worker = server.workers()[gpu]
        os.kill(worker, signal.SIGSTOP)  # So that it dies holding a batch.
        sending = pool.submit(send)
        wait_until(lambda: sending.done() or server.metric("inferry_queue_items") > 0)
        os.kill(worker, signal.SIGKILL)
        before = sending.result()
        wait_until(lambda: send() > before)
        print(served)
        assert server.metric("inferry_worker_restarts_total") == 1
        for stage in ("h2d", "compute", "d2h"):
            assert server.metric(f"inferry_device_{stage}_seconds_sum", device=gpu) > 0


def test_uploads_overlap_with_the_batch_before(tmp_path):
    b = OnnxBuilder()
    x = b.Conv(b.input(1, 16, 256, 256), b.weights(64, 16, 1, 1))
    for _ in range(200):
        x = b.Tanh(b.Conv(x, b.weights(64, 64, 3, 3) / 2, b.weights(64), pads=[1] * 4))
    model = b.finish(b.Slice(x, [0, 0], [4, 4], [2, 3]))
    onnx.save(model, tmp_path / "deep.onnx")
    image = noise(1, 16, 256, 256)
    with Daemon(tmp_path / "deep.onnx", "--devices", "gpu", "--max-batch", 1) as server:
        alone = [server.request("deep", image) for _ in range(10)]
        with ThreadPoolExecutor(4) as pool:
            together = list(pool.map(lambda _: server.request("deep", image), range(40)))
    times = {
        "alone": list(map(parameters_of, alone)),
        "together": list(map(parameters_of, together)),
    }
    for name, rows in times.items():
        stages = ("h2d_us", "compute_us", "d2h_us", "worker_us")
        print(name, {stage: statistics.median(row[stage] for row in rows) for stage in stages})
    # An upload that is no part of its batch's time in the worker ran during the batch before.
    hidden = [
        t["h2d_us"] + t["compute_us"] + t["d2h_us"] > t["worker_us"] for t in times["together"]
    ]
    print(f"{sum(hidden)} of {len(hidden)} uploads overlapped")
    assert any(hidden)
    for result in together:
        assert (
            result.get_response().raw_output_contents == alone[0].get_response().raw_output_contents
        )
