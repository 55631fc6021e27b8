"""Keeps sizes symbolic through `int()`, `float()`, `math.sqrt()` and the other calls that would freeze them.

A traced size is a `torch.SymInt`, and Python insists that `int(size)` return a true int. Rebinding the name `int`
would get round that, but would break `type(n) is int` and `dtype=int`. So, while the trace runs, the functions that
the module runs get a copy of their code in which only the *calls* go to a stand-in.
"""

import builtins
import functools
import gc
import itertools
import linecache
import math
import sys
from collections.abc import Callable, Iterator, Mapping, Set
from contextlib import ExitStack, contextmanager
from types import CodeType, FrameType, FunctionType, ModuleType
from typing import Any
from unittest import mock

import numpy
import torch
from torch import Tensor

from .._errors import is_users
from .._internals import calling_frame, is_cached_function, redirected, running_code
from .._threads import by_thread
from .rewriting import with_branch_calls
from .sizes import is_symbolic, plain_type


def _for_sizes(plain: Callable[..., Any], symbolic: Callable[..., Any]) -> Callable[..., Any]:
    """A function that is `symbolic` when it is given a size, and `plain` otherwise."""
    return lambda *args, **kwargs: (symbolic if any(map(is_symbolic, args)) and not kwargs else plain)(*args, **kwargs)


def _converter(plain: type, symbolic: Callable[[Any], Any]) -> Callable[..., Any]:
    convert = _for_sizes(plain, symbolic)
    return lambda *args, **kwargs: convert(*[a.item() if isinstance(a, Tensor) else a for a in args], **kwargs)


def _extremum(name: str, symbolic: Callable[[Any, Any], Any]) -> Callable[..., Any]:
    def extremum(*args: Any, **kwargs: Any) -> Any:
        items = list(args[0] if len(args) == 1 else args)
        if not kwargs and any(map(is_symbolic, items)) and not any(isinstance(item, Tensor) for item in items):
            return functools.reduce(symbolic, items)
        return getattr(builtins, name)(items, **kwargs)  # looked up late: PyTorch puts in its own, for tensors

    return extremum


def _sorted(values: Any, **options: Any) -> list[Any]:
    items = list(values)
    if "key" in options or not any(map(is_symbolic, items)):
        return sorted(items, **options)
    for i, j in itertools.combinations(range(len(items)), 2):
        items[i], items[j] = torch.sym_min(items[i], items[j]), torch.sym_max(items[i], items[j])
    return items[::-1] if options.get("reverse") else items


def _isinstance(value: object, kinds: Any) -> bool:
    return isinstance(value, kinds) or (is_symbolic(value) and issubclass(plain_type(value), kinds))


def _len(value: Any) -> Any:
    return value.shape[0] if isinstance(value, Tensor) and value.ndim else len(value)


_STAND_INS: dict[Any, Callable[..., Any]] = {
    int: _converter(int, torch.sym_int),
    float: _converter(float, torch.sym_float),
    max: _extremum("max", torch.sym_max),
    min: _extremum("min", torch.sym_min),
    sorted: _sorted,
    len: _len,
    isinstance: _isinstance,
    type: _for_sizes(type, plain_type),
    map: lambda function, *args, **kwargs: map(stand_in_for(function) or function, *args, **kwargs),
    divmod: _for_sizes(divmod, lambda a, b: (a // b, a % b)),
    math.sqrt: _for_sizes(math.sqrt, torch.sym_sqrt),
    math.hypot: _for_sizes(math.hypot, lambda *sides: torch.sym_sqrt(sum(side * side for side in sides))),
    numpy.sqrt: _for_sizes(numpy.sqrt, torch.sym_sqrt),
    numpy.floor: _for_sizes(numpy.floor, lambda size: torch.sym_float(math.floor(size))),
    numpy.ceil: _for_sizes(numpy.ceil, lambda size: torch.sym_float(math.ceil(size))),
    numpy.round: _for_sizes(numpy.round, lambda size, digits=0: round(size, digits)),
    numpy.maximum: _for_sizes(numpy.maximum, torch.sym_max),
    numpy.minimum: _for_sizes(numpy.minimum, torch.sym_min),
}


class _Library:
    """`math` or `numpy`, with stand-ins for some of its functions."""

    def __init__(self, library: ModuleType) -> None:
        self._library = library

    def __getattr__(self, name: str) -> Any:
        value = getattr(self._library, name)
        return stand_in_for(value) or value


def _uncached(cached: Any) -> Callable[..., Any]:
    function = by_thread(cached.__wrapped__, cached)
    return lambda *args, **kwargs: (cached if torch.compiler.is_dynamo_compiling() else function())(*args, **kwargs)


def stand_in_for(callee: object) -> Any:
    if callee is math or callee is numpy:
        return _Library(callee)
    if is_cached_function(callee):  # a cache can neither hash a size nor keep a fake tensor
        return _uncached(callee)
    return next((stand_in for plain, stand_in in _STAND_INS.items() if plain is callee), None)


def _global_stand_in(scope: Mapping[str, Any], name: str, is_call: bool) -> Any:
    callee = scope.get(name, getattr(builtins, name, None))
    return stand_in_for(callee) if is_call or isinstance(callee, ModuleType) else None


def _tracing_test() -> Callable[[], bool]:
    """Says yes to `if not torch.jit.is_tracing() and ...`, the way that libraries mark a short cut for one size."""
    original: Callable[[], bool] = torch.jit.is_tracing  # type: ignore[attr-defined]
    is_here = by_thread(True, False)

    def is_tracing() -> bool:
        if torch.compiler.is_dynamo_compiling() or not is_here():
            return bool(original())
        caller = calling_frame()
        line = linecache.getline(caller.f_code.co_filename, caller.f_lineno)
        return is_users(caller.f_code.co_filename) and "not torch.jit.is_tracing() and " in line

    return is_tracing


@contextmanager
def noting_code(seen: set[CodeType]) -> Iterator[None]:
    """Adds to `seen` the user's code that runs in this block."""

    def note(frame: FrameType, event: str, argument: object) -> None:
        if is_users(frame.f_code.co_filename):
            seen.add(frame.f_code)

    previous = sys.gettrace()
    sys.settrace(note)
    try:
        yield
    finally:
        sys.settrace(previous)


@contextmanager
def symbolic_habits(codes: Set[CodeType], helpers: Mapping[str, Any]) -> Iterator[None]:
    """Redirects the calls in the functions that have these codes. Other threads see no change in what they do."""
    functions = [f for f in gc.get_referrers(*codes) if isinstance(f, FunctionType) and f.__code__ in codes]
    rewritten: dict[CodeType, CodeType] = {}
    for file in {code.co_filename for code in codes}:
        rewritten |= with_branch_calls(file, frozenset(code for code in codes if code.co_filename == file))
    with ExitStack() as restore:
        restore.enter_context(mock.patch("torch.jit.is_tracing", _tracing_test()))
        for function in functions:
            code = rewritten.get(function.__code__, function.__code__)
            code = redirected(code, functools.partial(_global_stand_in, function.__globals__), helpers)
            restore.enter_context(running_code(function, code))
        yield
