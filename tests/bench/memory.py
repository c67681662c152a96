"""The memory of the daemon and its workers together, from an empty cache, with the Pi's settings.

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

from harness import ROOT, Daemon, children_of, run


def megabytes(pid):
    """Of a process and its descendants. Libraries are left out, as the kernel can drop them."""
    total = 0
    with suppress(OSError):
        rollup = Path(f"/proc/{pid}/smaps_rollup").read_text()
        total = sum(map(int, re.findall(r"Pss_(?:Anon|Shmem):\s+(\d+)", rollup))) * 1024 / 1e6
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
    print("| Model | Peak while compiling, MB | Peak under 8 clients, MB |\n|---|---|---|")
    for argument in sys.argv[1:]:
        model, _, shape = argument.partition("@")
        with tempfile.TemporaryDirectory() as folder:
            starting, serving = measure(model, shape, Path(folder))
        print(f"| {Path(model).stem} | {starting:.0f} | {serving:.0f} |")


if __name__ == "__main__":
    main()
