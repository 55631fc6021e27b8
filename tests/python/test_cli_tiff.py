"""`anysize run --tiff` and `--npy`, as tifffile, Pillow and NumPy read their files."""

import numpy as np
import pytest
import tifffile
from PIL import Image

from tests.support.command import anysize_command
from tests.support.models import make_model, node, random, save, small_net
from tests.support.picture_files import by_pillow, tiff_file, turned
from tests.support.pictures import echo, encoded, noise, scene

PICTURE = {"x": ["N", 3, "H", "W"]}
SCALE, TIES, MATRIX, KEYS, DOUBLES, TEXT = 33550, 33922, 34264, 34735, 34736, 34737
IMAGE_TAGS = (SCALE, TIES, MATRIX)


@pytest.fixture(params=["", "--tiled --memory-limit 2M"], ids=["whole", "tiled"])
def run(request, tmp_path):
    (tmp_path / "a.png").write_bytes(encoded(scene(270, 301), "PNG"))

    def in_folder(model, line, **options):
        save(model, tmp_path / "model.onnx")
        arguments = f"{line} {request.param}".split()
        return anysize_command("run", "model.onnx", "-o", "out", *arguments, cwd=tmp_path, **options)

    return in_folder


def mixer(channels, *after):
    """A 1x1 convolution gives 'mixed', and the last node 'y'."""
    nodes = [node("Conv", "x w", "mixed"), *(after or [node("Identity", "mixed", "y")])]
    weights = random(channels, 3, 1, 1)
    return make_model(nodes, PICTURE, ["y"], {"w": weights / np.linalg.norm(weights, axis=1, keepdims=True)})


def results(folder):
    with np.load(folder / "out/a.npz") as arrays:
        return arrays["y"], tifffile.imread(folder / "out/a.y.tif")


def colours(path):
    with Image.open(path) as image:
        return np.asarray(image.convert("RGB"))


def test_three_channels_are_a_picture_in_a_tiled_bigtiff(run, tmp_path):
    assert "y: float32 1x3x270x301 -> out/a.y.tif" in run(echo(), "a.png --tiff").stdout
    with tifffile.TiffFile(tmp_path / "out/a.y.tif") as file:
        page = file.pages[0]
        assert file.is_bigtiff and page.tile == (256, 256) and page.photometric == 2 and not page.is_geotiff
        np.testing.assert_array_equal(page.asarray(), scene(270, 301), strict=True)


@pytest.mark.parametrize(
    ("channels", "flag"), [(1, "--tiff"), (2, "--tiff"), (3, "--tiff-as raw"), (13, "--tiff-as raw")]
)
def test_raw_floats_have_a_band_for_each_channel(run, tmp_path, channels, flag):
    run(mixer(channels), f"a.png {flag}")
    values, written = results(tmp_path)
    np.testing.assert_array_equal(np.atleast_3d(written), values[0].transpose(1, 2, 0), strict=True)


@pytest.mark.parametrize(("channels", "flag"), [(2, "--tiff-as classes"), (7, "--tiff"), (300, "--tiff")])
def test_a_class_map_has_the_number_of_the_best_channel(run, tmp_path, channels, flag):
    (tmp_path / "a.png").write_bytes(encoded(noise(40, 50, 3), "PNG"))
    run(mixer(channels), f"a.png {flag} --png --mean 0.5")
    values, written = results(tmp_path)
    want = values[0].argmax(0).astype(np.uint8 if channels <= 256 else np.uint16)
    assert want.max() >= channels // 2
    np.testing.assert_array_equal(written, want, strict=True)
    if channels == 7:
        np.testing.assert_array_equal(colours(tmp_path / "out/a.y.tif"), colours(tmp_path / "out/a.y.png"))


def test_a_model_that_gives_classes_or_one_score(run, tmp_path):
    best = mixer(5, node("ArgMax", "mixed", "y", axis=1, keepdims=0))
    for flag, dtype in [("--tiff", np.uint8), ("--tiff-as raw", np.int64)]:
        run(best, f"a.png --mean 0.5 {flag}")
        values, written = results(tmp_path)
        np.testing.assert_array_equal(written, values[0].astype(dtype), strict=True)
    for model, threshold in [(mixer(1), 0), (mixer(1, node("Sigmoid", "mixed", "y")), 0.5)]:
        run(model, "a.png --mean 0.5 --tiff-as classes")
        values, written = results(tmp_path)
        assert 0 < written.mean() < 1
        np.testing.assert_array_equal(written, values[0, 0] > threshold)


