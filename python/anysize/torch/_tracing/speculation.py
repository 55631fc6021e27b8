"""Evaluates both ways of a branch on sizes, where that can have no effect on anything else.

It is an interpreter for the little Python that such branches are made of: assignments to names, arithmetic, and calls
of a few functions. It raises `Unmergeable` at anything else, before running it.
"""

import ast
import math
import operator
from collections import ChainMap
from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import Any

import numpy
import torch.nn.functional as F
from torch import SymBool, Tensor

from .._internals import always_holds, formula_of
from .habits import stand_in_for
from .lowering import choose
from .merging import Merger, Unmergeable, as_window
from .rewriting import Position, end_of
from .sizes import Condition, conjunction, disjunction, is_symbolic, negation, plain_type

_FUNCTIONS = [
    *(abs, bool, divmod, float, int, isinstance, len, list, max, min, round, tuple),
    *(math.ceil, math.floor, math.sqrt, numpy.ceil, numpy.floor, numpy.round, F.interpolate, F.pad),
]
_TENSOR_METHODS = {"contiguous", "dim", "numel", "size"}
_OPERATORS: dict[type, Callable[..., Any]] = {
    ast.Add: operator.add,
    ast.Sub: operator.sub,
    ast.Mult: operator.mul,
    ast.Div: operator.truediv,
    ast.FloorDiv: operator.floordiv,
    ast.Mod: operator.mod,
    ast.USub: operator.neg,
    ast.Lt: operator.lt,
    ast.LtE: operator.le,
    ast.Gt: operator.gt,
    ast.GtE: operator.ge,
    ast.Is: operator.is_,
    ast.IsNot: operator.is_not,
}


def _equal(a: Any, b: Any) -> Any:
    """Python would compare two shapes a length at a time, and decide on each."""
    for kind in tuple, list:
        if isinstance(a, kind) and isinstance(b, kind):
            return len(a) == len(b) and conjunction(map(_truth, map(_equal, a, b)))
    return a == b


def _truth(value: Any) -> Any:
    if isinstance(value, Tensor):
        raise Unmergeable
    if not is_symbolic(value):
        return bool(value)
    condition = value if isinstance(value, SymBool) else value != 0
    formula = formula_of(condition)
    return True if always_holds(formula) else False if always_holds(~formula) else condition


def _divisor(number: Any) -> Any:
    """Both ways are computed at run time, and the branch may be there to keep one of them from dividing by 0."""
    if not is_symbolic(number) or _truth(number > 0) is True:
        return number
    if plain_type(number) is not int:
        raise Unmergeable
    return choose(number != 0, number, 1)


def _operate(kind: ast.AST, *operands: Any) -> Any:
    if isinstance(kind, (ast.Eq, ast.NotEq)):
        return _equal(*operands) if isinstance(kind, ast.Eq) else negation(_truth(_equal(*operands)))
    if type(kind) not in _OPERATORS:
        raise Unmergeable
    if isinstance(kind, (ast.Div, ast.FloorDiv, ast.Mod)):
        operands = operands[0], _divisor(operands[1])
    return _OPERATORS[type(kind)](*operands)


