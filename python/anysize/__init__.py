"""Compiles a vision model once and runs it at any input size.

>>> engine = anysize.load("model.onnx")
>>> outputs = engine.run({"input": image})
"""

import importlib
from types import ModuleType

from anysize._compare import Difference, compare
from anysize._core import Error, ModelError, ShapeError, __version__, usable_gpus
from anysize._diagnose import CheckReport, Edit, Finding, Unfrozen, check, unfreeze
from anysize._engine import Engine, TensorInfo, load
from anysize._io_binding import IOBinding, OrtValue
from anysize._pictures import Placement, read_picture
from anysize._session import (
    InferenceSession,
    ModelMetadata,
    NodeArg,
    get_all_providers,
    get_available_providers,
    get_device,
)
from anysize._session_options import (
    ExecutionMode,
    ExecutionOrder,
    GraphOptimizationLevel,
    RunOptions,
    SessionOptions,
    disable_telemetry_events,
    enable_telemetry_events,
    preload_dlls,
    set_default_logger_severity,
    set_default_logger_verbosity,
    set_seed,
)

__all__ = [
    "CheckReport",
    "Difference",
    "Edit",
    "Engine",
    "Error",
    "ExecutionMode",
    "ExecutionOrder",
    "Finding",
    "GraphOptimizationLevel",
    "IOBinding",
    "InferenceSession",
    "ModelError",
    "ModelMetadata",
    "NodeArg",
    "OrtValue",
    "Placement",
    "RunOptions",
    "SessionOptions",
    "ShapeError",
    "TensorInfo",
    "Unfrozen",
    "__version__",
    "check",
    "compare",
    "disable_telemetry_events",
    "enable_telemetry_events",
    "get_all_providers",
    "get_available_providers",
    "get_device",
    "load",
    "preload_dlls",
    "read_picture",
    "set_default_logger_severity",
    "set_default_logger_verbosity",
    "set_seed",
    "unfreeze",
    "usable_gpus",
]

# Few programs need these, and three of them import ONNX, Ray and PyTorch.
_IMPORTED_ON_FIRST_USE = ("backend", "capi", "provider", "ray", "torch")


def __getattr__(name: str) -> ModuleType:
    if name in _IMPORTED_ON_FIRST_USE:
        return importlib.import_module(f"{__name__}.{name}")
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
