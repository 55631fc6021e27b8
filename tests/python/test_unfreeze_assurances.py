"""What `check` and `unfreeze` assure: that an edit is proved, no constant was passed over, or a file is healthy."""

import numpy as np
import pytest

import anysize
from tests.support.command import anysize_command
from tests.support.matching import OnnxRuntime, assert_matches
from tests.support.models import make_model, node, random, save
from tests.support.tracing import assert_repairs, at_opset, by_pytorch, export, half, traced, up

DYNAMIC = ["N", 4, "H", "W"]
END = 2**63 - 1
SIZES = [(1, 83, 118), (2, 150, 61)]


def over_half_the_width(t, n, h, w):
    return t.Div("x", np.float32((w - 1) / 2))


def over_the_diagonal(t, n, h, w):
    return t.Div("x", np.float32(np.hypot(h, w)))


def times_the_longer_side(t, n, h, w):
    return t.Mul("x", np.float32(max(h, w)))


def after_a_filter(t, n, h, w):
    flat = t.Reshape("x", [-1])
    return t.Div(t.Compress(flat, t.Greater(flat, np.float32(0))), np.float32(h + w))


def top_tenth(t, n, h, w):
    return t.TopK(t.Reshape("x", [0, 0, -1]), [h * w // 10], outputs=2)[0]


def roll_by_half(t, n, h, w):
    return t.Concat(t.Slice("x", [-(w // 2)], [END], [3]), t.Slice("x", [0], [-(w // 2)], [3]), axis=3)


def five_columns(t, n, h, w):
    return t.Slice("x", [0], [END], [3], [w // 5])


def middle_row(t, n, h, w):
    return t.Gather("x", np.int64(h // 2), axis=2)


def repeated_by_a_third(t, n, h, w):
    return t.Tile(t.ReduceMean("x", axes=[3]), [1, 1, 1, w // 3])


def padded_to_a_square(t, n, h, w):
    return t.Pad("x", [0, 0, 0, 0, 0, 0, max(h, w) - h, max(h, w) - w])


def grown_to_the_input(t, n, h, w):
    extra = [h + 1 - 2 * up(h), w + 1 - 2 * up(w)]
    return t.ConvTranspose(half(t), random(4, 4, 3, 3), strides=[2, 2], pads=[1] * 4, output_padding=extra)


def resized_to_a_multiple(t, n, h, w):
    return t.Resize("x", "", "", [n, 4, h // 8 * 8, w // 8 * 8])


def four_cells(t, n, h, w):
    return t.MaxPool("x", kernel_shape=[h // 4, w // 4], strides=[h // 4, w // 4])


def thirty_two_cells(t, n, h, w):
    return t.AveragePool("x", kernel_shape=[h // 32, w // 32], strides=[h // 32, w // 32])


def pad_in_a_convolution(t, n, h, w):
    return t.Conv("x", random(4, 4, 3, 3), pads=[1, 1, 1 + -h % 64, 1 + -w % 64])


FORMULAS = [
    *(over_half_the_width, over_the_diagonal, times_the_longer_side, after_a_filter, top_tenth, roll_by_half),
    *(five_columns, middle_row, repeated_by_a_third, padded_to_a_square, grown_to_the_input),
]


def name_of(case):
    return case.__name__


@pytest.mark.parametrize("case", [*FORMULAS, four_cells, pad_in_a_convolution], ids=name_of)
def test_one_export_leaves_no_size_in_silence(case):
    assert anysize.unfreeze(export(case, 1, 80, 96)).guesses


@pytest.mark.parametrize("case", FORMULAS, ids=name_of)
def test_two_exports_find_the_formula(case):
    assert_repairs(anysize.unfreeze(export(case, 1, 80, 96), export(case, 1, 139, 103)), case, SIZES)


@pytest.mark.parametrize(
    "case", [times_the_longer_side, padded_to_a_square, thirty_two_cells, resized_to_a_multiple], ids=name_of
)
def test_exports_that_another_formula_fits_as_well_prove_nothing(case):
    repair = anysize.unfreeze(export(case, 1, 64, 64), export(case, 1, 96, 128))
    assert [edit.certainty for edit in repair.edits] == ["guess"]


def test_exports_that_leave_one_formula_prove_it():
    repair = anysize.unfreeze(export(over_the_diagonal, 1, 80, 96), export(over_the_diagonal, 1, 139, 103))
    assert [edit.certainty for edit in repair.edits] == ["proved"]


def test_a_join_with_a_guessed_length_proves_nothing():
    def case(t, n, h, w):
        return t.Add(pad_in_a_convolution(t, n, h, w), t.Pad("x", [0] * 6 + [-h % 64, -w % 64]))

    def pooled(t, n, h, w):
        cells = t.MaxPool("x", kernel_shape=[h // 4, w // 4], strides=[h // 4, w // 4])
        return t.Add(cells, t.Resize("x", "", "", [n, 4, 4, 4]))

    for repair in anysize.unfreeze(export(case, 1, 45, 59)), anysize.unfreeze(export(pooled, 1, 80, 96)):
        assert {edit.certainty for edit in repair.edits} == {"guess"}, repair


def test_a_constant_that_differs_is_named_even_if_no_run_shows_it():
    def case(t, n, h, w):
        return t.Min("x", np.float32(100 * h**0.3))

    with pytest.raises(anysize.ModelError, match=r"Min 'Min0' has 372.3.* for 'w0' at 1x4x80x96, but 439.4"):
        anysize.unfreeze(export(case, 1, 80, 96), export(case, 1, 139, 103))


def test_an_attribute_that_differs_is_named():
    def case(t, n, h, w):
        return t.Conv("x", random(2, 4, 3, 3), dilations=[h // 4, w // 4])

    with pytest.raises(anysize.ModelError, match=r"Conv 'Conv0' has \[20, 24\] for dilations"):
        anysize.unfreeze(export(case, 1, 80, 96), export(case, 1, 139, 103))


def test_the_size_of_a_fold_follows_its_columns():
    @at_opset(18)
    def case(t, n, h, w):
        columns = t.Reshape(t.Conv("x", random(16, 4, 2, 2), strides=[2, 2]), [n, 16, -1])
        return t.Col2Im(columns, [h, w], [2, 2], strides=[2, 2])

    assert_repairs(anysize.unfreeze(export(case, 1, 24, 32)), case, [(1, 20, 28), (2, 34, 10)])


def test_everyday_numbers_are_no_guesses():
    def case(t, n, h, w):
        swish = t.Div(t.Clip(t.Add("x", np.float32(3)), np.float32(0), np.float32(6)), np.float32(6))
        return t.MaxPool(t.Pad(t.Mul(swish, np.float32(0.125)), [0, 0, 2, 2] * 2), kernel_shape=[2, 2], strides=[2, 2])

    assert anysize.unfreeze(export(case, 1, 48, 96)).edits == []
    # An eighth may be 1/sqrt(64), which is worth a guess and not a warning.
    assert [guess.node for guess in anysize.unfreeze(export(case, 1, 64, 64)).guesses] == ["Mul 'Mul3'"]
    assert anysize.check(export(case, 1, 64, 64, DYNAMIC), exported_at=(1, 4, 64, 64)).ok


def test_a_sequence_axis_that_a_constant_holds_is_freed():
    def model(length, declared):
        nodes = [node("Reshape", "x heads", "split"), node("Softmax", "split", "y", axis=0)]
        return make_model(nodes, {"x": [declared, 1, 8]}, ["y"], {"heads": [length, 2, 4]}).SerializeToString()

    x = random(40, 1, 8)
    for repair in anysize.unfreeze(model(62, "L")), anysize.unfreeze(model(62, 62), axes="x:0"):
        assert_matches(OnnxRuntime(bytes(repair)).run(x)["y"], OnnxRuntime(model(40, 40)).run(x)["y"])


def test_a_batch_that_cannot_be_freed_does_not_block_the_sides():
    def case(t, n, h, w):
        return t.Conv(t.Reshape("x", [1, 4 * n, h, w]), random(4, 8, 1, 1))

    repair = anysize.unfreeze(export(case, 2, 16, 24))
    assert "the batch size stays fixed" in str(repair)
    assert_repairs(repair, case, [(2, 23, 14)])


def test_a_file_that_is_free_along_one_side_is_not_impossible():
    def case(t, n, h, w):
        return t.Squeeze(t.Conv("x", random(4, 4, 8, 1)), [2])

    repair = anysize.unfreeze(export(case, 1, 8, 0, ["N", 4, 8, "W"]))
    assert repair.edits == [] and "the axes that the file fixes stay fixed" in str(repair)
    assert_repairs(repair, case, [(2, 8, 33)])


def test_a_file_that_groups_windows_by_a_constant_is_not_called_mended():
    def case(t, n, h, w):
        cells = t.Reshape(t.MaxPool("x", kernel_shape=[2, 2], strides=[2, 2]), [-1, 1])
        return t.Reshape(t.Add(t.Reshape(cells, [-1, 64]), random(64)), [-1])

    frozen = export(case, 1, 8, 8, DYNAMIC)
    assert "takes some sizes only in a larger batch" in str(anysize.check(frozen))
    with pytest.raises(anysize.ModelError, match=r"(?s)frozen inside.*--exported-at"):
        anysize.unfreeze(frozen)


def mean_as_a_sum(t, n, h, w):
    return t.Div(t.ReduceSum("x", [2, 3]), np.float32(h * w))


def column_of_the_peak(t, n, h, w):
    return t.Cast(t.Mod(t.ArgMax(t.Reshape("x", [0, 0, -1]), axis=2), np.int64(w)), to=1)


def resized_back(t, n, h, w):
    coarse = half(t)
    return t.Resize(coarse, "", "", t.Concat(t.Shape(coarse, end=2), [h, w], axis=0), mode="linear")


@pytest.mark.parametrize("case", [mean_as_a_sum, column_of_the_peak, resized_back], ids=name_of)
def test_a_dynamic_file_is_suspect_by_its_form_and_mended_given_its_size(case):
    frozen = export(case, 1, 48, 64, DYNAMIC)
    (warning,) = anysize.check(frozen).warnings
    assert warning.kind == "frozen-constant" and "--exported-at" in warning.fix
    assert [guess.node for guess in anysize.unfreeze(frozen).guesses] == [warning.node]
    repair = anysize.unfreeze(frozen, exported_at=(1, 4, 48, 64))
    assert_repairs(repair, case)
    assert anysize.check(bytes(repair)).ok


def test_forms_that_only_resemble_those_pass():
    def class_of_the_peak(t, n, h, w):
        return t.Mod(t.ArgMax(t.Flatten(t.Conv("x", random(80, 4, 1, 1))), axis=1), np.int64(80))

    def resized_first(t, n, h, w):
        return t.Relu(t.Resize("x", "", "", t.Concat(t.Shape("x", end=2), [32, 32], axis=0)))

    for case in class_of_the_peak, resized_first:
        report = anysize.check(export(case, 1, 48, 64, DYNAMIC))
        assert report.ok and "--exported-at" in str(report).splitlines()[-1]


@pytest.mark.parametrize("case", [*FORMULAS[:-1], four_cells], ids=name_of)
def test_given_the_export_size_check_finds_what_no_form_shows(case):
    report = anysize.check(export(case, 1, 80, 96, DYNAMIC), exported_at={"x": (1, 4, 80, 96)})
    assert {warning.kind for warning in report.warnings} == {"frozen-constant"}
    assert report.warnings[0].fix.endswith("--exported-at x=1x4x80x96")


@pytest.mark.parametrize("verb", [anysize.check, anysize.unfreeze])
@pytest.mark.parametrize(
    ("size", "words"),
    [
        ((1, 3, 48, 64), "cannot have been exported at 1x3x48x64"),
        ((48, 64), "cannot have been exported at 48x64"),
        ({"y": (1, 4, 48, 64)}, "lacks input 'x'"),
        ({"x": (1, 4, 48, 64), "y": (1,)}, "names input 'y'"),
    ],
)
def test_an_export_size_that_the_model_cannot_take_is_refused(verb, size, words):
    with pytest.raises(anysize.Error, match=words):
        verb(export(mean_as_a_sum, 1, 48, 64, DYNAMIC), exported_at=size)


def test_the_commands_take_the_export_size(tmp_path):
    path, output = save(traced(mean_as_a_sum, 1, 48, 64, DYNAMIC), tmp_path / "model.onnx"), tmp_path / "dynamic.onnx"
    assert (
        "uses (H*W) in place of 3072" in anysize_command("check", path, "--exported-at", "1x4x48x64", expect=1).stdout
    )
    anysize_command("unfreeze", path, "-o", output, "--exported-at", "x=1x4x48x64")
    assert_repairs(output.read_bytes(), mean_as_a_sum)


def a_small_share(t, n, h, w):
    return t.TopK(t.Reshape("x", [n, 4, h * w]), [int(h * w * 0.0007)], outputs=2)[0]


@by_pytorch
def times_a_focal_length(t, n, h, w):
    return t.Mul(t.Reshape("x", [n, 4, h * w]), np.float32(0.5 * w / np.tan(0.5)))


@pytest.mark.parametrize("case", [a_small_share, times_a_focal_length], ids=name_of)
def test_a_number_that_no_formula_gives_is_still_a_guess(case):
    assert anysize.unfreeze(export(case, 1, 80, 96)).guesses


def test_a_short_list_of_indices_is_never_proved():
    def case(t, n, h, w):
        return t.Gather("x", [0, w // 2, w - 1], axis=3)

    assert anysize.unfreeze(export(case, 1, 75, 53), export(case, 1, 137, 101)).guesses


@pytest.mark.parametrize("case", [times_the_longer_side, top_tenth, roll_by_half, padded_to_a_square], ids=name_of)
def test_the_exports_that_a_guess_asks_for_settle_it(case):
    first = export(case, 1, 64, 80)
    asked = {shapes[0] for guess in anysize.unfreeze(first).guesses for shapes in guess.settled_by}
    assert 1 <= len(asked) <= 2
    assert_repairs(anysize.unfreeze(first, *(export(case, n, h, w) for n, _, h, w in asked)), case, SIZES)


def test_guesses_are_grouped_and_the_likeliest_faults_come_first():
    def case(t, n, h, w):
        x = "x"
        for _ in range(5):
            x = t.Resize(half(t, x), "", np.float32([1, 1, 2, 2]))
        return t.Div(x, np.float32(h * w - 1))

    repair = anysize.unfreeze(export(case, 1, 64, 80))
    shown = [line.split()[1] for line in str(repair).splitlines() if line.startswith("guess ")]
    assert (len(repair.guesses), shown) == (6, ["Div", "Resize"])
    assert all(guess.node.split("'")[1] in str(repair) for guess in repair.guesses)


def test_even_exports_are_said_to_hide_steps():
    def case(t, n, h, w):
        return half(t)

    first = export(case, 1, 64, 80)
    assert "while H was even" in str(anysize.unfreeze(first))
    assert "while ceil(W/2) was even" in str(anysize.unfreeze(first, export(case, 1, 37, 23)))
    assert "was even" not in str(anysize.unfreeze(first, export(case, 1, 37, 21)))


def test_the_export_that_is_asked_for_makes_every_map_odd():
    def case(t, n, h, w):
        return t.Mul(half(t, half(t, half(t))), np.float32(h * w - 1))

    (guess,) = anysize.unfreeze(export(case, 1, 48, 64)).guesses
    assert [side % 16 for side in guess.settled_by[0][0][2:]] == [1, 1]


@pytest.mark.parametrize("size", [(48, 80), (64, 64), (75, 53)])
def test_a_table_holds_a_dynamic_file_to_its_size_though_one_pixel_would_broadcast(size):
    def case(t, n, h, w):
        return t.Mul("x", random(h, w))

    assert "one-size" in {warning.kind for warning in anysize.check(export(case, 1, *size, DYNAMIC)).warnings}


def test_given_the_export_size_check_warns_of_indices_that_it_cannot_continue():
    def case(t, n, h, w):
        return t.Gather("x", np.random.default_rng(0).permutation(w), axis=3)

    (warning,) = anysize.check(export(case, 1, 48, 80, DYNAMIC), exported_at=(1, 4, 48, 80)).warnings
    assert (warning.kind, warning.node) == ("frozen-constant", "Gather 'Gather0'")


def test_a_slice_that_is_empty_at_every_size_is_no_finding():
    def case(t, n, h, w):
        return t.Concat("x", t.ConstantOfShape(t.Shape(t.Slice("x", [-8], [0], [3]))), axis=3)

    assert anysize.check(export(case, 1, 72, 72, DYNAMIC), exported_at=(1, 4, 72, 72)).ok


def test_the_gain_of_a_normaliser_free_net_is_not_taken_for_a_root_of_its_side():
    def case(t, n, h, w):
        return t.Mul(t.Relu("x"), np.float32(1.12**-0.5))

    assert_repairs(anysize.unfreeze(export(case, 1, 28, 28)), case, SIZES)
