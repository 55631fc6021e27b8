"""A layer after a ReLU skips the zeros in its input. Nothing but its speed may show that."""

import numpy as np
import pytest

import anysize
from tests.support.models import make_model, node, random

INPUTS, OUTPUTS, TOKENS = 208, 320, 401


def linear(weights, rectifies):
    nodes = [node("Relu" if rectifies else "Abs", ["x"], "r"), node("MatMul", ["r", "w"], "y")]
    model = make_model(nodes, {"x": [1, "T", INPUTS]}, {"y": [1, "T", OUTPUTS]}, {"w": weights})
    return anysize.load(model.SerializeToString(), winograd=False)


def assert_equals_the_dense_result(weights, tokens):
    dense = linear(weights, rectifies=False).run(np.maximum(tokens, 0))["y"]
    np.testing.assert_array_equal(linear(weights, rectifies=True).run(tokens)["y"], dense)
    return dense


@pytest.mark.parametrize("shift", [-9, -1.5, 0, 0.5, 9, np.linspace(-3, 3, TOKENS)[:, None]])
def test_any_share_of_zeros_gives_the_dense_result(shift):
    weights, tokens = random(INPUTS, OUTPUTS), np.float32(random(1, TOKENS, INPUTS) + shift)
    dense = assert_equals_the_dense_result(weights, tokens)
    np.testing.assert_allclose(dense, np.maximum(np.float64(tokens), 0) @ weights, rtol=1e-5, atol=1e-3)


@pytest.mark.parametrize("value", [np.nan, np.inf])
def test_a_value_that_is_not_finite_is_no_zero(value):
    tokens = random(1, TOKENS, INPUTS) - 1
    tokens[0, 7, 200] = value
    finite = np.isfinite(assert_equals_the_dense_result(random(INPUTS, OUTPUTS), tokens))[0]
    assert not finite[7].any()
    assert np.delete(finite, 7, axis=0).all()


def test_zero_times_an_infinite_weight_is_nan():
    weights, tokens = random(INPUTS, OUTPUTS), random(1, TOKENS, INPUTS) - 1
    weights[-1, -1] = np.inf
    dense = assert_equals_the_dense_result(weights, tokens)
    np.testing.assert_array_equal(np.isnan(dense[0, :, -1]), tokens[0, :, -1] <= 0)
