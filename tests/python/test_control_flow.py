"""If, Loop and Scan on free sizes, against ONNX Runtime."""

import numpy as np
import pytest
from onnx import helper

import anysize
from tests.support.differential import compare_at_sizes
from tests.support.models import make_model, node, random, value_info

WEIGHTS = {name: np.array(value) for name, value in {"zero": 0, "two": 2, "four": 4, "at0": [0], "at2": [2]}.items()}
WEIGHTS |= {"limit": np.float32(0), "kernel": random(3, 3, 3, 3) / 5, "yes": np.array(True)}
SIDES = [node("Shape", "x", "shape"), node("Gather", "shape two", "height"), node("Gather", "shape zero", "batch")]
SHAPES = [(1, 3, 5, 4), (2, 3, 2, 7), (1, 3, 4, 4), (3, 3, 9, 1), (1, 3, 1, 2), (1, 3, 5, 4)]
COUNTER = {"i": (np.int64, []), "go": (bool, [])}


def graph(nodes, outputs, inputs=None):
    declared = [value_info(name, form) for name, form in (inputs or {}).items()]
    return helper.make_graph(nodes, "body", declared, [helper.make_empty_tensor_value_info(n) for n in outputs.split()])


def branches(then_nodes, else_nodes):
    pairs = {"then_branch": then_nodes, "else_branch": else_nodes}
    return {name: graph(nodes, nodes[-1].output[0]) for name, nodes in pairs.items()}


def compare(nodes, shapes=SHAPES, **options):
    return compare_at_sizes(SIDES + nodes, [{"x": random(*shape)} for shape in shapes], WEIGHTS, **options)


def load(nodes):
    return anysize.load(make_model(SIDES + nodes, {"x": ["N", 3, "H", "W"]}, ["y"], WEIGHTS).SerializeToString())


SHRINK_OR_DOUBLE = branches(
    [node("Conv", "x kernel", "a", pads=[1] * 4, strides=[2, 2])], [node("Concat", "x x", "b", axis=2)]
)


def test_an_if_on_a_size_has_shapes_before_it_runs():
    nodes = [
        node("Greater", "height four", "tall"),
        node("If", "tall", "z", **SHRINK_OR_DOUBLE),
        node("Relu", "z", "y"),
    ]
    engine = compare(nodes)
    assert engine.output_shapes((1, 3, 9, 8))["y"] == (1, 3, 5, 4)
    assert engine.output_shapes((1, 3, 4, 8))["y"] == (1, 3, 8, 8)


def test_an_if_on_the_data_leaves_open_only_what_differs():
    nodes = [
        node("ReduceSum", "x", "sum", keepdims=0),
        node("Greater", "sum limit", "bright"),
        node("If", "bright", "z", **SHRINK_OR_DOUBLE),
        node("Conv", "z kernel", "y", pads=[1] * 4),
    ]
    compare(nodes)
    assert load(nodes).output_shapes((2, 3, 9, 8))["y"] == (2, 3, None, None)


def test_a_size_chosen_by_an_if_stays_a_formula():
    choice = branches([node("Identity", "shape", "a")], [node("Add", "shape two", "b")])
    nodes = [node("Less", "height four", "low"), node("If", "low", "z", **choice), node("ConstantOfShape", "z", "y")]
    assert compare(nodes).output_shapes((1, 3, 4, 4))["y"] == (3, 5, 6, 6)


def test_nested_ifs_and_a_rule_that_holds_in_one_branch():
    inner = branches([node("SpaceToDepth", "x", "c", blocksize=2)], [node("Neg", "x", "d")])
    outer = branches([node("Less", "batch two", "single"), node("If", "single", "a", **inner)], [node("Abs", "x", "b")])
    compare(
        [node("Less", "height four", "low"), node("If", "low", "y", **outer)], [*SHAPES, (1, 3, 2, 4), (1, 3, 3, 4)]
    )


def test_a_squeeze_that_depends_on_the_batch_takes_a_batch_of_one():
    squeeze = branches([node("Squeeze", "x at0", "a")], [node("Identity", "x", "b")])
    engine = load([node("Less", "batch two", "single"), node("If", "single", "y", **squeeze)])
    np.testing.assert_array_equal(engine.run(random(1, 3, 4, 5))["y"], random(1, 3, 4, 5)[0])
    with pytest.raises(anysize.ShapeError, match="would have 4 axes, where the other branch gives it 3"):
        engine.run(random(2, 3, 4, 5))


