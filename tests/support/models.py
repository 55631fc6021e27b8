"""Small ONNX models, built in a few lines.

model = make_model([node("Relu", "x", "y")], {"x": ["N", 3, "H", "W"]}, ["y"])
engine = anysize.load(model.SerializeToString())
"""

import numpy as np
from onnx import helper, numpy_helper


def node(op, inputs, outputs, name=None, **attributes):
    """`inputs` and `outputs` are lists of names, or names with spaces between them."""
    inputs, outputs = (names.split() if isinstance(names, str) else names for names in (inputs, outputs))
    return helper.make_node(op, inputs, outputs, name=name, **attributes)


def value_info(name, form):
    """`form` is a shape of a float32 tensor (a list of lengths and names), a (dtype, shape) tuple, or an array."""
    if isinstance(form, np.ndarray):
        form = (form.dtype, list(form.shape))
    dtype, shape = form if isinstance(form, tuple) else (np.float32, form)
    return helper.make_tensor_value_info(name, helper.np_dtype_to_tensor_dtype(np.dtype(dtype)), shape)


def make_model(nodes, inputs, outputs, weights=None, opset=17):
    """`inputs` is a dict of forms, as `value_info` takes. So is `outputs`, or just a list of names."""
    if isinstance(outputs, dict):
        declared = [value_info(name, form) for name, form in outputs.items()]
    else:
        declared = [helper.make_empty_tensor_value_info(name) for name in outputs]
    graph = helper.make_graph(
        nodes,
        "test",
        [value_info(name, form) for name, form in inputs.items()],
        declared,
        [numpy_helper.from_array(np.asarray(array), name) for name, array in (weights or {}).items()],
    )
    domains = sorted({each.domain for each in nodes} - {""})
    opsets = [helper.make_opsetid("", opset), *(helper.make_opsetid(domain, 1) for domain in domains)]
    return helper.make_model(graph, opset_imports=opsets, ir_version=10)


def random(*shape, seed=0):
    return np.random.default_rng([seed, *shape]).standard_normal(shape, dtype=np.float32)


def small_net(shape=("N", 3, "H", "W")):
    """Takes every size. 'input' gives 'features', [N, 8, ceil(H/2), ceil(W/2)], and 'scores', [N, 8]."""
    nodes = [
        node("Conv", "input w1 b1", "stem", name="stem", pads=[1] * 4, strides=[2, 2]),
        node("Relu", "stem", "active"),
        node("Conv", "active w2", "features", name="body", pads=[1] * 4),
        node("GlobalAveragePool", "features", "pooled"),
        node("Flatten", "pooled", "scores"),
    ]
    weights = {"w1": random(16, 3, 3, 3) / 5, "b1": random(16), "w2": random(8, 16, 3, 3) / 12}
    return make_model(nodes, {"input": list(shape)}, ["features", "scores"], weights)


def pyramid():
    """Takes only sides that are multiples of 4: its Add 'join' meets 'input' with a copy shrunk and grown by 4."""
    nodes = [
        node("Conv", "input w", "coarse", pads=[1] * 4, strides=[4, 4]),
        node("Resize", ["coarse", "", "scales"], "grown", mode="nearest"),
        node("Concat", "input input", "twice", axis=1),
        node("Add", "twice grown", "output", name="join"),
    ]
    weights = {"w": random(6, 3, 3, 3), "scales": np.array([1, 1, 4, 4], np.float32)}
    return make_model(nodes, {"input": ["N", 3, "H", "W"]}, ["output"], weights)


def two_inputs():
    """'image', [N, 3, H, W], times 'gain', [C] with C of 1 or W, gives 'product'."""
    return make_model([node("Mul", "image gain", "product")], {"image": ["N", 3, "H", "W"], "gain": ["C"]}, ["product"])


def identity(dtype=np.float32, rank=4):
    """'x' gives 'y', with every axis free."""
    return make_model([node("Identity", "x", "y")], {"x": (dtype, [f"d{axis}" for axis in range(rank)])}, ["y"])


def save(model, path):
    path.write_bytes(model.SerializeToString())
    return path
