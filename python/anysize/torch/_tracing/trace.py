"""Traces a module with symbolic sizes, through non-strict `torch.export`."""

from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager, nullcontext
from functools import partial
from typing import Any
from unittest import mock

import torch
from torch import SymBool, SymFloat, Tensor

from .._axes import Axis
from .._eager import restored
from .._structure import Inputs, Outputs
from .._threads import own_weight_tables
from .._translations.quantized import Quantization, holds_packed_weights
from .branches import Branches
from .decisions import Decisions
from .detection import detection_stand_ins
from .functions import StandIns
from .history import History
from .lowering import lower


def _as_tensor(output: Any, like: Tensor) -> Tensor:
    if isinstance(output, Tensor):
        return output
    is_float, is_bool = isinstance(output, (float, SymFloat)), isinstance(output, (bool, SymBool))
    dtype = torch.float64 if is_float else torch.bool if is_bool else torch.int64
    return lower(lambda _, number: number, [like], [output], [], dtype)


def _weights(module: torch.nn.Module) -> dict[str, Tensor]:
    return dict([*module.named_parameters(remove_duplicate=False), *module.named_buffers(remove_duplicate=False)])


class _Flat(torch.nn.Module):
    """The user's module as a function from tensors to tensors."""

    def __init__(
        self, module: torch.nn.Module, inputs: Inputs, axes: Sequence[Axis], decisions: Decisions, branches: Branches
    ) -> None:
        super().__init__()
        self._call = partial(inputs.call, module)
        self._axes, self._decisions, self._branches = axes, decisions, branches
        self._sight: AbstractContextManager[Any] = nullcontext()
        if holds_packed_weights(module):
            # PyTorch can neither fake packed weights nor print them. Out of its sight, all weights are constants.
            self._sight = mock.patch.object(torch.nn.Module, "__call__", torch.nn.Module.__call__)
        else:
            self.module = module
        real = _weights(self)  # in a closure, where PyTorch does not look for tensors
        self._history: Callable[[], History] = lambda: History(
            (fake, real[name]) for name, fake in _weights(self).items()
        )

    def forward(self, *tensors: Tensor) -> list[Tensor]:
        self._decisions.in_forward = True
        self._decisions.take_over({axis: tensors[axis.input].shape[axis.index] for axis in self._axes})
        history = self._history()
        # What the module assigns to itself is undone here, before PyTorch takes it for state that the file must keep.
        with (
            restored(self),
            self._sight,
            self._branches.merging(self._decisions, history),
            StandIns(history),
            Quantization() as quantization,
        ):
            outputs = Outputs.values(self._call(tensors))
            quantization.refuse_outputs(outputs)
        self._decisions.in_forward = False
        return [_as_tensor(output, tensors[0]) for output in outputs]


def trace(
    module: torch.nn.Module,
    inputs: Inputs,
    tensors: Sequence[Tensor],
    axes: Sequence[Axis],
    decisions: Decisions,
    branches: Branches,
) -> torch.export.ExportedProgram:
    shapes = tuple({a.index: torch.export.Dim.AUTO for a in axes if a.input == i} for i in range(len(tensors)))
    flat = _Flat(module, inputs, axes, decisions, branches).eval()
    with own_weight_tables(module), detection_stand_ins():
        return torch.export.export(flat, tuple(tensors), dynamic_shapes=(shapes,), strict=False)
