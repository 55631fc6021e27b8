"""Resize under each `match`: the cases that docs/resize.md lists, and random problems against the libraries."""

import itertools
import json

import numpy as np
import pytest
from onnx.reference import ReferenceEvaluator

import anysize
from tests.support.command import anysize_command
from tests.support.matching import OnnxRuntime, assert_matches
from tests.support.models import make_model, node, random, save
from tests.support.operators import Draw, compare, floats, ints, onnx_reference, run, single

MATCHES = ("pytorch", "onnxruntime", "onnx")
NEAREST = {"mode": "nearest", "coordinate_transformation_mode": "asymmetric", "nearest_mode": "floor"}


def resize_row(values, match=None, scale=None, size=None, dtype=np.float32, **attributes):
    x = np.array(values, dtype).reshape(1, 1, 1, -1)
    target = [floats(1, 1, 1, scale)] if scale else [None, ints(1, 1, 1, size)]
    return run("Resize", [x, None, *target], match, **attributes).ravel().tolist()


@pytest.mark.parametrize(
    ("length", "scale", "lengths"),
    [(10, 0.7, [7, 7, 6]), (88, 120 / 88, [119, 120, 120]), (706, 224 / 706, [224, 223, 223])],
)
def test_lengths_follow_the_match(length, scale, lengths):
    assert [len(resize_row(range(length), match, scale)) for match in MATCHES] == lengths


@pytest.mark.parametrize(
    ("values", "target", "coordinates", "results"),
    [
        ([1, 2, 3, 4], {"scale": 0.6}, "align_corners", ([1, 4], [1, 4], [1, 4])),
        ([1, 2, 3, 4], {"size": 1}, "pytorch_half_pixel", ([2.5], [1], [1])),
        ([1, 2, 3], {"scale": 1.3}, "half_pixel", ([1, 2, 3], [1, 2, 3], [1, 1.6538, 2.4231])),
    ],
)
def test_values_follow_the_match(values, target, coordinates, results):
    for match, want in zip(MATCHES, results, strict=True):
        got = resize_row(values, match, **target, mode="linear", coordinate_transformation_mode=coordinates)
        assert got == pytest.approx(want, abs=1e-4), match


@pytest.mark.parametrize(("match", "want"), [("pytorch", [1, 2, 3]), ("onnxruntime", [1, 1.6538, 2.4231])])
def test_unchanged_axis_beside_a_changed_one(match, want):
    x = np.array([[[[1, 2, 3]]]], np.float32)
    got = run("Resize", [x, None, floats(1, 1, 2, 1.3)], match, mode="linear")
    assert got[0, 0, 0].tolist() == pytest.approx(want, abs=1e-4)


@pytest.mark.parametrize(("size", "element", "indices"), [(22, 11, [12, 13]), (64, 32, [13, 12])])
def test_nearest_follows_the_last_bit(size, element, indices):
    assert [resize_row(range(26), match, size=size, **NEAREST)[element] for match in MATCHES[:2]] == indices


@pytest.mark.parametrize("rounding", ["round_prefer_floor", "round_prefer_ceil"])
@pytest.mark.parametrize("coordinates", ["half_pixel", "asymmetric"])
def test_nearest_finds_the_ties_that_onnxruntime_finds(coordinates, rounding):
    inputs = [random(1, 1, 1, 1), None, None, np.ones(4, np.int64)]
    model, _ = single("Resize", inputs, coordinate_transformation_mode=coordinates, nearest_mode=rounding)
    engine, oracle = anysize.load(model.SerializeToString(), threads=1), OnnxRuntime(model)
    for length, size in itertools.product(range(2, 42, 2), range(1, 41)):
        feeds = {"in0": np.arange(length, dtype=np.float32).reshape(1, 1, 1, -1), "in3": np.array([1, 1, 1, size])}
        assert engine.run(feeds)["out0"].tolist() == oracle.run(feeds)["out0"].tolist(), (length, size)
    assert resize_row(range(14), size=19)[9] == 6


