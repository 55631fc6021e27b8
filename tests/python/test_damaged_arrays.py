"""Damaged .npy and .npz files, as `anysize run` meets them."""

import io
import os
import struct
import zipfile

import numpy as np
import pytest

from tests.support.command import anysize_command
from tests.support.models import identity, make_model, node, random, save

X = random(2, 3)


def written(save_array, array=X):
    save_array(stream := io.BytesIO(), array)
    return stream.getvalue()


def with_shape(text):
    header = f"{{'descr': '<f4', 'fortran_order': True, 'shape': {text}}}\n".encode()
    return b"\x93NUMPY\x01\x00" + struct.pack("<H", len(header)) + header


def claiming_4_gb():
    with zipfile.ZipFile(stream := io.BytesIO(), "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("x.npy", with_shape("(1000000000, 1)"))
        archive.filelist[0].file_size += 4 * 10**9
    return stream.getvalue()


def from_torch():
    with zipfile.ZipFile(stream := io.BytesIO(), "w") as archive:
        archive.writestr("x/data.pkl", b"")
    return stream.getvalue()


def run(folder, model, *files, expect=1):
    save(model, folder / "model.onnx")
    return anysize_command("run", "model.onnx", *files, "-o", "out", cwd=folder, expect=expect).stderr


@pytest.mark.parametrize(
    ("content", "words"),
    [
        (with_shape("(1, 3)") + X.tobytes(), "12 bytes, and 24 follow"),
        (with_shape(str((1,) * 65)) + bytes(4), "more than 64 axes"),
        (with_shape(str((0, 2**62, 2**62))), "overflows"),
        (claiming_4_gb(), "cannot hold"),
        (from_torch(), "torch.save"),
        (b"version https://git-lfs.github.com/spec/v1\n", "Git LFS pointer"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_the_cause_is_named(content, words, tmp_path):
    (tmp_path / "x.npy").write_bytes(content)
    assert words in run(tmp_path, identity(rank=2), "x.npy")


def test_a_pipe_is_not_waited_for(tmp_path):
    os.mkfifo(tmp_path / "x.npy")
    assert "x.npy" in run(tmp_path, identity(rank=2), "x.npy")


def test_any_byte_but_zero_is_true(tmp_path):
    np.save(tmp_path / "x.npy", np.uint8([0, 1, 2, 255]).view(bool))
    run(tmp_path, make_model([node("Identity", "x", "y")], {"x": (bool, [4])}, ["y"]), "x.npy", expect=0)
    assert np.load(tmp_path / "out/x.npz")["y"].view(np.uint8).tolist() == [0, 1, 1, 1]


@pytest.mark.parametrize("save_array", [np.save, np.savez, np.savez_compressed])
def test_no_truncation_or_changed_byte_crashes_or_changes_a_checked_array(save_array, tmp_path):
    content, names = written(save_array), []
    for place in range(len(content)):
        flipped = content[:place] + bytes([content[place] ^ 1 << place % 8]) + content[place + 1 :]
        for name, damaged in {f"cut{place}": content[:place], f"flip{place}": flipped}.items():
            (tmp_path / name).write_bytes(damaged)
            names.append(name)
    assert "internal error" not in run(tmp_path, identity(rank=2), *names)
    results = list((tmp_path / "out").iterdir())
    assert results and all(file.name.startswith("flip") for file in results)
    assert save_array is np.save or all(np.array_equal(np.load(file)["y"], X) for file in results)
