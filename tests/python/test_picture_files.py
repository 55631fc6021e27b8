"""JPEG and PNG files of every kind are read as Pillow and OpenCV read them, and bad files are refused."""

import contextlib
import io
import resource
import struct

import cv2
import numpy as np
import pytest
import tifffile
from PIL import Image

import anysize
from tests.support.command import anysize_command
from tests.support.models import save
from tests.support.picture_files import adam7, bmp_file, by_pillow, changed, png_file, tiff_file, turned
from tests.support.pictures import echo, encoded, noise, scene

RGB = Image.fromarray(scene())
RGBA = Image.fromarray(noise(37, 53, 4))
JPEG = encoded(RGB, "JPEG")
PROGRESSIVE = encoded(RGB, "JPEG", progressive=True)
CMYK = encoded(Image.frombytes("CMYK", (53, 37), noise(37, 53, 4).tobytes()), "JPEG")
PNG = encoded(RGB, "PNG")

KINDS = {
    "png": (PNG, "RGB"),
    "grey png": (encoded(RGB.convert("L"), "PNG"), "L"),
    "1-bit png": (encoded(RGB.convert("1"), "PNG"), "L"),
    "2-bit png": (png_file(8, 3, 2, 0, [row.tobytes() for row in noise(3, 2)]), "L"),
    "palette": (encoded(RGB.quantize(200), "PNG"), "RGB"),
    "4-bit palette": (encoded(RGB.quantize(16), "PNG", bits=4), "RGB"),
    "palette with alpha": (encoded(RGBA.quantize(50), "PNG"), "RGBA"),
    "alpha": (encoded(RGBA, "PNG"), "RGBA"),
    "grey with alpha": (encoded(RGBA.convert("LA"), "PNG"), "RGBA"),
    "one clear grey": (encoded(RGB.convert("L"), "PNG", transparency=100), "RGBA"),
    "interlaced": (png_file(53, 37, 8, 2, adam7(scene()), interlaced=True), "RGB"),
    "png with a broken profile": (encoded(RGB, "PNG", icc_profile=b"not one" * 40), "RGB"),
    "png that is turned by its last chunk": (
        png_file(53, 37, 8, 2, [row.tobytes() for row in scene()], after=[(b"eXIf", turned(6)[6:])]),
        "RGB",
    ),
    "jpeg": (JPEG, "RGB"),
    "jpeg 4:4:4": (encoded(RGB, "JPEG", subsampling=0), "RGB"),
    "jpeg in RGB": (encoded(RGB, "JPEG", keep_rgb=True), "RGB"),
    "grey jpeg": (encoded(RGB.convert("L"), "JPEG"), "L"),
    "progressive": (PROGRESSIVE, "RGB"),
    "restart markers": (encoded(RGB, "JPEG", restart_marker_rows=1), "RGB"),
    "cmyk": (CMYK, "RGB"),
    "ycck": (CMYK.replace(b"Adobe\0d\0\0\0\0\0", b"Adobe\0d\0\0\0\0\2"), "RGB"),
    "jpeg with a film after it": (JPEG + bytes(noise(500)), "RGB"),
    "one pixel": (encoded(noise(1, 1, 3), "JPEG"), "RGB"),
}


@pytest.mark.parametrize("kind", KINDS)
def test_every_kind_is_read_as_pillow_reads_it(kind):
    content, mode = KINDS[kind]
    np.testing.assert_array_equal(anysize.read_picture(content), by_pillow(content, mode), strict=True)


@pytest.mark.parametrize("channels", [1, 3, 4])
def test_16_bits_are_read_as_opencv_reads_them(channels):
    content = cv2.imencode(".png", noise(9, 11, 2 * channels).view(np.uint16))[1]
    got = np.broadcast_to(anysize.read_picture(content.tobytes())[..., :3], (9, 11, 3))
    np.testing.assert_array_equal(got, cv2.imdecode(content, cv2.IMREAD_COLOR)[..., ::-1])


