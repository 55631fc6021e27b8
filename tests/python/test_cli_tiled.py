"""`anysize run --tiled` streams its files: the results that it gives without, in bounded memory, leaving nothing."""

import contextlib
import io
import os
import pty
import re
import resource
import shutil
import signal
import subprocess
import time

import numpy as np
import pytest
import tifffile
from PIL import Image

from tests.support.command import COMMAND, anysize_command, run_python
from tests.support.models import make_model, node, random, save, small_net, two_inputs
from tests.support.picture_files import adam7, by_pillow, png_file, tiff_file, turned
from tests.support.pictures import as_input, deep_noise, echo, encoded, noise, scene

# Too little for these pictures to be held, or to be run whole.
TILED = "--tiled --memory-limit 2M"
SCENE = scene(301, 403)
RGB = Image.fromarray(SCENE)
PLANES = {"photometric": "rgb", "planarconfig": "separate"}
BYTES = echo(("N", "H", "W", 3), np.uint8)


@pytest.fixture
def run(tmp_path):
    def in_folder(model, line, out="out", **options):
        save(model, tmp_path / "model.onnx")
        return anysize_command("run", "model.onnx", "-o", out, *line.split(), cwd=tmp_path, **options)

    return in_folder


def contents(folder):
    found = {}
    for path in sorted(folder.rglob("*.*")):
        name = str(path.relative_to(folder))
        if path.suffix == ".npz":
            with np.load(path) as arrays:
                found |= {f"{name}:{key}": array for key, array in arrays.items()}
        else:
            found[name] = tifffile.imread(path) if path.suffix == ".tif" else by_pillow(path.read_bytes(), "RGB")
    return found


@pytest.fixture
def compare(run, tmp_path):
    """Without --tiled and with it. Returns the results."""

    def both_ways(model, line, tiled=TILED, rounds=False):
        reports, results = [], []
        for flags in "", tiled:
            shutil.rmtree(tmp_path / "out", ignore_errors=True)
            reports.append(re.sub(r"\([\d.]+ ms\)", "", run(model, f"{line} {flags}").stdout))
            results.append(contents(tmp_path / "out"))
        want, got = results
        assert want and got.keys() == want.keys() and reports[0] == reports[1]
        for name, array in want.items():
            slack = 1e-4 * np.abs(array).max() if rounds else 0
            np.testing.assert_allclose(got[name], array, rtol=0, atol=slack, err_msg=name, strict=True)
        return got

    return both_ways


def saved(folder, files):
    folder.mkdir(exist_ok=True)
    for name, content in files.items():
        (folder / name).write_bytes(content)


def array_file(array, write=np.save):
    write(stream := io.BytesIO(), array)
    return stream.getvalue()


