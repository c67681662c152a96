"""Converts between real numbers and the integers that stand for them."""

import numpy as np
from tflite_writer import Quantization

QUANTIZED_TYPES = ("int8", "uint8", "int16")


def per_tensor(scale: float, zero_point: int) -> Quantization:
    return Quantization((float(np.float32(scale)),), (int(zero_point),))


def covering(low: float, high: float, dtype: str) -> Quantization:
    """Spreads the range, widened to hold zero, over the type. int16 is always symmetric."""
    low, high = min(low, 0.0), max(high, 0.0)
    limits = np.iinfo(dtype)
    if dtype == "int16":
        return per_tensor(max(-low, high) / limits.max, 0)
    scale = (high - low) / (limits.max - limits.min)
    return per_tensor(scale, round(limits.min - low / scale))


def symmetric(weights: np.ndarray, dtype: str, axis: int | None) -> Quantization:
    """With a scale for each position along `axis`, or one in all."""
    others = tuple(other for other in range(weights.ndim) if other != axis)
    largest_step = 7 if dtype == "int4" else np.iinfo(dtype).max
    scales = np.ravel(np.abs(weights).max(others) / largest_step).astype(np.float32)
    return Quantization(tuple(scales.tolist()), (0,) * scales.size, axis or 0)


def prescribed(operator: str, dtype: str) -> Quantization | None:
    """The output quantisation that TFLite demands of an operator, if it demands one."""
    limits = np.iinfo(dtype)
    middle = (limits.min + limits.max + 1) // 2
    if operator in ("LOGISTIC", "SOFTMAX", "TANH") and dtype == "int16":
        return per_tensor(1 / 32768, 0)
    if operator in ("LOGISTIC", "SOFTMAX"):
        return per_tensor(1 / 256, limits.min)
    if operator in ("TANH", "L2_NORMALIZATION"):
        return per_tensor(1 / 128, middle)
    if operator == "LOG_SOFTMAX":
        return per_tensor(1 / 16, limits.max)
    return None


def to_stored(real: np.ndarray, dtype: str, quantization: Quantization | None) -> np.ndarray:
    if quantization is None:
        return np.asarray(real, dtype)
    scales, zero_points = _along_axis(quantization, real.ndim)
    limits = np.iinfo("int8" if dtype == "int4" else dtype)
    steps = np.clip(np.rint(real / scales) + zero_points, limits.min, limits.max)
    return np.asarray(steps, limits.dtype)


def to_real(stored: np.ndarray, quantization: Quantization | None) -> np.ndarray:
    if quantization is None:
        return stored
    scales, zero_points = _along_axis(quantization, stored.ndim)
    return np.asarray((stored - zero_points) * scales, np.float32)


def _along_axis(quantization: Quantization, rank: int) -> tuple[np.ndarray, np.ndarray]:
    shape = [-1 if axis == quantization.axis else 1 for axis in range(rank)]
    return np.reshape(quantization.scales, shape), np.reshape(quantization.zero_points, shape)
