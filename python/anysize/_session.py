"""Stand-ins for the parts of onnxruntime that ordinary scripts use, so that `import anysize as ort` works."""

import enum
import warnings
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, TypeAlias

import numpy as np

from anysize._arguments import Model
from anysize._arrays import Array
from anysize._core import Error, usable_gpus
from anysize._engine import TensorInfo, load

_CPU = "CPUExecutionProvider"
_CUDA = "CUDAExecutionProvider"
_TENSORRT = "TensorrtExecutionProvider"
_ONNX_TYPE_NAMES = {"float32": "float", "float64": "double"}

_Settings: TypeAlias = Mapping[Any, Any]
_Providers: TypeAlias = Sequence[str | tuple[str, _Settings]]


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
    enable_mem_reuse: bool = True
    enable_profiling: bool = False
    optimized_model_filepath: str = ""
    use_deterministic_compute: bool = False
    log_severity_level: int = -1
    log_verbosity_level: int = 0
    logid: str = ""
    _entries: dict[str, str] = field(default_factory=dict, init=False, repr=False)

    def add_session_config_entry(self, key: str, value: str) -> None:
        self._entries[key] = value

    def get_session_config_entry(self, key: str) -> str:
        return self._entries[key]

    def add_free_dimension_override_by_name(self, name: str, length: int) -> None:
        """Has no effect: a size that is known early would make nothing faster."""

    add_free_dimension_override_by_denotation = add_free_dimension_override_by_name


@dataclass
class RunOptions:
    """With `terminate` set, no run starts. The rest have no effect."""

    terminate: bool = False
    log_severity_level: int = -1
    log_verbosity_level: int = 0
    logid: str = ""

    def add_run_config_entry(self, key: str, value: str) -> None:
        """Has no effect."""


@dataclass(frozen=True)
class NodeArg:
    name: str
    type: str
    shape: list[int | str]


@dataclass(frozen=True)
class ModelMetadata:
    producer_name: str
    graph_name: str
    domain: str
    description: str
    version: int
    custom_metadata_map: dict[str, str]


class InferenceSession:
    """Takes the place of onnxruntime.InferenceSession. `engine` is the Engine behind it."""

    def __init__(
        self,
        path_or_bytes: Model,
        sess_options: SessionOptions | None = None,
        providers: _Providers | None = None,
        provider_options: Sequence[_Settings] | None = None,
        **_: object,
    ) -> None:
        self._model = path_or_bytes
        self._options = sess_options or SessionOptions()
        if self._options.optimized_model_filepath:
            warnings.warn("anysize writes no optimised model; `session.engine.save` writes an engine", stacklevel=2)
        if self._options.enable_profiling:
            warnings.warn("anysize writes no profile; `anysize bench --per-op` times each node", stacklevel=2)
        self._load(_usable(providers, provider_options))

    def _load(self, providers: dict[str, _Settings]) -> None:
        name, settings = next(iter(providers.items()))
        device, precision = "cpu", None
        if name != _CPU:
            device = f"cuda:{settings.get('device_id', 0)}"
            precision = (
                "fp16" if _is_on(settings, "trt_fp16_enable") else "tf32" if _is_on(settings, "use_tf32") else None
            )
        self.engine = load(self._model, device, self._options.intra_op_num_threads, precision=precision)
        self._providers = providers
        self._input_types = {each.name: each.dtype for each in self.engine.inputs}

    def run(
        self, output_names: Sequence[str] | None, input_feed: Mapping[str, Any], run_options: RunOptions | None = None
    ) -> list[Array]:
        if run_options is not None and run_options.terminate:
            raise Error("the run was not started, because its options have `terminate` set")
        feed = {
            name: np.asarray(value, self._input_types.get(name)) if isinstance(value, list) else value
            for name, value in input_feed.items()
        }
        if not output_names:
            return list(self.engine.run(feed).values())
        outputs = self.engine.run(feed, output_names if isinstance(output_names, str) else [*{*output_names}])
        return [outputs[name] for name in output_names]

    def get_inputs(self) -> list[NodeArg]:
        return list(map(_node_arg, self.engine.inputs))

    def get_outputs(self) -> list[NodeArg]:
        return list(map(_node_arg, self.engine.outputs))

    def get_overridable_initializers(self) -> list[NodeArg]:
        """None: weights are packed when the model is loaded."""
        return []

    def get_modelmeta(self) -> ModelMetadata:
        return ModelMetadata(self.engine.producer, *self.engine._native.notes(), self.engine.metadata)

    def get_session_options(self) -> SessionOptions:
        return self._options

    def get_providers(self) -> list[str]:
        return list(self._providers)

    def get_provider_options(self) -> dict[str, dict[str, str]]:
        return {
            name: {} if name == _CPU else {str(key): str(value) for key, value in settings.items()}
            for name, settings in self._providers.items()
        }

    def set_providers(
        self, providers: _Providers | None = None, provider_options: Sequence[_Settings] | None = None
    ) -> None:
        """Loads the model again, for the first of these that is available."""
        if (usable := _usable(providers, provider_options)) != self._providers:
            self._load(usable)

    def disable_fallback(self) -> None:
        """Has no effect: a session never changes its provider by itself."""

    enable_fallback = disable_fallback


def get_all_providers() -> list[str]:
    return [_TENSORRT, _CUDA, _CPU]


def get_available_providers() -> list[str]:
    return get_all_providers() if usable_gpus() else [_CPU]


def get_device() -> str:
    return "GPU" if usable_gpus() else "CPU"


def set_default_logger_severity(severity: int) -> None:
    """Has no effect: anysize keeps no log."""


def disable_telemetry_events() -> None:
    """Has no effect: anysize sends nothing anywhere."""


def _usable(providers: _Providers | None, options: Sequence[_Settings] | None) -> dict[str, _Settings]:
    """In order of preference, with the CPU at the end at least. Like ONNX Runtime, warns of those that are absent."""
    listed = [providers] if isinstance(providers, str) else list(providers or [])
    if options and len(options) != len(listed):
        raise ValueError(f"there are {len(listed)} providers, but {len(options)} provider_options")
    usable: dict[str, _Settings] = {}
    for provider, apart in zip(listed, options or [{}] * len(listed), strict=True):
        name, settings = (provider, apart) if isinstance(provider, str) else provider
        if name == _CPU or name in get_available_providers():
            usable.setdefault(name, settings or {})
        else:
            warnings.warn(f"anysize has no {name} here; it has {', '.join(get_available_providers())}", stacklevel=3)
    usable.setdefault(_CPU, {})
    return usable


def _is_on(settings: _Settings, key: str) -> bool:
    return str(settings.get(key)).lower() in {"1", "true"}


def _node_arg(info: TensorInfo) -> NodeArg:
    return NodeArg(info.name, f"tensor({_ONNX_TYPE_NAMES.get(info.dtype.name, info.dtype.name)})", list(info.shape))
