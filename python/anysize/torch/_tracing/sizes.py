"""Numbers and conditions that may be plain or symbolic."""

from collections.abc import Iterable
from typing import Any

import torch
from torch import SymBool, SymFloat, SymInt

PLAIN_TYPES: dict[type, type] = {SymInt: int, SymFloat: float, SymBool: bool}
Condition = bool | SymBool


def is_symbolic(value: object) -> bool:
    return type(value) in PLAIN_TYPES


def plain_type(value: object) -> type:
    return PLAIN_TYPES.get(type(value), type(value))


def negation(condition: Condition) -> Any:
    return torch.sym_not(condition)


def conjunction(conditions: Iterable[Condition]) -> Any:
    """Like `all`, but it decides nothing that is symbolic."""
    result: Any = True
    for condition in conditions:
        if condition is False:
            return False
        if condition is not True:
            result = condition if result is True else result & condition
    return result


def disjunction(conditions: Iterable[Condition]) -> Any:
    return negation(conjunction(map(negation, conditions)))
