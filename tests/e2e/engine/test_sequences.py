"""Attention masks, memory at long lengths, and batches of mixed lengths, against ONNX Runtime."""

import json
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import onnx
import pytest
from decoders import LOWEST, WORDS, decoder, sentences
from harness import UNTIL_FULL, Daemon, noise, outputs_of, parameters_of, run
from onnx_builder import OnnxBuilder, assert_close, onnx_runtime
from tritonclient.utils import InferenceServerException

pytestmark = pytest.mark.many_kernels

MODELS = {
    "padding": decoder("padding"),
    "by_row_number": decoder("padding", by_row_number=True),
    "causal": decoder("causal", group=2),
    "causal_on_scores": decoder("causal", on_scores=True),
    "window": decoder("window", fill=-np.inf, group=4),
    "ahead": decoder("ahead"),
    "striped": decoder("striped", on_scores=True),
}


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("sequences")
    for name, model in MODELS.items():
        onnx.save(model, folder / f"{name}.onnx")
    return folder


@pytest.fixture(scope="module")
def server(folder):
    with Daemon(folder) as running:
        yield running


def inspect(path, length):
    return json.loads(
        run("inferry", "inspect", path, "--json", *["--shape", f"1,{length}"] * 2).stdout
    )


@pytest.mark.parametrize("name", MODELS)
def test_masks(folder, server, name):
    assert "Attention" in [
        step["operator"] for step in inspect(folder / f"{name}.onnx", 9)["steps"]
    ]
    for length in (1, 20, 131):
        inputs = sentences(4, length)
        assert_close(
            server.infer(name, *inputs), onnx_runtime(MODELS[name])(*inputs), context=length
        )


@pytest.mark.parametrize("name", MODELS)
def test_memory_grows_with_the_length_and_not_its_square(folder, name):
    short, long = (inspect(folder / f"{name}.onnx", n)["activation_bytes"] for n in (512, 4096))
    assert (long["planned"] <= 10 * short["planned"]) == (name != "striped")


@pytest.mark.parametrize("precision", ["fp32", "int8"])
def test_packed_requests_get_the_answers_that_they_get_alone(folder, precision):
    # Two have one length, one has several rows, and together they fill more than one pack.
    requests = [sentences(*size) for size in [(1, 7), (3, 5), (1, 1), (1, 7), (1, 600), (1, 500)]]
    flags = folder / "causal.onnx", "--precision", precision
    with Daemon(*flags) as server:
        alone = [server.infer("causal", *inputs) for inputs in requests]
    with Daemon(*flags, *UNTIL_FULL) as server, ThreadPoolExecutor(len(requests)) as pool:
        results = list(pool.map(lambda inputs: server.request("causal", *inputs), requests))
    assert {parameters_of(result)["batch_size"] for result in results} == {8}
    for result, expected in zip(results, alone, strict=True):
        assert_close(outputs_of(result), expected)


def test_single_rows_share_a_batch_in_a_model_with_no_batch_axis(folder):
    requests = [sentences(*size) for size in [(1, 7), (1, 7), (1, 30)]]
    flags = folder / "by_row_number.onnx", "--max-batch", 3, *UNTIL_FULL
    with Daemon(*flags) as server, ThreadPoolExecutor(len(requests)) as pool:
        assert server.client.get_model_config("by_row_number").config.max_batch_size == 0
        many = server.request("by_row_number", *sentences(4, 5))
        results = list(pool.map(lambda inputs: server.request("by_row_number", *inputs), requests))
    assert [parameters_of(result)["batch_size"] for result in (many, *results)] == [1, 3, 3, 3]
    for result, inputs in zip(results, requests, strict=True):
        assert_close(outputs_of(result), onnx_runtime(MODELS["by_row_number"])(*inputs))


def test_a_bad_token_in_a_pack_fails_its_own_request(folder):
    requests = [sentences(1, length) for length in (3, 9, 4)]
    requests[1][0][0, 8] = WORDS
    flags = "--max-batch", 3, "--max-delay-ms", 2000, "--always-wait"
    with Daemon(folder / "causal.onnx", *flags) as server, ThreadPoolExecutor(3) as pool:
        calls = [pool.submit(server.infer, "causal", *inputs) for inputs in requests]
        with pytest.raises(InferenceServerException, match="out of range"):
            calls[1].result()
        for i in (0, 2):
            assert_close(calls[i].result(), onnx_runtime(MODELS["causal"])(*requests[i]))


@pytest.mark.parametrize("family", ["wide", "grid"])
def test_a_selection_drops_a_nan_and_comes_before_the_padding_mask(tmp_path, family):
    b = OnnxBuilder()
    query, key, value = (b.input(1, 2, "s", 16) for _ in range(3))
    padding = b.input(1, "s")
    scores = b.MatMul(query, b.Transpose(key, perm=[0, 1, 3, 2]))
    positions = b.Range(0, b.Gather(b.Shape(query), 2), 1)
    conditions = np.tri(20, dtype=bool), b.LessOrEqual(positions, b.Unsqueeze(positions, [1]))
    masked = (b.Add(b.Where(seen, scores, LOWEST), padding) for seen in conditions)
    model = b.finish(*(b.MatMul(b.Softmax(own), value) for own in masked))
    onnx.save(model, tmp_path / "m.onnx")
    inputs = [noise(1, 2, 20, 16, seed=seed) for seed in range(3)] + [np.zeros((1, 20), np.float32)]
    inputs[1][0, 0, -1, 0] = np.nan
    inputs[3][0, :5] = LOWEST
    shapes = [f"--shape={','.join(map(str, x.shape))}" for x in inputs]
    assert run("inferry", "inspect", tmp_path / "m.onnx", *shapes).stdout.count(" Attention ") == 2
    with Daemon(tmp_path, "--family", family) as server:
        actual, expected = server.infer("m", *inputs), onnx_runtime(model)(*inputs)
    np.testing.assert_allclose(actual, expected, atol=1e-5)
