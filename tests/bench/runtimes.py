"""Times Inferry's engine against other runtimes, in turns, on the same pinned cores.

Every runtime's outputs are checked before it is timed. Run it through runtimes.sh, with nothing
else running. The tables go to the standard output, in Markdown.
"""

import argparse
import fcntl
import os
import statistics
import sys
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from functools import partial
from pathlib import Path

import peak
import suite
from hosting import Failure, Host
from ours import Build, Library
from peers import PEERS, REFERENCES, Tinygrad, core_count
from suite import Check, Job, Model
from tables import Row, print_heading, print_start_up, print_times

TURN_MS = 250  # Short, so that the machine's speed drifts little within a round.
FEWEST_RUNS = 3
GLANCE_SECONDS = 0.2


@contextmanager
def locked(path: Path | None) -> Iterator[None]:
    with ExitStack() as stack:
        if path:
            fcntl.flock(stack.enter_context(path.open("a")), fcntl.LOCK_EX)
        yield


def busy_share() -> float:
    """How much of our cores' time other programs use, in a moment when we use none."""
    cores = {f"cpu{core}" for core in os.sched_getaffinity(0)}

    def idle_ticks() -> int:
        rows = map(str.split, Path("/proc/stat").read_text().splitlines())
        return sum(int(row[4]) + int(row[5]) for row in rows if row[0] in cores)

    before = idle_ticks()
    time.sleep(GLANCE_SECONDS)
    return 1 - (idle_ticks() - before) / (GLANCE_SECONDS * os.sysconf("SC_CLK_TCK") * len(cores))


def make_check(model: Model, job: Job, quantized: bool) -> Check:
    check = suite.goldens(model, job, quantized)
    if not check.cases:
        inputs = [suite.photo(model, *port) for port in job.inputs.values()]
        with Host(partial(REFERENCES[model.path.suffix], job, plain=True)) as reference:
            check.cases.append((inputs, reference.call("answer", inputs)))
    return check


def verify(host: Host, check: Check) -> None:
    if fault := check.fault([host.call("answer", inputs) for inputs, _ in check.cases]):
        raise Failure(f"wrong outputs: {fault}")


