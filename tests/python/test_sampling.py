"""Operators that read where the data says, against ONNX Runtime."""

import numpy as np
import pytest

import anysize
from tests.support.models import random
from tests.support.operators import Draw, Fixed, compare, floats, ints, run


@pytest.mark.parametrize("align_corners", [0, 1])
@pytest.mark.parametrize("padding", ["zeros", "border", "reflection"])
@pytest.mark.parametrize(
    ("mode", "opset", "lengths"),
    [
        ("bilinear", 16, (5, 7)),
        ("bicubic", 16, (5, 7)),
        ("nearest", 16, (5, 7)),
        ("linear", 20, (3, 4, 5)),
        ("nearest", 20, (3, 4, 5)),
    ],
)
def test_grid_sample(mode, opset, lengths, padding, align_corners):
    grid = Draw(0).uniform(-2.5, 2.5, 2, *(n + 2 for n in lengths), len(lengths))
    attributes = {"mode": mode, "padding_mode": padding, "align_corners": align_corners}
    compare("GridSample", [random(2, 3, *lengths), grid], opset=opset, **attributes)


def test_grid_sample_survives_wild_points():
    grid = np.array([np.nan, 0, np.inf, 0, 0, -1e30], np.float32).reshape(1, 1, 3, 2)
    assert not run("GridSample", [random(1, 1, 4, 4), grid]).any()


@pytest.mark.parametrize("align_corners", [0, 1])
@pytest.mark.parametrize("size", [(2, 3, 4, 5), (2, 1, 3, 4, 2)])
def test_affine_grid(size, align_corners):
    theta = random(2, len(size) - 2, len(size) - 1)
    for given in (ints(*size), np.array(size)):
        compare("AffineGrid", [theta, given], align_corners=align_corners)


def boxes(draw, *shape):
    corners = draw.uniform(-4, 20, *shape, 2)
    return np.concatenate([corners, corners + draw.uniform(0, 14, *shape, 2)], axis=-1)


@pytest.mark.parametrize("seed", range(20))
def test_roi_align(seed):
    draw = Draw(seed)
    count = draw.int(0, 6)
    inputs = [draw.normal(2, 3, *draw.ints(2, 1, 12)), boxes(draw, count), np.array(draw.ints(count, 0, 1), np.int64)]
    attributes = {"mode": draw.pick("avg", "max"), "sampling_ratio": draw.int(0, 2), "spatial_scale": 0.5}
    compare("RoiAlign", inputs, opset=draw.pick(10, 16), output_height=2, output_width=3, **attributes)


def test_box_on_a_missing_image_is_named():
    with pytest.raises(anysize.Error, match="box 0 is on image 2, but the batch has 2"):
        run("RoiAlign", [random(2, 1, 4, 4), boxes(Draw(0), 1), np.array([2])])


@pytest.mark.parametrize("seed", range(5))
def test_max_roi_pool(seed):
    draw = Draw(seed)
    rois = np.concatenate([draw.uniform(0, 1, 6, 1).round(), boxes(draw, 6)], axis=1)
    compare("MaxRoiPool", [draw.normal(2, 3, 9, 11), rois], opset=7, pooled_shape=[2, 3], spatial_scale=0.5)


@pytest.mark.parametrize("seed", range(12))
def test_non_max_suppression(seed):
    draw = Draw(seed)
    count = draw.int(1, 60)
    # Rounded scores tie.
    scores = draw.uniform(0, 1, 2, 3, count).round(1)
    limits = [ints(draw.pick(0, 3, 2**40)), floats(draw.pick(0, 0.2, 0.5)), draw.pick(None, Fixed(np.float32(0.3)))]
    compare("NonMaxSuppression", [boxes(draw, 2, count), scores, *limits], center_point_box=draw.int(0, 1))
