"""Small PyTorch programs that use their input's size as people do, each drawn from a seed.

A program is a convolution and one or two uses of the size. Every use reads its sides through `int`, so a trace
freezes them. Some uses only look as if they depended on the size, and a repair must leave those alone.
"""

import math
from collections.abc import Callable
from random import Random

import torch
from torch import Tensor, nn
from torch.nn import functional

CHANNELS = 4

Use = Callable[[Tensor, int, int], Tensor]
"""From a map, its height and its width, to the next map."""


def count(draw: Random) -> Callable[[int, int], int]:
    """A number of pixels along the width, less than the width."""
    part, margin = draw.choice([2, 3, 4, 5, 8]), draw.choice([1, 2, 3, 6])
    return draw.choice(
        [
            lambda h, w: w // part,
            lambda h, w: math.ceil(w / part),
            lambda h, w: w - w // part,
            lambda h, w: w // part + 1,
            lambda h, w: min(h, w) // part,
            lambda h, w: int(w * 0.3),
            lambda h, w: round(math.sqrt(w)),
            lambda h, w: margin,
        ]
    )


def number(draw: Random) -> Callable[[int, int], float]:
    constant = draw.choice([0.5, 6.0, 255.0, 0.125])
    return draw.choice(
        [
            lambda h, w: w,
            lambda h, w: h - 1,
            lambda h, w: (w - 1) / 2,
            lambda h, w: 2 / h,
            lambda h, w: h * w,
            lambda h, w: CHANNELS * h * w,
            lambda h, w: max(h, w),
            lambda h, w: min(h, w),
            lambda h, w: h + w,
            lambda h, w: math.sqrt(h * w),
            lambda h, w: math.hypot(h, w),
            lambda h, w: w / h,
            lambda h, w: math.log(h * w),
            lambda h, w: constant,
        ]
    )


def arithmetic(draw: Random) -> Use:
    value = number(draw)
    operators: list[Callable[..., Tensor]] = [torch.mul, torch.div, torch.div, torch.add]
    operator = draw.choice(operators)
    return lambda x, h, w: operator(x, value(h, w))


def mean(draw: Random) -> Use:
    return draw.choice(
        [
            lambda x, h, w: x + x.sum((2, 3), keepdim=True) / (h * w),
            lambda x, h, w: x * (x.square().sum(3, keepdim=True) / (w - 1)),
            lambda x, h, w: x + x.mean((2, 3), keepdim=True),
        ]
    )


