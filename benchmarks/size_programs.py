"""Small PyTorch programs that use their input's size as people do, each drawn from a seed.

A program is a convolution and one or two uses of the size. Every use reads its sides through `int`, so a trace
freezes them. Some uses only look as if they depended on the size, and a repair must leave those alone.
"""

import math
from collections.abc import Callable
from enum import StrEnum
from random import Random
from typing import Any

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
            lambda h, w: h * w / 224**2,
            lambda h, w: 640 / max(h, w),
            lambda h, w: 2 * math.pi / w,
            lambda h, w: (h * w) ** 0.3,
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
            lambda x, h, w: x[:, :, (h - 20) // 2 : (h + 20) // 2, (w - 20) // 2 : (w + 20) // 2],
            lambda x, h, w: torch.cat(x.split([w // 2, w - w // 2], 3)[::-1], 3),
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
            lambda x, h, w: functional.pad(x, (0, w % 2, 0, h % 2), mode="replicate"),
            lambda x, h, w: functional.pad(x, (0, -w % 8, 0, -h % 8), mode="reflect").flip(3)[:, :, :h, :w],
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
            lambda h, w: (32, 32 * w // h),
            lambda h, w: (math.ceil(h / 16) * 16, math.ceil(w / 16) * 16),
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
            lambda x, h, w: x * (x.sigmoid().cumsum(3) / w),
            lambda x, h, w: x + (100 * x).clamp(0, w - 1),
            warp,
        ]
    )


def cell_grid(h: int, w: int) -> Tensor:
    return torch.stack(torch.meshgrid(torch.arange(w), torch.arange(h), indexing="xy"), -1).float()


def warp(x: Tensor, h: int, w: int) -> Tensor:
    places = cell_grid(h, w) + x[:, :2].permute(0, 2, 3, 1)
    return functional.grid_sample(x, 2 * places / torch.tensor([w - 1, h - 1]) - 1, align_corners=True)


def assignment(draw: Random) -> Use:
    n, margin = count(draw), draw.choice([1, 2, 4])
    region: Callable[[int, int], tuple[slice, slice]] = draw.choice(
        [
            lambda h, w: (slice(margin), slice(None)),
            lambda h, w: (slice(None), slice(-margin, None)),
            lambda h, w: (slice(None), slice(n(h, w))),
            lambda h, w: (slice(h // 2, None), slice(w // 2, None)),
        ]
    )

    def clear(x: Tensor, h: int, w: int) -> Tensor:
        x = x.sigmoid()
        x[:, :, *region(h, w)] = 0
        return x

    return clear


def patches(draw: Random) -> Use:
    side = draw.choice([2, 3])
    return lambda x, h, w: functional.fold(functional.unfold(x, side, padding=1).tanh(), (h, w), side, padding=1)


def spectrum(draw: Random) -> Use:
    return draw.choice(
        [
            lambda x, h, w: torch.fft.irfft(torch.fft.rfft(x) * 0.5, n=w),
            lambda x, h, w: torch.fft.fft2(x, norm="ortho").abs(),
            lambda x, h, w: torch.fft.rfft(x, n=2 * w).abs(),
        ]
    )


def scaled_if_bright(x: Tensor, factor: float) -> Tensor:
    return x / factor if bool(x.max() > 0) else x


def softmax_if_bright(x: Tensor, h: int, w: int) -> Tensor:
    return x.reshape(-1, 4, h * w).softmax(2).reshape(-1, 4, h, w) if bool(x.max() > 0) else x


def control_flow(draw: Random) -> Use:
    """A scripted function keeps its branches, and the sizes that a trace hands it become constants inside them."""
    value = number(draw)
    return draw.choice(
        [
            lambda x, h, w: torch.jit.script(scaled_if_bright)(x, float(value(h, w))),
            lambda x, h, w: torch.jit.script(softmax_if_bright)(x, h, w),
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
            lambda x, h, w: reduce(x, (h - h // 2, w - w // 2), (h // 2, w // 2)),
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
            lambda x, h, w: x[..., [0, w // 2, w - 1]],
            lambda x, h, w: x.index_select(3, torch.arange(w - 1, -1, -1)),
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


def detections(draw: Random) -> Callable[[Tensor, int, int], tuple[Tensor, ...]]:
    stride = draw.choice([1, 4, 8])
    return draw.choice(
        [
            lambda x, h, w: (x.flatten(2), (cell_grid(h, w).reshape(-1, 2) + 0.5) * stride),
            lambda x, h, w: (x.mean((2, 3)), torch.tensor([h, w])),
            lambda x, h, w: (x.flatten(2).transpose(1, 2).sigmoid() * torch.tensor([w, h, w, h]),),
        ]
    )


MAP_USES = [arithmetic, arithmetic, mean, crop, roll, pad, resize, skip, tokens, coordinates, assignment, patches]
LAST_USES = [*MAP_USES, pool, select, select, statistic, detections, control_flow, spectrum]


class Exporter(StrEnum):
    TRACER = "TorchScript"
    SLIMMED = "TorchScript, then onnxslim"
    DYNAMO = "Dynamo"


class Program(nn.Module):
    def __init__(self, seed: int) -> None:
        super().__init__()
        self.seed = seed
        draw = Random(seed)
        torch.manual_seed(seed)
        self.stem = nn.Conv2d(3, CHANNELS, 3, draw.choice([1, 1, 2]), 1)
        kinds = [draw.choice(MAP_USES) for _ in range(draw.choice([0, 0, 1]))] + [draw.choice(LAST_USES)]
        self.name = "+".join(kind.__name__ for kind in kinds)
        self.uses: list[Callable[[Tensor, int, int], Any]] = [kind(draw) for kind in kinds]
        self.first_size = draw.choice([(64, 64), (96, 96), (48, 64), (96, 128), (60, 80), (75, 53)])
        self.second_size = draw.choice([(128, 160), (137, 101), (115, 151)])
        self.exporter = draw.choices(list(Exporter), [5, 4, 1])[0]
        # Only Dynamo writes an FFT, and only TorchScript a scripted branch or an index that the data decides.
        if spectrum in kinds:
            self.exporter = Exporter.DYNAMO
        elif self.exporter is Exporter.DYNAMO and kinds[-1] in (control_flow, statistic):
            self.exporter = Exporter.TRACER

    def forward(self, x: Tensor) -> tuple[Tensor, ...]:
        result = self.stem(x)
        for use in self.uses:
            result = use(result, int(result.shape[2]), int(result.shape[3]))
        return result if isinstance(result, tuple) else (result,)
