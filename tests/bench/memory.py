"""Measures the total memory of the daemon and its workers with the Raspberry Pi configuration.

Usage: build/venv/bin/python tests/bench/memory.py MODEL_FILE[@SHAPE]...
"""

import re
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parents[1] / "e2e/support"))

from common import memory_mb, print_header, print_row
from harness import ROOT, Daemon, children_of, run


def megabytes(pid):
    """The PSS of a process tree, without file-backed pages, which the kernel can evict."""
    total = 0
    with suppress(OSError):
        total = memory_mb(pid, "Pss_Anon", "Pss_Shmem")
    return total + sum(map(megabytes, children_of(pid)))


def measure(model, shape, folder):
    settings = (ROOT / "config/raspberry_pi.textproto").read_text()
    (folder / "config").write_text(re.sub(r"(?m)^(model|listen)\b.*", "", settings))
    with Daemon(model, "--config", folder / "config", cache=folder, wait_for="HTTP on") as daemon:
        starting = 0
        while " ready\n" not in daemon.log():
            starting = max(starting, megabytes(daemon.process.pid))
            time.sleep(0.005)
        request = ["infer", Path(model).stem, "--random", "--url", daemon.url]
        request += ["--shape", shape] if shape else []
        with ThreadPoolExecutor(8) as pool:
            results = [pool.submit(run, "inferry", *request) for _ in range(32)]
            serving = 0
            while not all(result.done() for result in results):
                serving = max(serving, megabytes(daemon.process.pid))
        for result in results:
            assert result.result().returncode == 0, result.result().stderr
    return starting, serving


def main():
    print_header("Model", "Peak while compiling, MB", "Peak under 8 clients, MB")
    for argument in sys.argv[1:]:
        model, _, shape = argument.partition("@")
        with tempfile.TemporaryDirectory() as folder:
            starting, serving = measure(model, shape, Path(folder))
        print_row(Path(model).stem, f"{starting:.0f}", f"{serving:.0f}")


if __name__ == "__main__":
    main()