def turn_of(run_ms: float) -> tuple[int, int]:
    """How many runs warm the caches up, and how many are timed."""
    runs = max(FEWEST_RUNS, round(TURN_MS / run_ms))
    return max(1, runs // 4), runs


def compare(model: Model, build: Build, args: argparse.Namespace) -> Row:
    inspection = build.inferry("inspect", model=model)
    job = Job.of(model, inspection)
    quantized = any(step["datatype"].endswith("INT8") for step in inspection["steps"])
    check = make_check(model, job, quantized)
    with Host(partial(Library, build, job)) as host:
        verify(host, check)

    row = Row(model.name, core_count(), inspection["multiply_adds"])
    with ExitStack() as stack:
        hosts = {}
        for peer in args.peers:
            if model.path.suffix not in peer.formats:
                continue
            make = partial(peer, job)
            host = Host(make, args.tinygrad_seconds) if peer is Tinygrad else Host(make)
            stack.enter_context(host)
            try:
                verify(host, check)
                host.call("feed", job.noise())
                hosts[peer.name] = host
            except Failure as failure:
                row.failures[peer.name] = str(failure)
        with locked(args.lock):
            before = busy_share()
            take_turns(model, build, hosts, args.rounds, row)
            row.disturbed = max(before, busy_share()) > 0.25
    return row


def take_turns(model: Model, build: Build, hosts: dict[str, Host], rounds: int, row: Row) -> None:
    # A round before those that count finds how many runs fill each runtime's turn.
    ours = turn_of(build.median_ms(model, 1, FEWEST_RUNS))
    turns: dict[str, tuple[int, int]] = {}

    def time_peer(name: str, turn: tuple[int, int]) -> float | None:
        try:
            return float(statistics.median(hosts[name].call("times_ms", *turn)))
        except Failure as failure:
            row.failures[name] = str(failure)
            row.peers_ms.pop(name, None)
            turns.pop(name, None)
            return None

    for name in hosts:
        if name == Tinygrad.name:
            turns[name] = 0, FEWEST_RUNS
        elif run_ms := time_peer(name, (1, FEWEST_RUNS)):
            turns[name] = turn_of(run_ms)
    for index in range(rounds):
        row.ours_ms.append(build.median_ms(model, *ours))
        # No peer is always the nearest in time to our turn.
        for name in list(turns)[:: -1 if index % 2 else 1]:
            if median_ms := time_peer(name, turns[name]):
                row.peers_ms.setdefault(name, []).append(median_ms)
        turns.pop(Tinygrad.name, None)  # One round of it takes as long as all of the others'.


def positive(text: str) -> int:
    if int(text) < 1:
        raise argparse.ArgumentTypeError(f"{text} is not 1 or more")
    return int(text)


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser("runtimes.sh", description=__doc__)
    add = parser.add_argument
    add(
        "models",
        nargs="*",
        metavar="MODEL",
        help="part of a name in the suite, FILE, or FILE@1x3x640x640 (the whole suite)",
    )
    add("--build", type=Path, default=suite.ROOT / "build/release", help="(build/release)")
    add("--cores", type=positive, action="append", help="a core count; repeatable (1 and 2)")
    add("--rounds", type=positive, help="(9, or 1 with --start-up)")
    add("--no-tinygrad", action="store_true", help="leave out the peer that takes longest")
    add("--tinygrad-seconds", type=positive, default=180, help="its limit for each row (180)")
    add("--start-up", action="store_true", help="time inferryd until it is ready, and no peer")
    add("--lock", type=Path, help="hold this file's flock while timing, a row at a time")
    args = parser.parse_args()

    usable = core_count()
    args.cores = args.cores or sorted({1, min(2, usable)})
    args.rounds = args.rounds or (1 if args.start_up else 9)
    args.peers = [peer for peer in PEERS if not (args.no_tinygrad and peer is Tinygrad)]
    if max(args.cores) > usable:
        parser.error(f"--cores {max(args.cores)} is more than the {usable} available")
    if not (args.build / "bin/inferry").exists():
        parser.error(f"{args.build} has no bin/inferry; build it, or give another with --build")
    if not suite.SHARED.is_dir():
        parser.error(f"the models, photos and goldens are not in {suite.SHARED}")
    try:
        args.models = suite.select(args.models)
    except ValueError as error:
        parser.error(str(error))
    for model in args.models:
        if model.path.suffix not in REFERENCES:
            parser.error(f"{model.path} is neither .tflite nor .onnx")
    return args


def measure_start_up(build: Build, args: argparse.Namespace) -> None:
    starts: dict[str, list[tuple[float, float]]] = {}
    for model in args.models * args.rounds:
        with locked(args.lock):
            starts.setdefault(model.path.stem, []).append(build.cold_and_warm_seconds(model))
    print_heading(build.cpu, [])
    print_start_up(starts, core_count())


def main() -> None:
    args = parse_arguments()
    build = Build(args.build.resolve())
    usable = sorted(os.sched_getaffinity(0))
    if args.start_up:
        os.sched_setaffinity(0, usable[: max(args.cores)])
        measure_start_up(build, args)
        return

    rows, peaks = [], {}

    def measure_peak() -> float:
        with locked(args.lock):
            return peak.multiply_adds_per_second()

    for count in args.cores:
        os.sched_setaffinity(0, usable[:count])  # Every process that we start inherits it.
        before = measure_peak()
        for model in args.models:
            start = time.monotonic()
            try:
                rows.append(compare(model, build, args))
            except Failure as failure:
                sys.exit(f"Inferry or the reference failed on {model.name}: {failure}")
            print(f"{rows[-1].summary()} [{time.monotonic() - start:.0f} s]", file=sys.stderr)
        peaks[count] = max(before, measure_peak())
    print_heading(build.cpu, args.peers)
    print_times(rows, [peer.name for peer in args.peers], peaks)


if __name__ == "__main__":
    main()
