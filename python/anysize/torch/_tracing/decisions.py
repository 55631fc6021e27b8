"""Takes over the decisions on sizes in a trace, since the trace is right only where they go the same way.

Every decision, the user's and PyTorch's own, passes through one method of the trace's `ShapeEnv`. Here each is
answered from the example and hidden from the `ShapeEnv`, which so never concludes that a size is a constant or equal
to another. The user's decisions become guards. PyTorch's do too, except for the great many that are about strides,
which ONNX does not have, or that merely pass up a short cut.
"""

import traceback
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from types import FrameType
from typing import Any

import sympy
from torch import SymBool, SymInt
from torch.fx.traceback import get_current_meta

from .._axes import Axis
from .._errors import Source, innermost_source, source_in
from .._guards import Guard
from .._internals import (
    IMMATERIAL,
    SLICING,
    FloorDiv,
    Max,
    Symbols,
    Where,
    always_holds,
    askers_of,
    example_of,
    formula_of,
)

_PLAIN = (sympy.Add, sympy.Mul, FloorDiv)


def _negated(condition: sympy.Basic, negate: bool) -> sympy.Basic:
    """The condition or its opposite, with every `not` pushed inwards."""
    if isinstance(condition, sympy.Not):
        return _negated(condition.args[0], not negate)
    if isinstance(condition, (sympy.And, sympy.Or)):
        combine = sympy.Or if isinstance(condition, sympy.And) == negate else sympy.And
        return combine(*(_negated(part, negate) for part in condition.args))
    return sympy.Not(condition) if negate else condition


def _is_general_case(condition: sympy.Basic) -> bool:
    """Whether it says only that two sizes differ, or that one is above 0 or 1."""
    if isinstance(condition, (sympy.And, sympy.Or)):
        return (all if isinstance(condition, sympy.And) else any)(map(_is_general_case, condition.args))
    if isinstance(condition, (sympy.Ge, sympy.Le)):
        return condition.lts in (-1, 0, 1, 2)
    if isinstance(condition, (sympy.Gt, sympy.Lt)):
        # As with two strides, the larger side may be the smaller one times some lengths.
        return condition.lts in (-1, 0, 1) or sympy.denom(condition.gts / condition.lts) == 1
    return isinstance(condition, sympy.Ne)


def _matters(condition: sympy.Basic, askers: str, is_requirement: bool) -> bool:
    """Whether a decision inside one of PyTorch's operators can change a shape, or the nodes that it becomes."""
    if SLICING.search(askers) or askers.startswith("_assert"):
        return True
    compares_strides = any(1 in stride.args for stride in condition.atoms(Max))  # a dense one has max(1, length)
    if _is_general_case(condition) or (compares_strides and not is_requirement):
        return False
    # After requiring two lengths to be equal, PyTorch takes either for the result's.
    return not is_requirement or bool(condition.has(sympy.Eq))


class Misfit(Exception):
    """The trace, which is made at other sizes than the example's, has gone a way that the example does not go."""


