"""The arrays that a tiled run reads and writes a piece at a time: memory maps, Zarr, HDF5, or anything with slicing."""

from collections.abc import Callable, Iterable, Mapping
from typing import Any, TypeAlias

import numpy as np

from anysize import _gpu_arrays
from anysize._arguments import Shape, as_shape
from anysize._arrays import Array, Box, engine_type, from_native, host_view, is_dense, is_sliceable
from anysize._core import DType, Piece, ShapeError
from anysize._memory_maps import MemoryMap, memory_map_of

# The function takes a piece's start and shape, and fills the piece of an input or stores that of an output.
NativeSliced: TypeAlias = tuple[str, DType, Shape, Callable[[Shape, Shape, Piece], None]]

_LARGEST_COPIED_WHOLE = 1 << 20


def with_numpy_views(label: str, values: Mapping[str, Any]) -> dict[str, Any]:
    """`values`, with a view in place of each DLPack tensor on the host. `label` formats a name for messages."""

    def viewed(name: str, value: Any) -> Any:
        if isinstance(value, np.ndarray) or not hasattr(value, "__dlpack__") or _gpu_arrays.is_on_gpu(value):
            return value
        return from_native(*host_view(label.format(name), value))

    return {name: viewed(name, value) for name, value in values.items()}


def take_sliced_inputs(inputs: dict[str, Any]) -> list[NativeSliced]:
    """Moves out of `inputs` those that are to be read in pieces."""
    stores = {name: _store_of(f"input {name!r}", value) for name, value in inputs.items() if _is_read_in_pieces(value)}
    for name in stores:
        del inputs[name]
    return [(name, store.dtype, store.shape, store.read) for name, store in stores.items()]


def take_sliced_outputs(out: dict[str, Any]) -> list[NativeSliced]:
    """Moves out of `out` those that are to be written in pieces."""
    stores = {
        name: _store_of(f"out[{name!r}]", value) for name, value in out.items() if _needs_slicing(value, "__setitem__")
    }
    for name in stores:
        value = out.pop(name)
        if not value.flags.writeable if isinstance(value, np.ndarray) else getattr(value, "read_only", None) is True:
            raise ValueError(f"out[{name!r}] is read-only")
    return [(name, store.dtype, store.shape, store.write) for name, store in stores.items()]


def _is_read_in_pieces(value: object) -> bool:
    is_small = isinstance(value, np.ndarray) and value.nbytes <= _LARGEST_COPIED_WHOLE
    return not is_small and _needs_slicing(value, "__getitem__")


def _needs_slicing(value: object, method: str) -> bool:
    if not isinstance(value, np.ndarray):
        return is_sliceable(value, method)
    return not is_dense(value) or _shared_map_of(value) is not None


def _shared_map_of(array: Array) -> MemoryMap | None:
    mapped = memory_map_of(array)
    return mapped if mapped and mapped.is_shared else None


def _store_of(what: str, array: object) -> "_NumpyStore | _ForeignStore":
    return _NumpyStore(what, array) if isinstance(array, np.ndarray) else _ForeignStore(what, array)


class _NumpyStore:
    """A NumPy array of any strides and byte order, perhaps over a memory map."""

    def __init__(self, what: str, array: Array) -> None:
        self.dtype, self._array = host_view(what, array)
        self.shape = array.shape
        self._shared_map = _shared_map_of(array)

    def read(self, start: Shape, shape: Shape, piece: Piece) -> None:
        part = self._part(start, shape)
        for band in self._bands(part):
            piece[band] = part[band]

    def write(self, start: Shape, shape: Shape, piece: Piece) -> None:
        part = self._part(start, shape)
        for band in self._bands(part):
            part[band] = piece[band]

    def _part(self, start: Shape, shape: Shape) -> Array:
        return self._array[_box(start, shape)] if shape else self._array

    def _bands(self, part: Array) -> Iterable[Box]:
        return self._shared_map.bands(part) if self._shared_map else [()]


class _ForeignStore:
    """Any other object with a shape, a dtype and slicing."""

    def __init__(self, what: str, array: Any) -> None:
        self._what = what
        self._array = array
        self.shape = as_shape(f"the shape of {what}", array.shape)
        try:
            self._numpy_type = np.dtype(array.dtype)
        except TypeError:
            raise TypeError(f"the dtype of {what} is {array.dtype!r:.80}, which is not one of NumPy's") from None
        self.dtype = engine_type(what, self._numpy_type)

    def read(self, start: Shape, shape: Shape, piece: Piece) -> None:
        box = _box(start, shape)
        given = self._array[box]
        values = np.asarray(given)
        if values.shape != tuple(shape) or not np.can_cast(values.dtype, self._numpy_type, "equiv"):
            index = ", ".join(f"{axis.start}:{axis.stop}" for axis in box)
            came = f"a {type(given).__name__}" if values.dtype == object else f"{values.dtype} of shape {values.shape}"
            wanted = f"{self._numpy_type.name} of shape {tuple(shape)}"
            error = ShapeError(f"{self._what} gave {came} for [{index}]; it should give {wanted}")
            error.cause = "invalid_input"
            raise error
        piece[...] = host_view(self._what, values)[1]

    def write(self, start: Shape, shape: Shape, piece: Piece) -> None:
        self._array[_box(start, shape)] = from_native(self.dtype, piece[...])


def _box(start: Shape, shape: Shape) -> Box:
    return tuple(slice(first, first + length) for first, length in zip(start, shape, strict=True))
