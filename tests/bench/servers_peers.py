"""Starts Triton and MLServer on loopback, and checks any server's answers, for servers.py."""

import json
import os
import shutil
import signal
import socket
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

import grpc
import numpy as np
from common import cores
from load import encode_inputs, open_channel
from suite import ROOT, SHARED, Check, read_goldens
from tritonclient.grpc import service_pb2, service_pb2_grpc
from tritonclient.utils import np_to_triton_dtype

HERE = Path(__file__).resolve().parent
START_SECONDS = 120
Command = list[str | Path]


class Case:
    """A model of the shared folder, with the first of its golden inputs and answers."""

    def __init__(self, name: str) -> None:
        goldens = read_goldens(name)
        self.name = name
        self.path = SHARED / "models" / goldens.manifest["model"]
        self.golden = Check(goldens.cases[:1], goldens.manifest)
        (self.input,), self.outputs = goldens.cases[0]


@dataclass(frozen=True)
class Endpoint:
    """A running server, and how to encode a case for it."""

    case: Case
    url: str
    input_name: str = "input"
    as_bytes: bool = False

    def request(self) -> bytes:
        array = np.array([self.case.input.tobytes()], object) if self.as_bytes else self.case.input
        return encode_inputs(self.case.name, {self.input_name: array})

    def check(self, callers: int) -> None:
        """Compares the answers to concurrent calls with the golden, so batches are checked too."""
        case, request = self.case, service_pb2.ModelInferRequest.FromString(self.request())
        with open_stub(self.url) as stub:
            calls = [stub.ModelInfer.future(request, START_SECONDS) for _ in range(callers)]
            responses = [call.result() for call in calls]
        for response in responses:
            arrays = [
                np.frombuffer(raw[4 if self.as_bytes else 0 :], like.dtype).reshape(like.shape)
                for raw, like in zip(response.raw_output_contents, case.outputs, strict=True)
            ]
            if fault := case.golden.fault([arrays]):
                sys.exit(f"{self.url} answers {case.name} wrongly: {fault}")


@dataclass(frozen=True)
class Setup:
    runtime: str
    workers: int  # With 0, MLServer computes in its own process.
    threads: int
    batches: bool

    def __str__(self) -> str:
        batching = "on" if self.batches else "off"
        return (
            f"{self.runtime}, workers {self.workers}, threads {self.threads}, batching {batching}"
        )


@contextmanager
def open_stub(url: str) -> Iterator[service_pb2_grpc.GRPCInferenceServiceStub]:
    with open_channel(url) as channel:
        yield service_pb2_grpc.GRPCInferenceServiceStub(channel)


def free_port() -> int:
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return probe.getsockname()[1]


def is_ready(url: str, model: str) -> bool:
    with open_stub(url) as stub, suppress(grpc.RpcError):
        return stub.ModelReady(service_pb2.ModelReadyRequest(name=model), START_SECONDS).ready
    return False


def configure_triton(case: Case, setup: Setup, venv: Path, folder: Path, port: int) -> Command:
    home = next(venv.glob("lib/python*/site-packages/pytriton/tritonserver"))
    version = home.parents[2].name.removeprefix("python")
    model = folder / "models" / case.name
    backend = shutil.copytree(home / "backends/python", folder / "backends/python")
    (model / "1").mkdir(parents=True)
    shutil.copy(HERE / "servers_triton.py", model / "1/model.py")
    shutil.copy(HERE / "servers_runtime.py", model / "1")
    shutil.copy(home / "python_backend_stubs" / version / "triton_python_backend_stub", backend)

    def port_line(kind: str, name: str, array: np.ndarray) -> str:
        dims = list(array.shape[1:] if setup.batches else array.shape) or [1]
        data_type = np_to_triton_dtype(array.dtype)
        return f'{kind} {{ name: "{name}" data_type: TYPE_{data_type} dims: {dims} }}'

    given = {"runtime": setup.runtime, "path": case.path, "threads": setup.threads}
    lines = [
        'backend: "python"',
        "max_batch_size: 8 dynamic_batching {}" if setup.batches else "",
        f"instance_group {{ kind: KIND_CPU count: {setup.workers} }}",
        port_line("input", "input", case.input),
        *(port_line("output", f"output_{i}", array) for i, array in enumerate(case.outputs)),
        *(f'parameters {{ key: "{k}" value {{ string_value: "{v}" }} }}' for k, v in given.items()),
    ]
    (model / "config.pbtxt").write_text("\n".join(lines))
    return [
        "env",
        f"PYTHONPATH={home.parents[1]}",
        f"LD_LIBRARY_PATH={home.parents[1] / 'nvidia_pytriton.libs'}",
        f"PATH={venv / 'bin'}:{os.defpath}",
        home / "bin/tritonserver",
        f"--model-repository={model.parent}",
        f"--backend-directory={backend.parent}",
        "--grpc-address=127.0.0.1",
        f"--grpc-port={port}",
        "--allow-http=false",
        "--allow-metrics=false",
    ]


