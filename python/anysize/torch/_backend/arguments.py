"""Presents some nodes of a graph as a module that takes tensors alone, which is what can be exported."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import SymInt, Tensor
from torch.fx import Node
from torch.fx.traceback import preserve_node_meta, set_stack_trace

from .._internals import formula_of, is_wrapped_float, traced_value
from .._structure import flatten
from .nodes import Values, evaluate

FREE_INTEGERS = range(2**20)  # each becomes a length, which takes memory
_OFFSET = 2  # a trace takes no length for 0 or 1, and an integer may be either


def leaves_of(value: Any) -> list[Any]:
    if type(value) is list:  # a short cut for a piece's hundreds of weights, at every call
        return [leaf for item in value for leaf in ([item] if isinstance(item, Tensor) else leaves_of(item))]
    return [leaf for _, leaf in flatten(value)[0]]


def _free_lengths(traced: Any) -> dict[int, Any]:
    lengths = enumerate(map(formula_of, traced.shape))
    return {axis: formula for axis, formula in lengths if formula.free_symbols}


class Arguments:
    """Sorts the leaves of a piece's inputs into the engine's inputs, lengths of those, weights and other constants.

    An integer that is no input's length is passed in the length of an extra input.
    """

    def __init__(self, inputs: Sequence[Node], constants: set[Node], values: Values) -> None:
        self.nodes = inputs
        self.tensors: list[int] = []
        self.weights: list[int] = []
        self.others: list[int] = []
        self.integers: list[int] = []
        self.lengths: dict[int, tuple[int, int]] = {}  # the engine's input, and its axis
        self.dynamic_axes: list[dict[int, str]] = []
        traced = [(node, leaf) for node in inputs for leaf in leaves_of(traced_value(node))]
        actual = leaves_of([values[node] for node in inputs])
        if len(traced) != len(actual):
            traced = [(node, leaf) for node in inputs for leaf in leaves_of(values[node])]
        places: dict[Any, tuple[int, int]] = {}
        for position, ((node, leaf), value) in enumerate(zip(traced, actual, strict=True)):
            if isinstance(leaf, Tensor) and node not in constants:
                free = _free_lengths(leaf)
                places |= {formula: (len(self.tensors), axis) for axis, formula in free.items()}
                self.tensors.append(position)
                self.dynamic_axes.append({axis: str(formula) for axis, formula in free.items()})
            elif isinstance(leaf, Tensor) and not is_wrapped_float(node):
                self.weights.append(position)
            elif not isinstance(leaf, SymInt) or not formula_of(leaf).free_symbols or value not in FREE_INTEGERS:
                self.others.append(position)
        for position, (_, leaf) in enumerate(traced):
            if isinstance(leaf, SymInt) and position not in self.others:
                if (formula := formula_of(leaf)) not in places:
                    places[formula] = len(self.dynamic_axes), 0
                    self.integers.append(position)
                    self.dynamic_axes.append({0: str(formula + _OFFSET)})
                self.lengths[position] = places[formula]

    def feed(self, leaves: Sequence[Any]) -> list[Tensor]:
        extra = [torch.zeros(leaves[i] + _OFFSET, dtype=torch.uint8) for i in self.integers]
        return [leaves[i] for i in self.tensors] + extra

    def integer(self, position: int, tensors: Sequence[Tensor]) -> Any:
        """Reads an integer back from what `feed` made."""
        number, axis = self.lengths[position]
        length = tensors[number].shape[axis]
        return length if number < len(self.tensors) else length - _OFFSET


class AsModule(torch.nn.Module):
    def __init__(self, nodes: Sequence[Node], results: Sequence[Node], arguments: Arguments, inputs: list[Any]) -> None:
        super().__init__()
        leaves, build = flatten(inputs)
        constants = [leaf for _, leaf in leaves]
        for position in arguments.weights:
            # A copy, since the exporter lends weights to NumPy, after which a write to them could not be seen.
            self.register_buffer(f"weight_{position}", constants[position].detach().clone())

        def values_of(tensors: Sequence[Tensor]) -> Values:
            known: dict[int, Any] = dict(zip(arguments.tensors, tensors, strict=False))
            known |= {position: getattr(self, f"weight_{position}") for position in arguments.weights}
            known |= {position: arguments.integer(position, tensors) for position in arguments.lengths}
            filled = (known.get(position, leaf) for position, leaf in enumerate(constants))
            return dict(zip(arguments.nodes, build(filled), strict=True))

        self._values_of, self._nodes, self._results = values_of, nodes, results

    def forward(self, *tensors: Tensor) -> list[Any]:
        values = self._values_of(tensors)
        with preserve_node_meta():
            for node in self._nodes:
                set_stack_trace([node.stack_trace or ""])
                values[node] = evaluate(node, values)
        return [values[node] for node in self._results]
