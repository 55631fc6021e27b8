"""Models that are very large, and tiny ones that ask for the impossible. For the figures of docs/reliability.md:

python -m tests.support.extreme_models
"""

import json
import resource
import tempfile
from pathlib import Path

import numpy as np
from onnx import AttributeProto, TensorProto, helper, numpy_helper

from tests.support.command import run_python
from tests.support.models import make_model, node, random, save, value_info

PICTURE = {"x0": ["N", 4, "H", "W"]}


def chained(block, nodes_each, weights=None):
    """A family of models, by their number of nodes: `block(before, after)` again and again."""

    def make(count):
        blocks = count // nodes_each
        nodes = [each for i in range(blocks) for each in block(f"x{i}", f"x{i + 1}")]
        return make_model(nodes, PICTURE, [f"x{blocks}"], weights)

    return make


def residual_block(x, y):
    return [node("Conv", [x, "w"], f"{y}c", pads=[1] * 4), node("Add", [f"{y}c", x], f"{y}a"), node("Tanh", f"{y}a", y)]


def reshape_block(x, y):
    flat = [node("Shape", x, f"{y}s"), node("Flatten", x, f"{y}f"), node("Softmax", f"{y}f", f"{y}m")]
    return [*flat, node("Reshape", [f"{y}m", f"{y}s"], y)]


def data_sized_block(x, y):
    found = [node("NonZero", x, f"{y}n"), node("GatherND", [x, f"{y}t"], f"{y}g")]
    return [
        *found,
        node("Transpose", f"{y}n", f"{y}t"),
        node("ReduceMax", f"{y}g", f"{y}m"),
        node("Min", [x, f"{y}m"], y),
    ]


def graph_of(nodes, inputs, outputs):
    declared = [value_info(name, form) for name, form in inputs.items()]
    return helper.make_graph(nodes, "body", declared, [helper.make_empty_tensor_value_info(name) for name in outputs])


def loop_block(x, y):
    body = graph_of([node("Concat", "s s", "t", axis=0)], {"i": (np.int64, []), "c": (np.bool_, []), "s": None}, "ct")
    return [node("Loop", ["one", "", x], f"{y}l", body=body), node("Slice", [f"{y}l", "zero", "one"], y)]


def side_by_side(count):
    nodes = [node("Relu", "x0", f"y{i}") for i in range(count)]
    return make_model([*nodes, node("Concat", [f"y{i}" for i in range(count)], "y", axis=1)], PICTURE, ["y"])


