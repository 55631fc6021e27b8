"""`unfreeze` on each kind of freezing.

Each case is a function that writes the model for one size, as a tracer would. Repaired from one size, the model must
give in ONNX Runtime what the function's own model for another size gives.
"""

import numpy as np
import onnx
import pytest

import anysize
from tests.support.command import anysize_command
from tests.support.matching import OnnxRuntime, assert_matches
from tests.support.models import make_model, node, random, save, small_net
from tests.support.tracing import assert_repairs, at_opset, export, grid, half, tokens, traced, up


def pixel_shuffle(t, n, h, w):
    return t.Reshape(t.Transpose(t.Reshape("x", [-1, 1, 2, 2, h, w]), perm=[0, 1, 4, 2, 5, 3]), [-1, 1, 2 * h, 2 * w])


def columns_first(t, n, h, w):
    flat = t.Softmax(t.Reshape(t.Transpose("x", perm=[0, 1, 3, 2]), [n, 4, w * h]))
    return t.Reshape(flat, [n, 4, w, h])


def class_token(t, n, h, w):
    mixed = t.Softmax(t.Concat(np.repeat(random(1, 1, 4), n, 0), tokens(t, n, h * w), axis=1), axis=1)
    return t.Reshape(t.Slice(mixed, [1], [1 + h * w], [1]), [n, h, w, 4])


@at_opset(11)
def split_levels(t, n, h, w):
    joined = t.Concat(tokens(t, n, h * w), tokens(t, n, up(h) * up(w), half(t)), axis=1)
    _, coarse = t.Split(joined, axis=1, split=[h * w, up(h) * up(w)], outputs=2)
    return t.Reshape(coarse, [n, up(h), up(w), 4])


def resize_to_skip(t, n, h, w):
    return t.Concat(t.Resize(half(t), "", "", [n, 4, h, w], mode="linear"), t.Relu("x"), axis=1)


@at_opset(9)
def size_as_scale(t, n, h, w):
    scaled = t.Upsample(half(t), np.float32([1, 1, h / up(h) + 1e-7, w / up(w) + 1e-7]), mode="linear")
    return t.Add(scaled, t.Clip("x", min=0.0))


