"""One session of the C API: a model, compiled for one device and one set of fetches."""

import ctypes
import weakref
from collections.abc import Collection, Mapping
from typing import Any

import numpy as np

from ._library import Library, library
from .tensors import DTYPES, Array, Feeds, Quantization, TensorSpec, convert_feeds

_DTYPES = dict(enumerate(DTYPES.values(), start=1))
_NUMBERS = {dtype: number for number, dtype in _DTYPES.items()}


class Compiled:
    """Closes with its last reference, so that no thread can close it under another's run."""

    def __init__(
        self, model: str | bytes, settings: Mapping[str, str], fetch: Collection[str] = ()
    ) -> None:
        api = library()
        with api.scoped("options", "options_create") as options:
            for key, value in settings.items():
                api.check(f"options_set_{key}", options, value)
            for name in fetch:
                api.check("options_add_fetch", options, name)
            if isinstance(model, str):
                self._handle = api.make("session_open_file", model, options)
            else:
                self._handle = api.make("session_open_bytes", model, len(model), options)
        # At exit, a daemon thread may still be in a run.
        weakref.finalize(self, _close, api, self._handle).atexit = False
        self.device_name: str = api.call("session_device_name", self._handle)
        self.inputs, self.outputs = (
            tuple(_describe(api, tensor) for tensor in _tensors(api, getter, self._handle))
            for getter in ("session_inputs", "session_outputs")
        )

    def run(self, fetch: Collection[str], feeds: Feeds) -> dict[str, Array]:
        api = library()
        arrays = convert_feeds(feeds, self.inputs)  # The library borrows these during the run.
        with api.scoped("feeds", "feeds_create") as fed:
            for name, array in arrays.items():
                shape = (ctypes.c_int64 * array.ndim)(*array.shape)
                form = (_NUMBERS[array.dtype], shape, array.ndim)
                api.check("feeds_set", fed, name, *form, array.ctypes.data, array.nbytes)
            with api.scoped("result", "session_run", self._handle, fed) as result:
                tensors = _tensors(api, "result_outputs", result)
                return {
                    spec.name: _copy(api, tensor, spec.dtype)
                    for spec, tensor in zip(self.outputs, tensors, strict=True)
                    if spec.name in fetch
                }


def _close(api: Library, handle: ctypes.c_void_p) -> None:
    if not api.is_inherited():
        api.call("session_close", handle)


def _tensors(api: Library, getter: str, owner: ctypes.c_void_p) -> list[int]:
    tensors = api.call(getter, owner)
    return [api.call("tensors_at", tensors, i) for i in range(api.call("tensors_count", tensors))]


def _shape(api: Library, tensor: int) -> tuple[int, ...]:
    return tuple(api.call("tensor_shape", tensor)[: api.call("tensor_rank", tensor)])


def _describe(api: Library, tensor: int) -> TensorSpec:
    quantization = None
    if count := api.call("tensor_quantization_count", tensor):
        quantization = Quantization(
            tuple(api.call("tensor_scales", tensor)[:count]),
            tuple(api.call("tensor_zero_points", tensor)[:count]),
            api.call("tensor_quantization_axis", tensor),
        )
    dtype = _DTYPES[api.call("tensor_type", tensor)]
    return TensorSpec(api.call("tensor_name", tensor), dtype, _shape(api, tensor), quantization)


def _copy(api: Library, tensor: int, dtype: np.dtype[Any]) -> Array:
    array = np.empty(_shape(api, tensor), dtype)
    if array.size:
        ctypes.memmove(array.ctypes.data, api.call("tensor_data", tensor), array.nbytes)
    return array
