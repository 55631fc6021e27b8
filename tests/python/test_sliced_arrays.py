"""What a tiled run in Python reads and writes a piece at a time: memory maps, and anything else with slicing."""

import mmap
import os
import pickle
import signal
import threading
import time
import tracemalloc

import ml_dtypes
import numpy as np
import pytest

import anysize
from tests.support.command import run_python
from tests.support.models import identity, make_model, node, random, small_net
from tests.support.tiled import LIMIT, MASK_SHAPE, SHAPE, Store, assert_is_the_whole_run, segmenter, tiled_engine

IMAGE = random(*SHAPE)


@pytest.fixture(scope="module")
def engine():
    return tiled_engine()


def empty_mask(dtype=np.float32):
    return np.full(MASK_SHAPE, np.nan, dtype)


def test_stores_are_read_and_written_in_pieces_and_come_back_as_themselves(engine):
    image, mask, shares = Store(IMAGE), Store(empty_mask()), []
    assert engine.run(image, out={"mask": mask}, progress=shares.append) == {"mask": mask}
    assert_is_the_whole_run(mask.array, IMAGE)
    assert max(piece.size for _, piece in image.pieces) < IMAGE.size / 2
    assert len(shares) > 2 and shares == sorted(shares) and shares[0] >= 0 and shares[-1] == 1
    # The store kept its pieces, and they are still good.
    assert sum(piece.size for _, piece in mask.pieces) == mask.array.size
    assert all(np.array_equal(piece, mask.array[box]) for box, piece in mask.pieces)


def test_stores_serve_a_size_that_fits_and_any_type_or_rank():
    for dtype in [np.uint8, np.bool_, np.float16, ml_dtypes.bfloat16, np.int64]:
        for shape in [(), (0, 3), (5, 7)]:
            model = identity(dtype, len(shape)).SerializeToString()
            given, got = np.array(np.abs(random(*shape)) * 9).astype(dtype), np.zeros(shape, dtype)
            anysize.load(model, tiled=True).run(Store(given), out={"y": Store(got)})
            assert got.tobytes() == given.tobytes()
            if given.size:
                mapped = np.ndarray(shape, dtype, mmap.mmap(-1, given.nbytes))
                anysize.load(model, tiled=True).run(given, out={"y": mapped})
                assert mapped.tobytes() == given.tobytes()


def test_stores_mix_with_arrays_and_with_outputs_that_are_returned():
    model = small_net().SerializeToString()
    want = anysize.load(model).run(IMAGE)
    features = Store(np.empty_like(want["features"]))
    got = anysize.load(model, tiled=True, memory_limit=1 << 20).run(IMAGE, out={"features": features})
    assert list(got) == ["features", "scores"] and got["features"] is features
    np.testing.assert_allclose(features.array, want["features"], atol=1e-4)
    np.testing.assert_allclose(got["scores"], want["scores"], atol=1e-4)


@pytest.mark.parametrize("dtype", ["u1", ">u2"])
@pytest.mark.parametrize("fit", ["none", "scale:1.3,multiple:32"])
def test_a_picture_is_fitted_in_pieces(dtype, fit):
    options = {"fit": fit, "mean": 0.5, "std": 0.25, "resample": "pillow:bicubic"}
    picture = np.random.default_rng(0).integers(0, np.iinfo(dtype).max, (301, 403, 3)).astype(dtype)
    assert_is_the_whole_run(tiled_engine(**options).run(Store(picture))["mask"], picture, **options)


@pytest.mark.parametrize(
    "disguise",
    [np.asfortranarray, lambda array: array.astype(">f4"), lambda array: array[..., ::-1, :].copy()[..., ::-1, :]],
    ids=["strided", "big-endian", "reversed"],
)
def test_a_numpy_array_that_is_not_dense_is_never_converted_whole(engine, disguise):
    image, mask = disguise(IMAGE), disguise(empty_mask())
    tracemalloc.start()
    try:
        assert engine.run(image, out={"mask": mask})["mask"] is mask
        assert tracemalloc.get_traced_memory()[1] < IMAGE.nbytes / 2
    finally:
        tracemalloc.stop()
    assert_is_the_whole_run(mask, IMAGE)


def test_memory_maps_do_not_become_resident(tmp_path):
    program = """
import anysize, numpy as np, re
from tests.support.models import make_model, node

def peak():
    return int(re.search(r"VmHWM:\\s*(\\d+)", open("/proc/self/status").read())[1]) << 10

shape = (1, 3, 1000, 8000)
with open("x", "wb") as file:
    for row in range(3000):
        file.write(np.full(8000, row, np.float32))
model = make_model([node("MaxPool", "x", "y", kernel_shape=[3, 3], pads=[1] * 4)], {"x": [1, 3, "H", "W"]}, ["y"])
engine = anysize.load(model.SerializeToString(), threads=2, tiled=True, memory_limit=32 << 20)
x, y = np.memmap("x", np.float32, "r", shape=shape), np.memmap("y", np.float32, "w+", shape=shape)
before = peak()
assert engine.run(x, out={"y": y})["y"] is y
print(peak() - before)
"""
    assert int(run_python("-c", program, cwd=tmp_path).stdout) < 32 << 20
    rows = np.arange(3000).reshape(3, 1000, 1)
    assert (np.fromfile(tmp_path / "y", np.float32).reshape(3, 1000, 8000) == np.minimum(rows + 1, rows[:, -1:])).all()


