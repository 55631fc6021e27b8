"""Random valid graphs with free sizes, held against the reference kernels and against ONNX Runtime.

python -m tests.support.random_graphs SECONDS [FIRST_SEED]

A graph grows a node at a time. ONNX Runtime computes each candidate at three input sizes, and one that it refuses at
any of them is dropped. So the steps below need not know when they are valid, and the answers are at hand at the end.
"""

import itertools
import os
import sys
import time
from unittest import mock

import numpy as np
import onnx
from onnx import TensorProto, helper

import anysize
from tests.support.matching import OnnxRuntime, mismatch
from tests.support.models import make_model, node, value_info
from tests.support.operators import Draw

OPSET = 19
STEPS = []


class Unsuitable(Exception):
    pass


class Grower(Draw):
    steps = STEPS
    most_elements = 100_000

    def __init__(self, seed):
        super().__init__(seed)
        self.channels = self.pick(1, 3, 4, 8, 12, 20)
        self.values = {"x": [self.normal(n, self.channels, *sides) for n, *sides in self.sizes()]}
        self.nodes, self.weights, self.results = [], {}, ["x"]
        # No rounding has happened to these, so comparing or rounding them gives one answer everywhere.
        self.exact = {"x"}

    def sizes(self):
        return [(self.int(1, 2), self.int(4, 12), self.int(4, 12)), (1, 13, 16), (2, self.int(14, 40), 17)]

    def grow(self, count):
        for _ in range(5 * count):
            x, kept = self.recent(), len(self.nodes)
            try:
                result = self.pick(*self.steps)(self, x)
                if all(0 < each.size < self.most_elements and np.abs(each).max() < 50 for each in self.values[result]):
                    self.results.append(result)
                    kept = len(self.nodes)
            except Unsuitable:
                pass
            del self.nodes[kept:]
            if len(self.results) > count:
                break
        outputs = list(dict.fromkeys([self.results[-1], self.pick(*self.results), self.pick(*self.results)]))
        sides = ["D", "H", "W"][5 - self.rank("x") :]
        return make_model(self.nodes, {"x": ["N", self.channels, *sides]}, outputs, self.weights, OPSET)

    def recent(self):
        return self.results[-1] if self.int(0, 2) else self.pick(*self.results)

    def rank(self, x):
        return self.values[x][0].ndim

    def axis(self, x):
        self.need(self.rank(x) > 0)
        return self.int(-self.rank(x), self.rank(x) - 1)

    def length(self, x, axis):
        """Of an axis that is the same at every size."""
        self.need(-self.rank(x) <= axis < self.rank(x))
        lengths = {each.shape[axis] for each in self.values[x]}
        self.need(len(lengths) == 1)
        return lengths.pop()

    def need(self, condition):
        if not condition:
            raise Unsuitable

    def add(self, op, *inputs, outputs=1, exact=False, captures=(), **attributes):
        """An input is a name, or an array or list that becomes a weight. Returns one of the outputs."""
        names = [each if isinstance(each, str) else self.weight(each) for each in inputs]
        results = [f"{op}{len(self.values)}_{i}" for i in range(outputs)]
        step = node(op, names, results, **attributes)
        fed = [name for name in dict.fromkeys([*names, *captures]) if name in self.values]
        forms = {name: (self.values[name][0].dtype, [None] * self.rank(name)) for name in fed}
        weights = {name: self.weights[name] for name in names if name in self.weights}
        try:
            oracle = OnnxRuntime(make_model([step], forms, results, weights, OPSET), optimize=False)
            runs = [
                oracle.run({name: self.values[name][size] for name in fed}) for size in range(len(self.values["x"]))
            ]
        except Exception:
            raise Unsuitable from None
        self.need(len({run[results[0]].ndim for run in runs}) == 1)
        self.nodes.append(step)
        self.values.update({name: [run[name] for run in runs] for name in results})
        if exact and self.exact.issuperset(name for name in fed if self.values[name][0].dtype.kind == "f"):
            self.exact.update(results)
        return self.pick(*results)

    def weight(self, value):
        name = f"w{len(self.weights)}"
        self.weights[name] = np.asarray(value, np.int64 if isinstance(value, list | int) else None)
        return name

    def size(self, x, axis):
        return self.add("Gather", self.add("Shape", x), [axis])

    def window(self, rank):
        kernel = self.pick([3] * rank, [1] * rank, self.ints(rank, 1, 4))
        pads = self.pick([k // 2 for k in kernel * 2], [self.int(0, k - 1) for k in kernel * 2])
        return {"kernel_shape": kernel, "pads": pads, "strides": self.pick([1] * rank, self.ints(rank, 1, 3))}


def step(weight=1):
    return lambda function: STEPS.extend([function] * weight) or function


@step(6)
def convolve(g, x):
    channels, rank, transposed = g.length(x, 1), g.rank(x) - 2, g.int(0, 4) == 0
    g.need(rank > 0)
    group = g.pick(1, 1, 1, channels, 2)
    outputs, window = group * g.pick(1, 2) if group > 2 else g.pick(channels, 4, 8, 18, 34), g.window(rank)
    shape = [channels, outputs // group] if transposed else [outputs, channels // group]
    weights = g.normal(*shape, *window["kernel_shape"])
    weights /= np.float32(np.sqrt(max(weights.size / outputs, 1)))
    if g.int(0, 4) == 0:
        window["dilations"] = g.ints(rank, 1, 3)
    elif not transposed and max(window["strides"]) <= min(window["kernel_shape"]) and g.int(0, 4) == 0:
        window.update(pads=None, auto_pad=g.pick("SAME_UPPER", "SAME_LOWER", "VALID"))
    bias = [g.normal(outputs)] * g.int(0, 1)
    return g.add("ConvTranspose" if transposed else "Conv", x, weights, *bias, group=group, **window)


@step(2)
def pool(g, x):
    g.need(g.rank(x) > 2)
    window = g.window(g.rank(x) - 2)
    # ONNX Runtime alone gives a result for a window that is longer than its input.
    g.need(all(min(each.shape[2:]) >= max(window["kernel_shape"]) for each in g.values[x]))
    # It also miscounts the pads unless they are equal.
    counts_pads = g.int(0, 1) if len(set(window["pads"])) == 1 else 0
    return g.pick(
        lambda: g.add("MaxPool", x, ceil_mode=g.int(0, 1), exact=True, **window),
        lambda: g.add("AveragePool", x, count_include_pad=counts_pads, **window),
        lambda: g.add(g.pick("GlobalAveragePool", "GlobalMaxPool"), x),
    )()


@step(4)
def activate(g, x):
    unary = ["Relu", "Sigmoid", "Tanh", "HardSwish", "HardSigmoid", "LeakyRelu", "Elu", "Erf", "Softplus", "Abs", "Sin"]
    return g.pick(
        lambda: g.add(g.pick(*unary), x),
        lambda: g.add("Clip", x, g.uniform(-2, 0), g.pick("", g.uniform(0, 3)), exact=True),
        lambda: g.add("Mul", x, g.add(g.pick("Sigmoid", "HardSigmoid"), x)),
        lambda: g.add("Pow", x, np.float32(g.pick(2, 3))),
    )()


@step(4)
def combine(g, x):
    return g.add(g.pick("Add", "Add", "Sub", "Mul", "Max", "Min"), *g.rng.permutation([x, g.pick(*g.results)]).tolist())


@step(3)
def scale(g, x):
    axis = g.axis(x) % g.rank(x)
    shape = g.pick([], [g.length(x, axis), *[1] * (g.rank(x) - 1 - axis)])
    op, other = g.pick("Add", "Sub", "Mul", "Div", "PRelu"), g.uniform(0.5, 2, *shape)
    return g.add(op, *([other, x] if op in {"Add", "Sub", "Mul"} and g.int(0, 1) else [x, other]))


@step(2)
def normalize(g, x):
    def parameters(axis, count):
        return [g.uniform(0.5, 2, g.length(x, axis)) for _ in range(count)]

    return g.pick(
        lambda: g.add("BatchNormalization", x, *parameters(1, 4)),
        lambda: g.add("InstanceNormalization", x, *parameters(1, 2), epsilon=0.1),
        lambda: g.add("LayerNormalization", x, *parameters(-1, 2), epsilon=0.1),
        lambda: g.add(g.pick("Softmax", "LogSoftmax"), x, axis=g.axis(x)),
    )()


@step()
def reduce(g, x):
    op = g.pick("ReduceMean", "ReduceMax", "ReduceMin", "ReduceSum", "ReduceL2", "ReduceLogSumExp")
    return g.add(op, x, sorted({g.axis(x) % g.rank(x) for _ in range(2)}), keepdims=g.pick(0, 1, 1))


@step(2)
def multiply(g, x):
    if g.int(0, 2) == 0 and g.rank(x) > 1:
        swapped = g.add("Transpose", x, perm=[*range(g.rank(x) - 2), g.rank(x) - 1, g.rank(x) - 2])
        return g.add("MatMul", g.add("Tanh", x), g.add("Softmax", swapped, axis=-2))
    depth = g.length(x, -1)
    return g.add("MatMul", x, g.normal(depth, g.pick(depth, 1, 7, 24)) / np.float32(np.sqrt(depth)))


@step(2)
def resize(g, x):
    g.need(g.rank(x) == 4)
    mode, like = g.pick("nearest", "linear", "cubic"), g.pick(*g.results)
    coordinates = g.pick("half_pixel", "pytorch_half_pixel", "align_corners", "asymmetric")
    if g.int(0, 1):
        target = [np.float32([1, 1, g.pick(0.5, 1, 1.5, 2), g.pick(0.7, 1, 2, 3)])]
    else:
        target = ["", g.add("Concat", g.add("Shape", x, end=2), g.add("Shape", like, start=-2), axis=0)]
    rounding = {"nearest_mode": "floor"} if mode == "nearest" else {}
    return g.add("Resize", x, "", *target, mode=mode, coordinate_transformation_mode=coordinates, **rounding)


@step(2)
def cut(g, x):
    axis = g.axis(x)
    half = g.add("Div", g.size(x, axis), [2])
    start, end = g.pick([0], [1], [-3], half), g.pick([2**63 - 1], [-1], [5], half)
    return g.pick(
        lambda: g.add("Slice", x, start, end, [axis], [g.pick(1, 1, 2)], exact=True),
        lambda: g.add("Slice", x, [-1], [-(2**63)], [axis], [g.pick(-1, -2)], exact=True),
        lambda: g.add("Split", x, outputs=2, num_outputs=2, axis=axis, exact=True),
        lambda: g.add("Gather", x, g.pick(0, -1, [0], [-1, 0, 0]), axis=axis, exact=True),
    )()


@step(3)
def join(g, x):
    parts = [x, *(g.pick(x, *g.results[-4:]) for _ in range(g.int(1, 2)))]
    return g.add("Concat", *g.rng.permutation(parts).tolist(), axis=g.pick(1, g.axis(x)), exact=True)


@step(2)
def pad(g, x):
    axes = g.pick([g.axis(x)], [-2, -1])
    mode = g.pick("constant", "constant", "edge", "reflect")
    # ONNX Runtime reflects only once.
    g.need(mode != "reflect" or all(min(each.shape[axes[0] :]) > 3 for each in g.values[x]))
    return g.add("Pad", x, g.ints(2 * len(axes), 0, 3), g.pick("", g.uniform(-1, 1)), axes, mode=mode, exact=True)


@step(4)
def rearrange(g, x):
    rank, axis = g.rank(x), g.axis(x) % g.rank(x)
    return g.pick(
        lambda: g.add("Transpose", x, perm=g.rng.permutation(rank).tolist(), exact=True),
        lambda: g.add("Reshape", x, [*[0] * axis, -1], exact=True),
        lambda: g.add("Reshape", x, g.add("Shape", g.pick(*g.results)), exact=True),
        lambda: g.add("Reshape", x, g.add("Concat", [0, 2, -1], g.add("Shape", x, start=2), axis=0), exact=True),
        lambda: g.add(g.pick("Squeeze", "Unsqueeze"), x, [axis], exact=True),
        lambda: g.add("DepthToSpace", x, blocksize=2, mode=g.pick("DCR", "CRD"), exact=True),
        lambda: g.add("Tile", x, [2 if each == axis else 1 for each in range(rank)], exact=True),
        lambda: g.add("Expand", x, g.add("Shape", g.pick(*g.results)), exact=True),
    )()


@step(2)
def decide(g, x):
    g.need(x in g.exact)
    positive = g.add("Greater", x, np.float32(0))
    steps = (np.float32(1 / 16), np.uint8(g.int(100, 150)))
    return g.pick(
        lambda: g.add("Where", positive, x, g.pick(*g.results)),
        lambda: g.add("Cast", g.add("ArgMax", x, axis=g.axis(x)), to=TensorProto.FLOAT),
        lambda: g.add("GatherND", x, g.add("Transpose", g.add("NonZero", positive))),
        lambda: g.add("DequantizeLinear", g.add("QuantizeLinear", x, *steps), *steps),
    )()


@step()
def branch_or_repeat(g, x):
    def body(nodes, inputs, outputs):
        return helper.make_graph(nodes, "body", inputs, [helper.make_empty_tensor_value_info(name) for name in outputs])

    a, b, state = (f"{letter}{len(g.values)}" for letter in "abs")
    if g.int(0, 1):
        is_large = g.add("Greater", g.size(x, g.axis(x)), [g.int(1, 14)])
        branches = {
            "then_branch": body([node("Neg", x, a)], [], [a]),
            "else_branch": body([node("Abs", x, b)], [], [b]),
        }
        return g.add("If", is_large, captures=[x], **branches)
    inputs = [value_info(a, (np.int64, [])), value_info(b, (np.bool_, [])), value_info(state, [None] * g.rank(x))]
    nodes = [node("Tanh", state, f"{state}t"), node("Add", [f"{state}t", x], f"{state}n"), node("Identity", b, f"{b}n")]
    return g.add("Loop", g.int(0, 3), "", x, captures=[x], body=body(nodes, inputs, [f"{b}n", f"{state}n"]))


def amplifies_rounding(model, x, name):
    """Whether a change in the last bits of the input is enough to make ONNX Runtime disagree with itself."""
    oracle, noise = OnnxRuntime(model, optimize=False), np.random.default_rng(0).normal(1, 3e-6, x.shape)
    return mismatch(oracle.run(x * noise.astype(np.float32))[name], oracle.run(x)[name]) is not None


def check(seed):
    """Raises an AssertionError that shows the model."""
    grower = Grower(seed)
    model = grower.grow(grower.int(2, 14))
    for isa, threads in [(os.environ.get("ANYSIZE_ISA", ""), 1 + seed % 2), ("reference", 1)]:
        try:
            with mock.patch.dict(os.environ, ANYSIZE_ISA=isa):
                engine = anysize.load(model.SerializeToString(), threads=threads)
            for size, x in enumerate(grower.values["x"]):
                for name, got in engine.run(x).items():
                    fault = mismatch(got, grower.values[name][size])
                    assert not fault or amplifies_rounding(model, x, name), f"'{name}' at {x.shape}: {fault}"
        except (AssertionError, anysize.Error) as error:
            del model.graph.initializer[:]
            raise AssertionError(f"seed {seed} on '{isa}': {error}\n{onnx.printer.to_text(model)}") from None


def main(check, seconds, first_seed=1000):
    end, failures = time.monotonic() + seconds, 0
    for seed in itertools.takewhile(lambda _: time.monotonic() < end, itertools.count(first_seed)):
        try:
            check(seed)
        except AssertionError as error:
            print(error, flush=True)
            failures += 1
    print(f"{failures} of {seed + 1 - first_seed} graphs failed")
    return failures > 0


if __name__ == "__main__":
    sys.exit(main(check, *map(int, sys.argv[1:])))
