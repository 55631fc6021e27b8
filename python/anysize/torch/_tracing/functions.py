"""Stand-ins for the PyTorch functions that would freeze a size, or that PyTorch translates for one size only.

Each takes the arguments of the function that it replaces, and may return NotImplemented to hand the call back.
"""

import inspect
import traceback
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import partial
from typing import Any

import torch
import torch.nn.functional as F
from torch import SymInt, Tensor
from torch.fx.traceback import preserve_node_meta, set_stack_trace
from torch.overrides import TorchFunctionMode

from .._errors import innermost_source
from .._internals import native_pad, tree_map_only
from .._translations.interpolate import interpolate
from .._translations.padding import pad
from .._translations.pooling import adaptive_pool, average_pool, max_pool, per_axis
from .._translations.recurrent import recurrent
from .._translations.terms import DOUBLE, INT64, Term
from . import fourier, operators
from .history import READERS, History
from .lowering import lower, plain_number
from .sizes import is_symbolic


def _squeeze(input: Tensor, dim: Any = None) -> Any:
    """Which axes go depends on their lengths. Asked here, that is a guard like any branch of the user's."""
    asked = range(input.ndim) if dim is None else per_axis(dim, 1)
    if input.ndim == 0 or not any(is_symbolic(length) for length in input.shape):
        return NotImplemented
    for axis in sorted((axis % input.ndim for axis in asked if input.shape[axis] == 1), reverse=True):
        input = input.squeeze(axis)
    return input


def _write_linspace(_: Term, start: Term, end: Term, steps: Term) -> Term:
    return steps.range().cast(DOUBLE) * ((end - start) / (steps - 1).max(1)) + start


def _linspace(start: Any, end: Any, steps: Any, *, dtype: Any = None, device: Any = None, **_: Any) -> Any:
    if not any(map(is_symbolic, (start, end, steps))):
        return NotImplemented
    ends = [plain_number(number) for number in (start, end)]
    return lower(_write_linspace, [torch.zeros((), dtype=dtype, device=device)], [*ends, steps], [steps])


def _affine_grid(theta: Tensor, size: Sequence[Any], align_corners: bool | None = None) -> Any:
    if not any(map(is_symbolic, size[2:])):
        return NotImplemented

    def write(matrices: Term, *lengths: Term) -> Term:
        return matrices.op("AffineGrid", matrices.graph.vector(lengths), align_corners=int(bool(align_corners)))

    return lower(write, [theta], list(size), [size[0], *size[2:], len(size) - 2])


def _conv_transpose(
    convolve: Any,
    input: Tensor,
    weight: Tensor,
    bias: Any = None,
    stride: Any = 1,
    padding: Any = 0,
    output_padding: Any = 0,
    groups: int = 1,
    dilation: Any = 1,
) -> Any:
    """`output_size=` computes the padding, which is an attribute in ONNX. So it pads the most it can, and crops."""
    rank = weight.ndim - 2
    wanted = per_axis(output_padding, rank)
    if not any(map(is_symbolic, wanted)):
        return NotImplemented
    most = [step - 1 for step in per_axis(stride, rank)]
    crops = [side for axis in reversed(range(rank)) for side in (0, wanted[axis] - most[axis])]
    return pad(convolve(input, weight, bias, stride, padding, most, groups, dilation), crops)


def _convolution(convolve: Any, input: Tensor, weight: Tensor, bias: Any = None, *args: Any, **kwargs: Any) -> Any:
    if bias is None and weight.ndim == 5:  # PyTorch's translation would make up one of the wrong shape
        bias = weight.new_zeros(weight.shape[0])
    args, kwargs = tree_map_only(SymInt, int, (args, kwargs))  # groups, strides and pads are attributes in ONNX
    return convolve(input, weight, bias, *args, **kwargs)


def _topk(input: Tensor, k: Any, dim: int = -1, largest: bool = True, sorted: bool = True) -> Any:
    if not is_symbolic(k):
        return NotImplemented

    def write(x: Term, count: Term) -> Term:
        return x.graph.wrap(x.results("TopK", x.graph.vector([count]), axis=dim, largest=int(largest))[1], INT64)

    shape = list(input.shape)
    shape[dim] = k
    indices = lower(write, [input], [k], shape, torch.int64)
    return torch.return_types.topk((input.gather(dim, indices), indices))


