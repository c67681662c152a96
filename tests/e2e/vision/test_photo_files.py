"""The pixels that a model gets from a file, seen through models that return their input."""

import re
import struct
import zlib

import numpy as np
import pytest
from photo_client import PLAIN, Served, photo_input, refusal, seen, send, serve
from photo_forms import FORMS, LEVELS, PALETTE, PIXELS
from photo_models import COLOUR, GREY, PLANES, mirror, quantized_mirror
from photo_oracle import RESIZING, SCALED_DECODING, assert_near, fit, shown
from photo_writers import (
    STORED_AS,
    bmp,
    chunk,
    edit_jpeg,
    exif,
    jpeg_of_scans,
    png,
    save,
    scene,
    turned,
)
from PIL import Image
from tritonclient.utils import InferenceServerException

MODES = ["stretch", "letterbox", "letterbox_corner", "crop"]
SIZE = (64, 48)
SIZED = "width: 64  height: 48 "
SIGNED = "channels: rgb  mean: 127.5  std: 127.5"
MEAN, STD = [0.485, 0.456, 0.406], [0.229, 0.224, 0.225]


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    uint8, int8 = quantized_mirror("uint8", 1 / 150, 140), quantized_mirror("int8", 1 / 100, -9)
    described = {
        "Image.BitmapPixelFormat": "Bgr8",
        "Image.NominalPixelRange": "Normalized_1_1",
    }
    models = {
        "whole": Served(COLOUR, PLAIN),
        **{mode: Served(COLOUR, f"{PLAIN} {SIZED} resize: {mode}") for mode in MODES},
        "black_bars": Served(COLOUR, f"{PLAIN} {SIZED} resize: letterbox  pad_value: 0"),
        "small": Served(COLOUR, PLAIN + "max_side: 100"),
        "multiple": Served(COLOUR, PLAIN + "max_side: 96  size_multiple: 16"),
        "line": Served(COLOUR, PLAIN + "height: 16  max_side: 200"),
        "bgr": Served(COLOUR, "channels: bgr  pixel_range: 255"),
        "signed": Served(COLOUR, SIGNED),
        "imagenet": Served(PLANES, f"channels: rgb  pixel_range: 1  mean: {MEAN}  std: {STD}"),
        "caffe": Served(PLANES, f"channels: bgr  mean: [104, 117, 123] {SIZED} resize: letterbox"),
        "described": Served(mirror(1, 3, "h", "w", properties=described)),
        "nhwc": Served(mirror(1, 3, "w", 3), PLAIN + "layout: nhwc"),
        "nchw": Served(mirror(1, 3, "w", 3), PLAIN + "layout: nchw"),
        "grey": Served(GREY, "pixel_range: 255"),
        "half": Served(mirror(1, 3, "h", "w", dtype=np.float16), SIGNED),
        "uint8": Served(uint8, SIGNED),
        "int8": Served(int8, SIGNED),
        "plain_uint8": Served(quantized_mirror("uint8", 1 / 128, 128), SIGNED),
        "plain_int8": Served(quantized_mirror("int8", 1 / 127.5, -1), SIGNED),
        "raw_uint8": Served(uint8, "channels: rgb  raw_bytes: true"),
        "raw_int8": Served(int8, "channels: rgb  raw_bytes: true"),
    }
    folder = tmp_path_factory.mktemp("files")
    with serve(folder, models, config="max_photo_megapixels: 6") as running:
        yield running


@pytest.mark.parametrize("form", FORMS)
def test_each_form_gives_the_pixels_that_a_viewer_shows(server, form):
    file, expected = FORMS[form]
    expected = np.broadcast_to(np.atleast_3d(expected), (*expected.shape[:2], 3))
    # BMP does not say how five bits become eight, and readers differ within a level.
    assert_near(seen(server, "whole", file), expected, 0.99 if "bmp 16" in form else 0)


@pytest.mark.parametrize("orientation", STORED_AS)
@pytest.mark.parametrize("kind", ["JPEG", "PNG"])
@pytest.mark.parametrize("order", "<>")
def test_a_photo_is_turned_upright(server, orientation, kind, order):
    file = turned(PIXELS, orientation, kind, order)
    assert_near(seen(server, "whole", file), PIXELS if kind == "PNG" else shown(file), 0)


