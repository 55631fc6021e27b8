"""Things that people write in `forward`, and that PyTorch's tracer refuses or mistakes."""

import operator

import pytest
import torch
import torch.nn.functional as F
from torch import nn
from torchvision import transforms
from torchvision.transforms import v2

import anysize
from tests.torch.exporting import Exported, Function, picture, within


class Constants(nn.Module):
    def __init__(self):
        super().__init__()
        self.gain = nn.Parameter(torch.tensor([0.5, 2.0, 3.0]))
        self.register_buffer("is_on", torch.tensor(True))
        self.steps = torch.tensor([2, 3])

    def forward(self, x):
        if self.is_on and (self.gain.abs() > 0).all() and not torch.equal(self.steps, self.steps.flip(0)):
            x = x * self.gain.max().item()
        for step in self.steps.tolist():
            x = x + step
        return transforms.Normalize([0.5] * 3, [0.2] * 3)(x)[..., : self.steps[0], :] / int(torch.arange(4).sum())


def test_a_test_of_a_constant_is_no_branch_on_data():
    Exported(Constants(), picture(8, 12)).check(picture(2, 3, 9, 6))


def overwritten(x):
    flags = torch.zeros(2)
    flags[:1].add_(x.mean())
    return x if flags.sum() > 0 else -x


@pytest.mark.parametrize("function", [overwritten, lambda x: x if torch.rand(2).sum() > 0 else -x])
def test_what_only_looks_like_a_constant_is_refused(function, tmp_path):
    with pytest.raises(anysize.torch.ExportError, match="depends on the values"):
        anysize.torch.export(Function(function), picture(8, 8), tmp_path / "model.onnx", verify=False)


class Reassigning(nn.Module):
    def __init__(self):
        super().__init__()
        self.mean, self.grids = picture(1, 3, 1, 1), [None]
        self.register_buffer("std", picture(1, 3, 1, 1) + 1)
        self.register_buffer("ramp", torch.zeros(1))

    def forward(self, x):
        self.mean, self.std = self.mean.type_as(x), self.std.to(x.device).type_as(x)
        self.ramp = torch.arange(x.shape[3]).float()
        self.grids[0] = self.last = (x - self.mean) / self.std
        return self.grids[0] + self.last * self.ramp


def test_a_module_may_reassign_its_attributes():
    module = Reassigning()
    before = dict(vars(module)), dict(module.named_buffers())
    exported = Exported(module, picture(8, 12))
    assert vars(module).keys() == before[0].keys() and module.grids == [None] and module.ramp is before[1]["ramp"]
    exported.check(picture(2, 3, 9, 6))


def test_weights_that_are_computed_through_data():
    class Reparameterised(nn.Module):
        def __init__(self):
            super().__init__()
            self.wide, self.narrow, self.fused = nn.Conv2d(3, 2, 3), nn.Conv2d(3, 2, 1), nn.Conv2d(3, 2, 3)

        def forward(self, x):
            self.fused.weight.data = self.wide.weight.data + F.pad(self.narrow.weight.data.clone(), (1, 1, 1, 1))
            return self.fused(x)

    Exported(Reparameterised(), picture(8, 12)).check(picture(2, 3, 9, 6))


def test_a_tensor_as_a_slice_bound():
    class Crop(nn.Module):
        def forward(self, x, box):
            blanked = x.clone()
            blanked[..., : box[0], :] = 0
            return x[..., box[0] : box[1], : box[2]] * 2, blanked

    exported = Exported(Crop(), picture(16, 16), torch.tensor([2, 10, 16]))
    for box in [0, 5, 9], [-6, -1, 40], [7, 3, -2]:
        exported.check(picture(12, 20), torch.tensor(box))


ARITHMETIC = [operator.add, operator.sub, operator.mul, operator.truediv, operator.floordiv, operator.mod, operator.pow]
COMPARISONS = [operator.lt, operator.ge, operator.eq]
BITWISE = [operator.and_, operator.or_, operator.xor, operator.lshift, operator.rshift]
IN_PLACE = [operator.iadd, operator.isub, operator.imul, operator.ifloordiv, operator.imod, operator.ipow]
FUNCTIONS = [torch.fmod, torch.remainder, torch.pow, torch.clamp_max, lambda x, n: x.div(n, rounding_mode="trunc")]
FUNCTIONS += [torch.add, torch.sub, torch.mul]


