"""Times an ONNX file of fixed sizes in tinygrad, on the first OpenCL driver, from host to host.

It uses tinygrad's JIT but not its beam search. `gpu.py --out FOLDER` leaves such files.
Usage: gpu_tinygrad.py MODEL
"""

import os
import sys

import numpy as np
from common import median_text, times_ms

os.environ["DEV"] = "CL"


def main():
    from tinygrad import Tensor, TinyJit, dtypes
    from tinygrad.nn.onnx import OnnxRunner

    runner = OnnxRunner(sys.argv[1])
    ((name, spec),) = runner.graph_inputs.items()
    x = np.random.default_rng(1).random(spec.shape, np.float32)
    x = x if dtypes.is_float(spec.dtype) else np.int64(x * 30000)
    forward = TinyJit(lambda x: next(iter(runner({name: x}).values())).contiguous(), prune=True)
    times = times_ms(lambda: forward(Tensor(x).realize()).numpy(), 30, warm_up=5)
    print(f"{sys.argv[1]}: {median_text(times)} ms")


if __name__ == "__main__":
    main()
