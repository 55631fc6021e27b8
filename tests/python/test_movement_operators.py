"""Random problems for the operators that move, pick and reduce elements, against ONNX Runtime.

Each problem is drawn to suit one shape, compiled with every axis free, and run at that shape and at others near it.
"""

from dataclasses import dataclass, field

import numpy as np
import pytest

import anysize
from tests.support.differential import compare_at_sizes, sample
from tests.support.models import make_model, node, random

INT64_MAX = 2**63 - 1
MAKERS = []


@dataclass
class Problem:
    op: str
    shape: list
    parameters: list = field(default_factory=list)  # the inputs after the first; None for one that is left out
    attributes: dict = field(default_factory=dict)
    opset: int = 21
    outputs: int = 1
    dtypes: tuple = (np.float32, np.int64, np.uint8, np.float16, bool)
    lenient: bool = False
    steady_axes: int = 0  # how many, at the front, keep their length in every run


def problem(maker):
    MAKERS.append(maker)
    return maker


class Draw:
    def __init__(self, seed):
        self.rng = np.random.default_rng(seed)

    def int(self, low, high):
        return int(self.rng.integers(low, high + 1))

    def of(self, *choices):
        return choices[self.int(0, len(choices) - 1)]

    def shape(self, low=1, high=4):
        return [self.int(1, 6) for _ in range(self.int(low, high))]

    def axis(self, shape):
        return self.int(-len(shape), len(shape) - 1)

    def axes(self, rank, negative=True):
        axes = self.rng.permutation(rank)[: self.int(1, rank)]
        return [int(axis) - rank * (negative and self.int(0, 1)) for axis in axes]


def ints(values):
    return np.array(values, np.int64)


def with_axes(op, shape, axes, opset, became_input, **more):
    """The axes as an attribute or an input, as the opset has them."""
    attributes = more.pop("attributes", {})
    if opset < became_input:
        return Problem(op, shape, [], {"axes": axes, **attributes}, opset, **more)
    return Problem(op, shape, [ints(axes)], attributes, opset, **more)


