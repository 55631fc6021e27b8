"""`F.interpolate`, with PyTorch's lengths and sampling positions at every size.

PyTorch's output length is floor(length * scale) in double. Output pixel i then samples the input at
(i + 0.5) * step - 0.5, where step is 1 / scale if a scale was given, and input length / output length if not.
A Resize node is used wherever it can be made to do just that; the other cases gather their pixels.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import onnx_ir as ir
import torch
from torch import Tensor

from .._errors import ExportError
from .._tracing.lowering import lower, plain_number
from .pooling import adaptive_pool, per_axis
from .taps import column, gather, weighted_sum
from .terms import DOUBLE, FLOAT, INT32, INT64, Term

_FILTERS = {
    "nearest": "nearest",
    "nearest-exact": "nearest-exact",
    "area": "area",
    "bicubic": "cubic",
    **dict.fromkeys(["linear", "bilinear", "trilinear"], "linear"),
}


def _is_short_fraction(scale: Any) -> bool:
    """Whether a scale is a constant like 2, 0.5 or 1.25, whose product with a length is exact even in float32."""
    return isinstance(scale, float) and (scale * 64).is_integer() and scale.as_integer_ratio()[0] < 256


def _scaled_length(length: Any, scale: Any) -> Any:
    if not _is_short_fraction(scale):
        return torch.sym_int(length * scale)
    numerator, denominator = scale.as_integer_ratio()
    return length * numerator // denominator if denominator > 1 else length * numerator


def _may_keep_length(scale: Any) -> bool:
    """Whether a scale other than 1 can leave a length of two or more unchanged, as 1.3 leaves 3."""
    return not isinstance(scale, float) or 1 < scale < 1.5


def _enlarges_exactly(scale: Any) -> bool:
    """Whether nearest-neighbour sampling at this scale is free of rounding, in PyTorch and in Resize alike."""
    return isinstance(scale, float) and scale.is_integer() and scale <= 32


@dataclass(frozen=True)
class Span:
    """One axis of a resize."""

    axis: int  # counted from the end
    before: Term
    after: Term
    scale: Term | None

    def step(self, align_corners: bool, dtype: ir.DataType = FLOAT) -> Term:
        """The distance between samples, by default in float32 as in PyTorch."""
        if align_corners:
            return (self.before - 1).cast(dtype).where(~self.after.equals(1), 0) / (self.after - 1).max(1).cast(dtype)
        if self.scale is None:
            return self.before.cast(dtype) / self.after.cast(dtype)
        return (self.scale.graph.constant(1.0) / self.scale).cast(dtype)

    def pixels(self) -> Term:
        return self.after.range().cast(FLOAT)

    def positions(self, step: Term, align_corners: bool) -> Term:
        return column(self.pixels() * step if align_corners else (self.pixels().cast(step.dtype) + 0.5) * step - 0.5)

    def resize_scale(self) -> Term:
        """The float32 nearest to the scale that gives PyTorch's length, whether multiplied in float32 or in double."""
        assert self.scale is not None
        # This far below the next length, two roundings to float32 cannot reach it.
        scale = self.scale.min((self.after + 1) / self.before * (1 - 1.01 * 2**-23)).cast(FLOAT)
        wide = scale.cast(DOUBLE)
        next_up = (wide * (1 + 1.25 * 2**-24)).cast(FLOAT)
        scale = next_up.where(wide * self.before < self.after, scale)
        return scale.where(~self.after.equals(self.before), 1)  # PyTorch copies an axis whose length stays


def _cubic(distance: Term, a: float) -> Term:
    near = (distance * (a + 2) - (a + 3)) * distance * distance + 1
    far = (((distance - 5) * distance + 8) * distance - 4) * a
    return near.where(distance < 1, far.where(distance < 2, 0))


