"""Elementwise operators and Cast on each type, with free sizes that broadcast in every way."""

import itertools

import numpy as np
import pytest
from onnx.reference import ReferenceEvaluator

import anysize
from tests.support.differential import compare_at_sizes, sample
from tests.support.matching import assert_matches
from tests.support.models import make_model, node
from tests.support.onnx_suite import INTEGERS, TYPES

UNARY = """Abs Acos Acosh Asin Asinh Atan Atanh Ceil Celu Cos Cosh Elu Erf Exp Floor Gelu HardSigmoid HardSwish IsInf
IsNaN LeakyRelu Log Mish Neg Reciprocal Relu Round Selu Shrink Sigmoid Sign Sin Sinh Softplus Softsign Sqrt Tan Tanh
ThresholdedRelu"""
ARITHMETIC = ["Add", "Sub", "Mul", "Div", "Max", "Min", "Equal", "Less", "LessOrEqual", "Greater", "GreaterOrEqual"]
SHAPE_PAIRS = [
    [(2, 3, 4, 5), (3, 4, 5)],
    [(2, 3, 4, 5), (3, 1, 1)],
    [(1, 1, 4, 1), (3, 1, 5)],
    [(2, 3, 1, 5), (1, 4, 1)],
    [(0, 3, 4, 5), (1, 1, 1)],
    [(2, 3, 4, 5), (3, 3, 5)],
    [(2, 3, 31, 29), (3, 1, 29)],
]


def unary_feeds():
    return [
        {"x": np.linspace(-6, 6, np.prod(shape), dtype=np.float32).reshape(shape)}
        for shape in [(2, 3, 5, 7), (1, 1, 1, 97)]
    ]


@pytest.mark.parametrize("op", UNARY.split())
def test_functions_of_one_float(op):
    compare_at_sizes([node(op, "x", "y")], unary_feeds())


@pytest.mark.parametrize(
    ("op", "attributes"),
    [
        ("Celu", {"alpha": 2.0}),
        ("Clip", {"min": -1.0, "max": 2.0}),
        ("Elu", {"alpha": 0.3}),
        ("Gelu", {"approximate": "tanh"}),
        ("Gelu", {"domain": "com.microsoft"}),
        ("FastGelu", {"domain": "com.microsoft"}),
        ("HardSigmoid", {"alpha": 0.3, "beta": 0.4}),
        ("QuickGelu", {"domain": "com.microsoft"}),
        ("Selu", {"alpha": 2.0, "gamma": 3.0}),
        ("Shrink", {"lambd": 1.5, "bias": 0.5}),
    ],
)
def test_attributes(op, attributes):
    compare_at_sizes([node(op, "x", "y", **attributes)], unary_feeds(), opset=9 if op == "Clip" else 21)


@pytest.mark.parametrize("op", ["BiasGelu", "FastGelu"])
def test_gelu_with_a_bias(op):
    bias = np.arange(7, dtype=np.float32) - 3
    compare_at_sizes([node(op, "x bias", "y", domain="com.microsoft")], unary_feeds(), {"bias": bias})


@pytest.mark.parametrize("dtype", [np.float32, np.float64, np.int32, np.int64])
@pytest.mark.parametrize("op", ARITHMETIC)
def test_broadcasting(op, dtype):
    rng = np.random.default_rng(0)
    feeds = [{"a": sample(rng, a, dtype), "b": sample(rng, b, dtype) * 2 + 25} for a, b in SHAPE_PAIRS]
    for feed in feeds:
        feed["b"] = feed["b"] - 26 if op != "Div" else feed["b"] * np.where(feed["b"] > 30, -1, 1).astype(dtype)
    compare_at_sizes([node(op, "a b", "y")], feeds)


@pytest.mark.parametrize("op", ["Where", "Sum", "Mean", "Max"])
def test_three_inputs_broadcast(op):
    rng = np.random.default_rng(0)
    first = bool if op == "Where" else np.float32
    feeds = [{"a": sample(rng, a, first), "b": sample(rng, b), "c": sample(rng, b[-1:])} for a, b in SHAPE_PAIRS]
    compare_at_sizes([node(op, "a b c", "y")], feeds)


@pytest.mark.parametrize("dtype", INTEGERS)
def test_integers_wrap_as_in_numpy(dtype):
    limits = np.iinfo(dtype)
    values = np.array([limits.min, limits.min + 1, 1, 2, 7, limits.max - 1, limits.max], dtype)
    feed = {"a": values[:, None], "b": values[values != 0]}
    ops = ["Add", "Sub", "Mul", "Mod", "Max", "Less", "Equal", "BitwiseAnd", "BitwiseXor"]
    model = make_model([node(op, "a b", op) for op in ops], feed, ops, opset=21)
    want = dict(zip(ops, ReferenceEvaluator(model).run(None, feed), strict=True))
    assert_matches(anysize.load(model.SerializeToString()).run(feed), want)


def test_every_cast():
    for source, (code, target) in itertools.product(TYPES.values(), TYPES.items()):
        x = np.array([0, 1, 2.75, 100, 127]).astype(source)
        model = make_model([node("Cast", "x", "y", to=code)], {"x": (source, ["L"])}, ["y"])
        got = anysize.load(model.SerializeToString(), threads=1).run(x)["y"]
        assert (got.dtype, got.tobytes()) == (np.dtype(target), x.astype(target).tobytes()), (source, target)


def test_dropout_is_refused_in_training_mode():
    weights = {"ratio": np.float32(0.5), "trains": np.bool_(True)}
    model = make_model([node("Dropout", "x ratio trains", "y")], {"x": [2]}, ["y"], weights)
    with pytest.raises(anysize.ModelError, match="export the model in evaluation mode"):
        anysize.load(model.SerializeToString())


def test_bad_data_names_its_node():
    inputs = {"a": (np.int64, ["L"]), "b": (np.int64, ["M"])}
    for op, complaint in [("Div", "an integer is divided by zero"), ("Gather", "index 5 is out of range")]:
        engine = anysize.load(make_model([node(op, "a b", "y", name="here")], inputs, ["y"]).SerializeToString())
        with pytest.raises(anysize.Error, match=f"{op} 'here'.*{complaint}"):
            engine.run({"a": np.array([1, 2]), "b": np.array([0, 5])})
