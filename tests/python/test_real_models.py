"""Trained models that other people exported, on real pictures, against ONNX Runtime."""

import numpy as np
import pytest

import anysize
from tests.support.data import PHOTOS, data_path, photo, real_model
from tests.support.matching import OnnxRuntime, assert_matches, mismatch

# Each model's usual picture, and the range of values that it was trained on.
UNIT, SIGNED, BYTES = (0, 1), (-1, 1), (0, 255)
MODELS = {
    "deeplabv3_mnv2_257x257": ("chelsea", SIGNED),
    "espcn_x3_224x224": ("camera", UNIT),
    "fastestdet_352x352": ("coffee", UNIT),
    "minifas_dynquant_128x128": ("astronaut", UNIT),
    "mnist_cntk_28x28": ("text", BYTES),
    "nanodet_m_320x320": ("coffee", SIGNED),
    "ppocrv2_rec_en_dynamic": ("text", SIGNED),
    "ppocrv4_det_dynamic": ("page", SIGNED),
    "retinaface_ortopt_640x640": ("astronaut", (-117, 138)),
    "selfie_seg_144x256": ("astronaut", UNIT),
    "shufflenetv2_int8_224x224": ("chelsea", (-2, 2)),
    "ultraface_rfb_240x320": ("astronaut", SIGNED),
    "xfeat_224x320": ("camera", UNIT),
    "xfeat_256x256": ("coffee", UNIT),
    "yunet_n_320x320": ("astronaut", BYTES),
    "yunet_n_dynamic": ("astronaut", BYTES),
}
DETR = "deimv2_atto_320x320"
FREE_SIZED = ["ppocrv4_det_dynamic", "yunet_n_dynamic"]


def in_range(pixels, name):
    low, high = MODELS[name][1]
    return pixels * np.float32(high - low) + np.float32(low)


def picture_for(name, oracle):
    """In the layout and size that the file declares, as ONNX Runtime reads it."""
    (declared,) = oracle.session.get_inputs()
    _, *lengths = (length if isinstance(length, int) else 320 for length in declared.shape)
    if lengths[-1] == 3:
        return in_range(photo(MODELS[name][0], lengths[:2]), name).transpose(0, 2, 3, 1).copy()
    return in_range(photo(MODELS[name][0], lengths[1:]), name)[:, : lengths[0]]


def test_no_model_is_left_out():
    assert {path.stem for path in data_path("models/real").glob("*.onnx")} <= {*MODELS, DETR}


@pytest.mark.parametrize("name", MODELS)
def test_a_model_matches_on_a_real_picture(name):
    oracle = OnnxRuntime(real_model(name))
    x = picture_for(name, oracle)
    assert_matches(anysize.load(real_model(name), threads=2).run(x), oracle.run(x))


def assert_same_detections(got, want):
    assert_matches(got["scores"], want["scores"])
    # Detections of nearly equal score may change places, so each is paired with the nearest of its class.
    distances = np.abs(want["boxes"][0, :, None] - got["boxes"][0]).sum(-1)
    order = np.where(want["labels"][0, :, None] == got["labels"][0], distances, np.inf).argmin(1)
    assert sorted(order) == list(range(len(order)))
    assert_matches({name: array[:, order] for name, array in got.items()}, want)


def test_a_detector_with_top_k_finds_the_same_set():
    inputs = {"images": photo("coffee", (320, 320)), "orig_target_sizes": np.array([[600, 400]])}
    assert_same_detections(anysize.load(real_model(DETR)).run(inputs), OnnxRuntime(real_model(DETR)).run(inputs))


@pytest.mark.parametrize("name", FREE_SIZED)
def test_one_engine_matches_on_every_photo(name):
    engine, oracle = anysize.load(real_model(name), threads=2), OnnxRuntime(real_model(name))
    pictures = {each: in_range(photo(each, multiple=32), name) for each in PHOTOS}
    pictures["batch of two"] = in_range(
        np.concatenate([photo(each, (96, 160)) for each in ("page", "astronaut")]), name
    )
    faults = []
    for label, x in pictures.items():
        got = engine.run(x)
        faults += [(label, key, why) for key, want in oracle.run(x).items() if (why := mismatch(got[key], want))]
    assert faults == []


@pytest.mark.parametrize("name", FREE_SIZED)
def test_a_size_that_cannot_work_is_refused_with_the_nearest_that_onnxruntime_takes(name):
    engine, oracle = anysize.load(real_model(name)), OnnxRuntime(real_model(name))

    def oracle_takes(height):
        try:
            return bool(oracle.run(np.zeros((1, 3, height, 64), np.float32)))
        except Exception:
            return False

    assert not oracle_takes(80)
    below = next(filter(oracle_takes, range(80, 0, -1)))
    above = next(filter(oracle_takes, range(80, 160)))
    with pytest.raises(anysize.ShapeError) as caught:
        engine.run(np.zeros((1, 3, 80, 64), np.float32))
    parts = [f"input '{engine.inputs[0].name}' is 1x3x80x64", "Add ", "it needs", f"that work: {below} and {above}"]
    assert all(part in str(caught.value) for part in parts), str(caught.value)
