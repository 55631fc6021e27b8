"""Compares an export with its module, at the example's sizes and at others."""

import math
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import torch
from torch import Tensor

from anysize import Error

from ._axes import Axis, Sizes, resized, spell_shapes
from ._errors import ExportError
from ._guards import Guard

Run = Callable[[Sequence[Tensor]], Sequence[Any]]


def _candidates(axes: Sequence[Axis]) -> Iterator[list[Sizes]]:
    """For the example, odd, transposed, larger, smaller and a batch: sizes to try until some suit the module."""
    lengths = {(axis.input, axis.order): axis.length for axis in axes}

    def scaled(factor: float, unit: int = 1, offset: int = 0, stagger: int = 0) -> Sizes:
        """Lengths scaled to a multiple of `unit`, plus `offset`, and a height `stagger` units above its width."""
        whole = math.ceil if factor >= 1 else math.floor
        by_name: dict[tuple[str, int], int] = {}
        for axis in axes:
            steps = whole(axis.length * factor / unit) + stagger * (axis.order or 0)
            length = axis.length if axis.order is None else max(steps * unit + offset, 1)
            by_name.setdefault((axis.name, axis.length), length)
        return {axis: by_name[axis.name, axis.length] for axis in axes}

    def with_larger_batch(extra: int) -> Sizes:
        return {axis: axis.length + extra * (axis.order is None) for axis in axes}

    units = [2**power for power in range(8)]
    yield [{axis: axis.length for axis in axes}]
    yield [scaled(1, unit=2, offset=odd, stagger=stagger) for odd in (1, 3, 5, -1) for stagger in (2, 0)]
    yield [{a: lengths.get((a.input, 1 - a.order), a.length) if a.order in (0, 1) else a.length for a in axes}]
    yield [*(scaled(1.3, unit, stagger=-1) for unit in units), scaled(1.5), scaled(2)]
    yield [*(scaled(0.6, unit, stagger=1) for unit in units), scaled(0.75), scaled(0.5)]
    yield [with_larger_batch(2)]


def _difference(got: Tensor, wanted: Any, tolerance: float) -> str | None:
    want = wanted.cpu() if isinstance(wanted, Tensor) else torch.tensor(wanted, dtype=got.dtype)
    if got.shape != want.shape or got.dtype != want.dtype:
        return f"is {got.dtype}{list(got.shape)} where the module's is {want.dtype}{list(want.shape)}"
    if not want.is_floating_point():  # classes and masks, where a near tie may go either way; or rounded pixels
        wrong = int(((got.long() - want.long()).abs() > (want.dtype == torch.uint8)).sum())
        return f"differs in {wrong} of {want.numel()} values" if wrong > max(tolerance, 0.01) * want.numel() else None
    if not torch.equal(got.isfinite(), want.isfinite()):
        return "has infinities or NaNs in other places than the module's"
    tolerance = max(tolerance, 8 * torch.finfo(want.dtype).eps)
    got, want = (tensor.double().nan_to_num(0, 0, 0) for tensor in (got, want))
    error, norm = float((got - want).norm()), float(want.norm())
    if error <= tolerance * norm + 1e-5 * math.sqrt(want.numel()):
        return None
    return f"differs from the module's by {error / max(norm, 1e-30):.2%} of its norm"


def _lively(example: Tensor) -> Tensor:
    """Noise in place of an all-zero picture, which would hide most faults."""
    if example.is_floating_point() and example.ndim >= 3 and not example.any():
        return torch.rand(example.shape, generator=torch.Generator().manual_seed(0)).to(example)
    return example


def verify(
    module: Run,
    export: Run,
    example: Sequence[Tensor],
    axes: Sequence[Axis],
    guards: Sequence[Guard],
    output_names: Sequence[str],
    tolerance: float,
) -> None:
    tensors = [_lively(tensor) for tensor in example]
    tried: list[Sizes] = []
    for candidates in _candidates(axes):
        for sizes in candidates:
            if sizes in tried or not all(guard.holds(sizes) for guard in guards):
                continue
            tried.append(sizes)
            probe = resized(tensors, sizes)
            try:
                wanted = module(probe)
            except Exception:  # the module itself does not take this size
                continue
            fault = _fault(export, probe, wanted, output_names, tolerance)
            if fault:
                raise ExportError(
                    f"the export is wrong for an input of {spell_shapes(example, sizes)}: {fault}\n"
                    "  If the module draws random numbers or keeps state between calls, pass verify=False."
                )
            break


def _fault(
    export: Run, probe: Sequence[Tensor], wanted: Sequence[Any], names: Sequence[str], tolerance: float
) -> str | None:
    if len(wanted) != len(names):
        return f"it has {len(names)} outputs where the module has {len(wanted)}"
    try:
        outputs = export(probe)
    except Error as error:
        return f"the module runs, but the export fails: {error}"
    for name, got, want in zip(names, outputs, wanted, strict=True):
        if difference := _difference(got, want, tolerance):
            return f"output '{name}' {difference}"
    return None
