"""Writes photos, also in the forms that Pillow cannot write."""

import io
import itertools
import struct
import zlib

import numpy as np
from PIL import Image

# What a camera stores for each EXIF orientation, given the upright scene.
STORED_AS = {
    1: lambda a: a,
    2: lambda a: a[:, ::-1],
    3: lambda a: a[::-1, ::-1],
    4: lambda a: a[::-1],
    5: lambda a: a.swapaxes(0, 1),
    6: lambda a: np.rot90(a),
    7: lambda a: a[::-1, ::-1].swapaxes(0, 1),
    8: lambda a: np.rot90(a, -1),
}

# Adam7's passes: the first row and column, and the steps down and across.
PASSES = [(0, 0, 8, 8), (0, 4, 8, 8), (4, 0, 8, 4), (0, 2, 4, 4), (2, 0, 4, 2), (0, 1, 2, 2)]
PASSES += [(1, 0, 2, 1)]


def scene(width, height, seed=0):
    """Blotches of colour with grain, so that any shift, flip or swap shows."""
    rng = np.random.default_rng(seed)
    blotches = Image.fromarray(rng.integers(0, 256, (5, 7, 3), np.uint8))
    smooth = np.asarray(blotches.resize((width, height), Image.BICUBIC))
    return np.uint8(np.clip(smooth + rng.integers(-20, 21, smooth.shape, np.int16), 0, 255))


def save(image, kind="PNG", **options):
    file = io.BytesIO()
    image = Image.fromarray(image) if isinstance(image, np.ndarray) else image
    image.save(file, kind, **options)
    return file.getvalue()


def exif(orientation, order="<"):
    """Another tag comes first, as in a camera's files."""
    head = (b"II" if order == "<" else b"MM") + struct.pack(order + "HIH", 42, 8, 2)
    make = struct.pack(order + "HHI4s", 271, 2, 4, b"Cam")
    return b"Exif\0\0" + head + make + struct.pack(order + "HHIHHI", 274, 3, 1, orientation, 0, 0)


def turned(pixels, orientation, kind="JPEG", order="<", **options):
    return save(STORED_AS[orientation](pixels), kind, exif=exif(orientation, order), **options)


def segment(marker, body):
    return struct.pack(">BBH", 0xFF, marker, len(body) + 2) + body


def edit_jpeg(jpeg, marker, change):
    """Passes each such segment's body before the first scan through `change`; None drops it."""
    result, at = jpeg[:2], 2
    while jpeg[at + 1] != 0xDA:
        end = at + 2 + int.from_bytes(jpeg[at + 2 : at + 4])
        body = change(jpeg[at + 4 : end]) if jpeg[at + 1] == marker else jpeg[at + 4 : end]
        result += b"" if body is None else segment(jpeg[at + 1], body)
        at = end
    return result + jpeg[at:]


def jpeg_of_scans(count):
    """One grey block, in a valid progression of up to 127 scans."""
    one_code = bytes([1] + [0] * 16)
    bands = [(0, 0)] + [(k, bits) for bits in (0x01, 0x10) for k in range(1, 64)]
    scans = [segment(0xDA, bytes([1, 1, 0, k, k, bits])) + b"\x7f" for k, bits in bands[:count]]
    tables = segment(0xDB, bytes([0] + [1] * 64)) + segment(
        0xC4, b"\0%b\x10%b" % (one_code, one_code)
    )
    frame = segment(0xC2, bytes([8, 0, 8, 0, 8, 1, 1, 0x11, 0]))
    return b"\xff\xd8" + tables + frame + b"".join(scans) + b"\xff\xd9"


def pack(row, bits):
    """Most significant first."""
    if bits >= 8:
        return row.astype(f">u{bits // 8}").tobytes()
    return np.packbits(np.unpackbits(np.uint8(row).reshape(-1, 1), axis=1)[:, -bits:]).tobytes()


def chunk(name, body):
    return struct.pack(">I", len(body)) + name + body + struct.pack(">I", zlib.crc32(name + body))


def png(samples, colour_type, bits=8, interlaced=False, claimed_size=None, **chunks):
    parts = [samples[y::dy, x::dx] for y, x, dy, dx in PASSES] if interlaced else [samples]
    rows = [b"\0" + pack(row, bits) for part in parts if part.size for row in part]
    size = claimed_size or samples.shape[1::-1]
    head = chunk(b"IHDR", struct.pack(">IIBBBBB", *size, bits, colour_type, 0, 0, interlaced))
    head += b"".join(chunk(name.encode(), body) for name, body in chunks.items())
    data = zlib.compress(b"".join(rows))
    halves = chunk(b"IDAT", data[: len(data) // 2]) + chunk(b"IDAT", data[len(data) // 2 :])
    return b"\x89PNG\r\n\x1a\n" + head + halves + chunk(b"IEND", b"")


def run_lengths(row, bits):
    """Its first five pixels as they are, which needs padding, and the rest as runs."""
    literal = pack(row[:5], bits)
    runs = [(len(list(same)), int(value)) for value, same in itertools.groupby(row[5:])]
    coded = b"".join(bytes([count, value * (17 if bits == 4 else 1)]) for count, value in runs)
    return b"\0\5" + literal + bytes(len(literal) % 2) + coded + b"\0\0"


def bmp(
    values, bits, palette=(), masks=(), header=40, top_down=False, rle=False, claimed_size=None
):
    """`values` are palette indices, whole pixels as integers, or for 24 bits RGB."""
    rows = values if top_down else values[::-1]
    if rle:
        data = b"".join(run_lengths(row, bits) for row in rows)[:-1] + b"\1"
    else:
        if bits in (16, 32):
            packed = [row.astype(f"<u{bits // 8}").tobytes() for row in rows]
        else:
            packed = [row[:, ::-1].tobytes() if bits == 24 else pack(row, bits) for row in rows]
        data = b"".join(row + bytes(-len(row) % 4) for row in packed)
    width, height = claimed_size or values.shape[1::-1]
    if header == 12:
        info = struct.pack("<IHHHH", header, width, height, 1, bits)
    else:
        compression = {8: 1, 4: 2}[bits] if rle else 3 if masks else 0
        info = struct.pack("<IiiHH", header, width, -height if top_down else height, 1, bits)
        info += struct.pack(
            f"<6I{len(masks)}I", compression, len(data), 0, 0, len(palette), 0, *masks
        )
    info = info.ljust(header, b"\0")
    info += b"".join(bytes([b, g, r]) + bytes(header != 12) for r, g, b in palette)
    return struct.pack("<2sIII", b"BM", 14 + len(info) + len(data), 0, 14 + len(info)) + info + data
