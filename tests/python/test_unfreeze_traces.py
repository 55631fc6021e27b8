"""`unfreeze` where the export keeps little trace of the program: steps that did nothing, and folded tables.

Each repair must be right, or else declare a guess whose other readings hold the right one.
"""

import numpy as np
import pytest

import anysize
from tests.support.matching import OnnxRuntime
from tests.support.models import random
from tests.support.tracing import assert_repairs, by_pytorch, export, tokens

ODD_SIZES = [(1, 23, 14), (2, 9, 33)]


def pad_unless_zero(t, x, pads):
    return t.Pad(x, pads) if any(pads) else x


def roll(t, x, by):
    for axis in (1, 2) if by else ():
        x = t.Concat(t.Slice(x, [by], [2**62], [axis]), t.Slice(x, [0], [by], [axis]), axis=axis)
    return x


def shift_mask(rows, columns, size, shift):
    regions = np.zeros((rows * size, columns * size))
    for start in (-size, -shift):
        regions[start:] += 3
        regions[:, start:] += 1
    regions = regions.reshape(rows, size, columns, size).swapaxes(1, 2).reshape(-1, size * size)
    return np.where(regions[:, None] == regions[:, :, None], 0, -100).astype(np.float32)


def window_attention(shift):
    def case(t, n, h, w):
        rows, columns = -(-h // 4), -(-w // 4)
        last = t.Transpose("x", perm=[0, 2, 3, 1])
        x = roll(t, pad_unless_zero(t, last, [0] * 5 + [4 * rows - h, 4 * columns - w, 0]), shift)
        x = t.Transpose(t.Reshape(x, [n, rows, 4, columns, 4, 4]), perm=[0, 1, 3, 2, 4, 5])
        x = t.Reshape(x, [n, rows * columns, 16, 4])
        scores = t.MatMul(x, t.Transpose(x, perm=[0, 1, 3, 2]))
        x = t.MatMul(t.Softmax(t.Add(scores, shift_mask(rows, columns, 4, shift)) if shift else scores), x)
        x = t.Transpose(t.Reshape(x, [n, rows, columns, 4, 4, 4]), perm=[0, 1, 3, 2, 4, 5])
        x = roll(t, t.Reshape(x, [n, 4 * rows, 4 * columns, 4]), -shift)
        return t.Add(t.Slice(x, [0, 0], [h, w], [1, 2]) if h % 4 or w % 4 else x, last)

    case.__name__ = f"windows_shifted_by_{shift}"
    return case


def resized_patches(t, n, h, w):
    rows, columns = -(-h // 2), -(-w // 2)
    is_odd = h % 2 or w % 2
    x = t.Resize("x", "", "", [n, 4, 2 * rows, 2 * columns], mode="linear") if is_odd else "x"
    x = t.Transpose(t.Reshape(x, [n * 4 * rows, 2, columns, 2]), perm=[0, 2, 1, 3])
    x = t.Reshape(t.Softmax(t.Reshape(x, [n, 4, rows * columns, 4]), axis=2), [n * 4 * rows, columns, 2, 2])
    x = t.Reshape(t.Transpose(x, perm=[0, 2, 1, 3]), [n, 4, 2 * rows, 2 * columns])
    return t.Add(t.Resize(x, "", "", [n, 4, h, w], mode="linear") if is_odd else x, "x")


def projected_sine_code(t, n, h, w):
    def code(length):
        angles = np.arange(1, length + 1)[:, None] / length * 2 * np.pi / 10000 ** (np.arange(16) / 16)
        return np.concatenate([np.sin(angles), np.cos(angles)], axis=1)

    table = (code(h) @ random(32, 4, seed=1))[:, None] + code(w) @ random(32, 4, seed=2)
    return t.Add(tokens(t, n, h * w), table.reshape(1, h * w, 4).astype(np.float32))


def place_of_the_maximum(t, n, h, w):
    place = t.ArgMax(t.Reshape("x", [n, 4, h * w]), axis=2)
    return t.Concat(t.Div(place, np.int64(w)), t.Mod(place, np.int64(w)), axis=2)


def attention_across_channels(t, n, h, w):
    x = t.Reshape("x", [n, 4, h * w])
    return t.MatMul(t.Mul(x, np.float32((h * w) ** -0.5)), t.Transpose(x, perm=[0, 2, 1]))


def group_statistics(t, n, h, w):
    mean = t.ReduceMean(t.Reshape("x", [n, 2, 2, h, w]), axes=[2, 3, 4])
    return t.Sub("x", t.Reshape(t.Expand(mean, [n, 2, 2, h, w]), [n, 4, h, w]))


def idle_pad_before_patches(t, n, h, w):
    return t.Conv(t.Pad("x", [0] * 6 + [-h % 4, -w % 4]), random(2, 4, 4, 4), strides=[4, 4])


def gathered_pool(t, n, h, w):
    """To 3x3 cells. Their lengths differ, so each is picked at the longest and masked."""

    def cells(length):
        starts, ends = np.arange(3) * length // 3, -(-np.arange(1, 4) * length // 3)
        places = starts[:, None] + np.arange((ends - starts).max())
        return np.minimum(places, length - 1), places < ends[:, None]

    (rows, in_rows), (columns, in_columns) = cells(h), cells(w)
    table = np.stack(np.broadcast_arrays(rows[:, :, None, None], columns), -1)
    inside = in_rows[:, :, None, None] & in_columns
    picked = t.Transpose(t.GatherND(t.Transpose("x", perm=[2, 3, 0, 1]), table), perm=[4, 5, 0, 1, 2, 3])
    masked = t.Where(inside, picked, np.float32(0))
    total, *terms = (
        t.Gather(t.Gather(masked, np.int64(i), axis=3), np.int64(j), axis=4) for i, j in np.ndindex(inside.shape[1::2])
    )
    for term in terms:
        total = t.Add(total, term)
    return t.Div(total, inside.sum((1, 3)).astype(np.float32))


RIGHT_AT_ONCE = [
    *(window_attention(0), window_attention(2), resized_patches, projected_sine_code, place_of_the_maximum),
    *(attention_across_channels, group_statistics, idle_pad_before_patches, gathered_pool),
]


@pytest.mark.parametrize("case", RIGHT_AT_ONCE, ids=lambda case: case.__name__)
@pytest.mark.parametrize("size", [(1, 16, 16), (1, 12, 20)], ids=str)
def test_the_likeliest_reading_is_right_and_is_a_guess(case, size):
    repair = anysize.unfreeze(export(case, *size))
    assert_repairs(repair, case, ODD_SIZES)
    assert repair.guesses


@by_pytorch
def padded_patches(t, n, h, w):
    return t.Conv("x", random(2, 4, 4, 4), strides=[4, 4], pads=[0, 0, -h % 4, -w % 4])


def boxes_clipped_to_the_width(t, n, h, w):
    return t.Min(t.Mul(t.ReduceMax("x", axes=[2, 3]), np.float32(1024)), np.float32(w - 1))


def centred_in_a_multiple(t, n, h, w):
    return t.Relu(t.Pad("x", [0, 0, -h % 32 // 2, -w % 32 // 2, 0, 0, (-h % 32 + 1) // 2, (-w % 32 + 1) // 2]))


@pytest.mark.parametrize(
    ("case", "size", "reading"),
    [
        (padded_patches, (1, 16, 16), "padded"),
        (boxes_clipped_to_the_width, (1, 20, 33), "follow"),
        (centred_in_a_multiple, (1, 28, 26), "multiple-of-32"),
    ],
)
def test_a_wrong_reading_is_a_guess_that_a_choice_or_an_odd_export_corrects(case, size, reading):
    first = export(case, *size)
    (guess,) = anysize.unfreeze(first).guesses
    assert reading in guess.other_readings
    assert_repairs(anysize.unfreeze(first, choose={"*": reading}), case, ODD_SIZES)
    assert_repairs(anysize.unfreeze(first, export(case, 1, 37, 21)), case, ODD_SIZES)


def test_a_pad_to_whole_strides_that_was_merged_into_a_convolution():
    def case(t, n, h, w):
        return t.Conv("x", random(2, 4, 7, 7), strides=[4, 4], pads=[3, 3, 3 + -h % 4, 3 + -w % 4])

    repair = anysize.unfreeze(export(case, 1, 19, 21))
    assert repair.guesses
    assert_repairs(repair, case, [(1, 16, 24), *ODD_SIZES])


def test_pools_that_give_as_many_cells_as_an_idle_one_were_adaptive():
    def case(t, n, h, w):
        maps = {h // 3: "x", h // 6: t.MaxPool("x", kernel_shape=[2, 2], strides=[2, 2])}
        return t.Add(*(t.AveragePool(x, kernel_shape=[k, k], strides=[k, k]) for k, x in maps.items()))

    assert_repairs(anysize.unfreeze(export(case, 1, 6, 6)), case, [(1, 18, 18)])


def test_an_odd_export_shows_that_patches_are_not_padded():
    case = by_pytorch(lambda t, n, h, w: t.Conv("x", random(2, 4, 4, 4), strides=[4, 4]))
    repair = anysize.unfreeze(export(case, 1, 16, 16), export(case, 1, 37, 21))
    assert not repair.edits
    assert_repairs(repair, case, ODD_SIZES)


def test_a_pool_that_pytorch_wrote_without_pads_was_adaptive():
    case = by_pytorch(lambda t, n, h, w: t.AveragePool("x", kernel_shape=[h // 20] * 2, strides=[h // 20] * 2))
    assert_repairs(anysize.unfreeze(export(case, 1, 40, 40)), case, [(1, 60, 60)])


@pytest.mark.parametrize("side", [8, 16])
def test_a_learned_table_of_rows_plus_columns_is_not_taken_for_a_sine_code(side):
    table = random(1, 4, side, 1) + random(1, 4, 1, side)
    with pytest.raises(anysize.ModelError, match="--interpolate-tables"):
        anysize.unfreeze(export(lambda t, n, h, w: t.Add("x", table), 1, side, side))


def test_the_report_gives_the_sizes_that_the_repair_is_held_to():
    def case(t, n, h, w):
        pooled = t.MaxPool("x", kernel_shape=[4, 4], strides=[4, 4])
        return t.Concat(t.ConvTranspose(pooled, random(4, 4, 4, 4), strides=[4, 4]), "x", axis=1)

    assert "sizes   H: multiples of 4" in str(anysize.unfreeze(export(case, 1, 16, 16)))


@pytest.mark.parametrize("batch", [1, "N"])
def test_a_stated_resize_needs_no_export_size_where_the_sides_are_free(batch):
    def case(t, n, h, w):
        return t.Resize("x", "", np.float32([1, 1, 2, 2]), mode="linear")

    repair = anysize.unfreeze(export(case, 1, 0, 0, [batch, 4, "H", "W"]), resize={"Resize0": "longest:96"})
    (y,) = OnnxRuntime(bytes(repair)).run(random(2, 4, 30, 70)).values()
    assert y.shape == (2, 4, 41, 96)
    assert anysize.load(bytes(repair)).outputs[0].shape[0] == "N"
