"""Strassen's method mixes pixels and channels. None may show in another's result."""

import numpy as np
import pytest

import anysize
from tests.support.models import make_model, node, random

INPUTS, OUTPUTS, TOKENS = 640, 384, 301


def linear(weights, **options):
    nodes = [node("MatMul", ["x", "w"], "y")]
    model = make_model(nodes, {"x": [1, "T", INPUTS]}, {"y": [1, "T", OUTPUTS]}, {"w": weights.astype(np.float32)})
    return anysize.load(model.SerializeToString(), **options)


def uses_strassen(weights):
    """It rounds in its own way."""
    tokens = random(1, TOKENS, INPUTS)
    return not np.array_equal(*(linear(weights, winograd=allowed).run(tokens)["y"] for allowed in (True, False)))


def spread(length, seed, decades):
    return 10 ** np.random.default_rng(seed).uniform(-decades, decades, length)


def errors_beside_their_terms(tokens, weights):
    tokens, weights = tokens.astype(np.float32), weights.astype(np.float32)
    exact = tokens.astype(np.float64) @ weights
    terms = np.abs(tokens.astype(np.float64)) @ np.abs(weights)
    return np.abs(linear(weights).run(tokens)["y"] - exact) / terms


@pytest.mark.parametrize("decades", [0, 2, 6])
def test_each_result_is_as_exact_as_its_own_terms_allow(decades):
    """Tokens, input channels and output channels each differ in size by up to twice that many decades."""
    channels = spread(INPUTS, 1, decades)
    weights = random(INPUTS, OUTPUTS) / channels[:, None] * spread(OUTPUTS, 2, decades)
    tokens = random(1, TOKENS, INPUTS) * channels * spread(TOKENS, 3, decades)[:, None]
    assert uses_strassen(weights)
    assert errors_beside_their_terms(tokens, weights).max() < 2e-6


def test_tokens_whose_powers_are_beyond_the_floats():
    tokens = random(1, TOKENS, INPUTS) * spread(TOKENS, 3, 30)[:, None]
    assert errors_beside_their_terms(tokens, random(INPUTS, OUTPUTS)).max() < 2e-6


@pytest.mark.parametrize("positive", ["tokens", "weights"])
def test_numbers_of_one_sign(positive):
    """Winograd's inner product sums products of neighbours, which would then not cancel."""
    given = {"tokens": random(1, TOKENS, INPUTS), "weights": random(INPUTS, OUTPUTS)}
    given[positive] = given[positive] + 10
    assert errors_beside_their_terms(**given).max() < 2e-6


@pytest.mark.parametrize("channels", [[6], [6, 7]])
def test_a_few_channels_that_outweigh_the_rest(channels):
    """As in the tokens of trained transformers. The inner product multiplies neighbours by each other."""
    tokens, weights = random(1, TOKENS, INPUTS), random(INPUTS, OUTPUTS)
    tokens[..., channels] *= 300
    exact = tokens.astype(np.float64) @ weights
    errors = np.abs(linear(weights).run(tokens)["y"] - exact)
    assert np.linalg.norm(errors) < 5e-6 * np.linalg.norm(exact)
    assert (errors.max(axis=-1) < 1e-4 * exact.std(axis=-1)).all()


@pytest.mark.parametrize("value", [np.nan, np.inf, -1e36])
def test_a_wild_token_leaves_the_others_alone(value):
    weights, tokens = random(INPUTS, OUTPUTS), random(1, TOKENS, INPUTS)
    expected = tokens @ weights
    tokens[0, [4, 9], 7] = value
    result = linear(weights).run(tokens)["y"]
    np.testing.assert_allclose(np.delete(result, [4, 9], axis=1), np.delete(expected, [4, 9], axis=1), atol=5e-4)
    assert np.isfinite(result[0, [4, 9]]).any() == np.isfinite(value)


@pytest.mark.parametrize("kernel", [1, 2])
def test_a_convolution_is_balanced_tap_by_tap(kernel):
    sizes = spread(160 * kernel, 1, 3).reshape(160, 1, kernel)
    weights = (random(OUTPUTS, 160, 1, kernel) / sizes * spread(OUTPUTS, 2, 3)[:, None, None, None]).astype(np.float32)
    picture = (random(1, 160, 9, 11, kernel) * sizes[:, None]).astype(np.float32)
    conv = node("Conv", ["x", "w"], "y", strides=[1, kernel])
    model = make_model([conv], {"x": [1, 160, "H", "W"]}, {"y": [1, OUTPUTS, "H", "V"]}, {"w": weights})
    result = anysize.load(model.SerializeToString()).run(picture.reshape(1, 160, 9, -1))["y"]
    exact, terms = (np.einsum("ncyxt,oct->noyx", f(picture), f(weights[:, :, 0])) for f in (np.float64, np.abs))
    assert (np.abs(result - exact) / terms).max() < 2e-6


def test_zeros_stay_exact():
    weights, tokens = random(INPUTS, OUTPUTS), random(1, TOKENS, INPUTS)
    weights[:, 5] = weights[3] = tokens[0, 10] = 0
    assert uses_strassen(weights)
    result = linear(weights).run(tokens)["y"]
    assert not result[0, 10].any()
    assert not result[0, :, 5].any()


@pytest.mark.parametrize("flaw", ["selects", "infinite"])
def test_weights_that_cannot_be_balanced_are_multiplied_directly(flaw):
    weights = random(INPUTS, OUTPUTS)
    if flaw == "selects":
        weights = np.eye(INPUTS, OUTPUTS) * 1e3 + weights * 1e-6
    else:
        weights[1, 2] = np.inf
    assert not uses_strassen(weights)
