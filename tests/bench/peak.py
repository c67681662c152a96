"""Measures the peak FP32 multiply-add rate of the caller's cores, with operands in registers."""

import os
from functools import partial

import numpy as np
from common import cores
from hosting import Host, Runtime
from suite import ROOT, Arrays

STEPS = 100_000
ITEMS_PER_CORE = 16

SOURCE = """
kernel void spin(global VECTOR* out, float gain, float step, int steps) {
  VECTOR sums[CHAINS];
#pragma unroll
  for (int c = 0; c < CHAINS; ++c) sums[c] = out[get_global_id(0) * CHAINS + c];
  for (int i = 0; i < steps; ++i) {
#pragma unroll
    for (int c = 0; c < CHAINS; ++c) sums[c] = sums[c] * gain + step;
  }
#pragma unroll
  for (int c = 0; c < CHAINS; ++c) out[get_global_id(0) * CHAINS + c] = sums[c];
}
"""


class Spinner(Runtime):
    """Runs STEPS multiply-adds on `chains` independent vector accumulators per work-item."""

    def __init__(self, chains: int) -> None:
        os.environ.update(
            POCL_MAX_PTHREAD_COUNT=str(len(cores())),
            XDG_CACHE_HOME=str(ROOT / "build/bench/cache"),
        )
        import pyopencl as cl

        devices = (device for platform in cl.get_platforms() for device in platform.get_devices())
        cpu = next(device for device in devices if device.type & cl.device_type.CPU)
        lanes = cpu.native_vector_width_float
        context = cl.Context([cpu])
        options = f"-cl-mad-enable -DVECTOR=float{lanes} -DCHAINS={chains}"
        self.cl, self.queue = cl, cl.CommandQueue(context)
        self.kernel = cl.Program(context, SOURCE).build(options).spin
        self.sums = np.zeros((ITEMS_PER_CORE * len(cores()), chains, lanes), np.float32)
        self.buffer = cl.Buffer(context, cl.mem_flags.COPY_HOST_PTR, hostbuf=self.sums)

    def run(self) -> None:
        one, items = np.float32(1), self.sums.shape[:1]
        self.kernel(self.queue, items, (1,), self.buffer, one, one, np.int32(STEPS)).wait()

    def fetch(self) -> Arrays:
        self.cl.enqueue_copy(self.queue, self.sums, self.buffer)
        return [self.sums]


def multiply_adds_per_second(runs: int = 60) -> float:
    """The rate of the fastest run, since interference can only slow a run."""
    rates = []
    # 12 chains fit in 16 registers. A core with four FMA units needs more, and has 32 registers.
    for chains in (12, 24):
        with Host(partial(Spinner, chains)) as host:
            best_ms = min(host.call("times_ms", 0, runs))
            (sums,) = host.call("fetch")
        if not (sums == runs * STEPS).all():
            raise RuntimeError("the kernel that measures the peak skipped some of its work")
        rates.append(float(sums.size * STEPS / best_ms * 1000))
    return max(rates)
