"""The shape and strides of a view in a trace.

PyTorch's own rule restates the lengths that were asked for, 7 as `h // (h // 7)`, and such formulas grow layer by
layer. It also refuses a view that the strides do not allow, though ONNX has no strides, and those of a trace change as
its operators are taken apart.
"""

import math
from collections.abc import Sequence
from typing import Any

from torch import Tensor

from .._internals import example_of


def _strides(tensor: Tensor, shape: Sequence[Any]) -> list[Any] | None:
    """Each run of evenly spaced axes must be divided into whole axes of the view. None if one is not."""
    runs: list[tuple[int, Any]] = []  # the number of elements and their stride, from the innermost
    for length, stride in zip(tensor.shape[::-1], tensor.stride()[::-1], strict=True):
        if runs and example_of(stride) == runs[-1][0] * example_of(runs[-1][1]):
            runs[-1] = runs[-1][0] * example_of(length), runs[-1][1]
        elif example_of(length) != 1:
            runs.append((example_of(length), stride))
    strides: list[Any] = []
    left, stride = runs.pop(0) if runs else (1, 1)
    for length in reversed(shape):
        if left == 1 and runs and example_of(length) != 1:
            left, stride = runs.pop(0)
        if left % example_of(length):
            return None
        strides.insert(0, stride)
        left, stride = left // example_of(length), stride * length
    return strides


def view(tensor: Tensor, shape: Sequence[Any]) -> Any:
    """Returns NotImplemented for an empty tensor, a shape that does not fit, and lengths that the data decides."""
    lengths = [example_of(length) for length in shape]
    if not all(map(example_of, [*tensor.shape, *shape])) or None in map(example_of, tensor.stride()):
        return NotImplemented
    if lengths.count(-1) == 1:
        axis = lengths.index(-1)
        shape = [*shape[:axis], tensor.numel() // math.prod([*shape[:axis], *shape[axis + 1 :]]), *shape[axis + 1 :]]
    if math.prod(map(example_of, shape)) != math.prod(map(example_of, tensor.shape)):
        return NotImplemented
    strides = _strides(tensor, shape)
    return tensor.new_empty(shape) if strides is None else tensor.as_strided(shape, strides, tensor.storage_offset())