def alive_at_once(count):
    nodes = [node("Tanh", "x0", f"y{i}") for i in range(count // 2)]
    nodes += [node("Max", [f"x{i}", f"y{i}"], f"x{i + 1}") for i in range(count // 2)]
    return make_model(nodes, PICTURE, [f"x{count // 2}"])


def scaled_again_and_again(count):
    model = chained(lambda x, y: [node("Mul", [x, "one"], y)], 1, {"one": np.float32(1), "w": random(4, 4, 1, 1)})(
        count
    )
    model.graph.node[0].CopyFrom(node("Conv", "x0 w", "x1"))
    return model


LARGE = {
    "residual blocks": chained(residual_block, 3, {"w": random(4, 4, 3, 3) / 8}),
    "computed reshapes": chained(reshape_block, 4),
    "sizes that the data decides": chained(data_sized_block, 5),
    "loops": chained(loop_block, 3, {"zero": np.int64([0]), "one": np.int64([1])}),
    "branches into one Concat": side_by_side,
    "Concats into Concats": chained(lambda x, y: [node("Concat", [x, "x0"], y, axis=1)], 1),
    "all alive at once": alive_at_once,
    "one convolution's scales": scaled_again_and_again,
}


def too_many_nodes():
    model = make_model([], PICTURE, ["x0"])
    model.graph.MergeFromString(helper.make_graph([node("Relu", "x0", "y")], "", [], []).SerializeToString() * 200_001)
    return model


def empty_structs():
    """Two bytes of file for each. A second `graph` field continues the first."""
    return make_model([], PICTURE, ["x0"]).SerializeToString() + b"\x3a\x80\x80\x80\x10" + b"\x2a\x00" * 2**24


def doubling_functions(leaf, call=lambda name, a, b: node(name, a, b, domain="own")):
    opsets = [helper.make_opsetid("", 18), helper.make_opsetid("own", 1)]
    bodies = [[call(f"F{i + 1}", "a", "m"), call(f"F{i + 1}", "m", "b")] for i in range(30)] + [leaf]
    model = make_model([node("F0", "x0", "y", domain="own")], PICTURE, ["y"], opset=18)
    model.functions.extend(
        helper.make_function("own", f"F{i}", "a", "b", body, opsets) for i, body in enumerate(bodies)
    )
    return model


def doubling_graph_argument():
    """Each function hands the next a graph that holds, twice, the one that it was given."""

    def call(name, a, b):
        choice = node("If", "a", "chosen")
        for branch in ("then_branch", "else_branch"):
            choice.attribute.add(name=branch, type=AttributeProto.GRAPH, ref_attr_name="g")
        return node(name, a, b, domain="own", g=graph_of([choice], {}, ["chosen"]))

    model = doubling_functions([node("Relu", "a", "b")], call)
    model.graph.node[0].attribute.append(helper.make_attribute("g", graph_of([], {}, ["x0"])))
    return model


def loops_in_loops():
    """Each body changes its state's shape, so it is analysed twice for each time that the one around it is."""
    inner = []
    for depth in range(28):
        inputs = {f"i{depth}": (np.int64, []), f"c{depth}": (np.bool_, []), f"s{depth}": None}
        grow = node("Concat", [f"s{depth}", "x0"], f"t{depth}", axis=0)
        body = graph_of([grow, *inner], inputs, [f"c{depth}", f"t{depth}"])
        inner = [node("Loop", ["two", "", "x0"], f"y{depth}", body=body)]
    return make_model(inner, PICTURE, ["y27"], {"two": np.int64(2)})


def formula(block, count):
    """The input's sizes go through `block` again and again, and then shape the output."""
    nodes = [node("Shape", "x0", "s0"), *(each for i in range(count) for each in block(f"s{i}", f"s{i + 1}"))]
    weights = {"three": np.int64([3]), "next": np.int64([1, 2, 3, 0]), "two": np.int64([2])}
    return make_model([*nodes, node("ConstantOfShape", f"s{count}", "y")], PICTURE, ["y"], weights)


def multiplying_out(s, t):
    return [node("Gather", [s, "next"], f"{t}g"), node("Add", [s, f"{t}g"], f"{t}a"), node("Mul", [f"{t}a", s], t)]


def looping(trips, item=None, depth=1):
    """It goes on while the input's maximum equals itself, which only a run can tell."""
    inner = []
    for level in range(depth):
        inputs = {f"i{level}": (np.int64, []), f"c{level}": (np.bool_, [])}
        emitted = inner[0].output[0] if inner else item or "top"
        nodes = [*inner, node("Identity", "yes", f"go{level}"), node("Identity", emitted, f"item{level}")]
        body = graph_of(nodes, inputs, [f"go{level}", f"item{level}"])
        inner = [node("Loop", ["trips", ""], f"y{level}", body=body)]
    nodes = [node("ReduceMax", "x0", "top", keepdims=0), node("Equal", "top top", "yes"), *inner]
    return make_model(nodes, PICTURE, inner[0].output, {"trips": np.int64(trips), "large": np.ones(50_000, np.float32)})


def doubling_constant():
    nodes = [node("Concat", [f"c{i}", f"c{i}"], f"c{i + 1}", axis=0) for i in range(40)]
    return make_model([*nodes, node("ReduceSum", "c40", "y")], PICTURE, ["y"], {"c0": np.float32([1])})


def product_of_constants():
    nodes = [node("ConstantOfShape", "side", "a"), node("Einsum", "a a", "y", equation="ab,cd->abcd")]
    return make_model(nodes, PICTURE, ["y"], {"side": np.int64([2000, 2000])})


def sparse_weights():
    model = make_model([node("Sum", [f"w{i}" for i in range(100)], "y")], PICTURE, ["y"])
    for i in range(100):
        parts = numpy_helper.from_array(np.float32([1]), f"w{i}"), numpy_helper.from_array(np.int64([0]))
        model.graph.sparse_initializer.append(helper.make_sparse_tensor(*parts, [10**8]))
    return model


def sized_by_data():
    nodes = [node("Cast", "x0", "ones", to=TensorProto.INT64), node("ReduceMax", "ones", "one", keepdims=0)]
    nodes += [node("Mul", "one vast", "shape"), node("ConstantOfShape", "shape", "y")]
    return make_model(nodes, PICTURE, ["y"], {"vast": np.int64([2**20, 2**20])})


def one_node(op, weights=None, **attributes):
    return lambda: make_model([node(op, ["x0", *(weights or {})], "y", **attributes)], PICTURE, ["y"], weights)


# Each with words from its refusal, which comes on loading or on a run with an input of ones.
IMPOSSIBLE = {
    "nodes": (too_many_nodes, "more than 200000 nodes"),
    "structure": (empty_structs, "apart from its weights"),
    "functions": (lambda: doubling_functions([node("Relu", "a", "b")]), "functions expand to more than"),
    "constants in functions": (
        lambda: doubling_functions([node("Constant", [], "b", value=numpy_helper.from_array(np.ones(9999)))]),
        "functions expand to more than",
    ),
    "graphs as arguments": (doubling_graph_argument, "functions expand to more than"),
    "loops in loops": (loops_in_loops, "too much work"),
    "formula": (lambda: formula(multiplying_out, 40), "too much work"),
    "trips": (lambda: looping(2**62), "more than 500000 trips"),
    "trips in loops in loops": (lambda: looping(1000, depth=4), "more than 500000 trips"),
    "a loop's stack": (lambda: looping(400_000, "large"), "memory"),
    "doubling constant": (doubling_constant, "memory"),
    "product of constants": (product_of_constants, "memory"),
    "sparse weights": (sparse_weights, "when dense"),
    "a size from the data": (sized_by_data, "memory"),
    "resize": (one_node("Resize", {"roi": np.float32([]), "scales": np.float32([1, 1, 1e5, 1e5])}), "memory"),
    "window": (one_node("LpPool", kernel_shape=[2**23] * 2, pads=[2**22] * 4), "the limit is 16777216 elements"),
    "axes": (one_node("Reshape", {"shape": np.ones(10**6, np.int64)}), "the limit is 64"),
}

ATTEMPT = """
import json, sys, time, numpy, anysize
start, report = time.process_time(), {}
try:
    engine = anysize.load(sys.argv[1], threads=1, memory_limit=256 << 20)
    report["load"] = time.process_time() - start
    report["shape"] = next(iter(engine.run(numpy.ones((1, 4, 3, 3), numpy.float32)).values())).shape
except anysize.Error as error:
    report["refusal"] = str(error)
print(json.dumps({**report, "all": time.process_time() - start}))
"""


def attempt(model):
    """Loads and runs it in a process that may have 1 GB of address space, and that is ended if it hangs."""

    def confine():
        resource.setrlimit(resource.RLIMIT_AS, (10**9, 10**9))
        resource.setrlimit(resource.RLIMIT_CPU, (60, 60))

    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "model.onnx")
        path.write_bytes(model) if isinstance(model, bytes) else save(model, path)
        done = run_python("-c", ATTEMPT, path, preexec_fn=confine, env={"OPENBLAS_NUM_THREADS": "1"})
    return json.loads(done.stdout)


if __name__ == "__main__":
    for name, make in LARGE.items():
        small, large = (attempt(make(count))["load"] for count in (2000, 20_000))
        print(f"{name:30} loads in {small:.3f} s at 2,000 nodes and {large:.3f} s at 20,000", flush=True)
    for name, (make, _) in IMPOSSIBLE.items():
        print(f"{name:30} is refused in {attempt(make())['all']:.3f} s", flush=True)
