"""Tensors in GPU memory, which come and go through DLPack."""

import sys
from typing import Any

from anysize._core import DType, order_streams, view_on_gpu

_DLPACK_CUDA = 2
# DLPack has no stream 0. These stand for the default stream, and for a consumer that orders the work itself.
_DEFAULT_STREAM = 1
_UNORDERED = -1


class GpuArray:
    """An output in GPU memory, for `torch.from_dlpack`, `cupy.from_dlpack` or another run."""

    def __init__(self, memory: Any, stream: int) -> None:
        self._memory = memory
        self.stream = stream or _DEFAULT_STREAM

    def __dlpack_device__(self) -> tuple[int, int]:
        kind, gpu = self._memory.__dlpack_device__()
        return kind, gpu

    def __dlpack__(self, *, stream: int | None = None, **options: Any) -> Any:
        waiter = stream or _DEFAULT_STREAM
        if waiter not in (self.stream, _UNORDERED):
            order_streams(self.__dlpack_device__()[1], self.stream, waiter)
        return self._memory.__dlpack__(**options)

    def __repr__(self) -> str:
        return f"<anysize output on cuda:{self.__dlpack_device__()[1]}; pass it to from_dlpack>"


def is_on_gpu(value: Any) -> bool:
    return hasattr(value, "__dlpack_device__") and value.__dlpack_device__()[0] == _DLPACK_CUDA


def view(what: str, value: Any, stream: int) -> tuple[DType, Any]:
    """The type and the memory of `value`, whose owner makes it ready for work on `stream`."""
    capsule = value.__dlpack__(stream=stream or _DEFAULT_STREAM)
    try:
        return view_on_gpu(capsule)
    except TypeError:
        raise TypeError(f"{what} is on a GPU, where it must be a contiguous array of real numbers") from None


def protect(value: Any, stream: int) -> None:
    """Keeps the owner of `value` from reusing its memory, once it is dropped, ahead of the work now on `stream`."""
    if isinstance(value, GpuArray):
        if value.stream != (stream or _DEFAULT_STREAM):
            order_streams(value.__dlpack_device__()[1], stream, value.stream)
    elif (torch := sys.modules.get("torch")) and isinstance(value, torch.Tensor) and value.is_cuda:
        cuda = torch.cuda
        value.record_stream(cuda.ExternalStream(stream, value.device) if stream else cuda.default_stream(value.device))
