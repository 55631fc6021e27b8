"""What a trace cannot keep is refused, in any runtime, and never answered wrongly."""

import inspect
import math

import pytest
import torch
import torch.nn.functional as F

import anysize
from tests.torch.exporting import Exported, Function, picture


def line_of(function, text):
    lines, first = inspect.getsourcelines(function)
    return f"test_guards.py:{first + next(number for number, line in enumerate(lines) if text in line)}"


def portrait(x):
    if x.shape[2] > x.shape[3]:
        return x.transpose(2, 3)
    return x * 2


def test_a_branch_becomes_a_rule_with_its_source_line():
    exported = Exported(portrait, picture(20, 10), guarded=True)
    (warning,) = exported.warnings
    assert "height > width" in warning and line_of(portrait, "if x.shape") in warning
    exported.check(picture(2, 3, 31, 30))
    message = exported.refusal(picture(10, 20))
    assert "height > width" in message and f"{line_of(portrait, 'if x.shape')})" in message
    with pytest.raises(anysize.ShapeError):
        exported.engine.output_shapes((1, 3, 10, 10))


def test_guards_draw_one_warning_that_names_the_inputs():
    class Two(torch.nn.Module):
        def forward(self, left, right):
            if left.shape[2] > right.shape[2]:
                left = left.sin()
            return portrait(left), right

    axes = {"left": {2: "H", 3: "W"}, "right": {2: "H"}}
    (warning,) = Exported(Two(), picture(9, 4), picture(5, 4), guarded=True, dynamic_axes=axes).warnings
    assert "H of 'left' > H of 'right'" in warning and "H > W" in warning and "for 'right'" in warning


def test_verification_says_so_where_rounding_decides():
    def forward(x):
        return (x * 1e7 * (1 + 1e-6 * torch.compiler.is_exporting())).sin()

    with pytest.warns(UserWarning, match="could not be verified at 1x3x8x8"):
        anysize.torch.compile(Function(forward), picture(8, 8))


