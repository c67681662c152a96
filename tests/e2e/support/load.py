"""A client for loads: it sends messages that are already encoded, so it takes little of the CPU."""

import os
import re
import select
import socket
import threading
from pathlib import Path
from typing import NamedTuple

import grpc
from harness import process_status
from tritonclient.grpc import service_pb2
from tritonclient.utils import np_to_triton_dtype, serialize_byte_tensor


def encode(daemon, model, array, **fields):
    name = daemon.client.get_model_metadata(model).inputs[0].name
    return encode_inputs(model, {name: array}, **fields)


def encode_inputs(model, arrays, **fields):
    request = service_pb2.ModelInferRequest(model_name=model, **fields)
    for name, array in arrays.items():
        request.inputs.add(name=name, datatype=np_to_triton_dtype(array.dtype), shape=array.shape)
        is_text = array.dtype == object
        request.raw_input_contents.append(
            serialize_byte_tensor(array).item() if is_text else array.tobytes()
        )
    return request.SerializeToString()


def open_channel(url):
    """It has a connection of its own, and hides no failure by trying again."""
    switches = {"enable_http_proxy": 0, "enable_retries": 0, "use_local_subchannel_pool": 1}
    return grpc.insecure_channel(url, [(f"grpc.{name}", on) for name, on in switches.items()])


def resident_mb(pid, field="VmRSS"):
    status = Path(f"/proc/{pid}/status").read_text()
    return int(re.search(rf"{field}:\s+(\d+)", status)[1]) * 1024 / 1e6


def peak_mb(pid):
    return resident_mb(pid, "VmHWM")


def activity(pid, ignored=()):
    """How often the threads but those so named have had a core, and for how many nanoseconds."""
    rows = [
        (thread / "schedstat").read_text().split()
        for thread in Path(f"/proc/{pid}/task").iterdir()
        if (thread / "comm").read_text().strip() not in ignored
    ]
    return sum(int(row[2]) for row in rows), sum(int(row[0]) for row in rows)


def is_asleep(pid):
    """Whether no thread wants a core right now."""
    states = filter(None, map(process_status, os.listdir(f"/proc/{pid}/task")))
    return all(state != "R" for state, _ in states)


def descriptors(pid):
    return len(list(Path(f"/proc/{pid}/fd").iterdir()))


class Footprint(NamedTuple):
    resident_mb: float
    descriptors: float
    threads: float
    mappings: float


def footprint(pid):
    threads = len(list(Path(f"/proc/{pid}/task").iterdir()))
    mappings = Path(f"/proc/{pid}/maps").read_text().count("\n")
    return Footprint(resident_mb(pid), descriptors(pid), threads, mappings)


def stall_an_upload(url, message, passed_bytes, stack):
    """Sends a request through a relay that lets only its start through. Gives when it has."""
    listener = stack.enter_context(socket.create_server(("127.0.0.1", 0)))
    channel = grpc.insecure_channel(
        f"127.0.0.1:{listener.getsockname()[1]}", [("grpc.enable_http_proxy", 0)]
    )
    stack.callback(channel.close)
    call = channel.unary_unary("/inference.GRPCInferenceService/ModelInfer").future(message)
    stack.callback(call.cancel)
    near = stack.enter_context(listener.accept()[0])
    far = stack.enter_context(socket.create_connection(url.rsplit(":", 1)))
    while passed_bytes > 0 and not call.done():
        for source in select.select([near, far], [], [], 0.1)[0]:
            data = source.recv(1 << 16)
            if not data:
                return
            (far if source is near else near).sendall(data)
            passed_bytes -= len(data) if source is near else 0


class Sender:
    """Keeps up to `window` calls under way. Leaving it waits for them all."""

    def __init__(self, url, window):
        self._channel = open_channel(url)
        self._infer = self._channel.unary_unary(
            "/inference.GRPCInferenceService/ModelInfer",
            response_deserializer=service_pb2.ModelInferResponse.FromString,
        )
        self._window = window
        self._room = threading.Semaphore(window)

    def __enter__(self):
        return self

    def __exit__(self, error_type, *_):
        for _ in range(0 if error_type else self._window):
            self._room.acquire()
        self._channel.close()

    def send(self, message, on_done, timeout=None):
        def finish(call):
            try:
                on_done(call)
            finally:
                self._room.release()

        self._room.acquire()
        call = self._infer.future(message, timeout=timeout)
        call.add_done_callback(finish)
        return call