@pytest.mark.parametrize("orientation", STORED_AS)
@pytest.mark.parametrize("mode", MODES)
def test_a_turned_photo_is_fitted_as_an_upright_one_is(server, orientation, mode):
    pixels = scene(151, 83)
    expected = fit(Image.fromarray(pixels), SIZE, mode).pixels
    assert_near(seen(server, mode, turned(pixels, orientation, "PNG")), expected, RESIZING)


@pytest.mark.parametrize(
    "block",
    [exif(0), exif(9), exif(6)[:24], b"Exif\0\0II*\0\xf0\xff\xff\xff", b"Exif\0\0nonsense"],
    ids=["zero", "nine", "cut", "far offset", "nonsense"],
)
def test_a_broken_orientation_leaves_the_photo_as_it_is_stored(server, block):
    file = save(PIXELS, "JPEG", exif=block)
    assert_near(seen(server, "whole", file), shown(save(PIXELS, "JPEG")), 0)


@pytest.mark.parametrize("mode", MODES)
@pytest.mark.parametrize(
    "size",
    [(64, 48), (65, 47), (37, 21), (21, 37), (803, 311), (1, 1), (1, 900), (3000, 2)],
    ids=str,
)
def test_resizing_equals_pillow_s(server, mode, size):
    pixels = scene(*size)
    expected = fit(Image.fromarray(pixels), SIZE, mode).pixels
    for file in (save(pixels), bmp(pixels, 24), png(pixels, 2, interlaced=True)):
        assert_near(seen(server, mode, file), expected, RESIZING)


@pytest.mark.parametrize("mode", MODES)
@pytest.mark.parametrize("size", [(161, 113), (329, 265), (1033, 521), (2001, 1497)], ids=str)
def test_a_jpeg_that_is_decoded_smaller_keeps_its_place(server, mode, size):
    """Sides of 8n + 1 leave the last pixel of a scaled picture mostly outside the photo."""
    y, x = np.indices(size[::-1])
    waves = np.uint8(128 + 100 * np.sin(np.dstack([x / size[0], y / size[1], 0 * x]) * 25))
    for orientation in (1, 3, 6):
        file = turned(waves, orientation, quality=95, subsampling=0, progressive=orientation == 6)
        assert_near(seen(server, mode, file), fit(shown(file), SIZE, mode).pixels, SCALED_DECODING)


@pytest.mark.parametrize(
    ("model", "size", "expected"),
    [
        ("whole", (1, 1), (1, 1)),
        ("whole", (4096, 10), (2048, 5)),
        ("small", (100, 7), (100, 7)),
        ("small", (150, 400), (38, 100)),
        ("small", (1000, 1), (100, 1)),
        ("multiple", (70, 43), (64, 48)),
        ("multiple", (3, 300), (16, 96)),
        ("line", (90, 12), (120, 16)),
        ("line", (3, 300), (1, 16)),
        ("line", (900, 12), (200, 16)),
    ],
    ids=str,
)
def test_open_sizes_follow_the_photo(server, model, size, expected):
    image = Image.fromarray(scene(*size))
    assert_near(seen(server, model, save(image)), fit(image, expected).pixels, RESIZING)


def test_channels_layouts_and_ranges(server):
    file, signed = save(PIXELS), PIXELS / 127.5 - 1
    assert_near(seen(server, "bgr", file), PIXELS[..., ::-1], 0)
    assert_near(seen(server, "signed", file), signed, 1e-6)
    assert_near(seen(server, "described", file).transpose(1, 2, 0), signed[..., ::-1], 1e-6)
    assert_near(
        seen(server, "imagenet", file).transpose(1, 2, 0), (PIXELS / 255 - MEAN) / STD, 1e-6
    )
    halves = seen(server, "half", file).transpose(1, 2, 0)
    assert_near(halves, np.float16(signed), 0)


def test_the_layout_decides_where_the_shape_allows_both(server):
    pixels = scene(3, 3)
    assert_near(seen(server, "nhwc", save(pixels)), pixels, 0)
    assert_near(seen(server, "nchw", save(pixels)).transpose(1, 2, 0), pixels, 0)


