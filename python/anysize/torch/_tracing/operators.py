"""Operators between a tensor and a size, for which PyTorch's translation expects a constant."""

from collections.abc import Callable
from functools import partial
from typing import Any

import torch
from torch import Tensor

from .lowering import lower
from .sizes import is_symbolic, plain_type

_METHODS = ["pow", "remainder", "fmod", "floor_divide", "xlogy", "copysign"]
_METHODS += [f"bitwise_{name}" for name in ("and", "or", "xor", "left_shift", "right_shift")]
_OPERATORS = ["pow", "mod", "floordiv", "and", "or", "xor"]


def as_tensor(size: Any, like: Tensor) -> Tensor:
    """A scalar of the type that PyTorch would compute in."""
    return lower(lambda _, number: number, [like], [size], [], torch.result_type(like, plain_type(size)(1)))


def _on_tensors(function: Callable[..., Tensor], *args: Any, **kwargs: Any) -> Any:
    like = next((arg for arg in args if isinstance(arg, Tensor)), None)
    if like is None or len(args) != 2 or not any(map(is_symbolic, args)):
        return NotImplemented
    size = as_tensor(next(filter(is_symbolic, args)), like)
    return function(*(size if is_symbolic(arg) else arg.to(size.dtype) for arg in args), **kwargs)


def _promoting(function: Callable[..., Tensor], *args: Any, **kwargs: Any) -> Any:
    """Sums and products take a size as it is, unless it turns a tensor of integers into floats."""
    has_integers = any(isinstance(arg, Tensor) and not (arg.is_floating_point() or arg.is_complex()) for arg in args)
    has_a_real = any(is_symbolic(arg) and plain_type(arg) is float for arg in args)
    return _on_tensors(function, *args, **kwargs) if has_integers and has_a_real else NotImplemented


def _shift(scale: Callable[[Any, Any], Any], is_reflected: bool, tensor: Tensor, other: Any) -> Any:
    """ONNX shifts only unsigned integers."""
    if not is_symbolic(other):
        return NotImplemented
    value, bits = (as_tensor(other, tensor), tensor) if is_reflected else (tensor, as_tensor(other, tensor))
    return scale(value, torch.pow(2, bits))


_FUNCTIONS = [
    *(getattr(torch, name) for name in _METHODS),
    *(getattr(Tensor, name + suffix) for name in _METHODS for suffix in ("", "_")),
    *(getattr(Tensor, f"__{form}{name}__") for name in _OPERATORS for form in ("", "r", "i")),
]
_PROMOTING = [
    torch.rsub,
    *(getattr(owner, name) for owner in (torch, Tensor) for name in ("add", "sub", "mul")),
    *(getattr(Tensor, f"__{form}{name}__") for name in ("add", "sub", "mul") for form in ("", "r")),
]
STAND_INS: dict[Any, Callable[..., Any]] = {
    **{function: partial(_on_tensors, function) for function in _FUNCTIONS},
    **{function: partial(_promoting, function) for function in _PROMOTING},
    Tensor.__lshift__: partial(_shift, torch.mul, False),
    Tensor.__rlshift__: partial(_shift, torch.mul, True),
    Tensor.__rshift__: partial(_shift, torch.floor_divide, False),
    Tensor.__rrshift__: partial(_shift, torch.floor_divide, True),
}