def test_a_copy_on_write_map_keeps_what_was_written_to_it(engine, tmp_path):
    np.save(tmp_path / "image.npy", np.zeros(SHAPE, ">f4"))
    np.save(tmp_path / "mask.npy", empty_mask(">f4"))
    image, mask = (np.load(tmp_path / name, mmap_mode="c") for name in ["image.npy", "mask.npy"])
    image[...] = IMAGE
    engine.run(image, out={"mask": mask})
    assert np.array_equal(image, IMAGE)
    assert_is_the_whole_run(mask, IMAGE)


def test_an_output_that_overlaps_an_input_or_another_output_is_refused(tmp_path):
    model = make_model([node("Neg", "x", "y"), node("Abs", "x", "z")], {"x": ["H", "W"]}, ["y", "z"])
    engine = anysize.load(model.SerializeToString(), tiled=True)
    array = random(8, 6)
    array.tofile(tmp_path / "file")
    os.link(tmp_path / "file", tmp_path / "alias")

    def rows(name, first, mode="r+"):
        return np.memmap(tmp_path / name, np.float32, mode, offset=first * 24, shape=(4, 6))

    store = Store(array)
    for x, y in [(array, array), (array[:4], array[3:7]), (store, store), (rows("file", 0, "c"), rows("alias", 3))]:
        with pytest.raises(anysize.Error, match=r"out\['y'\] overlaps input 'x'"):
            engine.run(x, out={"y": y})
    with pytest.raises(anysize.Error, match=r"out\['z'\] overlaps out\['y'\]"):
        engine.run(random(8, 6), out={"y": store, "z": store})
    assert np.array_equal(array, random(8, 6)) and (tmp_path / "file").read_bytes() == array.tobytes()

    for x, y in [(array[:, ::2], array[:, 1::2]), (rows("file", 0), rows("alias", 4))]:
        engine.run(x, out={"y": y})
        assert np.array_equal(y, -x)


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (lambda piece: piece[0], r"float32 of shape \(3, \d+, \d+\)"),
        (lambda piece: piece[..., :1], r"float32 of shape \(1, 3, \d+, 1\)"),
        (np.float64, "float64 of shape"),
        (lambda piece: None, "a NoneType"),
    ],
)
def test_a_wrong_piece_is_named(engine, spoil, message):
    class Faulty(Store):
        def __getitem__(self, box):
            return spoil(self.array[box])

    with pytest.raises(anysize.ShapeError, match=rf"input 'image' gave {message}.* for \[0:1, 0:3, .*give float32 of"):
        engine.run(Faulty(IMAGE))


def test_a_store_that_cannot_serve_is_refused_before_anything_is_read(engine):
    image, frozen = Store(IMAGE), np.asfortranarray(empty_mask())
    frozen.flags.writeable = False
    for mask, error, message in [
        (Store(np.empty((1, 2, 301, 404), np.float32)), anysize.Error, "mask.*404"),
        (Store(empty_mask(np.float64)), anysize.Error, "mask.*float64"),
        (Store(empty_mask(np.complex64)), anysize.ShapeError, r"out\['mask'\] has type complex64"),
        (frozen, ValueError, "read-only"),
        ([], TypeError, "of type list"),
    ]:
        with pytest.raises(error, match=message):
            engine.run(image, out={"mask": mask})
    with pytest.raises(TypeError, match="progress must be a function"):
        engine.run(image, progress=True)
    assert image.pieces == []


def test_an_engine_that_is_not_tiled_points_to_the_option():
    with pytest.raises(TypeError, match="of type Store.*tiled=True"):
        anysize.load(segmenter()).run(Store(IMAGE))


@pytest.mark.parametrize("raised", [OSError("the disk is gone"), KeyboardInterrupt(), anysize.ShapeError("ours")])
@pytest.mark.parametrize("where", ["read", "write", "progress"])
def test_what_a_callback_raises_ends_the_run_and_arrives_as_itself(engine, where, raised):
    calls = []

    def call(kind):
        calls.append(kind)
        if kind == where and calls.count(kind) == 2:
            raise raised

    class Failing(Store):
        def __getitem__(self, box):
            call("read")
            return self.array[box]

        def __setitem__(self, box, piece):
            call("write")

    with pytest.raises(type(raised)) as caught:
        engine.run(Failing(IMAGE), out={"mask": Failing(empty_mask())}, progress=lambda _: call("progress"))
    assert caught.value is raised and calls[-1] == where and calls.count(where) == 2
    assert_is_the_whole_run(engine.run(IMAGE)["mask"], IMAGE)


def test_another_thread_runs_meanwhile_and_its_ctrl_c_ends_the_run(engine):
    # No Python code is called, so only the engine can let the timer run, and notice its signal.
    image, mask = np.zeros((1, 3, 8000, 8000), np.float32), np.empty((1, 2, 8000, 8000), np.float32)
    timer = threading.Timer(0.1, os.kill, [os.getpid(), signal.SIGINT])
    previous = signal.signal(signal.SIGINT, signal.default_int_handler)
    start = time.monotonic()
    try:
        with pytest.raises(KeyboardInterrupt):
            timer.start()
            engine.run(image, out={"mask": mask})
    finally:
        timer.join()
        signal.signal(signal.SIGINT, previous)
    assert time.monotonic() - start < 5 and not mask[..., -1, -1].any()
    assert_is_the_whole_run(engine.run(IMAGE)["mask"], IMAGE)


def test_an_engine_with_a_scratch_path_pickles_as_tiled(tmp_path):
    copy = pickle.loads(pickle.dumps(tiled_engine(scratch=tmp_path)))
    assert anysize.load(segmenter()).memory_needed(SHAPE) > 3 * LIMIT
    assert_is_the_whole_run(copy.run(Store(IMAGE))["mask"], IMAGE)