@pytest.mark.parametrize(("kind", "mode", "endian"), [("JPEG", "RGB", "<"), ("JPEG", "L", ">"), ("PNG", "RGBA", ">")])
@pytest.mark.parametrize("orientation", range(10))
def test_a_picture_is_turned_upright(orientation, kind, mode, endian):
    content = encoded(Image.fromarray(scene(70, 131)).convert(mode), kind, exif=turned(orientation, endian))
    np.testing.assert_array_equal(anysize.read_picture(content), by_pillow(content, mode), strict=True)


def test_a_file_that_lacks_only_its_end_marker_is_whole():
    for content, marker in [(JPEG, 2), (PNG, 12)]:
        np.testing.assert_array_equal(anysize.read_picture(content[:-marker]), by_pillow(content, "RGB"))


@pytest.mark.parametrize("kind", ["png", "interlaced", "jpeg", "progressive", "restart markers"])
def test_every_truncation_is_refused(kind):
    content = KINDS[kind][0]
    for length in range(4, len(content) - (12 if content[0] == 0x89 else 2)):
        with pytest.raises(anysize.Error, match="cut short"):
            anysize.read_picture(content[:length])


def test_a_changed_byte_in_a_png_is_refused():
    for place in range(len(PNG) - 12):
        with pytest.raises(anysize.Error):
            anysize.read_picture(changed(PNG, place))


def test_a_changed_byte_in_a_jpeg_gives_a_picture_or_an_error():
    """JPEG has no checksum."""
    content = encoded(RGB, "JPEG", progressive=True, exif=turned(6))
    read = 0
    for place in range(len(content)):
        with contextlib.suppress(anysize.Error):
            assert anysize.read_picture(changed(content, place)).shape[2] == 3
            read += 1
    assert 0 < read < len(content)


def jpeg_that_claims(height, width, content=JPEG):
    at = content.index(b"\xff\xc0" if content is JPEG else b"\xff\xc2") + 5
    return content[:at] + struct.pack(">HH", height, width) + content[at + 4 :]


def jpeg_of_many_scans():
    last_scan = PROGRESSIVE[PROGRESSIVE.index(b"\xff\xda") :]
    first_scan = last_scan[: last_scan.index(b"\xff\xc4")]
    return PROGRESSIVE.replace(first_scan, first_scan * 200)


def tiff_that_claims(compression=None, **tags):
    stream = io.BytesIO(tiff_file(scene(), compression=compression, tile=(48, 64) if "TileWidth" in tags else None))
    with tifffile.TiffFile(stream) as file:
        for name, value in tags.items():
            file.pages[0].tags[name].overwrite(value)
    return stream.getvalue()


