"""Measures how many FP32 multiply-adds a second the caller's cores can do, from registers."""

import os
from functools import partial

import numpy as np
from hosting import Host, Runtime
from peers import core_count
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
    """Adds 1 to each of many sums, STEPS times, in `chains` independent vectors a work-item."""

    def __init__(self, chains: int) -> None:
        os.environ.update(
            POCL_MAX_PTHREAD_COUNT=str(core_count()),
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
        self.sums = np.zeros((ITEMS_PER_CORE * core_count(), chains, lanes), np.float32)
        self.buffer = cl.Buffer(context, cl.mem_flags.COPY_HOST_PTR, hostbuf=self.sums)

    def run(self) -> None:
        one, items = np.float32(1), self.sums.shape[:1]
        self.kernel(self.queue, items, (1,), self.buffer, one, one, np.int32(STEPS)).wait()

    def fetch(self) -> Arrays:
        self.cl.enqueue_copy(self.queue, self.sums, self.buffer)
        return [self.sums]


def multiply_adds_per_second(runs: int = 60) -> float:
    """The best run: whatever disturbs one can only slow it."""
    rates = []
    # 12 fill 16 registers; a core with four pipes needs more, and has 32.
    for chains in (12, 24):
        with Host(partial(Spinner, chains)) as host:
            best_ms = min(host.call("times_ms", 0, runs))
            (sums,) = host.call("fetch")
        if not (sums == runs * STEPS).all():
            raise RuntimeError("the kernel that measures the peak skipped some of its work")
        rates.append(float(sums.size * STEPS / best_ms * 1000))
    return max(rates)
