"""Between the arrays that users hold and the dense ones that the engine reads and writes."""

import functools
import importlib.util
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from anysize import _gpu_arrays
from anysize._core import DType, Error, ShapeError, view_dlpack

Array: TypeAlias = NDArray[Any]
# A range of each axis.
Box: TypeAlias = tuple[slice, ...]
# A NumPy array, in which a bfloat16 is its bits as uint16; or GPU memory that offers only DLPack.
NativeArray: TypeAlias = tuple[str, DType, Any]

# Ordinary memory, and memory that is pinned for a GPU.
_DLPACK_HOST = (1, 3)
_ENGINE_TYPES = {np.dtype(dtype.name): dtype for dtype in DType if dtype is not DType.bfloat16}


@functools.cache
def numpy_type(dtype: DType) -> np.dtype[Any]:
    if dtype is DType.bfloat16:
        if not importlib.util.find_spec("ml_dtypes"):
            raise Error("the model takes or gives bfloat16, which NumPy lacks; `pip install ml_dtypes` adds it")
        importlib.import_module("ml_dtypes")  # which teaches NumPy the name
    found: np.dtype[Any] = np.dtype(dtype.name)
    return found


def native_input(name: str, value: object, stream: int | None = None) -> NativeArray:
    """Copies `value` only if it is strided, unaligned or in the other byte order. `stream` is None without a GPU."""
    if stream is not None and _gpu_arrays.is_on_gpu(value):
        return name, *_gpu_arrays.view(f"input {name!r}", value, stream)
    dtype, array = host_view(f"input {name!r}", value)
    if not is_dense(array):
        array = np.array(array, dtype=array.dtype.newbyteorder("="), order="C")
    return name, dtype, array


def native_buffer(name: str, value: object, stream: int | None = None) -> NativeArray:
    if stream is not None and _gpu_arrays.is_on_gpu(value):
        return name, *_gpu_arrays.view(f"out[{name!r}]", value, stream)
    dtype, array = host_view(f"out[{name!r}]", value)
    if not array.flags.writeable:
        raise ValueError(f"out[{name!r}] is read-only")
    if not is_dense(array):
        raise ValueError(f"out[{name!r}] must be C-contiguous, aligned and in native byte order, as np.empty makes it")
    return name, dtype, array


def from_native(dtype: DType, array: Any, stream: int = 0) -> Any:
    if not isinstance(array, np.ndarray):
        return _gpu_arrays.GpuArray(array, stream)
    return array.view(numpy_type(dtype)) if dtype is DType.bfloat16 else array


def is_dense(array: Array) -> bool:
    flags = array.flags
    return flags.c_contiguous and flags.aligned and array.dtype.isnative


def is_sliceable(value: object, method: str = "__getitem__") -> bool:
    """Whether it is an array that can be reached by slicing alone."""
    is_in_memory = isinstance(value, np.generic) or hasattr(value, "__dlpack__")
    return not is_in_memory and all(hasattr(value, name) for name in ("shape", "dtype", method))


def engine_type(what: str, dtype: np.dtype[Any]) -> DType:
    if dtype.kind == "V" and dtype.name == "bfloat16":
        return DType.bfloat16
    found = _ENGINE_TYPES.get(dtype if dtype.isnative else dtype.newbyteorder("="))
    if found is None:
        raise ShapeError(f"{what} has type {dtype}; a model takes real numbers or booleans")
    return found


def host_view(what: str, value: object) -> tuple[DType, Array]:
    if isinstance(value, np.ndarray | np.generic):
        array, is_bfloat16 = np.asarray(value), False
    else:
        array, is_bfloat16 = _view_foreign(what, value)
    dtype = DType.bfloat16 if is_bfloat16 else engine_type(what, array.dtype)
    return dtype, array.view(np.uint16) if dtype is DType.bfloat16 else array


def _view_foreign(what: str, value: Any) -> tuple[Array, bool]:
    kind = type(value).__name__
    if not hasattr(value, "__dlpack__"):
        hint = "; with tiled=True, `run` also takes arrays that can be sliced" if is_sliceable(value) else ""
        raise TypeError(
            f"{what} is of type {kind}; it must be a NumPy array, such as np.asarray(value, dtype=np.float32), "
            f"or a tensor that supports DLPack{hint}"
        )
    if value.__dlpack_device__()[0] not in _DLPACK_HOST:
        raise TypeError(f"{what} is a {kind} on another device than the engine; move it to the CPU")
    try:
        return view_dlpack(value)
    except TypeError:
        raise TypeError(f"{what} is a {kind} that cannot be read as a dense array of numbers") from None
