"""`anysize run`, and the array files that it reads and writes."""

import io
import resource
import zipfile

import ml_dtypes
import numpy as np
import pytest

from tests.support.command import anysize_command
from tests.support.matching import OnnxRuntime, assert_matches
from tests.support.models import identity, make_model, node, pyramid, random, save, small_net, two_inputs

X = random(2, 3, 5, 7)


@pytest.fixture
def run(tmp_path):
    def in_folder(model, *arguments, output="out", **options):
        save(model, tmp_path / "model.onnx")
        return anysize_command("run", "model.onnx", *arguments, "-o", output, cwd=tmp_path, **options)

    return in_folder


def arrays(path):
    with np.load(path) as archive:
        return dict(archive)


def results(folder):
    return {path.name: arrays(path) for path in sorted(folder.iterdir())}


def written(write, *arguments, **options):
    stream = io.BytesIO()
    write(stream, *arguments, **options)
    return stream.getvalue()


def test_each_input_gets_a_file_of_all_outputs(run, tmp_path):
    inputs = {"small": random(1, 3, 9, 14), "große Eingabe.v2": random(2, 3, 65, 33)}
    for stem, x in inputs.items():
        np.save(tmp_path / f"{stem}.npy", x)
    done = run(small_net(), *(f"{stem}.npy" for stem in inputs), "--threads", 2, output="new/out")
    for stem, x in inputs.items():
        assert_matches(arrays(tmp_path / f"new/out/{stem}.npz"), OnnxRuntime(small_net()).run(x))
    assert "features: float32 2x8x33x17" in done.stdout and done.stderr == ""


@pytest.mark.parametrize(
    "content",
    [
        written(np.save, np.asfortranarray(X)),
        written(np.save, X.astype(">f4")),
        written(np.save, np.asfortranarray(X.astype(">f4"))),
        written(np.lib.format.write_array, X, version=(2, 0)),
        written(np.lib.format.write_array, X, version=(3, 0)),
        written(np.savez, x=X),
        written(np.savez, X),
        written(np.savez_compressed, x=np.asfortranarray(X)),
    ],
    ids=["fortran", "big-endian", "both", "version 2", "version 3", "npz", "unnamed npz", "compressed"],
)
def test_every_form_that_numpy_writes_is_read(content, run, tmp_path):
    (tmp_path / "x.data").write_bytes(content)
    run(identity(), "x.data")
    np.testing.assert_array_equal(arrays(tmp_path / "out/x.npz")["y"], X, strict=True)


@pytest.mark.parametrize("dtype", ["f2", "f8", "?", "i1", "i2", "i4", "i8", "u1", "u2", "u4", "u8"])
@pytest.mark.parametrize("shape", [(), (5,), (0, 3)])
def test_every_type_and_rank_comes_back(dtype, shape, run, tmp_path):
    x = np.asarray(abs(random(*shape)) * 20).astype(dtype)
    np.save(tmp_path / "x.npy", x)
    run(identity(dtype, len(shape)), "x.npy")
    np.testing.assert_array_equal(arrays(tmp_path / "out/x.npz")["y"], x, strict=True)


def test_bfloat16_is_read_and_is_written_as_float32(run, tmp_path):
    x = X.astype(ml_dtypes.bfloat16)
    np.save(tmp_path / "x.npy", x)
    run(identity(x.dtype), "x.npy")
    np.testing.assert_array_equal(arrays(tmp_path / "out/x.npz")["y"], x.astype(np.float32), strict=True)


def test_outputs_keep_their_names(run, tmp_path):
    names = ["/head/Conv_output_0", "scale_0.tmp:1", "输出", "y.npy"]
    np.save(tmp_path / "x.npy", X)
    run(make_model([node("Neg", ["x"], [name]) for name in names], {"x": X}, names), "x.npy")
    assert_matches(arrays(tmp_path / "out/x.npz"), dict.fromkeys(names, -X))


@pytest.mark.parametrize(
    "arguments",
    [
        ["both.npz"],
        ["--input", "gain=a=b.npy", "both.npy"],
        ["--input", "image=both.npy", "--input", "gain=a=b.npy"],
        ["--input", "image=both.npz", "--input", "gain=both.npz"],
    ],
)
def test_several_inputs_come_from_an_npz_or_from_flags(arguments, run, tmp_path):
    gain = random(7)
    np.savez(tmp_path / "both.npz", gain=gain, image=X)
    np.save(tmp_path / "both.npy", X)
    np.save(tmp_path / "a=b.npy", gain)
    run(two_inputs(), *arguments)
    assert_matches(arrays(tmp_path / "out/both.npz"), {"product": X * gain})