def test_every_kind_of_file(compare, tmp_path):
    deep = deep_noise(301, 403, 3)
    rows = [row.tobytes() for row in SCENE]
    files = {
        "strips.tif": tiff_file(SCENE, rowsperstrip=7, compression="lzw", predictor=True),
        "tiles.tif": tiff_file(deep, tile=(32, 48), bigtiff=True, byteorder=">", compression="zstd"),
        "planes.tif": tiff_file(np.moveaxis(deep, 2, 0), tile=(64, 64), **PLANES),
        "floats.tif": tiff_file(np.moveaxis(SCENE / 255, 2, 0), rowsperstrip=40, **PLANES),
        "jpeg tiles.tif": tiff_file(SCENE, compression="jpeg", tile=(64, 64)),
        "ycbcr.tif": encoded(RGB.convert("YCbCr"), "TIFF", compression="tiff_lzw"),
        "palette.tif": encoded(RGB.quantize(50), "TIFF"),
        "fax.tif": encoded(RGB.convert("1"), "TIFF", compression="group4"),
        "alpha.png": encoded(noise(301, 403, 4), "PNG"),
        "deep.png": encoded(deep[..., 0], "PNG"),
        "interlaced.png": png_file(403, 301, 8, 2, adam7(SCENE), interlaced=True),
        "turned late.png": png_file(403, 301, 8, 2, rows, after=[(b"eXIf", turned(6)[6:])]),
        "progressive.jpg": encoded(RGB, "JPEG", progressive=True),
        "long profile.jpg": encoded(RGB.convert("CMYK"), "JPEG", icc_profile=bytes(200_000)),
        "whole.webp": encoded(RGB, "WEBP", exif=turned(8)),
        "bitmap.bmp": encoded(RGB, "BMP"),
        "small.png": encoded(scene(1, 2), "PNG"),
        **{f"turn {turn}.jpg": encoded(RGB, "JPEG", exif=turned(turn)) for turn in range(1, 9)},
        "array.npy": array_file(as_input(SCENE)),
        "fortran.npy": array_file(np.asfortranarray(as_input(SCENE)).astype(">f4")),
        "archive.npz": array_file(np.asfortranarray(as_input(SCENE)), np.savez_compressed),
    }
    saved(tmp_path / "in", files)
    got = compare(echo(), "in")
    assert len(got) == len(files)
    for name in ["interlaced.png", "turned late.png", "ycbcr.tif", *(name for name in files if ".jpg" in name)]:
        np.testing.assert_allclose(got[f"{name[:-4]}.npz:y"], as_input(by_pillow(files[name], "RGB")), atol=1e-7)
    for name in "array", "fortran", "archive":
        np.testing.assert_array_equal(got[f"{name}.npz:y"], as_input(SCENE))


@pytest.mark.parametrize(
    "flags",
    [
        "--png --tiff",
        "--fit letterbox:448 --bgr --png-size picture --tiff-size unpadded",
        "--fit scale:1.3,crop:350 --png-size unpadded --tiff-as raw --tiff-size picture",
    ],
)
@pytest.mark.parametrize("channels_last", [False, True])
def test_fits_and_drawings(compare, tmp_path, flags, channels_last):
    nodes = [node("Concat", "x x", "six", axis=1), node("ReduceMax", "x", "one", axes=[1]), node("Neg", "x", "three")]
    outputs = ["six", "one", "three"]
    if channels_last:
        nodes += [node("Transpose", name, f"{name}_last", perm=[0, 2, 3, 1]) for name in outputs]
        outputs = [f"{name}_last" for name in outputs]
    saved(tmp_path, {"a.tif": tiff_file(SCENE, extratags=[(274, "H", 1, 7)])})
    assert len(compare(make_model(nodes, {"x": ["N", 3, "H", "W"]}, outputs), f"a.tif {flags}")) >= 9


def test_other_layouts_and_bands(compare, tmp_path):
    bands = deep_noise(301, 403, 5)
    saved(tmp_path, {"a.tif": tiff_file(bands, photometric="minisblack", planarconfig="contig")})
    saved(tmp_path, {"b.png": encoded(RGB, "PNG"), "c.npy": array_file(SCENE), "deep.tif": tiff_file(bands[..., :3])})
    compare(echo(("N", 5, "H", "W")), "a.tif --std 10000")
    compare(echo((3, "H", "W")), "deep.tif")
    compare(echo(("N", "H", "W", 3)), "b.png c.npy --fit scale:1.5")
    assert compare(BYTES, "b.png c.npy --fit scale:2")["b.npz:y"].shape == (1, 602, 806, 3)


