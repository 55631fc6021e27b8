"""A short, seeded round of the random graphs that tests/fuzz runs at length."""

import pytest

from tests.support.random_graphs import check


@pytest.mark.parametrize("first", range(0, 400, 100))
def test_the_fast_kernels_and_the_reference_ones_match_onnx_runtime(first):
    for seed in range(first, first + 100):
        check(seed)
