"""Eager quantized modules, as QuantizeLinear and DequantizeLinear pairs around float operators.

PyTorch cannot trace a quantized tensor. Here a float tensor with the same values takes its place, and its integer
codes, scale and zero point are kept on the side. Every operator that reads one is done in float and quantized again.
"""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import onnx_ir as ir
import torch
import torch.nn.functional as F
from torch import Tensor
from torch.overrides import TorchFunctionMode
from torch.utils.weak import WeakIdKeyDictionary

from .._errors import ExportError
from .._internals import is_fake, operator_name, parameter_names, tree_leaves, tree_map_only, untraced
from .._tracing.lowering import lower
from .interpolate import Interpolation, Span
from .taps import weighted_sum
from .terms import FLOAT, INT64, Term

_CODE_TYPES = {torch.quint8: torch.uint8, torch.qint8: torch.int8}


def holds_packed_weights(module: torch.nn.Module) -> bool:
    return any(".quantized." in kind.__module__ for part in module.modules() for kind in type(part).__mro__)


def _number(value: Any) -> Any:
    """A scale or a zero point, which modules keep in tensors."""
    if is_fake(value):
        raise ExportError("a quantization scale or zero point is computed while the module runs; it must be a constant")
    with untraced():
        return value.item() if isinstance(value, Tensor) else value


@dataclass(frozen=True)
class _Grid:
    """The values that a quantized tensor can hold."""

    scale: float
    zero_point: int
    dtype: torch.dtype = torch.quint8

    def node(self, op_type: str, x: Term, scale: float) -> Term:
        codes = ir.DataType.UINT8 if self.dtype == torch.quint8 else ir.DataType.INT8
        operands = x.graph.constant(scale, FLOAT), x.graph.constant(self.zero_point, codes)
        return x.op(op_type, *operands, dtype=codes if op_type == "QuantizeLinear" else FLOAT)

    def round(self, steps: Term) -> Term:
        """The codes for values that are already in units of the scale."""
        return self.node("QuantizeLinear", steps, 1)


def _weights(packed: Any, like: Tensor) -> tuple[Tensor, Tensor | None]:
    with untraced():
        weight, bias = packed.unpack()
        attributes = {}
        if weight.qscheme() in (torch.per_tensor_affine, torch.per_tensor_symmetric):
            scale, zero_point = weight.q_scale(), weight.q_zero_point()
        else:
            scale, zero_point = weight.q_per_channel_scales().numpy(), weight.q_per_channel_zero_points().numpy()
            attributes["axis"] = weight.q_per_channel_axis()
        codes = weight.int_repr().contiguous().numpy()
        operands = np.asarray(scale, np.float32), np.asarray(zero_point, codes.dtype)
        bias = None if bias is None else bias.detach()

    def write(x: Term) -> Term:
        return x.graph.constant(codes).op("DequantizeLinear", *operands, dtype=FLOAT, **attributes)

    return lower(write, [like], [], codes.shape), bias


def _convolution(x: Tensor, packed: Any) -> Tensor:
    with untraced():
        stride, padding, dilation, extra = packed.stride(), packed.padding(), packed.dilation(), packed.output_padding()
        is_transposed, groups = packed.transpose(), packed.groups()
    weight, bias = _weights(packed, x)
    if x.ndim == 3:  # packed as a 2-D convolution of height 1
        return _convolution(x.unsqueeze(2), packed).squeeze(2)
    return torch.convolution(x, weight, bias, stride, padding, dilation, is_transposed, extra, groups)


def _linear(x: Tensor, packed: Any) -> Tensor:
    return F.linear(x, *_weights(packed, x))


def _batch_norm(x: Tensor, weight: Tensor, bias: Tensor, mean: Tensor, variance: Tensor, eps: float) -> Tensor:
    return F.batch_norm(x, mean, variance, weight, bias, eps=eps)


# The float form of each operator in `torch.ops.quantized` that ends with an output scale and zero point.
_OPERATORS: dict[str, Callable[..., Tensor]] = {
    **{f"conv{kind}{rank}d": _convolution for kind in ("", "_transpose") for rank in (1, 2, 3)},
    **{f"batch_norm{rank}": _batch_norm for rank in ("", "1d", "2d", "3d")},
    "conv2d_add": lambda x, other, packed: _convolution(x, packed) + other,
    "linear": _linear,
    "add": torch.add,
    "mul": torch.mul,
    "matmul": torch.matmul,
    "cat": torch.cat,
    "hardswish": F.hardswish,
    "leaky_relu": lambda x, slope, inplace: F.leaky_relu(x, slope),
    "prelu": F.prelu,
    "sigmoid": torch.sigmoid,
    "softmax": torch.softmax,
    "layer_norm": F.layer_norm,
    "group_norm": F.group_norm,
    "instance_norm": lambda x, weight, bias, eps: F.instance_norm(x, weight=weight, bias=bias, eps=eps),
}
# Ordinary functions keep the grid of their input, except for these, whose range is fixed.
_OWN_GRIDS = {"sigmoid": _Grid(1 / 256, 0), "hardsigmoid": _Grid(1 / 256, 0), "tanh": _Grid(2 / 256, 128)}
_QUERIES: dict[Any, Callable[[_Grid], Any]] = {
    Tensor.is_quantized.__get__: lambda grid: True,  # type: ignore[attr-defined]
    Tensor.dtype.__get__: lambda grid: grid.dtype,  # type: ignore[attr-defined]
    Tensor.q_scale: lambda grid: grid.scale,
    Tensor.q_zero_point: lambda grid: grid.zero_point,
}