def test_several_inputs_and_outputs_and_an_engine_files_own_fit(compare, tmp_path):
    saved(tmp_path, {"a.png": encoded(RGB, "PNG"), "b.jpg": encoded(RGB, "JPEG"), "gain.npy": array_file(random(1))})
    np.savez(tmp_path / "both.npz", image=as_input(SCENE), gain=random(403))
    compare(two_inputs(), "a.png b.jpg --input gain=gain.npy")
    compare(two_inputs(), "gain.npy gain.npy --input image=a.png --tiff")
    compare(two_inputs(), "both.npz")
    compare(small_net(), "a.png", rounds=True)
    pooled = node("MaxPool", "x", "coarse", kernel_shape=[8, 8], strides=[8, 8])
    nodes = [node("Neg", "x", "y"), pooled, node("NonZero", "coarse", "found")]
    compare(make_model(nodes, {"x": ["N", 3, "H", "W"]}, ["found", "y"]), "a.png --png")

    anysize_command("build", save(echo(), tmp_path / "echo.onnx"), "-o", tmp_path / "echo.engine", "--fit", "scale:2")
    done = anysize_command("run", "echo.engine", "a.png", "--no-npz", *TILED.split(), cwd=tmp_path)
    assert "y: float32 1x3x602x806" in done.stdout


