"""Changes to the whole process that only the thread which makes them can see."""

import inspect
import io
import logging
import sys
import threading
import warnings
from collections.abc import Callable, Iterator, MutableMapping
from contextlib import AbstractContextManager, ExitStack, contextmanager, suppress
from typing import Any, TypeVar
from unittest import mock

import torch

from ._internals import WEIGHT_TABLES

T = TypeVar("T")


def by_thread(here: T, elsewhere: T) -> Callable[[], T]:
    """A function that gives `here` to the thread that made it, and `elsewhere` to the others."""
    thread = threading.get_ident()
    return lambda: here if threading.get_ident() == thread else elsewhere


def patched_here(owner: object, name: str, replacement: Callable[..., Any]) -> AbstractContextManager[Any]:
    function = by_thread(replacement, getattr(owner, name))

    def call(*args: Any, **kwargs: Any) -> Any:
        return function()(*args, **kwargs)

    is_bound = inspect.ismethod(getattr(owner, name))  # a class method, which must not be given an instance as well
    return mock.patch.object(owner, name, staticmethod(call) if is_bound else call)


class _Stream:
    def __init__(self, stream: Callable[[], Any]) -> None:
        self._stream = stream

    def __getattr__(self, name: str) -> Any:
        return getattr(self._stream(), name)


@contextmanager
def quietly() -> Iterator[None]:
    """Hides what PyTorch logs, warns and prints about its own workings, such as the whole of a trace that fails."""
    is_here = by_thread(True, False)

    class OfThisThread(type):
        def __subclasscheck__(cls, category: type) -> bool:
            return is_here()

    hidden, shown = io.StringIO(), sys.stderr
    stream = _Stream(lambda: hidden if is_here() else shown)

    class AnyWarning(Warning, metaclass=OfThisThread):
        pass

    handle = logging.Logger.handle

    def handle_debugging(logger: logging.Logger, record: logging.LogRecord) -> None:
        """Until one such record gets through, PyTorch prints every graph for a log that nobody has asked for."""
        if record.levelno <= logging.DEBUG:
            handle(logger, record)

    warnings.simplefilter("ignore", AnyWarning)
    ignoring = warnings.filters[0]
    try:
        with patched_here(logging.Logger, "handle", handle_debugging), mock.patch("sys.stderr", stream):
            yield
    finally:
        is_here = by_thread(False, False)  # for those who have kept the filter or the stream
        with suppress(ValueError):
            warnings.filters.remove(ignoring)  # type: ignore[attr-defined]


class _Table(MutableMapping[str, Any]):
    """A dict of which one thread has a copy to itself."""

    def __init__(self, shared: dict[str, Any]) -> None:
        self._entries = by_thread(dict(shared), shared)

    def __getitem__(self, key: str) -> Any:
        return self._entries()[key]

    def __setitem__(self, key: str, value: Any) -> None:
        self._entries()[key] = value

    def __delitem__(self, key: str) -> None:
        del self._entries()[key]

    def __iter__(self) -> Iterator[str]:
        return iter(self._entries())

    def __len__(self) -> int:
        return len(self._entries())

    def copy(self) -> dict[str, Any]:
        return dict(self)


@contextmanager
def own_weight_tables(module: torch.nn.Module) -> Iterator[None]:
    """A trace swaps the weights for fake tensors. Threads that run the module meanwhile must not meet those."""
    with ExitStack() as restore:
        for state in map(vars, module.modules()):
            for name in WEIGHT_TABLES:
                if isinstance(state[name], dict):
                    restore.callback(state.__setitem__, name, state[name])
                    state[name] = _Table(state[name])
        yield