def test_the_bars_of_a_letterbox_are_pixels_like_the_rest(server):
    image = Image.fromarray(scene(64, 31))
    black = fit(image, SIZE, "letterbox", pad=0).pixels
    assert_near(seen(server, "black_bars", save(image)), black, 0)
    expected = fit(image, SIZE, "letterbox").pixels[..., ::-1] - [104, 117, 123]
    assert_near(seen(server, "caffe", save(image)).transpose(1, 2, 0), expected, 0)


@pytest.mark.parametrize(
    "form", ["png rgb 8", "png grey 8", "png rgb alpha 8", "jpeg grey", "bmp 8"]
)
def test_an_input_of_one_channel_gets_grey(server, form):
    file, _ = FORMS[form]
    assert_near(seen(server, "grey", file)[0], shown(file).convert("L"), 0)


def test_quantisation_follows_normalising_and_saturates(server):
    pixels = np.uint8(np.arange(24 * 32 * 3) % 256).reshape(24, 32, 3)
    signed = pixels / 127.5 - 1
    for model, dtype, expected in [
        ("uint8", np.uint8, np.clip(np.rint(signed * 150) + 140, 0, 255)),
        ("int8", np.int8, np.rint(signed * 100) - 9),
        ("plain_uint8", np.uint8, pixels),
        ("plain_int8", np.int8, pixels - 128.0),
        ("raw_uint8", np.uint8, pixels),
        ("raw_int8", np.int8, pixels - 128.0),
    ]:
        actual = seen(server, model, save(pixels))
        assert actual.dtype == dtype
        assert_near(actual, expected, 0)


def refused(server, file):
    with pytest.raises(InferenceServerException) as caught:
        seen(server, "stretch", file)
    return str(caught.value)


