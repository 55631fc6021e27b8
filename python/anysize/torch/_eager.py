"""Runs the user's module for real, and leaves it as it was found."""

import copy
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import torch
from torch import Tensor

from ._structure import Inputs


@contextmanager
def borrowed(module: torch.nn.Module) -> Iterator[None]:
    """Puts the module in inference mode, and afterwards undoes that and whatever it stored on itself.

    Modules cache grids and masks by size. One left by an earlier run would freeze the trace, and one left by the
    trace would be a fake tensor in the user's hands.
    """
    attributes = [vars(part) for part in module.modules()]
    members = [value for state in attributes for value in state.values() if isinstance(value, (list, dict))]
    saved: list[tuple[Any, Any]] = [(container, copy.copy(container)) for container in [*attributes, *members]]
    try:
        module.eval()
        with torch.no_grad():
            yield
    finally:
        for container, contents in saved:
            container.clear()
            (container.extend if isinstance(container, list) else container.update)(contents)


def run_eagerly(module: torch.nn.Module, inputs: Inputs, tensors: Sequence[Tensor]) -> Any:
    with borrowed(module):
        return inputs.call(module, [tensor.clone() for tensor in tensors])  # it may write to its inputs
