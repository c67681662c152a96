"""Runs each fuzz target for a while. tests/fuzz/run.sh builds them and passes its flags on."""

import argparse
import os
import re
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

from harness import ROOT
from seeds import SEEDS, write_seeds

BUILD = ROOT / "build/fuzz"
LIMITS = ["-timeout=25", "-rss_limit_mb=2048", "-malloc_limit_mb=1100", "-max_len=6000"]


def fuzz(target, seconds):
    """Whether it found nothing. The corpus stays, so the next run goes on from it."""
    corpus, log = BUILD / "corpus" / target, BUILD / f"{target}.log"
    command = [BUILD / "bin/fuzzer", f"--target={target}", *LIMITS, f"-max_total_time={seconds}"]
    command += ["-entropic_scale_per_exec_time=1", "-print_final_stats=1", "-len_control=0"]
    command += [f"-artifact_prefix={BUILD}/{target}-", corpus]
    with log.open("w") as output:
        status = subprocess.run(command, stderr=output).returncode
    text = log.read_text(errors="replace")
    if status == 0:
        runs, edges = re.search(r"#(\d+)\s+DONE\s+cov: (\d+)", text).groups()
        memory = re.search(r"peak_rss_mb:\s+(\d+)", text)[1]
        print(f"{target}: no finding in {int(runs):,} runs; {edges} edges, {memory} MB", flush=True)
    else:
        print(f"{target}: FAILED; see {log}", flush=True)
    return status == 0


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("targets", nargs="*", metavar="TARGET", help=", ".join(SEEDS))
    parser.add_argument("--seconds", type=int, default=600, help="for each target")
    parser.add_argument("--jobs", type=int, default=len(os.sched_getaffinity(0)))
    options = parser.parse_args()
    targets = options.targets or list(SEEDS)
    if unknown := set(targets) - set(SEEDS):
        parser.error(f"there is no target {', '.join(unknown)}")
    for target in targets:
        write_seeds(target, BUILD / "corpus" / target)
    with ThreadPoolExecutor(options.jobs) as pool:
        results = list(pool.map(lambda target: fuzz(target, options.seconds), targets))
    return 0 if all(results) else 1


if __name__ == "__main__":
    sys.exit(main())
