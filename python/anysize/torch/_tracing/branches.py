"""Keeps both ways of the branches on sizes that allow it, so that they leave no guard.

Rewritten functions call `branch` before such a branch, and `join` on what they return.
"""

import builtins
from collections import ChainMap
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from dataclasses import dataclass
from types import FrameType
from typing import Any

import torch
from torch import SymBool

from .._internals import calling_frame, example_of
from .decisions import Decisions
from .history import History
from .merging import Merger, Unmergeable
from .rewriting import BRANCH, JOIN, SITES, Kind, Site
from .speculation import Speculation

_BUILTINS = dict(vars(builtins))  # while it traces, PyTorch has a `min` and a `max` of its own there


class Retrace(Exception):
    """The trace went a way that the example does not go, and could not merge it with the example's."""


@dataclass(frozen=True)
class _Fork:
    """An early return that has been put off, until the rest of its function has run."""

    site: Site
    frame: FrameType
    line: int
    condition: SymBool
    value: Any


class Branches:
    """The branches of the traces of one module."""

    def __init__(self) -> None:
        self._decided: set[Site] = set()  # those that an earlier trace could not merge
        self._merged: set[Site] = set()
        self._forks: list[_Fork] = []

    def give_up_some(self) -> bool:
        """After a trace has failed, makes the next decide the branches that may be to blame. False if none are."""
        forced = {fork.site for fork in self._forks if example_of(fork.condition)}
        suspects = forced or (set(SITES) if self._merged else set())
        is_news = not suspects <= self._decided
        self._decided |= suspects
        return is_news

    @contextmanager
    def merging(self, decisions: Decisions, history: History) -> Iterator[None]:
        """The block in which the module runs."""
        self._decisions, self._merger = decisions, Merger(history)
        self._merged, self._forks = set(), []
        token = _current.set(self)
        try:
            yield
        finally:
            _current.reset(token)
        for fork in self._forks:  # their functions raised an error, or returned nothing
            self._decide(fork)
        if self._merger.has_lost_a_write():
            raise Retrace

    def branch(self, site: Site, frame: FrameType) -> list[Any] | None:
        outer = [
            {name: value for name, value in scope.items() if name not in site.local_names}
            for scope in (frame.f_globals, _BUILTINS)
        ]
        speculation = Speculation(ChainMap(dict(frame.f_locals), *outer), self._merger, site.last_reads)
        condition: Any = None
        # A way that the example does not take may fail for the example, with any error.
        with suppress(Exception), self._decisions.tentatively():
            if site.kind is not Kind.ASSIGNMENTS or hasattr(site.node, "test"):
                condition = speculation.test(site.node if site.kind is Kind.TEST else site.node.test)
                if not self._decisions.is_open(condition):
                    raise Unmergeable
            if site.kind is Kind.TEST:
                return [condition]
            if site in self._decided and condition is not None:
                raise Unmergeable
            return [self._merge(site, frame, condition, speculation)]
        return [condition] if site.kind is Kind.EARLY_RETURN and self._decisions.is_open(condition) else None

    def _merge(self, site: Site, frame: FrameType, condition: SymBool, speculation: Speculation) -> Any:
        if site.kind is Kind.EARLY_RETURN:
            value = speculation.value(site.node.body[0].value)
            self._forks.append(_Fork(site, frame, frame.f_lineno, condition, value))
            return False
        if site.kind is Kind.CHOICE:
            result = speculation.value(site.node)
        else:
            speculation.run([site.node])
            speculation.commit()
            result = speculation.assigned
        if condition is not None:
            self._merged.add(site)
        return result

    def join(self, value: Any, frame: FrameType) -> Any:
        for fork in reversed([fork for fork in self._forks if fork.frame is frame]):
            try:
                value = self._merger.merge(fork.condition, fork.value, value)
                self._merged.add(fork.site)
            except Unmergeable:
                self._decide(fork)
            self._forks = [other for other in self._forks if other is not fork]
        return value

    def _decide(self, fork: _Fork) -> None:
        if example_of(fork.condition):
            raise Retrace
        self._decisions.add_branch(fork.condition, fork.frame.f_code.co_filename, fork.line)


_current: ContextVar[Branches | None] = ContextVar("branches", default=None)


def _branch(number: int) -> list[Any] | None:
    branches = None if torch.compiler.is_dynamo_compiling() else _current.get()
    return branches.branch(SITES[number], calling_frame()) if branches else None


def _join(value: Any) -> Any:
    branches = None if torch.compiler.is_dynamo_compiling() else _current.get()
    return branches.join(value, calling_frame()) if branches else value


HELPERS = {BRANCH: _branch, JOIN: _join}
