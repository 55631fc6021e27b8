"""Pushing one thing at a time in a graph to an edge: a number, a type, a rank or a length."""

import copy
import itertools

import numpy as np
from onnx import AttributeProto, TensorProto, numpy_helper

INTEGERS = [-(2**63), 2**63 - 1, 2**24]
FLOATS = [0, -1, np.nan, np.inf]


def other_attributes(attribute):
    for edge in INTEGERS:
        other = copy.deepcopy(attribute)
        if attribute.type == AttributeProto.INT:
            other.i = edge
            yield other
        if attribute.ints:
            other.ints[-1] = edge
            yield other


def other_arrays(array):
    yield from (array.astype(dtype) for dtype in (np.float16, np.float64, np.int32, np.uint8))
    yield from (array[None], array[..., None], array.ravel()[:0], array.ravel()[:1])
    if array.size:
        yield array.ravel()[0]
    if 0 < array.size < 10 and array.dtype in (np.int64, np.float32):
        yield from (np.full_like(array, edge) for edge in (INTEGERS if array.dtype == np.int64 else FLOATS))


def other_weights(weight):
    return (
        numpy_helper.from_array(np.asarray(each), weight.name) for each in other_arrays(numpy_helper.to_array(weight))
    )


def other_inputs(value):
    for code in (TensorProto.FLOAT16, TensorProto.INT32):
        other = copy.deepcopy(value)
        other.type.tensor_type.elem_type = code
        yield other
    for axis, length in itertools.product(range(len(value.type.tensor_type.shape.dim)), "01"):
        other = copy.deepcopy(value)
        other.type.tensor_type.shape.dim[axis].dim_param = length
        yield other
    other = copy.deepcopy(value)
    other.type.tensor_type.shape.dim.add(dim_value=1)
    yield other


def edge_edits(graph):
    """Yields with `graph` changed in one place, and changes it back afterwards."""
    kinds = [
        (graph.node[0].attribute, other_attributes),
        (graph.initializer, other_weights),
        (graph.input, other_inputs),
    ]
    for parts, others in kinds:
        for part in parts:
            original = copy.deepcopy(part)
            for other in others(original):
                part.CopyFrom(other)
                yield
            part.CopyFrom(original)
