"""Runs the user's module for real, and leaves it as it was found."""

import copy
import operator
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import torch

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
        was_training = module.training
        module.eval()
        try:
            yield
        finally:
            if was_training:  # a module's own `train` may undo more than a flag, as one that merges weights does
                module.train()


@contextmanager
def buffers_restored(module: torch.nn.Module) -> Iterator[None]:
    """Afterwards undoes writes to buffers, such as counters and running averages."""
    buffers = module.buffers() if isinstance(module, torch.nn.Module) else ()
    saved = [(x, write_count(x), x.detach().clone()) for x in buffers if not torch.nn.parameter.is_lazy(x)]
    try:
        yield
    finally:
        for buffer, count, values in saved:
            if write_count(buffer) != count:
                buffer.detach().copy_(values)
