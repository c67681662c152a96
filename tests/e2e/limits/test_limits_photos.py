"""The limits on photos."""

from concurrent.futures import ThreadPoolExecutor

import grpc
import numpy as np
import pytest
from harness import wait_until
from limits_table import DEFAULT, MIB, limited, trial
from onnx_builder import OnnxBuilder
from photo_client import PLAIN, answer_of, photo_input, post, send
from photo_models import ANCHORS, COLOUR, NAMES, export_properties, tflite_head
from photo_writers import jpeg_of_scans, png, save
from PIL import Image
from tritonclient.grpc import service_pb2

PIXELS = np.zeros((2, 2, 3), np.uint8)
TINY = png(PIXELS, 2)
ROUTE = "/v1/vision/custom/m"
MASK = f'{PLAIN} decoder: "mask"  scores: logits  width: 8  height: 8'
FILES = {"m.onnx": COLOUR, "m.photo.textproto": MASK}


@pytest.fixture(scope="module")
def usual(tmp_path_factory):
    with limited(tmp_path_factory.mktemp("usual"), files=FILES) as daemon:
        yield daemon


def size_seen(daemon, photo, model="m"):
    answer = answer_of(daemon.client.infer(model, photo_input(photo)))
    return answer["width"], answer["height"]


@trial("Pixels of a photo", 6, DEFAULT)
def test_pixels(limit, tmp_path):
    width, height = limit.value // 2000, 2000
    grey = Image.new("RGB", (width, height), "grey")
    with limited(tmp_path, limit.config, files=FILES) as daemon:
        for photo in (save(grey, compress_level=1), save(grey, "JPEG", progressive=True)):
            assert size_seen(daemon, photo) == (width, height)
        for size in ((width, height + 1), (65_000, 65_000), (2**31 - 1,) * 2):
            with limit.refusal():
                size_seen(daemon, png(PIXELS, 2, interlaced=True, claimed_size=size))


@trial("A side of a photo")
def test_side(limit, usual):
    for size in ((limit.value, 1), (1, limit.value)):
        assert size_seen(usual, save(Image.new("L", size))) == size
    for size in ((limit.value + 1, 1), (1, 10**8)):
        with limit.refusal():
            size_seen(usual, png(PIXELS, 2, claimed_size=size))


@trial("Scans of a progressive JPEG")
def test_scans(limit, usual):
    assert size_seen(usual, jpeg_of_scans(limit.value)) == (8, 8)
    over = jpeg_of_scans(limit.value + 1)
    for photo in (over, over[:-2] + over[-13:-2] * 10**6 + over[-2:]):
        with limit.refusal():
            size_seen(usual, photo)


def post_form(daemon, *other_headers):
    """A part with the photo, and an empty one for each of these."""
    parts = [b"%b\r\n\r\n" % header for header in other_headers]
    parts.append(b"Content-Disposition: form-data; name=image\r\n\r\n" + TINY)
    form = b"".join(b"--edge\r\n%b\r\n" % part for part in parts) + b"--edge--\r\n"
    headers = {"Content-Type": "multipart/form-data; boundary=edge"}
    return post(daemon, ROUTE, data=form, headers=headers)


FIELD = b"Content-Disposition: form-data; name=other"


@trial("Parts of a form")
def test_parts(limit, usual):
    assert post_form(usual, *[FIELD] * (limit.value - 1))[0] == 200
    for count in (limit.value, 200_000):
        limit.refused(post_form(usual, *[FIELD] * count))


@trial("The header of a form's part")
def test_part_header(limit, usual):
    assert post_form(usual, FIELD.ljust(limit.value - 4))[0] == 200
    for size in (limit.value + 1, 50 * MIB):
        limit.refused(post_form(usual, FIELD.ljust(size)))


@trial("A request's `max_results`")
def test_results(limit, usual):
    assert send(usual, "m", TINY, max_results=limit.value)[0] == 200
    for count in (limit.value + 1, 10**30):
        limit.refused(send(usual, "m", TINY, max_results=count))


@pytest.mark.full
@trial("Classes of a mask")
def test_mask_classes(limit, tmp_path):
    files = {}
    for classes in (limit.value, limit.value + 1, 100_000):
        b = OnnxBuilder()
        scores = b.Conv(b.input(1, 3, 8, 8), b.weights(classes, 3, 1, 1))
        files[f"{classes}.onnx"] = b.finish(scores).SerializeToString()
        files[f"{classes}.photo.textproto"] = f'{PLAIN} decoder: "mask"'
    with limited(tmp_path, files=files) as daemon:
        assert size_seen(daemon, TINY, str(limit.value)) == (2, 2)
        for classes in (limit.value + 1, 100_000):
            with limit.refusal():
                size_seen(daemon, TINY, str(classes))


@pytest.mark.full
@trial("A file in a TFLite model's metadata")
def test_metadata_file(limit, tmp_path):
    values = np.zeros((4 + len(NAMES), ANCHORS), np.float32)
    sizes = {"under": limit.value - 1000, "over": limit.value, "far": 20 * limit.value}
    files = {
        f"{name}.tflite": tflite_head(values, 0, export_properties(more=" " * size))
        for name, size in sizes.items()
    }
    with limited(tmp_path, files=files) as daemon:
        assert size_seen(daemon, TINY, "under") == (2, 2)
        for name in ("over", "far"):
            with limit.refusal():
                size_seen(daemon, TINY, name)


def flood(limit, folder, photo, room):
    """One thread decodes, far more slowly than the photos come."""
    request = service_pb2.ModelInferRequest(model_name="m")
    request.inputs.add(name="photo", datatype="BYTES", shape=[1])
    request.raw_input_contents.append(len(photo).to_bytes(4, "little") + photo)
    message = request.SerializeToString()
    with (
        limited(folder, limit.config + "photo_threads: 1", files=FILES) as daemon,
        grpc.insecure_channel(daemon.url) as channel,
    ):
        method = channel.unary_unary("/inference.GRPCInferenceService/ModelInfer")

        def failures(count):
            calls = [method.future(message) for _ in range(count)]
            return [call for call in calls if call.exception()]

        assert failures(room) == []
        refused = failures(10 * room)
        assert 0 < len(refused) <= 9 * room
        for call in refused:
            limit.refused(call.exception())


@pytest.mark.full
@trial("Photos that wait to be decoded for one model")
def test_waiting_photos(limit, tmp_path):
    flood(limit, tmp_path, save(Image.new("L", (1000, 1000))), limit.value)


@pytest.mark.full
@trial("Bytes of photos that wait to be decoded", 1)
def test_bytes_of_waiting_photos(limit, tmp_path):
    flood(
        limit,
        tmp_path,
        save(Image.new("L", (3000, 3000))).ljust(limit.value // 16 - 1024, b"\0"),
        16,
    )


@trial("Host memory of the daemon and its workers", 240)
def test_memory(limit, tmp_path):
    """A progressive JPEG takes 6 bytes a pixel to decode."""

    def progressive(side):
        return save(Image.new("RGB", (side, side)), "JPEG", progressive=True, subsampling=0)

    with limited(tmp_path, limit.config, files=FILES) as daemon:
        with limit.refusal():
            size_seen(daemon, progressive(6000))
        photo = progressive(3400)
        assert size_seen(daemon, photo) == (3400, 3400)

        def find_no_room():
            with ThreadPoolExecutor(8) as pool:
                calls = [pool.submit(size_seen, daemon, photo) for _ in range(8)]
            return next(filter(None, (call.exception() for call in calls)), None)

        limit.refused(wait_until(find_no_room))