def _with_plain_bounds(index: Any, number: Callable[[Tensor], Any]) -> Any:
    """An index in which no slice has a tensor for a bound."""
    if isinstance(index, tuple):
        return tuple(_with_plain_bounds(item, number) for item in index)
    if not isinstance(index, slice):
        return index
    return slice(*(number(n) if isinstance(n, Tensor) else n for n in (index.start, index.stop, index.step)))


_DATA: Any = Tensor.data  # PyTorch traces neither reading it nor assigning to it
_STAND_INS: dict[Any, Callable[..., Any]] = {
    _DATA.__get__: Tensor.detach,
    F.interpolate: interpolate,
    **dict.fromkeys([F.pad, native_pad], pad),
    **dict.fromkeys([torch.topk, Tensor.topk], _topk),
    **{convolve: partial(_convolution, convolve) for convolve in (F.conv1d, F.conv2d, F.conv3d)},
    F.affine_grid: _affine_grid,
    torch.linspace: _linspace,
    torch.lstm: partial(recurrent, "LSTM"),
    torch.gru: partial(recurrent, "GRU"),
    **dict.fromkeys([torch.squeeze, Tensor.squeeze], _squeeze),
    **fourier.STAND_INS,
    **operators.STAND_INS,
}
for _rank in (1, 2, 3):
    _STAND_INS |= {
        getattr(F, f"adaptive_avg_pool{_rank}d"): partial(adaptive_pool, _rank, True),
        getattr(F, f"adaptive_max_pool{_rank}d"): partial(adaptive_pool, _rank, False),
        getattr(F, f"avg_pool{_rank}d"): partial(average_pool, _rank),
        getattr(F, f"max_pool{_rank}d"): partial(max_pool, _rank),
        (_convolve := getattr(F, f"conv_transpose{_rank}d")): partial(_conv_transpose, _convolve),
    }


@contextmanager
def _noting_source() -> Iterator[None]:
    """Gives new nodes the user's innermost line. PyTorch would record only the lines of functions named `forward`."""
    source = innermost_source(traceback.walk_stack(inspect.currentframe()))
    with preserve_node_meta():
        if source:
            set_stack_trace([source.as_traceback()])
        yield


class StandIns(TorchFunctionMode):
    def __init__(self, history: History) -> None:
        super().__init__()
        self._history = history
        self._new_data: dict[int, tuple[Tensor, Tensor]] = {}  # after `tensor.data = other`, the two of them

    def _with_new_data(self, tensor: Tensor) -> Tensor:
        return self._new_data.get(id(tensor), (tensor, tensor))[1]

    def _number(self, tensor: Tensor) -> Any:
        constant = self._history.read(Tensor.item, tensor)
        return tensor.item() if constant is NotImplemented else constant

    def __torch_function__(
        self, func: Any, types: Any, args: Sequence[Any] = (), kwargs: Mapping[str, Any] | None = None
    ) -> Any:
        kwargs = kwargs or {}
        if torch.compiler.is_dynamo_compiling():  # torch.cond first compiles its branches, and then runs them here
            return func(*args, **kwargs)
        if func == _DATA.__set__:
            self._new_data[id(args[0])] = args[0], self._with_new_data(args[1])
            return None
        if self._new_data:
            args, kwargs = tree_map_only(Tensor, self._with_new_data, (args, kwargs))
        with _noting_source():
            if func in (Tensor.__getitem__, Tensor.__setitem__):
                args = (args[0], _with_plain_bounds(args[1], self._number), *args[2:])
            stand_in = partial(self._history.read, func) if func in READERS else _STAND_INS.get(func)
            result = stand_in(*args, **kwargs) if stand_in else NotImplemented
            if result is NotImplemented:
                result = func(*args, **kwargs)
        self._history.note(func, args, kwargs, result)
        return result
