#!/usr/bin/env python3
"""Keeps a daemon under mixed load, reloads and worker faults, and checks every answer.

It exits with 1 if a request is lost or answered wrongly, or if the daemon or the worker that is
spared holds more memory, descriptors or threads at the end than after the warm-up.
"""

import argparse
import itertools
import os
import random
import shutil
import signal
import sys
import tempfile
import threading
from collections import Counter
from concurrent.futures import FIRST_EXCEPTION, ThreadPoolExecutor, wait
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
from chaos import strike
from harness import BIN, Daemon, is_running
from load import Footprint, footprint
from repositories import write
from soak_cases import VERSIONS, make_cases, write_repository
from soak_clients import GIVEN_UP, RIGHT, Outcomes, http_client, stream_client, unary_client
from tritonclient.utils import InferenceServerException

SPARED, DOOMED = "cpu0.0", "cpu0.1"
CLIENTS = (unary_client, unary_client, stream_client, http_client)
LONGEST_BURST = 8
WARM_UP_SHARE = 1 / 3
# Connections come and go, and pools start their threads late. One descriptor, thread or mapping
# for each reload or restart would be far more in a long run.
ALLOWED_GROWTH = Footprint(resident_mb=3, descriptors=6, threads=4, mappings=32)


@dataclass
class Report:
    outcomes: Counter = field(default_factory=Counter)
    events: Counter = field(default_factory=Counter)
    samples: dict = field(default_factory=lambda: {"daemon": [], "worker": []})
    troubles: list = field(default_factory=list)

    def levels(self, process):
        """The medians of the first and the last quarter of what follows the warm-up."""
        samples = self.samples[process]
        quarters = np.array_split(samples[int(len(samples) * WARM_UP_SHARE) :], 4)
        return [Footprint(*np.median(quarters[i], axis=0)) for i in (0, -1)]

    def failures(self):
        found = [
            f"{count} over {way}: {outcome}"
            for (way, outcome), count in self.outcomes.items()
            if outcome not in (RIGHT, GIVEN_UP)
        ]
        for process in self.samples:
            rows = zip(Footprint._fields, *self.levels(process), ALLOWED_GROWTH, strict=True)
            found += [
                f"the {process}'s {name} grew from {early:.1f} to {late:.1f}"
                for name, early, late, allowed in rows
                if late - early > allowed
            ]
        return found + self.troubles

    def __str__(self):
        lines = [f"{way}, {outcome}: {n}" for (way, outcome), n in sorted(self.outcomes.items())]
        lines += [f"{event}: {count}" for event, count in sorted(self.events.items())]
        for process in self.samples:
            for name, early, late in zip(Footprint._fields, *self.levels(process), strict=True):
                lines.append(
                    f"{process}, {name}: {early:.1f} after the warm-up, {late:.1f} at last"
                )
        return "\n".join(lines + [f"FAILED: {failure}" for failure in self.failures()])


