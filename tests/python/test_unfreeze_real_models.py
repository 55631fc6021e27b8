"""`unfreeze` on fixed files that other people exported."""

import numpy as np
import onnx
import pytest

import anysize
from tests.support.data import photo, real_model
from tests.support.matching import OnnxRuntime, assert_matches


def run(model, x):
    return list(OnnxRuntime(model).run(x).values())


@pytest.mark.parametrize(
    ("fixed", "other", "size"),
    [
        ("yunet_n_320x320", "yunet_n_dynamic", (192, 416)),
        ("xfeat_256x256", "xfeat_224x320", (224, 320)),
        ("xfeat_224x320", "xfeat_256x256", (256, 256)),
    ],
)
def test_a_repair_equals_another_export(fixed, other, size):
    x = photo("astronaut", size)
    for got, want in zip(run(bytes(anysize.unfreeze(real_model(fixed))), x), run(real_model(other), x), strict=True):
        assert_matches(got, want)


@pytest.mark.parametrize(
    ("name", "may_guess"),
    [
        ("deeplabv3_mnv2_257x257", True),
        ("espcn_x3_224x224", False),
        ("fastestdet_352x352", False),
        ("nanodet_m_320x320", False),
        ("retinaface_ortopt_640x640", False),
        ("selfie_seg_144x256", True),
        ("shufflenetv2_int8_224x224", False),
        ("ultraface_rfb_240x320", True),
    ],
)
def test_a_repair_keeps_its_results_and_runs_at_another_size(name, may_guess):
    repair = anysize.unfreeze(real_model(name))
    assert bool(repair.guesses) == may_guess
    assert anysize.check(bytes(repair)).ok
    onnx.checker.check_model(bytes(repair))
    (fixed,), (free,) = anysize.load(real_model(name)).inputs, anysize.load(bytes(repair)).inputs
    x = np.random.default_rng(0).random((1, *fixed.shape[1:]), dtype=np.float32)
    for got, want in zip(run(bytes(repair), x), run(real_model(name), x), strict=True):
        assert_matches(got, want)
    shape = (2, *({"H": 128, "W": 192}.get(length, length) for length in free.shape[1:]))
    shapes = [each.shape for each in run(bytes(repair), np.zeros(shape, np.float32))]
    assert shapes == list(anysize.load(bytes(repair)).output_shapes({free.name: shape}).values())
    assert all(each[0] == 2 for each in shapes)


@pytest.mark.parametrize(("name", "inputs"), [("ultraface_rfb_240x320", 1), ("deimv2_atto_320x320", 2)])
def test_rebuilt_anchors_find_the_same_thing_at_another_size(name, inputs):
    def best_box(model, size):
        x = photo("astronaut", size)
        if inputs == 1:
            scores, boxes = run(model, 2 * x - 1)
            return boxes[0, scores[0, :, 1].argmax()]
        _, boxes, scores = run(model, {"images": x, "orig_target_sizes": np.int64([[1, 1]])})
        return boxes[0, scores[0].argmax()]

    want = best_box(real_model(name), (240, 320) if inputs == 1 else (320, 320))
    np.testing.assert_allclose(best_box(bytes(anysize.unfreeze(real_model(name))), (384, 352)), want, atol=0.05)


@pytest.mark.parametrize(
    ("name", "words"),
    [("mnist_cntk_28x28", "MatMul 'Times212' has learned weights"), ("minifas_dynquant_128x128", "kernel as large as")],
)
def test_what_cannot_be_repaired(name, words):
    with pytest.raises(anysize.ModelError, match=words):
        anysize.unfreeze(real_model(name))
