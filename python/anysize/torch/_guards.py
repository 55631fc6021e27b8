"""A condition on the input sizes under which a trace is right: how to test it, and how to say it."""

import math
import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property
from types import CodeType

import sympy
import torch

from ._axes import Axis, Sizes
from ._errors import Source
from ._internals import as_code, as_prose

_LONGEST_TEXT = 200


@dataclass(frozen=True)
class Guard:
    condition: sympy.Basic
    axes: Mapping[sympy.Symbol, Axis]
    definitions: Mapping[sympy.Symbol, sympy.Basic]  # its other symbols, each in terms of those before it
    source: Source | None
    is_branch: bool  # the user's own code took the decision
    is_requirement: bool  # the module, too, fails where it does not hold

    def __str__(self) -> str:
        names = {str(symbol): axis.name for symbol, axis in self.axes.items()}
        if len(set(names.values())) < len(names):
            names = {str(symbol): f"{axis.name} of '{axis.input_name}'" for symbol, axis in self.axes.items()}
        everything = ", ".join(names.values())

        def spell(expression: sympy.Basic) -> str:
            return re.sub(r"\w+", lambda word: names.get(word[0], word[0]), as_prose(expression))

        for symbol, formula in self.definitions.items():
            text = spell(formula)
            names[str(symbol)] = f"({text})" if len(text) < _LONGEST_TEXT else f"a_length({everything})"
        return spell(self.condition)

    @cached_property
    def _code(self) -> CodeType:
        steps = [*self.definitions.items(), ("holds", self.condition)]
        return compile("\n".join(f"{name} = {as_code(value)}" for name, value in steps), "<guard>", "exec")

    def holds(self, sizes: Sizes) -> bool:
        """Whether it holds at these sizes. An axis that is left out is as in the example."""
        values = {str(symbol): sizes.get(axis, axis.length) for symbol, axis in self.axes.items()}
        try:
            exec(self._code, {"math": math, "torch": torch}, values)
        except (ArithmeticError, ValueError):
            return False
        return bool(values["holds"])

    @cached_property
    def counterexample(self) -> Sizes | None:
        """Sizes near the example's at which it fails, if some are found."""
        return next((sizes for sizes in _neighbours(list(self.axes.values())) if not self.holds(sizes)), None)


def _neighbours(axes: list[Axis]) -> Iterator[Sizes]:
    """Ever more distant sizes, moving each axis alone and all together, but not down to a few pixels."""
    groups = [[axis] for axis in axes] + [[axis for axis in axes if axis.order is not None]]
    for distance in [*range(1, 256), *range(256, 8192, 31)]:
        for group in groups:
            for step in (distance, -distance):
                if all(axis.length + step >= (1 if axis.order is None else min(axis.length, 16)) for axis in group):
                    yield {axis: axis.length + step for axis in group}
