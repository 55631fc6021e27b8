"""Reduces one of PyTorch's errors to its cause, the user's line, and a way on."""

import re
import traceback

from torch.fx import Node

from ._errors import ExportError, Source, failure, innermost_source, source_in
from ._internals import depends_on_data

LEAVE_TO_PYTORCH = 'or use torch.compile(module, backend="anysize"), which leaves that part to PyTorch.'


def _causes(error: BaseException) -> list[BaseException]:
    """The error and those that it wraps, down to the first cause or to one of ours."""
    chain = [error]
    while chain[-1].__cause__ is not None and not isinstance(chain[-1], ExportError):
        chain.append(chain[-1].__cause__)
    return chain


def _source_of(error: BaseException) -> Source | None:
    """The line that was running or, once the trace is over, the line of the node that PyTorch was working on."""
    frames = list(traceback.walk_tb(error.__traceback__))[::-1]
    nodes = (value for frame, _ in frames for value in frame.f_locals.values() if isinstance(value, Node))
    recorded = (source_in(node.stack_trace or "") for node in nodes)
    return innermost_source(frames) or source_in(str(error)) or next(filter(None, recorded), None)


def _diagnosis(error: BaseException) -> tuple[str, str]:
    text = str(error).strip()
    if depends_on_data(error):
        return "a branch or a loop depends on the values in a tensor", "Write it with torch.where or torch.cond"
    if "unhashable type" in text and "Sym" in text:
        return "a size is used as a key of a dict or a set", "Compute the entry without the cache"
    if "numpy" in text and "tensor subclasses" in text:
        return "a tensor's values are handed to NumPy", "Write that step with PyTorch's operators"
    if missing := re.match(r"No ONNX function found for <\w+\(op='([\w.]+)'", text):
        return f"the operator {missing[1]} has no ONNX form", "Write it with other operators"
    return text.partition("\n")[0] or type(error).__name__, "Write that step another way"


def explained(error: BaseException) -> ExportError:
    causes = _causes(error)
    reason, remedy = _diagnosis(causes[-1])
    source = next(filter(None, map(_source_of, reversed(causes))), None)
    return failure(f"the module cannot be exported: {reason}", source, f"{remedy}, {LEAVE_TO_PYTORCH}")


def failure_on_example(error: BaseException) -> ExportError:
    frames = list(traceback.walk_tb(error.__traceback__))[::-1]
    return failure(
        f"the module fails on example_inputs: {type(error).__name__}: {error}",
        innermost_source(frames),
        "Give the arguments of a call that works, as a tuple: ([picture],) for a module that takes a list.",
    )
