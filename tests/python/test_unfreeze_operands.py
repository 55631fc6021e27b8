"""`unfreeze` on each kind of operand that can hold a size. The oracle is the same case, written for another size."""

import numpy as np
import pytest
from onnx import TensorProto, helper, numpy_helper

import anysize
from tests.support.models import node, random
from tests.support.tracing import assert_repairs, at_opset, by_pytorch, export, grid, half, up

FIRST, SECOND = (1, 48, 80), (1, 101, 75)
SIZES = [(1, 83, 118), (1, 70, 57)]
END = 2**63 - 1


def body(nodes, inputs, outputs, **weights):
    def declare(names):
        kinds = {"step": TensorProto.INT64, "go": TensorProto.BOOL, "go_on": TensorProto.BOOL}
        return [
            helper.make_tensor_value_info(name, kinds.get(name, TensorProto.FLOAT), [] if name in kinds else None)
            for name in names
        ]

    constants = [numpy_helper.from_array(np.asarray(value), name) for name, value in weights.items()]
    return helper.make_graph(nodes, "body", declare(inputs), declare(outputs), constants)


def softmax_over_pixels(source, result):
    return [
        node("Reshape", [source, "flat"], ["tokens"]),
        node("Softmax", ["tokens"], ["shares"], axis=2),
        node("Reshape", ["shares", "map"], [result]),
    ]


def in_a_branch(t, n, h, w):
    bright = t.Greater(t.ReduceMax("x", keepdims=0), np.float32(0))
    then = body(softmax_over_pixels("x", "then"), [], ["then"], flat=[n, 4, h * w], map=[n, 4, h, w])
    return t.If(bright, then_branch=then, else_branch=body([node("Neg", ["x"], ["other"])], [], ["other"]))


def in_a_loop(t, n, h, w):
    nodes = [
        node("Identity", ["go"], ["go_on"]),
        node("ReduceSum", ["state", "sides"], ["sum"]),
        node("Div", ["sum", "count"], ["mean"]),
        node("Add", ["state", "mean"], ["next"]),
    ]
    step = body(nodes, ["step", "go", "state"], ["go_on", "next"], sides=[2, 3], count=np.float32(h * w))
    return t.Loop(np.int64(2), np.bool_(True), "x", body=step)


def in_a_scan(t, n, h, w):
    nodes = [node("Reshape", ["plane", "flat"], ["pixels"]), node("Softmax", ["pixels"], ["shares"], axis=1)]
    step = body(nodes, ["plane"], ["shares"], flat=[n, h * w])
    return t.Scan("x", body=step, num_scan_inputs=1, scan_input_axes=[1])


def anchors_as_an_output(t, n, h, w):
    half(t)
    return t.Identity((grid(up(h), up(w)).reshape(-1, 2) + np.float32(0.5)) * 2)


def cleared(t, n, h, w, rows):
    places = np.stack(np.meshgrid(range(n), range(4), rows, indexing="ij"), -1)
    return t.ScatterND(t.Sigmoid("x"), places, np.zeros((n, 4, len(rows), w), np.float32))


def last_rows_cleared(t, n, h, w):
    return cleared(t, n, h, w, range(h - 2, h))


