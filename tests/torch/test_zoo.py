"""One engine for each network of the zoo matches ONNX Runtime as sizes change, also after saving and loading."""

import numpy as np
import pytest
import torch

import anysize
from models import zoo
from tests.support.data import zoo_model
from tests.support.matching import OnnxRuntime, assert_matches

NETWORKS = ["skip_unet", "skip_unet_opset9", "craft", "craft_opset10", "mobilenet_v2", "resnet50", "lraspp"]
# Large, small, odd, non-square, a batch of two, and the second again.
SHAPES = [(1, 3, 448, 512), (1, 3, 32, 32), (1, 3, 97, 131), (1, 3, 64, 290), (2, 3, 80, 72), (1, 3, 32, 32)]


def picture(shape):
    return np.random.default_rng(shape).random(shape, dtype=np.float32)


@pytest.mark.parametrize("name", NETWORKS)
def test_one_engine_matches_at_every_size_before_and_after_saving(name, tmp_path):
    engine, oracle = anysize.load(zoo_model(name), threads=2), OnnxRuntime(zoo_model(name))
    engine.save(tmp_path / "model.engine")
    loaded = anysize.load(tmp_path / "model.engine", threads=1)
    (tmp_path / "model.engine").unlink()
    for shape in SHAPES:
        x = picture(shape)
        got = engine.run(x)
        assert_matches(got, oracle.run(x))
        assert engine.output_shapes(shape) == {key: array.shape for key, array in got.items()}
        np.testing.assert_equal(loaded.run(x), got)


def test_craft_opset10_runs_at_a_height_where_onnxruntime_fails():
    """There 26 times float32(53 / 26) is 52. The oracle is PyTorch, with the sampling that opset 10 has."""
    x = picture((1, 3, 212, 64))
    with pytest.raises(Exception, match="Concat"):
        OnnxRuntime(zoo_model("craft_opset10")).run(x)

    def join_asymmetric(deep, skip):
        for axis in (2, 3):
            length = deep.shape[axis]
            at = torch.arange(skip.shape[axis]) * length / skip.shape[axis]
            below, above = (deep.index_select(axis, (at.long() + step).clamp(max=length - 1)) for step in (0, 1))
            deep = torch.lerp(below, above, at.frac().reshape([-1] + [1] * (3 - axis)))
        return torch.cat([deep, skip], 1)

    network = zoo.load("craft_opset10")
    with pytest.MonkeyPatch.context() as patch, torch.no_grad():
        patch.setattr(zoo, "join", join_asymmetric)
        scores, features = network(torch.from_numpy(x))
    got = anysize.load(zoo_model("craft_opset10")).run(x)
    assert_matches(got, {"scores": scores.numpy(), "features": features.numpy()})


def test_a_profile_on_the_fixed_mobilenet_says_that_the_file_is_fixed():
    with pytest.raises(anysize.Error, match="fix"):
        profile = {"input": ((1, 3, 224, 224), (1, 3, 224, 224), (1, 3, 512, 512))}
        anysize.load(zoo_model("mobilenet_v2", fixed=True), profiles=profile)
