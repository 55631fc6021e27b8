"""Picture files of the kinds that Pillow cannot write, and ways to read and to damage them."""

import io
import struct
import zlib

import numpy as np
import tifffile
from PIL import Image, ImageOps


def png_file(width, height, depth, colour_type, rows, interlaced=False, after=()):
    """For the kinds that Pillow cannot write. `rows` are bytes, and `after` are chunks to follow them."""
    header = struct.pack(">IIBBBBB", width, height, depth, colour_type, 0, 0, interlaced)
    data = zlib.compress(b"".join(b"\0" + row for row in rows))
    return b"\x89PNG\r\n\x1a\n" + b"".join(
        struct.pack(">I", len(content)) + kind + content + struct.pack(">I", zlib.crc32(kind + content))
        for kind, content in [(b"IHDR", header), (b"IDAT", data), *after, (b"IEND", b"")]
    )


def adam7(pixels):
    """The rows of an interlaced PNG file."""
    passes = [(0, 0, 8, 8), (0, 4, 8, 8), (4, 0, 8, 4), (0, 2, 4, 4), (2, 0, 4, 2), (0, 1, 2, 2), (1, 0, 2, 1)]
    return [row.tobytes() for top, left, down, right in passes for row in pixels[top::down, left::right]]


def tiff_file(samples, **options):
    tifffile.imwrite(stream := io.BytesIO(), samples, **options)
    return stream.getvalue()


def bmp_file(width, height, bits, rows, table=b"", compression=0, core=False):
    """For the kinds that Pillow cannot write. `table` is the palette or the masks, and `core` is OS/2's header."""
    header = (
        struct.pack("<I4H", 12, width, height, 1, bits)
        if core
        else struct.pack("<I2i2H2I16x", 40, width, height, 1, bits, compression, len(rows))
    )
    start = 14 + len(header) + len(table)
    return struct.pack("<2sI4xI", b"BM", start + len(rows), start) + header + table + rows


def by_pillow(content, mode):
    with Image.open(io.BytesIO(content)) as image:
        return np.atleast_3d(ImageOps.exif_transpose(image).convert(mode))


def turned(orientation, endian="<"):
    exif = Image.Exif()
    exif.endian = endian
    exif[0x010F] = "a camera"
    exif[0x0112] = orientation
    return exif.tobytes()


def changed(content, place):
    return content[:place] + bytes([content[place] ^ 0x55]) + content[place + 1 :]
