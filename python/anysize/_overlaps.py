"""Whether a tiled run would write where it reads. Tiles read around their edges, into what other tiles have written."""

import os
import sys
from collections.abc import Hashable, Mapping
from typing import Any

import numpy as np

from anysize._arrays import Array
from anysize._core import Error
from anysize._memory_maps import memory_map_of

# Whether two strided arrays share an element is a hard problem in general. Slices and transposes take a few steps.
_MOST_STEPS = 100_000


def refuse_overlaps(inputs: Mapping[str, object], out: Mapping[str, object]) -> None:
    others = [(f"input {name!r}", value) for name, value in inputs.items()]
    for name, written in out.items():
        for what, other in others:
            if _overlap(written, other):
                raise Error(f"out[{name!r}] overlaps {what}; in a tiled run, each output needs a place of its own")
        others.append((f"out[{name!r}]", written))


def _overlap(written: object, other: object) -> bool:
    if isinstance(written, np.ndarray) and isinstance(other, np.ndarray):
        return _share_memory(written, other) or _share_a_file(written, other)
    return _place_of(written) == _place_of(other)


def _share_memory(first: Array, second: Array) -> bool:
    try:
        return bool(np.shares_memory(first, second, max_work=_MOST_STEPS))  # type: ignore[arg-type]
    except np.exceptions.TooHardError:
        return True


def _share_a_file(written: Array, other: Array) -> bool:
    """Through two maps of it."""
    ours, theirs = memory_map_of(written), memory_map_of(other)
    if not ours or not theirs or not ours.is_shared or ours.memory is theirs.memory or ours.file != theirs.file:
        return False
    first, second = ours.bytes_in_file(written), theirs.bytes_in_file(other)
    return max(first.start, second.start) < min(first.stop, second.stop)


def _place_of(store: Any) -> Hashable:
    """Equal for two objects that are known to be one array. Their own `==` may compare every element."""
    if (h5py := sys.modules.get("h5py")) and isinstance(store, h5py.Dataset):
        return "hdf5", store.id
    if (zarr := sys.modules.get("zarr")) and isinstance(store, zarr.Array) and hasattr(store, "store_path"):
        folder = getattr(store.store, "root", None)
        return "zarr", os.path.realpath(os.path.join(folder, store.path)) if folder else str(store.store_path)
    return id(store)
