"""Python's arithmetic on sizes stays symbolic, and means what it means in Python."""

import builtins
import functools
import gc
import math
import sys
from math import sqrt

import numpy as np
import pytest
import torch
import torch.nn.functional as F
import torchvision.transforms.functional as transforms

import anysize
from tests.torch.exporting import Exported, Function, picture

SIZES = [(h, w) for h in (1, 2, 7, 10, 25, 49, 57, 90) for w in (1, 3, 30, 49, 101)]


def numbers(x):
    h, w = x.shape[2:]
    return {
        "int": int(h * 0.7),
        "int of a negative": int((3 - h) / 2),
        "float": float(1024 / max(h, w)),
        "double precision": int(h * (1024 / h)),
        "order of products": h * 0.1 * 3,
        "round": round(h / 2),
        "round to digits": round(h / 200, 2),
        "extremes": [max(h, w, 20), min(x.shape[2:]), min(2.5, h / w), max(h / 3, w / 2), max(s // 2 for s in (h, w))],
        "floor and ceil": [math.floor(h / 3), math.ceil(w / 32) * 32, math.floor((5 - h) / 3), math.ceil(h)],
        "floor division": [h // 4, -(-w // 8), (h - w) // 3, h // w, h // 2.5, h // -3],
        "remainder": [h % 7, -w % 16, (h - w) % 5, h % -4, *divmod(h, 6)],
        "powers and roots": [h**2, (h * w) ** 0.5, math.sqrt(h * w), sqrt(h), abs(h - w), h << 2, w >> 1],
        "numpy": [int(np.ceil(h / 4)), int(np.floor(w * 0.3)), int(np.round(h / 2)), float(np.sqrt(w))],
        "map": list(map(int, (h / 2, w / 3))),
        "sorted": [*sorted(x.shape[1:]), *sorted((h, w), reverse=True)],
        "len": len(x[0, 0]),
        "comparison": h > w,
    }


def test_numbers_are_pythons():
    exported = Exported(numbers, picture(32, 48))
    for size in SIZES:
        exported.check(picture(*size), compare=lambda got, want: None if got.item() == want else f"{got} != {want}")


def test_sizes_as_operands():
    def forward(x):
        h, w = x.shape[2:]
        grid = torch.arange(int(h))[:, None] / float(h) + torch.linspace(-1, 1, w)
        return x * (h / w) + grid, x / math.sqrt(h * w), torch.tensor([h, w]), x.new_full((h // 2 + 1,), w / 3)

    exported = Exported(forward, picture(32, 48))
    for size in SIZES[::3]:
        exported.check(picture(*size))


def test_int_and_float_are_still_types():
    def forward(x):
        h, half = int(x.shape[2]), x.shape[3] / 2
        assert isinstance(h, int) and isinstance(half, (str, float)) and isinstance(3, int | None)
        assert not isinstance(h, float) and not isinstance(half, int) and not isinstance(x, int)
        assert int is int and type(h) is int and type(half) is float
        assert int("ff", 16) == 255 and float("inf") > 0 and max("a", "bb", key=len) == "bb" and max([], default=1) == 1
        assert np.zeros(1, dtype=int).dtype == np.int64
        return x.to(float), torch.arange(int(half), dtype=int)

    Exported(forward, picture(8, 8)).check(picture(5, 13))


@functools.lru_cache
def ramp(length):
    return torch.arange(int(length)).float()


def test_helpers_and_libraries_are_reached():
    def forward(x):
        return transforms.center_crop(x, [4, 4]), x + ramp(x.shape[3])

    exported = Exported(forward, picture(16, 20), guarded=True)  # torchvision branches on whether it must pad
    for size in [(5, 9), (31, 18), (7, 6)]:
        exported.check(picture(*size))


def test_sizes_as_arguments():
    def forward(x):
        h, w = x.shape[2:]
        theta = torch.tensor([[0.9, 0.1, 0.0], [-0.1, 1.1, 0.2]]).expand(len(x), 2, 3)
        patches = F.unfold(x, 3, padding=1)
        return {
            "global pools": (F.avg_pool2d(x, x.shape[2:]), F.max_pool2d(x, kernel_size=(h, w))),
            "pools": (F.avg_pool2d(x, (h // 2, w // 3)), F.max_pool2d(x, min(h, w), 2)),
            "roll": torch.roll(x, (h // 2, -(w // 3)), (2, 3)),
            "norm": F.layer_norm(x, x.shape[1:]),
            "warp": F.grid_sample(x, F.affine_grid(theta, x.shape, align_corners=False), align_corners=False),
            "fold": F.fold(patches, (h, w), 3, padding=1),
            "eye": torch.eye(w),
            "top": x.flatten(2).topk(h * w // 4).values,
        }

    exported = Exported(forward, picture(12, 18))
    for shape in [(1, 3, 5, 7), (2, 3, 21, 10)]:
        exported.check(picture(*shape))


class Reader(torch.nn.Module):
    """Reads the columns of a picture as a sequence, as text recognisers do."""

    def __init__(self):
        super().__init__()
        self.lstm = torch.nn.LSTM(3, 4, num_layers=2, bidirectional=True)
        self.gru = torch.nn.GRU(8, 5, bias=False, batch_first=True)

    def forward(self, x):
        sequence, states = self.lstm(x.mean(2).permute(2, 0, 1))
        return self.gru(sequence.transpose(0, 1)), states


def test_recurrent_layers_are_not_unrolled():
    exported = Exported(Reader(), picture(4, 6))
    assert (exported.operators.count("LSTM"), exported.operators.count("GRU")) == (2, 1)
    for shape in [(1, 3, 2, 1), (3, 3, 5, 17)]:
        exported.check(picture(*shape))


def test_a_transposed_convolution_to_a_given_size():
    up = torch.nn.ConvTranspose2d(3, 2, 3, stride=2, padding=1).requires_grad_(False)
    exported = Exported(lambda x: up(F.max_pool2d(x, 3, 2, 1), output_size=x.shape), picture(8, 8))
    for size in [(7, 12), (10, 3)]:
        exported.check(picture(*size))


def test_sizes_that_pass_through_tensors():
    def forward(x):
        size = torch.tensor(x.shape[2:]).float()
        return F.interpolate(x, size=[int(side) for side in (size * 16 / size.max()).round()], mode="bilinear")

    Exported(forward, picture(8, 8)).check(picture(21, 35))


def test_torch_cond():
    def forward(x):
        return torch.cond(
            x.mean() > 0, lambda y: F.interpolate(y, scale_factor=2.0), lambda y: y.repeat(1, 1, 2, 2), [x]
        )

    exported = Exported(forward, picture(8, 8))
    exported.check(picture(5, 11))
    exported.check(-picture(6, 3))


def test_a_short_cut_that_is_marked_for_tracers_is_skipped():
    def forward(x):
        if not torch.jit.is_tracing() and x.shape[2:] == (8, 8):
            return x
        return F.interpolate(x, size=8, mode="bicubic")

    Exported(forward, picture(8, 8)).check(picture(5, 11))


def test_tiny_constants_are_kept():
    exported = Exported(lambda x: x / (x.sum(1, keepdim=True) + 1e-12), picture(8, 8))
    exported.check(torch.zeros(1, 3, 5, 4))


class Cached(torch.nn.Module):
    """Keeps its grid between calls, as detection heads do."""

    def __init__(self):
        super().__init__()
        self.grids, self.dropout = [None], torch.nn.Dropout()

    def forward(self, x):
        if self.grids[0] is None or self.grids[0].shape != x.shape[3:]:
            self.grids[0] = torch.arange(x.shape[3])
        self.last = x
        return self.dropout(x) + self.grids[0]


def test_the_module_is_left_as_it_was():
    module = Cached().train()
    exported = Exported(module, picture(8, 8))
    assert module.training and module.dropout.training and module.grids == [None] and not hasattr(module, "last")
    module.eval()
    exported.check(picture(5, 11))


class Adapted(torch.nn.Module):
    """Merges a correction into its weight for inference, as LoRA layers do, and counts its calls."""

    def __init__(self):
        super().__init__()
        self.gain, self.is_merged = torch.nn.Parameter(torch.ones(())), False
        self.register_buffer("calls", torch.zeros(()))

    def train(self, mode=True):
        if mode == self.is_merged:
            self.gain.data += -2 if mode else 2
            self.is_merged = not mode
        return super().train(mode)

    def forward(self, x):
        self.calls += 1
        return x * self.gain


def test_weights_and_buffers_are_left_as_they_were():
    module = Adapted()
    compiled = anysize.torch.compile(module, picture(8, 8))
    assert (module.gain, module.calls, module.is_merged) == (1, 0, False)
    torch.testing.assert_close(compiled(picture(5, 11)), picture(5, 11) * 3)


def test_everything_is_restored_after_an_exception(tmp_path):
    def forward(x):
        if torch.compiler.is_exporting():
            raise KeyError(f"no luck with {type(int(x.shape[2]))}")
        return x

    def state():
        modes = torch.overrides._get_current_function_mode_stack()
        return forward.__code__, dict(vars(builtins)), math.sqrt, F.interpolate, sys.gettrace(), modes

    gc.collect()
    before = state()
    with pytest.raises(anysize.torch.ExportError, match=r"(?s)no luck.*test_habits.py:\d+: raise KeyError"):
        anysize.torch.export(Function(forward), picture(8, 8), tmp_path / "model.onnx")
    gc.collect()
    assert state() == before
    assert torch.is_grad_enabled()
