"""Turns a trace into a tidy ONNX model, by way of PyTorch's own translation."""

import ast
from collections import Counter
from collections.abc import Sequence
from contextlib import ExitStack
from typing import Any

import numpy as np
import onnx_ir as ir
import torch
from onnx_ir.passes import common as passes
from onnxscript import optimizer

from .._axes import Axis, DynamicAxes, named_axes
from .._errors import ExportError, source_in
from .._internals import REMEMBERED, stop_guessing_sizes
from .._threads import patched_here
from .._tracing.lowering import OPSET
from .terms import INT64, Graph


def translate(program: torch.export.ExportedProgram, translations: dict[Any, Any], axes: Sequence[Axis]) -> ir.Model:
    decompose = program.run_decompositions

    def decompose_without_guessing(*args: Any, **kwargs: Any) -> Any:
        stop_guessing_sizes()
        return decompose(*args, **kwargs)

    program.run_decompositions = decompose_without_guessing
    with ExitStack() as restore:
        for owner, name, replacement in REMEMBERED:
            restore.enter_context(patched_here(owner, name, replacement))
        translated = torch.onnx.export(
            program, custom_translation_table=translations, opset_version=OPSET.version, optimize=False, verbose=False
        )
    assert translated is not None
    model: ir.Model = translated.model
    passes.InlinePass()(model)
    passes.RemoveUnusedNodesPass()(model)
    _slice_sequences(model.graph, computed_only=True)  # folding makes a Split of the others
    # ONNX Script's rewrite rules are left out: they take a product with 1.0000001, or a sum with 1e-9, for a no-op.
    optimizer.fold_constants(model, onnx_shape_inference=True)
    _slice_sequences(model.graph, computed_only=False)
    passes.RemoveUnusedNodesPass()(model)
    passes.OutputFixPass()(model)
    for axis in axes:
        value = model.graph.inputs[axis.input]
        value.shape = ir.Shape([axis.name if i == axis.index else length for i, length in enumerate(value.shape or ())])
    return model


def _slice_sequences(graph: ir.Graph, computed_only: bool) -> None:
    """Rewrites a split into a sequence as slices, since few runtimes have sequences."""
    for node in list(graph):
        split = node.predecessors()[0] if node.op_type == "SequenceAt" else None
        if split is None or split.op_type != "SplitToSequence":
            continue
        amounts = split.inputs[1] if len(split.inputs) > 1 else None
        if computed_only and amounts is not None and ir.convenience.get_const_tensor(amounts) is not None:
            continue
        tape = ir.tape.Tape()
        writer = Graph.on(tape)
        whole, axis = writer.wrap(split.inputs[0]), split.attributes.get_int("axis", 0)
        index = writer.wrap(node.inputs[1], INT64)
        if amounts is None:
            piece = whole.op("Gather", index, axis=axis)
        else:
            lengths = writer.wrap(amounts, INT64)
            if amounts.shape is not None and amounts.shape.rank() == 0:
                start, length = lengths * index, lengths
            else:
                position = int(np.asarray(ir.convenience.get_const_tensor(index.value)))
                start = sum((lengths.op("Gather", i) for i in range(position)), writer.constant(0))
                length = lengths.op("Gather", position)
            piece = whole.op("Slice", writer.vector([start]), writer.vector([start + length]), [axis])
        for written in tape.nodes:
            written.metadata_props.update(node.metadata_props)
        ir.convenience.replace_nodes_and_values(graph, node, [node], tape.nodes, node.outputs, [piece.value])
        if not split.outputs[0].uses():
            graph.remove(split, safe=True)


def _name_nodes(graph: ir.Graph) -> None:
    """Names nodes like `layer1.0.conv1/Conv`, and keeps the user's source line in place of PyTorch's notes."""
    counts: Counter[str] = Counter()
    for node in graph.all_nodes():
        name, notes = node.name or "", node.metadata_props
        if not name.startswith("guard"):
            scopes = ast.literal_eval(notes.get("pkg.torch.onnx.name_scopes", "[]"))[:-1]
            scope = scopes[-1].removeprefix("module").lstrip(".") if scopes else ""
            name = f"{scope}/{node.op_type}".lstrip("/")
            source = source_in(notes.get("pkg.torch.onnx.stack_trace", ""))
            node.doc_string = source.as_traceback() if source else None
        node.name = f"{name}_{counts[name]}" if counts[name] else name
        counts[name] += 1
        notes.clear()
        for position, value in enumerate(node.outputs):
            value.metadata_props.clear()
            value.name = f"{node.name.partition(': ')[0]}:{position}"


def _unshare_zero_points(graph: ir.Graph) -> None:
    """With `session.x64quantprecision`, ONNX Runtime cannot load int8 weights that have a zero point in common."""
    for index, node in enumerate(graph):
        zero_point = node.inputs[2] if node.op_type == "DequantizeLinear" and len(node.inputs) > 2 else None
        if zero_point is None or zero_point.const_value is None or len(zero_point.uses()) == 1:
            continue
        if zero_point.const_value.dtype == ir.DataType.INT8:
            name = f"{zero_point.name}_{index}"
            own = ir.Value(name=name, const_value=ir.tensor(zero_point.const_value.numpy(), name=name))
            graph.register_initializer(own)
            node.replace_input_with(2, own)


def finish(
    model: ir.Model, input_names: Sequence[str], output_names: Sequence[str], dynamic_axes: DynamicAxes | None
) -> bytes:
    """Gives everything its name, drops what PyTorch inferred about shapes, and serialises the model."""
    for tidy in (
        passes.LiftConstantsToInitializersPass(lift_all_constants=True, size_limit=0),
        passes.DeduplicateInitializersPass(),
        passes.CommonSubexpressionEliminationPass(),
        passes.RemoveUnusedOpsetsPass(),
        passes.OutputFixPass(),
    ):
        tidy(model)
    graph = model.graph
    _unshare_zero_points(graph)
    _name_nodes(graph)
    graph.metadata_props.clear()
    for value, name in zip(graph.inputs, input_names, strict=True):
        value.name = name
    for value, name in zip(graph.outputs, output_names, strict=True):
        value.name = name
        shape = list(value.shape or ())
        labels = named_axes((dynamic_axes or {}).get(name, ()), name, len(shape))
        value.shape = ir.Shape([n if isinstance(n, int) else labels.get(i, f"{name}_{i}") for i, n in enumerate(shape)])
    for node in graph:
        for value in node.outputs:
            if not value.is_graph_output():
                value.shape, value.type = None, None
    for value in [*graph.inputs, *graph.initializers.values()]:
        value.metadata_props.clear()
    passes.NameFixPass()(model)
    model.producer_name, model.producer_version = "anysize.torch", f"PyTorch {torch.__version__}"

    weight_bytes = sum(
        value.const_value.nbytes for value in graph.initializers.values() if value.const_value is not None
    )
    if weight_bytes >= 2**31:
        raise ExportError(f"the weights take {weight_bytes / 2**30:.1f} GiB, and one ONNX file holds at most 2 GiB")
    serialised: bytes = ir.to_proto(model).SerializeToString()
    return serialised
