#!/usr/bin/env python3
"""Measures serving over gRPC against the bare engine, an empty call, Triton and MLServer.

Run it alone, after tests/run.sh has built the programs. All sides and the client share the cores,
and take turns. A cell is the median of the rounds, with their range where it is in brackets.
"""

import argparse
import fcntl
import json
import os
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from pathlib import Path

sys.path.append(str(Path(__file__).resolve().parents[1] / "e2e/support"))

from harness import BIN, SSD, Daemon, run
from load import activity
from servers_peers import PEERS, Case, Endpoint, Peer, Setup

SSDS = [SSD, "ssd_mobilenet_v1_coco_300_uint8"]
CALLERS = 16
Figures = dict[str, float]


def load(endpoint: Endpoint, callers: int, seconds: float, pause_ms: float = 0) -> Figures:
    with tempfile.NamedTemporaryFile() as file:
        Path(file.name).write_bytes(endpoint.request().SerializeToString())
        command = [BIN / "load-client", "call", endpoint.url, file.name, callers, seconds, pause_ms]
        return json.loads(subprocess.check_output([str(word) for word in command]))


def engine_ms(case: Case, runs: int) -> float:
    result = run("inferry", "bench", case.path, "--json", "--runs", runs)
    if result.returncode != 0:
        sys.exit(result.stderr)
    return json.loads(result.stdout)["median_ms"]


def runs_in(case: Case, seconds: float) -> int:
    return max(int(1000 * seconds / engine_ms(case, 5)), 5)


@contextmanager
def inferry(case: Case, *flags: object) -> Iterator[tuple[Endpoint, Daemon]]:
    with Daemon(case.path, *flags) as daemon:
        name = daemon.client.get_model_metadata(case.name).inputs[0].name
        endpoint = Endpoint(case, daemon.url, name)
        endpoint.check(CALLERS)
        yield endpoint, daemon


@contextmanager
def empty_server() -> Iterator[str]:
    command = [BIN / "load-client", "serve"]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as process:
        assert process.stdout
        yield f"127.0.0.1:{int(process.stdout.readline())}"


def in_rounds(options: argparse.Namespace) -> Iterator[int]:
    for number in range(options.rounds):
        with locked(options):
            yield number


@contextmanager
def locked(options: argparse.Namespace) -> Iterator[None]:
    with options.lock.open("a") if options.lock else tempfile.TemporaryFile() as file:
        fcntl.flock(file, fcntl.LOCK_EX)
        yield


def middle(values: Iterable[float], digits: int = 2) -> str:
    return f"{statistics.median(values):.{digits}f}"


def spread(values: Iterable[float]) -> str:
    ordered = sorted(values)
    return f"{middle(ordered)} ({ordered[0]:.2f} to {ordered[-1]:.2f})"


def row(*cells: object) -> None:
    print("|", " | ".join(map(str, cells)), "|", flush=True)


def head(*titles: str) -> None:
    print()
    row(*titles)
    print("|---" * len(titles) + "|")


def lone(options: argparse.Namespace) -> None:
    def measure(ours: Endpoint, empty: Endpoint, runs: int) -> Figures:
        engine = engine_ms(ours.case, runs)
        served = load(ours, 1, seconds)
        # Cores that have slept, like those that have computed, come back with cold caches.
        paced = load(empty, 1, seconds, engine)["median_ms"]
        hot = load(empty, 1, seconds / 4)["median_ms"]
        return {
            "served": served["median_ms"],
            "engine": engine,
            "paced": paced,
            "hot": hot,
            "over paced": served["outside_ms"] - paced,
            "over hot": served["outside_ms"] - hot,
            "over bench": served["median_ms"] - engine - paced,
        }

    head(
        "Model",
        "Served, ms",
        "`inferry bench`",
        "Empty call, same pace",
        "Empty call, back to back",
        "Excess over own stages and the first",
        "Over own stages and the second",
        "Over `inferry bench` and the first",
    )
    seconds = options.seconds / 4
    for case in map(Case, options.models or ["mnist", *SSDS]):
        runs = runs_in(case, seconds)
        with inferry(case) as (ours, _), empty_server() as url:
            rounds = [measure(ours, replace(ours, url=url), runs) for _ in in_rounds(options)]
        cells = ((spread if "over" in key else middle)(r[key] for r in rounds) for key in rounds[0])
        row(case.name, *cells)