def test_bad_files_get_the_same_errors_and_the_rest_go_on(run, tmp_path):
    whole = {
        "a.png": encoded(RGB, "PNG"),
        "b.jpg": encoded(RGB, "JPEG"),
        "c.jpg": encoded(RGB, "JPEG", progressive=True),
        "d.tif": tiff_file(SCENE, tile=(32, 32)),
        "e.webp": encoded(RGB, "WEBP"),
        "f.npy": array_file(as_input(SCENE)),
    }
    saved(tmp_path / "in", {name: content[: len(content) * 2 // 3] for name, content in whole.items()})
    archive = bytearray(array_file(as_input(SCENE), np.savez))
    archive[900_000] ^= 1
    saved(
        tmp_path / "in",
        {"g.npz": archive, "h.png": b"", "i.npy": array_file(as_input(SCENE)[0]), "z.png": whole["a.png"]},
    )
    errors = [run(echo(), f"in {flags}", out, expect=1).stderr for flags, out in [("", "whole"), (TILED, "out")]]
    assert errors[0] == errors[1] and errors[1].endswith("9 of 10 inputs failed\n")
    assert os.listdir(tmp_path / "out") == ["z.npz"]


def peak_memory(folder, line):
    """In MiB. A child starts with its parent's peak, so the parent must be small."""
    measure = "import os, sys; print(*os.wait4(os.posix_spawn(sys.argv[1], sys.argv[1:], os.environ), 0)[1:])"
    done = run_python("-S", "-c", measure, COMMAND, "run", "model.onnx", "-o", "out", *line.split(), cwd=folder)
    status, peak = re.search(r"^(\d+) resource.*ru_maxrss=(\d+)", done.stdout, re.MULTILINE).groups()
    assert status == "0", done.stderr
    return int(peak) / 1024


@pytest.fixture(scope="module")
def large():
    """34 MiB, which repeat so that they are quick to compress."""
    return np.tile(noise(30, 101, 3), (100, 40, 1))


LARGE_FILES = {
    "one strip.tif": lambda picture: tiff_file(picture, rowsperstrip=3000, compression="zstd"),
    "one plain strip a plane.tif": lambda picture: tiff_file(np.moveaxis(picture, 2, 0), rowsperstrip=3000, **PLANES),
    "tiles.tif": lambda picture: tiff_file(picture, tile=(256, 256)),
    "rows.png": lambda picture: encoded(picture, "PNG", compress_level=0),
    "progressive.jpg": lambda picture: encoded(picture, "JPEG", progressive=True, quality=10),
    "array.npy": lambda picture: array_file(picture[None]),
}


@pytest.mark.parametrize("name", LARGE_FILES)
def test_no_reader_or_writer_holds_the_picture(name, large, tmp_path):
    content = LARGE_FILES[name](large)
    saved(tmp_path, {"a": content, "small.png": encoded(scene(), "PNG")})
    save(BYTES, tmp_path / "model.onnx")
    flags = "--tiled --memory-limit 16M --threads 1"
    writers = {"tiles.tif": "--npy --tiff", "rows.png": "--npy --png", "array.npy": ""}.get(name, "--npy")
    assert peak_memory(tmp_path, f"a {flags} {writers}") < peak_memory(tmp_path, f"small.png {flags} {writers}") + 16
    got = np.load(tmp_path / "out/a.y.npy") if writers else np.load(tmp_path / "out/a.npz")["y"]
    assert np.array_equal(got[0], by_pillow(content, "RGB") if name.endswith("jpg") else large)
    if "--tiff" in writers:
        assert np.array_equal(tifffile.imread(tmp_path / "out/a.y.tif"), large)
    if "--png" in writers:
        assert np.array_equal(by_pillow((tmp_path / "out/a.y.png").read_bytes(), "RGB"), large)
    shutil.rmtree(tmp_path)


def test_strips_too_large_to_decode_at_once_in_each_compression(compare, tmp_path):
    picture = np.tile(noise(13, 1500) // 64, (100, 1))
    deep = picture.astype(np.uint16) * 300
    one_strip = {"rowsperstrip": len(picture)}
    files = {
        "lzw.tif": tiff_file(deep, compression="lzw", predictor=True, byteorder=">", **one_strip),
        "packbits.tif": tiff_file(deep, compression="packbits", **one_strip),
        "floats.tif": tiff_file(deep / np.float32(999), compression="zlib", predictor=True, rowsperstrip=1000),
        "planes.tif": tiff_file(
            np.stack([deep, deep // 2, ~deep])[:, :700], compression="zstd", rowsperstrip=600, **PLANES
        ),
        "jpeg.tif": tiff_file(np.tile(SCENE, (5, 3, 1)), compression="jpeg", rowsperstrip=1520),
        "fax.tif": encoded(np.tile(picture > 9, (2, 2)), "TIFF", compression="group4", strip_size=2**30),
    }
    saved(tmp_path / "in", files)
    compare(echo(), "in --fit stretch:200x200")


def test_what_cannot_be_decoded_within_the_limit_is_refused(run, tmp_path):
    blank = np.zeros((1600, 1600, 3), np.uint8)
    files = {
        "a.tif": tiff_file(blank, tile=(1600, 1600), compression="zstd"),
        "b.webp": encoded(blank, "WEBP", lossless=True, method=0),
        "c.png": png_file(2**20 + 1, 1, 1, 0, [bytes(2**17 + 1)]),
    }
    saved(tmp_path, files)
    tiles, webp, wide, _ = run(BYTES, f"a.tif b.webp c.png {TILED}", expect=1).stderr.splitlines()
    assert re.search(r"'a.tif' is a TIFF picture in blocks of 1600x1600, and decoding it needs 29.3 MiB", tiles)
    assert re.search(r"'b.webp' is a WebP picture of 1600x1600, .* needs 19.5 MiB, .* convert it to TIFF", webp)
    assert "over the limit of 1048576 pixels on a side" in wide


def test_the_room_on_disk_is_checked_before_any_work(run, tmp_path):
    """Both runs are of terabytes, so that only a refusal can end them in time."""
    saved(tmp_path, {"a.png": encoded(RGB, "PNG")})
    done = run(echo(), "a.png --tiled --fit stretch:1000000x1000000 --scratch .", expect=1)
    assert "needs a scratch file of 10.9 TiB, and '.' has" in done.stderr

    np.lib.format.open_memmap(tmp_path / "hollow.npy", "w+", np.uint8, (1000000, 1000000))
    done = run(echo(), "hollow.npy --tiled --fit stretch:500x500 --tiff-as raw --tiff-size picture", expect=1)
    (tmp_path / "hollow.npy").unlink()
    assert "the results need 10.9 TiB, and 'out' has" in done.stderr

    assert "cannot make a scratch file in 'absent'" in run(echo(), f"a.png {TILED} --scratch absent", expect=1).stderr


@pytest.mark.parametrize(
    ("flags", "name"), [("", "a.npz"), ("--npy", "a.y.npy"), ("--no-npz --tiff-as raw", "a.y.tif")]
)
def test_a_full_disk_leaves_the_earlier_result(run, tmp_path, flags, name):
    def fill_the_disk():
        """The output's scratch file fits, and the result, which adds a header, does not."""
        resource.setrlimit(resource.RLIMIT_FSIZE, (1700 * 1700 * 12, resource.RLIM_INFINITY))

    saved(tmp_path, {"a.tif": tiff_file(np.zeros((1700, 1700, 3), np.uint8))})
    saved(tmp_path / "out", {name: b"earlier"})
    done = run(echo(), f"a.tif --tiled --memory-limit 32M {flags}", expect=1, preexec_fn=fill_the_disk)
    assert f"cannot write 'out/{name}': File too large" in done.stderr
    assert os.listdir(tmp_path / "out") == [name] and (tmp_path / "out" / name).read_bytes() == b"earlier"


@contextlib.contextmanager
def started(folder, line, **options):
    arguments = [COMMAND, "run", "model.onnx", "-o", "out", "--tiled", "--scratch", "scratch", *line.split()]
    (folder / "scratch").mkdir()
    with subprocess.Popen(arguments, cwd=folder, stdout=subprocess.DEVNULL, **options) as process:
        try:
            yield process
        finally:
            process.kill()


def wait_until_it_writes_in(folder, process):
    descriptors = f"/proc/{process.pid}/fd"
    while process.poll() is None:
        with contextlib.suppress(OSError):
            if any(os.readlink(f"{descriptors}/{name}").startswith(f"{folder}/") for name in os.listdir(descriptors)):
                return
        time.sleep(0.001)


@pytest.mark.parametrize("stage", ["scratch", "out"])
@pytest.mark.parametrize("end", [signal.SIGINT, signal.SIGKILL])
def test_nothing_is_left_after_ctrl_c_or_a_kill(large, tmp_path, end, stage):
    tifffile.imwrite(tmp_path / "a.tif", large)
    save(BYTES, tmp_path / "model.onnx")
    line = "a.tif --memory-limit 16M --no-npz --png"
    with started(tmp_path, line, preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL)) as process:
        wait_until_it_writes_in(tmp_path / stage, process)
        process.send_signal(end)
        assert process.wait() == -end
    assert [*tmp_path.glob("scratch/*"), *tmp_path.glob("out/*")] == []
    shutil.rmtree(tmp_path)


def test_a_hangup_that_nohup_ignores_does_not_end_a_write(large, tmp_path):
    np.save(tmp_path / "a.npy", large[None])
    save(BYTES, tmp_path / "model.onnx")
    with started(tmp_path, "a.npy --npy", preexec_fn=lambda: signal.signal(signal.SIGHUP, signal.SIG_IGN)) as process:
        while process.poll() is None:
            process.send_signal(signal.SIGHUP)
            time.sleep(0.002)
        assert process.returncode == 0
    assert np.array_equal(np.load(tmp_path / "out/a.y.npy")[0], large)
    shutil.rmtree(tmp_path)


def test_a_terminal_shows_the_time_left_in_a_long_run(tmp_path):
    nodes = [node("Conv", f"x{i} w", f"x{i + 1}", pads=[7] * 4) for i in range(4)]
    model = make_model(nodes, {"x0": [1, 3, "H", "W"]}, ["x4"], {"w": random(3, 3, 15, 15) / 26})
    save(model, tmp_path / "model.onnx")
    tifffile.imwrite(tmp_path / "a.tif", np.zeros((4000, 4000), np.uint8))
    screen, terminal = pty.openpty()
    shown = ""
    with started(tmp_path, "a.tif --memory-limit 8M --threads 1", stderr=terminal):
        os.close(terminal)
        while not re.search(r"\[#* +\] running \d+%  [\d:]+ left", shown):
            shown += os.read(screen, 4096).decode()  # which raises an error if the command ends first
    os.close(screen)