def configure_mlserver(case: Case, setup: Setup, venv: Path, folder: Path, port: int) -> Command:
    server = {
        "host": "127.0.0.1",
        "grpc_port": port,
        "http_port": free_port(),
        "metrics_endpoint": None,
        "debug": False,  # It would log each request.
        "parallel_workers": setup.workers,
    }
    given = {"runtime": setup.runtime, "path": str(case.path), "threads": setup.threads}
    model = {
        "name": case.name,
        "implementation": "servers_mlserver.Model",
        "parameters": {"extra": given | {"dtype": case.input.dtype.str, "shape": case.input.shape}},
        **({"max_batch_size": 8, "max_batch_time": 0.001} if setup.batches else {}),
    }
    (folder / "settings.json").write_text(json.dumps(server))
    (folder / "model-settings.json").write_text(json.dumps(model))
    return ["env", f"PYTHONPATH={HERE}", venv / "bin/mlserver", "start", folder]


@dataclass(frozen=True)
class Peer:
    name: str
    configure: Callable[[Case, Setup, Path, Path, int], Command]
    takes_bytes: bool = False
    fewest_workers: int = 1

    @property
    def venv(self) -> Path:
        return ROOT / f"build/venv-{self.name.lower()}"

    def install(self) -> None:
        wanted, installed = HERE / f"servers_{self.name.lower()}.txt", self.venv / "installed.txt"
        if installed.exists() and installed.read_text() == wanted.read_text():
            return
        subprocess.run(["/usr/bin/python3", "-m", "venv", self.venv], check=True)
        pip = [self.venv / "bin/pip", "install", "--quiet", "--disable-pip-version-check"]
        subprocess.run([*pip, "-r", wanted], check=True)
        shutil.copy(wanted, installed)

    def setups(self, case: Case) -> list[Setup]:
        count = len(cores())
        runtimes = ["LiteRT"] if case.path.suffix == ".tflite" else ["OpenVINO", "ONNX Runtime"]
        shares = sorted({(self.fewest_workers, count), (1, count), (count, 1)})
        return [
            Setup(runtime, workers, threads, batches)
            for runtime in runtimes
            for workers, threads in shares
            for batches in (False, True)
        ]

    @contextmanager
    def serve(self, case: Case, setup: Setup) -> Iterator[Endpoint]:
        port = free_port()
        url = f"127.0.0.1:{port}"
        with tempfile.TemporaryDirectory() as folder, tempfile.TemporaryFile("w+") as log:
            process = subprocess.Popen(
                self.configure(case, setup, self.venv, Path(folder), port),
                cwd=folder,
                env=os.environ | {"ORT_DISABLE_TELEMETRY": "1"},
                stdout=log,
                stderr=log,
                process_group=0,
            )
            try:
                deadline = time.monotonic() + START_SECONDS
                while not is_ready(url, case.name):
                    if process.poll() is not None or time.monotonic() > deadline:
                        log.seek(0)
                        sys.exit(f"{self.name} did not start with {setup}:\n{log.read()}")
                    time.sleep(0.1)
                yield Endpoint(case, url, as_bytes=self.takes_bytes)
            finally:
                # Only a clean exit frees Triton's shared memory.
                process.terminate()
                with suppress(subprocess.TimeoutExpired):
                    process.wait(10)
                with suppress(ProcessLookupError):
                    os.killpg(process.pid, signal.SIGKILL)
                process.wait()


PEERS = [
    Peer("Triton", configure_triton),
    Peer("MLServer", configure_mlserver, takes_bytes=True, fewest_workers=0),
]
