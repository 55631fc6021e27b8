"""Notices when the weights that an engine was built with have changed.

PyTorch does not count a write through `.data` or NumPy, and to read all the weights at each call can take as long as
the call. So their memory is sealed, and is read again only once something has broken the seal.
"""

import hashlib
import threading
from weakref import WeakKeyDictionary

import torch
from torch import Tensor, UntypedStorage

from .._internals import is_sealed, seal

# Engines that share a weight share its seal, so each must be able to tell a new seal from the one that it knows.
_seals: WeakKeyDictionary[UntypedStorage, object] = WeakKeyDictionary()
_sealing = threading.Lock()
_INTEGERS = {1: torch.int8, 2: torch.int16, 4: torch.int32}


def _place_of(tensor: Tensor) -> tuple[object, ...] | None:
    """Equal for as long as nothing can have changed the tensor's values. None if that cannot be known."""
    storage = tensor.untyped_storage()
    with _sealing:
        if not is_sealed(tensor) or storage not in _seals:
            if not seal(tensor):
                return None
            _seals[storage] = object()
        return _seals[storage], tensor.storage_offset(), tensor.stride()


def _bits(tensor: Tensor) -> Tensor:
    """As integers, among which a NaN equals itself."""
    return tensor.detach().reshape(-1).view(_INTEGERS.get(tensor.element_size(), torch.int64))


def _digest(tensor: Tensor) -> bytes:
    return hashlib.sha256(_bits(tensor).to("cpu", copy=True).contiguous().numpy().data).digest()


class Fingerprint:
    """The values of one weight. Each look at them comes after the sealing, so that no write falls between the two."""

    def __init__(self, tensor: Tensor) -> None:
        self._place = _place_of(tensor)
        self._digest = _digest(tensor)
        self._copy: Tensor | None = None  # for memory that takes no seal, since comparing is faster than a digest

    def matches(self, tensor: Tensor) -> bool:
        place = _place_of(tensor)
        if place and place == self._place:
            return True
        is_same = _digest(tensor) == self._digest if self._copy is None else torch.equal(_bits(tensor), self._copy)
        if is_same:
            self._place = place
            if not place and self._copy is None:
                self._copy = _bits(tensor).clone()
        return is_same
