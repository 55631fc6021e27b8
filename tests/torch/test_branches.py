"""Branches on sizes that only choose numbers, or skip a pad, a crop or a resize, leave no guard."""

import pytest
import torch
import torch.nn.functional as F

from tests.torch.exporting import Exported, picture


def unused(x):
    height, width = x.shape[2:]
    orientation = "portrait" if height > width else "landscape"  # noqa: F841
    is_square = bool(height == width)  # noqa: F841
    return x * 2


def numbers(x):
    height, width = x.shape[2:]
    short, long = (width, height) if width <= height else (height, width)
    if short % 8 and long > 17:
        short += 8 - short % 8
    elif not long % 2:
        long = -3
    return x * short + long + (24 // (width % 8) if width % 8 else 1), 12 / height if height > width else 0.3


def padded_if_needed(x):
    height, width = x.shape[2:]
    below = -height % 8
    if width % 8 != 0:
        x = F.pad(x, (0, 8 - width % 8, 0, 0), mode="replicate")
    if below > 0:
        x = F.pad(x, (0, 0, 0, below))
    x = F.pixel_shuffle(F.pixel_unshuffle(x, 8).flip(1), 8)
    if below:
        x = x[:, :, :-below]
    was_padded = x.shape[3] > width or below > 0
    if was_padded:
        x = x[..., :width].contiguous()
    return x


def shrunk_if_large(x):
    if max(x.shape[2:]) <= 16:
        return x
    return F.interpolate(x, scale_factor=16 / max(x.shape[2:]), mode="bilinear")


def padded_by_a_list(x):
    amounts = [0] * 4
    for axis in range(2):
        if x.shape[-axis - 1] % 2:
            amounts[2 * axis + 1] = 1
    return F.pad(x, amounts, "replicate")


def resized_if_different(x):
    y = F.interpolate(F.max_pool2d(x, 2), scale_factor=2)
    if y.shape[2:] != x.shape[2:]:
        y = F.interpolate(y, size=x.shape[2:], mode="bicubic")
    return x + y


@pytest.mark.parametrize("example", [(16, 16), (21, 13)])
@pytest.mark.parametrize(
    "function", [unused, numbers, padded_if_needed, padded_by_a_list, shrunk_if_large, resized_if_different]
)
def test_both_ways_are_kept(function, example):
    exported = Exported(function, picture(*example))
    for size in (16, 16), (21, 13), (8, 30), (9, 12), (40, 24):
        exported.check(picture(*size))


def does_more_than_pad(x):
    if x.shape[3] % 8:
        x = F.pad(x, (0, 1)) + 1
    return x


def returns_early(x):
    if x.shape[3] % 8:
        return x
    return F.pad(x, (0, 1)).sin()


def has_an_effect(x):
    notes = []
    count = notes.append(1) or 1 if x.shape[3] % 8 else 0
    return x + count + len(notes)


def writes_through_a_crop(x):
    x = part = x.clone()
    if x.shape[3] % 8:
        part = part[..., :2]
    part.mul_(2)
    return x + 1


def needs_a_constant(x):
    return F.max_pool2d(x, 3 if x.shape[3] % 8 else 5, 1, 1)


@pytest.mark.parametrize(
    "function", [does_more_than_pad, returns_early, has_an_effect, writes_through_a_crop, needs_a_constant]
)
def test_other_branches_keep_their_guards(function):
    exported = Exported(function, picture(8, 11), guarded=True)
    exported.check(picture(7, 13))
    exported.refusal(picture(8, 16))


def test_two_shapes_are_compared_as_a_whole():
    exported = Exported(lambda x: torch.zeros(1) if x.shape[2:] == (8, 8) else x.sin(), picture(9, 9), guarded=True)
    exported.check(picture(8, 9))
    exported.refusal(picture(8, 8))
