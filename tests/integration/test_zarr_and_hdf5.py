"""Tiled runs from and to Zarr and HDF5 arrays."""

import h5py
import numpy as np
import pytest
import zarr

import anysize
from tests.support.models import identity, random
from tests.support.tiled import MASK_SHAPE, SHAPE, assert_is_the_whole_run, tiled_engine


@pytest.fixture
def copier():
    return anysize.load(identity(rank=2).SerializeToString(), tiled=True)


def test_a_zarr_picture_gives_a_zarr_mask(tmp_path):
    picture = np.random.default_rng(0).integers(0, 256, (*SHAPE[2:], 3), np.uint8)
    zarr.create_array(tmp_path / "slide.zarr", data=picture, chunks=(128, 128, 3))
    slide = zarr.open_array(tmp_path / "slide.zarr", mode="r")
    mask = zarr.create_array(tmp_path / "mask.zarr", shape=MASK_SHAPE, chunks=(1, 1, 100, 200), dtype="f4")
    assert tiled_engine(mean=0.5).run(slide, out={"mask": mask})["mask"] is mask
    assert_is_the_whole_run(zarr.open_array(tmp_path / "mask.zarr")[...], picture, mean=0.5)


def test_one_hdf5_file_holds_the_input_and_the_output(tmp_path):
    with h5py.File(tmp_path / "scene.h5", "w") as file:
        image = file.create_dataset("image", data=random(*SHAPE), dtype=">f4", chunks=(1, 1, 64, 64))
        mask = file.create_dataset("mask", MASK_SHAPE, ">f4")
        assert tiled_engine().run(image, out={"mask": mask})["mask"] is mask
        assert_is_the_whole_run(mask[...], random(*SHAPE))


def test_a_zarr_array_that_is_opened_twice_is_one_array(copier, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    written = zarr.open_group("scene.zarr", mode="w").create_array("x", data=random(4, 4))
    read = zarr.open_array(tmp_path / "scene.zarr/x", mode="r")
    with pytest.raises(anysize.Error, match="overlaps"):
        copier.run(read, out={"y": written})
    with pytest.raises(ValueError, match=r"out\['y'\] is read-only"):
        copier.run(random(4, 4), out={"y": read})

    source, target = zarr.array(random(4, 4)), zarr.zeros((4, 4), dtype="f4")
    assert np.array_equal(copier.run(source, out={"y": target})["y"], random(4, 4))


def test_an_hdf5_dataset_that_is_opened_twice_is_one_array(copier, tmp_path):
    with h5py.File(tmp_path / "scene.h5", "w") as file, h5py.File(tmp_path / "scene.h5", "r+") as again:
        file["x"] = random(4, 4)
        with pytest.raises(anysize.Error, match="overlaps"):
            copier.run(file["x"], out={"y": again["x"]})