@problem
def reshape(draw):
    shape = draw.shape()
    cut = draw.int(0, len(shape))
    target = [draw.of(0, 0, length) for length in shape[:cut]] + draw.of([], [1]) + [int(np.prod(shape[cut:]))]
    if target[-1] % 2 == 0:
        target[-1:] = [2, target[-1] // 2]
    if draw.int(0, 3):
        target[draw.int(0, len(target) - 1)] = -1
    return Problem("Reshape", shape, [ints(target)], opset=draw.of(7, 21))


@problem
def flatten(draw):
    shape = draw.shape()
    return Problem("Flatten", shape, [], {"axis": draw.int(-len(shape), len(shape))})


@problem
def squeeze(draw):
    shape, opset = draw.shape(), draw.of(7, 11, 21)
    axes = draw.axes(len(shape), opset >= 11)
    for axis in axes:
        shape[axis] = 1
    return with_axes("Squeeze", shape, axes, opset, 13)


@problem
def unsqueeze(draw):
    shape, opset = draw.shape(), draw.of(7, 11, 21)
    axes = draw.rng.permutation(len(shape) + 2)[:2] - (len(shape) + 2) * (opset >= 11 and draw.int(0, 1))
    return with_axes("Unsqueeze", shape, axes.tolist(), opset, 13)


@problem
def transpose(draw):
    shape = draw.shape(1, 5)
    return Problem("Transpose", shape, [], draw.of({}, {"perm": draw.rng.permutation(len(shape)).tolist()}))


@problem
def slices(draw):
    shape, opset = draw.shape(), draw.of(7, 10, 21, 21)
    axes = draw.axes(len(shape), opset >= 11)
    far = [INT64_MAX, -INT64_MAX, -INT64_MAX - 1, 2**31 - 1, -(2**31), 10**9]
    starts, ends = ([draw.int(-7, 7) if draw.int(0, 3) else draw.of(*far) for _ in axes] for _ in range(2))
    if opset < 10:
        return Problem("Slice", shape, [], {"starts": starts, "ends": ends, "axes": axes}, opset)
    steps = ints([draw.of(1, 2, 3, -1, -2) for _ in axes])
    return Problem("Slice", shape, [ints(starts), ints(ends), draw.of(None, ints(axes)), draw.of(None, steps, steps)])


@problem
def split(draw):
    shape, pieces = draw.shape(), [draw.int(0, 3) for _ in range(draw.int(1, 3))] + [1]
    axis, count = draw.int(0, len(shape) - 1), len(pieces)
    opset, parameters, attributes, shape[axis] = draw.of(
        (7, [], {"split": pieces}, sum(pieces)),
        (13, [ints(pieces)], {}, sum(pieces)),
        (13, [], {}, 2 * count),
        (18, [], {"num_outputs": count}, 3 * count - 1),
    )
    return Problem("Split", shape, parameters, {"axis": axis, **attributes}, opset, count, lenient=opset == 18)


@problem
def expand(draw):
    full = draw.shape()
    shape, target = ([draw.of(1, length) for length in full[draw.int(0, len(full) - 1) :]] for _ in range(2))
    return Problem("Expand", shape, [ints(target)], opset=draw.of(8, 21))


@problem
def tile(draw):
    shape = draw.shape()
    return Problem("Tile", shape, [ints([draw.of(0, 1, 1, 2, 2, 3) for _ in shape])], dtypes=(np.float32, np.int64))


@problem
def pad(draw):
    shape, opset = [length + 4 for length in draw.shape()], draw.of(7, 11, 21)
    mode = draw.of("constant", "reflect", "edge", "wrap" if opset >= 19 else "constant")
    axes = draw.axes(len(shape)) if opset >= 18 and draw.int(0, 1) else None
    pads = [draw.int(0 if mode == "wrap" else -1, 2) for _ in range(2 * len(axes or shape))]
    if opset < 11:
        return Problem("Pad", shape, [], {"mode": mode, "pads": pads, "value": 1.5}, opset, dtypes=(np.float32,))
    parameters = [ints(pads), draw.of(None, np.float32(2)), *([ints(axes)] if axes else [])]
    return Problem("Pad", shape, parameters, {"mode": mode}, opset, dtypes=(np.float32,))


@problem
def center_crop_pad(draw):
    shape = draw.shape()
    axes = draw.axes(len(shape))
    return Problem("CenterCropPad", shape, [ints([draw.int(1, 8) for _ in axes])], {"axes": axes}, dtypes=(np.float32,))


@problem
def blocks(draw):
    (n, c, h, w), block = draw.shape(4), draw.int(1, 3)
    if draw.int(0, 1):
        return Problem("SpaceToDepth", [n, c, h * block, w * block], [], {"blocksize": block}, dtypes=(np.float32,))
    attributes = {"blocksize": block, "mode": draw.of("DCR", "CRD")}
    return Problem("DepthToSpace", [n, c * block**2, h, w], [], attributes, dtypes=(np.float32, np.uint8))


@problem
def gather(draw):
    shape = draw.shape()
    axis = draw.axis(shape)
    indices = draw.rng.integers(-shape[axis], shape[axis], draw.shape(0, 2), draw.of(np.int32, np.int64))
    return Problem("Gather", shape, [indices], {"axis": axis})


@problem
def by_elements(draw):
    shape = draw.shape()
    axis = draw.axis(shape)
    indices = draw.rng.integers(-shape[axis], shape[axis], [draw.int(1, length) for length in shape])
    if draw.int(0, 1):
        return Problem("GatherElements", shape, [indices], {"axis": axis})
    attributes = {"axis": axis, "reduction": draw.of("none", "add", "mul", "max", "min")}
    return Problem(
        "ScatterElements", shape, [indices, sample(draw.rng, indices.shape)], attributes, dtypes=(np.float32,)
    )


@problem
def by_tuples(draw):
    shape, outer = draw.shape(2), draw.shape(0, 2)
    batch_dims = draw.int(0, 1)
    end = draw.int(batch_dims + 1, len(shape))
    columns = [draw.rng.integers(-length, length, shape[:batch_dims] + outer) for length in shape[batch_dims:end]]
    indices = np.stack(columns, -1)
    if batch_dims or draw.int(0, 1):
        # ONNX Runtime does not check that the batches agree.
        return Problem("GatherND", shape, [indices], {"batch_dims": batch_dims}, steady_axes=batch_dims)
    parameters = [indices, sample(draw.rng, outer + shape[end:])]
    return Problem("ScatterND", shape, parameters, {"reduction": draw.of("add", "mul", "max")}, dtypes=(np.float32,))


@problem
def reduce(draw):
    kind = draw.of("Sum", "Mean", "Max", "Min", "Prod", "L1", "L2", "LogSum", "LogSumExp", "SumSquare")
    shape, opset, attributes = draw.shape(), draw.of(7, 13, 21), {"keepdims": draw.int(0, 1)}
    dtypes = (np.float32, np.int32) if kind in {"Sum", "Mean", "Max", "Min", "L1"} else (np.float32,)
    if kind == "Prod":
        shape = shape[:2]
    if not draw.int(0, 4):
        return Problem(f"Reduce{kind}", shape, [], attributes, opset, dtypes=dtypes)
    axes = draw.axes(len(shape), opset >= 11)
    return with_axes(
        f"Reduce{kind}", shape, axes, opset, 13 if kind == "Sum" else 18, attributes=attributes, dtypes=dtypes
    )


@problem
def cum_sum(draw):
    shape, attributes = draw.shape(), {"exclusive": draw.int(0, 1), "reverse": draw.int(0, 1)}
    return Problem("CumSum", shape, [ints(draw.axis(shape))], attributes, dtypes=(np.float32, np.int64))


@problem
def arg_extreme(draw):
    shape = draw.shape()
    attributes = {"axis": draw.axis(shape), "keepdims": draw.int(0, 1), "select_last_index": draw.int(0, 1)}
    return Problem(draw.of("ArgMax", "ArgMin"), shape, [], attributes, dtypes=(np.float32, np.int32))


@problem
def top_k(draw):
    shape = draw.shape()
    axis = draw.axis(shape)
    k = draw.int(1, shape[axis])
    if not draw.int(0, 3):
        return Problem("TopK", shape, [], {"axis": axis, "k": k}, 9, 2, (np.float32,))
    return Problem("TopK", shape, [ints([k])], {"axis": axis, "largest": draw.int(0, 1)}, 21, 2, (np.float32, np.int64))


@problem
def selection(draw):
    shape = draw.shape()
    axis = draw.of({}, {"axis": draw.axis(shape)})
    condition = sample(draw.rng, [1], bool) if draw.int(0, 1) else np.array([True, False])
    return draw.of(
        Problem("NonZero", shape, dtypes=(np.float32, bool)),
        Problem("Unique", shape, [], {"sorted": draw.int(0, 1), **axis}, outputs=4, dtypes=(np.float32, np.int64)),
        Problem("Compress", shape, [condition], axis),
    )


@problem
def matrices(draw):
    shape, side = draw.shape(2), draw.int(1, 3)
    return draw.of(
        Problem("Trilu", shape, [ints(draw.int(-7, 7))], {"upper": draw.int(0, 1)}, dtypes=(np.float32, np.int64)),
        Problem("EyeLike", shape[:2], [], {"k": draw.int(-7, 7)}, dtypes=(np.float32, np.int64)),
        Problem("Det", [*shape[2:], side, side], dtypes=(np.float32,)),
    )


@problem
def one_hot(draw):
    shape = draw.shape(1, 3)
    parameters = [ints(draw.int(1, 9)), np.array([-1, 3], np.float32)]
    return Problem("OneHot", shape, parameters, {"axis": draw.axis([*shape, 0])}, dtypes=(np.int64,))


@problem
def reverse_sequence(draw):
    shape, batch = draw.shape(2), draw.int(0, 1)
    lengths = draw.rng.integers(1, shape[1 - batch] + 1, shape[batch])
    return Problem("ReverseSequence", shape, [lengths], {"batch_axis": batch, "time_axis": 1 - batch})


def test_a_reflection_longer_than_its_axis_bounces():
    pads = [(0, 0), (0, 0), (3, 1), (2, 7)]
    model = make_model(
        [node("Pad", "x pads", "y", mode="reflect")], {"x": [1, 5, "H", "W"]}, ["y"], {"pads": ints(pads).T.ravel()}
    )
    engine = anysize.load(model.SerializeToString())
    for sides in [(1, 1), (2, 3), (3, 2), (4, 7), (9, 8)]:
        x = random(1, 5, *sides)
        np.testing.assert_array_equal(engine.run(x)["y"], np.pad(x, pads, "reflect"))


@pytest.mark.parametrize("constant", [True, False], ids=["constant", "given at run time"])
@pytest.mark.parametrize("maker", MAKERS, ids=lambda maker: maker.__name__)
def test_against_onnx_runtime(maker, constant):
    for seed in range(60 if constant else 20):
        draw = Draw([seed, constant])
        case = maker(draw)
        names = ["" if value is None else f"fixed{i}" for i, value in enumerate(case.parameters)]
        parameters = {name: np.asarray(value) for name, value in zip(names, case.parameters, strict=True) if name}
        steady, free = case.shape[: case.steady_axes], case.shape[case.steady_axes :]
        shapes = [case.shape] + [steady + [max(n + draw.of(0, 0, 0, -1, 1, 2), 1) for n in free] for _ in range(5)]
        dtype = draw.of(*case.dtypes) if case.opset > 10 else np.float32
        feeds = [{"x": sample(draw.rng, shape, dtype), **({} if constant else parameters)} for shape in shapes]
        nodes = [node(case.op, ["x", *names], [f"y{i}" for i in range(case.outputs)], **case.attributes)]
        compare_at_sizes(nodes, feeds, parameters if constant else {}, case.opset, lenient=case.lenient)
