"""What an export raises and warns, and the source lines that its messages point to."""

import linecache
import os
import re
import sysconfig
from collections.abc import Iterable
from functools import cache
from types import FrameType
from typing import NamedTuple

import numpy
import onnx_ir
import onnxscript
import sympy
import torch

from anysize import ModelError


class ExportError(ModelError):
    """The module cannot be exported, or its export disagrees with it. No file is written."""


class GuardWarning(UserWarning):
    """The export is right at some sizes only, and refuses the others."""


class FallbackWarning(UserWarning):
    """Part of a model that was given to `torch.compile` runs in PyTorch, and not on anysize."""


class Source(NamedTuple):
    """A line of the user's code."""

    file: str
    line: int

    @property
    def code(self) -> str:
        return linecache.getline(self.file, self.line).strip()

    def __str__(self) -> str:
        return f"{self.file}:{self.line}: {self.code}"

    def as_traceback(self) -> str:
        """The form in which tools look for a node's origin in its doc string."""
        return f'File "{self.file}", line {self.line}\n    {self.code}'


def failure(fault: str, source: Source | None, remedy: str) -> ExportError:
    return ExportError(fault + (f"\n  at {source}" if source else "") + f"\n  {remedy}")


_LIBRARIES = tuple(
    os.path.dirname(file) + os.sep
    for file in (__file__, *(str(m.__file__) for m in (torch, numpy, sympy, onnx_ir, onnxscript)))
)
_STANDARD_LIBRARY = sysconfig.get_path("stdlib") + os.sep
_TRACING = os.path.join(os.path.dirname(__file__), "_tracing", "trace.py")  # what calls this is no part of the model


@cache
def is_users(file: str) -> bool:
    """Whether a file holds model code, which may be a library's, and not the machinery that runs it."""
    if file.startswith((*_LIBRARIES, "<frozen ", "<eval_with_key>")):
        return False
    return not file.startswith(_STANDARD_LIBRARY) or "-packages" in file


def innermost_source(frames: Iterable[tuple[FrameType, int]]) -> Source | None:
    """The first line of the user's in a stack that is listed from the inside out, up to where the trace began."""
    for frame, line in frames:
        file = frame.f_code.co_filename
        if file == _TRACING:
            break
        if is_users(file) and (file != "<string>" or frame.f_globals.get("__name__") == "__main__"):
            return Source(file, line)
    return None


def source_in(stack_trace: str) -> Source | None:
    """The last line of the user's in a printed traceback."""
    lines = re.findall(r'File "([^<].*)", line (\d+)', stack_trace.rpartition(_TRACING)[2])
    return next((Source(file, int(line)) for file, line in reversed(lines) if is_users(file)), None)