@pytest.mark.parametrize("match", MATCHES)
def test_nearest_samples_with_the_given_scale(match):
    assert resize_row(range(4), match, 2.2, **NEAREST) == [0, 0, 0, 1, 1, 2, 2, 3]


def test_bytes_round_as_matched():
    attributes = {"mode": "linear", "coordinate_transformation_mode": "align_corners"}
    halves = [resize_row(range(4), match, size=7, dtype=np.uint8, **attributes)[1::2] for match in MATCHES]
    assert halves == [[1, 2, 3], [0, 1, 2], [0, 2, 2]]


def test_antialias():
    shrink = {"values": range(0, 80, 10), "size": 4, "mode": "linear", "antialias": 1}
    pillow = pytest.approx([7.1429, 25, 45, 62.8571], abs=1e-4)
    assert resize_row(**shrink) == resize_row(**shrink, match="onnx") == [6.25, 25, 45, 63.75]
    assert resize_row(**shrink, match="pytorch") == pillow
    assert resize_row(**shrink, exclude_outside=1) == pillow


@pytest.mark.parametrize("match", MATCHES)
@pytest.mark.parametrize(("op", "opset"), [("Upsample", 9), ("Resize", 10)])
def test_old_forms_are_asymmetric(op, opset, match):
    x = np.array([[[[1, 2, 3, 4]]]], np.float32)
    got = run(op, [x, floats(1, 1, 1, 2)], match, opset=opset, mode="linear")
    assert got.ravel().tolist() == [1, 1.5, 2, 2.5, 3, 3.5, 4, 4]


@pytest.mark.parametrize("match", MATCHES)
def test_target_over_input_gives_the_target(match):
    nodes = [
        node("Shape", "skip", "wanted"),
        node("Shape", "x", "own"),
        node("Cast", "wanted", "a", to=1),
        node("Cast", "own", "b", to=1),
        node("Div", "a b", "scales"),
        node("Resize", "x scales", "y", mode="linear"),
    ]
    model = make_model(nodes, {"x": [1, 1, "H", "W"], "skip": [1, 1, "P", "Q"]}, ["y"], opset=10)
    engine = anysize.load(model.SerializeToString(), match=match)
    for length, target in [(11, 13), (26, 53), (16, 32), (13, 25)]:
        skip = random(1, 1, target, target + 1)
        assert engine.run({"x": random(1, 1, length, length), "skip": skip})["y"].shape == skip.shape


def problem(draw, longest):
    """X and the scales or sizes, with lengths of 1, near-whole products and ties among them."""
    lengths = [draw.pick(1, 2, draw.int(3, longest), draw.int(3, longest)) for _ in range(2)]
    targets = [draw.pick(1, n, 2 * n, draw.int(2, longest), draw.int(2, longest)) for n in lengths]
    x = draw.normal(1, draw.int(1, 2), *lengths)
    if draw.int(0, 1):
        given = np.array([*x.shape[:2], *targets])
        return [x, None, None, draw.pick(given, ints(*given))]
    scales = [
        max(draw.pick(t / n, t / n, 0.5, 0.7, 1, 1.3, 2), 1.01 / n) for t, n in zip(targets, lengths, strict=True)
    ]
    return [x, None, draw.pick(floats(1, 1, *scales), floats(1, 1, *scales).value)]


def sampling(draw):
    coordinates = draw.pick("half_pixel", "half_pixel_symmetric", "pytorch_half_pixel", "align_corners", "asymmetric")
    attributes = {"mode": draw.pick("nearest", "linear", "cubic"), "coordinate_transformation_mode": coordinates}
    if attributes["mode"] == "nearest":
        return attributes | {"nearest_mode": draw.pick("round_prefer_floor", "round_prefer_ceil", "floor", "ceil")}
    attributes["antialias"] = draw.pick(0, 0, 1)
    if attributes["mode"] == "cubic" or attributes["antialias"]:
        attributes |= {"exclude_outside": draw.int(0, 1), "cubic_coeff_a": draw.pick(-0.75, -0.5)}
    return attributes