@pytest.mark.parametrize(
    ("arguments", "code", "part"),
    [
        (["x.npy"], 1, "--input NAME=FILE"),
        (["--input", "image=x.npy"], 1, "'gain'"),
        (["--input", "picture=x.npy"], 1, "no input 'picture'; it has 'image', 'gain'"),
        (["--input", "gain=absent.npy", "x.npy"], 1, "absent.npy: No such file"),
        (["--input", "x.npy"], 2, "NAME=FILE"),
        (["--input", "image=x.npy", "--input", "image=x.npy"], 2, "twice"),
        ([], 2, "nothing to run on"),
    ],
)
def test_inputs_that_do_not_add_up_are_refused(arguments, code, part, run, tmp_path):
    np.save(tmp_path / "x.npy", X)
    assert part in run(two_inputs(), *arguments, expect=code).stderr
    assert not (tmp_path / "out").exists()


def test_inputs_with_one_stem_never_overwrite_each_other(run, tmp_path):
    for value, file in enumerate(["a/x.npy", "b/x.npy", "c/x-2.NPY", "c/notes.txt"]):
        (tmp_path / file).parent.mkdir(exist_ok=True)
        (tmp_path / file).write_bytes(written(np.save, np.float32(value)))
    run(identity(rank=0), "a/x.npy", "b", "c/")
    assert results(tmp_path / "out") == {"x.npz": {"y": 0}, "x-3.npz": {"y": 1}, "x-2.npz": {"y": 2}}


def test_a_result_never_overwrites_an_input(run, tmp_path):
    np.savez(tmp_path / "x.npz", x=np.float32(3))
    run(identity(rank=0), "x.npz", output=tmp_path)
    assert (arrays(tmp_path / "x.npz"), arrays(tmp_path / "x-2.npz")) == ({"x": 3}, {"y": 3})


def flipped(content, at):
    return content[:at] + bytes([content[at] ^ 1]) + content[at + 1 :]


def zip_of_text():
    stream = io.BytesIO()
    with zipfile.ZipFile(stream, "w") as archive:
        archive.writestr("notes.txt", "not an array at all")
    return stream.getvalue()


GOOD = random(1, 3, 8, 8)
BAD_FILES = {
    "empty": (b"", "empty"),
    "text": (b"1, 2, 3", "not a .npy or .npz"),
    "short header": (written(np.save, GOOD)[:40], "cut short"),
    "short data": (written(np.save, GOOD)[:-4], "cut short"),
    "huge shape": (
        written(np.save, GOOD).replace(b"8, 8), }" + b" " * 24, b"9999999999999, 9999999999999), }"),
        "short",
    ),
    "negative shape": (written(np.save, GOOD).replace(b" 8, 8", b"-8, 8"), "damaged"),
    "complex": (written(np.save, GOOD.astype(np.complex64)), "<c8"),
    "pickle": (written(np.save, np.array([{}])), "|O"),
    "records": (written(np.save, np.zeros(2, [("a", "f4")])), "records"),
    "short npz": (written(np.savez, GOOD)[:-30], "damaged or cut short"),
    "checksum": (flipped(written(np.savez, GOOD), 500), "CRC"),
    "other zip": (zip_of_text(), "notes.txt"),
    "float64": (written(np.save, GOOD.astype(np.float64)), "float32"),
    "size": (written(np.save, random(1, 3, 30, 8)), "28 and 32"),
}


@pytest.mark.parametrize("kind", BAD_FILES)
def test_a_bad_input_is_reported_and_the_rest_go_on(kind, run, tmp_path):
    content, part = BAD_FILES[kind]
    (tmp_path / "bad.npy").write_bytes(content)
    np.save(tmp_path / "good.npy", GOOD)
    message = run(pyramid(), "bad.npy", "good.npy", expect=1).stderr
    assert "bad.npy: " in message and part in message and "1 of 2 inputs failed" in message
    assert list(results(tmp_path / "out")) == ["good.npz"]


def test_a_failed_write_leaves_the_earlier_file_whole(run, tmp_path):
    np.save(tmp_path / "x.npy", X)
    run(identity(), "x.npy")
    np.save(tmp_path / "x.npy", random(1, 3, 100, 100))
    done = run(
        identity(), "x.npy", expect=1, preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (9999, 9999))
    )
    assert "cannot write 'out/x.npz'" in done.stderr
    np.testing.assert_equal(results(tmp_path / "out"), {"x.npz": {"y": X}})
