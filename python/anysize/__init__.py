"""Compiles a vision model once and runs it at any input size.

>>> engine = anysize.load("model.onnx")
>>> outputs = engine.run({"input": image})
"""

import importlib
from types import ModuleType

from anysize._core import Error, ModelError, ShapeError, __version__, usable_gpus
from anysize._diagnose import CheckReport, Edit, Finding, Unfrozen, check, unfreeze
from anysize._engine import Engine, TensorInfo, load
from anysize._pictures import Placement, read_picture
from anysize._session import (
    ExecutionMode,
    GraphOptimizationLevel,
    InferenceSession,
    RunOptions,
    SessionOptions,
    disable_telemetry_events,
    get_all_providers,
    get_available_providers,
    get_device,
    set_default_logger_severity,
)

__all__ = [
    "CheckReport",
    "Edit",
    "Engine",
    "Error",
    "ExecutionMode",
    "Finding",
    "GraphOptimizationLevel",
    "InferenceSession",
    "ModelError",
    "Placement",
    "RunOptions",
    "SessionOptions",
    "ShapeError",
    "TensorInfo",
    "Unfrozen",
    "__version__",
    "check",
    "disable_telemetry_events",
    "get_all_providers",
    "get_available_providers",
    "get_device",
    "load",
    "read_picture",
    "set_default_logger_severity",
    "unfreeze",
    "usable_gpus",
]

# These import ONNX, Ray and PyTorch, which nothing else needs.
_IMPORTED_ON_FIRST_USE = ("backend", "ray", "torch")


def __getattr__(name: str) -> ModuleType:
    if name in _IMPORTED_ON_FIRST_USE:
        return importlib.import_module(f"{__name__}.{name}")
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
