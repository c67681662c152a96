"""Calls over gRPC, where the daemon's scheduler sees the deadline."""

import ssl
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import grpc
from google.protobuf.message import Message

from . import errors
from ._endpoint import Endpoint, FilePath
from ._messages import CLASSES
from ._wire import Call, Reply

_OPTIONS = [
    ("grpc.max_receive_message_length", -1),
    ("grpc.enable_http_proxy", 0),
    # By default, a daemon that has restarted may go unnoticed for two minutes.
    ("grpc.initial_reconnect_backoff_ms", 100),
    ("grpc.max_reconnect_backoff_ms", 1000),
    # Keeps a new client from inheriting another's backoff.
    ("grpc.use_local_subchannel_pool", 1),
]

_ERRORS = {
    "INVALID_ARGUMENT": errors.InvalidArgumentError,
    "FAILED_PRECONDITION": errors.InvalidArgumentError,
    "NOT_FOUND": errors.NotFoundError,
    "UNIMPLEMENTED": errors.UnsupportedError,
    "RESOURCE_EXHAUSTED": errors.ResourceExhaustedError,
    "UNAVAILABLE": errors.UnavailableError,
    "DEADLINE_EXCEEDED": errors.DeadlineExceededError,
    "UNAUTHENTICATED": errors.AccessError,
    "PERMISSION_DENIED": errors.AccessError,
}


class _Channel:
    def __init__(self, endpoint: Endpoint, api: Any) -> None:
        self._metadata = tuple(endpoint.headers.items())
        target = f"dns:///{endpoint.address}"
        if tls := endpoint.tls:
            # Use the system's CAs, as over HTTP, and not gRPC's bundled list.
            ca = tls.ca or ssl.get_default_verify_paths().cafile
            files = (ca, tls.key or tls.certificate, tls.certificate)
            credentials = grpc.ssl_channel_credentials(*map(_read, files))
            self._channel = api.secure_channel(target, credentials, _OPTIONS)
        else:
            self._channel = api.insecure_channel(target, _OPTIONS)

    def _start(self, call: Call) -> Any:
        method = self._channel.unary_unary(
            f"/inference.GRPCInferenceService/{call.method}",
            response_deserializer=CLASSES[f"{call.method}Response"].FromString,
        )
        return method(_encode(call), timeout=call.deadline.remaining(), metadata=self._metadata)


class GrpcTransport(_Channel):
    def __init__(self, endpoint: Endpoint) -> None:
        super().__init__(endpoint, grpc)

    def send(self, call: Call) -> Reply:
        with _own_errors(call):
            return _decode(self._start(call))

    def close(self) -> None:
        self._channel.close()


class AsyncGrpcTransport(_Channel):
    def __init__(self, endpoint: Endpoint) -> None:
        super().__init__(endpoint, grpc.aio)

    async def send(self, call: Call) -> Reply:
        with _own_errors(call):
            return _decode(await self._start(call))

    async def close(self) -> None:
        await self._channel.close()


def _read(path: FilePath | None) -> bytes | None:
    return Path(path).read_bytes() if path else None


@contextmanager
def _own_errors(call: Call) -> Iterator[None]:
    try:
        yield
    except grpc.RpcError as error:
        code, text = error.code().name, error.details()
        if text == "Deadline Exceeded":  # gRPC's own text; the daemon gave no reason.
            raise call.deadline.error() from None
        raise _ERRORS.get(code, errors.InferryError)(text or code) from None


def _encode(call: Call) -> bytes:
    fields = dict(call.message)
    if call.method == "ModelInfer":
        fields.update(model_name=call.model, model_version=call.version)
        fields["raw_input_contents"] = map(bytes, call.tensors)
        fields["parameters"] = [
            {"key": key, "value": {type(value).__name__: value}}
            for key, value in fields["parameters"].items()
        ]
    elif call.model:
        fields.update(name=call.model, version=call.version)
    encoded: bytes = CLASSES[f"{call.method}Request"](**fields).SerializeToString()
    return encoded


def _decode(response: Message) -> Reply:
    message = _plain(response)
    if "parameters" in message:
        message["parameters"] = {
            entry.key: value
            for entry in response.parameters
            for _, value in entry.value.ListFields()
        }
    return Reply(message, message.pop("raw_output_contents", ()))


def _plain(value: Any) -> Any:
    if isinstance(value, Message):
        return {field.name: _plain(getattr(value, field.name)) for field in value.DESCRIPTOR.fields}
    return value if isinstance(value, str | bytes | int | float) else list(map(_plain, value))