def test_as_a_picture_it_is_the_drawing(run, tmp_path):
    run(mixer(2), "a.png --fit crop:200 --tiff-as picture --tiff-size picture --png-size picture")
    for channel in 0, 1:
        drawing = colours(tmp_path / f"out/a.y.{channel}.png")
        assert drawing.shape == (270, 301, 3)
        np.testing.assert_array_equal(tifffile.imread(tmp_path / f"out/a.y.{channel}.tif"), drawing)


def test_raw_floats_at_the_pictures_size_are_bilinear(run, tmp_path):
    run(mixer(1), "a.png --fit stretch:90x100 --tiff-size picture")
    values, written = results(tmp_path)
    want = Image.fromarray(values[0, 0]).resize((301, 270), Image.Resampling.BILINEAR)
    np.testing.assert_allclose(written, np.asarray(want), atol=1e-6)


def test_npy_files_hold_what_the_npz_file_does(run, tmp_path):
    run(small_net(), "a.png --fit multiple:32")
    with np.load(tmp_path / "out/a.npz") as archive:
        want = dict(archive)
    (tmp_path / "out/a.npz").unlink()
    assert "-> out/a.features.npy" in run(small_net(), "a.png --fit multiple:32 --npy").stdout
    assert sorted(path.name for path in (tmp_path / "out").iterdir()) == sorted(f"a.{name}.npy" for name in want)
    for name, array in want.items():
        np.testing.assert_array_equal(np.load(tmp_path / f"out/a.{name}.npy", mmap_mode="r"), array, strict=True)


def test_a_warning_says_that_no_output_is_an_image(run):
    model = make_model([node("GlobalAveragePool", "x", "y")], PICTURE, ["y"])
    assert "--tiff wrote nothing" in run(model, "a.png --tiff").stderr


PLACES = {
    "scale": {SCALE: (10.0, 20.0, 0.0), TIES: (3.0, 5.0, 0.0, 440720.0, 3751320.0, 0.0)},
    "matrix": {MATRIX: (9.0, 2.0, 0.0, 440720.0, 3.0, -11.0, 0.0, 3751320.0, *[0.0] * 7, 1.0)},
    "control points": {TIES: (0.0, 0, 0, 500, 900, 0, 90, 4, 0, 1400, 800, 0, 7, 60, 0, 600, 200, 0)},
}


def geo_tags(place, raster_type=1):
    keys = (1, 1, 0, 4, 1024, 0, 1, 1, 1025, 0, 1, raster_type, 1026, TEXT, 8, 0, 2057, DOUBLES, 1, 0)
    return {**PLACES[place], KEYS: keys, DOUBLES: (6378137.0, 298.25), TEXT: "UTM 11N|"}


def geotiff(samples, tags, orientation=1):
    kinds = {KEYS: "H", TEXT: "s"}
    extra = [(tag, kinds.get(tag, "d"), len(value), value) for tag, value in tags.items()]
    return tiff_file(samples, photometric="rgb", extratags=[*extra, (274, "H", 1, orientation)])


def tags_in(path):
    with tifffile.TiffFile(path) as file:
        return {tag.code: tag.value for tag in file.pages[0].tags if tag.code in {*IMAGE_TAGS, KEYS, DOUBLES, TEXT}}


def centres_on_the_map(tags, height, width):
    """By the GeoTIFF standard's own formulas: x and y for each pixel."""
    rows, columns = np.mgrid[:height, :width] + (0 if tags[KEYS][11] == 2 else 0.5)
    if SCALE in tags:
        column, row, _, x, y, _ = tags[TIES]
        return np.dstack([x + (columns - column) * tags[SCALE][0], y - (rows - row) * tags[SCALE][1]])
    if MATRIX in tags:
        affine = np.reshape(tags[MATRIX], (4, 4))[:2, [0, 1, 3]].T
    else:
        ties = np.reshape(tags[TIES], (3, 6))
        affine = np.linalg.solve(np.column_stack([ties[:, :2], np.ones(3)]), ties[:, 3:5])
    return np.dstack([columns, rows, np.ones_like(rows)]) @ affine