class Soak:
    """Each public method is one thread's work, until `is_over` is set."""

    def __init__(self, daemon, folder, cases):
        self.is_over = threading.Event()
        self.outcomes, self.report = Outcomes(), Report()
        self._daemon, self._folder, self._cases = daemon, folder, cases
        self._spared = daemon.workers()[SPARED]

    def _ticks(self, dice, period):
        while not self.is_over.wait(dice.uniform(0, 2 * period)):
            yield

    def send(self, dice, client, rate):
        bursts = (
            [dice.choice(dice.choice(self._cases)) for _ in range(dice.randint(1, LONGEST_BURST))]
            for _ in self._ticks(dice, (1 + LONGEST_BURST) / 2 / rate)
        )
        while not self.is_over.is_set():
            # Most connections are short, and a few last for minutes.
            length = int(min(3 * dice.paretovariate(0.7), 2000))
            client(self._daemon, itertools.islice(bursts, length), dice, self.outcomes)

    def reload(self, dice, period):
        """Puts in a new version, by a load call and by SIGHUP in turn."""
        model, client = self._folder / "models/swapped", self._daemon.client
        for version, _ in enumerate(self._ticks(dice, period), 2):
            write(model, {f"{version}/model.onnx": VERSIONS[version % len(VERSIONS)]})
            shutil.rmtree(model / str(version - 1))
            if version % 2:
                self._daemon.reload()
            while client.get_model_metadata("swapped").versions != [str(version)]:
                try:
                    client.load_model("swapped")
                except InferenceServerException as error:
                    # A load fails if its compiling worker is killed twice.
                    assert "signal 9" in error.message(), error
            self.report.events["reloads"] += 1

    def harm(self, dice, period):
        """Kills any worker but one, also while it starts or compiles. Every fifth is stopped."""
        struck = {self._spared}
        for number, _ in enumerate(self._ticks(dice, period), 1):
            if number % 5:
                has_hit = strike(self._daemon, signal.SIGKILL, struck, dice)
                self.report.events["workers killed"] += has_hit
                continue
            victim = self._daemon.workers()[DOOMED]
            with suppress(ProcessLookupError):
                if victim not in struck:
                    os.kill(victim, signal.SIGSTOP)
                    struck.add(victim)
                    self.report.events["workers stopped"] += 1

    def watch(self, dice, period):
        for _ in self._ticks(dice, period):
            assert is_running(self._spared), "the worker that was to be spared has gone"
            self.report.samples["daemon"].append(footprint(self._daemon.process.pid))
            self.report.samples["worker"].append(footprint(self._spared))

    def scrape(self, dice, period):
        for _ in self._ticks(dice, period):
            assert self._daemon.metric("inferry_worker_up", device=SPARED) == 1
            assert self._daemon.http("GET", "/status")[0] == 200


def run_soak(folder, seconds, seed, rate, fault_seconds):
    # Workers are started by path, and a build must not change them under the daemon.
    for program in ("inferryd", "inferry-worker"):
        shutil.copy(BIN / program, folder)
    # A worker that is stopped in a model's first load counts as hung only after the load limit.
    config = "split_cpu: 2 restart_wait_seconds: 600 load_limit_seconds: 60"
    write(folder, {"config": config + write_repository(folder, DOOMED)})
    cases = make_cases(seed)
    with Daemon("--config", folder / "config", program=[folder / "inferryd"]) as daemon:
        soak = Soak(daemon, folder, cases)
        jobs = [(soak.send, client, rate / len(CLIENTS)) for client in CLIENTS]
        jobs += [(job, fault_seconds) for job in (soak.reload, soak.harm, soak.scrape)]
        jobs += [(soak.watch, seconds / 600)]
        with ThreadPoolExecutor(len(jobs)) as pool:
            threads = [
                pool.submit(job, random.Random(f"{seed}/{number}"), *arguments)
                for number, (job, *arguments) in enumerate(jobs)
            ]
            try:
                wait(threads, seconds, FIRST_EXCEPTION)
            finally:
                soak.is_over.set()
        (folder / "log").write_text(daemon.log())
        report = soak.report
        report.outcomes = soak.outcomes.counts()
        report.troubles = [repr(thread.exception()) for thread in threads if thread.exception()]
        report.events["restarts"] = int(daemon.metric("inferry_worker_restarts_total"))
    return report


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seconds", type=float, default=1800)
    parser.add_argument("--seed", type=int, default=0, help="chooses requests and faults")
    parser.add_argument("--rate", type=float, default=100, help="requests a second, at most")
    parser.add_argument("--fault-seconds", type=float, default=10, help="mean time between faults")
    options = parser.parse_args()
    folder = Path(tempfile.mkdtemp(prefix="inferry-soak-"))
    report = run_soak(folder, **vars(options))
    print(report)
    if report.failures():
        sys.exit(f"The daemon's log is {folder / 'log'}")
    shutil.rmtree(folder)


if __name__ == "__main__":
    main()
