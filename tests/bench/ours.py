"""Inferry's side of runtimes.py: the programs and the library of one build folder."""

import ctypes
import json
import os
import subprocess
import sys
import tempfile
import time
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
from hosting import Runtime
from suite import Arrays, Job, Model

# In the order of inferry_type, which starts at 1.
TYPES = [np.dtype(code) for code in "fedbhiqBHIQ?"]


@dataclass(frozen=True)
class Build:
    folder: Path

    @property
    def cache(self) -> Path:
        """One for the library and the command, so the kernels checked are those timed."""
        return self.folder / "bench-cache"

    @cached_property
    def cpu(self) -> str:
        """The name of the OpenCL device that is the CPU."""
        for device in self.inferry("devices")["devices"]:
            if device["type"] == "cpu":
                return str(device["name"])
        sys.exit("no OpenCL device is the CPU; install pocl-opencl-icd")

    def inferry(self, command: str, *arguments: object, model: Model | None = None) -> Any:
        if model:
            shape = ["--shape", ",".join(map(str, model.shape))] if model.shape else []
            arguments = (model.path, *shape, *arguments)
        line = [str(self.folder / "bin/inferry"), command, "--json", *map(str, arguments)]
        result = subprocess.run(line, capture_output=True, text=True)
        if result.returncode != 0:
            sys.exit(f"{' '.join(line)} ended with status {result.returncode}\n{result.stderr}")
        return json.loads(result.stdout)

    def median_ms(self, model: Model, warm_up: int, runs: int) -> float:
        flags = "--device", self.cpu, "--cache-dir", self.cache
        report = self.inferry("bench", *flags, "--warm-up", warm_up, "--runs", runs, model=model)
        return float(report["median_ms"])

    def seconds_to_ready(self, model: Model, cache: Path) -> float:
        ports = [f"--{name}-port=0" for name in ("grpc", "http", "metrics")]
        line = [self.folder / "bin/inferryd", model.path, "--devices", self.cpu, *ports]
        # Unless told otherwise, Inferry gives PoCL an empty cache at every start.
        environment = {k: v for k, v in os.environ.items() if k != "POCL_CACHE_DIR"}
        start = time.perf_counter()
        with subprocess.Popen(
            [*map(str, line), f"--cache-dir={cache}"],
            stderr=subprocess.PIPE,
            text=True,
            env=environment,
        ) as daemon:
            log = ""
            try:
                for entry in daemon.stderr or ():
                    if entry.endswith(" ready\n"):
                        return time.perf_counter() - start
                    log += entry
            finally:
                daemon.terminate()
                daemon.communicate()
        sys.exit(f"inferryd ended before it was ready\n{log}")

    def cold_and_warm_seconds(self, model: Model) -> tuple[float, float]:
        with tempfile.TemporaryDirectory() as cache:
            cold = self.seconds_to_ready(model, Path(cache))
            return cold, self.seconds_to_ready(model, Path(cache))


class Library(Runtime):
    """Gives the outputs to check. It frees nothing, since its process is short-lived."""

    def __init__(self, build: Build, job: Job) -> None:
        self.job = job
        self.library = ctypes.CDLL(str(build.folder / "lib/libinferry.so"))
        options = self.make("options_create")
        self.call("options_set_device", options, build.cpu.encode())
        self.call("options_set_cache_directory", options, bytes(build.cache))
        self.session = self.make("session_open_file", bytes(job.path), options)
        self.feeds = self.make("feeds_create")

    def get(self, name: str, result_type: Any, *arguments: object) -> Any:
        function = getattr(self.library, f"inferry_{name}")
        function.restype = result_type
        return function(*arguments)

    def call(self, name: str, *arguments: object) -> None:
        if self.get(name, ctypes.c_int32, *arguments) != 0:
            raise RuntimeError(self.get("last_error", ctypes.c_char_p).decode())

    def make(self, name: str, *arguments: object) -> ctypes.c_void_p:
        handle = ctypes.c_void_p()
        self.call(name, *arguments, ctypes.byref(handle))
        return handle

    def feed(self, inputs: Arrays) -> None:
        self.inputs = [np.ascontiguousarray(array) for array in inputs]
        for name, x in zip(self.job.inputs, self.inputs, strict=True):
            shape = (ctypes.c_int64 * x.ndim)(*x.shape), ctypes.c_size_t(x.ndim)
            data = ctypes.c_void_p(x.ctypes.data), ctypes.c_size_t(x.nbytes)
            code = TYPES.index(x.dtype) + 1
            self.call("feeds_set", self.feeds, name.encode(), code, *shape, *data)

    def run(self) -> None:
        self.result = self.make("session_run", self.session, self.feeds)

    def fetch(self) -> Arrays:
        pointer, size = ctypes.c_void_p, ctypes.c_size_t
        tensors = pointer(self.get("result_outputs", pointer, self.result))
        arrays = []
        for index in range(self.get("tensors_count", size, tensors)):
            tensor = pointer(self.get("tensors_at", pointer, tensors, size(index)))
            rank = self.get("tensor_rank", size, tensor)
            shape = self.get("tensor_shape", ctypes.POINTER(ctypes.c_int64), tensor)[:rank]
            data = self.get("tensor_data", pointer, tensor), self.get("tensor_bytes", size, tensor)
            dtype = TYPES[self.get("tensor_type", ctypes.c_int32, tensor) - 1]
            arrays.append(np.frombuffer(ctypes.string_at(*data), dtype).reshape(shape))
        return arrays
