"""Stand-ins for Fourier transforms and shifts. Complex numbers are handled as pairs of reals, as in ONNX."""

from collections.abc import Callable
from functools import partial
from typing import Any

import torch
from torch import Tensor

from .._translations.padding import pad
from .._translations.pooling import per_axis
from .._translations.taps import column
from .._translations.terms import DOUBLE, Term
from .lowering import lower
from .sizes import is_symbolic


def _roll(input: Tensor, shifts: Any, dims: Any = None) -> Any:
    amounts, axes = per_axis(shifts, 1), per_axis(dims, 1)
    if dims is None or not axes:
        return _roll(input.flatten(), shifts, 0).reshape(input.shape)
    if input.is_complex():
        return torch.view_as_complex(_roll(torch.view_as_real(input), shifts, [axis % input.ndim for axis in axes]))
    if not any(map(is_symbolic, amounts)):
        return torch.roll(input, amounts, axes)

    def write(x: Term, *terms: Term) -> Term:
        for axis, amount in zip(axes, terms, strict=True):
            x = x.op("Gather", (x.size(axis).range() - amount) % x.size(axis), axis=axis)
        return x

    return lower(write, [input], amounts, input.shape)


def _shift(sign: int, input: Tensor, dim: Any = None) -> Any:
    axes = list(range(input.ndim)) if dim is None else per_axis(dim, 1)
    return _roll(input, [sign * (input.shape[axis] // 2) for axis in axes], axes)


def _fitted(pairs: Tensor, axis: int, length: Any) -> Tensor:
    """Pads with zeros, or crops."""
    amount = length - pairs.shape[axis]
    if not is_symbolic(amount) and amount == 0:
        return pairs
    return pad(pairs, [0, 0] * (pairs.ndim - 1 - axis) + [0, amount])  # type: ignore[no-any-return]


def _whole_spectrum(half: Term, axis: int, length: Term, rank: int) -> Term:
    """Mirrors the half that a real signal has. Most releases of ONNX Runtime refuse or misjudge its inverse DFT."""
    bins = length.range()
    mirrored = bins.min(bins * -1 + length)
    signs = half.graph.constant([1, -1], half.dtype).where(column(mirrored < bins), 1)
    if between := list(range(1, rank - 1 - axis)):
        signs = signs.op("Unsqueeze", between)
    return half.op("Gather", mirrored, axis=axis) * signs


def _dft(pairs: Tensor, axis: int, length: Any, is_inverse: bool, is_half: bool, norm: str | None) -> Tensor:
    """One axis. The last axis of `pairs` has a real part, and perhaps an imaginary one."""
    makes_real, shape = is_inverse and is_half, list(pairs.shape)
    pairs = _fitted(pairs, axis, length // 2 + 1 if makes_real else length)
    shape[axis], shape[-1] = length // 2 + 1 if is_half and not is_inverse else length, 2
    # ONNX divides the inverse by the length, which is PyTorch's default.
    power = {None: 0, "backward": 0, "ortho": 0.5, "forward": 1}[norm] * (1 if is_inverse else -1)

    def write(x: Term, count: Term) -> Term:
        x = _whole_spectrum(x, axis, count, len(shape)) if makes_real else x
        y = x.op("DFT", None, axis, inverse=int(is_inverse), onesided=int(is_half and not is_inverse))
        return y * count.cast(DOUBLE).op("Pow", float(power)).cast(x.dtype) if power else y

    return lower(write, [pairs], [length], shape)


def _transform(
    name: str, default_axes: Any, input: Tensor, s: Any = None, dim: Any = None, norm: Any = None, n: Any = None
) -> Tensor:
    given = per_axis(n if s is None else s, 1)
    axes = per_axis(dim, 1) if dim is not None else default_axes
    axes = [axis % input.ndim for axis in axes or range(-input.ndim if s is None else -len(given), 0)]
    lengths = {axis: input.shape[axis] for axis in axes}
    if name == "irfft":
        lengths[axes[-1]] = 2 * (lengths[axes[-1]] - 1)
    lengths |= {axis: n for axis, n in zip(axes, given, strict=False) if is_symbolic(n) or n not in (None, -1)}
    if input.is_complex():
        pairs = torch.view_as_real(input.resolve_conj())
    else:
        pairs = (input if input.is_floating_point() else input.float()).unsqueeze(-1)
        pairs = pad(pairs, [0, 1]) if name == "irfft" else pairs
    for axis in axes if name == "irfft" else reversed(axes):
        pairs = _dft(pairs, axis, lengths[axis], name.startswith("i"), "r" in name and axis == axes[-1], norm)
    return pairs[..., 0] if name == "irfft" else torch.view_as_complex(pairs)


STAND_INS: dict[Any, Callable[..., Any]] = {
    torch.roll: _roll,
    Tensor.roll: _roll,
    torch.fft.fftshift: partial(_shift, 1),
    torch.fft.ifftshift: partial(_shift, -1),
}
STAND_INS |= {
    getattr(torch.fft, name + suffix): partial(_transform, name, axes)
    for name in ("fft", "ifft", "rfft", "irfft")
    for suffix, axes in (("", [-1]), ("2", [-2, -1]), ("n", None))
}
