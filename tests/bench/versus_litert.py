#!/usr/bin/env python3
"""Times `inferry bench` against LiteRT with XNNPACK, in turns, on the same cores.

Run it with nothing else running. Each round starts one fresh process for either side, and gives
one ratio of their median times; the table shows the median ratio and the range over the rounds.
"""

import argparse
import json
import os
import statistics
import subprocess
import sys
import time
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
MODELS = [
    "ssd_mobilenet_v1_coco_300_f32",
    "mobilenet_v2_100_224_f32",
    "ssd_mobilenet_v1_coco_300_uint8",
    "mobilenet_v2_100_224_int8",
]
WARM_UP_RUNS = 20


def time_litert(model, runs):
    """The median of invoke() alone, with the input already in place, as on our side."""
    import numpy as np
    from ai_edge_litert.interpreter import Interpreter

    interpreter = Interpreter(model_path=model, num_threads=len(os.sched_getaffinity(0)))
    interpreter.allocate_tensors()
    if not any(op["op_name"] == "DELEGATE" for op in interpreter._get_ops_details()):
        sys.exit("LiteRT did not hand the model to XNNPACK")
    for spec in interpreter.get_input_details():
        span = 1 if spec["dtype"] == np.float32 else 127
        noise = (np.random.default_rng(0).random(spec["shape"]) * span).astype(spec["dtype"])
        interpreter.set_tensor(spec["index"], noise)
    times = []
    for _ in range(WARM_UP_RUNS + runs):
        start = time.perf_counter()
        interpreter.invoke()
        times.append(time.perf_counter() - start)
    return statistics.median(times[WARM_UP_RUNS:]) * 1000


def median_ms(command, cores):
    result = subprocess.run(
        [str(part) for part in command],
        preexec_fn=lambda: os.sched_setaffinity(0, cores),
        capture_output=True,
        text=True,
    )
    if result.returncode != 0:
        sys.exit(result.stderr)
    return json.loads(result.stdout)["median_ms"]


def time_round(model, cores, args):
    ours = [args.inferry, "bench", model, "--json", "--runs", args.runs, "--warm-up", WARM_UP_RUNS]
    theirs = [sys.executable, __file__, model, "--runs", args.runs, "--litert-only"]
    return median_ms(ours, cores), median_ms(theirs, cores)


def report(model, cores, rounds):
    ratios = [a / b for a, b in rounds]
    ours_ms, theirs_ms = (statistics.median(side) for side in zip(*rounds, strict=True))
    ratio = statistics.median(ratios)
    print(
        f"| {model.stem} | {len(cores)} | {ours_ms:.2f} | {theirs_ms:.2f} "
        f"| {ratio:.2f} ({min(ratios):.2f} to {max(ratios):.2f}) |",
        flush=True,
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    default_models = [ROOT.parent / "shared" / "models" / f"{name}.tflite" for name in MODELS]
    parser.add_argument("models", nargs="*", type=Path, default=default_models)
    parser.add_argument("--inferry", type=Path, default=ROOT / "build/release/bin/inferry")
    parser.add_argument("--rounds", type=int, default=9)
    parser.add_argument("--runs", type=int, default=200)
    parser.add_argument("--litert-only", action="store_true", help=argparse.SUPPRESS)
    args = parser.parse_args()
    if args.litert_only:
        print(json.dumps({"median_ms": time_litert(str(args.models[0]), args.runs)}))
        return

    usable = sorted(os.sched_getaffinity(0))
    print("| Model | Cores | Inferry, ms | LiteRT, ms | Ratio |\n|---|---|---|---|---|")
    for count in range(1, min(len(usable), 2) + 1):
        # Every round has all models, so that their times can be compared with one another too.
        cores = usable[:count]
        rounds = [[time_round(m, cores, args) for m in args.models] for _ in range(args.rounds)]
        for model, times in zip(args.models, zip(*rounds, strict=True), strict=True):
            report(model, cores, times)


if __name__ == "__main__":
    main()
