"""The steps from a module to a verified ONNX model."""

import threading
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from types import CodeType
from typing import Any

import onnx_ir as ir
import sympy
import torch
from torch import Tensor

import anysize
from anysize import Engine

from ._axes import Axis, DynamicAxes, Sizes, free_axes, resized, spell_shapes
from ._compiled import run_engine
from ._eager import borrowed
from ._errors import ExportError, GuardWarning, Source, failure, source_in
from ._explanations import LEAVE_TO_PYTORCH, explained, failure_on_example
from ._guards import Guard
from ._internals import behind_compile, compile_lock, self_test, viewing_by, without_runtime_assertions
from ._progress import Progress
from ._structure import Inputs, Outputs, arguments_of
from ._threads import quietly
from ._tracing.branches import HELPERS, Branches
from ._tracing.decisions import Decisions, Misfit
from ._tracing.detection import learned_scales
from ._tracing.habits import noting_code, symbolic_habits
from ._tracing.lowering import lowering
from ._tracing.trace import trace
from ._tracing.views import view
from ._translations.gates import add_gates
from ._translations.quantized import holds_packed_weights
from ._translations.translate import finish, translate
from ._verify import Verification

_ONE_AT_A_TIME = threading.RLock()  # PyTorch's tracing keeps its state in globals


@dataclass(frozen=True)
class _Attempt:
    model: ir.Model | None  # None if it was broken off, for not fitting the example
    guards: list[Guard]

    def fits_example(self) -> bool:
        return all(guard.holds({}) for guard in self.guards)

    def met_degenerate_size(self) -> bool:
        """Whether PyTorch took a short cut because some length happened to be 1, as a small example's last map is."""
        conditions = [guard.condition for guard in self.guards if not guard.is_branch]
        return any(isinstance(condition, sympy.Eq) and 1 in condition.args for condition in conditions)


