"""Notices when the constants that an engine was built with have changed."""

from collections.abc import Hashable
from typing import Any

import torch
from torch import Tensor

from .._internals import write_count

_SMALL, _SAMPLES = 1024, 16


class Fingerprint:
    """Of a weight. A write through `.data` or NumPy is not counted, so some of its values are compared as well."""

    def __init__(self, tensor: Tensor) -> None:
        self._samples = None
        if tensor.device.type == "cpu" and tensor.numel():
            memory = torch.empty(0, dtype=torch.uint8).set_(tensor.untyped_storage()).numpy()
            start, width = tensor.storage_offset() * tensor.element_size(), tensor.element_size()
            elements = memory[start : start + tensor.numel() * width].view(f"V{width}")
            self._samples = elements if len(elements) <= _SMALL else elements[:: len(elements) // _SAMPLES | 1]
        self._state = self._state_of(tensor)

    def _state_of(self, tensor: Tensor) -> Hashable:
        return tensor.data_ptr(), write_count(tensor), None if self._samples is None else self._samples.tobytes()

    def matches(self, tensor: Tensor) -> bool:
        return self._state_of(tensor) == self._state


def as_plain(value: Any) -> Any:
    """A constant that is no weight, in a form that compares by value."""
    return value.item() if isinstance(value, Tensor) else value
