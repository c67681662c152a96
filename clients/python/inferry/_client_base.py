"""What both clients do, without any I/O.

Each operation is a generator. It yields a call to send or seconds to sleep, and the client that
drives it sends back the reply or throws in the error.
"""

import os
from collections.abc import Generator, Iterable, Sequence
from typing import Any, TypeAlias, TypeVar

from . import _codec
from ._endpoint import FilePath, ProtocolName, Tls, parse_endpoint
from ._wire import Call, Deadline, Json, Reply
from .errors import (
    DeadlineExceededError,
    InferryError,
    InvalidArgumentError,
    NotFoundError,
    UnavailableError,
)
from .results import Detections, ModelMetadata, Outputs, Ranked
from .tensors import Array, Feeds, TensorSpec, convert_feeds, names_in

T = TypeVar("T")
Steps: TypeAlias = Generator[tuple[ProtocolName, Call] | float, Any, T]
Photo: TypeAlias = FilePath | bytes | bytearray | memoryview
Version: TypeAlias = int | str | None

_POLL_SECONDS = 0.1


class ClientBase:
    def __init__(
        self,
        url: str = "127.0.0.1:8001",
        *,
        timeout: float | None = None,
        token: str | None = None,
        ca: FilePath | None = None,
        certificate: FilePath | None = None,
        key: FilePath | None = None,
    ) -> None:
        """`url` is the daemon's gRPC or HTTP address. The first call connects.

        `timeout` is in seconds, for each call that names none. TLS is on after `grpcs://` or
        `https://`, or with any of the PEM files `ca`, `certificate` and `key`.
        """
        self._endpoint = parse_endpoint(url, token, Tls(ca, certificate, key))
        self._timeout = timeout
        self._protocol: ProtocolName | None = None
        self._inputs: dict[tuple[str, str], tuple[TensorSpec, ...]] = {}
        self._transports: dict[ProtocolName, Any] = {}
        self._is_closed = False
        self._pid = os.getpid()

    @property
    def protocol(self) -> ProtocolName | None:
        """What the port has turned out to speak, or None before the first answer."""
        return self._protocol

    def _leave_parent_s_connections(self) -> None:
        """On a shared socket, a forked child would read others' answers. gRPC sees to its own."""
        if self._pid != os.getpid():
            self._pid = os.getpid()
            self._transports.pop("http", None)

    def _check_open(self) -> None:
        if self._is_closed:
            raise InferryError("the client is closed")

    def _deadline(self, timeout: float | None) -> Deadline:
        return Deadline(self._timeout if timeout is None else timeout)

    def _send(self, call: Call) -> Steps[Reply]:
        self._protocol = self._protocol or (yield from self._find_protocol(call.deadline))
        reply: Reply = yield self._protocol, call
        return reply

    def _find_protocol(self, deadline: Deadline) -> Steps[ProtocolName]:
        reasons = []
        for protocol in self._endpoint.protocols:
            try:
                yield protocol, Call("ServerLive", deadline)
            except DeadlineExceededError:
                raise
            except InferryError as error:
                self._check_open()
                reasons.append(f"over {protocol}: {error}")
            else:
                return protocol
        raise UnavailableError(
            f"no inference server answers at {self._endpoint.address} ({'; '.join(reasons)})"
        )

    def _why_not_ready(self, model: str | None, version: Version, deadline: Deadline) -> Steps[str]:
        call = Call("ServerReady", deadline)
        if model is not None:
            call = Call("ModelReady", deadline, *_model_key(model, version))
        try:
            reply = yield from self._send(call)
        except (NotFoundError, UnavailableError) as error:
            return str(error)
        what = "the server" if model is None else f'model "{model}"'
        return "" if reply.message["ready"] else f"{what} is not ready"

    def _wait_until_ready(
        self, model: str | None, version: Version, deadline: Deadline
    ) -> Steps[None]:
        reason = ""
        try:
            while reason := (yield from self._why_not_ready(model, version, deadline)):
                yield min(_POLL_SECONDS, deadline.remaining() or _POLL_SECONDS)
        except DeadlineExceededError as error:
            raise DeadlineExceededError(f"gave up waiting: {reason or error}") from None

    def _models(self, deadline: Deadline) -> Steps[list[str]]:
        reply = yield from self._send(Call("RepositoryIndex", deadline, message={"ready": True}))
        return sorted({model["name"] for model in reply.message["models"]})

    def _metadata(self, model: str, version: Version, deadline: Deadline) -> Steps[ModelMetadata]:
        key = _model_key(model, version)
        reply = yield from self._send(Call("ModelMetadata", deadline, *key))
        metadata = _codec.decode_metadata(reply)
        self._inputs[key] = metadata.inputs
        return metadata

    def _infer(
        self,
        model: str,
        feeds: Feeds,
        outputs: str | Sequence[str] | None,
        version: Version,
        priority: int | None,
        deadline: Deadline,
    ) -> Steps[Outputs]:
        key = _model_key(model, version)
        names = [] if outputs is None else names_in(outputs)
        parameters = _codec.encode_parameters(priority=priority)

        def attempt(specs: Sequence[TensorSpec]) -> Steps[Outputs]:
            dtypes = {spec.name: spec.dtype for spec in specs}
            inputs, tensors = _codec.encode_arrays(convert_feeds(feeds, dtypes))
            message = _infer_message(inputs, names, parameters)
            reply = yield from self._send(Call("ModelInfer", deadline, *key, message, tensors))
            return _codec.decode_outputs(reply)

        known = self._inputs.get(key)
        if known is None:
            return (yield from attempt((yield from self._metadata(*key, deadline)).inputs))
        try:
            return (yield from attempt(known))
        except InvalidArgumentError:
            # The model may have been replaced by one with other inputs.
            current = (yield from self._metadata(*key, deadline)).inputs
            if current == known:
                raise
        return (yield from attempt(current))

    def _detect(
        self, model: str, photo: bytes, version: Version, parameters: Json, deadline: Deadline
    ) -> Steps[Detections]:
        inputs, tensors = _codec.encode_photo(photo)
        message = _infer_message(inputs, ["answer"], parameters)
        call = Call("ModelInfer", deadline, *_model_key(model, version), message, tensors)
        return _codec.decode_detections((yield from self._send(call)))

    def _infer_texts(
        self,
        model: str,
        version: Version,
        parameters: Json,
        deadline: Deadline,
        **lists: Sequence[str],
    ) -> Steps[Outputs]:
        inputs, tensors = _codec.encode_texts(**lists)
        given = {key: value for key, value in parameters.items() if value is not None}
        message = _infer_message(inputs, [], given)
        call = Call("ModelInfer", deadline, *_model_key(model, version), message, tensors)
        return _codec.decode_outputs((yield from self._send(call)))

    def _embed(
        self,
        model: str,
        texts: str | Iterable[str],
        version: Version,
        options: Json,
        deadline: Deadline,
    ) -> Steps[Array]:
        rows = [texts] if isinstance(texts, str) else list(texts)
        outputs = yield from self._infer_texts(model, version, options, deadline, text=rows)
        if "embedding" not in outputs:
            raise InvalidArgumentError(f'model "{model}" gives scores, and no embeddings')
        vectors: Array = outputs["embedding"][0 if isinstance(texts, str) else slice(None)]
        return vectors

    def _rerank(
        self,
        model: str,
        query: str,
        texts: Iterable[str],
        version: Version,
        options: Json,
        deadline: Deadline,
    ) -> Steps[list[Ranked]]:
        rows = [texts] if isinstance(texts, str) else list(texts)
        outputs = yield from self._infer_texts(
            model, version, options, deadline, text=[query], text_pair=rows
        )
        if "scores" not in outputs or outputs["scores"].shape[1] != 1:
            raise InvalidArgumentError(f'model "{model}" is no reranker')
        ranked = map(Ranked, range(len(rows)), outputs["scores"][:, 0].tolist(), rows)
        return sorted(ranked, key=lambda each: -each.score)


def read_photo(photo: Photo) -> bytes:
    if isinstance(photo, bytes | bytearray | memoryview):
        return bytes(photo)
    if not (isinstance(photo, str) or hasattr(photo, "__fspath__")):
        raise InvalidArgumentError(
            f"a photo is the path or the bytes of a JPEG, PNG or BMP file, and this is of type "
            f"{type(photo).__name__}; encode it, or give pixels to infer"
        )
    with open(photo, "rb") as file:
        return file.read()


def _model_key(model: str, version: Version) -> tuple[str, str]:
    # In a URL, "." and ".." would select another route.
    if not isinstance(model, str) or model in ("", ".", ".."):
        raise InvalidArgumentError(f"the first argument is a model's name, and not {model!r:.40}")
    return model, "" if version is None else str(version)


def _infer_message(inputs: list[Json], outputs: Sequence[str], parameters: Json) -> Json:
    wanted = [{"name": name} for name in dict.fromkeys(outputs)]
    return {"inputs": inputs, "outputs": wanted, "parameters": parameters}
