"""Pictures of bytes are fitted on the card, to the very bits that the host gives."""

import random

import numpy as np
import pytest

import anysize
from tests.cuda.driver import Lent, counts, download, is_emulated, new_stream
from tests.support.models import make_model, node

FITS = ["none", "letterbox:24", "stretch:9x50", "stretch:40x7", "shortest:20,crop:17", "scale:0.6,pad,multiple:8"]
FITS += ["crop:12x60,scale:1.5,letterbox:30x31,fill:7"]
FILTERS = ["pillow", "pillow:nearest", "pillow:bicubic", "pillow:lanczos", "opencv", "opencv:bicubic", "opencv:area"]


def echo(shape=("N", 3, "H", "W"), dtype=np.float32, **options):
    model = make_model([node("Identity", "x", "y")], {"x": (dtype, list(shape))}, ["y"])
    return anysize.load(model.SerializeToString(), "cuda", **options)


def noise(*shape, dtype=np.uint8):
    return np.random.default_rng(shape).integers(0, 256, shape, dtype)


@pytest.mark.parametrize("seed", range(56))
def test_the_card_gives_the_hosts_bits(seed):
    draw = random.Random(seed)
    channels, dtype = draw.choice([1, 3, 3, 4, 6]), draw.choice([np.float32, np.float32, np.float16, np.uint8])
    options = {"fit": FITS[seed % len(FITS)], "resample": FILTERS[seed // 8]}
    if dtype != np.uint8:
        options |= {"mean": [0.1 * (1 + i) for i in range(channels)], "std": [0.3]}
    if channels in (3, 4):
        options["bgr"] = draw.random() < 0.5
    engine = echo(draw.choice([("N", channels, "H", "W"), ("N", "H", "W", channels)]), dtype, **options)
    for _ in range(2):
        given = channels if channels == 6 else draw.choice([1, 3, 4])
        pictures = noise(draw.randint(1, 2), draw.randint(7, 45), draw.randint(7, 45), given)
        before = counts("convert_bytes") if is_emulated() else None
        np.testing.assert_array_equal(engine.run(pictures)["y"], engine.fit(pictures), strict=True)
        assert before is None or counts("convert_bytes") > before


def test_deeper_pictures_are_fitted_on_the_host():
    engine, picture = echo(fit="letterbox:16"), noise(9, 20, 3, dtype=np.uint16)
    np.testing.assert_array_equal(engine.run(picture)["y"], engine.fit(picture), strict=True)


def test_a_picture_on_the_card_stays_there():
    engine, picture, stream = echo(fit="letterbox:16"), noise(30, 50, 3), new_stream()
    np.testing.assert_array_equal(engine.run(Lent(picture, offset=1))["y"], engine.fit(picture), strict=True)

    out, calls = Lent(np.zeros((1, 3, 16, 16), np.float32)), ["cuMemcpyDtoHAsync_v2", "cuStreamSynchronize"]
    engine.run(Lent(picture[::-1]), out={"y": out}, stream=stream)
    before = counts(*calls) if is_emulated() else None
    engine.run(Lent(picture), out={"y": out}, stream=stream)
    assert before is None or list(counts(*calls) - before) == [0, 0]
    np.testing.assert_array_equal(download(out, stream), engine.fit(picture))


def test_an_empty_batch_gives_empty_outputs():
    assert echo(fit="letterbox:16").run(noise(0, 5, 5, 3))["y"].shape == (0, 3, 16, 16)