def lower_half_cleared(t, n, h, w):
    return cleared(t, n, h, w, range(h // 2, h))


def scattered_into_zeros(t, n, h, w):
    values, places = t.TopK(t.Reshape(t.Slice("x", [0], [1], [2]), [n, 4, w]), [1], outputs=2)
    return t.ScatterElements(np.zeros((n, 4, h * w), np.float32), places, values, axis=2)


def mirrored_by_indices(t, n, h, w):
    return t.Gather("x", np.arange(w - 1, -1, -1), axis=3)


def rows_doubled_by_indices(t, n, h, w):
    return t.Gather("x", np.arange(2 * h) // 2, axis=2)


def twelve_columns_from_end_to_end(t, n, h, w):
    return t.Gather("x", np.arange(12) * (w - 1) // 11, axis=3)


def border_masked(t, n, h, w):
    return t.Mul("x", np.pad(np.ones((h - 7, w - 8), np.float32), [(4, 3), (2, 6)]))


def weighted_like_a_sensor(t, n, h, w):
    return t.Mul("x", np.tile(np.float32([[1, 2], [3, 4]]), (h, w))[:h, :w])


def causal_mask(t, n, h, w):
    return t.Add(t.MatMul(t.Transpose("x", perm=[0, 1, 3, 2]), "x"), np.triu(np.full((w, w), -100, np.float32), 1))


def normalised_as_a_whole(t, n, h, w):
    return t.LayerNormalization("x", np.ones((4, h, w), np.float32), np.zeros((4, h, w), np.float32), axis=1)


def unpooled(t, n, h, w):
    pooled, places = t.MaxPool("x", kernel_shape=[2, 2], strides=[2, 2], outputs=2)
    return t.MaxUnpool(pooled, places, [n, 4, h, w], kernel_shape=[2, 2], strides=[2, 2])


def spectrum_of_twice_the_width(t, n, h, w):
    return t.DFT(t.Unsqueeze("x", [4]), np.int64(2 * w), axis=3)


def pooled_to_thirds(t, n, h, w):
    return t.AveragePool("x", kernel_shape=[h // 3, w // 3], strides=[h // 3, w // 3], pads=[0] * 4)


def pooled_to_quarters_that_overhang(t, n, h, w):
    kernel = [-(-h // 4), -(-w // 4)]
    return t.MaxPool("x", kernel_shape=kernel, strides=kernel, ceil_mode=1)


def central_square(t, n, h, w):
    side = min(h, w)
    top, left = (h - side) // 2, (w - side) // 2
    return t.Slice("x", [top, left], [top + side, left + side], [2, 3])


def centred_in_a_square(t, n, h, w):
    rows, columns = max(h, w) - h, max(h, w) - w
    return t.Pad("x", [0, 0, rows // 2, columns // 2, 0, 0, up(rows), up(columns)])


def centred_in_a_multiple_and_cropped(t, n, h, w):
    rows, columns = -h % 8, -w % 8
    x = t.Conv(
        t.Pad("x", [0, 0, rows // 2, columns // 2, 0, 0, up(rows), up(columns)], mode="edge"), random(4, 4, 1, 1)
    )
    return t.Slice(x, [rows // 2, columns // 2], [rows // 2 + h, columns // 2 + w], [2, 3])


def padded_inside_a_convolution(t, n, h, w):
    return t.Conv("x", random(4, 4, 7, 7), pads=[3, 3, 3 + -h % 32, 3 + -w % 32])


def times_the_stride(t, n, h, w):
    return t.Mul(half(t), np.float32(h / up(h)))


def top_hundredth(t, n, h, w):
    return t.TopK(t.Reshape("x", [n, 4, h * w]), [h * w // 100], outputs=2)[0]


def cropped_to_whole_patches(t, n, h, w):
    x = t.Slice("x", [0, 0], [h // 4 * 4, w // 4 * 4], [2, 3])
    return t.Reshape(x, [n, 4, h // 4, 4, w // 4, 4])


def pasted_on_a_square(t, n, h, w):
    places = np.stack(np.meshgrid(range(n), range(4), range(h), range(w), indexing="ij"), -1)
    return t.ScatterND(np.full((n, 4, max(h, w), max(h, w)), 0.5, np.float32), places, "x")


def pasted_inside_a_border(t, n, h, w):
    places = np.stack(np.meshgrid(range(n), range(4), range(6, h + 6), range(6, w + 6), indexing="ij"), -1)
    return t.ScatterND(np.zeros((n, 4, h + 12, w + 12), np.float32), places, "x")


def plus_a_map_of_the_width(t, n, h, w):
    return t.Add("x", np.full((1, 1, h, w), w, np.float32))


def with_its_size_appended(t, n, h, w):
    return t.Concat(t.ReduceMean("x", axes=[2, 3], keepdims=0), np.float32([[h, w]]), axis=1)


def times_the_distance_from_the_middle(t, n, h, w):
    return t.Mul("x", np.arange(w, dtype=np.float32) - np.float32((w - 1) / 2))


def padded_to_the_next_multiple(t, n, h, w):
    return t.Pad("x", [0] * 6 + [8 - h % 8, 8 - w % 8])


def name_of(case):
    return case.__name__


@pytest.mark.parametrize(
    "case",
    [
        *(in_a_branch, in_a_loop, in_a_scan, anchors_as_an_output, last_rows_cleared, scattered_into_zeros),
        *(mirrored_by_indices, rows_doubled_by_indices, twelve_columns_from_end_to_end),
        *(border_masked, weighted_like_a_sensor, causal_mask, normalised_as_a_whole),
        *(unpooled, spectrum_of_twice_the_width, with_its_size_appended, times_the_distance_from_the_middle),
    ],
    ids=name_of,
)
def test_one_export_is_enough(case):
    assert_repairs(anysize.unfreeze(export(case, *FIRST)), case, SIZES)


@pytest.mark.parametrize(
    "case",
    [
        *(in_a_branch, in_a_loop, lower_half_cleared, pooled_to_thirds, pooled_to_quarters_that_overhang),
        *(central_square, centred_in_a_square, centred_in_a_multiple_and_cropped, padded_inside_a_convolution),
        *(times_the_stride, top_hundredth, cropped_to_whole_patches),
        *(pasted_on_a_square, pasted_inside_a_border, plus_a_map_of_the_width, padded_to_the_next_multiple),
    ],
    ids=name_of,
)
def test_two_exports_are_enough(case):
    assert_repairs(anysize.unfreeze(export(case, *FIRST), export(case, *SECOND)), case, SIZES)


def test_a_scale_that_differs_follows_a_side():
    def case(t, n, h, w):
        return t.Resize("x", "", np.float32([1, 1, 64 / max(h, w), 64 / max(h, w)]), mode="linear")

    repair = anysize.unfreeze(export(case, *FIRST), export(case, 1, 128, 96))
    assert_repairs(repair, case, [(1, 256, 100), (1, 24, 32)])


def test_an_adaptive_max_pool_has_pytorchs_bins():
    @by_pytorch
    def case(t, n, h, w):
        return t.MaxPool("x", kernel_shape=[h // 4, w // 4], strides=[h // 4, w // 4], outputs=2)[0]

    x = random(1, 4, 11, 18)
    (got,) = anysize.load(bytes(anysize.unfreeze(export(case, *FIRST)))).run(x).values()
    rows, columns = ([slice(i * side // 4, -(-(i + 1) * side // 4)) for i in range(4)] for side in (11, 18))
    want = np.array([[x[:, :, row, column].max((2, 3)) for column in columns] for row in rows])
    np.testing.assert_array_equal(got, want.transpose(2, 3, 0, 1))


def test_two_decisions_that_are_right_only_together():
    def case(t, n, h, w):
        largest, smallest = (
            t.TopK("x", [k], largest=is_largest, outputs=2)[0] for k, is_largest in ((w // 2, 1), (up(w), 0))
        )
        return t.Add(t.Concat(largest, smallest, axis=3), "x")

    assert_repairs(anysize.unfreeze(export(case, *FIRST)), case, [(1, 9, 30), (2, 20, 14)])


def test_a_depth_is_freed_when_it_is_named():
    @at_opset(18)
    def case(t, depth, h, w):
        tokens = t.Softmax(t.Reshape("x", [1, 4, depth * h * w]), axis=2)
        return t.Reshape(tokens, [1, 4, depth, h, w])

    repair = anysize.unfreeze(export(case, 6, 8, 10, [1, 4, 6, 8, 10]), axes=["x:2", "height", "width"])
    x = random(1, 4, 3, 5, 7)
    (got,) = anysize.load(bytes(repair)).run(x).values()
    np.testing.assert_allclose(got, np.exp(x) / np.exp(x).sum((2, 3, 4), keepdims=True), rtol=1e-5)
