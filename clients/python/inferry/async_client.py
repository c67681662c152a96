"""Calls a daemon from asyncio."""

import asyncio
from collections.abc import Iterable, Sequence
from typing import Self

from ._client_base import ClientBase, Photo, Steps, T, Version, read_photo
from ._codec import encode_parameters
from ._endpoint import ProtocolName
from ._wire import AsyncTransport, Reply
from .errors import InferryError
from .results import Detections, ModelMetadata, Outputs, Ranked
from .tensors import Array, Feeds


class AsyncClient(ClientBase):
    """`Client` with coroutines, for one event loop. Cancelling a task cancels its request."""

    _transports: dict[ProtocolName, AsyncTransport]
    _loop: asyncio.AbstractEventLoop | None = None

    async def infer(
        self,
        model: str,
        inputs: Feeds,
        outputs: str | Sequence[str] | None = None,
        *,
        version: Version = None,
        priority: int | None = None,
        timeout: float | None = None,
    ) -> Outputs:
        deadline = self._deadline(timeout)
        return await self._drive(self._infer(model, inputs, outputs, version, priority, deadline))

    async def detect(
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
        deadline = self._deadline(timeout)
        parameters = encode_parameters(min_confidence, max_results=max_results, priority=priority)
        file = photo if isinstance(photo, bytes) else await asyncio.to_thread(read_photo, photo)
        return await self._drive(self._detect(model, file, version, parameters, deadline))

    async def embed(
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
        options = encode_parameters(dimensions=dimensions) | dict(
            normalize=normalize, prompt_name=prompt_name, truncate=truncate
        )
        return await self._drive(
            self._embed(model, texts, version, options, self._deadline(timeout))
        )

    async def rerank(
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
        options = dict(raw_scores=raw_scores, truncate=truncate)
        return await self._drive(
            self._rerank(model, query, texts, version, options, self._deadline(timeout))
        )

    async def metadata(
        self, model: str, *, version: Version = None, timeout: float | None = None
    ) -> ModelMetadata:
        return await self._drive(self._metadata(model, version, self._deadline(timeout)))

    async def models(self, *, timeout: float | None = None) -> list[str]:
        return await self._drive(self._models(self._deadline(timeout)))

    async def is_ready(
        self, model: str | None = None, *, version: Version = None, timeout: float | None = None
    ) -> bool:
        return not await self._drive(self._why_not_ready(model, version, self._deadline(timeout)))

    async def wait_until_ready(
        self, model: str | None = None, *, version: Version = None, timeout: float | None = None
    ) -> None:
        await self._drive(self._wait_until_ready(model, version, self._deadline(timeout)))

    async def close(self) -> None:
        self._is_closed = True
        while self._transports:
            await self._transports.popitem()[1].close()

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.close()

    async def _drive(self, steps: Steps[T]) -> T:
        self._loop = self._loop or asyncio.get_running_loop()
        if self._loop is not asyncio.get_running_loop():
            raise InferryError("this client was used in another event loop; make one for each")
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
                    outcome = await self._transport(step[0]).send(step[1])
                else:
                    await asyncio.sleep(step)
            except InferryError as error:
                outcome = error
            except asyncio.CancelledError:
                # Closing a gRPC channel cancels its calls even if the task was not cancelled.
                if (task := asyncio.current_task()) and not task.cancelling():
                    self._check_open()
                raise

    def _transport(self, protocol: ProtocolName) -> AsyncTransport:
        self._check_open()
        self._leave_parent_s_connections()
        if protocol not in self._transports:
            if protocol == "grpc":
                from ._grpc import AsyncGrpcTransport

                self._transports[protocol] = AsyncGrpcTransport(self._endpoint)
            else:
                from ._http import AsyncHttpTransport

                self._transports[protocol] = AsyncHttpTransport(self._endpoint)
        return self._transports[protocol]
