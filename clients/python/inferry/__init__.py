"""Runs TFLite and ONNX models in this process (`Session`) or on a daemon (`Client`)."""

from .async_client import AsyncClient
from .client import Client
from .errors import (
    AccessError,
    DeadlineExceededError,
    InferryError,
    InvalidArgumentError,
    LibraryError,
    NotFoundError,
    ResourceExhaustedError,
    UnavailableError,
    UnsupportedError,
)
from .results import Box, Detection, Detections, ModelMetadata, Outputs, Ranked
from .session import Device, Session, devices
from .tensors import Quantization, TensorSpec

__version__ = "0.1.0"

__all__ = [
    "AccessError",
    "AsyncClient",
    "Box",
    "Client",
    "DeadlineExceededError",
    "Detection",
    "Detections",
    "Device",
    "InferryError",
    "InvalidArgumentError",
    "LibraryError",
    "ModelMetadata",
    "NotFoundError",
    "Outputs",
    "Quantization",
    "Ranked",
    "ResourceExhaustedError",
    "Session",
    "TensorSpec",
    "UnavailableError",
    "UnsupportedError",
    "devices",
]
