"""Pooling whose windows depend on the input's size. ONNX's pools have one fixed window."""

from collections.abc import Sequence
from functools import partial
from typing import Any

from torch import Tensor

from .._internals import statically_known_true
from .._tracing.lowering import lower
from .._tracing.sizes import is_symbolic
from .taps import column, gather, weighted_sum
from .terms import FLOAT, Term


def per_axis(value: Any, rank: int) -> list[Any]:
    """Reads an argument that is one number for all axes, or one for each."""
    values = list(value) if isinstance(value, (tuple, list)) else [value]
    return values * rank if len(values) == 1 else values


def _pool_axis(x: Term, axis: int, start: Term, end: Term, average: bool) -> Term:
    """Pools one axis, given columns of the windows' bounds."""
    indices = start + (end - start).op("ReduceMax", keepdims=0).range()
    inside = indices.min(end - 1)  # a shorter window repeats its last pixel
    if not average:
        return gather(x, axis, inside).op("ReduceMax", [axis], keepdims=0)
    return weighted_sum(x, axis, inside, (indices < end).cast(FLOAT) / (end - start).cast(FLOAT))


def _pool_whole(input: Tensor, axes: Sequence[int], average: bool) -> Tensor:
    def write(x: Term) -> Term:
        if list(axes) == list(range(2 - input.ndim, 0)):
            return x.op("GlobalAveragePool" if average else "GlobalMaxPool")
        return x.op("ReduceMean" if average else "ReduceMax", list(axes))

    return lower(write, [input], [], [1 if axis in axes else input.shape[axis] for axis in range(-input.ndim, 0)])


def _write_adaptive(x: Term, *counts: Term, axes: Sequence[int], average: bool) -> Term:
    for axis, count in zip(axes, counts, strict=True):
        length, cells = x.size(axis), column(count.range())
        x = _pool_axis(x, axis, cells * length // count, ((cells + 1) * length + count - 1) // count, average)
    return x


def adaptive_pool(rank: int, average: bool, input: Tensor, output_size: Any, return_indices: bool = False) -> Any:
    """Stands in for `F.adaptive_avg_pool2d` and its kin, where `rank` is the number of pooled axes."""
    if return_indices:
        return NotImplemented
    wanted = zip(range(-rank, 0), per_axis(output_size, rank), strict=True)
    counts = {axis: count for axis, count in wanted if count is not None}
    if not counts:
        return input.clone()
    if all(isinstance(count, int) and count == 1 for count in counts.values()):
        return _pool_whole(input, list(counts), average)
    shape = [counts.get(axis, input.shape[axis]) for axis in range(-input.ndim, 0)]
    return lower(partial(_write_adaptive, axes=list(counts), average=average), [input], list(counts.values()), shape)


def _computed_pool(rank: int, average: bool, input: Tensor, kernel_size: Any, stride: Any) -> Any:
    """A pool without padding whose kernel or stride is computed, as in `F.avg_pool2d(x, x.shape[2:])`."""
    kernels = per_axis(kernel_size, rank)
    strides = kernels if stride is None else per_axis(stride, rank) or kernels
    lengths = input.shape[-rank:]
    if not any(map(is_symbolic, [*kernels, *strides])):
        return NotImplemented
    if all(statically_known_true(kernel == length) for kernel, length in zip(kernels, lengths, strict=True)):
        return _pool_whole(input, range(-rank, 0), average)

    def write(x: Term, *numbers: Term) -> Term:
        for axis, kernel, step in zip(range(-rank, 0), numbers[:rank], numbers[rank:], strict=True):
            start = column(((x.size(axis) - kernel) // step + 1).range()) * step
            x = _pool_axis(x, axis, start, start + kernel, average)
        return x

    counts = [(length - kernel) // step + 1 for length, kernel, step in zip(lengths, kernels, strides, strict=True)]
    return lower(write, [input], [*kernels, *strides], [*input.shape[:-rank], *counts])


def _all_are(value: Any, expected: int) -> bool:
    return all(isinstance(item, int) and item == expected for item in per_axis(value, 1))


def average_pool(
    rank: int,
    input: Tensor,
    kernel_size: Any,
    stride: Any = None,
    padding: Any = 0,
    ceil_mode: bool = False,
    count_include_pad: bool = True,
    divisor_override: int | None = None,
) -> Any:
    if ceil_mode or divisor_override or not _all_are(padding, 0):
        return NotImplemented
    return _computed_pool(rank, True, input, kernel_size, stride)


def max_pool(
    rank: int,
    input: Tensor,
    kernel_size: Any,
    stride: Any = None,
    padding: Any = 0,
    dilation: Any = 1,
    ceil_mode: bool = False,
    return_indices: bool = False,
) -> Any:
    if ceil_mode or return_indices or not _all_are(padding, 0) or not _all_are(dilation, 1):
        return NotImplemented
    return _computed_pool(rank, False, input, kernel_size, stride)
