"""Divides one graph of `torch.compile` between anysize and PyTorch, during its first call."""

import itertools
import re
import threading
import warnings
from collections import deque
from collections.abc import Iterable, Sequence
from typing import Any

from torch.fx import GraphModule, Node

from .._errors import FallbackWarning, source_in
from .._internals import is_bookkeeping, is_weight, is_wrapped_float, make_traceable, operator_name
from .nodes import Values, computes_tensors, evaluate, look_up, spell
from .piece import Piece, Settings
from .rehearsal import Unsuitable

Step = Node | Piece
_KNOWN_NAMESPACES = ("", "aten", "torchvision")
_READS_LAYOUT = re.compile(r"as_strided|(sym_)?(stride|storage_offset|is_contiguous)$")


def _reason_to_keep(node: Node) -> str | None:
    """Why a node stays in PyTorch without even a rehearsal. A custom operator, for one, may do anything."""
    namespace, name = operator_name(node.target)
    name = name or getattr(node.target, "__name__", str(node.target))
    if namespace not in _KNOWN_NAMESPACES or node.op == "call_module":
        return "it is not one of PyTorch's own operators"
    if _READS_LAYOUT.match(name):
        return "it depends on how a tensor lies in memory"
    return "an engine would leave this check out" if name == "_assert_async" else None


class Schedule:
    """Called in place of the graph. Runs its steps: pieces on anysize, and the nodes between them in PyTorch."""

    def __init__(self, graph: GraphModule, settings: Settings) -> None:
        self._graph, self._settings = graph, settings
        for node in graph.graph.nodes:
            make_traceable(node)
        self._placeholders = [node for node in graph.graph.nodes if node.op == "placeholder"]
        self._constants = {node for node in self._placeholders if is_weight(node) or is_wrapped_float(node)}
        self._steps: list[tuple[Step, list[Node]]] | None = None  # each with the values that it is the last to need
        self._lock = threading.Lock()

    def __call__(self, *args: Any) -> Any:
        values: Values = dict(zip(self._placeholders, args, strict=True))
        with self._lock:
            steps = self._steps
            if steps is None:
                self._steps = self._with_last_uses(self._run_and_plan(values))
        for step, finished in steps or ():
            self._run(step, values)
            for node in finished:
                del values[node]
        return look_up(self._graph.graph.output_node().args[0], values)

    def _run(self, step: Step, values: Values) -> None:
        if isinstance(step, Piece):
            step.run(values)
        else:
            values[step] = evaluate(step, values)

    def _run_and_plan(self, values: Values) -> list[Step]:
        nodes = [node for node in self._graph.graph.nodes if node.op not in ("placeholder", "output")]
        reasons = {node: reason for node in nodes if (reason := _reason_to_keep(node))}
        kept = {node for node in nodes if node in reasons or is_bookkeeping(node) or node.op == "get_attr"}
        steps: list[Step] = []
        pending = deque(_divided(nodes, kept))
        while pending:
            part = pending.popleft()
            made: Sequence[Step] = part
            if part[0] not in kept and any(map(computes_tensors, part)):
                try:
                    piece = Piece(part, values, self._constants, self._settings)
                    if piece.has_work():
                        piece.build(values)
                        made = [piece]
                except Unsuitable as fault:
                    culprits = fault.nodes or (part if len(part) == 1 else [])
                    reasons |= dict.fromkeys(culprits, str(fault))
                    kept.update(culprits)
                    pending.extendleft(reversed(_divided(part, kept) if culprits else _around(part, str(fault))))
                    continue
            for step in made:
                self._run(step, values)
                steps.append(step)
        _report(reasons, len(nodes))
        return steps

    def _with_last_uses(self, steps: Sequence[Step]) -> list[tuple[Step, list[Node]]]:
        needed = set(self._graph.graph.output_node().all_input_nodes)
        result = []
        for step in reversed(steps):
            inputs = step.inputs if isinstance(step, Piece) else step.all_input_nodes
            result.append((step, [node for node in inputs if node not in needed]))
            needed.update(inputs)
        return result[::-1]


def _divided(nodes: Iterable[Node], kept: set[Node]) -> list[list[Node]]:
    """Runs of nodes that are all kept in PyTorch, or all not."""
    return [list(run) for _, run in itertools.groupby(nodes, kept.__contains__)]


def _around(nodes: list[Node], error: str) -> list[list[Node]]:
    """Smaller runs, one of which holds the fault: cut around the lines that the error names, or else in half."""
    sources = {node: source_in(node.stack_trace or "") for node in nodes}
    suspects = {node for node, source in sources.items() if source and f"{source.file}:{source.line}:" in error}
    runs = _divided(nodes, suspects)
    return runs if len(runs) > 1 else [nodes[: len(nodes) // 2], nodes[len(nodes) // 2 :]]


def _report(reasons: dict[Node, str], total: int) -> None:
    reasons = {node: reason for node, reason in reasons.items() if computes_tensors(node) or _reason_to_keep(node)}
    entries = dict.fromkeys(spell(node, reason.partition("\n")[0]) for node, reason in reasons.items())
    if entries:
        heading = f"{len(reasons)} of this graph's {total} operations run in PyTorch, and not on anysize:"
        warnings.warn("\n  ".join([heading, *entries]), FallbackWarning, stacklevel=1)