def tiles(x):
    return sum(x[:, :, 8 * i].mean() for i in range(x.shape[2] // 8))


def halve_until_small(x):
    while min(x.shape[2:]) > 8:
        x = F.avg_pool2d(x, 2)
    return x


def far_away(x):
    return x / 2 if x.shape[2] * x.shape[3] > 1_000_000 else x


def float_branch(x):
    return x if round(100 / max(x.shape[2:]) * x.shape[2]) < 90 else -x


def after_a_pad(x):
    x = F.pad(x, (0, -x.shape[3] % 8))
    return x + 1 if x.shape[3] == 32 else x


def only_sizes(x):
    return torch.ones(3) if x.shape[3] % 2 else torch.zeros(3)


def unknown_function(x):
    return x * math.log(x.shape[2])


def table_lookup(x):
    return x * [1.0, 2.0, 3.0][x.shape[3] % 3]


def single_row(x):
    return x + 1 if x.shape[2] == 1 else x


@pytest.mark.parametrize(
    ("function", "accepted", "refused"),
    [
        (tiles, (31, 5), (32, 30)),
        (halve_until_small, (35, 90), (36, 36)),
        (far_away, (1000, 1000), (1000, 1001)),
        (float_branch, (44, 50), (45, 50)),
        (after_a_pad, (3, 25), (24, 33)),
        (only_sizes, (7, 8), (24, 31)),
        (unknown_function, (24, 9), (25, 30)),
        (table_lookup, (5, 3), (24, 31)),
        (single_row, (2, 30), (1, 30)),
        (lambda x: x[:, :, :20].sum((2, 3)) + x[:, :, :20].shape[2], (20, 4), (19, 30)),
        (lambda x: torch.stack([part.mean() for part in x.split(8, 2)]), (17, 4), (25, 30)),
    ],
    ids=lambda value: getattr(value, "__name__", None),
)
def test_guards(function, accepted, refused):
    exported = Exported(function, picture(24, 30), guarded=True)
    assert all("test_guards.py:" in warning for warning in exported.warnings)
    exported.check(picture(*accepted))
    exported.refusal(picture(*refused))


def test_pytorchs_own_decisions_restrict_nothing():
    torch.manual_seed(0)

    class Layers(torch.nn.Module):
        def __init__(self):
            super().__init__()
            self.conv, self.norm = torch.nn.Conv2d(3, 8, 3, 2, 1), torch.nn.GroupNorm(2, 8)
            self.attention = torch.nn.MultiheadAttention(8, 2, batch_first=True)
            self.up = torch.nn.ConvTranspose2d(8, 8, 2, 2)

        def forward(self, x):
            y = self.norm(self.conv(x))
            tokens = y.flatten(2).transpose(1, 2)
            y = y + self.attention(tokens, tokens, tokens)[0].transpose(1, 2).reshape(y.shape)
            left, right = self.up(y)[..., : x.shape[2], : x.shape[3]].chunk(2, 1)
            top, bottom = left.split([x.shape[2] // 2, x.shape[2] - x.shape[2] // 2], 2)
            return F.pixel_shuffle(left * right.sigmoid(), 2), top, bottom, F.max_pool2d(left, 2, ceil_mode=True)

    exported = Exported(Layers().eval(), picture(16, 16))
    for shape in [(1, 3, 2, 2), (20, 3, 5, 4), (2, 3, 33, 17)]:
        exported.check(picture(*shape))


def test_a_small_example_does_not_freeze_a_map_of_one_pixel():
    def forward(x):
        y = F.max_pool2d(x, 8)
        return y * y.sigmoid() + F.avg_pool2d(x, 8)

    Exported(forward, picture(8, 8)).check(picture(2, 3, 40, 17))


def test_the_modules_own_requirements_draw_no_warning():
    def forward(x):
        return x + F.interpolate(F.max_pool2d(x, 2), scale_factor=2)

    exported = Exported(forward, picture(8, 8))
    exported.check(picture(6, 14))
    with pytest.raises(anysize.ShapeError):
        exported.engine.run(picture(7, 14))


def test_a_learned_table_is_pointed_out():
    table = picture(1, 3, 64)
    exported = Exported(lambda x: x.flatten(2) + table, picture(8, 8), guarded=True)
    assert "== 64" in exported.warnings[0]
    exported.check(picture(4, 16))


@pytest.mark.parametrize(
    "function",
    [lambda x: x.squeeze(0), lambda x: x.squeeze(), lambda x: x.view(3, x.shape[2], x.shape[3])],
    ids=["squeeze(0)", "squeeze()", "view"],
)
def test_a_module_for_one_picture_keeps_a_batch_of_one(function):
    exported = Exported(function, picture(8, 8), guarded=True)
    assert "batch of 'x' fixed at 1" in exported.warnings[0]
    exported.check(picture(5, 11))
    with pytest.raises(anysize.ShapeError):
        exported.engine.run(picture(2, 3, 8, 8))


def test_a_branch_on_values_is_refused(tmp_path):
    module = Function(lambda x: x if x.mean() > 0.1 else -x)
    with pytest.raises(anysize.torch.ExportError, match=r"(?s)depends on the values.*test_guards.py:\d+"):
        anysize.torch.export(module, picture(8, 8), tmp_path / "model.onnx")


def test_verification_catches_what_the_trace_cannot_see(tmp_path):
    def forward(x):
        return x / (8 if torch.compiler.is_exporting() else x.shape[2])

    path = tmp_path / "model.onnx"
    path.write_text("yesterday's model")
    with pytest.raises(anysize.torch.ExportError, match=r"wrong for an input of 1x3x\d+x\d+: output 'output' differs"):
        anysize.torch.export(Function(forward), torch.zeros(1, 3, 8, 8), path)
    assert path.read_text() == "yesterday's model"
    anysize.torch.export(Function(forward), torch.zeros(1, 3, 8, 8), path, verify=False)
    assert anysize.load(path).run(torch.ones(1, 3, 2, 2))["output"].max() == 1 / 8