@dataclass(frozen=True)
class Interpolation:
    """One call of `F.interpolate`."""

    filter: str
    align_corners: bool
    antialias: bool
    lengths: Sequence[Any]
    scales: Sequence[Any]  # empty if the lengths decide where the samples fall

    @staticmethod
    def of(
        input: Tensor,
        size: Any = None,
        scale_factor: Any = None,
        mode: str = "nearest",
        align_corners: bool | None = None,
        recompute_scale_factor: bool | None = None,
        antialias: bool = False,
    ) -> "Interpolation":
        if mode not in _FILTERS:
            raise ExportError(f"F.interpolate(mode={mode!r}) has no ONNX form; these modes do: {', '.join(_FILTERS)}")
        given = size if size is not None else scale_factor
        numbers = [plain_number(number) for number in per_axis(given, input.ndim - 2)]
        scales = []
        if size is None:
            scales = [torch.sym_float(scale) for scale in numbers]
            numbers = [_scaled_length(length, scale) for length, scale in zip(input.shape[2:], scales, strict=True)]
            is_whole = all(isinstance(scale, float) and scale.is_integer() for scale in scales)
            if (recompute_scale_factor and not is_whole) or align_corners or mode == "area":
                scales = []
        return Interpolation(_FILTERS[mode], bool(align_corners), antialias, numbers, scales)

    def trace(self, input: Tensor, writer: Any = None) -> Tensor:
        """Traces the call. `writer(x, spans)` writes its nodes, in place of those for float tensors."""
        rank = len(self.lengths)

        def write(x: Term, *numbers: Term) -> Term:
            scales = numbers[rank:] or [None] * rank
            axes = zip(range(-rank, 0), numbers, scales, strict=False)
            spans = [Span(axis, x.size(axis), length, scale) for axis, length, scale in axes]
            result: Term = (writer or self._write)(x, spans)
            return result

        return lower(write, [input], [*self.lengths, *self.scales], [*input.shape[:2], *self.lengths])

    def _write(self, x: Term, spans: list[Span]) -> Term:
        if self.filter.startswith("nearest"):
            if self.scales and all(map(_enlarges_exactly, self.scales)) and x.dtype.is_floating_point():
                scales = x.graph.vector([1, 1, *self.scales], FLOAT)
                return x.op("Resize", None, scales, coordinate_transformation_mode="asymmetric", nearest_mode="floor")
            return self._gather_nearest(x, spans)
        if not x.dtype.is_floating_point():
            for span in reversed(spans):
                x = _in_fixed_point(x, span.axis, *self._exact_taps(span))
            return x
        if self.antialias and self.align_corners:
            return self._gather_antialiased(x, spans)
        if self.filter == "cubic" and not self.antialias and any(map(_may_keep_length, self.scales)):
            return self._gather_cubic(x, spans)
        return self._resize(x, spans)

    def _resize(self, x: Term, spans: list[Span]) -> Term:
        attributes: dict[str, Any] = {
            "mode": self.filter,
            "coordinate_transformation_mode": "align_corners" if self.align_corners else "half_pixel",
        }
        if self.antialias:
            attributes |= {"antialias": 1, "exclude_outside": 1, "cubic_coeff_a": -0.5}
        if not self.scales:
            sizes = x.graph.vector([x.size(0), x.size(1), *(span.after for span in spans)])
            return x.op("Resize", None, None, sizes, **attributes)
        scales = [
            scale if _is_short_fraction(scale) and not _may_keep_length(scale) else span.resize_scale()
            for scale, span in zip(self.scales, spans, strict=True)
        ]
        return x.op("Resize", None, x.graph.vector([1, 1, *scales], FLOAT), **attributes)

    def _gather_nearest(self, x: Term, spans: list[Span]) -> Term:
        # Resize divides by a scale where PyTorch multiplies by a step, and so picks another pixel at near ties.
        for span in reversed(spans):
            step = span.step(align_corners=False)
            if self.filter == "nearest" and self.scales and len(spans) == 2:
                # PyTorch's kernel for small outputs ignores the scale if the length stays or doubles.
                is_small = spans[0].after + spans[1].after <= 128
                is_simple = span.after.equals(span.before) | span.after.equals(span.before * 2)
                step = (span.before / span.after).cast(FLOAT).where(is_small & is_simple, step)
            pixels = span.pixels() + 0.5 if self.filter == "nearest-exact" else span.pixels()
            x = gather(x, span.axis, (pixels * step).cast(INT64))
        return x

    def _gather_cubic(self, x: Term, spans: list[Span]) -> Term:
        # PyTorch moves the samples even if no length changes, where a runtime may copy.
        for span in spans:
            positions = span.positions(span.step(align_corners=False), align_corners=False)
            taps = positions.op("Floor") + x.graph.constant([-1, 0, 1, 2], FLOAT)
            x = weighted_sum(x, span.axis, taps.cast(INT64), _cubic((taps - positions).op("Abs"), -0.75))
        return x

    def _antialiased_taps(self, span: Span, step: Term) -> tuple[Term, Term]:
        """The pixels that each output pixel reads, and their weights."""
        centres, stretch = span.positions(step, align_corners=False), step.max(1)
        reach = stretch * (2 if self.filter == "cubic" else 1)
        taps = (centres - reach).op("Ceil") + (reach.whole("Ceil") * 2 + 1).range().cast(step.dtype)
        distance = (taps - centres).op("Abs") / stretch
        weights = _cubic(distance, -0.5) if self.filter == "cubic" else (distance * -1 + 1).max(0)
        weights = weights.where(~(taps < 0) & (taps < span.before), 0)
        return taps.cast(INT64), weights / weights.op("ReduceSum", [1])

    def _gather_antialiased(self, x: Term, spans: list[Span]) -> Term:
        # PyTorch takes the step of aligned corners but samples at half pixels, which no mode of Resize does.
        for span in spans:
            step = span.step(align_corners=True).where(~span.after.equals(span.before), 1)
            x = weighted_sum(x, span.axis, *self._antialiased_taps(span, step))
        return x

    def _exact_taps(self, span: Span) -> tuple[Term, Term]:
        """Pixels and weights in double, as PyTorch has them for uint8. No pixel is in a row twice."""
        step = span.step(self.align_corners, DOUBLE).where(~span.after.equals(span.before), 1)
        if self.antialias:
            return self._antialiased_taps(span, step)
        positions = span.positions(step, self.align_corners)
        offsets = [-1, 0, 1, 2] if self.filter == "cubic" else [0, 1]
        taps = positions.op("Floor") + step.graph.constant(offsets, DOUBLE)
        distance = (taps - positions).op("Abs")
        weights = _cubic(distance, -0.75) if self.filter == "cubic" else distance * -1 + 1
        # The weight of a tap beyond the border goes to the pixel on it.
        read = taps.max(0).min(span.before - 1)
        shares = taps.op("Unsqueeze", [2]).equals(read.op("Unsqueeze", [1])).cast(DOUBLE) * weights.op("Unsqueeze", [1])
        return taps.cast(INT64), shares.op("ReduceSum", [2], keepdims=0)


def _in_fixed_point(x: Term, axis: int, taps: Term, weights: Term) -> Term:
    """Resamples one axis of a uint8 picture as PyTorch does: with int16 weights that have as many bits as fit."""
    units = x.graph.constant([2.0**bits for bits in range(1, 23)], DOUBLE)
    fits = weights.op("ReduceMax", keepdims=0) * units + 0.5 < 2.0**15
    unit = units.where(fits, 2).op("ReduceMax", keepdims=0)
    whole = (weights.op("Abs") * unit + 0.5).op("Floor") * weights.op("Sign")
    sums = weighted_sum(x.cast(INT32), axis, taps, whole) + (unit / 2).cast(INT32)
    return sums.max(0).op("Div", unit.cast(INT32)).min(255).cast(x.dtype)


def interpolate(input: Tensor, *args: Any, **kwargs: Any) -> Any:
    """Stands in for `F.interpolate`."""
    call = Interpolation.of(input, *args, **kwargs)
    if call.filter == "area":
        return adaptive_pool(len(call.lengths), True, input, call.lengths)
    return call.trace(input)
