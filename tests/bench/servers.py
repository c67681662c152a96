#!/usr/bin/env python3
"""Measures serving over gRPC against the bare engine, an empty call, Triton and MLServer.

Run it with nothing else running, after tests/run.sh has built the programs. The servers share the
cores with the client and are timed in turn. A cell is the median of the rounds, and their range.
"""

import argparse
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from pathlib import Path

sys.path.append(str(Path(__file__).resolve().parents[1] / "e2e/support"))

from common import cores, locked, median_text, print_header, print_row, run_json, spread
from harness import BIN, CACHE, SSD, Daemon
from load import activity
from servers_peers import PEERS, Case, Endpoint, Peer, Setup

SSDS = [SSD, "ssd_mobilenet_v1_coco_300_uint8"]
CALLERS = 16
Figures = dict[str, float]


def load(endpoint: Endpoint, callers: int, seconds: float, pause_ms: float = 0) -> Figures:
    with tempfile.NamedTemporaryFile() as file:
        Path(file.name).write_bytes(endpoint.request())
        return run_json(
            BIN / "load-client", "call", endpoint.url, file.name, callers, seconds, pause_ms
        )


def engine_ms(case: Case, runs: int) -> float:
    flags = "--json", "--runs", runs, "--cache-dir", CACHE
    return run_json(BIN / "inferry", "bench", case.path, *flags)["median_ms"]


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
        with locked(options.lock):
            yield number


def lone(options: argparse.Namespace) -> None:
    def measure(ours: Endpoint, empty: Endpoint, runs: int) -> Figures:
        engine = engine_ms(ours.case, runs)
        served = load(ours, 1, seconds)
        # Pausing for the model's run time leaves the CPU caches cold, as running it does.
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

    print_header(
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
        cells = (
            (spread if "over" in key else median_text)(r[key] for r in rounds) for key in rounds[0]
        )
        print_row(case.name, *cells)


def throughput(options: argparse.Namespace) -> None:
    print_header("Model", "Engine, a second", f"Served to {CALLERS} callers", "Ratio")
    for case in map(Case, options.models or SSDS):
        runs = runs_in(case, options.seconds / 2)
        with inferry(case) as (ours, _):
            rounds = [
                (1000 / engine_ms(case, runs), load(ours, CALLERS, options.seconds)["per_second"])
                for _ in in_rounds(options)
            ]
        rates = (median_text(side, 1) for side in zip(*rounds, strict=True))
        print_row(case.name, *rates, spread(served / engine for engine, served in rounds))


def best_setups(peer: Peer, case: Case, options: argparse.Namespace) -> dict[int, Setup]:
    """The peer's fastest setup for one caller and for CALLERS."""
    rates: dict[int, dict[Setup, float]] = {1: {}, CALLERS: {}}
    for setup in peer.setups(case):
        with peer.serve(case, setup) as endpoint, locked(options.lock):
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
            flags = ("--split-cpu", len(cores()), "--max-batch", 1)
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
                median_text((r[name][key] for r in rounds), 1),
                "" if name in ours else "; ".join(ratios),
            ]
        print_row(*cells)


def peers(options: argparse.Namespace) -> None:
    for peer in PEERS:
        peer.install()
    cases = [Case(name) for name in options.models or [SSD]]
    best = {(c, peer): best_setups(peer, c, options) for c in cases for peer in PEERS}
    ratio = "Inferry's over it"
    print_header(
        "Model", "Callers", "Server", "Answers a second", ratio, "99th percentile, ms", ratio
    )
    for case in cases:
        for callers in (1, CALLERS):
            race(case, callers, {peer: best[case, peer][callers] for peer in PEERS}, options)


def idle(_: argparse.Namespace) -> None:
    seconds = 10
    print_header("Process", f"Wake-ups in {seconds} idle seconds", "CPU time, ms")
    with inferry(Case(SSD)) as (_, daemon):
        processes = {"Daemon": daemon.process.pid, "Worker": next(iter(daemon.workers().values()))}
        time.sleep(3)
        before = {name: activity(pid) for name, pid in processes.items()}
        time.sleep(seconds)
        for name, pid in processes.items():
            turns, ns = (now - then for now, then in zip(activity(pid), before[name], strict=True))
            print_row(name, turns, f"{ns / 1e6:.2f}")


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