@at_opset(10)
def old_shrinking(t, n, h, w):
    small = t.Resize(t.Pad("x", pads=[0, 0, 1, 1] * 2), np.float32([1, 1, 0.75, 0.75]))
    return t.Add(t.Resize(t.GlobalMaxPool("x"), np.float32([1, 1, (h + 2) * 3 // 4, (w + 2) * 3 // 4])), small)


def crop_to_skip(t, n, h, w):
    grown = t.ConvTranspose(half(t), random(4, 4, 3, 3), strides=[2, 2])
    return t.Add(t.Slice(grown, [0, 0], [h, w], [2, 3]), "x")


def pad_to_skip(t, n, h, w):
    pooled = t.MaxPool("x", kernel_shape=[2, 2], strides=[2, 2])
    grown = t.Resize(pooled, "", np.float32([1, 1, 2, 2]))
    return t.Concat(t.Pad(grown, [0, 0, 0, 0, 0, 0, h % 2, w % 2]), "x", axis=1)


def expand_and_tile(t, n, h, w):
    mean = t.GlobalAveragePool("x")
    return t.Concat("x", t.Expand(mean, [n, 4, h, w]), t.Tile(mean, [1, 1, h, w]), axis=1)


def pool_into_gemm(t, n, h, w):
    return t.Gemm(t.Reshape(t.AveragePool("x", kernel_shape=[h, w]), [n, 4]), random(4, 5))


def output_shape(t, n, h, w):
    return t.ConvTranspose("x", random(4, 2, 2, 2), strides=[2, 2], output_shape=[2 * h, 2 * w])


def recurrent(t, n, h, w):
    rows = t.Transpose(t.Reshape(t.Transpose("x", perm=[0, 2, 3, 1]), [n * h, w, 4]), perm=[1, 0, 2])
    state = np.zeros((1, n * h, 3), np.float32)
    states = t.GRU(rows, random(1, 9, 4), random(1, 9, 3), "", "", state, hidden_size=3)
    return t.Reshape(t.Transpose(states, perm=[2, 0, 1, 3]), [n, h, w, 3])


def same_pads(t, n, h, w):
    return t.Conv("x", random(2, 4, 3, 3), strides=[2, 2], pads=[h % 2, w % 2, 1, 1])


def same_pad_node(t, n, h, w):
    return t.Conv(t.Pad("x", [0, 0, h % 2, w % 2, 0, 0, 1, 1]), random(2, 4, 3, 3), strides=[2, 2])


def padded_windows(t, n, h, w):
    rows, columns = -(-h // 7), -(-w // 7)
    padded = t.Pad("x", [0, 0, 0, 0, 0, 0, 7 * rows - h, 7 * columns - w])
    windows = t.Softmax(t.Reshape(padded, [n, 4, rows, 7, columns, 7]), axis=3)
    return t.Slice(t.Reshape(windows, [n, 4, 7 * rows, 7 * columns]), [0, 0], [h, w], [2, 3])


def anchors_and_strides(t, n, h, w):
    joined = t.Concat(tokens(t, n, h * w), tokens(t, n, up(h) * up(w), half(t)), axis=1)
    points = np.concatenate([grid(h, w).reshape(-1, 2), grid(up(h), up(w)).reshape(-1, 2)]) + 0.5
    strides = np.float32([8] * h * w + [16] * up(h) * up(w))[:, None]
    return t.Mul(t.Add(t.Slice(joined, [0], [2], [2]), points), strides)


def coordinate_ramps(t, n, h, w):
    ramps = np.stack(np.meshgrid(np.linspace(-1, 1, w), np.linspace(-1, 1, h))).astype(np.float32)
    return t.Concat("x", np.repeat(ramps[None], n, 0), axis=1)


def sine_code(t, n, h, w):
    x, y = grid(h, w).reshape(-1, 2).T
    return t.Add(tokens(t, n, h * w), np.stack([np.sin(x), np.cos(x / 100), np.sin(y / 10), np.cos(y)], -1))


def assignment(t, n, h, w):
    last = t.Transpose("x", perm=[0, 2, 3, 1])
    indices = np.stack(np.meshgrid(*map(np.arange, (n, h, w, 2)), indexing="ij"), -1)
    return t.ScatterND(last, indices, t.Sigmoid(t.Slice(last, [2], [4], [3])))


def unfold(size, step):
    def case(t, n, h, w):
        windows = [t.Slice("x", [start], [start + size], [2]) for start in range(0, h - size + 1, step)]
        return t.Concat(*(t.Unsqueeze(t.Transpose(each, perm=[0, 1, 3, 2]), [2]) for each in windows), axis=2)

    case.__name__ = f"unfold_{size}_{step}"
    return case


def unfold_by_gather(t, n, h, w):
    return t.Gather("x", np.arange(0, w - 2, 2)[None] + np.arange(3)[:, None], axis=3)


def gather_as_view(t, n, h, w):
    return t.Gather(t.Reshape("x", [-1]), np.arange(n * 4 * h * w).reshape(n, 4, h * w))


def mean_as_sum(t, n, h, w):
    return t.Div(t.ReduceSum("x", [2, 3]), np.float32(h * w))


def scaled_boxes(t, n, h, w):
    return t.Mul(t.ReduceMax("x", axes=[2, 3], keepdims=0), np.float32([w, h, w, h]))


PROVED = [
    *(pixel_shuffle, columns_first, class_token, split_levels, resize_to_skip, size_as_scale, crop_to_skip),
    *(expand_and_tile, pool_into_gemm, recurrent, gather_as_view),
]
GUESSED = [
    *(same_pads, same_pad_node, padded_windows, anchors_and_strides, coordinate_ramps, sine_code),
    *(unfold(4, 4), unfold(3, 2), unfold_by_gather, mean_as_sum, scaled_boxes, output_shape),
]


@pytest.mark.parametrize("case", PROVED + GUESSED, ids=lambda case: case.__name__)
@pytest.mark.parametrize("size", [(1, 16, 16), (1, 12, 18), (2, 16, 12)], ids=str)
def test_a_kind_of_freezing(case, size):
    repair = anysize.unfreeze(export(case, *size))
    assert_repairs(repair, case)
    assert bool(repair.guesses) == (case in GUESSED), repair


def test_a_side_as_long_as_the_channels_does_not_mislead():
    for case in (columns_first, class_token, pixel_shuffle):
        assert_repairs(anysize.unfreeze(export(case, 1, 4, 4)), case)


def test_raising_the_opset_keeps_the_old_way_of_shrinking():
    assert_repairs(anysize.unfreeze(export(old_shrinking, 1, 14, 18)), old_shrinking)


def test_windows_are_not_taken_for_their_count():
    assert_repairs(anysize.unfreeze(export(padded_windows, 1, 48, 40)), padded_windows)


def test_an_assignment_to_a_slice():
    assert_repairs(anysize.unfreeze(export(assignment, 1, 6, 9)), assignment)


def test_a_pad_that_makes_up_the_difference_to_a_skip():
    assert_repairs(anysize.unfreeze(export(pad_to_skip, 1, 15, 17)), pad_to_skip)


@pytest.mark.parametrize(
    ("case", "size"), [(resize_to_skip, (1, 20, 36)), (pixel_shuffle, (1, 20, 36)), (size_as_scale, (1, 25, 25))]
)
def test_a_file_that_is_declared_dynamic_but_frozen_inside(case, size):
    frozen = export(case, *size, declared=["N", 4, "H", "W"])
    assert not anysize.check(frozen).ok
    repair = anysize.unfreeze(frozen)
    assert_repairs(repair, case)
    assert anysize.check(bytes(repair)).ok


def test_adaptive_pooling_is_pytorchs_at_lengths_that_do_not_divide():
    def case(t, n, h, w):
        return t.AveragePool("x", kernel_shape=[h // 7, w // 7], strides=[h // 7, w // 7])

    x = np.broadcast_to(np.arange(12, dtype=np.float32), (1, 4, 9, 12))
    for repair in (
        anysize.unfreeze(export(case, 1, 21, 21), export(case, 1, 14, 28)),
        anysize.unfreeze(export(case, 1, 21, 21), choose={"AveragePool0": "adaptive"}),
    ):
        (y,) = OnnxRuntime(bytes(repair)).run(x).values()
        np.testing.assert_allclose(y[0, 0, 3], [0.5, 2, 4, 5.5, 7, 9, 10.5], rtol=1e-6)


def quarters(t, n, h, w):
    return t.Softmax(t.Reshape("x", [n, 4, 4, h // 4, w]), axis=3)


def test_a_guess_names_the_other_reading_which_a_choice_or_a_second_export_takes():
    first, sizes = export(quarters, 1, 16, 16), [(1, 24, 5), (2, 8, 9)]
    (guess,) = anysize.unfreeze(first).guesses
    assert "parts" in guess.other_readings
    assert "--choose Reshape0=parts" in str(anysize.unfreeze(first))
    for repair in (
        anysize.unfreeze(first, choose={"Reshape0": "parts"}),
        anysize.unfreeze(first, export(quarters, 1, 32, 12)),
    ):
        assert_repairs(repair, quarters, sizes)
        assert not repair.guesses


def test_another_export_that_cannot_be_reproduced_is_refused():
    def case(t, n, h, w):
        return t.Add("x", np.float32(h**0.3))

    with pytest.raises(anysize.ModelError, match=r"reproduces the other export\s+Add 'Add0' has 2.29.* at 1x4x18x18"):
        anysize.unfreeze(export(case, 1, 16, 16), export(case, 1, 18, 18))


@pytest.mark.parametrize(
    ("hints", "words"),
    [
        ({"choose": {"Reshape0": "thirds"}}, "it has blocks and parts"),
        ({"choose": {"nobody": "parts"}}, "no node 'nobody'"),
        ({"resize": {"Reshape0": "input"}}, "no Resize named"),
        ({"axes": ["depth"]}, "no axis 'depth'"),
    ],
)
def test_a_hint_that_applies_to_nothing(hints, words):
    with pytest.raises(anysize.Error, match=words):
        anysize.unfreeze(export(quarters, 1, 16, 16), **hints)


def test_a_stated_resize_gives_the_size_that_python_computes():
    frozen = export(lambda t, n, h, w: t.Resize("x", "", np.float32([1, 1, 2, 2]), mode="linear"), 1, 32, 24)
    assert anysize.unfreeze(frozen).guesses
    repair = anysize.unfreeze(frozen, resize={"Resize0": "longest:64"})
    oracle, engine = OnnxRuntime(bytes(repair)), anysize.load(bytes(repair))
    for h, w in [(h, w) for h in range(20, 120) for w in (21, 49, 98)]:
        want = (1, 4, int(h * (64 / max(h, w))), int(w * (64 / max(h, w))))
        assert oracle.run(np.zeros((1, 4, h, w), np.float32))["Resize0_0"].shape == want
        assert engine.output_shapes({"x": (1, 4, h, w)})["Resize0_0"] == want
    with pytest.raises(anysize.ModelError, match="cannot be what Resize 'Resize0' does"):
        anysize.unfreeze(frozen, resize={"Resize0": "longest:100"})


def test_flatten_into_gemm_is_refused_and_nothing_is_written(tmp_path):
    path = save(traced(lambda t, n, h, w: t.Gemm(t.Flatten("x"), random(4 * h * w, 3)), 1, 8, 8), tmp_path / "m.onnx")
    message = anysize_command("unfreeze", path, "-o", tmp_path / "out.onnx", expect=1).stderr
    assert "Gemm 'Gemm1' has learned weights for each position" in message
    assert "instead: resize the pictures" in message
    assert list(tmp_path.iterdir()) == [path]


def test_a_learned_table_is_refused_unless_it_may_be_interpolated():
    table = random(1, 1 + 36, 4)
    frozen = export(lambda t, n, h, w: t.Add(t.Concat(random(1, 1, 4), tokens(t, n, 36), axis=1), table), 1, 6, 6)
    with pytest.raises(anysize.ModelError, match=r"(?s)Add 'Add3' uses.*--interpolate-tables"):
        anysize.unfreeze(frozen)
    repair = anysize.unfreeze(frozen, interpolate_tables=True)
    assert len(repair.guesses) == 1
    (y,) = OnnxRuntime(bytes(repair)).run(np.zeros((2, 4, 18, 6), np.float32)).values()
    # Three times as many rows: the middle one of each three lies on an old one.
    assert_matches(y[1, 1:].reshape(18, 6, 4)[1::3], table[0, 1:].reshape(6, 6, 4))


def test_a_batch_that_cannot_be_freed_stays_fixed_unless_it_was_asked_for():
    frozen = export(lambda t, n, h, w: t.Squeeze(t.Relu("x"), [0]), 1, 8, 8)
    repair = anysize.unfreeze(frozen)
    assert "batch size stays fixed" in str(repair)
    assert anysize.load(bytes(repair)).inputs[0].shape == (1, 4, "H", "W")
    with pytest.raises(anysize.ModelError, match="batch size cannot be freed"):
        anysize.unfreeze(frozen, axes="batch,height")


@pytest.mark.parametrize(
    ("shape", "axes", "freed"),
    [((1, 9, 12, 3), None, ("N", "H", "W", 3)), ((1, 3, 9, 12), "width", (1, 3, 9, "W")), ((1, 7), "x:1", (1, "L"))],
)
def test_which_axes_are_freed(shape, axes, freed):
    frozen = make_model([node("Relu", "x", "y")], {"x": list(shape)}, ["y"]).SerializeToString()
    assert anysize.load(bytes(anysize.unfreeze(frozen, axes=axes))).inputs[0].shape == freed


def test_the_result_is_the_users_own_file(tmp_path):
    model = small_net((1, 3, 16, 16))
    model.doc_string, model.producer_name, model.graph.node[0].doc_string = "about", "me", "the stem"
    onnx.helper.set_model_props(model, {"labels": "cat,dog"})
    anysize_command("unfreeze", save(model, tmp_path / "fixed.onnx"), "-o", tmp_path / "free.onnx")
    result = onnx.load(tmp_path / "free.onnx")
    for each in (model, result):
        del each.graph.input[:], each.graph.output[:]
    assert result == model
    anysize_command("unfreeze", tmp_path / "fixed.onnx", "-o", tmp_path / "fixed.onnx", expect=2)


@pytest.mark.parametrize(("case", "opset"), [(size_as_scale, 11), (split_levels, 11), (resize_to_skip, 17)])
def test_the_opset_rises_only_as_far_as_needed(case, opset):
    assert onnx.load_from_string(bytes(anysize.unfreeze(export(case, 1, 16, 16)))).opset_import[0].version == opset


def test_the_report_says_that_an_engine_files_fit_is_lost(tmp_path):
    frozen = small_net((1, 3, 16, 16)).SerializeToString()
    for fit in ("stretch", None):
        anysize.load(frozen, fit=fit).save(tmp_path / "model.engine")
        assert ("--fit" in str(anysize.unfreeze(tmp_path / "model.engine"))) == bool(fit)


def test_unfreezing_on_the_way_in_warns_of_guesses(tmp_path):
    path = save(traced(same_pads, 1, 16, 16), tmp_path / "model.onnx")
    x = random(1, 4, 9, 14)
    want = OnnxRuntime(export(same_pads, 1, 9, 14)).run(x)
    with pytest.warns(UserWarning, match="a guess that Conv 'Conv0'"):
        assert_matches(anysize.load(path, unfreeze=True).run(x), want)
    assert "a guess that" in anysize_command("build", path, "--unfreeze", "-o", tmp_path / "model.engine").stderr
    assert_matches(anysize.load(tmp_path / "model.engine").run(x), want)
