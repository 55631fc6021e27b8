"""Eager quantized modules."""

import numpy as np
import pytest
import torch
import torch.nn.functional as F
from torch import nn
from torch.ao import quantization

import anysize
from tests.torch.exporting import Exported, Function, picture, within

pytestmark = pytest.mark.filterwarnings("ignore::DeprecationWarning", "ignore:Please use quant_min")


@pytest.mark.parametrize(("dtype", "zero_point"), [(torch.quint8, 3), (torch.qint8, -101)])
def test_interpolate_is_exact(dtype, zero_point):
    def forward(x):
        q = torch.quantize_per_tensor(x, 0.0047, zero_point, dtype)
        calls = [
            {"scale_factor": 2, "mode": "bilinear"},
            {"scale_factor": 1.3, "mode": "bilinear"},
            {"size": (7, x.shape[3] + 5), "mode": "bilinear"},
            {"scale_factor": 3, "mode": "bilinear", "align_corners": True},
            {"scale_factor": 2},
            {"size": (22, 9)},
        ]
        return [q.int_repr(), *(F.interpolate(q, **call).dequantize() for call in calls)]

    exported = Exported(forward, picture(8, 8))
    for size in [(2, 3), (26, 11), (40, 133), (300, 200)]:
        exported.check(picture(*size), compare=within(0))


class Network(nn.Module):
    def __init__(self):
        super().__init__()
        self.quantize, self.dequantize = quantization.QuantStub(), quantization.DeQuantStub()
        self.stem = nn.Sequential(nn.Conv2d(3, 8, 3, 2, 1), nn.BatchNorm2d(8), nn.ReLU())
        self.block = nn.Sequential(nn.Conv2d(8, 8, 3, padding=1, groups=2), nn.ReLU6(inplace=True), nn.BatchNorm2d(8))
        self.gate = nn.Sequential(nn.AdaptiveAvgPool2d(1), nn.Conv2d(8, 8, 1), nn.Hardsigmoid())
        self.add, self.mul, self.cat = (torch.ao.nn.quantized.FloatFunctional() for _ in range(3))
        self.head = nn.Sequential(nn.Conv2d(16, 4, 1), nn.Hardswish(), nn.MaxPool2d(2), nn.LeakyReLU(0.1))
        self.classifier = nn.Linear(8, 5)

    def forward(self, x):
        y = self.stem(self.quantize(x))
        z = self.add.add_relu(y, self.block(y))
        z = self.mul.mul(z, self.gate(z))
        mask = F.interpolate(self.head(self.cat.cat([y, z], 1)), size=x.shape[2:], mode="bilinear")
        return self.dequantize(mask), self.dequantize(self.classifier(F.adaptive_avg_pool2d(z, 1).flatten(1)))


def test_a_statically_quantized_network():
    torch.manual_seed(0)
    network = Network().eval()
    network.qconfig = quantization.get_default_qconfig("x86")
    quantization.fuse_modules(network.stem, ["0", "1", "2"], inplace=True)
    quantization.prepare(network, inplace=True)(picture(4, 3, 32, 32))
    quantization.convert(network, inplace=True)
    exported = Exported(network, picture(16, 16))
    assert exported.operators.count("Conv") == 4 and "QuantizeLinear" in exported.operators

    steps = {4: float(network.head[3].scale), 2: float(network.classifier.scale)}

    def compare(got, want):
        # A sum that lands on a tie may round either way, which the next layer can turn into a second step.
        error = np.round(abs(got - want) / steps[want.ndim])
        return (
            None if error.max() <= 2 and error.mean() < 0.2 else f"{error.max()} steps off, {error.mean()} on average"
        )

    for shape in [(1, 3, 9, 30), (3, 3, 41, 24)]:
        exported.check(picture(*shape), compare=compare)


def test_what_cannot_be_exported_is_named(tmp_path):
    dynamic = quantization.quantize_dynamic(nn.Sequential(nn.Linear(4, 4)))
    with pytest.raises(anysize.torch.ExportError, match="linear_dynamic"):
        anysize.torch.export(dynamic, torch.rand(2, 4), tmp_path / "model.onnx")
    quantizer = Function(lambda x: torch.quantize_per_tensor(x, 0.1, 0, torch.quint8))
    with pytest.raises(anysize.torch.ExportError, match="returns a quantized tensor"):
        anysize.torch.export(quantizer, picture(4, 4), tmp_path / "model.onnx")
