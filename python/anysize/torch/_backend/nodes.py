"""Runs and describes single nodes of a `torch.fx` graph."""

from collections.abc import Iterable, Sequence
from operator import attrgetter
from typing import Any

from torch.fx import Node, map_arg

from .._errors import source_in
from .._internals import traced_value
from .._tracing.history import tensors_in

Values = dict[Node, Any]


def look_up(argument: Any, values: Values) -> Any:
    """The argument, with each node in it replaced by its value."""
    if isinstance(argument, Node):
        return values[argument]
    if isinstance(argument, (list, tuple)):
        return (list if isinstance(argument, list) else tuple)(look_up(item, values) for item in argument)
    return map_arg(argument, values.__getitem__)


def evaluate(node: Node, values: Values) -> Any:
    args, kwargs = look_up(node.args, values), {key: look_up(value, values) for key, value in node.kwargs.items()}
    if callable(node.target):
        return node.target(*args, **kwargs)
    if node.op == "call_method":
        return getattr(args[0], node.target)(*args[1:], **kwargs)
    attribute = attrgetter(node.target)(node.graph.owning_module)
    return attribute if node.op == "get_attr" else attribute(*args, **kwargs)


def evaluate_all(nodes: Iterable[Node], values: Values) -> None:
    for node in nodes:
        values[node] = evaluate(node, values)


def inputs_of(nodes: Sequence[Node]) -> list[Node]:
    inside = set(nodes)
    return list(dict.fromkeys(other for node in nodes for other in node.all_input_nodes if other not in inside))


def computes_tensors(node: Node) -> bool:
    return bool(tensors_in(traced_value(node)))


def spell(node: Node, remark: str) -> str:
    source = source_in(node.stack_trace or "")
    return f"{getattr(node.target, '__name__', node.target)}: {remark}" + (f"\n    at {source}" if source else "")