@pytest.mark.parametrize(
    "form",
    [
        *("jpeg baseline", "jpeg progressive", "jpeg arithmetic", "jpeg restart markers"),
        *("png palette 4", "png grey 8 interlaced", "bmp 4", "bmp 4 run lengths", "bmp 32 alpha"),
    ],
)
def test_a_file_that_is_cut_anywhere_is_refused_unless_all_its_pixels_are_there(server, form):
    file, _ = FORMS[form]
    whole = seen(server, "stretch", file)
    # An end marker; checksums and the last chunk; a row's padding or the end of the runs.
    spare = {"jpeg": 2, "png": 20, "bmp": 3}[form.split()[0]]
    for length in range(8, len(file) - spare, 1 + len(file) // 1000):
        assert re.search("INVALID_ARGUMENT.*cut short", refused(server, file[:length])), length
    for length in [*range(1, 8), *range(len(file) - spare, len(file))]:
        try:
            assert_near(seen(server, "stretch", file[:length]), whole, 0)
        except InferenceServerException as error:
            assert "INVALID_ARGUMENT" in error.status()


def patched(file, offset, new):
    return file[:offset] + new + file[offset + len(new) :]


def jpeg_claiming(width, height, form="jpeg baseline"):
    size = struct.pack(">HH", height, width)
    marker = 0xC2 if "progressive" in form else 0xC0
    return edit_jpeg(FORMS[form][0], marker, lambda frame: patched(frame, 1, size))


JPEG, PNG, BMP = save(PIXELS, "JPEG"), save(PIXELS), bmp(PIXELS, 24)
FOREIGN = "JPEG, PNG or BMP"
BAD_FILES = {
    "empty": (b"", "empty"),
    "gif": (save(PIXELS, "GIF"), FOREIGN),
    "webp": (save(PIXELS, "WEBP"), FOREIGN),
    "tiff": (save(PIXELS, "TIFF"), FOREIGN),
    "pdf": (save(PIXELS, "PDF"), FOREIGN),
    "text": (b"<html>401 Unauthorized</html>", FOREIGN),
    "jpeg of no width": (jpeg_claiming(0, 21), "damaged"),
    "jpeg with no quantisation table": (edit_jpeg(JPEG, 0xDB, lambda _: None), "damaged"),
    "jpeg that lost its middle": (JPEG[:-200] + JPEG[-50:], "damaged|cut short"),
    "jpeg with too few rows": (jpeg_claiming(37, 210), "damaged|cut short"),
    "jpeg of 101 scans": (jpeg_of_scans(101), "scans"),
    "png with a wrong checksum": (patched(PNG, 29, bytes(4)), "damaged"),
    "png with changed data": (patched(PNG, 500, b"oops"), "damaged"),
    "png with no palette": (png(LEVELS, 3), "damaged"),
    "png of no height": (png(PIXELS, 2, claimed_size=(37, 0)), "damaged"),
    "png with too few rows": (png(PIXELS, 2, claimed_size=(37, 22)), "damaged|cut short"),
    "bmp of negative width": (bmp(PIXELS, 24, claimed_size=(-37, 21)), "damaged"),
    "bmp of 7 bits": (patched(BMP, 28, b"\7"), "damaged"),
    "bmp with pixels past its end": (patched(BMP, 10, b"\xf0\xff\xff\xff"), "damaged|cut short"),
}


@pytest.mark.parametrize("name", BAD_FILES)
def test_a_bad_file_is_refused_with_its_fault(server, name):
    file, fault = BAD_FILES[name]
    assert re.search(f"INVALID_ARGUMENT.*({fault})", refused(server, file))
    assert_near(seen(server, "whole", PNG), PIXELS, 0)


def test_any_amount_of_side_data_is_passed_over(server):
    """The libraries would take hours over the first, and minutes over the second."""
    markers = JPEG[:2] + b"\xff\xe1\0\2" * 4_000_000 + JPEG[2:]
    assert_near(seen(server, "whole", markers), shown(JPEG), 0)
    text = chunk(b"zTXt", b"a\0\0" + zlib.compress(bytes(30_000_000))[:-1] + b"?")
    for side in (text * 2000, chunk(b"eXIf", b""), chunk(b"tEXt", b"a\0b") * 5000):
        assert_near(seen(server, "whole", PNG[:33] + side + PNG[33:]), PIXELS, 0)


def test_a_png_s_orientation_may_have_a_jpeg_s_prefix(server):
    file = png(STORED_AS[6](PIXELS), 2, eXIf=exif(6))
    assert b"Exif\0\0" in file
    assert_near(seen(server, "whole", file), PIXELS, 0)


def test_a_hundred_scans_are_read(server):
    assert_near(seen(server, "whole", jpeg_of_scans(100)), np.full((8, 8, 3), 128), 0)


@pytest.mark.parametrize(
    "size", [(3000, 2001), (65_500, 65_500), (65_536, 1), (2**31 - 1,) * 2], ids=str
)
def test_a_header_that_claims_too_many_pixels_is_refused(server, size):
    files = [
        png(PIXELS, 2, claimed_size=size),
        png(PIXELS, 2, interlaced=True, claimed_size=size),
        bmp(PIXELS, 24, claimed_size=size),
        bmp(PIXELS, 24, top_down=True, claimed_size=size),
        bmp(LEVELS, 8, PALETTE, rle=True, claimed_size=size),
    ]
    if max(size) < 2**16:
        files += [jpeg_claiming(*size), jpeg_claiming(*size, "jpeg progressive")]
    for file in files:
        assert re.search(
            "RESOURCE_EXHAUSTED.*(max_photo_megapixels|65,?535)", refused(server, file)
        )


@pytest.mark.parametrize("size", [(3000, 2000), (65_535, 1), (1, 65_535)], ids=str)
def test_a_photo_at_the_limit_is_read(server, size):
    file = save(Image.new("L", size, 77))
    assert_near(seen(server, "stretch", file), np.full((48, 64, 3), 77), 0)


def test_random_damage_is_read_or_refused_and_harms_nothing_else(server):
    rng = np.random.default_rng(0)
    for file, _ in [*FORMS.values()] * 12:
        damaged = np.frombuffer(file, np.uint8).copy()
        reach = rng.choice([60, len(file)])
        damaged[rng.integers(reach, size=3)] = rng.choice([0, 1, 127, 128, 255], 3)
        try:
            server.client.infer("letterbox", photo_input(damaged.tobytes()))
        except InferenceServerException as error:
            assert re.search("INVALID_ARGUMENT|RESOURCE_EXHAUSTED", error.status())
    assert_near(seen(server, "whole", PNG), PIXELS, 0)
    assert server.metric("inferry_worker_restarts_total") == 0


def test_the_vision_route_needs_a_decoder(server):
    assert "decoder" in refusal(send(server, "whole", PNG))
