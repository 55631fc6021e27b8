"""A run of a graph's nodes that becomes one engine."""

import threading
import warnings
import weakref
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor
from torch.fx import Node

import anysize

from .._compiled import run_engine
from .._errors import FallbackWarning
from .._export import Export
from .._internals import is_wrapped_float
from .._progress import Progress
from .._structure import Outputs, flatten
from .._tracing.history import tensors_in
from .arguments import FREE_INTEGERS, Arguments, AsModule, leaves_of
from .nodes import Values, computes_tensors, evaluate, evaluate_all, inputs_of, spell
from .rehearsal import Unsuitable, memory_of, rehearse
from .weights import Fingerprint

_MOST_WASTED = 3  # engines that serve only one call, before a piece is left to PyTorch


@dataclass(frozen=True)
class Settings:
    """The `options` of `torch.compile`."""

    verify: bool
    progress: bool
    device: str | None  # by default, that of the inputs
    options: Mapping[str, Any]  # for `anysize.load`

    @staticmethod
    def of(options: Mapping[str, Any]) -> "Settings":
        rest = dict(options)
        device = str(rest.pop("device")) if "device" in rest else None
        return Settings(rest.pop("verify", True), rest.pop("progress", True), device, rest)


@contextmanager
def _plain_tensors() -> Iterator[None]:
    """Tensors that are made in inference mode do not count their writes."""
    with torch.inference_mode(False), torch.no_grad():
        yield


@dataclass
class _Build:
    """An engine, with what it took for constants."""

    engine: anysize.Engine
    input_names: Sequence[str]
    outputs: Outputs
    fingerprints: Sequence[Fingerprint]
    others: Sequence[Any]
    owners: Sequence[weakref.ref[Tensor]]  # drop it when one of its weights goes
    calls: int = 0