def assert_lies_where_it_came_from(run, folder, model, flags, tags, orientation=1):
    """Each pixel of the input holds its own place on the map, which linear models and filters keep true."""
    places = centres_on_the_map(tags, 64, 96)
    origin = places.mean((0, 1))
    (folder / "a.tif").write_bytes(
        geotiff(np.dstack([places - origin, np.ones((64, 96))]).astype("f4"), tags, orientation)
    )
    run(model, f"a.tif --tiff-as raw --resample opencv {flags}")
    written, got = tifffile.imread(folder / "out/a.y.tif"), tags_in(folder / "out/a.y.tif")
    assert all(got[tag] == tags[tag] for tag in (KEYS, DOUBLES, TEXT))
    # The rim and the padding do not hold their places.
    is_inner = np.abs(written[..., 2] - 1) < 1e-6
    for axis in 0, 1, 0, 1:
        is_inner &= np.roll(is_inner, 1, axis) & np.roll(is_inner, -1, axis)
    is_inner[:2] = is_inner[-2:] = is_inner[:, :2] = is_inner[:, -2:] = False
    assert is_inner.mean() > 0.3
    claimed = centres_on_the_map(got, *written.shape[:2]) - origin
    np.testing.assert_allclose(claimed[is_inner], written[is_inner, :2], atol=1e-3)


def pool(side, stride):
    return make_model([node("AveragePool", "x", "y", kernel_shape=[side] * 2, strides=[stride] * 2)], PICTURE, ["y"])


@pytest.mark.parametrize("place", PLACES)
def test_geotiff_tags_are_kept_as_they_are_at_the_same_size(run, tmp_path, place):
    (tmp_path / "a.tif").write_bytes(geotiff(scene(), geo_tags(place, 2)))
    run(echo(), "a.tif --tiff")
    assert tags_in(tmp_path / "out/a.y.tif") == geo_tags(place, 2)


@pytest.mark.parametrize("raster_type", [1, 2], ids=["area", "point"])
@pytest.mark.parametrize("place", PLACES)
def test_geotiff_tags_follow_the_fit_and_the_outputs_scale(run, tmp_path, place, raster_type):
    tags = geo_tags(place, raster_type)
    for model, flags in [
        (pool(2, 2), ""),
        (pool(2, 2), "--fit letterbox:192"),
        (pool(2, 2), "--fit letterbox:192 --tiff-size unpadded"),
        (pool(2, 2), "--fit letterbox:192 --tiff-size picture"),
        (echo(), "--fit stretch:100x130,crop:80"),
    ]:
        assert_lies_where_it_came_from(run, tmp_path, model, flags, tags)


@pytest.mark.parametrize(("side", "stride"), [(3, 1), (10, 1), (10, 2)])
def test_geotiff_tags_allow_for_a_border_that_the_model_trims(run, tmp_path, side, stride):
    assert_lies_where_it_came_from(run, tmp_path, pool(side, stride), "", geo_tags("scale"))


@pytest.mark.parametrize("orientation", range(2, 9))
def test_geotiff_tags_turn_with_the_picture(run, tmp_path, orientation):
    for number, place in enumerate(PLACES):
        assert_lies_where_it_came_from(run, tmp_path, pool(2, 2), "", geo_tags(place, 1 + number % 2), orientation)
    (tmp_path / "a.tif").write_bytes(geotiff(scene(), geo_tags("scale"), orientation))
    run(echo(), "a.tif --tiff")
    upright = by_pillow(encoded(scene(), "PNG", exif=turned(orientation)), "RGB")
    np.testing.assert_array_equal(tifffile.imread(tmp_path / "out/a.y.tif"), upright)


def test_damaged_geotiff_tags_are_refused_only_where_they_would_be_kept(run, tmp_path):
    (tmp_path / "a.tif").write_bytes(geotiff(scene(), {TIES: (1.0, 2.0, 3.0, 4.0)}))
    assert "'a.tif' is a GeoTIFF file that is damaged" in run(echo(), "a.tif --tiff", expect=1).stderr
    run(echo(), "a.tif --png")
