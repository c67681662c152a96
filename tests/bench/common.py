"""Timing, process and table helpers for the benchmarks.

Only the standard library is used, because the benchmarks run in different Python environments.
"""

import fcntl
import json
import os
import re
import statistics
import subprocess
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any


def times_ms(run: Callable[[], object], runs: int, warm_up: int = 0) -> list[float]:
    """The duration of each call after the warm-up calls."""
    times = []
    for _ in range(warm_up + runs):
        start = time.perf_counter()
        run()
        times.append((time.perf_counter() - start) * 1000)
    return times[warm_up:]


def run_json(*command: object) -> Any:
    """Runs a command and parses its output. A failure ends the benchmark."""
    words = list(map(str, command))
    result = subprocess.run(words, capture_output=True, text=True)
    if result.returncode != 0:
        raise SystemExit(f"{' '.join(words)} exited with {result.returncode}\n{result.stderr}")
    return json.loads(result.stdout)


def cores() -> list[int]:
    """The cores in this process's affinity mask."""
    return sorted(os.sched_getaffinity(0))


def memory_mb(pid: int, *fields: str) -> float:
    """The sum of the given fields of a process's smaps_rollup."""
    rollup = Path(f"/proc/{pid}/smaps_rollup").read_text()
    return sum(map(int, re.findall(rf"(?m)^(?:{'|'.join(fields)}): +(\d+)", rollup))) * 1024 / 1e6


@contextmanager
def locked(path: Path | None) -> Iterator[None]:
    """Holds an exclusive flock on the file, if one is given."""
    with ExitStack() as stack:
        if path:
            fcntl.flock(stack.enter_context(path.open("a")), fcntl.LOCK_EX)
        yield


def median_text(values: Iterable[float], digits: int = 2) -> str:
    return f"{statistics.median(values):.{digits}f}"


def spread(values: Iterable[float], digits: int = 2) -> str:
    """Formats the values as "median (minimum to maximum)"."""
    ordered = sorted(values)
    return f"{median_text(ordered, digits)} ({ordered[0]:.{digits}f} to {ordered[-1]:.{digits}f})"


def print_row(*cells: object) -> None:
    print("|", " | ".join(map(str, cells)), "|", flush=True)


def print_header(*titles: str) -> None:
    """Starts a Markdown table."""
    print()
    print_row(*titles)
    print("|---" * len(titles) + "|")