@pytest.mark.parametrize("seed", range(300))
def test_agrees_with_onnxruntime(seed):
    draw = Draw(seed)
    compare("Resize", problem(draw, 60), opset=19, **sampling(draw))


@pytest.mark.parametrize("seed", range(100))
def test_agrees_with_the_onnx_reference(seed):
    draw = Draw(seed)
    compare("Resize", problem(draw, 8), onnx_reference, "onnx", opset=19, **sampling(draw))


@pytest.mark.parametrize(("oracle", "match"), [(None, "onnxruntime"), (onnx_reference, "onnx")])
@pytest.mark.parametrize("seed", range(20))
def test_axes_aspect_and_crop(seed, oracle, match):
    draw = Draw(seed)
    x, sizes = draw.normal(1, 2, *draw.ints(2, 4, 8)), ints(*draw.ints(2, 3, 9))
    attributes = {"opset": 19, "axes": draw.pick([2, 3], [3, 2]), "mode": draw.pick("nearest", "linear", "cubic")}
    policy = draw.pick("not_larger", "not_smaller")
    compare("Resize", [x, None, None, sizes], oracle, match, keep_aspect_ratio_policy=policy, **attributes)
    roi = np.concatenate([draw.uniform(-0.2, 0.4, 2), draw.uniform(0.6, 1.2, 2)])
    attributes |= {"coordinate_transformation_mode": "tf_crop_and_resize", "extrapolation_value": 9.0}
    compare("Resize", [x, roi, None, sizes], oracle, match, **attributes)


@pytest.mark.parametrize("mode", ["nearest", "linear"])
@pytest.mark.parametrize("seed", range(10))
def test_old_forms_and_other_ranks(seed, mode):
    draw = Draw(seed)
    x, growth = draw.normal(1, 2, *draw.ints(2, 4, 20)), draw.uniform(1, 3, 2)
    compare("Upsample", [x], opset=7, mode=mode, scales=[1.0, 1.0, *growth.tolist()])
    compare("Upsample", [x, floats(1, 1, *growth)], opset=9, mode=mode)
    compare("Resize", [x, floats(1, 1, growth[0], 1 / growth[1])], opset=10, mode=mode)
    compare("Resize", [x.transpose(0, 2, 3, 1), None, floats(1, *growth, 1)], mode=mode)
    compare("Resize", [x[None], None, floats(1, 1, 1.5, *growth)], mode=mode)
    compare("Resize", [x[0, 0], None, floats(*growth)], mode=mode)


def resized_by_an_input(form, **attributes):
    """'x' is resized to what 'given' says of its height and width, and goes on into a convolution."""
    nodes = {
        "scales": [node("Concat", "ones given", "s", axis=0), node("Resize", ["x", "", "s"], "resized", **attributes)],
        "sizes": [
            node("Shape", "x", "kept", end=2),
            node("Concat", "kept given", "s", axis=0),
            node("Resize", ["x", "", "", "s"], "resized", **attributes),
        ],
        "axes": [node("Resize", ["x", "", "given"], "resized", axes=[2, 3], **attributes)],
        "channels last": [
            node("Transpose", "x", "pixels", perm=[0, 2, 3, 1]),
            node("Concat", "one given", "first", axis=0),
            node("Concat", "first one", "s", axis=0),
            node("Resize", ["pixels", "", "s"], "moved", **attributes),
            node("Transpose", "moved", "resized", perm=[0, 3, 1, 2]),
        ],
    }[form]
    inputs = {"x": ["N", 3, "H", "W"], "given": (np.int64 if form == "sizes" else np.float32, [2])}
    weights = {"ones": np.ones(2, np.float32), "one": np.ones(1, np.float32), "w": random(4, 3, 1, 1)}
    return make_model([*nodes, node("Conv", "resized w", "y")], inputs, ["resized", "y"], weights, opset=19)