class Export:
    """One module, exported."""

    def __init__(
        self,
        module: torch.nn.Module,
        example_inputs: Any,
        dynamic_axes: DynamicAxes | None,
        input_names: Sequence[str] | None,
        output_names: Sequence[str] | None,
        progress: Progress,
    ) -> None:
        self._module, self._progress = behind_compile(module), progress
        self.inputs = Inputs(self._module, example_inputs, input_names)
        self.example = [tensor.detach() for tensor in self.inputs.tensors(*arguments_of(example_inputs))]
        self._codes: set[CodeType] = set()
        self._branches = Branches()
        self._scales: list[tuple[torch.nn.Module, dict[str, Any]]] = []
        self._fixed: list[str] = []
        with _ONE_AT_A_TIME:
            self_test()
            self.outputs = Outputs(self._run_example(), output_names, self.inputs.names)
            self._axes = free_axes(self.example, self.inputs.names, self.outputs.names, dynamic_axes)
            with quietly():
                if dynamic_axes is None:
                    self._fix_false_depths()
                attempt = self._best_attempt()
                assert attempt.model is not None
                self._guards = attempt.guards
                add_gates(attempt.model, attempt.guards)
                self.model = finish(attempt.model, self.inputs.names, self.outputs.names, dynamic_axes)
        makers = [output.producer() for output in attempt.model.graph.outputs]
        self._output_sources = [source_in(maker.doc_string or "") if maker else None for maker in makers]

    @contextmanager
    def _borrowed(self) -> Iterator[None]:
        with borrowed(self._module):
            for pooler, scales in self._scales:
                vars(pooler).update(scales)
            yield

    def _call(self, tensors: Sequence[Tensor]) -> Any:
        return self.inputs.call(self._module, [tensor.clone() for tensor in tensors])  # it may write to its inputs

    def _run(self, tensors: Sequence[Tensor]) -> Any:
        with self._borrowed():
            return self._call(tensors)

    def _run_example(self) -> Any:
        self._progress.stage = "running the example"
        with self._borrowed():
            try:
                with noting_code(self._codes):
                    result = self._call(self.example)
            except Exception as error:
                raise failure_on_example(error) from error
            self._scales = learned_scales(self._module)
        return result

    def _runs_at(self, sizes: Sizes) -> bool:
        try:
            with noting_code(self._codes):
                self._run(resized(self.example, sizes))
        except Exception:
            return False
        return True

    def _fix_false_depths(self) -> None:
        """What looks like a volume's depth may be the channels of a video's frames, or a clip's one length."""
        depths = [axis for axis in self._axes if axis.order is not None and axis.order >= 2]
        if depths and not self._runs_at({axis: 2 * axis.length for axis in depths}):
            self._axes = [axis for axis in self._axes if axis not in depths]

    def _attempt(self, sizes: Sizes) -> _Attempt:
        decisions = Decisions()
        # Under the lock, torch.compile waits in other threads, where it would trace with this trace's settings.
        with compile_lock, lowering(decisions) as translations, without_runtime_assertions(), viewing_by(view):
            try:
                self._progress.stage = "tracing"
                with self._borrowed(), symbolic_habits(self._codes, HELPERS):
                    tensors = [tensor.contiguous().clone() for tensor in resized(self.example, sizes)]
                    program = trace(self._module, self.inputs, tensors, self._axes, decisions, self._branches)
                if not _Attempt(None, decisions.guards()).fits_example():
                    raise Misfit
                self._progress.stage = f"translating {len(program.graph.nodes)} operations to ONNX"
                return _Attempt(translate(program, translations, self._axes), decisions.guards())
            except Misfit:
                return _Attempt(None, decisions.guards())
            except Exception as error:
                if not self._branches.give_up_some():
                    raise explained(error) from error
        return self._attempt(sizes)

    def _best_attempt(self) -> _Attempt:
        """Traces at sizes that stand for as many others as possible, the example's among them."""
        ones = [axis for axis in self._axes if axis.length == 1]  # PyTorch takes a length of 1 for a constant
        sizes = dict.fromkeys(ones, 2)
        if ones and not self._runs_at(sizes):
            self._fix([axis for axis in ones if axis.order is None] or ones, "the module fails at a length of 2")
            return self._best_attempt()
        attempt = self._attempt(sizes)
        if not attempt.fits_example():
            broken = next(guard for guard in attempt.guards if not guard.holds({}))
            where = f" at {broken.source}" if broken.source else ""
            self._fix([a for a in ones if a in broken.axes.values()], f"a length of 1 is a special case{where}")
            return self._best_attempt()
        larger = {axis: axis.length * 2 for axis in self._axes if axis.order is not None} | sizes
        if attempt.met_degenerate_size() and self._runs_at(larger):
            second = self._attempt(larger)
            if second.fits_example():
                return second
        return attempt

    def _fix(self, axes: Sequence[Axis], reason: str) -> None:
        if not axes:
            raise ExportError(
                f"the trace does not hold for the example itself: {reason}\n  Give an example with no length of 1."
            )
        self._axes = [axis for axis in self._axes if axis not in axes]
        names = ", ".join(f"{axis.name} of '{axis.input_name}'" for axis in axes)
        self._fixed.append(f"the export has {names} fixed at 1, because {reason}")

    def load(self, verify: bool, device: str, **options: Any) -> Engine:
        self._progress.stage = "compiling"
        try:
            engine = anysize.load(self.model, device=device, **options)
        except anysize.ModelError as error:
            remedy = f"Write that step another way, {LEAVE_TO_PYTORCH}"
            raise failure(f"anysize cannot run the export: {error}", None, remedy) from error
        if verify:
            # Lower precision and other devices have errors of their own, which are no fault of the export.
            is_plain = device == "cpu" and options.keys() <= {"threads"}
            self.verify(engine if is_plain else anysize.load(self.model))
        return engine

    def verify(self, engine: Engine) -> None:
        Verification(
            lambda tensors: Outputs.values(self._run(tensors)),
            lambda tensors: run_engine(engine, self.inputs.names, [tensor.cpu() for tensor in tensors]),
            dict(zip(self.outputs.names, self._output_sources, strict=True)),
            # In a quantized network one rounding that goes the other way spreads through the layers after it.
            tolerance=0.1 if holds_packed_weights(self._module) else 1e-3,
        ).run(dict(zip(self.inputs.names, self.example, strict=True)), self._axes, self._guards, self._progress)

    def warn(self) -> None:
        """Warns once of all the sizes that the export refuses, with an entry for each source line."""
        by_line: dict[Source | None, list[Guard]] = {}
        for guard in self._guards:
            if _is_worth_a_warning(guard):
                by_line.setdefault(guard.source, []).append(guard)
        lines = list(self._fixed)
        if by_line:
            refused = next(filter(None, (guard.counterexample for its in by_line.values() for guard in its)), None)
            example = dict(zip(self.inputs.names, self.example, strict=True))
            lines.append(
                "the export refuses some sizes"
                + (f", such as {spell_shapes(example, refused)}" if refused else "")
                + ". It holds only where"
            )
        for source, guards in by_line.items():
            conditions = list(dict.fromkeys(map(str, guards)))
            lines.append("  " + " and ".join(conditions[:3]) + (" and so on" if len(conditions) > 3 else ""))
            lines += [f"    decided at {source}"] if source else []
        if lines:
            warnings.warn("\n".join(lines), GuardWarning, stacklevel=3)


def _is_worth_a_warning(guard: Guard) -> bool:
    if guard.is_requirement:  # the module fails there too, which is news only if that leaves it no other scale
        return not guard.holds({axis: 2 * axis.length for axis in guard.axes.values()})
    return guard.is_branch or guard.counterexample is not None
