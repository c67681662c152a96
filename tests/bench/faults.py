#!/usr/bin/env python3
"""Measures the daemon under worker failures, overload, a second device, and a slowed device.

Usage: faults.py [chaos|restart|overload|scaling|unlike]...
Run it with nothing else running.
"""

import os
import random
import signal
import statistics
import subprocess
import sys
import tempfile
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path

sys.path.append(str(Path(__file__).resolve().parents[1] / "e2e/support"))

from chaos import run_chaos
from common import cores, run_json, spread
from harness import BIN, CACHE, SHARED, SSD, Daemon, is_running, noise, parameters_of, wait_until
from load import Sender, encode, resident_mb

SSD_FILE = SHARED / f"models/{SSD}.tflite"
IMAGE = noise(1, 300, 300, 3)


@contextmanager
def configured_daemon(text):
    with tempfile.NamedTemporaryFile("w") as config:
        config.write(text)
        config.flush()
        with Daemon("--config", config.name) as daemon:
            yield daemon


def throughput(daemon, seconds, model=SSD, window=32):
    """Responses per second, with `window` requests in flight."""
    with tempfile.NamedTemporaryFile() as file:
        Path(file.name).write_bytes(encode(daemon, model, IMAGE))
        call = BIN / "load-client", "call", daemon.url, file.name, window, seconds, 0
        return run_json(*call)["per_second"]


def chaos():
    model = SHARED / "models/mobilenet_v2_100_224_f32.tflite"
    images = [noise(1, 224, 224, 3, seed=i) * (1 + i % 5) / 5 for i in range(37)]
    with Daemon(model, "--split-cpu", 2) as daemon:
        print("chaos:", run_chaos(daemon, model, images, requests=10_000, kills=100, stops=10))


def restart():
    for flags, name in [((), "the only worker"), (("--split-cpu", 2), "both workers")]:
        times = []
        with Daemon(SSD_FILE, *flags) as daemon:
            for _ in range(20):
                wait_until(lambda: daemon.metric("inferry_model_warm") == len(daemon.workers()))
                workers = daemon.workers().values()
                start = time.perf_counter()
                for pid in workers:
                    os.kill(pid, signal.SIGKILL)
                daemon.infer(SSD, IMAGE)
                times.append(time.perf_counter() - start)
                assert not any(map(is_running, workers))
                time.sleep(0.5)
        print(f"from killing {name} to an answer: {spread(times)} s")


def offer(daemon, rate, seconds, deadline):
    """Sends open-loop Poisson traffic. Returns each call's status and latency."""
    message = encode(daemon, SSD, IMAGE)
    dice, calls = random.Random(0), []
    due = start = time.perf_counter()
    with Sender(daemon.url, 10_000) as sender:
        while (due := due + dice.expovariate(rate)) < start + seconds:
            time.sleep(max(due - time.perf_counter(), 0))
            sent = time.perf_counter()
            sender.send(
                message,
                lambda call, sent=sent: calls.append(
                    (call.code().name, time.perf_counter() - sent)
                ),
                deadline,
            )
    return calls


def overload():
    """One device has a core to itself. Two share their cores with the daemon and the client."""
    for name, devices in [
        ("one one-core device", 'devices: "cpu0.1"'),
        ("two one-core devices", ""),
    ]:
        with configured_daemon(f'split_cpu: 2 model {{ path: "{SSD_FILE}" {devices} }}') as daemon:
            deadline = 10 / throughput(daemon, 2, window=1)
            for limit in (deadline, None):
                report_overload(daemon, name, limit)


def report_overload(daemon, name, deadline, seconds=10):
    shares, memory, calls = [], [], []
    after = throughput(daemon, 4)
    for _ in range(5):
        before = after
        start = time.perf_counter()
        with ThreadPoolExecutor(1) as pool:
            sending = pool.submit(offer, daemon, 3 * before, seconds, deadline)
            time.sleep(seconds - 1)
            memory.append(resident_mb(daemon.process.pid))
            latest = sending.result()
        span = time.perf_counter() - start  # Until the queue has drained.
        after = throughput(daemon, 4)
        on_time = [t for code, t in latest if code == "OK" and t <= (deadline or t)]
        shares.append(len(on_time) / span / statistics.mean([before, after]))
        calls += latest
    refused = statistics.median(t for code, t in calls if code != "OK")
    limit = f"deadline {deadline * 1e3:.0f} ms" if deadline else "no deadline"
    print(f"{name} at 3 times {after:.0f}/s, {limit}: on time {spread(shares)} of capacity")
    print(f"  {dict(Counter(code for code, _ in calls))}; median refusal {refused * 1e3:.1f} ms")
    print(f"  daemon late in each round: {' '.join(f'{mb:.0f}' for mb in memory)} MB")


def engine_rate(on_cores):
    """The total runs per second of concurrent `inferry bench` processes, one on each core."""
    command = [BIN / "inferry", "bench", SSD_FILE, "--json", "--runs", 100, "--cache-dir", CACHE]
    with ThreadPoolExecutor(len(on_cores)) as pool:
        reports = pool.map(lambda core: run_json("taskset", "-c", core, *command), on_cores)
        return sum(1000 / report["median_ms"] for report in reports)


def scaling():
    os.sched_setaffinity(0, cores()[:2])
    config = f"""split_cpu: 2
        model {{ path: "{SSD_FILE}" name: "first" devices: "cpu0.0" }}
        model {{ path: "{SSD_FILE}" name: "second" devices: "cpu0.1" }}
        model {{ path: "{SSD_FILE}" name: "both" }}"""
    with configured_daemon(config) as daemon:
        ones, twos, ceilings = [], [], []
        for _ in range(7):
            first, both, second = (throughput(daemon, 4, m) for m in ("first", "both", "second"))
            ones.append((first + second) / 2)
            twos.append(both)
            alone = statistics.mean(engine_rate([core]) for core in cores())
            ceilings.append(engine_rate(cores()) / alone)
    print(f"one device {spread(ones, 1)}/s, two {spread(twos, 1)}/s")
    print(f"  two over one: {spread([two / one for one, two in zip(ones, twos, strict=True)])}")
    print(f"  the same for two `inferry bench` processes: {spread(ceilings)}")


def unlike():
    """Counts the requests routed to each device while busy processes slow one of the two."""
    os.sched_setaffinity(0, cores()[:2])

    def lone(count):
        devices, times = Counter(), []
        for _ in range(count):
            start = time.perf_counter()
            devices[parameters_of(daemon.request(SSD, IMAGE))["device"]] += 1
            times.append((time.perf_counter() - start) * 1e3)
        return f"{dict(devices)}, median {statistics.median(times):.1f} ms"

    with Daemon(SSD_FILE, "--split-cpu", 2) as daemon:
        print("lone requests on equal devices:", lone(200))
        for part, core in enumerate(cores()):
            hog = ["taskset", "-c", str(core), "timeout", "60", "sha1sum", "/dev/zero"]
            hogs = [subprocess.Popen(hog) for _ in range(4)]
            try:
                print(f"cpu0.{part} slowed, first 200:", lone(200))
                print("  next 200:", lone(200))
            finally:
                for process in hogs:
                    process.terminate()
                    process.wait()


if __name__ == "__main__":
    benchmarks = {f.__name__: f for f in (chaos, restart, overload, scaling, unlike)}
    for name in sys.argv[1:] or benchmarks:
        benchmarks[name]()
