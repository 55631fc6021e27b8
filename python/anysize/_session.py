"""Stand-ins for the parts of onnxruntime that ordinary scripts use, so that `import anysize as ort` works."""

import enum
import warnings
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from anysize._arguments import Path
from anysize._arrays import Array
from anysize._engine import TensorInfo, load

_CPU = "CPUExecutionProvider"
_ONNX_TYPE_NAMES = {"float32": "float", "float64": "double"}


class GraphOptimizationLevel(enum.IntEnum):
    ORT_DISABLE_ALL = 0
    ORT_ENABLE_BASIC = 1
    ORT_ENABLE_EXTENDED = 2
    ORT_ENABLE_LAYOUT = 3
    ORT_ENABLE_ALL = 99


class ExecutionMode(enum.IntEnum):
    ORT_SEQUENTIAL = 0
    ORT_PARALLEL = 1


@dataclass
class SessionOptions:
    """Only `intra_op_num_threads` has an effect. The rest tune machinery that anysize does not have."""

    intra_op_num_threads: int = 0
    inter_op_num_threads: int = 0
    graph_optimization_level: GraphOptimizationLevel = GraphOptimizationLevel.ORT_ENABLE_ALL
    execution_mode: ExecutionMode = ExecutionMode.ORT_SEQUENTIAL
    enable_cpu_mem_arena: bool = True
    enable_mem_pattern: bool = True
    log_severity_level: int = -1

    def add_session_config_entry(self, key: str, value: str) -> None:
        """Has no effect."""


@dataclass(frozen=True)
class NodeArg:
    name: str
    type: str
    shape: list[int | str]


@dataclass(frozen=True)
class ModelMetadata:
    producer_name: str
    custom_metadata_map: dict[str, str]


class InferenceSession:
    """Takes the place of onnxruntime.InferenceSession. `engine` is the Engine behind it."""

    def __init__(
        self,
        path_or_bytes: Path | bytes,
        sess_options: SessionOptions | None = None,
        providers: Sequence[str | tuple[str, Mapping[str, Any]]] | None = None,
        provider_options: Sequence[Mapping[str, Any]] | None = None,
        **_: object,
    ) -> None:
        self._options = sess_options or SessionOptions()
        self.engine = load(path_or_bytes, threads=self._options.intra_op_num_threads)
        self.set_providers(providers, provider_options)

    def run(
        self, output_names: Sequence[str] | None, input_feed: Mapping[str, Any], run_options: object = None
    ) -> list[Array]:
        types = {each.name: each.dtype for each in self.engine.inputs}
        feed = {
            name: np.asarray(value, types.get(name)) if isinstance(value, list) else value
            for name, value in input_feed.items()
        }
        outputs = self.engine.run(feed, output_names or None)
        return [outputs[name] for name in output_names or outputs]

    def get_inputs(self) -> list[NodeArg]:
        return list(map(_node_arg, self.engine.inputs))

    def get_outputs(self) -> list[NodeArg]:
        return list(map(_node_arg, self.engine.outputs))

    def get_modelmeta(self) -> ModelMetadata:
        return ModelMetadata(self.engine.producer, self.engine.metadata)

    def get_session_options(self) -> SessionOptions:
        return self._options

    def get_providers(self) -> list[str]:
        return get_available_providers()

    def get_provider_options(self) -> dict[str, dict[str, str]]:
        return {name: {} for name in self.get_providers()}

    def set_providers(
        self,
        providers: Sequence[str | tuple[str, Mapping[str, Any]]] | None = None,
        provider_options: Sequence[Mapping[str, Any]] | None = None,
    ) -> None:
        """Like ONNX Runtime, warns of a provider that it lacks and goes on with the CPU."""
        for provider in [providers] if isinstance(providers, str) else providers or []:
            name = provider if isinstance(provider, str) else provider[0]
            if name != _CPU:
                warnings.warn(f"anysize has no {name}; the model runs on the CPU", stacklevel=2)


def get_available_providers() -> list[str]:
    return [_CPU]


def get_device() -> str:
    return "CPU"


def set_default_logger_severity(severity: int) -> None:
    """Has no effect: anysize keeps no log."""


def _node_arg(info: TensorInfo) -> NodeArg:
    return NodeArg(info.name, f"tensor({_ONNX_TYPE_NAMES.get(info.dtype.name, info.dtype.name)})", list(info.shape))
