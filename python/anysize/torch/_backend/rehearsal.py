"""Runs some nodes on copies of their inputs, to see what they do besides computing: an engine only computes."""

from collections.abc import Sequence
from dataclasses import dataclass

import torch
from torch import Tensor
from torch.fx import Node

from .._internals import tree_map_only, write_count
from .._tracing.history import tensors_in
from .nodes import Values, evaluate, inputs_of


class Unsuitable(Exception):
    """Some nodes cannot run on anysize together. `nodes` are those to blame, if they are known."""

    def __init__(self, reason: str, nodes: Sequence[Node] = ()) -> None:
        super().__init__(reason)
        self.nodes = list(nodes)


def memory_of(value: object) -> list[int]:
    return [tensor.untyped_storage().data_ptr() for tensor in tensors_in(value) if tensor.numel()]


def _random_state(gpus: Sequence[int]) -> Tensor:
    return torch.cat([torch.get_rng_state(), *map(torch.cuda.get_rng_state, gpus)])


def _writes(value: object) -> int:
    return sum(map(write_count, tensors_in(value)))


def _layouts(value: object) -> list[object]:
    return [(tensor.shape, tensor.stride()) for tensor in tensors_in(value)]


def _differ(a: Tensor, b: Tensor) -> bool:
    return not (torch.equal(a, b) or a.allclose(b, 0, 0, equal_nan=True))


@dataclass(frozen=True)
class Rehearsal:
    nodes: Sequence[Node]
    values: Values
    writers: dict[Node, list[Node]]  # the nodes that work in place, with the arguments that they write to
    written: list[Node]  # the inputs that the nodes write to

    @staticmethod
    def of(nodes: Sequence[Node], inputs: Values) -> "Rehearsal":
        gpus = sorted({tensor.get_device() for tensor in tensors_in(list(inputs.values())) if tensor.is_cuda})
        values = {node: tree_map_only(Tensor, _copy, value) for node, value in inputs.items()}
        counts = {node: _writes(value) for node, value in values.items()}
        random, writers = [], {}
        with torch.random.fork_rng(gpus):
            for node in nodes:
                state = _random_state(gpus)
                given = [values[other] for other in node.all_input_nodes if other in inputs]
                writes, layouts = {other: _writes(values[other]) for other in node.all_input_nodes}, _layouts(given)
                values[node] = evaluate(node, values)
                if _layouts(given) != layouts:
                    raise Unsuitable("it changes the shape or the strides of a tensor in place", [node])
                if targets := [other for other, count in writes.items() if _writes(values[other]) > count]:
                    writers[node] = targets
                if not torch.equal(state, _random_state(gpus)):
                    random.append(node)
        if random:
            raise Unsuitable("it draws random numbers", random)
        written = [  # batch norm updates its statistics without counting the write
            node
            for node, value in inputs.items()
            if _writes(values[node]) > counts[node] or any(map(_differ, tensors_in(values[node]), tensors_in(value)))
        ]
        return Rehearsal(nodes, values, writers, written)

    def outputs_and_views(self) -> tuple[list[Node], dict[Node, Node | None]]:
        """The results that an engine can return, and views of those or of an input.

        Views are made in PyTorch afterwards, so that they have its strides, and a later write to one tensor shows in
        the other. A result that was computed in place comes with the node whose tensor it is.
        """
        inside = set(self.nodes)
        needed = {node for node in self.nodes if not inside.issuperset(node.users)} | set(inputs_of(self.nodes))
        views: dict[Node, Node | None] = {}
        for node in reversed(self.nodes):
            if node not in needed or (base := self._base_of(node)) is None:
                continue
            others = memory_of([self.values[other] for other in needed - {node}])
            if set(memory_of(self.values[node])).intersection(others) or not _fills_its_memory(self.values[node]):
                views[node] = base if node in self.writers else None
                needed = needed - {node} | set([base] if node in self.writers else node.all_input_nodes)
        return [node for node in self.nodes if node in needed], dict(reversed(views.items()))

    def reach_of_writes(self) -> dict[Node, set[Node]]:
        """For each node that works in place, the nodes whose results it changes."""
        memory = {node: set(memory_of(value)) for node, value in self.values.items()}
        return {
            writer: {node for node in memory if any(memory[node] & memory[target] for target in targets)}
            for writer, targets in self.writers.items()
        }

    def _base_of(self, node: Node) -> Node | None:
        """The argument whose memory a node's result shares, if there is one."""
        memory = set(memory_of(self.values[node]))
        return next((other for other in node.all_input_nodes if memory & set(memory_of(self.values[other]))), None)


def _copy(tensor: Tensor) -> Tensor:
    return tensor.detach().clone()


def _fills_its_memory(value: object) -> bool:
    return all(tensor.nbytes == tensor.untyped_storage().nbytes() for tensor in tensors_in(value))


def _refuse_writes_that_follow_strides(rehearsal: Rehearsal, inputs: Values) -> None:
    """An export takes its inputs for contiguous, and so `contiguous` and `reshape` for views where they may copy."""
    strided = {node for node, value in inputs.items() if not all(x.is_contiguous() for x in tensors_in(value))}
    if strided and rehearsal.writers:
        dense = {node: tree_map_only(Tensor, Tensor.contiguous, value) for node, value in inputs.items()}
        real, assumed = rehearsal.reach_of_writes(), Rehearsal.of(rehearsal.nodes, dense).reach_of_writes()
        # Even the first rehearsal had a crop's pixels side by side.
        if writers := [node for node, reach in real.items() if reach != assumed.get(node) or reach & strided]:
            raise Unsuitable("what it writes to depends on the strides of an input", writers)


def rehearse(nodes: Sequence[Node], inputs: Values) -> Rehearsal:
    try:
        rehearsal = Rehearsal.of(nodes, inputs)
        _refuse_writes_that_follow_strides(rehearsal, inputs)
    except Unsuitable:
        raise
    except Exception as error:  # if the input is at fault, PyTorch will say so when it runs the node
        raise Unsuitable(str(error)) from error
    return rehearsal
