"""Interpolation, adaptive pooling and padding, at sizes from 1 up."""

import itertools
import math
import random

import pytest
import torch
import torch.nn.functional as F

from tests.torch.exporting import Exported, picture, within

SCALES = [2, 3, 0.5, 1.25, 0.7, 1.3, 2.2, (1.01, 0.6)]
MODES = [
    {"mode": "nearest"},
    {"mode": "nearest-exact"},
    {"mode": "area"},
    *(
        {"mode": mode, "align_corners": corners, "antialias": antialias}
        for mode, corners, antialias in itertools.product(["bilinear", "bicubic"], [False, True], [False, True])
    ),
]
CLOSE = within(1e-4)


def spell(options):
    return "-".join(value if key == "mode" else key for key, value in options.items() if value)


def sizes(count, low, high):
    draw = random.Random(count)
    small = itertools.product(range(low, low + 3), repeat=2)
    return [*small, *((draw.randint(low, high), draw.randint(low, high)) for _ in range(count))]


class Resizes(torch.nn.Module):
    def __init__(self, options):
        super().__init__()
        self.options = options

    def forward(self, x, like):
        computed = [target / length + 1e-3 for target, length in zip(like.shape[2:], x.shape[2:], strict=True)]
        calls = {
            "size": {"size": like.shape[2:]},
            "to one": {"size": 1},
            "computed": {"scale_factor": computed},
            "recomputed": {"scale_factor": 0.7, "recompute_scale_factor": True},
            **{f"by {scale}": {"scale_factor": scale} for scale in SCALES},
        }
        return {name: F.interpolate(x, **call, **self.options) for name, call in calls.items()}


@pytest.mark.parametrize("options", MODES, ids=spell)
def test_interpolate(options):
    exported = Exported(Resizes(options), picture(1, 2, 12, 14), picture(1, 1, 9, 20))
    pairs = [((26, 26), (22, 64)), ((10, 88), (7, 120)), ((5, 9), (5, 9)), ((4, 40), (1, 40))]
    for size, target in [*pairs, *zip(sizes(40, 2, 110), sizes(40, 1, 90), strict=True)]:
        # With antialias and an output one pixel wide, PyTorch repeats the first row. Pillow and the export do not.
        if not options.get("antialias") or (size[1] > 3 and target[1] > 1):
            exported.check(picture(1, 2, *size), picture(1, 1, *target), compare=CLOSE)


def test_interpolate_from_length_one():
    def forward(x):
        calls = itertools.product(MODES, [{"size": (3, 4)}, {"scale_factor": 2.5}])
        return {f"{spell(options)} {call}": F.interpolate(x, **call, **options) for options, call in calls}

    exported = Exported(forward, picture(4, 5))
    for size in [(1, 1), (1, 6), (7, 1)]:
        exported.check(picture(*size), compare=CLOSE)


@pytest.mark.parametrize(("rank", "linear"), [(1, "linear"), (3, "trilinear")])
def test_interpolate_in_one_and_three_dimensions(rank, linear):
    def forward(x):
        calls = [{"size": [length + 3 for length in x.shape[2:]]}, {"scale_factor": 1.3}, {"scale_factor": 2}]
        modes = [linear, "nearest", "nearest-exact", "area"]
        return {f"{mode} {i}": F.interpolate(x, mode=mode, **call) for mode in modes for i, call in enumerate(calls)}

    exported = Exported(forward, picture(1, 2, *[6] * rank), dynamic_axes={"x": range(2, 2 + rank)})
    for lengths in [(1, 2, 3), (3, 3, 3), (10, 4, 17), (26, 7, 5)]:
        exported.check(picture(1, 2, *lengths[:rank]), compare=CLOSE)


def test_interpolate_uint8():
    def forward(x):
        return [F.interpolate(x, scale_factor=1.7, mode=mode) for mode in ("nearest", "bilinear")]

    exported = Exported(forward, (picture(8, 8) * 255).byte())
    exported.check((picture(13, 21) * 255).byte(), compare=within(1))  # PyTorch rounds after each axis


def test_common_resizes_are_one_resize_node():
    def forward(x):
        return F.interpolate(F.interpolate(x, scale_factor=2), scale_factor=0.5, mode="bilinear")

    assert [op for op in Exported(forward, picture(8, 8)).operators if op != "Identity"] == ["Resize", "Resize"]


def test_adaptive_pooling():
    def forward(x):
        targets = [1, 6, (7, 3), (None, 2), (1, None), (x.shape[2] // 2 + 1, x.shape[3] * 2)]
        pools = [F.adaptive_avg_pool2d, F.adaptive_max_pool2d]
        return [
            *(pool(x, target) for pool in pools for target in targets),
            F.adaptive_avg_pool2d(F.adaptive_avg_pool2d(x, 6), 3),
            F.adaptive_avg_pool2d(x[0], 1),
            F.adaptive_avg_pool1d(x.flatten(2), 5),
            F.adaptive_max_pool1d(x.flatten(2), 5),
            F.adaptive_avg_pool3d(x[None], (2, 3, 4)),
        ]

    exported = Exported(forward, picture(12, 12))
    for size in sizes(20, 1, 50):
        exported.check(picture(*size))


def test_adaptive_pooling_has_overlapping_windows():
    exported = Exported(torch.nn.AdaptiveAvgPool2d((1, 7)), picture(1, 1, 14, 14))
    result = exported.engine.run(torch.arange(12.0).view(1, 1, 1, 12))["output"]
    assert result.ravel().tolist() == pytest.approx([0.5, 2, 4, 5.5, 7, 9, 10.5])


@pytest.mark.parametrize("mode", ["constant", "reflect", "replicate", "circular"])
def test_pads_computed_from_sizes(mode):
    def forward(x):
        h, w = x.shape[2:]
        value = {"value": 0.5} if mode == "constant" else {}
        amounts = [(0, -w % 8, 0, -h % 8), (w % 7 - 3, 4 - h % 9, h % 5 - 2, w % 3 - 1), (2, 1), (-1, 2, 3, -2)]
        return [F.pad(x, pad + (0,) * (4 - len(pad)), mode, **value) for pad in amounts]

    exported = Exported(forward, picture(16, 16))
    for size in sizes(30, 12, 40):
        exported.check(picture(*size), compare=within(0))


def test_same_padding_through_many_layers():
    def forward(x):
        for _ in range(8):
            h, w = (max((math.ceil(n / 2) - 1) * 2 + 3 - n, 0) for n in x.shape[2:])
            x = F.avg_pool2d(F.pad(x, (w // 2, w - w // 2, h // 2, h - h // 2)), 3, 2)
        return x

    exported = Exported(forward, picture(600, 600))
    for size in [(1, 2), (257, 300), (511, 64)]:
        exported.check(picture(*size))
