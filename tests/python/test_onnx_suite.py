"""ONNX's own node cases, through the backend API, at the tolerances that they come with."""

import numpy as np
import pytest
from onnx import helper

import anysize
from anysize import backend
from tests.support.models import make_model, node, random, two_inputs
from tests.support.onnx_suite import cases_in_scope

# The only cases that fail. The first ones' expected output wraps around where the standard says that it saturates.
WRAPPED = [f"test_qlinearmatmul_{rank}_int8_{scales}" for rank in ("2D", "3D") for scales in ("float16", "float32")]
# The others' holds a rounding error, larger than their tolerance, where the true result is 0.
ROUNDED = ["test_dft_inverse", "test_dft_inverse_opset19"]

CASES = pytest.mark.parametrize(
    "case", [case for case in cases_in_scope() if case.name not in WRAPPED + ROUNDED], ids=lambda case: case.name
)


def assert_passes(case, outputs):
    for got, want in zip(outputs, case.arrays("output"), strict=True):
        assert (got.dtype, got.shape) == (want.dtype, want.shape)
        if want.dtype.kind in "biu":
            np.testing.assert_array_equal(got, want)
        else:
            np.testing.assert_allclose(got.astype(float), want.astype(float), rtol=case.rtol, atol=case.atol)


@CASES
def test_as_published(case):
    assert_passes(case, backend.run_model(case.model, case.arrays("input"), threads=1))


@CASES
def test_with_free_sizes_and_constant_parameters(case):
    """It takes the symbolic rules and the fast kernels, which the published form may not."""
    assert_passes(case, backend.run_model(case.as_exported(), case.arrays("input")[:1], threads=1))


@pytest.mark.parametrize("name", WRAPPED)
def test_where_a_case_wraps_around_the_result_saturates(name):
    (case,) = (case for case in cases_in_scope() if case.name == name)
    (got,), (published,) = backend.run_model(case.model, case.arrays("input")), case.arrays("output")
    assert set(got[got != published]) == {-128}


@pytest.mark.parametrize("name", ROUNDED)
def test_where_a_case_has_rounded_the_result_is_that_of_float64(name):
    (case,) = (case for case in cases_in_scope() if case.name == name)
    x = case.arrays("input")[0].astype(float)
    want = np.fft.ifft(x[..., 0] + 1j * x[..., 1], axis=1)
    (got,) = backend.run_model(case.model, case.arrays("input"))
    np.testing.assert_allclose(got, np.stack([want.real, want.imag], -1), rtol=case.rtol, atol=case.atol)


def test_the_rule_for_scope_leaves_most_cases_in():
    assert len(cases_in_scope()) == 1294


def test_inputs_go_in_order_or_by_name_and_outputs_come_both_ways():
    prepared = backend.prepare(two_inputs())
    image, gain = random(1, 3, 2, 4), random(4)
    np.testing.assert_array_equal(prepared.run([image, gain])[0], image * gain)
    np.testing.assert_array_equal(prepared.run({"gain": gain, "image": image})["product"], image * gain)
    with pytest.raises(anysize.ShapeError, match=r"has the inputs \['image', 'gain'\], but 1 were given"):
        prepared.run(image)


def test_one_node_runs_in_the_opset_asked_for():
    x = random(2, 3)
    (y,) = backend.run_node(helper.make_node("Clip", ["x"], ["y"], min=0.0), [x], opset_version=9)
    np.testing.assert_array_equal(y, x.clip(0))
    (y,) = backend.run_node(helper.make_node("Clip", ["x", "", "high"], ["y"]), [x, np.float32(0)])
    np.testing.assert_array_equal(y, x.clip(None, 0))


def test_it_knows_what_it_can_run():
    assert backend.supports_device("CPU")
    assert not backend.supports_device("TPU")
    assert backend.is_compatible(two_inputs())
    assert not backend.is_compatible(make_model([node("Bernoulli", "x", "y")], {"x": [2]}, ["y"]))
