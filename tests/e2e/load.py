"""A client for loads: it sends messages that are already encoded, so it takes little of the CPU."""

import re
import threading
from pathlib import Path

import grpc
from tritonclient.grpc import service_pb2
from tritonclient.utils import np_to_triton_dtype


def encode(daemon, model, array, **fields):
    name = daemon.client.get_model_metadata(model).inputs[0].name
    request = service_pb2.ModelInferRequest(model_name=model, **fields)
    request.inputs.add(name=name, datatype=np_to_triton_dtype(array.dtype), shape=array.shape)
    request.raw_input_contents.append(array.tobytes())
    return request.SerializeToString()


def resident_mb(pid):
    status = Path(f"/proc/{pid}/status").read_text()
    return int(re.search(r"VmRSS:\s+(\d+)", status)[1]) * 1024 / 1e6


def activity(pid, ignored=()):
    """How often the threads but those so named have had a core, and for how many nanoseconds."""
    rows = [
        (thread / "schedstat").read_text().split()
        for thread in Path(f"/proc/{pid}/task").iterdir()
        if (thread / "comm").read_text().strip() not in ignored
    ]
    return sum(int(row[2]) for row in rows), sum(int(row[0]) for row in rows)


def descriptors(pid):
    return len(list(Path(f"/proc/{pid}/fd").iterdir()))


class Sender:
    """Keeps up to `window` calls under way. Leaving it waits for them all."""

    def __init__(self, url, window):
        options = [("grpc.enable_http_proxy", 0), ("grpc.enable_retries", 0)]
        self._channel = grpc.insecure_channel(url, options)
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
