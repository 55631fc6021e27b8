"""Writes ONNX nodes as Python arithmetic.

`(length + 1) // 2` on a `Term` emits the nodes for it, with Python's meaning: `//` and `%` round down, and
arithmetic that mixes integers and floats is done in double.
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, TypeAlias

import numpy as np
import onnx_ir as ir

BOOL, INT32, INT64 = ir.DataType.BOOL, ir.DataType.INT32, ir.DataType.INT64
FLOAT, DOUBLE = ir.DataType.FLOAT, ir.DataType.DOUBLE

Emitter = Callable[[str, Sequence[ir.Value | None], Mapping[str, Any]], Sequence[ir.Value]]
Operand: TypeAlias = "Term | float"


@dataclass(frozen=True)
class Graph:
    """Where nodes go."""

    emit: Emitter

    @staticmethod
    def on(tape: ir.tape.Tape) -> "Graph":
        """For nodes with one output each."""
        return Graph(lambda op_type, inputs, attributes: [tape.op(op_type, inputs, attributes)])

    def wrap(self, value: ir.Value | None, dtype: ir.DataType | None = None) -> "Term":
        """A term for a value that is already there."""
        assert value is not None
        return Term(self, value, dtype or value.dtype or ir.DataType.UNDEFINED)

    def constant(self, value: Any, dtype: ir.DataType | None = None) -> "Term":
        tensor = ir.tensor(np.asarray(value, dtype=None if dtype is None else dtype.numpy()))
        return Term(self, self.emit("Constant", [], {"value": tensor})[0], tensor.dtype)

    def term(self, value: Any, dtype: ir.DataType | None = None) -> "Term":
        """A term for a number, a list of them or another term."""
        if not isinstance(value, Term):
            return self.constant(value, dtype)
        return value if dtype is None else value.cast(dtype)

    def vector(self, items: Sequence[Operand], dtype: ir.DataType = INT64) -> "Term":
        if not any(isinstance(item, Term) for item in items):
            return self.constant(items, dtype)
        first, *rest = (self.term(item, dtype).op("Unsqueeze", [0]) for item in items)
        return first.op("Concat", *rest, axis=0)


@dataclass(frozen=True, eq=False)
class Term:
    """A tensor or a scalar in the graph being written."""

    graph: Graph
    value: ir.Value
    dtype: ir.DataType

    def results(self, op_type: str, *others: Any, **attributes: Any) -> Sequence[ir.Value]:
        """The outputs of a new node with this term as its first input."""
        inputs = [self.value, *(None if other is None else self.graph.term(other).value for other in others)]
        return self.graph.emit(op_type, inputs, attributes)

    def op(self, op_type: str, *others: Any, dtype: ir.DataType | None = None, **attributes: Any) -> "Term":
        """The first of those, which has this term's type unless `dtype` says otherwise."""
        return Term(self.graph, self.results(op_type, *others, **attributes)[0], dtype or self.dtype)

    def cast(self, dtype: ir.DataType) -> "Term":
        return self if dtype == self.dtype else self.op("Cast", dtype=dtype, to=int(dtype))

    def size(self, axis: int) -> "Term":
        return self.op("Shape", dtype=INT64).op("Gather", axis)

    def _promoted(self, other: Operand) -> tuple["Term", "Term"]:
        if isinstance(other, Term):
            dtype = max(self.dtype, other.dtype, key=lambda t: (t.is_floating_point(), t != BOOL, t.bitwidth))
        else:
            dtype = DOUBLE if isinstance(other, float) and not self.dtype.is_floating_point() else self.dtype
        return self.cast(dtype), self.graph.term(other, dtype)

    def _binary(self, op_type: str, other: Operand, dtype: ir.DataType | None = None) -> "Term":
        left, right = self._promoted(other)
        return left.op(op_type, right, dtype=dtype)

    def __add__(self, other: Operand) -> "Term":
        return self._binary("Add", other)

    def __sub__(self, other: Operand) -> "Term":
        return self._binary("Sub", other)

    def __mul__(self, other: Operand) -> "Term":
        return self._binary("Mul", other)

    def __truediv__(self, other: Operand) -> "Term":
        return (self if self.dtype.is_floating_point() else self.cast(DOUBLE))._binary("Div", other)

    def __floordiv__(self, other: Operand) -> "Term":
        left, right = self._promoted(other)
        if left.dtype.is_floating_point():
            return (left / right).op("Floor")
        return (left - left % right).op("Div", right)  # Div alone rounds towards zero

    def __mod__(self, other: Operand) -> "Term":
        left, right = self._promoted(other)
        return left - left // right * right if left.dtype.is_floating_point() else left.op("Mod", right)

    def __lt__(self, other: Operand) -> "Term":
        return self._binary("Less", other, BOOL)

    def __le__(self, other: Operand) -> "Term":
        return self._binary("LessOrEqual", other, BOOL)

    def __and__(self, other: Operand) -> "Term":
        return self._binary("And" if self.dtype == BOOL else "BitwiseAnd", other)

    def __or__(self, other: Operand) -> "Term":
        return self._binary("Or" if self.dtype == BOOL else "BitwiseOr", other)

    def __invert__(self) -> "Term":
        return self.op("Not")

    def __bool__(self) -> bool:
        raise TypeError("a term has no value until the model runs")

    def equals(self, other: Operand) -> "Term":
        return self._binary("Equal", other, BOOL)

    def min(self, other: Operand) -> "Term":
        return self._binary("Min", other)

    def max(self, other: Operand) -> "Term":
        return self._binary("Max", other)

    def where(self, condition: "Term", other: Operand) -> "Term":
        """This term where the condition holds, and `other` elsewhere."""
        chosen, otherwise = self._promoted(other)
        return condition.op("Where", chosen, otherwise, dtype=chosen.dtype)

    def whole(self, rounding: str) -> "Term":
        """The integer that Floor, Ceil or Round gives."""
        return self.op(rounding).cast(INT64) if self.dtype.is_floating_point() else self

    def range(self) -> "Term":
        """0, 1, ... up to this length."""
        return self.graph.constant(0).op("Range", self, 1)
