"""Random graphs, run in tiles under random limits, held against their own whole runs.

python -m tests.support.random_tilings SECONDS [FIRST_SEED]

To the steps of random_graphs.py it adds those that test the edges of a tile.
"""

import math
import os
import re
import sys
from functools import partial
from itertools import zip_longest
from unittest import mock

import numpy as np
import onnx
from onnx import TensorProto

import anysize
from tests.support import random_graphs
from tests.support.random_graphs import Grower, amplifies_rounding, convolve, pool, resize

COORDINATES = ["half_pixel", "half_pixel_symmetric", "pytorch_half_pixel", "align_corners", "asymmetric"]


def convolve_oddly(g, x):
    """With pads wider than the kernel, strides that skip elements, and the transposed forms of those."""
    channels, rank = g.length(x, 1), g.rank(x) - 2
    g.need(rank > 0)
    kernel, strides = g.ints(rank, 1, 5), g.ints(rank, 1, 4)
    weights = g.normal(channels, channels, *kernel) / np.float32(np.sqrt(channels * np.prod(kernel)))
    form = {"strides": strides, "dilations": g.ints(rank, 1, 2), "pads": g.ints(2 * rank, 0, 6)}
    return g.pick(
        lambda: g.add("Conv", x, weights, g.normal(channels), **form),
        lambda: g.add("ConvTranspose", x, weights, output_padding=[g.int(0, each - 1) for each in strides], **form),
        lambda: g.add("ConvTranspose", x, weights, strides=kernel),
        lambda: g.add("ConvTranspose", x, weights, strides=strides, auto_pad=g.pick("SAME_UPPER", "SAME_LOWER")),
    )()


def pool_oddly(g, x):
    g.need(g.rank(x) > 2 and all(min(each.shape[2:]) > 9 for each in g.values[x]))
    window = g.window(g.rank(x) - 2)
    return g.pick(
        lambda: g.add("MaxPool", x, dilations=g.ints(g.rank(x) - 2, 1, 3), **window),
        lambda: g.add("AveragePool", x, ceil_mode=1, count_include_pad=g.int(0, 1), **window),
        lambda: g.add("LpPool", x, **window),
    )()


def resize_oddly(g, x):
    g.need(g.rank(x) > 2)
    mode, sides = g.pick("nearest", "linear", "cubic"), g.rank(x) - 2
    scales = np.float32([1, 1, *(g.pick(0.23, 0.5, 0.9, 1, 1.37, 2, 3.1) for _ in range(sides))])
    form = {"mode": mode, "coordinate_transformation_mode": g.pick(*COORDINATES)}
    if mode == "nearest":
        form["nearest_mode"] = g.pick("round_prefer_floor", "round_prefer_ceil", "floor", "ceil")
    else:
        form["antialias"] = g.int(0, 1)
    if g.int(0, 4) > 0:
        return g.add("Resize", x, "", scales, **form)
    form.update(coordinate_transformation_mode="tf_crop_and_resize", extrapolation_value=3.0)
    crop = np.float32([0, 0, *g.uniform(-0.2, 0.6, sides), 1, 1, *g.uniform(0.4, 1.2, sides)])
    return g.add("Resize", x, crop, scales, **form)


def pad_oddly(g, x):
    g.need(g.rank(x) > 2 and all(min(each.shape[-2:]) > 12 for each in g.values[x]))
    mode = g.pick("constant", "edge", "reflect", "wrap")
    return g.add("Pad", x, g.ints(4, g.pick(0, -2), 7), "", [-2, -1], mode=mode, exact=True)


def add_residual(g, x):
    return g.add("Add", x, convolve(g, g.add("Relu", convolve(g, x))))


def skip(g, x):
    coarse = convolve(g, pool(g, x))
    like = g.add("Concat", g.add("Shape", coarse, end=2), g.add("Shape", x, start=2), axis=0)
    return g.add("Concat", g.add("Resize", coarse, "", "", like, mode=g.pick("nearest", "linear")), x, axis=1)


