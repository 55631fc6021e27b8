"""Arithmetic on shapes, which compiling turns into formulas, against ONNX Runtime, which runs it node by node."""

import numpy as np
import pytest
from onnx import TensorProto, numpy_helper

import anysize
from tests.support.differential import compare_at_sizes
from tests.support.models import make_model, node, random

INT, FLOAT, BOOL = TensorProto.INT64, TensorProto.FLOAT, TensorProto.BOOL


class Program:
    """Random nodes whose values all have two elements, starting from the height and the width."""

    def __init__(self, seed):
        self.rng = np.random.default_rng(seed)
        self.nodes, self.weights = [node("Shape", "x", "sides", start=2)], {}

    def of(self, *choices):
        return choices[self.rng.integers(len(choices))]

    def add(self, op, *inputs, **attributes):
        self.nodes.append(node(op, inputs, [f"v{len(self.nodes)}"], **attributes))
        return self.nodes[-1].output[0]

    def constant(self, values, dtype=np.int64):
        self.weights[name := f"c{len(self.weights)}"] = np.array(values, dtype)
        return name

    def integer(self, depth):
        if depth == 0:
            return self.of("sides", "sides", self.constant(self.rng.integers(-9, 33, 2)))
        a, add, constant = self.integer(depth - 1), self.add, self.constant
        return self.of(
            lambda: add(self.of("Add", "Sub", "Min", "Max"), a, self.integer(depth - 1)),
            lambda: add("Mul", a, self.integer(0)),
            lambda: add(self.of("Div", "Mod"), a, self.of("sides", constant(self.of(2, 7, 32, -3)))),
            lambda: add("Mod", a, constant(self.of(4, -5)), fmod=1),
            lambda: add(self.of("Abs", "Neg", "Sign"), a),
            lambda: add("Clip", a, constant(3), constant(40)),
            lambda: add("Where", self.condition(depth - 1), a, self.integer(0)),
            lambda: add("Cast", add("Cast", a, to=TensorProto.INT32), to=INT),
            lambda: add("Cast", self.of(self.real, self.real, self.condition)(depth - 1), to=INT),
            lambda: add("Cast", self.real(depth), to=INT),
            lambda: add("Gather", a, add("Mod", self.integer(0), constant(self.of(2, -2)))),
            lambda: add("Slice", a, constant([-1]), constant([-9]), constant([0]), constant([-1])),
            lambda: add("Expand", add(self.of("ReduceMax", "ReduceMin", "ReduceSum"), a), constant([2])),
            lambda: add("CumSum", a, constant(0), reverse=self.of(0, 1), exclusive=self.of(0, 1)),
        )()

    def real(self, depth):
        if depth == 0:
            return self.add("Cast", self.integer(0), to=FLOAT)
        a, add = self.real(depth - 1), self.add
        factor = self.constant(self.of(2, 0.5, 0.7, 3, 1 / 3, 1.1, 224), np.float32)
        return self.of(
            lambda: add(self.of("Add", "Sub", "Min", "Max"), a, self.real(depth - 1)),
            lambda: add(self.of("Mul", "Div"), a, factor),
            lambda: add("Div", a, add("Cast", "sides", to=FLOAT)),
            lambda: add(self.of("Floor", "Ceil", "Round", "Neg", "Relu"), a),
            lambda: add("Sqrt", add("Abs", a)),
            lambda: add("Cast", add("Mul", add("Cast", a, to=TensorProto.DOUBLE), self.constant(0.7, float)), to=FLOAT),
        )()

    def condition(self, depth):
        operand = self.of(self.integer, self.real)
        holds = self.add(
            self.of("Equal", "Less", "LessOrEqual", "Greater", "GreaterOrEqual"), operand(depth), operand(0)
        )
        return self.of(
            lambda: holds,
            lambda: self.add("Not", holds),
            lambda: self.add(self.of("And", "Or", "Xor"), holds, self.add("Cast", self.integer(0), to=BOOL)),
        )()


def images(seed, count=8, longest=100):
    rng = np.random.default_rng(seed)
    return [{"x": np.zeros((1, 1, *rng.integers(1, longest, 2)), np.float32)} for _ in range(count)]


@pytest.mark.parametrize("batch", range(4))
def test_random_arithmetic_gives_the_same_numbers_without_running(batch):
    for seed in range(100 * batch, 100 * (batch + 1)):
        program = Program(seed)
        value = program.add("Identity", program.integer(3))
        lengths = program.add("Mod", value, program.constant(11))
        filled = program.add("ConstantOfShape", lengths)
        engine = compare_at_sizes(program.nodes, images(seed), program.weights, outputs=[value, filled])
        assert None not in engine.output_shapes((1, 1, 9, 9))[filled], f"seed {seed} was left to run time"


@pytest.mark.parametrize("dtype", [np.int64, np.int32, np.float32])
@pytest.mark.parametrize(("start", "step"), [(0, 1), (3, 4), (50, -3)])
def test_a_range_up_to_a_size(start, step, dtype):
    nodes = [
        node("Shape", "x", "shape"),
        node("Gather", "shape last", "width"),
        node("CastLike", "width start", "limit"),
        node("Range", "start limit step", "y"),
    ]
    weights = {"last": np.int64(-1), "start": dtype(start), "step": dtype(step)}
    engine = compare_at_sizes(nodes, images(0), weights)
    assert engine.output_shapes((1, 1, 1, 20))["y"] == (len(range(start, 20, step)),)


def test_slices_between_computed_bounds():
    for seed in range(100):
        program = Program(seed)
        bounds = [program.integer(program.of(0, 1, 2)) for _ in range(2)]
        program.add("Slice", "x", *bounds, program.constant([2, 3]), program.constant([program.of(1, 2, -1), 1]))
        feeds = [{"x": random(*feed["x"].shape)} for feed in images(seed, longest=30)]
        compare_at_sizes(program.nodes, feeds, program.weights)


def test_an_expand_target_as_pytorch_writes_it():
    nodes = [
        node("Shape", "x", "batch", end=1),
        node("Concat", "batch kept", "wanted", axis=0),
        node("Shape", "wanted", "rank"),
        node("ConstantOfShape", "rank", "ones", value=numpy_helper.from_array(np.array([1]))),
        node("Neg", "ones", "minus"),
        node("Equal", "wanted minus", "is_kept"),
        node("Where", "is_kept ones wanted", "target"),
        node("Expand", "token target", "y"),
    ]
    weights = {"kept": np.array([-1, -1]), "token": np.ones((1, 1, 4), np.float32)}
    model = make_model(nodes, {"x": ["N", 3]}, ["y"], weights)
    assert anysize.load(model.SerializeToString()).outputs[0].shape == ("N", 1, 4)


def test_an_empty_batch_passes_a_minus_one():
    model = make_model([node("Reshape", "x target", "y")], {"x": ["N", 3, "H", "W"]}, ["y"], {"target": [0, -1]})
    assert anysize.load(model.SerializeToString()).run(np.zeros((0, 3, 4, 5), np.float32))["y"].shape == (0, 60)
