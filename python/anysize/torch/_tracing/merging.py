"""Makes one value of the two that a branch on sizes leaves, so that the trace is right whichever way it goes.

Numbers become a choice that is made at run time. Two tensors merge if one is the other padded, cropped or resized:
those steps are then always taken, by amounts that change nothing where the branch would have skipped them.
"""

import math
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor

from .._internals import formula_of, write_count
from .._translations.pooling import per_axis
from .._translations.terms import Term
from .history import Call, History
from .lowering import choose, lower
from .sizes import Condition, conjunction, disjunction, is_symbolic, negation, plain_type

# Repeats a call on a tensor, in such a way that it changes nothing unless the condition holds.
Step = Callable[[Tensor, Condition], Tensor]

_COPIES = {"contiguous", "clone", "detach"}
_RESHAPES = {"view", "reshape", "squeeze", "unsqueeze", "__getitem__"}
_CASTS = {"to", "float", "byte"}


class Unmergeable(Exception):
    """The branch has to be decided, and becomes a guard."""


def _choose_number(condition: Condition, a: Any, b: Any) -> Any:
    if plain_type(a) is plain_type(b) is int:
        return choose(condition, a, b)
    if not all(is_symbolic(n) or (plain_type(n) in (int, float) and math.isfinite(n)) for n in (a, b)):
        raise Unmergeable
    weight = torch.sym_float(choose(condition, 1, 0))
    return weight * a + (1.0 - weight) * b


def _pad(input: Tensor, pad: Sequence[Any], *args: Any, when: Condition, **kwargs: Any) -> Tensor:
    return F.pad(input, [_choose_number(when, amount, 0) for amount in pad], *args, **kwargs)


def _resize(input: Tensor, size: Any = None, scale_factor: Any = None, *args: Any, when: Condition, **kw: Any) -> Any:
    lengths = input.shape[2:]
    if size is None:
        scale_factor = [_choose_number(when, scale, 1.0) for scale in per_axis(scale_factor, len(lengths))]
    else:
        size = [_choose_number(when, new, old) for new, old in zip(per_axis(size, len(lengths)), lengths, strict=True)]
    return F.interpolate(input, size, scale_factor, *args, **kw)


def as_window(index: Any, rank: int) -> dict[int, slice] | None:
    """The slice of each axis that an index crops, or None if it does anything else."""
    items = list(index) if isinstance(index, tuple) else [index]
    window, axis = {}, 0
    for item in items:
        if item is Ellipsis:
            axis += rank - len(items) + 1
            continue
        if not isinstance(item, slice) or item.step is not None:
            return None
        if not all(bound is None or plain_type(bound) is int for bound in (item.start, item.stop)):
            return None
        if item.start is not None or item.stop is not None:
            window[axis] = item
        axis += 1
    return window


def _position(bound: Any, length: Any) -> Any:
    return choose(bound < 0, torch.sym_max(bound + length, 0), torch.sym_min(bound, length))


def _without_leading_ones(tensor: Tensor) -> list[Any]:
    lengths = list(map(formula_of, tensor.shape))
    return next((lengths[axis:] for axis, length in enumerate(lengths) if length != 1), [])


def _with_rank(rank: int, tensor: Tensor, when: Condition) -> Tensor:
    while tensor.ndim != rank:
        tensor = tensor[None] if tensor.ndim < rank else tensor[0]
    return tensor