HOLLOW = {"ImageWidth": 16_000, "ImageLength": 16_000, "RowsPerStrip": 16_000}
BAD_FILES = {
    "empty": (b"", "is empty"),
    "text": (b"a list of pictures", "is not a JPEG, PNG, TIFF, WebP or BMP picture"),
    "page": (b"<!DOCTYPE html><title>404</title>", "error page"),
    "pointer": (b"version https://git-lfs.github.com/spec/v1\n", "Git LFS"),
    "gif": (encoded(RGB, "GIF"), "is a GIF picture"),
    "animation": (encoded(RGB, "WEBP", save_all=True, append_images=[RGBA]), "animated WebP"),
    "huge bmp": (bmp_file(100_000, -100_000, 24, b""), "100000x100000, over the limit"),
    "hollow bmp": (bmp_file(16_000, 16_000, 32, b"abcd"), "cannot hold 16000x16000"),
    "hollow runs": (bmp_file(16_000, 16_000, 8, b"\0\1", bytes(1024), 1), "cannot hold 16000x16000"),
    "bmp with a long run": (bmp_file(4, 1, 8, b"\xff\1\0\1", bytes(1024), 1), "past the end of its row"),
    "bmp with a short palette": (bmp_file(4, 1, 8, b"abcd", bytes(8)), "not in its palette"),
    "png in a bmp": (bmp_file(53, 37, 0, PNG, compression=5), "compression 5"),
    "huge tiff": (tiff_that_claims("zlib", **dict.fromkeys(HOLLOW, 100_000)), "100000x100000, over the limit"),
    "tiff of many bands": (tiff_that_claims("zlib", SamplesPerPixel=5, BitsPerSample=8, **HOLLOW), "in 5 bands, over"),
    "hollow tiff": (tiff_that_claims("zlib", **HOLLOW), "cannot hold 16000x16000"),
    "hollow raw tiff": (tiff_that_claims(**HOLLOW), "cut short"),
    "hollow tile": (tiff_that_claims("lzw", TileWidth=16_000, TileLength=16_000), "cannot hold 16000x16000"),
    "tiff with too few strips": (tiff_that_claims("zlib", ImageLength=100), "from row 37, column 0 are missing"),
    "jpeg 2000 in a tiff": (tiff_that_claims(Compression=33003), "compression 33003"),
    "pages": (tiff_file(noise(5, 9, 11)), "several pages"),
    "volume": (tiff_file(noise(5, 16, 16), volumetric=True, tile=(16, 16)), "volume of 5 slices"),
    "preview": (tiff_file(scene(), subfiletype=1), "only a preview"),
    "complex": (tiff_file(np.zeros((2, 2), np.complex64)), "complex numbers"),
    "huge png": (png_file(100_000, 100_000, 8, 2, [b""]), "100000x100000, over the limit of 268435456 pixels"),
    "widest png": (png_file(2**31 - 1, 1, 16, 6, [b""]), "over the limit"),
    "hollow png": (png_file(16_000, 16_000, 8, 6, [b""]), "cannot hold 16000x16000"),
    "png with too few rows": (png_file(4, 9, 8, 0, [b"abcd"] * 8), "damaged"),
    "png of no width": (png_file(0, 9, 8, 0, []), "damaged"),
    "huge jpeg": (jpeg_that_claims(65_000, 65_000), "over the limit"),
    "hollow jpeg": (jpeg_that_claims(16_000, 16_000, PROGRESSIVE), "cannot hold 16000x16000"),
    "hollow arithmetic jpeg": (jpeg_that_claims(16_000, 16_000).replace(b"\xff\xc0", b"\xff\xc9"), "cannot hold"),
    "jpeg with too few rows": (jpeg_that_claims(100, 53), "premature end"),
    "jpeg of no height": (jpeg_that_claims(0, 53), "cannot be decoded"),
    "many scans": (jpeg_of_many_scans(), "over 100 scans"),
}


def test_each_bad_file_is_named_for_what_it_is_in_little_memory(tmp_path):
    for kind, (content, _) in BAD_FILES.items():
        (tmp_path / f"{kind}.jpg").write_bytes(content)
    (tmp_path / "good.jpg").write_bytes(JPEG)
    done = anysize_command(
        *["run", save(echo(), tmp_path / "model.onnx"), tmp_path, "-o", tmp_path / "out", "--threads", 1],
        expect=1,
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_AS, (1 << 29, 1 << 29)),
    )
    for kind, (_, part) in BAD_FILES.items():
        (line,) = [line for line in done.stderr.splitlines() if f"/{kind}.jpg' " in line]
        assert part in line
    assert [path.name for path in (tmp_path / "out").iterdir()] == ["good.npz"]


def test_a_path_is_read_and_is_named_in_errors(tmp_path):
    (tmp_path / "写真.png").write_bytes(PNG)
    np.testing.assert_array_equal(anysize.read_picture(tmp_path / "写真.png"), scene())
    with pytest.raises(anysize.Error, match=r"absent\.png': No such file"):
        anysize.read_picture(tmp_path / "absent.png")