def test_a_squeeze_without_axes_takes_a_batch_of_one():
    model = make_model([node("Squeeze", "x", "y")], {"x": ["N", 1, "H", "W"]}, ["y"])
    engine = anysize.load(model.SerializeToString())
    np.testing.assert_array_equal(engine.run(random(1, 1, 4, 5))["y"], random(1, 1, 4, 5)[0, 0])
    with pytest.raises(anysize.ShapeError, match="removes an axis whose batch size is 2"):
        engine.run(random(2, 1, 4, 5))
    with pytest.raises(anysize.ShapeError, match="a height of 1 would change its output's rank"):
        engine.run(random(1, 1, 1, 5))


def test_a_branch_that_cannot_run_is_reported_when_the_data_reaches_it():
    choice = branches([node("Relu", "x", "a")], [node("Transpose", "x", "b", name="wrong", perm=[0, 1])])
    engine = load(
        [node("ReduceSum", "x", "s", keepdims=0), node("Greater", "s limit", "c"), node("If", "c", "y", **choice)]
    )
    ones = np.ones((1, 3, 2, 2), np.float32)
    np.testing.assert_array_equal(engine.run(ones)["y"], ones)
    with pytest.raises(anysize.Error, match="Transpose 'wrong'"):
        engine.run(-ones)


def test_a_loop_over_the_rows():
    steps = [
        node("Gather", "x i", "row", axis=2),
        node("Conv", "state kernel", "next", pads=[1] * 4),
        node("Identity", "go", "still"),
    ]
    body = graph(steps, "still next row", {**COUNTER, "state": None})
    nodes = [node("Loop", "height yes x", "y rows", body=body)]
    assert compare(nodes).output_shapes((2, 3, 5, 4))["rows"] == (5, 2, 3, 4)
    assert load(nodes).outputs[0].shape == ("N", 3, "H", "W")


def test_a_loop_whose_state_grows_until_a_condition_fails():
    steps = [
        node("Concat", "state x", "next", axis=0),
        node("Shape", "next", "lengths"),
        node("Gather", "lengths zero", "count"),
        node("Less", "count height", "still"),
        node("Identity", "count", "seen"),
    ]
    body = graph(steps, "still next seen", {**COUNTER, "state": None})
    compare([node("Loop", ["", "yes", "x"], "last counts", body=body)])


def test_a_loop_that_never_starts_gives_its_states_back_and_empty_stacks():
    body = graph(
        [node("Neg", "state", "next"), node("Identity", "go", "still")], "still next next", {**COUNTER, "state": None}
    )
    nodes = [*SIDES, node("Sub", "height two", "steps"), node("Loop", "steps yes x", "last all", body=body)]
    model = make_model(nodes, {"x": ["N", 3, "H", "W"]}, ["last", "all"], WEIGHTS)
    results = anysize.load(model.SerializeToString()).run(random(1, 3, 1, 4))
    np.testing.assert_array_equal(results["last"], random(1, 3, 1, 4))
    assert results["all"].shape == (0, 1, 3, 1, 4)


def test_a_loop_that_cannot_end_is_refused():
    body = graph(
        [node("Neg", "state", "next"), node("Identity", "go", "still")], "still next", {**COUNTER, "state": None}
    )
    with pytest.raises(anysize.ModelError, match="would never end"):
        load([node("Loop", ["", "", "x"], "y", body=body)])


@pytest.mark.parametrize(("read", "write"), [(0, 0), (1, 0), (0, 1)])
@pytest.mark.parametrize("out_axis", [0, 2, -1])
def test_a_scan_along_the_rows(read, write, out_axis):
    body = graph(
        [node("Add", "sum row", "next"), node("Relu", "next", "item")], "next item", {"sum": None, "row": None}
    )
    layout = {"scan_input_axes": [2], "scan_output_axes": [out_axis]}
    directions = {"scan_input_directions": [read], "scan_output_directions": [write]}
    scan = node("Scan", "start x", "total items", body=body, num_scan_inputs=1, **layout, **directions)
    compare([node("ReduceSum", "x at2", "start", keepdims=0), scan])


def test_the_batched_scan_of_opset_8():
    body = graph(
        [node("Add", "sum row", "next"), node("Relu", "next", "item")], "next item", {"sum": None, "row": None}
    )
    scan = node("Scan", "lengths start x", "total items", body=body, num_scan_inputs=1, directions=[1])
    feeds = [{"lengths": np.array(n), "start": random(len(n), 2), "x": random(len(n), 4, 2)} for n in ([4], [2, 4, 1])]
    compare_at_sizes([scan], feeds, opset=8)
