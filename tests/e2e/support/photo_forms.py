"""One small picture in every form that is read, each with the pixels that a viewer shows."""

import base64

import cv2
import numpy as np
from photo_oracle import shown
from photo_writers import bmp, edit_jpeg, exif, png, save, scene, segment
from PIL import Image

# Odd sides leave blocks, bytes and interlacing passes part full.
PIXELS = scene(37, 21)
LEVELS, ALPHA = PIXELS[..., 0], scene(37, 21, seed=1)[..., 0]
PALETTE = np.random.default_rng(0).integers(0, 256, (256, 3), np.uint8)

# Pillow cannot write these. It is scene(20, 12), through `cjpeg -arithmetic`.
ARITHMETIC = base64.b64decode(
    "/9j/2wBDABsSFBcUERsXFhceHBsgKEIrKCUlKFE6PTBCYFVlZF9VXVtqeJmBanGQc1tdhbWGkJ6jq62rZ4C8ybqmx5mo"
    "q6T/yQARCAAMABQDASIAAhEAAxEA/8wACgAQEAUBEBEF/9oADAMBAAIRAxEAPwDLlLbqwK+daonohKj7XtNc/wC2rkXS"
    "mII28+GrgALtwhaLUU7cOTpPkkWfTq7rlsftA8fS+JgE9+XRO2ahomaTRZhzrQe4lMR7jnEJLfu1RzPWgV8kFCF2ugsY"
    "B/XWh4C6Bf2EOZZ2dai3mKIs/9k="
)


def jpegs():
    def sampled(factor):
        return cv2.imencode(".jpg", PIXELS, [cv2.IMWRITE_JPEG_SAMPLING_FACTOR, factor])[1].tobytes()

    plain = save(PIXELS, "JPEG")
    inks = save(Image.frombytes("CMYK", (37, 21), np.dstack([PIXELS, ALPHA]).tobytes()), "JPEG")
    thumbnail = segment(0xE1, exif(1) + save(scene(8, 8), "JPEG"))
    return {
        "baseline": plain,
        "progressive": save(PIXELS, "JPEG", progressive=True),
        "arithmetic": ARITHMETIC,
        "grey": save(LEVELS, "JPEG"),
        "grey progressive": save(LEVELS, "JPEG", progressive=True),
        "rgb": save(PIXELS, "JPEG", keep_rgb=True),
        "cmyk": inks,
        "ycck": edit_jpeg(inks, 0xEE, lambda adobe: adobe[:-1] + b"\2"),
        "4:4:4": save(PIXELS, "JPEG", subsampling="4:4:4"),
        "4:2:2": save(PIXELS, "JPEG", subsampling="4:2:2"),
        "4:4:0": sampled(cv2.IMWRITE_JPEG_SAMPLING_FACTOR_440),
        "4:1:1": sampled(cv2.IMWRITE_JPEG_SAMPLING_FACTOR_411),
        "restart markers": save(PIXELS, "JPEG", restart_marker_blocks=1),
        "no huffman tables": edit_jpeg(plain, 0xC4, lambda _: None),
        "thumbnail": plain[:2] + thumbnail + plain[2:],
        "trailing bytes": plain + b"\0\xff\xd8ftypmp42" * 9,
        "padding before the end": plain[:-2] + bytes(40) + plain[-2:],
    }


def on_white(colours, alpha):
    share = alpha[..., None] / 255
    return np.rint(np.atleast_3d(colours) * share + 255 * (1 - share))


def deep(samples):
    """Sixteen bits whose halves differ, and which both round and truncate to the samples."""
    high = np.int32(samples) * 256
    return np.clip(high + samples + 100 * (-1) ** np.int32(samples), high, high + 255)


