"""PyTorch's tensors go into an engine, and receive its outputs, through DLPack."""

import ml_dtypes
import numpy as np
import pytest
import torch

import anysize
from tests.support.models import identity

TYPES = {torch.float32: np.float32, torch.float16: np.float16, torch.bfloat16: ml_dtypes.bfloat16, torch.bool: np.bool_}


@pytest.mark.parametrize("dtype", TYPES, ids=str)
def test_a_strided_tensor_goes_in_and_a_tensor_receives_the_result(dtype):
    engine = anysize.load(identity(TYPES[dtype], rank=2).SerializeToString())
    x = torch.arange(12).reshape(3, 4).to(dtype).T
    np.testing.assert_array_equal(engine.run(x)["y"], x.float().numpy().astype(TYPES[dtype]), strict=True)
    buffer = torch.empty(4, 3, dtype=dtype)
    engine.run(x, out={"y": buffer})
    assert torch.equal(buffer, x)


def test_a_tensor_that_needs_gradients_goes_in():
    x = torch.rand(2, 3, requires_grad=True)
    np.testing.assert_array_equal(anysize.load(identity(rank=2).SerializeToString()).run(x)["y"], x.detach().numpy())
