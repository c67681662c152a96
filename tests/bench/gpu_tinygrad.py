"""Times an ONNX file of fixed sizes in tinygrad, on the first OpenCL driver, from host to host.

It uses tinygrad's JIT but not its beam search. `gpu.py --out FOLDER` leaves such files.
Usage: gpu_tinygrad.py MODEL
"""

import os
import statistics
import sys
import time

import numpy as np

os.environ["DEV"] = "CL"


def main():
    from tinygrad import Tensor, TinyJit, dtypes
    from tinygrad.nn.onnx import OnnxRunner

    runner = OnnxRunner(sys.argv[1])
    ((name, spec),) = runner.graph_inputs.items()
    x = np.random.default_rng(1).random(spec.shape, np.float32)
    x = x if dtypes.is_float(spec.dtype) else np.int64(x * 30000)
    forward = TinyJit(lambda x: next(iter(runner({name: x}).values())).contiguous(), prune=True)
    times = []
    for _ in range(35):
        start = time.perf_counter()
        forward(Tensor(x).realize()).numpy()
        times.append(time.perf_counter() - start)
    print(f"{sys.argv[1]}: {statistics.median(times[5:]) * 1000:.2f} ms")


if __name__ == "__main__":
    main()