@pytest.mark.parametrize("attributes", [{}, {"mode": "linear"}, {"mode": "linear", "antialias": 1}], ids=str)
@pytest.mark.parametrize("form", ["scales", "sizes", "axes", "channels last"])
def test_a_target_from_the_data_keeps_the_other_axes_and_the_fast_kernel(form, attributes, tmp_path):
    model = resized_by_an_input(form, **attributes)
    engine, oracle = anysize.load(model.SerializeToString()), OnnxRuntime(model)
    assert engine.output_shapes({"x": (2, 3, 64, 96), "given": (2,)})["resized"] == (2, 3, None, None)
    targets = np.array([[24, 36], [5, 70], [9, 9]]) if form == "sizes" else np.float32([[0.375] * 2, [2, 0.7], [1, 1]])
    for x, given in itertools.product([random(2, 3, 32, 48), random(1, 3, 9, 9)], targets):
        assert_matches(engine.run({"x": x, "given": given}), oracle.run({"x": x, "given": given}))
    with pytest.raises(anysize.ShapeError, match="Resize.*(must be positive|of -24)"):
        engine.run({"x": x, "given": -targets[0]})

    np.save(tmp_path / "given.npy", targets[0])
    flags = ["--shape", "x=1x3x16x16", "--input", f"given={tmp_path / 'given.npy'}", "--runs", 1, "--per-op", "--json"]
    report = json.loads(anysize_command("bench", save(model, tmp_path / "m.onnx"), *flags).stdout)
    assert "reference" not in {step["kernel"] for step in report["steps"]}


@pytest.mark.parametrize("antialias", [0, 1])
def test_a_scale_from_the_data_may_leave_nothing(antialias):
    model = resized_by_an_input("scales", mode="linear", antialias=antialias)
    del model.graph.node[-1], model.graph.output[-1]
    got = anysize.load(model.SerializeToString()).run({"x": random(1, 3, 4, 4), "given": np.float32([0.1, 2])})
    assert got["resized"].shape == (1, 3, 0, 8)


def test_nearest_keeps_large_integers():
    x = np.array([[2**62 + 1, -3]])
    assert_matches(run("Resize", [x, None, floats(1, 2)]), x.repeat(2, axis=1))


@pytest.mark.parametrize(
    ("target", "cause"),
    [
        ([], "either scales or sizes"),
        ([floats(2, 2)], "2 scales for 4 axes"),
        ([floats(1, 1, 0, 1)], "must be positive"),
        ([np.array([1, 1, np.nan, 1], np.float32)], "must be positive"),
        ([None, np.array([1, 1, -2, 1])], "of -2"),
    ],
)
def test_bad_target_is_named(target, cause):
    with pytest.raises(anysize.Error, match=cause):
        run("Resize", [random(1, 1, 3, 3), None, *target])


@pytest.mark.parametrize("mode", ["nearest", "linear"])
def test_scales_that_are_an_input_may_resize_any_axes(mode):
    """One engine resizes planes, then pixels, then channels too."""
    resize = node("Resize", ["x", "", "scales"], "y", mode=mode)
    model = make_model([resize], {"x": ["N", "C", "H", "W"], "scales": [4]}, ["y"])
    engine, x = anysize.load(model.SerializeToString(), match="onnx"), random(2, 5, 9, 11)
    for scales in ([1, 1, 2, 1.5], [1, 2, 0.5, 1], [1, 1, 1, 1], [2, 1, 3, 2]):
        inputs = {"x": x, "scales": np.array(scales, np.float32)}
        (expected,) = ReferenceEvaluator(model).run(None, inputs)
        np.testing.assert_allclose(engine.run(inputs)["y"], expected, atol=1e-5)
