"""Calls and replies in a form that gRPC and HTTP share: the protocol's JSON, and raw tensors."""

import math
import time
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, Literal, Protocol, TypeAlias

from .errors import DeadlineExceededError, InvalidArgumentError

Method: TypeAlias = Literal[
    "ServerLive", "ServerReady", "ModelReady", "ModelMetadata", "ModelInfer", "RepositoryIndex"
]
Json: TypeAlias = dict[str, Any]

_LONGEST_SECONDS = 365 * 86400  # Far more would overflow the clocks of gRPC and of sockets.


class Deadline:
    """One for all the calls that a client's method makes."""

    def __init__(self, seconds: float | None) -> None:
        if seconds is not None and not seconds > 0:
            raise InvalidArgumentError(f"timeout is {seconds}; give seconds above 0, or None")
        self._seconds = seconds
        is_endless = seconds is None or seconds > _LONGEST_SECONDS
        self._end = time.monotonic() + (math.inf if is_endless else seconds or 0)

    def remaining(self) -> float | None:
        """None without a limit. Raises once it has passed."""
        left = self._end - time.monotonic()
        if left <= 0:
            raise self.error()
        return None if left == math.inf else left

    def error(self) -> DeadlineExceededError:
        return DeadlineExceededError(f"there was no answer within {self._seconds} s")


@dataclass(frozen=True)
class Call:
    method: Method
    deadline: Deadline
    model: str = ""
    version: str = ""
    message: Json = field(default_factory=dict)
    tensors: Sequence[memoryview] = ()


@dataclass(frozen=True)
class Reply:
    message: Json
    tensors: Sequence[bytes | memoryview] = ()


class Transport(Protocol):
    """Raises only the package's errors."""

    def send(self, call: Call) -> Reply: ...

    def close(self) -> None: ...


class AsyncTransport(Protocol):
    async def send(self, call: Call) -> Reply: ...

    async def close(self) -> None: ...