def crop(draw: Random) -> Use:
    n = count(draw)
    return draw.choice(
        [
            lambda x, h, w: x[..., : w - n(h, w) // 2],
            lambda x, h, w: x[..., n(h, w) // 2 :],
            lambda x, h, w: x[:, :, h // 4 : h - h // 4, w // 4 : w - w // 4],
            lambda x, h, w: x[:, :, : h // 8 * 8, : w // 8 * 8],
            lambda x, h, w: x[:, :, : min(h, w), : min(h, w)],
        ]
    )


def roll(draw: Random) -> Use:
    n = count(draw)
    return lambda x, h, w: x.roll(n(h, w), 3)


def pad(draw: Random) -> Use:
    n, multiple = count(draw), draw.choice([4, 8, 16, 32])
    return draw.choice(
        [
            lambda x, h, w: functional.pad(x, (0, -w % multiple, 0, -h % multiple)),
            lambda x, h, w: functional.pad(x, (0, max(h, w) - w, 0, max(h, w) - h)),
            lambda x, h, w: functional.pad(x, (n(h, w), n(h, w))),
        ]
    )


def resize(draw: Random) -> Use:
    part, mode = draw.choice([2, 3, 4]), draw.choice(["nearest", "bilinear"])
    size: Callable[[int, int], tuple[int, int]] = draw.choice(
        [
            lambda h, w: (h // part, w // part),
            lambda h, w: (2 * h, 2 * w),
            lambda h, w: (h // 8 * 8, w // 8 * 8),
            lambda h, w: (max(h, w), max(h, w)),
            lambda h, w: (40, 40),
        ]
    )
    return lambda x, h, w: functional.interpolate(x, size(h, w), mode=mode)


def skip(draw: Random) -> Use:
    up = nn.ConvTranspose2d(CHANNELS, CHANNELS, 3, 2, 1).requires_grad_(False)
    grow: Use = draw.choice(
        [
            lambda x, h, w: functional.interpolate(x, (h, w), mode="bilinear"),
            lambda x, h, w: functional.interpolate(x, scale_factor=2)[:, :, :h, :w],
            lambda x, h, w: up(x, output_size=(h, w)),
        ]
    )
    weight = draw.choice([0, 1])
    return lambda x, h, w: (y := grow(functional.max_pool2d(x, 3, 2, 1), h, w)) + (x if weight else y)


def tokens(draw: Random) -> Use:
    return draw.choice(
        [
            lambda x, h, w: x.reshape(-1, CHANNELS, h * w).softmax(2).reshape(-1, CHANNELS, h, w) * (h * w),
            lambda x, h, w: x.flatten(2).transpose(1, 2).softmax(2).transpose(1, 2).reshape(-1, CHANNELS, h, w),
        ]
    )


def coordinates(draw: Random) -> Use:
    return draw.choice(
        [
            lambda x, h, w: x + torch.linspace(-1, 1, w),
            lambda x, h, w: x * (torch.arange(h)[:, None] + 0.5) / h,
            lambda x, h, w: x + x.mean((2, 3), keepdim=True).repeat(1, 1, h, w),
        ]
    )


def pool(draw: Random) -> Use:
    cells = draw.choice([2, 3, 4])
    pools: list[Callable[..., Tensor]] = [functional.avg_pool2d, functional.max_pool2d]
    reduce = draw.choice(pools)
    return draw.choice(
        [
            lambda x, h, w: reduce(x, (h, w)),
            lambda x, h, w: reduce(x, (h // cells, w // cells)),
            lambda x, h, w: reduce(x, cells),
        ]
    )


def select(draw: Random) -> Use:
    n, part = count(draw), draw.choice([4, 10, 100])
    return draw.choice(
        [
            lambda x, h, w: x.flatten(2).topk(h * w // part + 1)[0],
            lambda x, h, w: x.topk(n(h, w))[0],
            lambda x, h, w: x[..., :: n(h, w)],
            lambda x, h, w: x[:, :, h // 2, w // 2],
            lambda x, h, w: x.mean(3, keepdim=True).repeat(1, 1, 1, n(h, w)),
        ]
    )


def statistic(draw: Random) -> Use:
    value = number(draw)
    return draw.choice(
        [
            lambda x, h, w: x.flatten(2) @ x.flatten(2).transpose(1, 2) / (CHANNELS * h * w),
            lambda x, h, w: (x.flatten(2).argmax(2) % w).float(),
            lambda x, h, w: x[x > 0.2] / value(h, w),
        ]
    )


MAP_USES = [arithmetic, arithmetic, mean, crop, roll, pad, resize, skip, tokens, coordinates]
LAST_USES = [*MAP_USES, pool, select, select, statistic]


class Program(nn.Module):
    def __init__(self, seed: int) -> None:
        super().__init__()
        draw = Random(seed)
        torch.manual_seed(seed)
        self.stem = nn.Conv2d(3, CHANNELS, 3, draw.choice([1, 1, 2]), 1)
        kinds = [draw.choice(MAP_USES) for _ in range(draw.choice([0, 0, 1]))] + [draw.choice(LAST_USES)]
        self.name = "+".join(kind.__name__ for kind in kinds)
        self.uses = [kind(draw) for kind in kinds]
        self.first_size = draw.choice([(64, 64), (96, 96), (48, 64), (96, 128), (60, 80), (75, 53)])
        self.second_size = draw.choice([(128, 160), (137, 101), (115, 151)])

    def forward(self, x: Tensor) -> Tensor:
        x = self.stem(x)
        for use in self.uses:
            x = use(x, int(x.shape[2]), int(x.shape[3]))
        return x