def shuffle_pixels(g, x):
    """As PyTorch spells it, in either direction."""
    g.need(g.rank(x) == 4)
    channels, height, width = g.length(x, 1), g.size(x, 2), g.size(x, 3)
    if g.int(0, 1):
        blocks = g.add("Reshape", x, g.add("Concat", [0, channels // 4, 2, 2], height, width, axis=0))
        sides = [g.add("Mul", side, [2]) for side in (height, width)]
        moved = g.add("Transpose", blocks, perm=[0, 1, 4, 2, 5, 3])
        return g.add("Reshape", moved, g.add("Concat", [0, -1], *sides, axis=0))
    halves = [g.add("Div", side, [2]) for side in (height, width)]
    even = g.add("Slice", x, [0, 0], g.add("Mul", g.add("Concat", *halves, axis=0), [2]), [2, 3])
    if g.int(0, 1):
        return g.add("SpaceToDepth", even, blocksize=2)
    blocks = g.add("Reshape", even, g.add("Concat", [0, 0], halves[0], [2], halves[1], [2], axis=0))
    moved = g.add("Transpose", blocks, perm=[0, 1, 3, 5, 2, 4])
    return g.add("Reshape", moved, g.add("Concat", [0, -1], *halves, axis=0))


def look_at_everything(g, x):
    def group_norm():
        grouped = g.add("Reshape", x, [0, 2, -1])
        normal = g.add("InstanceNormalization", grouped, g.uniform(0.5, 2, 2), g.normal(2), epsilon=0.1)
        return g.add("Reshape", normal, g.add("Shape", x))

    def attend_over_channels():
        rows = g.add("Reshape", g.add("Mul", g.add("Tanh", x), np.float32(0.05)), [0, 0, -1])
        weights = g.add("Softmax", g.add("MatMul", rows, g.add("Transpose", rows, perm=[0, 2, 1])))
        return g.add("Reshape", g.add("MatMul", weights, g.add("Reshape", x, [0, 0, -1])), g.add("Shape", x))

    return g.pick(
        group_norm,
        attend_over_channels,
        lambda: g.add("Mul", x, g.add("Sigmoid", convolve(g, g.add("GlobalAveragePool", x)))),
        lambda: g.add("Sub", x, g.add("ReduceMean", x, [g.pick(-1, -2)])),
        lambda: g.add("Reshape", g.add("Softmax", g.add("Reshape", x, [0, -1])), g.add("Shape", x)),
        lambda: g.add("LpNormalization", g.add("Reshape", x, [0, -1]), p=g.pick(1, 2)),
        lambda: g.add("LayerNormalization", x, np.float32([2]), axis=1, epsilon=0.1),
    )()


def add_positions(g, x):
    axis = g.pick(-1, -2)
    if g.int(0, 1):
        ones = g.add(
            "ConstantOfShape", g.add("Shape", x, start=-2), value=onnx.numpy_helper.from_array(np.float32([1]))
        )
        return g.add("Add", x, g.add("Sin", g.add("CumSum", ones, axis)))
    places = g.add("Cast", g.add("Range", 0, g.add("Squeeze", g.size(x, axis)), 1), to=TensorProto.FLOAT)
    return g.add("Add", x, g.add("Cos", g.add("Unsqueeze", places, [1]) if axis == -2 else places))


def on_integers(g, x):
    """Operators between quantize pairs. Their sums are exact, so no level may differ."""

    def rounded(value):
        steps = (np.float32(1 / 16), np.uint8(g.int(100, 150)))
        return g.add("DequantizeLinear", g.add("QuantizeLinear", value, *steps), *steps)

    def convolve_bytes(value):
        channels, window = g.length(value, 1), g.window(2)
        weights = g.rng.integers(-9, 10, [channels, g.pick(channels, 1), *window["kernel_shape"]]).astype(np.int8)
        reals = g.add("DequantizeLinear", g.add("Identity", weights), np.float32(1 / 64), np.int8(0))
        return g.add("Conv", value, reals, group=channels // weights.shape[1], **window)

    g.need(x in g.exact and g.rank(x) == 4)
    x = rounded(x)
    for _ in range(g.int(1, 3)):
        x = rounded(g.pick(convolve_bytes, convolve_bytes, partial(pool, g), partial(resize, g))(x))
    return x


class TileGrower(Grower):
    steps = random_graphs.STEPS + 3 * [
        *(convolve_oddly, pool_oddly, resize_oddly, pad_oddly, add_residual, skip, shuffle_pixels),
        *(look_at_everything, add_positions, on_integers, convolve, resize),
    ]
    most_elements = 400_000

    def add(self, op, *inputs, **attributes):
        """Two flattened pictures can make a tensor of terabytes, which ONNX Runtime would try to fill."""
        if op in {"MatMul", "Add", "Sub", "Mul", "Max", "Min", "Where", "Expand", "Resize"}:
            fed = [self.values[name] for name in inputs if isinstance(name, str) and name in self.values]
            for arrays in zip(*fed, strict=True):
                shapes = [tuple(each) if each.dtype == np.int64 and each.ndim == 1 else each.shape for each in arrays]
                longest = [max(lengths) for lengths in zip_longest(*map(reversed, shapes), fillvalue=1)]
                self.need(math.prod(map(int, longest)) < 20 * self.most_elements)
        return super().add(op, *inputs, **attributes)

    def sizes(self):
        if self.int(0, 5) == 0:
            return [(n, self.int(5, 12), self.int(12, 20), self.int(12, 24)) for n in (1, 2)]
        return [(1, self.int(30, 70), self.int(30, 70)), (self.int(1, 3), self.int(14, 40), self.int(14, 90))]


def run_tiled(model, x, limit, **options):
    """Under `limit`, or else under the one that the refusal says would do. Returns that limit and the results."""
    try:
        return limit, anysize.load(model, tiled=True, memory_limit=limit, **options).run(x)
    except anysize.ShapeError as refusal:
        advice = re.search(r"\((\d+) bytes\) would do", str(refusal))
        if not advice:
            raise
    return int(advice[1]), anysize.load(model, tiled=True, memory_limit=int(advice[1]), **options).run(x)


def worst_error(got, want):
    """Of any element, as a share of the largest."""
    assert (got.shape, got.dtype) == (want.shape, want.dtype)
    return np.abs(got.astype(np.float64) - want).max(initial=0) / max(np.abs(want).max(initial=0), 0.1)


def check(seed, device="cpu"):
    """Raises an AssertionError that shows the model. Returns how many of its two runs were in pieces."""
    grower = TileGrower(seed)
    model = grower.grow(grower.int(2, 10))
    if grower.int(0, 7) == 0:
        del grower.values["x"][1:]
        for length, dim in zip(
            grower.values["x"][0].shape, model.graph.input[0].type.tensor_type.shape.dim, strict=True
        ):
            dim.dim_value = length
    isa = "reference" if seed % 8 == 0 else os.environ.get("ANYSIZE_ISA", "")
    options, in_pieces = {"threads": 1 + seed % 2, "device": device}, 0
    try:
        with mock.patch.dict(os.environ, ANYSIZE_ISA=isa):
            whole = anysize.load(model.SerializeToString(), **options)
            for x in grower.values["x"]:
                needed = whole.memory_needed(x.shape)
                try:
                    limit = needed // grower.pick(2, 3, 5, 10, 30) + 1
                    limit, results = run_tiled(model.SerializeToString(), x, limit, **options)
                except anysize.ShapeError as refusal:
                    # What a loop or a NonZero needs shows only in the run.
                    assert "a run needs" in str(refusal) and {"Loop", "NonZero"} & {n.op_type for n in model.graph.node}
                    continue
                in_pieces += limit < needed
                for name, want in whole.run(x).items():
                    error = worst_error(results[name], want)
                    assert error <= 1e-4 or amplifies_rounding(model, x, name), f"'{name}' at {x.shape}: {error:.3g}"
    except (AssertionError, anysize.Error) as error:
        del model.graph.initializer[:]
        raise AssertionError(f"seed {seed} on '{isa}': {error}\n{onnx.printer.to_text(model)}") from error
    return in_pieces


if __name__ == "__main__":
    sys.exit(random_graphs.main(check, *map(int, sys.argv[1:])))
