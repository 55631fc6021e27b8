"""Compares an export with its module, at the example's sizes and at others."""

import math
import warnings
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor
from torch.overrides import TorchFunctionMode

from anysize import Error

from ._axes import Axis, Sizes, resized, spell_shapes
from ._errors import ExportError, Source, failure
from ._explanations import LEAVE_TO_PYTORCH
from ._guards import Guard
from ._progress import Progress

Run = Callable[[Sequence[Tensor]], Sequence[Any]]
_MOST_TIES = 3  # sizes of one kind that may prove nothing, before that kind is given up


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


def _noise(like: Tensor, seed: int = 0) -> Tensor:
    return torch.rand(like.shape, generator=torch.Generator().manual_seed(seed)).to(like.device)


def _lively(example: Tensor) -> Tensor:
    """Noise in place of a blank picture, which would hide most faults and make every score a tie."""
    if example.is_floating_point() and example.ndim >= 3 and example.numel() > 16 and example.min() == example.max():
        return _noise(example).to(example.dtype)
    return example


def _untied(repeated: Tensor) -> Tensor:
    """A picture that repeats the example, with each value moved part of the way to its mean. Masks stay as they are.

    Equal patches would give equal scores, and top-k and suppression may put those in any order.
    """
    is_picture = repeated.ndim >= 3 and (repeated.is_floating_point() or repeated.dtype == torch.uint8)
    values = repeated.double() if is_picture else None
    if values is None or not values.isfinite().all() or ((values == 0) | (values == 1)).all():
        return repeated
    return values.lerp(values.mean(), _noise(values).double() / 2).to(repeated.dtype)


class _OtherRounding(TorchFunctionMode):
    """Moves the results of sums and squashing functions by a few units in the last place, as another kernel might."""

    _FUNCTIONS = ("conv", "linear", "matmul", "bmm", "sigmoid", "softmax", "interpolate")

    def __init__(self, seed: int) -> None:
        super().__init__()
        self._seed = seed

    def nudged(self, tensor: Any) -> Any:
        if not isinstance(tensor, Tensor) or not tensor.is_floating_point():
            return tensor
        self._seed += 1000
        return (tensor * (1 + (_noise(tensor, self._seed) - 0.5) * 2e-6)).to(tensor.dtype)

    def __torch_function__(self, func: Any, types: Any, args: Sequence[Any] = (), kwargs: Any = None) -> Any:
        result = func(*args, **kwargs or {})
        return self.nudged(result) if getattr(func, "__name__", "").startswith(self._FUNCTIONS) else result


@dataclass(frozen=True)
class Verification:
    module: Run
    export: Run
    outputs: Mapping[str, Source | None]  # with the line that computes each
    tolerance: float

    def run(
        self, example: Mapping[str, Tensor], axes: Sequence[Axis], guards: Sequence[Guard], progress: Progress
    ) -> None:
        tensors = [_lively(tensor) for tensor in example.values()]
        tried: list[Sizes] = []
        unproved = []
        for candidates in _candidates(axes):
            ties: list[str] = []
            for sizes in candidates:
                if sizes in tried or len(ties) == _MOST_TIES or not all(guard.holds(sizes) for guard in guards):
                    continue
                tried.append(sizes)
                shapes = spell_shapes(example, sizes)
                progress.stage = f"verifying at {shapes}"
                grown = {axis.input for axis, length in sizes.items() if length > axis.length}
                probe = [_untied(x) if i in grown else x for i, x in enumerate(resized(tensors, sizes))]
                try:
                    wanted = self.module(probe)
                except Exception:  # the module itself does not take this size
                    continue
                if self._agrees(probe, wanted, shapes):
                    break
                ties.append(shapes)
            else:
                unproved += ties
        if unproved:
            warnings.warn(
                f"the export could not be verified at {', '.join(unproved)}: it differs from the module there, but "
                "so does the module itself when its sums are rounded differently, as where scores nearly tie",
                stacklevel=4,
            )

    def _agrees(self, probe: Sequence[Tensor], wanted: Sequence[Any], shapes: str) -> bool:
        """Raises an error if the export is wrong. False if the module's own result hangs on a rounding."""

        def wrong(fault: str, source: Source | None = None) -> ExportError:
            remedy = "If the module draws random numbers or keeps state between calls, pass verify=False. Otherwise "
            remedy += f"keep the size that it mistakes out of dynamic_axes, {LEAVE_TO_PYTORCH}"
            return failure(f"the export is wrong for an input of {shapes}: {fault}", source, remedy)

        if len(wanted) != len(self.outputs):
            raise wrong(f"it has {len(self.outputs)} outputs where the module has {len(wanted)}")
        try:
            results = self.export(probe)
        except Error as error:
            raise wrong(f"the module runs, but the export fails: {error}") from error
        faults = self._differences(results, wanted)
        if faults and not self._hangs_on_rounding(probe, wanted, set(faults)):
            name, difference = next(iter(faults.items()))
            raise wrong(f"output '{name}' {difference}", self.outputs[name])
        return not faults

    def _differences(self, results: Sequence[Any], wanted: Sequence[Any]) -> dict[str, str]:
        differences = {
            name: _difference(torch.as_tensor(got).cpu(), want, self.tolerance)
            for name, got, want in zip(self.outputs, results, wanted, strict=False)
        }
        return {name: difference for name, difference in differences.items() if difference}

    def _hangs_on_rounding(self, probe: Sequence[Tensor], wanted: Sequence[Any], names: set[str]) -> bool:
        if self._differences(self.module(probe), wanted):  # it is random, or keeps state
            return False
        for seed in range(4):
            with _OtherRounding(seed) as rounding:
                results = self.module([rounding.nudged(x) for x in probe])
            names = names - self._differences(results, wanted).keys()
            if not names:
                return True
        return False