def throughput(options: argparse.Namespace) -> None:
    head("Model", "Engine, a second", f"Served to {CALLERS} callers", "Ratio")
    for case in map(Case, options.models or SSDS):
        runs = runs_in(case, options.seconds / 2)
        with inferry(case) as (ours, _):
            rounds = [
                (1000 / engine_ms(case, runs), load(ours, CALLERS, options.seconds)["per_second"])
                for _ in in_rounds(options)
            ]
        rates = (middle(side, 1) for side in zip(*rounds, strict=True))
        row(case.name, *rates, spread(served / engine for engine, served in rounds))


def best_setups(peer: Peer, case: Case, options: argparse.Namespace) -> dict[int, Setup]:
    """The fastest for a lone caller and for many."""
    rates: dict[int, dict[Setup, float]] = {1: {}, CALLERS: {}}
    for setup in peer.setups(case):
        with peer.serve(case, setup) as endpoint, locked(options):
            endpoint.check(CALLERS)
            rates[1][setup] = load(endpoint, 1, options.seconds / 3)["per_second"]
            rates[CALLERS][setup] = load(endpoint, CALLERS, options.seconds)["per_second"]
        tried = " and ".join(f"{rate[setup]:.1f}" for rate in rates.values())
        print(f"{peer.name}, {case.name}, {setup}: {tried} a second", file=sys.stderr)
    return {callers: max(rate, key=rate.__getitem__) for callers, rate in rates.items()}


def race(case: Case, callers: int, setups: dict[Peer, Setup], options: argparse.Namespace) -> None:
    with ExitStack() as servers:
        sides = {"Inferry": servers.enter_context(inferry(case))[0]}
        if callers > 1:
            # The counterpart of a peer with a worker for each core.
            flags = ("--split-cpu", len(os.sched_getaffinity(0)), "--max-batch", 1)
            name = f"Inferry `{' '.join(map(str, flags))}`"
            sides[name] = servers.enter_context(inferry(case, *flags))[0]
        ours = list(sides)
        for peer, setup in setups.items():
            endpoint = servers.enter_context(peer.serve(case, setup))
            endpoint.check(CALLERS)
            sides[f"{peer.name}: {setup}"] = endpoint
        rounds = [
            {name: load(side, callers, options.seconds) for name, side in sides.items()}
            for _ in in_rounds(options)
        ]
    for name in sides:
        cells = [case.name, callers, name]
        for key in ("per_second", "p99_ms"):
            ratios = (spread(r[own][key] / r[name][key] for r in rounds) for own in ours)
            cells += [
                middle((r[name][key] for r in rounds), 1),
                "" if name in ours else "; ".join(ratios),
            ]
        row(*cells)


def peers(options: argparse.Namespace) -> None:
    for peer in PEERS:
        peer.install()
    cases = [Case(name) for name in options.models or [SSD]]
    best = {(c, peer): best_setups(peer, c, options) for c in cases for peer in PEERS}
    ratio = "Inferry's over it"
    head("Model", "Callers", "Server", "Answers a second", ratio, "99th percentile, ms", ratio)
    for case in cases:
        for callers in (1, CALLERS):
            race(case, callers, {peer: best[case, peer][callers] for peer in PEERS}, options)


def idle(_: argparse.Namespace) -> None:
    seconds = 10
    head("Process", f"Wake-ups in {seconds} idle seconds", "CPU time, ms")
    with inferry(Case(SSD)) as (_, daemon):
        processes = {"Daemon": daemon.process.pid, "Worker": next(iter(daemon.workers().values()))}
        time.sleep(3)
        before = {name: activity(pid) for name, pid in processes.items()}
        time.sleep(seconds)
        for name, pid in processes.items():
            turns, ns = (now - then for now, then in zip(activity(pid), before[name], strict=True))
            row(name, turns, f"{ns / 1e6:.2f}")


def main() -> None:
    parts: dict[str, Callable[[argparse.Namespace], None]] = {
        part.__name__: part for part in (throughput, lone, peers, idle)
    }
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--parts", nargs="+", choices=parts, default=list(parts))
    parser.add_argument("--models", nargs="+", help="names in shared/goldens, with one input")
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--seconds", type=float, default=2, help="of each load")
    parser.add_argument("--lock", type=Path, help="hold this file's flock during each round")
    options = parser.parse_args()
    for name in options.parts:
        parts[name](options)


if __name__ == "__main__":
    main()