class Decisions:
    """The decisions of one trace."""

    def __init__(self) -> None:
        self.in_forward = False
        self._axes: dict[sympy.Symbol, Axis] = {}
        self._definitions: dict[sympy.Symbol, sympy.Basic] = {}
        self._guards: dict[sympy.Basic, Guard] = {}
        self._symbols: Symbols | None = None

    def take_over(self, lengths: Mapping[Axis, Any]) -> None:
        """Starts, given the traced length of each free axis."""
        for axis, length in lengths.items():
            self._axes[formula_of(length)] = axis
            self._symbols = Symbols.of(length)
        if self._symbols is not None:
            self._symbols.intercept(self._hear)

    def is_open(self, condition: object) -> bool:
        """Whether this is a condition that the input sizes alone decide."""
        return isinstance(condition, SymBool) and self._follows_from_inputs(formula_of(condition))

    @contextmanager
    def tentatively(self) -> Iterator[None]:
        """Forgets the decisions of a block that raises an error."""
        count = len(self._guards)
        try:
            yield
        except Exception:
            while len(self._guards) > count:
                self._guards.popitem()
            raise

    def _follows_from_inputs(self, expression: sympy.Basic) -> bool:
        symbols = expression.free_symbols
        return bool(symbols) and all(symbol in self._axes or symbol in self._definitions for symbol in symbols)

    def abbreviated(self, length: Any) -> Any:
        """A new symbol for a length with an intricate formula.

        A pad computed from a length mentions that length several times. Layer upon layer, the formulas would grow
        exponentially, and SymPy would take hours over them.
        """
        if not isinstance(length, SymInt) or not self._follows_from_inputs(formula := formula_of(length)):
            return length
        if all(part.is_Atom or isinstance(part, _PLAIN) for part in sympy.preorder_traversal(formula)):
            return length
        return self._define(formula, example_of(length), is_positive=True)

    def choice(self, condition: SymBool, a: Any, b: Any) -> Any:
        """A new symbol for `a if condition else b`."""
        formula = Where(*map(formula_of, (condition, a, b)))
        if not formula.free_symbols or not self._follows_from_inputs(formula):
            raise ValueError("a choice must follow from the input sizes")
        is_positive = all(always_holds(formula_of(size) > 0) for size in (a, b))
        return self._define(formula, example_of(a if example_of(condition) else b), is_positive)

    def _define(self, formula: sympy.Basic, example: int, is_positive: bool) -> Any:
        assert self._symbols is not None
        symbol = next((symbol for symbol, known in self._definitions.items() if known == formula), None)
        if symbol is None:
            symbol = self._symbols.new(example, is_positive and example > 0)
            self._definitions[symbol] = formula
        return self._symbols.size(symbol, example)

    def add_branch(self, condition: SymBool, file: str, line: int) -> None:
        """Decides a branch of the user's that the trace has already left behind."""
        self._add(_negated(formula_of(condition), not example_of(condition)), Source(file, line), True, False)

    def _hear(self, question: sympy.Basic, answer: Any, frame: FrameType) -> bool:
        is_ours = self._follows_from_inputs(question)
        if is_ours:
            self._record(question, answer, frame)
        return is_ours

    def _record(self, question: sympy.Basic, answer: Any, frame: FrameType) -> None:
        askers, is_requirement = askers_of(frame)
        is_choice, about = isinstance(answer, bool), " ".join(askers)
        if is_choice and IMMATERIAL.search(about) and not SLICING.search(about):
            return
        condition = _negated(question, not answer) if is_choice else sympy.Eq(question, answer)
        if condition in self._guards or (is_choice and askers and not _matters(condition, about, is_requirement)):
            return
        source = innermost_source(traceback.walk_stack(frame)) if self.in_forward else None
        source = source or source_in(get_current_meta().get("stack_trace") or "")
        self._add(condition, source, not askers and not is_requirement, is_requirement)

    def _add(self, condition: sympy.Basic, source: Source | None, is_branch: bool, is_requirement: bool) -> None:
        needed = set(condition.free_symbols)
        for symbol, formula in reversed(self._definitions.items()):
            if symbol in needed:
                needed |= formula.free_symbols
        axes = {symbol: axis for symbol, axis in self._axes.items() if symbol in needed}
        definitions = {symbol: formula for symbol, formula in self._definitions.items() if symbol in needed}
        guard = self._guards[condition] = Guard(condition, axes, definitions, source, is_branch, is_requirement)
        if self.in_forward and (is_branch or isinstance(condition, sympy.Eq)) and not guard.holds({}):
            raise Misfit

    def guards(self) -> list[Guard]:
        """The guards so far, without those that rule nothing out."""
        for unheard in self._symbols.assumptions() if self._symbols else ():  # any that came by another way
            if unheard not in self._guards and self._follows_from_inputs(unheard):
                self._add(unheard, None, is_branch=False, is_requirement=False)
        return [
            guard
            for guard in self._guards.values()
            if (guard.counterexample is not None if guard.is_requirement else not always_holds(guard.condition))
        ]
