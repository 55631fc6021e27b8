"""The back end of `torch.compile(module, backend="anysize")`, which PyTorch finds through an entry point."""

import warnings
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import onnx_ir as ir
from torch import Tensor
from torch.fx import GraphModule

import anysize

from .._errors import FallbackWarning
from .._internals import self_test, trace_leniently_for, traced_value, tree_leaves
from .piece import Settings
from .schedule import Schedule


def _check(settings: Settings) -> None:
    """Loads a trivial model, so that a bad option is an error, and is not taken for something that anysize lacks."""
    x = ir.val("x", ir.DataType.FLOAT, [1])
    node = ir.node("Relu", [x], outputs=[ir.val("y", ir.DataType.FLOAT, [1])])
    graph = ir.Graph([x], node.outputs, nodes=[node], opset_imports={"": 20}, name="trivial")
    model = ir.to_proto(ir.Model(graph, ir_version=10)).SerializeToString()
    anysize.load(model, device=settings.device or "cpu", **settings.options)


def _needs_gradients(graph: GraphModule) -> bool:
    values = tree_leaves([traced_value(node) for node in graph.graph.nodes if node.op != "placeholder"])
    return any(isinstance(value, Tensor) and value.grad_fn is not None for value in values)


def backend(
    graph: GraphModule,
    example_inputs: Sequence[Any],
    *,
    options: Mapping[str, Any] | None = None,
    mode: str | None = None,
) -> Callable[..., Any]:
    if mode is not None:
        raise ValueError(f"mode={mode!r} is Inductor's. anysize takes options=, such as options={{'threads': 2}}")
    self_test()
    settings = Settings.of(options or {})
    _check(settings)
    if _needs_gradients(graph):
        warnings.warn(
            "anysize computes no gradients, so this call runs in PyTorch. For inference, make it under "
            "torch.no_grad() or torch.inference_mode()",
            FallbackWarning,
            stacklevel=1,
        )
        return graph.forward
    return Schedule(graph, settings)


trace_leniently_for(backend)  # torch.compile imports its back end before it traces
