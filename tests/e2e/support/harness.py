"""Starts the real programs on free loopback ports, and talks to them as a user would.

The tests can be run on another driver or with other kernels, as tests/drivers.sh does:
OCL_ICD_VENDORS chooses the driver, and every daemon gets the flags in INFERRY_TEST_FLAGS.
"""

import json
import os
import re
import shlex
import signal
import subprocess
import tempfile
import time
import urllib.request
from contextlib import closing, suppress
from http.client import HTTPConnection
from pathlib import Path

import numpy as np
import tritonclient.grpc as triton
from ai_edge_litert.interpreter import Interpreter, OpResolverType
from prometheus_client.parser import text_string_to_metric_families
from tritonclient.utils import np_to_triton_dtype

ROOT = Path(__file__).resolve().parents[3]
BIN = ROOT / "build/release/bin"
CACHE = (ROOT / "build/test-cache").resolve()
SHARED = ROOT.parent / "shared"
SHAPES = ROOT / "deploy/demo/shapes.tflite"
SSD = "ssd_mobilenet_v1_coco_300_f32"

FREE_PORTS = ("--grpc-port", 0, "--http-port", 0, "--metrics-port", 0)
EXTRA_FLAGS = tuple(shlex.split(os.environ.get("INFERRY_TEST_FLAGS", "")))

# A daemon that has no model says so, and is never ready.
SETTLED = r" ready\n|no model could be loaded"

# A batch then leaves only when it is full, so a test decides what meets.
UNTIL_FULL = ("--max-delay-ms", 60_000, "--always-wait")

# Ends a test that would hang, and each wait in its threads.
PATIENCE_SECONDS = int(os.environ.get("PYTEST_TIMEOUT", "300"))
# For a daemon that compiles a hundred models into an empty cache.
COMPILING_SECONDS = 4 * PATIENCE_SECONDS


def wait_until(condition, seconds=PATIENCE_SECONDS):
    deadline = time.monotonic() + seconds
    while not (result := condition()):
        assert time.monotonic() < deadline, "gave up waiting"
        time.sleep(0.005)
    return result


def process_status(pid):
    """The state and the parent, or None for a process that has gone."""
    try:
        state, parent = Path(f"/proc/{pid}/stat").read_text().rsplit(")", 1)[1].split()[:2]
    except (FileNotFoundError, ProcessLookupError):
        return None
    return state, int(parent)


def is_running(pid):
    status = process_status(pid)
    return status is not None and status[0] != "Z"


def children_of(parent):
    pids = (int(name) for name in os.listdir("/proc") if name.isdigit())
    return [p for p in pids if (s := process_status(p)) and s[0] != "Z" and s[1] == parent]


def run(program, *arguments, **environment):
    return subprocess.run(
        [BIN / program, *map(str, arguments)],
        capture_output=True,
        text=True,
        timeout=PATIENCE_SECONDS,
        env={**os.environ, "CACHE_DIRECTORY": str(CACHE), **environment},
    )


def get(address, path):
    """The status and the text."""
    with closing(HTTPConnection(address, timeout=PATIENCE_SECONDS)) as connection:
        connection.request("GET", path)
        response = connection.getresponse()
        return response.status, response.read().decode()


def substitute(text, changes):
    """Each must apply."""
    for old, new in changes.items():
        assert old in text, old
        text = text.replace(old, new)
    return text


def make_inputs(arrays, client=triton, **options):
    inputs = []
    for name, array in arrays.items():
        inputs.append(client.InferInput(name, list(array.shape), np_to_triton_dtype(array.dtype)))
        inputs[-1].set_data_from_numpy(array, **options)
    return inputs


def parameters_of(result):
    return {
        key: getattr(value, value.WhichOneof("parameter_choice"))
        for key, value in result.get_response().parameters.items()
    }


def outputs_of(result):
    return [result.as_numpy(output.name) for output in result.get_response().outputs]


def litert(model, arrays):
    """The outputs of LiteRT's reference kernels."""
    interpreter = Interpreter(
        model_content=model, experimental_op_resolver_type=OpResolverType.BUILTIN_REF
    )
    indices = [spec["index"] for spec in interpreter.get_input_details()]
    for index, array in zip(indices, arrays, strict=True):
        interpreter.resize_tensor_input(index, array.shape)
    interpreter.allocate_tensors()
    for index, array in zip(indices, arrays, strict=True):
        interpreter.set_tensor(index, array)
    interpreter.invoke()
    return [interpreter.get_tensor(spec["index"]) for spec in interpreter.get_output_details()]


