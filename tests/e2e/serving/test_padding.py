"""Requests of different sizes in one batch, against ONNX Runtime and LiteRT on each alone."""

from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import numpy as np
import onnx
import pytest
from harness import UNTIL_FULL, Daemon, litert, noise, parameters_of, wait_until
from onnx_builder import OnnxBuilder, assert_close, onnx_runtime
from PIL import Image
from random_networks import CHANNELS, random_onnx, random_tflite
from tflite_writer import ModelWriter, Quantization, options
from tritonclient.utils import InferenceServerException

DBNET = "ppocr_v3_det_dbnet_dynamic"
RECOGNISER = "ppocr_v2_rec_en"


def together(server, model, requests):
    """Sends all at once. Gives each one's outputs, or its error, and the batches' sizes."""

    def send(arrays):
        try:
            result = server.request(model, *arrays)
        except InferenceServerException as error:
            return str(error), None
        outputs = [result.as_numpy(output.name) for output in result.get_response().outputs]
        return outputs, parameters_of(result)["batch_size"]

    with ThreadPoolExecutor(len(requests)) as pool:
        answers, sizes = zip(*pool.map(send, requests), strict=True)
    return answers, list(sizes)


def padded(array, shape, value=0):
    margins = [(0, size - own) for own, size in zip(array.shape, shape, strict=True)]
    return np.pad(array, margins, constant_values=value)


