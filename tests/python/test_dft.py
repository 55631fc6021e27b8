"""The Fourier transform, against NumPy's and against ONNX Runtime."""

import numpy as np
import pytest

import anysize
from tests.support.matching import assert_matches
from tests.support.models import random
from tests.support.operators import Fixed, compare, run, single

# Whether the input is complex, the attributes, and NumPy's name.
FORMS = [
    (False, {}, np.fft.fft),
    (True, {}, np.fft.fft),
    (True, {"inverse": 1}, np.fft.ifft),
    (False, {"onesided": 1}, np.fft.rfft),
    (True, {"inverse": 1, "onesided": 1}, np.fft.irfft),
]


@pytest.mark.parametrize(("is_complex", "attributes", "oracle"), FORMS)
@pytest.mark.parametrize("length", [None, 1, 2, 5, 8, 97])
@pytest.mark.parametrize("given", [Fixed, np.asarray], ids=["constant", "data"])
def test_every_form_matches_numpy(is_complex, attributes, oracle, length, given):
    x = random(2, 7, 16, 3, 2 if is_complex else 1)
    signal = x[..., 0] + 1j * x[..., 1] if is_complex else x[..., 0]
    for axis in (0, 1, 2, -2):
        want = oracle(signal.astype(complex if is_complex else float), length, axis % 5)
        parts = np.stack([want.real, want.imag] if np.iscomplexobj(want) else [want], -1).astype(np.float32)
        inputs = [x, None if length is None else given(np.int64(length)), given(np.int64(axis))]
        assert_matches(run("DFT", inputs, opset=20, **attributes), parts)


@pytest.mark.parametrize("options", [{"opset": 17}, {"opset": 17, "axis": 2, "onesided": 1}, {"opset": 20}])
def test_the_default_axis_follows_the_opset(options):
    compare("DFT", [random(2, 8, 4, 1)], **options)


def test_the_length_of_half_a_spectrum_is_a_formula():
    model, _ = single("DFT", [random(1, 8, 1)], opset=20, onesided=1)
    assert anysize.load(model.SerializeToString()).outputs[0].shape[1:] == ("floor(in0_1/2) + 1", 2)


@pytest.mark.parametrize(
    ("inputs", "words"),
    [
        ([random(1, 8, 3)], "numbers of 3 parts"),
        ([random(1, 8, 1), Fixed(np.int64(0))], "signal whose length is 0"),
        ([random(1, 8, 1), None, Fixed(np.int64(-1))], "its axis is the last"),
    ],
)
def test_what_has_no_transform_is_refused(inputs, words):
    with pytest.raises(anysize.Error, match=words):
        run("DFT", inputs, opset=20)