def pngs():
    forms = {"filtered": (save(PIXELS, optimize=True), PIXELS)}
    forms["trailing bytes"] = save(PIXELS) + b"more", PIXELS
    forms["gamma"] = png(PIXELS, 2, gAMA=(100_000).to_bytes(4)), PIXELS
    for interlaced, suffix in [(False, ""), (True, " interlaced")]:
        for bits in (1, 2, 4, 8):
            values, colours = LEVELS >> 8 - bits, PALETTE[: 2**bits]
            grey = png(values, 0, bits, interlaced), values * (255 // (2**bits - 1))
            indexed = png(values, 3, bits, interlaced, PLTE=colours.tobytes()), colours[values]
            forms |= {f"grey {bits}{suffix}": grey, f"palette {bits}{suffix}": indexed}
        for name, colour_type, samples, expected in [
            ("grey", 0, LEVELS, LEVELS),
            ("rgb", 2, PIXELS, PIXELS),
            ("grey alpha", 4, np.dstack([LEVELS, ALPHA]), on_white(LEVELS, ALPHA)),
            ("rgb alpha", 6, np.dstack([PIXELS, ALPHA]), on_white(PIXELS, ALPHA)),
        ]:
            forms[f"{name} 8{suffix}"] = png(samples, colour_type, 8, interlaced), expected
            forms[f"{name} 16{suffix}"] = png(deep(samples), colour_type, 16, interlaced), expected
    # The chunk may be shorter than the palette.
    opacity = np.uint8([*range(0, 200, 2), *[255] * 156])
    forms["palette tRNS"] = (
        png(LEVELS, 3, PLTE=PALETTE.tobytes(), tRNS=opacity[:100].tobytes()),
        on_white(PALETTE[LEVELS], opacity[LEVELS]),
    )
    for name, colour_type, samples in [("grey", 0, LEVELS[..., None]), ("rgb", 2, PIXELS)]:
        clear = (samples == samples[5, 5]).all(-1, keepdims=True)
        file = png(samples, colour_type, tRNS=samples[5, 5].astype(">u2").tobytes())
        forms[f"{name} tRNS"] = file, np.where(clear, 255, samples)
    return forms


def bmps():
    def fields(channels, widths, shifts):
        """Whole pixels, their masks, and the channels as they are after the loss of bits."""
        values = np.uint32(channels) >> np.uint32([8 - width for width in widths])
        most = 2 ** np.array(widths) - 1
        return (values << np.uint32(shifts)).sum(-1), tuple(most << shifts), values * 255 / most

    forms = {
        "24": (bmp(PIXELS, 24), PIXELS),
        "24 top-down": (bmp(PIXELS, 24, top_down=True), PIXELS),
        "24 version 5": (bmp(PIXELS, 24, header=124), PIXELS),
        "24 os/2": (bmp(PIXELS, 24, header=12), PIXELS),
        "short palette": (bmp(LEVELS % 5, 8, PALETTE[:5]), PALETTE[LEVELS % 5]),
    }
    for bits in (1, 4, 8):
        values, colours = LEVELS >> 8 - bits, PALETTE[: 2**bits]
        forms[f"{bits}"] = bmp(values, bits, colours), colours[values]
        forms[f"{bits} top-down"] = bmp(values, bits, colours, top_down=True), colours[values]
        forms[f"{bits} os/2"] = bmp(values, bits, colours, header=12), colours[values]
    for bits in (4, 8):
        file = bmp(LEVELS >> 5, bits, PALETTE[: 2**bits], rle=True)
        forms[f"{bits} run lengths"] = file, PALETTE[LEVELS >> 5]
    values, _, expected = fields(PIXELS, [5, 5, 5], [10, 5, 0])
    forms["16"] = bmp(values, 16), expected
    values, masks, expected = fields(PIXELS, [5, 6, 5], [11, 5, 0])
    forms["16 bit fields"] = bmp(values, 16, masks=masks), expected
    forms["32 spare byte"] = bmp(fields(PIXELS, [8] * 3, [16, 8, 0])[0], 32), PIXELS
    values, masks, _ = fields(PIXELS, [8] * 3, [8, 16, 24])
    forms["32 bit fields"] = bmp(values, 32, masks=masks), PIXELS
    values, masks, _ = fields(np.dstack([PIXELS, ALPHA]), [8] * 4, [16, 8, 0, 24])
    forms["32 alpha"] = bmp(values, 32, masks=masks, header=108), on_white(PIXELS, ALPHA)
    return forms


FORMS = {
    **{f"jpeg {name}": (file, np.asarray(shown(file))) for name, file in jpegs().items()},
    **{f"png {name}": form for name, form in pngs().items()},
    **{f"bmp {name}": form for name, form in bmps().items()},
}