class Speculation:
    def __init__(self, scope: ChainMap[str, Any], merger: Merger, last_reads: Mapping[str, Position]) -> None:
        """Assignments go to a map of their own in front of `scope`."""
        self._scope, self._merger, self._last_reads = scope.new_child(), merger, last_reads
        self.assigned = self._scope.maps[0]
        self._rebound: set[str] = set()
        self._edited: dict[str, list[Any]] = {}  # the lists whose items are assigned; `assigned` has their copies

    def commit(self) -> None:
        """Writes the edited lists."""
        if self._rebound & self._edited.keys() or len(set(map(id, self._edited.values()))) < len(self._edited):
            raise Unmergeable
        for name, items in self._edited.items():
            items[:] = self.assigned.pop(name)

    def test(self, node: ast.expr) -> Condition:
        match node:
            case ast.BoolOp(kind, operands):
                combine = conjunction if isinstance(kind, ast.And) else disjunction
                return combine(map(self.test, operands))  # type: ignore[no-any-return]
            case ast.UnaryOp(ast.Not(), operand):
                return negation(self.test(operand))  # type: ignore[no-any-return]
        return _truth(self.value(node))  # type: ignore[no-any-return]

    def value(self, node: ast.expr | None) -> Any:
        match node:
            case None:
                return None
            case ast.Constant(constant):
                return constant
            case ast.Name(name):
                return self._scope[name]
            case ast.Attribute(owner, name):
                return getattr(self.value(owner), name)
            case ast.Tuple(items):
                return tuple(self._values(items))
            case ast.List(items):
                return list(self._values(items))
            case ast.Slice(start, stop, step):
                return slice(*map(self.value, (start, stop, step)))
            case ast.Subscript(whole, index):
                return self._item(self.value(whole), self.value(index))
            case ast.UnaryOp(ast.Not()):
                return self.test(node)
            case ast.UnaryOp(kind, operand):
                return _operate(kind, self.value(operand))
            case ast.BinOp(left, kind, right):
                return _operate(kind, self.value(left), self.value(right))
            case ast.BoolOp(_, operands) if all(isinstance(operand, ast.Compare) for operand in operands):
                return self.test(node)
            case ast.Compare(first, kinds, others):
                values = list(self._values([first, *others]))
                return conjunction(map(_truth, map(_operate, kinds, values, values[1:])))
            case ast.IfExp(test, then, otherwise):
                if isinstance(condition := self.test(test), bool):
                    return self.value(then if condition else otherwise)
                return self._merger.merge(condition, self.value(then), self.value(otherwise))
            case ast.Call(function, args, keywords) if all(keyword.arg for keyword in keywords):
                callee = self._harmless(self.value(function))
                return callee(*self._values(args), **{str(k.arg): self.value(k.value) for k in keywords})
        raise Unmergeable

    def run(self, statements: Iterable[ast.stmt]) -> None:
        for statement in statements:
            match statement:
                case ast.Assign(targets, ast.IfExp(test, a, b)):
                    then, otherwise = (ast.copy_location(ast.Assign(targets, value), statement) for value in (a, b))
                    self._branch(test, [then], [otherwise], end_of(statement))
                case ast.Assign(targets, source):
                    value = self.value(source)
                    for target in targets:
                        self._assign(target, value)
                case ast.AugAssign(ast.Name(name), kind, source) if plain_type(self._scope[name]) in (int, float):
                    self.assigned[name] = _operate(kind, self._scope[name], self.value(source))
                case ast.If(test, then_statements, other_statements):
                    self._branch(test, then_statements, other_statements, end_of(statement))
                case ast.Pass():
                    pass
                case _:
                    raise Unmergeable

    def _branch(self, test: ast.expr, then: list[ast.stmt], otherwise: list[ast.stmt], end: Position) -> None:
        if isinstance(condition := self.test(test), bool):
            self.run(then if condition else otherwise)
            return
        ways = [Speculation(self._scope, self._merger, self._last_reads) for _ in range(2)]
        for way, statements in zip(ways, (then, otherwise), strict=True):
            way._rebound, way._edited = self._rebound, self._edited
            way.run(statements)
        merged = {}
        for name in {**ways[0].assigned, **ways[1].assigned}:
            # A name that one way leaves unbound cannot be read after that way.
            values = [way._scope[name] for way in ways if name in way._scope]
            is_needed = len(values) == 2 and (name in self._edited or self._last_reads.get(name, end) > end)
            merged[name] = self._merger.merge(condition, *values) if is_needed else values[0]
        self.assigned.update(merged)

    def _assign(self, target: ast.expr, value: Any) -> None:
        match target:
            case ast.Name(name):
                self.assigned[name] = value
                self._rebound.add(name)
            case ast.Subscript(ast.Name(name), index) if type(self._scope[name]) is list:
                self._edited.setdefault(name, self._scope[name])
                self.assigned[name] = list(self._scope[name])
                self.assigned[name][self.value(index)] = value
            case ast.Tuple(parts) | ast.List(parts) if isinstance(value, (tuple, list)):
                for part, item in zip(parts, value, strict=True):
                    self._assign(part, item)
            case _:
                raise Unmergeable

    def _values(self, nodes: Iterable[ast.expr]) -> Iterator[Any]:
        for node in nodes:
            if not isinstance(node, ast.Starred):
                yield self.value(node)
            elif isinstance(items := self.value(node.value), (tuple, list)):
                yield from items
            else:
                raise Unmergeable

    def _item(self, whole: Any, index: Any) -> Any:
        if not isinstance(whole, Tensor):
            return whole[index]
        window = as_window(index, whole.ndim)
        return whole[index] if window is None else self._merger.crop(whole, window)

    @staticmethod
    def _harmless(callee: Any) -> Callable[..., Any]:
        is_method = isinstance(getattr(callee, "__self__", None), Tensor) and callee.__name__ in _TENSOR_METHODS
        if not is_method and not any(callee is function for function in _FUNCTIONS):
            raise Unmergeable

        def call(*args: Any, **kwargs: Any) -> Any:
            uses_up_an_argument = any(isinstance(arg, Iterator) for arg in args) or "key" in kwargs
            if uses_up_an_argument or (callee is divmod and _truth(args[1] > 0) is not True):
                raise Unmergeable
            return (_truth if callee is bool else stand_in_for(callee) or callee)(*args, **kwargs)

        return call