def assert_right(result, image):
    """For the bundled model."""
    np.testing.assert_allclose(
        result.as_numpy("classes"), litert(SHAPES.read_bytes(), [image])[0], atol=2e-5
    )


def noise(*shape, seed=0):
    return np.random.default_rng(seed).random(shape, np.float32)


class Daemon:
    """Unless `may_fall_back`, a kernel that fails the engine's own check fails the test."""

    def __init__(
        self,
        *arguments,
        cache=CACHE,
        wait_for=r" ready\n",
        ports=FREE_PORTS,
        program=(BIN / "inferryd",),
        environment=None,
        may_fall_back=False,
    ):
        self._may_fall_back = may_fall_back
        self._log = tempfile.NamedTemporaryFile("w+")  # noqa: SIM115
        self.process = subprocess.Popen(
            [*program, *map(str, arguments + EXTRA_FLAGS + ports), "--cache-dir", cache],
            stderr=self._log,
            process_group=0,
            env={**os.environ, **(environment or {})},
        )
        try:
            self.wait_for_log(wait_for, COMPILING_SECONDS)
            self.url, self.metrics_url = self.wait_for_log(r"gRPC on (\S+), metrics on (\S+)")[0]
            self.http_url = self.wait_for_log(r"HTTP on https?://(\S+)\n")[0]
        except BaseException:
            self.process.kill()
            raise
        self.client = triton.InferenceServerClient(self.url)

    def __enter__(self):
        return self

    def __exit__(self, *_):
        if self.process.poll() is None:
            self.process.send_signal(signal.SIGTERM)
            try:
                assert self.process.wait(PATIENCE_SECONDS) == 0, self.log()
            finally:
                self.process.kill()
        fallbacks = self.fallbacks()
        self.client.close()
        self._log.close()
        assert self._may_fall_back or not fallbacks, "\n".join(fallbacks)

    def log(self):
        return Path(self._log.name).read_text()

    def fallbacks(self):
        """The warnings of kernels that gave way to others, which right answers would hide."""
        return re.findall(r"warning model .*(?:; trying |cannot be had).*", self.log())

    def wait_for_log(self, pattern, seconds=PATIENCE_SECONDS):
        def matches():
            assert self.process.poll() is None, self.log()
            return re.findall(pattern, self.log())

        return wait_until(matches, seconds)

    def reload(self):
        count = self.log().count(" reloaded\n")
        self.process.send_signal(signal.SIGHUP)
        wait_until(lambda: len(self.wait_for_log(" reloaded\n")) > count)

    def http(self, method, path, body=None, headers=None):
        """The status, and the body as JSON."""
        with closing(HTTPConnection(self.http_url, timeout=PATIENCE_SECONDS)) as connection:
            text = json.dumps(body) if isinstance(body, dict) else body
            connection.request(method, path, text, headers or {})
            response = connection.getresponse()
            return response.status, json.loads(response.read())

    def workers(self):
        """The process id of each device's latest worker."""
        return {d: int(pid) for d, pid in re.findall(r"device (\S+): worker (\d+)", self.log())}

    def slot_bytes(self):
        """The size of the largest slot. The daemon grows one as it hands over a batch."""
        sizes = [0]
        for fd in os.scandir(f"/proc/{self.process.pid}/fd"):
            with suppress(FileNotFoundError):
                if "inferry-batch" in os.readlink(fd):
                    sizes.append(fd.stat().st_size)
        return max(sizes)

    def request(self, model, *arrays, **options):
        names = [spec.name for spec in self.client.get_model_metadata(model).inputs]
        return self.client.infer(
            model, make_inputs(dict(zip(names, arrays, strict=True))), **options
        )

    def infer(self, model, *arrays):
        return outputs_of(self.request(model, *arrays))

    def samples(self):
        """What Prometheus's own parser reads from /metrics."""
        opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
        with opener.open(self.metrics_url) as page:
            families = text_string_to_metric_families(page.read().decode())
            return [sample for family in families for sample in family.samples]

    def metric(self, name, **labels):
        """The sum of the samples that have these labels. There must be one."""
        values = [
            s.value for s in self.samples() if s.name == name and labels.items() <= s.labels.items()
        ]
        assert values, f"no sample of {name} has the labels {labels}"
        return sum(values)