class Merger:
    def __init__(self, history: History) -> None:
        self._history = history
        self._checks: list[Callable[[], bool]] = []

    def has_lost_a_write(self) -> bool:
        """A merged tensor is a copy, where the module may have had a view or the tensor itself, and written to it."""
        return any(check() for check in self._checks)

    def merge(self, condition: Condition, a: Any, b: Any) -> Any:
        """A value that is `a` where the condition holds, and `b` elsewhere."""
        kinds = {plain_type(a), plain_type(b)}
        if a is b or (kinds == {str} and a == b):
            return a
        if kinds == {bool}:
            return disjunction([conjunction([condition, a]), conjunction([negation(condition), b])])
        if kinds <= {int, float}:
            return _choose_number(condition, a, b)
        if (kinds == {list} or kinds <= {tuple, torch.Size}) and len(a) == len(b):
            items = [self.merge(condition, *pair) for pair in zip(a, b, strict=True)]
            return type(a)(items) if len(kinds) == 1 else tuple(items)
        if isinstance(a, Tensor) and isinstance(b, Tensor) and (a.dtype, a.ndim) == (b.dtype, b.ndim):
            for start, end, when in (b, a, condition), (a, b, negation(condition)):
                if (steps := self._steps_between(start, end)) is not None:
                    return self._repeat(steps, start, when)
        raise Unmergeable

    def crop(self, tensor: Tensor, window: dict[int, slice], when: Condition = True) -> Tensor:
        """Slices as Python does, without asking whether a bound is negative or out of range."""
        shape, starts, stops = list(tensor.shape), [], []
        for axis, part in window.items():
            starts.append(0 if part.start is None else choose(when, part.start, 0))
            stops.append(shape[axis] if part.stop is None else choose(when, part.stop, shape[axis]))
            shape[axis] = torch.sym_max(_position(stops[-1], shape[axis]) - _position(starts[-1], shape[axis]), 0)

        def write(x: Term, *bounds: Term) -> Term:
            vectors = map(x.graph.vector, (bounds[: len(window)], bounds[len(window) :]))
            return x.op("Slice", *vectors, list(window))

        if not window:
            return tensor
        result = lower(write, [tensor], [*starts, *stops], shape)
        taken = dict(zip(window, map(slice, starts, stops), strict=True))
        index = tuple(taken.get(axis, slice(None)) for axis in range(tensor.ndim))
        self._history.note(Tensor.__getitem__, (tensor, index), {}, result)
        return result

    def _repeat(self, steps: Sequence[Step], start: Tensor, when: Condition) -> Tensor:
        result = start
        for step in steps:
            result = step(result, when)
        clock, counts = self._history.clock, (write_count(start), write_count(result))
        self._checks.append(
            lambda: counts != (write_count(start), write_count(result)) and self._history.is_used_after(start, clock)
        )
        return result

    def _steps_between(self, start: Tensor, end: Tensor) -> list[Step] | None:
        steps: list[Step] = []
        while end is not start:
            call = self._history.maker_of(end)
            if call is None or not call.args or not isinstance(call.args[0], Tensor):
                return None
            if (step := self._as_step(call, end, is_uint8=start.dtype == torch.uint8)) is None:
                return None
            steps.insert(0, step)
            end = call.args[0]
        return steps

    def _as_step(self, call: Call, result: Tensor, is_uint8: bool) -> Step | None:
        (source, *args), name = call.args, getattr(call.function, "__name__", "")
        if call.function in (F.pad, F.interpolate):
            repeat: Any = _pad if call.function is F.pad else _resize
            return lambda tensor, when: repeat(tensor, *args, when=when, **call.kwargs)
        if name == "__getitem__" and (window := as_window(args[0], source.ndim)) is not None:
            return lambda tensor, when: self.crop(tensor, window, when)
        is_plain = result.dtype == source.dtype and len(call.write_counts) == 2  # no other tensor takes part
        if name in _RESHAPES and is_plain and _without_leading_ones(source) == _without_leading_ones(result):
            if name == "__getitem__" and not (args[0] is None or type(args[0]) is int):
                return None
            return partial(_with_rank, result.ndim)
        # Pictures are resized as floats and then rounded, which leaves whole values as they are.
        is_cast = name in _CASTS and result.dtype in (torch.uint8, torch.float32)
        if name in _COPIES or (is_uint8 and (is_cast or (name == "round" and not call.kwargs))):
            return lambda tensor, when: call.function(tensor, *args, **call.kwargs)
        return None