def _write_bilinear(codes: Term, spans: list[Span], align_corners: bool, grid: _Grid) -> Term:
    """PyTorch's float32 arithmetic on the codes, step for step, since an error of one bit can flip a rounding."""
    x = codes.cast(FLOAT)
    is_copy = spans[0].after.equals(spans[0].before) & spans[1].after.equals(spans[1].before)
    for span in reversed(spans):
        positions = span.positions(span.step(align_corners).where(~is_copy, 1), align_corners).max(0)
        first = positions.op("Floor")
        fraction = positions - first
        weights = (fraction * -1 + 1).op("Concat", fraction, axis=1)
        x = weighted_sum(x, span.axis, first.cast(INT64) + x.graph.constant([0, 1]), weights)
    return grid.round(x - grid.zero_point)


class Quantization(TorchFunctionMode):
    """Follows quantized tensors through a trace."""

    def __init__(self) -> None:
        super().__init__()
        self._quantized = WeakIdKeyDictionary()  # from the float tensor to its codes and grid

    def refuse_outputs(self, outputs: Iterable[Any]) -> None:
        if any(isinstance(output, Tensor) and output in self._quantized for output in outputs):
            raise ExportError("the module returns a quantized tensor: return its dequantize() or its int_repr()")

    def _decode(self, codes: Tensor, grid: _Grid) -> Tensor:
        values = lower(
            partial(grid.node, "DequantizeLinear", scale=grid.scale), [codes], [], codes.shape, torch.float32
        )
        self._quantized[values] = codes, grid
        return values

    def _requantize(self, x: Tensor, grid: _Grid) -> Tensor:
        writer = partial(grid.node, "QuantizeLinear", scale=grid.scale)
        return self._decode(lower(writer, [x], [], x.shape, _CODE_TYPES[grid.dtype]), grid)

    def _quantize(self, input: Tensor, scale: Any, zero_point: Any, dtype: torch.dtype) -> Tensor:
        if dtype not in _CODE_TYPES:
            raise ExportError(f"tensors quantized to {dtype} have no ONNX form; torch.quint8 and torch.qint8 do")
        grid = _Grid(_number(scale), _number(zero_point), dtype)
        # PyTorch multiplies by the inverse where QuantizeLinear divides, which now and then rounds the other way.
        inverse = float(np.float32(1) / np.float32(grid.scale))
        return self._decode(
            lower(lambda x: grid.round(x * inverse), [input], [], input.shape, _CODE_TYPES[dtype]), grid
        )

    def _operator(self, name: str, args: Sequence[Any], kwargs: Mapping[str, Any]) -> Tensor:
        plain = name if name in _OPERATORS else name.removesuffix("_relu")
        if plain not in _OPERATORS:
            raise ExportError(f"torch.ops.quantized.{name} cannot be exported: keep that layer in float")
        order = parameter_names(getattr(torch.ops.quantized, name))
        *operands, scale, zero_point = [*args, *(kwargs[key] for key in order if key in kwargs)]
        dtype = self._quantized[tree_leaves(operands)[0]][1].dtype
        result = _OPERATORS[plain](*operands)
        return self._requantize(
            result if plain == name else result.relu(), _Grid(_number(scale), _number(zero_point), dtype)
        )

    def _like_input(self, func: Any, args: Sequence[Any], kwargs: Mapping[str, Any], grid: _Grid) -> Any:
        name = getattr(func, "__name__", "")
        grid = _OWN_GRIDS.get(name.rstrip("_"), grid)

        def requantize(result: Tensor) -> Tensor:
            if not result.is_floating_point():
                return result
            rounded = self._requantize(result, grid)
            is_in_place = bool(args) and result is args[0]
            if not is_in_place:
                return rounded
            self._quantized[result] = self._quantized[rounded]
            result.copy_(rounded)
            return result

        result = func(*args, **kwargs)
        return tree_map_only(Tensor, requantize, result) if any(map(torch.is_tensor, tree_leaves(result))) else result

    def __torch_function__(
        self, func: Any, types: Any, args: Sequence[Any] = (), kwargs: Mapping[str, Any] | None = None
    ) -> Any:
        kwargs = kwargs or {}
        if torch.compiler.is_dynamo_compiling():
            return func(*args, **kwargs)
        if func is torch.quantize_per_tensor:
            return self._quantize(*args, **kwargs)
        if func in (Tensor.item, Tensor.__float__, Tensor.__int__) and not is_fake(args[0]):
            with untraced():
                return func(*args)
        namespace, name = operator_name(func)
        if namespace == "quantized" and name == "relu6":  # the one that keeps the grid of its input
            func = F.relu6
        elif namespace == "quantized":
            return self._operator(name, args, kwargs)
        tensors = [leaf for leaf in tree_leaves((args, kwargs)) if isinstance(leaf, Tensor)] if self._quantized else []
        x = next((tensor for tensor in tensors if tensor in self._quantized), None)
        if x is None:
            return func(*args, **kwargs)

        codes, grid = self._quantized[x]
        if func in _QUERIES:
            return _QUERIES[func](grid)
        if func in (Tensor.dequantize, torch.dequantize):
            return x.clone()
        if func in (Tensor.int_repr, torch.int_repr):
            return codes
        if func is F.interpolate and (call := Interpolation.of(*args, **kwargs)).filter == "linear":
            return self._decode(
                call.trace(codes, partial(_write_bilinear, align_corners=call.align_corners, grid=grid)), grid
            )
        return self._like_input(func, args, kwargs, grid)
