"""Models that PyTorch quantized, against PyTorch."""

import numpy as np
import pytest
import torch

import anysize
from tests.support.data import zoo_model


@pytest.mark.filterwarnings("ignore:.*quantize")
@pytest.mark.parametrize(("height", "width"), [(10, 10), (2, 3), (7, 33)])
def test_quantized_resize_gives_pytorchs_values(height, width):
    x = np.random.default_rng(0).random((1, 256, height, width), np.float32)
    resize = torch.ao.nn.quantized.functional.interpolate
    want = torch.quantize_per_tensor(torch.from_numpy(x), 1 / 255, 0, torch.quint8)
    for size in [(height, 2 * width), (2 * height, 2 * width)]:
        want = resize(want, size=size, mode="bilinear", align_corners=True)
    (got,) = anysize.load(zoo_model("quantized_resize")).run(x).values()
    np.testing.assert_array_equal(got, want.dequantize().numpy())