@pytest.mark.parametrize(("dtype", "number"), [(torch.float32, int), (torch.int64, int), (torch.int64, float)])
def test_every_operator_between_a_tensor_and_a_size(dtype, number):
    def forward(x):
        size = x.shape[2] if number is int else x.shape[2] / 2
        x = (x * 6 + 1).to(dtype)
        both_ways = ARITHMETIC + COMPARISONS + (BITWISE if (dtype, number) == (torch.int64, int) else [])
        results = [f(*pair) for f in both_ways for pair in ((x, size), (size, x))]
        results += [f(-x, size) for f in (operator.floordiv, operator.mod)] + [f(x, size) for f in FUNCTIONS]
        return results + [f(x.clone(), size) for f in IN_PLACE if dtype.is_floating_point or number is int]

    Exported(forward, picture(4, 6)).check(picture(2, 3, 7, 5))


def test_shifts_over_several_axes():
    def forward(x):
        spectrum = torch.fft.fftshift(torch.fft.fft2(x), dim=(-2, -1))
        rolled = [x.roll((1, -x.shape[3] // 3), (2, 3)), x.roll((-2, 13), (-2, -1)), x.roll(x.shape[2])]
        return torch.fft.fftshift(x, dim=(-2, -1)), torch.fft.ifftshift(x), spectrum.abs(), *rolled

    exported = Exported(forward, picture(8, 12))
    for shape in (1, 3, 9, 6), (3, 3, 4, 7):
        exported.check(picture(*shape))


def test_ffts_over_several_axes():
    def forward(x):
        half = torch.fft.rfft2(x, norm="ortho")
        whole = torch.fft.fftn(x, dim=(1, 2, 3), norm="forward")
        padded = torch.fft.fft2(x, s=(x.shape[2] + 3, 8))
        spectra = [half, whole, padded, torch.fft.ifft2(whole), torch.fft.rfftn(x, dim=(3, 2))]
        return torch.fft.irfft2(half * 2, s=x.shape[2:], norm="ortho"), *map(torch.view_as_real, spectra)

    exported = Exported(forward, picture(8, 12))
    for shape in (1, 3, 9, 6), (2, 3, 4, 7):
        exported.check(picture(*shape))


def test_views_keep_their_lengths_and_may_need_a_copy():
    def forward(x):
        heads = x.flatten(2).transpose(1, 2).contiguous().unflatten(2, (2, 2)).transpose(1, 2)
        mixed = F.scaled_dot_product_attention(heads, heads, heads)
        # PyTorch resizes in the layout that it is given, and the trace does not.
        resized = F.interpolate(x.contiguous(memory_format=torch.channels_last), scale_factor=2)
        return mixed.transpose(1, 2).view(x.shape[0], -1, 4), resized.permute(0, 2, 3, 1).view(-1, 4)

    Exported(forward, picture(1, 4, 4, 6)).check(picture(2, 4, 5, 3))


def pixels(*shape):
    return (picture(*shape) * 256).byte()


@pytest.mark.parametrize("mode", ["bilinear", "bicubic"])
def test_uint8_resizing_gives_pytorchs_levels(mode):
    def forward(x):
        ways = [{"size": (11, 30)}, {"scale_factor": 1.7}, {"size": (9, 5), "align_corners": True}]
        return [F.interpolate(x, mode=mode, antialias=smooth, **way) for way in ways for smooth in (False, True)]

    exported = Exported(forward, pixels(8, 8))
    for size in (13, 21), (11, 70), (64, 3):
        exported.check(pixels(*size), compare=within(0))


@pytest.mark.parametrize(
    ("resize", "make"),
    [
        (transforms.Resize((24, 32)), picture),
        (v2.Resize((24, 32)), picture),
        (transforms.Resize(24), picture),
        (v2.Resize(24, max_size=40), pixels),
    ],
    ids=["v1 to a size", "v2 to a size", "v1 by the shorter side", "v2 with a limit, uint8"],
)
def test_torchvisions_resize_takes_any_picture(resize, make):
    exported = Exported(resize, make(24, 32))
    for size in (50, 81), (90, 47), (24, 64), (24, 32), (31, 31):
        exported.check(make(*size))


def test_a_volumes_depth_is_free():
    Exported(nn.Conv3d(1, 2, 3, padding=1, bias=False), picture(1, 1, 8, 6, 6)).check(picture(2, 1, 5, 7, 9))


def test_the_channels_of_a_videos_frames_are_not_a_depth():
    frames = nn.Sequential(nn.Flatten(0, 1), nn.Conv2d(3, 2, 3))
    shape = Exported(frames, picture(1, 4, 3, 6, 6)).model.graph.input[0].type.tensor_type.shape
    assert [axis.dim_param or axis.dim_value for axis in shape.dim] == ["batch", 4, 3, "height", "width"]


@pytest.mark.parametrize("example", [picture(1, 1, 24, 32), torch.ones(1, 1, 24, 32)], ids=["noise", "blank"])
def test_verification_makes_no_ties(example):
    exported = Exported(lambda x: x.flatten(1).topk(8).indices, example)
    exported.check(picture(2, 1, 53, 65))
