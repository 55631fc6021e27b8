"""Engine files keep the model and its options. A profile is a promise that is checked."""

import numpy as np
import pytest

import anysize
from tests.support.matching import OnnxRuntime, assert_matches
from tests.support.models import make_model, node, random, small_net

SMALL_NET = small_net().SerializeToString()
SMALL = {"input": ((1, 3, 8, 8), (1, 3, 16, 16), (2, 3, 32, 32))}
WIDE = {"input": ((1, 3, 8, 100), (1, 3, 8, 150), (1, 3, 8, 200))}


def saved(path, model=SMALL_NET, **options):
    anysize.load(model, **options).save(path)
    return path


def test_a_saved_engine_gives_the_same_answers_whatever_its_name(tmp_path):
    engine, path = anysize.load(SMALL_NET), saved(tmp_path / "engine.onnx")
    for loaded in (anysize.load(path), anysize.load(path.read_bytes())):
        assert (loaded.inputs, loaded.outputs) == (engine.inputs, engine.outputs)
        for x in (random(1, 3, 40, 21), random(2, 3, 5, 5)):
            np.testing.assert_equal(loaded.run(x), engine.run(x))


def test_an_engine_can_be_saved_over_its_own_file(tmp_path):
    path = saved(tmp_path / "model.engine")
    content, engine = path.read_bytes(), anysize.load(path)
    engine.save(path)
    assert path.read_bytes() == content
    assert list(tmp_path.iterdir()) == [path]
    x = random(1, 3, 9, 9)
    assert_matches(engine.run(x), OnnxRuntime(SMALL_NET).run(x))


@pytest.mark.parametrize("change", ["replaced", "removed"])
def test_saving_does_not_depend_on_the_file_that_was_loaded(change, tmp_path):
    source = tmp_path / "model.onnx"
    source.write_bytes(SMALL_NET)
    engine = anysize.load(source)
    source.unlink()
    if change == "replaced":
        source.write_bytes(SMALL_NET.replace(b"Relu", b"Tanh"))
    engine.save(tmp_path / "model.engine")
    x = random(1, 3, 9, 9)
    np.testing.assert_equal(anysize.load(tmp_path / "model.engine").run(x), engine.run(x))


def test_saving_where_it_cannot_names_the_path(tmp_path):
    with pytest.raises(anysize.Error, match="absent/model.engine"):
        saved(tmp_path / "absent/model.engine")
    assert list(tmp_path.iterdir()) == []


def test_a_damaged_engine_file_is_refused(tmp_path):
    content = bytearray(saved(tmp_path / "model.engine").read_bytes())
    with pytest.raises(anysize.ModelError):
        anysize.load(content[:-10])
    content[len(content) // 2] ^= 1
    with pytest.raises(anysize.ModelError, match="damaged|checksum"):
        anysize.load(content)


def test_match_is_kept_in_the_file_and_can_be_overridden(tmp_path):
    """10 times 0.7 is 7 in float32, and just under it once the float32 scale is widened to double."""
    scales = {"scales": np.array([0.7], np.float32)}
    model = make_model([node("Resize", ["x", "", "scales"], "y")], {"x": ["L"]}, ["y"], scales).SerializeToString()
    path = saved(tmp_path / "model.engine", model, match="onnx")
    assert anysize.load(model).output_shapes((10,)) == {"y": (7,)}
    assert anysize.load(path).output_shapes((10,)) == {"y": (6,)}
    assert anysize.load(path, match="onnxruntime").output_shapes((10,)) == {"y": (7,)}


@pytest.fixture(params=["loaded", "saved"])
def profiled(request, tmp_path):
    if request.param == "loaded":
        return anysize.load(SMALL_NET, profiles=[SMALL, WIDE])
    return anysize.load(saved(tmp_path / "model.engine", profiles=[SMALL, WIDE]))


def test_a_run_may_fit_any_one_profile(profiled):
    oracle = OnnxRuntime(SMALL_NET)
    for shape in [*SMALL["input"], *WIDE["input"], (2, 3, 9, 31)]:
        assert_matches(profiled.run(random(*shape)), oracle.run(random(*shape)))


@pytest.mark.parametrize("shape", [(1, 3, 7, 8), (1, 3, 33, 8), (3, 3, 8, 8), (1, 3, 8, 50), (1, 3, 16, 150)])
def test_a_run_that_fits_no_profile_is_refused(profiled, shape):
    with pytest.raises(anysize.ShapeError, match="profile") as caught:
        profiled.run(random(*shape))
    assert "x".join(map(str, shape)) in str(caught.value)


def test_an_empty_list_lifts_the_profiles_of_a_file(tmp_path):
    engine = anysize.load(saved(tmp_path / "model.engine", profiles=SMALL), profiles=[])
    assert engine.output_shapes((1, 3, 100, 100))["features"] == (1, 8, 50, 50)


def test_memory_follows_the_run_and_not_the_profiles_maximum():
    engine = anysize.load(SMALL_NET, profiles={"input": ((1, 3, 64, 64), (1, 3, 512, 512), (1, 3, 2048, 2048))})
    assert engine.memory_needed((1, 3, 128, 128)) == anysize.load(SMALL_NET).memory_needed((1, 3, 128, 128))


def test_a_profile_on_a_fixed_size_input_says_that_the_file_is_fixed():
    with pytest.raises(anysize.Error, match="fix"):
        anysize.load(small_net((1, 3, 16, 16)).SerializeToString(), profiles=SMALL)


@pytest.mark.parametrize(
    ("profile", "part"),
    [
        ({"image": SMALL["input"]}, "'image'"),
        ({"input": SMALL["input"][::-1]}, "min"),
        ({"input": ((3, 8, 8),) * 3}, "'input'"),
    ],
    ids=["name", "order", "rank"],
)
def test_a_profile_that_makes_no_sense_is_refused(profile, part):
    with pytest.raises(anysize.Error, match=part):
        anysize.load(SMALL_NET, profiles=[profile])
