"""Lets a traced call say which ONNX nodes it becomes.

`lower` puts one opaque operator in the trace, with the shape that its caller states, so PyTorch makes no decision
about sizes there. When the trace is translated, that operator calls the writer it was given.
"""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any

import numpy as np
import onnx_ir as ir
import torch
from onnxscript import opset20
from torch import Tensor

from .._internals import formula_of
from .._translations.arithmetic import OPERATIONS
from .._translations.terms import DOUBLE, FLOAT, Graph, Term
from .decisions import Decisions

OPSET = opset20

Writer = Callable[..., Term]
_writers: ContextVar[list[Writer]] = ContextVar("writers")
_decisions: ContextVar[Decisions] = ContextVar("decisions")

torch.library.define(
    "anysize::lowered", "(int writer, Tensor[] tensors, Scalar[] numbers, SymInt[] shape, ScalarType dtype) -> Tensor"
)


@torch.library.register_fake("anysize::lowered")  # type: ignore[untyped-decorator]
def _result(writer: int, tensors: list[Tensor], numbers: list[Any], shape: list[Any], dtype: torch.dtype) -> Tensor:
    return tensors[0].new_empty([_decisions.get().abbreviated(length) for length in shape], dtype=dtype)


def lower(
    writer: Writer,
    tensors: Sequence[Tensor],
    numbers: Sequence[Any],
    shape: Sequence[Any],
    dtype: torch.dtype | None = None,
) -> Tensor:
    """Traces a call that becomes `writer(*tensors, *numbers)`, each of them as a term."""
    writers = _writers.get()
    writers.append(writer)
    result: Tensor = torch.ops.anysize.lowered(len(writers) - 1, tensors, numbers, shape, dtype or tensors[0].dtype)
    return result


torch.library.define("anysize::choose", "(SymBool condition, SymInt a, SymInt b) -> SymInt")


@torch.library.register_fake("anysize::choose")  # type: ignore[untyped-decorator]
def _choice(condition: Any, a: Any, b: Any) -> Any:
    if isinstance(condition, bool):
        return a if condition else b
    return _decisions.get().choice(condition, a, b)


def choose(condition: Any, a: Any, b: Any) -> Any:
    """`a if condition else b` for integers, decided at run time."""
    if isinstance(condition, bool) or not formula_of(condition).free_symbols:
        return a if condition else b
    return a if formula_of(a) == formula_of(b) else torch.ops.anysize.choose(condition, a, b)


def plain_number(number: Any) -> Any:
    """A Python number or a symbolic one, from those or from a tensor or NumPy scalar."""
    return number.item() if isinstance(number, (Tensor, np.generic)) else number


def _emit(op_type: str, inputs: Sequence[ir.Value | None], attributes: Mapping[str, Any]) -> Sequence[ir.Value]:
    outputs = getattr(OPSET, op_type)(*inputs, **attributes)
    return outputs if isinstance(outputs, Sequence) else [outputs]


_GRAPH = Graph(_emit)


def _number(argument: Any) -> Term:
    if not isinstance(argument, ir.Value):
        return _GRAPH.constant(argument)
    term: Term = argument.meta.get("anysize.double", _GRAPH.wrap(argument))
    return term.cast(DOUBLE) if term.dtype.is_floating_point() else term


def _translate_operation(operation: Writer) -> Callable[..., ir.Value]:
    def translate(a: Any, b: Any = None, c: Any = None) -> ir.Value:
        result = operation(*(_number(argument) for argument in (a, b, c) if argument is not None))
        if result.dtype != DOUBLE:
            return result.op("Identity").value  # PyTorch renames what it is given, which may be an operand
        # PyTorch's operators expect a float32. Further arithmetic looks behind it.
        narrow = result.cast(FLOAT).value
        narrow.meta["anysize.double"] = result
        return narrow

    return translate


def _translate_choice(condition: Any, a: Any, b: Any) -> ir.Value:
    return _number(a).where(_number(condition), _number(b)).value


def _translate_type_as(self: Any, other: Any) -> ir.Value:
    """PyTorch's own returns a tensor of the right type as it is, and then renames it, even if it is a weight."""
    return _GRAPH.wrap(self).cast(other.dtype).op("Identity").value


@contextmanager
def lowering(decisions: Decisions) -> Iterator[dict[Any, Any]]:
    """The block in which one module is traced and translated. Gives the translations to add to PyTorch's."""
    writers: list[Writer] = []

    def translate(writer: int, tensors: Any, numbers: Any, shape: Any, dtype: int) -> ir.Value:
        terms = map(_GRAPH.wrap, tensors)
        return writers[writer](*terms, *map(_number, numbers)).cast(ir.DataType(dtype)).op("Identity").value

    writers_token, decisions_token = _writers.set(writers), _decisions.set(decisions)
    try:
        table = {target: _translate_operation(operation) for target, operation in OPERATIONS.items()}
        yield table | {
            torch.ops.anysize.lowered.default: translate,
            torch.ops.anysize.choose.default: _translate_choice,
            torch.ops.aten.type_as.default: _translate_type_as,
        }
    finally:
        _writers.reset(writers_token)
        _decisions.reset(decisions_token)
