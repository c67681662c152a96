"""The exceptions. Their text is the engine's or the daemon's own message, where there is one."""


class InferryError(Exception):
    """The base of the others, and raised itself for a fault of a driver or of the daemon."""


class InvalidArgumentError(InferryError, ValueError):
    """A wrong tensor, photo or option, or a damaged model."""


class NotFoundError(InferryError, LookupError):
    """No such model, device or tensor to fetch."""


class UnsupportedError(InferryError):
    """The model needs something that the engine lacks."""


class ResourceExhaustedError(InferryError):
    """Out of memory, or over a limit."""


class LibraryError(InferryError):
    """libinferry is absent, or cannot be used in this process."""


class UnavailableError(InferryError, ConnectionError):
    """The daemon cannot be reached or cannot serve now. The call may be tried again."""


class DeadlineExceededError(InferryError, TimeoutError):
    """The timeout has passed, or the daemon has found that it would."""


class AccessError(InferryError, PermissionError):
    """The token is missing or wrong."""
