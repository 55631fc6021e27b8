"""Whole networks on a GPU, against the CPU."""

import numpy as np
import pytest

import anysize
from tests.cuda.driver import is_emulated
from tests.support.data import photo, real_model, zoo_model

ZOO = ["mobilenet_v2", "resnet50", "lraspp", "skip_unet", "craft"]
ERRORS = {"fp32": 1e-4, "tf32": 1e-2, "fp16": 1e-2}


def check(path, precision, inputs):
    engine, cpu = anysize.load(path, "cuda", precision=precision), anysize.load(path, "cpu")
    assert engine.fallbacks == []
    for x in inputs:
        got = engine.run(x)
        for name, want in cpu.run(x).items():
            assert np.linalg.norm(got[name] - want) < ERRORS[precision] * np.linalg.norm(want), (name, x.shape)


@pytest.mark.parametrize("precision", ERRORS)
@pytest.mark.parametrize("name", ZOO)
def test_the_zoo(name, precision):
    pytest.importorskip("torch", reason="the zoo is exported from PyTorch")
    if is_emulated() and precision != "fp16":
        pytest.skip("too slow to emulate")
    shapes = [(1, 3, 33, 38)] if is_emulated() else [(1, 3, 640, 512), (2, 3, 97, 230), (1, 3, 1023, 417)]
    check(zoo_model(name), precision, [np.random.default_rng(0).random(shape, np.float32) for shape in shapes])


@pytest.mark.parametrize("precision", ERRORS)
def test_a_trained_text_detector(precision):
    picture = photo("page", multiple=32) * 2 - 1
    check(real_model("ppocrv4_det_dynamic"), precision, [picture[..., :64, 128:192] if is_emulated() else picture])