class Piece:
    def __init__(self, nodes: Sequence[Node], values: Values, constants: set[Node], settings: Settings) -> None:
        """Rehearses the nodes on these values. The inputs that they write to are taken out of `constants`."""
        self._nodes, self._settings = nodes, settings
        self.inputs = inputs_of(nodes)
        with _plain_tensors():
            rehearsal = rehearse(nodes, {node: values[node] for node in self.inputs})
        self._written = rehearsal.written
        constants.difference_update(self._written)
        self._outputs, self._views = rehearsal.outputs_and_views()
        results = tensors_in([rehearsal.values[node] for node in self._outputs])
        self._layouts = [(y.device, None if y.is_contiguous() else y.dim_order()) for y in results]
        self._constants = constants.intersection(self.inputs)
        self._arguments = Arguments(self.inputs, self._constants, values)
        self._floats = {node: values[node].item() for node in self._constants if is_wrapped_float(node)}
        self._builds: dict[tuple[int, ...], _Build] = {}  # modules of one class share a graph, but not their weights
        self._wasted = 0
        self._has_warned = False
        self._lock = threading.Lock()

    def has_work(self) -> bool:
        """False if it only makes views and numbers, or has nothing but constants to compute from."""
        return bool(self._arguments.dynamic_axes and (self._layouts or self._written))

    def build(self, values: Values) -> None:
        self._prepare([values[node] for node in self.inputs])

    def run(self, values: Values) -> None:
        try:
            with self._lock:
                self._free_changed_floats(values)
                build, tensors = self._prepare([values[node] for node in self.inputs])
            results = self._compute(build, tensors)
        except (Unsuitable, anysize.Error) as fault:
            evaluate_all(self._nodes, values)  # if the input is at fault, this raises PyTorch's own error
            self._warn(str(fault))
            return
        values.update(zip(self._outputs, results, strict=False))
        targets = tensors_in([values[node] for node in self._written])
        for target, result in zip(targets, tensors_in(results[len(self._outputs) :]), strict=True):
            target.copy_(result)
        for node, same in self._views.items():
            values[node] = values[same] if same else evaluate(node, values)

    def _free_changed_floats(self, values: Values) -> None:
        """A float is a constant, which lets it be folded, until it is seen to change. Then it becomes an input."""
        if changed := {node for node, known in self._floats.items() if values[node].item() != known}:
            self._floats = {node: known for node, known in self._floats.items() if node not in changed}
            self._constants -= changed
            self._arguments = Arguments(self.inputs, self._constants, values)
            self._builds.clear()

    def _prepare(self, inputs: list[Any]) -> tuple[_Build, list[Tensor]]:
        leaves = leaves_of(inputs)
        if any(leaves[position] not in FREE_INTEGERS for position in self._arguments.integers):
            raise Unsuitable(f"an integer that it takes is now outside {FREE_INTEGERS}")
        tensors = self._arguments.feed(leaves)
        if any(
            x.shape[axis] == 0 for x, free in zip(tensors, self._arguments.dynamic_axes, strict=True) for axis in free
        ):
            raise Unsuitable("one of its inputs is empty", self._nodes)  # the trace took each length for positive
        if torch.is_autocast_enabled(tensors[0].device.type):
            raise Unsuitable("autocast is on", self._nodes)
        if self._written and len(set(memory := memory_of(inputs))) < len(memory):
            raise Unsuitable("it writes to inputs, and some of them share memory")
        return self._build_for(inputs, leaves, tensors), tensors

    def _compute(self, build: _Build, tensors: list[Tensor]) -> Any:
        build.calls += 1
        results = build.outputs.build(run_engine(build.engine, build.input_names, tensors))
        leaves, rebuild = flatten(results)
        layouts = iter(self._layouts)
        return rebuild(_laid_out(y, *next(layouts, (None, None))) if isinstance(y, Tensor) else y for _, y in leaves)

    def _build_for(self, inputs: list[Any], leaves: list[Any], tensors: list[Tensor]) -> _Build:
        weights = [leaves[position] for position in self._arguments.weights]
        others = [_as_plain(leaves[position]) for position in self._arguments.others]
        key = tuple(map(id, weights))
        build = self._builds.get(key)
        if build and build.others == others and all(map(Fingerprint.matches, build.fingerprints, weights)):
            return build
        self._drop(key)
        if self._wasted >= _MOST_WASTED:
            raise Unsuitable("its weights, or a number that it takes, change at every call, or cannot be compiled")
        fingerprints = list(map(Fingerprint, weights))
        engine, exported = self._export(inputs, tensors)
        owners = [weakref.ref(weight, lambda _: self._drop(key)) for weight in weights]
        build = _Build(engine, exported.inputs.names, exported.outputs, fingerprints, others, owners)
        self._builds[key] = build
        return build

    def _drop(self, key: tuple[int, ...]) -> None:
        if build := self._builds.pop(key, None):
            self._wasted = self._wasted + 1 if build.calls < 2 else 0

    def _export(self, inputs: list[Any], tensors: list[Tensor]) -> tuple[anysize.Engine, Export]:
        settings = self._settings
        axes = {f"input_{number}": free for number, free in enumerate(self._arguments.dynamic_axes)}
        try:
            with _plain_tensors(), Progress("torch.compile", settings.progress) as progress:
                module = AsModule(self._nodes, self._outputs + self._written, self._arguments, inputs)
                exported = Export(module, tuple(x.clone() for x in tensors), axes, list(axes), None, progress)
                device = settings.device or str(tensors[0].device)
                return exported.load(settings.verify, device, **settings.options), exported
        except Exception as error:  # whatever the cause, PyTorch can still run these nodes
            self._wasted = _MOST_WASTED
            raise Unsuitable(str(error).removeprefix("the module cannot be exported: ")) from error

    def _warn(self, reason: str) -> None:
        if not self._has_warned:
            self._has_warned = True
            first = next(filter(computes_tensors, self._nodes))
            message = f"{len(self._nodes)} operations ran in PyTorch, and not on anysize, from {spell(first, reason)}"
            warnings.warn(message, FallbackWarning, stacklevel=1)


def _laid_out(result: Tensor, device: torch.device | None, order: tuple[int, ...] | None) -> Tensor:
    """With the order of strides that PyTorch would have given, on which a later `view` may rely."""
    if order is None:
        return result.to(device)
    return torch.empty_permuted(result.shape, order, dtype=result.dtype, device=device).copy_(result)


def _as_plain(value: Any) -> Any:
    """A constant that is no weight, in a form that compares by value."""
    return value.item() if isinstance(value, Tensor) else value
