"""Calls over HTTP, with binary tensors."""

import asyncio
import json
import ssl
from collections.abc import Iterator
from contextlib import closing, contextmanager
from itertools import accumulate, pairwise
from typing import Any
from urllib.parse import quote

import httpx

from . import errors
from ._endpoint import Endpoint
from ._wire import Call, Method, Reply

_JSON_SIZE = "inference-header-content-length"
_CONNECT_SECONDS = 20.0  # As gRPC's.
_CONNECTIONS = 100  # As in httpx's pool.

_ROUTES: dict[Method, tuple[str, str]] = {
    "ServerLive": ("GET", "/health/live"),
    "ServerReady": ("GET", "/health/ready"),
    "ModelReady": ("GET", "/ready"),
    "ModelMetadata": ("GET", ""),
    "ModelInfer": ("POST", "/infer"),
    "RepositoryIndex": ("POST", "/repository/index"),
}

_ERRORS = {
    400: errors.InvalidArgumentError,
    401: errors.AccessError,
    403: errors.AccessError,
    404: errors.NotFoundError,
    413: errors.ResourceExhaustedError,
    501: errors.UnsupportedError,
    502: errors.UnavailableError,
    503: errors.UnavailableError,
    504: errors.DeadlineExceededError,
}


class HttpTransport:
    def __init__(self, endpoint: Endpoint) -> None:
        self._client = httpx.Client(**_settings(endpoint))

    def send(self, call: Call) -> Reply:
        request = self._client.build_request(**_encode(call))
        with _own_errors(call), closing(self._client.send(request, stream=True)) as response:
            parts = []
            for part in response.iter_bytes():
                call.deadline.remaining()  # httpx limits each wait, and not their sum.
                parts.append(part)
        return _decode(call, response, b"".join(parts))

    def close(self) -> None:
        self._client.close()


class AsyncHttpTransport:
    """Has a client for each connection, as httpx's pool takes quadratic time in a burst."""

    def __init__(self, endpoint: Endpoint) -> None:
        self._settings = _settings(endpoint)
        self._turns = asyncio.Semaphore(_CONNECTIONS)
        self._idle: list[httpx.AsyncClient] = []
        self._is_closed = False

    async def send(self, call: Call) -> Reply:
        with _own_errors(call):
            async with asyncio.timeout(call.deadline.remaining()), self._turns:
                client = self._idle.pop() if self._idle else httpx.AsyncClient(**self._settings)
                try:
                    response = await client.request(**_encode(call))
                finally:
                    self._idle.append(client)
                    if self._is_closed:
                        await self.close()
        return _decode(call, response, response.content)

    async def close(self) -> None:
        self._is_closed = True
        while self._idle:
            await self._idle.pop().aclose()


def _settings(endpoint: Endpoint) -> dict[str, Any]:
    tls = endpoint.tls
    scheme = "https" if tls else "http"
    return {
        "base_url": f"{scheme}://{endpoint.address}{endpoint.prefix}/v2",
        # Compressing tensors takes longer than sending them.
        "headers": {**endpoint.headers, "accept-encoding": "identity"},
        # Without TLS, an empty context saves loading the system's CAs.
        "verify": tls.context() if tls else ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT),
        "trust_env": False,
    }


@contextmanager
def _own_errors(call: Call) -> Iterator[None]:
    try:
        yield
    except TimeoutError:
        raise call.deadline.error() from None
    except (httpx.HTTPError, OSError) as error:  # Under asyncio, httpx lets TLS alerts through.
        call.deadline.remaining()
        raise errors.UnavailableError(str(error) or type(error).__name__) from None


def _encode(call: Call) -> dict[str, Any]:
    verb, path = _ROUTES[call.method]
    for kind, name in (("versions", call.version), ("models", call.model)):
        if name:
            path = f"/{kind}/{quote(name, safe='')}{path}"
    message = dict(call.message)
    if call.method == "ModelInfer":
        message["parameters"] = {**message["parameters"], "binary_data_output": True}
        message["inputs"] = [
            {**spec, "parameters": {"binary_data_size": tensor.nbytes}}
            for spec, tensor in zip(message["inputs"], call.tensors, strict=True)
        ]
    text = json.dumps(message).encode() if message else b""
    seconds = call.deadline.remaining()
    return {
        "method": verb,
        "url": path,
        "headers": {_JSON_SIZE: str(len(text))} if call.tensors else {},
        "content": b"".join([text, *call.tensors]),
        "timeout": httpx.Timeout(seconds, connect=seconds or _CONNECT_SECONDS),
    }


def _decode(call: Call, response: httpx.Response, body: bytes) -> Reply:
    status = response.status_code
    if call.method.endswith("Ready") and status in (200, 400):
        return Reply({"ready": status == 200})
    if status != 200:
        raise _ERRORS.get(status, errors.InferryError)(_complaint(response, body))
    if call.method == "ServerLive":
        return Reply({})
    try:
        start = int(response.headers.get(_JSON_SIZE, len(body)))
        message = json.loads(body[:start])
        if call.method != "ModelInfer":
            return Reply({"models": message} if call.method == "RepositoryIndex" else message)
        sizes = (output["parameters"]["binary_data_size"] for output in message["outputs"])
        bounds = pairwise(accumulate(sizes, initial=start))
        return Reply(message, [memoryview(body)[begin:end] for begin, end in bounds])
    except (KeyError, TypeError, ValueError):
        raise errors.InferryError(f"{response.url} did not answer as an inference server") from None


def _complaint(response: httpx.Response, body: bytes) -> str:
    try:
        return str(json.loads(body)["error"])
    except (KeyError, TypeError, ValueError):
        return f"{response.url} answered {response.status_code} {response.reason_phrase}"
