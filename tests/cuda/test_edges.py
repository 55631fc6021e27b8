"""The GPU's kernels at empty sizes and at values that exporters use as masks, against ONNX Runtime."""

import numpy as np
import pytest

import anysize
from tests.cuda.driver import Lent, counts, download
from tests.support.matching import OnnxRuntime, assert_matches
from tests.support.models import make_model, node, random

WHOLE = node("Cast", "x", "whole", to=7)
NUMBERS = {"zero": np.array([0]), "one": np.array([1]), "start": np.array(0), "step": np.array(1), "at": np.array(1)}
# Each reads 'x', which is [H, W] and holds small numbers, and gives 'y'.
EMPTY_CASES = {
    "Gather": [WHOLE, node("Gather", "table whole", "y")],
    "GatherElements": [WHOLE, node("GatherElements", "x whole", "y", axis=1)],
    "ScatterElements": [WHOLE, node("Neg", "x", "updates"), node("ScatterElements", "x whole updates", "y", axis=1)],
    "ReduceSum": [WHOLE, node("ReduceSum", "whole one", "y")],
    "Where": [node("IsNaN", "x", "test"), node("Neg", "x", "other"), node("Where", "test other x", "y")],
    "TopK": [node("TopK", "x zero", "y places")],
    "Softmax": [node("Softmax", "x", "y")],
    "Range": [node("Shape", "x", "sides"), node("Gather", "sides at", "end"), node("Range", "start end step", "y")],
}


def on_the_card(model, precision="fp32"):
    engine = anysize.load(model.SerializeToString(), "cuda", precision=precision)
    assert engine.fallbacks == []
    return engine


@pytest.mark.parametrize("op", EMPTY_CASES)
def test_either_side_may_be_empty(op):
    model = make_model(EMPTY_CASES[op], {"x": ["H", "W"]}, ["y"], NUMBERS | {"table": random(3, 5)})
    engine, oracle = on_the_card(model), OnnxRuntime(model)
    for shape in [(4, 3), (0, 3), (4, 0), (2, 7)]:
        x = 2 * np.tanh(random(*shape))
        assert_matches(engine.run(x), oracle.run(x))


def tokens(queries, keys):
    """They are exact in float16."""
    shapes = {"q": (2, queries, 8), "k": (2, 8, keys), "v": (2, keys, 8), "mask": (queries, keys)}
    return {name: np.round(4 * random(*shape, seed=ord(name[0]))) / 8 for name, shape in shapes.items()}


@pytest.mark.parametrize("precision", ["fp32", "fp16"])
def test_attention_without_queries_or_keys(precision):
    nodes = [node("MatMul", "q k", "scores"), node("Softmax", "scores", "weights"), node("MatMul", "weights v", "y")]
    inputs = {"q": [2, "Q", 8], "k": [2, 8, "K"], "v": [2, "K", 8], "mask": ["Q", "K"]}
    engine = on_the_card(make_model(nodes, inputs, ["y"]), precision)
    assert engine.run(tokens(0, 5))["y"].shape == (2, 0, 8)
    np.testing.assert_array_equal(engine.run(tokens(3, 0))["y"], np.zeros((2, 3, 8), np.float32), strict=True)


@pytest.mark.parametrize(("precision", "tolerance"), [("fp32", 1e-5), ("fp16", 2e-3)])
def test_attention_with_rows_that_are_all_hidden(precision, tolerance):
    nodes = [node("MatMul", "q k", "scores"), node("Add", "scores mask", "masked")]
    nodes += [node("Softmax", "masked", "weights"), node("MatMul", "weights v", "y")]
    inputs = tokens(6, 70)
    model = make_model(nodes, inputs, ["y"])
    engine, oracle = on_the_card(model, precision), OnnxRuntime(model)
    mask, lowest = inputs["mask"], np.finfo(np.float32).min
    mask[0], mask[1, :66], mask[2, 3:], mask[3] = lowest, lowest, -np.inf, -np.inf
    inputs["q"][1, 4, 0] = np.nan
    want = oracle.run(inputs)["y"]
    assert np.isnan(want[:, 3]).all() and np.isfinite(want[:, :3]).all()
    np.testing.assert_allclose(engine.run(inputs)["y"], want, atol=tolerance)


def test_a_scatter_leaves_its_data_to_other_readers_and_may_be_the_only_output_wanted():
    nodes = [node("Relu", "x", "data"), node("Cast", "at", "places", to=7)]
    nodes += [node("ScatterElements", "data places at", "y", axis=1), node("Neg", "data", "after")]
    nodes += [node("Concat", "after y", "joined", axis=0)]
    model = make_model(nodes, {"x": [2, "W"], "at": [2, 2]}, ["joined", "after"])
    inputs = {"x": random(2, 5), "at": np.array([[4, -4], [2, 0]], np.float32)}
    engine, want = on_the_card(model), OnnxRuntime(model).run(inputs)
    assert_matches(engine.run(inputs), want)
    assert_matches(engine.run(inputs, outputs=["joined"]), {"joined": want["joined"]})


def test_a_constant_that_grows_with_the_picture_is_not_uploaded_in_each_run():
    nodes = [node("Shape", "x", "sides"), node("Expand", "level sides", "flat"), node("Shape", "x", "end", end=1)]
    nodes += [node("Slice", "table zero end", "rows"), node("Concat", "x flat rows", "y", axis=1)]
    model = make_model(nodes, {"x": ["H", "W"]}, ["y"], NUMBERS | {"level": random(1, 1), "table": random(3000, 2)})
    engine, x = on_the_card(model), Lent(random(5, 7))
    assert_matches({"y": download(engine.run(x)["y"])}, OnnxRuntime(model).run(x.array))
    before = counts("cuMemcpyHtoDAsync_v2")
    engine.run(x)
    assert counts("cuMemcpyHtoDAsync_v2") == before
