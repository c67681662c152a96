"""Calls a daemon, and blocks for the answer."""

import os
import threading
import time
from collections.abc import Iterable, Sequence
from typing import Self

from ._client_base import ClientBase, Photo, Steps, T, Version, read_photo
from ._codec import encode_parameters
from ._endpoint import ProtocolName
from ._wire import Reply, Transport
from .errors import InferryError
from .results import Detections, ModelMetadata, Outputs, Ranked
from .tensors import Array, Feeds

_OPENING = threading.Lock()
# A forked child must not inherit the lock while another thread holds it.
os.register_at_fork(
    before=_OPENING.acquire, after_in_parent=_OPENING.release, after_in_child=_OPENING.release
)


class Client(ClientBase):
    """A connection to a daemon, which threads may share. It needs no OpenCL."""

    _transports: dict[ProtocolName, Transport]

    def infer(
        self,
        model: str,
        inputs: Feeds,
        outputs: str | Sequence[str] | None = None,
        *,
        version: Version = None,
        priority: int | None = None,
        timeout: float | None = None,
    ) -> Outputs:
        """The outputs by name: all, or those named. Inputs are converted as in `Session.run`."""
        deadline = self._deadline(timeout)
        return self._drive(self._infer(model, inputs, outputs, version, priority, deadline))

    def detect(
        self,
        model: str,
        photo: Photo,
        *,
        min_confidence: float | None = None,
        max_results: int | None = None,
        version: Version = None,
        priority: int | None = None,
        timeout: float | None = None,
    ) -> Detections:
        """What the model finds in a JPEG, PNG or BMP file, given by its path or as its bytes."""
        deadline = self._deadline(timeout)
        parameters = encode_parameters(min_confidence, max_results=max_results, priority=priority)
        return self._drive(self._detect(model, read_photo(photo), version, parameters, deadline))

    def embed(
        self,
        model: str,
        texts: str | Iterable[str],
        *,
        normalize: bool | None = None,
        dimensions: int | None = None,
        prompt_name: str | None = None,
        truncate: bool = True,
        version: Version = None,
        timeout: float | None = None,
    ) -> Array:
        """One vector for a string, or one row for each of several. None leaves it to the model."""
        options = encode_parameters(dimensions=dimensions) | dict(
            normalize=normalize, prompt_name=prompt_name, truncate=truncate
        )
        return self._drive(self._embed(model, texts, version, options, self._deadline(timeout)))

    def rerank(
        self,
        model: str,
        query: str,
        texts: Iterable[str],
        *,
        raw_scores: bool = False,
        truncate: bool = True,
        version: Version = None,
        timeout: float | None = None,
    ) -> list[Ranked]:
        """The texts with their scores from 0 to 1, or their logits, the best first."""
        options = dict(raw_scores=raw_scores, truncate=truncate)
        return self._drive(
            self._rerank(model, query, texts, version, options, self._deadline(timeout))
        )

    def metadata(
        self, model: str, *, version: Version = None, timeout: float | None = None
    ) -> ModelMetadata:
        return self._drive(self._metadata(model, version, self._deadline(timeout)))

    def models(self, *, timeout: float | None = None) -> list[str]:
        """The names of those that are ready."""
        return self._drive(self._models(self._deadline(timeout)))

    def is_ready(
        self, model: str | None = None, *, version: Version = None, timeout: float | None = None
    ) -> bool:
        """Of a model, or else of the server. False also where nothing listens."""
        return not self._drive(self._why_not_ready(model, version, self._deadline(timeout)))

    def wait_until_ready(
        self, model: str | None = None, *, version: Version = None, timeout: float | None = None
    ) -> None:
        """At the timeout, the error has the latest reason."""
        self._drive(self._wait_until_ready(model, version, self._deadline(timeout)))

    def close(self) -> None:
        with _OPENING:
            self._is_closed = True
        while self._transports:
            self._transports.popitem()[1].close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def _drive(self, steps: Steps[T]) -> T:
        outcome: Reply | InferryError | None = None
        while True:
            try:
                step = (
                    steps.throw(outcome) if isinstance(outcome, Exception) else steps.send(outcome)
                )
            except StopIteration as end:
                result: T = end.value
                return result
            outcome = None
            try:
                if isinstance(step, tuple):
                    outcome = self._transport(step[0]).send(step[1])
                else:
                    time.sleep(step)
            except InferryError as error:
                outcome = error

    def _transport(self, protocol: ProtocolName) -> Transport:
        with _OPENING:
            self._check_open()
            self._leave_parent_s_connections()
            if protocol not in self._transports:
                # These libraries are slow to import, and a Session needs neither.
                if protocol == "grpc":
                    from ._grpc import GrpcTransport

                    self._transports[protocol] = GrpcTransport(self._endpoint)
                else:
                    from ._http import HttpTransport

                    self._transports[protocol] = HttpTransport(self._endpoint)
            return self._transports[protocol]
