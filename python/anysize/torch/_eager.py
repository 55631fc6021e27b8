"""Runs the user's module for real, and leaves it as it was found."""

import copy
import operator
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import torch
from torch.nn.parameter import is_lazy

from ._internals import write_count


def _put_back(container: Any, contents: Any) -> None:
    """Touches only what has changed, since another thread may be reading it."""
    if isinstance(container, list):
        if len(container) != len(contents) or not all(map(operator.is_, container, contents)):
            container[:] = contents
        return
    for key in container.keys() - contents.keys():
        del container[key]
    for key, value in contents.items():
        if key not in container or container[key] is not value:
            container[key] = value


@contextmanager
def restored(module: torch.nn.Module) -> Iterator[None]:
    """Afterwards undoes whatever the module stored on itself.

    Modules cache grids and masks by size. One left by an earlier run would freeze the trace, and one left by the
    trace would be a fake tensor in the user's hands.
    """
    attributes = [vars(part) for part in module.modules()]
    members = [value for state in attributes for value in list(state.values()) if isinstance(value, (list, dict))]
    saved: list[tuple[Any, Any]] = [(container, copy.copy(container)) for container in [*attributes, *members]]
    try:
        yield
    finally:
        for container, contents in saved:
            _put_back(container, contents)


@contextmanager
def borrowed(module: torch.nn.Module) -> Iterator[None]:
    """Puts the module in `eval()` mode, without gradients, and afterwards restores it."""
    with restored(module), torch.inference_mode(False), torch.no_grad():
        module.eval()
        yield


@contextmanager
def left_as_found(module: torch.nn.Module) -> Iterator[None]:
    """Holds `eval()` mode for a whole export. Afterwards also undoes what was written to tensors meanwhile.

    A module's own `eval` may merge weights, which only its `train` undoes, and `forward` may count in a buffer.
    """
    was_training = module.training
    buffers = [(x, write_count(x), x.detach().clone()) for x in module.buffers() if not is_lazy(x)]
    with restored(module):
        try:
            module.eval()
            yield
        finally:
            if was_training:
                module.train()
            for buffer, count, values in buffers:
                if write_count(buffer) != count:
                    buffer.detach().copy_(values)
