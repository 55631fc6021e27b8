"""Frozen models for testing `unfreeze`. A case is a function that writes its model for one size, as a tracer would."""

import numpy as np
import onnx

import anysize
from tests.support.matching import OnnxRuntime, assert_matches
from tests.support.models import make_model, node, random


class Tracer:
    """`t.Relu(x)` adds a node and gives its output's name. Lists become int64 weights, and arrays weights."""

    def __init__(self):
        self.nodes, self.weights = [], {}

    def name_of(self, operand):
        if isinstance(operand, str):
            return operand
        name = f"w{len(self.weights)}"
        self.weights[name] = np.int64(operand) if isinstance(operand, list) else operand
        return name

    def __getattr__(self, op):
        def add(*operands, outputs=1, **attributes):
            name = f"{op}{len(self.nodes)}"
            names = [f"{name}_{index}" for index in range(outputs)]
            self.nodes.append(node(op, [self.name_of(each) for each in operands], names, name=name, **attributes))
            return names[0] if outputs == 1 else names

        return add


def traced(case, n, h, w, declared=None):
    tracer = Tracer()
    output = case(tracer, n, h, w)
    model = make_model(
        tracer.nodes, {"x": declared or [n, 4, h, w]}, [output], tracer.weights, getattr(case, "opset", 17)
    )
    model.producer_name = getattr(case, "producer", "")
    return model


def export(case, n, h, w, declared=None):
    return traced(case, n, h, w, declared).SerializeToString()


def at_opset(opset):
    def mark(case):
        case.opset = opset
        return case

    return mark


def by_pytorch(case):
    case.producer = "pytorch"
    return case


def half(t, x="x"):
    return t.Conv(x, random(4, 4, 3, 3), strides=[2, 2], pads=[1] * 4)


def up(length):
    return -(-length // 2)


def tokens(t, n, count, x="x"):
    return t.Transpose(t.Reshape(x, [n, 4, count]), perm=[0, 2, 1])


def grid(h, w):
    return np.stack(np.meshgrid(np.arange(w), np.arange(h)), -1).astype(np.float32)


OTHER_SIZES = [(1, 23, 14), (2, 8, 33)]


def assert_repairs(repair, case, sizes=OTHER_SIZES):
    onnx.checker.check_model(bytes(repair), full_check=True)
    for n, h, w in sizes:
        x = random(n, 4, h, w)
        want = list(OnnxRuntime(export(case, n, h, w)).run(x).values())
        for runner in (OnnxRuntime(bytes(repair)), anysize.load(bytes(repair))):
            assert_matches(*runner.run(x).values(), *want)
