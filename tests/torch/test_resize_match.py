"""Resize with match="pytorch", against PyTorch's own interpolate."""

import pytest
import torch

from tests.support.matching import assert_matches
from tests.support.operators import Draw, floats, ints, run

MODES = {
    "nearest": {"mode": "nearest", "coordinate_transformation_mode": "asymmetric", "nearest_mode": "floor"},
    "nearest-exact": {"mode": "nearest", "nearest_mode": "round_prefer_ceil"},
    "bilinear": {"mode": "linear", "coordinate_transformation_mode": "pytorch_half_pixel"},
    "bicubic": {"mode": "cubic", "coordinate_transformation_mode": "half_pixel"},
}


def has_one_answer(options, lengths, results):
    """False where PyTorch's own code paths disagree with each other."""
    if options.get("antialias"):
        return results[1] > 1
    if options["mode"] != "nearest" or "size" in options:
        return True
    sides = zip(options["scale_factor"], lengths, results, strict=True)
    return all(result not in (length, 2 * length) or scale * length == result for scale, length, result in sides)


@pytest.mark.parametrize("seed", range(300))
def test_agrees_with_pytorch(seed):
    draw = Draw(seed)
    lengths = [draw.pick(1, 2, draw.int(3, 90), draw.int(3, 90)) for _ in range(2)]
    targets = [draw.pick(1, n, 2 * n, draw.int(2, 130), draw.int(2, 130)) for n in lengths]
    x = draw.normal(1, 2, *lengths)
    mode = draw.pick(*MODES)
    attributes, options = dict(MODES[mode]), {"mode": mode}
    if attributes["mode"] != "nearest":
        options |= {"align_corners": draw.pick(False, True), "antialias": draw.pick(False, False, True)}
        attributes["antialias"] = int(options["antialias"])
        if options["align_corners"]:
            attributes["coordinate_transformation_mode"] = "align_corners"
    if draw.int(0, 1):
        options["size"], target = targets, [None, ints(1, 2, *targets)]
    else:
        scales = [draw.pick(t / n, t / n, 0.5, 0.7, 1.3, 2) for t, n in zip(targets, lengths, strict=True)]
        scales = [scale if scale * n >= 1 else 1.0 for scale, n in zip(scales, lengths, strict=True)]
        options["scale_factor"], target = scales, [floats(1, 1, *scales)]
    want = torch.nn.functional.interpolate(torch.from_numpy(x), **options).numpy()
    got = run("Resize", [x, None, *target], "pytorch", **attributes)
    assert got.shape == want.shape
    if has_one_answer(options, lengths, want.shape[2:]):
        assert_matches(got, want)
