"""Whole networks give their whole run's result in a quarter of its memory."""

import numpy as np
import pytest

import anysize
from models import today
from tests.support.data import zoo_model
from tests.support.random_tilings import worst_error

SIDES = {
    "skip_unet": (451, 517),
    "craft": (301, 347),
    "lraspp": (701, 903),
    "longest_side": (777, 500),
    "yolo11n": (640, 736),
    "esrgan_compact": (131, 150),
    "nafnet": (333, 401),
}


@pytest.mark.parametrize("name", SIDES)
def test_every_element_is_the_whole_runs(name, tmp_path):
    path = tmp_path / "model.onnx" if name in today.TODAY else zoo_model(name)
    if name in today.TODAY:
        today.export(name, path)
    x = np.random.default_rng(0).random((1, 3, *SIDES[name]), dtype=np.float32)
    whole = anysize.load(path)
    got = anysize.load(path, tiled=True, memory_limit=whole.memory_needed(x.shape) // 4).run(x)
    for output, want in whole.run(x).items():
        assert np.abs(want).max() > 0.1
        assert worst_error(got[output], want) <= 1e-4
