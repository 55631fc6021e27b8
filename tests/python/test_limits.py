"""A model within the limits loads and runs, one beyond them is refused, and neither needs more than 1 GB."""

import pickle

import numpy as np
import pytest
from onnx import TensorProto

import anysize
from tests.support.extreme_models import IMPOSSIBLE, LARGE, PICTURE, attempt, looping, residual_block
from tests.support.matching import OnnxRuntime, assert_matches
from tests.support.models import make_model, node, random, save, small_net

X = random(1, 4, 6, 5)


def load(model, **options):
    return anysize.load(model.SerializeToString(), threads=1, **options)


@pytest.mark.parametrize("family", LARGE)
def test_twenty_thousand_nodes(family):
    assert "refusal" not in attempt(LARGE[family](20_000))
    # Long enough to pass each point at which fusing or nesting gives up.
    model = LARGE[family](300)
    assert_matches(load(model).run(X), OnnxRuntime(model, optimize=False).run(X))


@pytest.mark.parametrize("kind", IMPOSSIBLE)
def test_the_impossible_is_refused(kind):
    make, words = IMPOSSIBLE[kind]
    assert words in attempt(make())["refusal"]


def test_each_run_may_make_all_the_trips():
    engine = load(looping(251_000))
    for _ in range(2):
        assert np.array_equal(engine.run(X)["y0"], np.full(251_000, X.max()))


def test_constants_that_are_too_costly_to_fold_are_computed_in_the_run():
    nodes = [node("ConstantOfShape", "shape", "c0")]
    nodes += [node("Add", [f"c{i}", "one"], f"c{i + 1}") for i in range(50)]
    nodes += [node("ReduceMax", "c50", "top", keepdims=0), node("Mul", "x0 top", "y")]
    model = make_model(nodes, PICTURE, ["y"], {"shape": np.int64([2**20]), "one": np.float32(1)})
    engine = load(model)
    assert engine.memory_needed(X.shape) > 4 * 2**20
    assert_matches(engine.run(X)["y"], 50 * X)


def test_a_memory_limit_refuses_a_size_with_the_bytes_that_it_needs():
    x = random(1, 3, 200, 300)
    needed = load(small_net()).memory_needed(x.shape)
    assert_matches(load(small_net(), memory_limit=needed).run(x), OnnxRuntime(small_net()).run(x))

    engine = pickle.loads(pickle.dumps(load(small_net(), memory_limit=needed - 1)))
    for action in (lambda: engine.run(x), lambda: engine.output_shapes(x.shape)):
        with pytest.raises(anysize.ShapeError, match=rf"\({needed} bytes\), and the memory limit is"):
            action()
    assert engine.memory_needed(x.shape) == needed
    assert_matches(engine.run(x[..., :99]), OnnxRuntime(small_net()).run(x[..., :99]))


def test_a_limit_that_just_suffices_leaves_a_reference_kernel_its_working_space():
    x = np.ones((1, 4, 700, 700), np.uint8)
    model = make_model([node("CumSum", "x axis", "y")], {"x": x}, ["y"], {"axis": np.int64(1)})
    engine = load(model, memory_limit=load(model).memory_needed(x.shape))
    assert np.array_equal(engine.run(x)["y"], x.cumsum(1))


@pytest.mark.parametrize(
    "nodes",
    [
        [node("Expand", "one size", "large")],
        [node("Expand", "one size", "seed"), node("Pad", "seed margin", "large")],
    ],
    ids=["its own output", "a later stage"],
)
def test_a_memory_limit_holds_for_sizes_that_the_data_decides(nodes):
    weights = {"one": np.float32([1]), "margin": np.int64([0, 200_000])}
    model = make_model([*nodes, node("ReduceSum", "large", "y")], {"size": (np.int64, [1])}, ["y"], weights)
    engine = load(model, memory_limit=2**20)
    with pytest.raises(anysize.ShapeError, match=r"needs .* \(\d+ bytes\)"):
        engine.run(np.int64([300_000 if len(nodes) == 1 else 50_000]))
    assert engine.run(np.int64([1000]))["y"] == 1000


def test_without_a_limit_a_size_beyond_the_machine_is_refused():
    model = make_model([node("Expand", "x0 size", "y")], PICTURE, ["y"], {"size": np.int64([10**11, 1, 1, 1])})
    with pytest.raises(anysize.ShapeError, match="the memory of this process is"):
        load(model).run(X)


def test_an_empty_batch_of_any_size_costs_nothing():
    engine = load(make_model(residual_block("x0", "y"), PICTURE, ["y"], {"w": random(4, 4, 3, 3)}))
    assert engine.run(np.empty((0, 4, 9000, 9000), np.float32))["y"].shape == (0, 4, 9000, 9000)


def test_a_model_over_2_gb(tmp_path):
    rows = 2**21 + 1
    with open(tmp_path / "weights", "wb") as file:
        file.seek((rows - 1) * 1024)
        file.write(last := random(256).tobytes())
    model = make_model([node("Gather", "table row", "y")], {"row": (np.int64, [1])}, ["y"])
    table = model.graph.initializer.add(name="table", data_type=TensorProto.FLOAT, dims=[rows, 256])
    table.data_location = TensorProto.EXTERNAL
    table.external_data.add(key="location", value="weights")
    assert anysize.load(save(model, tmp_path / "model.onnx")).run(np.int64([-1]))["y"].tobytes() == last


def test_external_data_that_is_named_over_and_over(tmp_path):
    (tmp_path / "weights").write_bytes(bytes(2**20))
    model = make_model([node("Sum", [f"w{i}" for i in range(1000)], "y")], {}, ["y"])
    for i in range(1000):
        weight = model.graph.initializer.add(name=f"w{i}", data_type=TensorProto.FLOAT, dims=[2**18])
        weight.data_location = TensorProto.EXTERNAL
        weight.external_data.add(key="location", value="./" * i + "weights")
    with pytest.raises(anysize.ModelError, match="share their external data"):
        anysize.load(save(model, tmp_path / "model.onnx"))