def to_multiple(image, multiple):
    return padded(
        image, [*image.shape[:2], *(-(-n // multiple) * multiple for n in image.shape[2:])]
    )


def waste(server, model):
    return server.metric("inferry_batch_padding_ratio_sum", model=model)


@contextmanager
def serving(tmp_path, model, settings, *flags):
    """Serves an ONNX model or a TFLite file's bytes as "m"."""
    content = model if isinstance(model, bytes) else model.SerializeToString()
    (tmp_path / "m.model").write_bytes(content)
    (tmp_path / "config").write_text(f'model {{ path: "m.model" {settings} }}')
    with Daemon("--config", tmp_path / "config", *flags) as server:
        yield server


@pytest.fixture(scope="module")
def ocr(shared):
    files = [shared / f"models/{name}.onnx" for name in (DBNET, RECOGNISER)]
    with Daemon(*files, "--pad-multiple", 32, "--split-cpu", 2, *UNTIL_FULL) as server:
        yield server


def page(shared, height, width):
    photo = Image.open(shared / "images/page_text.png").convert("RGB").resize((width, height))
    return np.ascontiguousarray(np.float32(photo).transpose(2, 0, 1)[None] / 127.5 - 1)


def relative_error(actual, expected):
    """As the goldens measure it."""
    assert actual.shape == expected.shape
    floor = 0.01 * np.sqrt(expected.size)
    return np.linalg.norm(actual - expected) / max(np.linalg.norm(expected), floor)


def test_64_pages_of_different_sizes_meet_in_batches_and_keep_their_answers(ocr, shared):
    images = [page(shared, 70 + 5 * (i * 27 % 64), 131 + 6 * i) for i in range(64)]
    answers, sizes = together(ocr, DBNET, [[image] for image in images])
    assert sizes == [8] * 64
    reference = onnx_runtime(shared / f"models/{DBNET}.onnx")
    errors, gaps = [], []
    for image, (mask,) in zip(images, answers, strict=True):
        height, width = image.shape[2:]
        expected = reference(to_multiple(image, 32))[0][:, :, :height, :width]
        errors.append(relative_error(mask, expected))
        gaps.append(np.abs(mask - expected).max())
    print(f"\nworst relative error {max(errors):.2g}, worst element {max(gaps):.2g}")
    assert max(errors) <= 2e-4
    assert sum((mask > 0.3).any() for (mask,) in answers) > 48
    assert 0.05 < waste(ocr, DBNET) / 8 < 0.2


def test_64_lines_of_different_widths_meet_in_batches_and_keep_their_answers(ocr, shared):
    images = [np.ascontiguousarray(page(shared, 191, 40 + 7 * i)[:, :, 4:36]) for i in range(64)]
    answers, sizes = together(ocr, RECOGNISER, [[image] for image in images])
    assert sizes == [8] * 64
    reference = onnx_runtime(shared / f"models/{RECOGNISER}.onnx")
    errors, gaps = [], []
    for image, (letters,) in zip(images, answers, strict=True):
        expected = reference(to_multiple(image, 32))[0][:, : -(-image.shape[3] // 4)]
        errors.append(relative_error(letters, expected))
        gaps.append(np.abs(letters - expected).max())
    print(f"\nworst relative error {max(errors):.2g}, worst element {max(gaps):.2g}")
    assert max(errors) <= 2e-4


SEEDS = range(10)


@pytest.fixture(scope="module")
def random_server(tmp_path_factory):
    folder = tmp_path_factory.mktemp("random")
    config = []
    for seed in SEEDS:
        onnx.save(random_onnx(seed), folder / f"onnx{seed}.onnx")
        (folder / f"tflite{seed}.tflite").write_bytes(random_tflite(seed))
        config.append(f'model {{ path: "onnx{seed}.onnx" name: "by8_{seed}" pad_multiple: 8 }}')
    (folder / "config").write_text("\n".join(config))
    flags = ["--config", folder / "config", "--max-batch", 8, "--transfer", "copy", *UNTIL_FULL]
    with Daemon(folder, *flags) as server:
        yield server


def random_images(seed):
    """Eight items in seven requests, two of which have one size."""
    rng = np.random.default_rng(seed)
    sizes = [rng.integers(1, 30, 2) for _ in range(6)]
    return [
        np.float32(rng.normal(size=(2 if i == 3 else 1, CHANNELS, *size)))
        for i, size in enumerate([*sizes, sizes[0]])
    ]


@pytest.mark.parametrize("seed", SEEDS)
def test_no_answer_of_a_random_network_depends_on_its_batch(random_server, seed):
    reference = onnx_runtime(random_onnx(seed))
    for turn in range(3):
        images = random_images([seed, turn])
        requests = [[image] for image in images]
        answers, sizes = together(random_server, f"onnx{seed}", requests)
        assert sizes == [8] * 7
        for image, answer in zip(images, answers, strict=True):
            assert_close(answer, reference(image))

        answers, _ = together(random_server, f"by8_{seed}", requests)
        for image, answer in zip(images, answers, strict=True):
            rounded = to_multiple(image, 8)
            whole, vector = reference(rounded)
            height, width = answer[0].shape[2:]
            assert_close(answer, [whole[:, :, :height, :width], vector])
            # What is cut off is the padding's share, at the rate at which the output grows.
            larger = reference(padded(rounded, np.add(rounded.shape, [0, 0, 128, 128])))[0]
            rates = np.subtract(larger.shape, whole.shape) / 128
            share = np.floor(np.subtract(rounded.shape, image.shape) * rates)
            assert list(answer[0].shape) == np.maximum(whole.shape - share, 1).tolist()

        images = [np.ascontiguousarray(image.transpose(0, 2, 3, 1)) for image in images]
        answers, sizes = together(random_server, f"tflite{seed}", [[image] for image in images])
        assert sizes == [8] * 7
        for image, answer in zip(images, answers, strict=True):
            alone = [litert(random_tflite(seed), [item[None]])[0] for item in image]
            assert_close(answer, [np.concatenate(alone)])
    assert waste(random_server, f"onnx{seed}") == 0


def shrinking():
    """Gives an image that is 2 smaller, its mean, and its pixels in one list."""
    b = OnnxBuilder()
    image = b.Conv(b.input("n", 2, "h", "w"), b.weights(3, 2, 3, 3), b.weights(3))
    return b.finish(image, b.GlobalAveragePool(image), b.Reshape(image, [0, 3, -1]))


def test_zeros_gives_the_padded_item_s_answer_cropped_where_it_follows_the_input(tmp_path):
    images = [noise(1, 2, 6, 11), noise(2, 2, 9, 7)]
    reference = onnx_runtime(shrinking())
    with serving(tmp_path, shrinking(), "", "--padding=zeros", "--max-batch=3", *UNTIL_FULL) as s:
        answers, sizes = together(s, "m", [[image] for image in images])
        assert waste(s, "m") == pytest.approx(1 - (6 * 11 + 2 * 9 * 7) / (3 * 9 * 11))
    assert sizes == [3, 3]
    for image, answer in zip(images, answers, strict=True):
        rows, _, height, width = image.shape
        whole, mean, pixels = reference(padded(image, (rows, 2, 9, 11)))
        assert_close(answer, [whole[:, :, : height - 2, : width - 2], mean, pixels])
        assert np.abs(mean - reference(image)[1]).max() > 0.01


def test_cropping_takes_off_the_padding_s_share_and_no_more(tmp_path):
    b = OnnxBuilder()
    image, sound = b.input("n", 4, "h", "w"), b.input("n", 1, "samples")
    grouped = b.InstanceNormalization(b.Reshape(image, [0, 2, -1]), np.ones(2), np.zeros(2))
    shapes = {
        b.Pad(image, [0, 0, 4, 4] * 2): (1, 4, 48, 108),
        b.Conv(image, b.weights(1, 4, 5, 5)): (1, 1, 36, 96),
        b.Reshape(grouped, b.Shape(image)): (1, 4, 40, 100),
        b.Resize(b.GlobalAveragePool(image), None, None, b.Shape(image)): (1, 4, 40, 100),
        b.Slice(image, [0], [90], [3]): (1, 4, 40, 90),
        b.Resize(image, None, None, b.Min(b.Shape(image), [90])): (1, 4, 64, 90),
        b.Conv(sound, b.weights(1, 1, 400), strides=[320]): (1, 1, 12),
        b.Resize(sound, None, None, b.Concat([1, 1], b.size(image, 3), axis=0)): (1, 1, 100),
    }
    inputs = [noise(1, 4, 40, 100), noise(1, 1, 4001)]
    model = b.finish(*shapes)
    with serving(tmp_path, model, "pad_multiple: 32") as server:
        answer = server.infer("m", *inputs)
    whole = onnx_runtime(model)(*(to_multiple(tensor, 32) for tensor in inputs))
    corners = [tuple(map(slice, shape)) for shape in shapes.values()]
    assert_close(answer, [tensor[corner] for tensor, corner in zip(whole, corners, strict=True)])


def test_zeros_crops_after_a_long_stride(tmp_path):
    b = OnnxBuilder()
    model = b.finish(b.Conv(b.input("n", 1, "samples"), b.weights(1, 1, 400), strides=[320]))
    sounds = [noise(1, 1, 4000), noise(1, 1, 8000)]
    with serving(tmp_path, model, "padding: zeros max_batch_size: 2", *UNTIL_FULL) as server:
        answers, _ = together(server, "m", [[sound] for sound in sounds])
    for sound, answer in zip(sounds, answers, strict=True):
        assert_close(answer, onnx_runtime(model)(sound))


def test_a_request_that_fits_only_alone_is_not_filled_up(tmp_path):
    b = OnnxBuilder()
    x = b.input("n", "length")
    model = b.finish(b.ReduceMax(b.Mul(b.Unsqueeze(x, [1]), b.Unsqueeze(x, [2])), axes=[1]))
    line = noise(1, 2100)
    with serving(tmp_path, model, "max_batch_size: 64 batch_sizes: 64") as server:
        assert_close(server.infer("m", line), onnx_runtime(model)(line))


def test_off_batches_only_equal_sizes(tmp_path):
    images = [noise(1, 2, 6, 6 + i % 2, seed=i) for i in range(4)]
    with serving(tmp_path, shrinking(), "padding: off max_batch_size: 2", *UNTIL_FULL) as server:
        first = ThreadPoolExecutor(2).map(lambda image: server.infer("m", image), images[:2])
        wait_until(lambda: server.metric("inferry_queue_items") == 2)
        second, sizes = together(server, "m", [[image] for image in images[2:]])
        for image, answer in zip(images, [*first, *second], strict=True):
            assert_close(answer, onnx_runtime(shrinking())(image))
    assert sizes == [2, 2]


def test_several_inputs_are_padded_and_each_output_follows_its_own(tmp_path):
    b = OnnxBuilder()
    tokens, mask = b.input("n", "s", dtype=np.int64), b.input("n", "s")
    memory = b.input("n", "t", 4)
    words = b.Mul(b.Gather(b.weights(50, 4), tokens), b.Unsqueeze(mask, [2]))
    scores = b.MatMul(words, b.Transpose(memory, perm=[0, 2, 1]))
    model = b.finish(scores, b.ReduceSum(words, [1], keepdims=0))
    requests = [
        [np.arange(s)[None] + 7, noise(1, s), noise(1, t, 4)] for s, t in [(3, 9), (6, 2), (4, 4)]
    ]
    for mode in ("exact", "zeros"):
        settings = f"padding: {mode} pad_multiple: 4 max_batch_size: 3"
        with serving(tmp_path, model, settings, *UNTIL_FULL) as server:
            answers, sizes = together(server, "m", requests)
        assert sizes == [3] * 3
        for request, answer in zip(requests, answers, strict=True):
            assert_close(answer, onnx_runtime(model)(*request))


def quantized_tflite_sum(dtype, zero_point):
    writer = ModelWriter("sum")
    x = writer.input("x", (1, -1), dtype, Quantization([0.5], [zero_point]))
    reals = writer.operator("DEQUANTIZE", [x], (1, -1))
    table = options("ReducerOptions", keepDims=True)
    writer.output(writer.operator("SUM", [reals, np.array([1])], (1, 1), table), "y")
    return writer.to_bytes()


def quantized_onnx_sum(dtype, zero_point):
    b = OnnxBuilder(21)
    reals = b.DequantizeLinear(b.input("n", "s", dtype=dtype), 0.5, np.array(zero_point, dtype))
    return b.finish(b.ReduceSum(reals, [1]))


@pytest.mark.parametrize("build", [quantized_tflite_sum, quantized_onnx_sum])
@pytest.mark.parametrize(("dtype", "zero_point"), [("uint8", 100), ("int8", -3), ("int16", 300)])
def test_quantized_inputs_are_padded_with_the_real_zero(tmp_path, build, dtype, zero_point):
    with serving(tmp_path, build(dtype, zero_point), "pad_multiple: 8") as server:
        (total,) = server.infer("m", np.array([[2, 4, 10]], dtype) + np.array(zero_point, dtype))
    assert total.tolist() == [[8]]


def test_batch_sizes_fill_a_batch_and_the_filling_is_dropped(tmp_path):
    with serving(tmp_path, shrinking(), "batch_sizes: [1, 4, 8]") as server:
        wasted = 0
        for rows, filled in [(1, 1), (3, 4), (5, 8), (8, 8)]:
            image = noise(rows, 2, 5, 6)
            assert_close(server.infer("m", image), onnx_runtime(shrinking())(image))
            wasted += 1 - rows / filled
            assert waste(server, "m") == pytest.approx(wasted)


def test_a_file_fixed_at_four_rows_takes_up_to_four_requests_in_a_run(tmp_path):
    b = OnnxBuilder()
    image = b.Conv(b.input(4, 2, 5, 5), b.weights(3, 2, 3, 3))
    model = b.finish(b.Softmax(b.Reshape(image, [4, 27])))
    rows = noise(4, 2, 5, 5)
    (expected,) = onnx_runtime(model)(rows)
    with serving(tmp_path, model, "", *UNTIL_FULL) as server:
        answers, sizes = together(server, "m", [[row[None]] for row in rows])
        assert sizes == [4] * 4
        assert_close([answer[0] for (answer,) in answers], expected)
    with serving(tmp_path, model, "") as server:
        assert_close(server.infer("m", rows), [expected])
        assert_close(server.infer("m", rows[1:]), [expected[1:]])
        assert waste(server, "m") == 0.25
        order = [3, 0, 1, 2, 1]
        assert_close(server.infer("m", rows[order]), [expected[order]])


def test_the_batch_axis_is_not_padded_when_batching_is_off(tmp_path):
    image = noise(3, 2, 8, 8)
    with serving(tmp_path, shrinking(), "max_batch_size: 0 pad_multiple: 8") as server:
        assert_close(server.infer("m", image), onnx_runtime(shrinking())(image))
        assert waste(server, "m") == 0


@pytest.mark.parametrize("mode", ["exact", "zeros"])
def test_a_bad_size_an_empty_tensor_and_a_nan_harm_no_other_request(tmp_path, mode):
    good = [noise(1, 2, 8, 8, seed=seed) for seed in range(2)]
    poisoned = np.full((1, 2, 8, 7), np.nan, np.float32)
    requests = [[image] for image in [*good, poisoned, noise(1, 2, 2, 8), noise(1, 2, 0, 8)]]
    settings = f"padding: {mode} max_batch_size: 4"
    with serving(tmp_path, shrinking(), settings, *UNTIL_FULL) as server:
        sending = ThreadPoolExecutor(1).submit(together, server, "m", requests)
        # The three that are left wait for a fourth again, which shows that they stay together.
        failures = {"name": "inferry_requests_total", "code": "INVALID_ARGUMENT"}
        wait_until(lambda: server.metric("inferry_requests_total") >= 2)
        assert server.metric(**failures) == 2
        server.infer("m", good[0])
        answers, sizes = sending.result()
        assert server.metric("inferry_worker_restarts_total") == 0
    assert sizes == [4, 4, 4, None, None]
    for image, answer in zip(good, answers, strict=False):
        assert_close(answer, onnx_runtime(shrinking())(image))
    assert np.isnan(answers[2][0]).all()
    assert 'input "input0": height 2 (axis 2) is too small; the least is 3' in answers[3]
    assert "height 0 (axis 2) is too small" in answers[4]


def test_dbnet_says_which_multiple_it_needs(shared):
    with Daemon(shared / f"models/{DBNET}.onnx") as server:
        answers, _ = together(server, DBNET, [[noise(1, 3, 100, 64)], [noise(1, 3, 96, 40)]])
    advice = "is not a multiple of 32; resize it or set pad_multiple: 32"
    assert f'input "x": height 100 (axis 2) {advice}' in answers[0]
    assert f'input "x": width 40 (axis 3) {advice}' in answers[1]


def test_sizes_past_the_limits_are_refused_before_memory_is_taken(tmp_path):
    b = OnnxBuilder()
    model = b.finish(b.Resize(b.input("n", 1, "h", "w"), None, [1.0, 1.0, 64.0, 64.0]))
    with serving(tmp_path, model, "pad_multiple: 256") as server:
        before = server.metric("inferry_device_memory_bytes")
        thin, large = together(server, "m", [[noise(1, 1, 1, 500_000)], [noise(1, 1, 300, 300)]])[0]
        assert server.metric("inferry_device_memory_bytes") == before
    assert "RESOURCE_EXHAUSTED" in thin
    assert "max_request_mb allows" in thin
    assert "over the limit of 268435456 elements" in large
