"""Pixels as a PNG file (ISO/IEC 15948).

Pillow tries every filter on every row. For line art on white that takes four times as long as no
filter, and the file is no smaller.
"""

import struct
import zlib

import numpy as np
from numpy.typing import NDArray

_METRES = 0.0254  # in an inch


def png_bytes(pixels: NDArray[np.uint8], dpi: float) -> bytes:
    """`pixels` are rows by columns by red, green, blue and alpha."""
    (height, width, _), density = pixels.shape, round(dpi / _METRES)
    rows = np.pad(pixels.reshape(height, -1), ((0, 0), (1, 0)))  # a first 0 means "no filter"
    chunks = (
        b"IHDR" + struct.pack(">IIBBBBB", width, height, 8, 6, 0, 0, 0),
        b"pHYs" + struct.pack(">IIB", density, density, 1),
        b"IDAT" + zlib.compress(rows.data, level=3),
        b"IEND",
    )
    return b"\x89PNG\r\n\x1a\n" + b"".join(
        struct.pack(">I", len(chunk) - 4) + chunk + struct.pack(">I", zlib.crc32(chunk))
        for chunk in chunks
    )
