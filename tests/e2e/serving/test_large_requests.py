"""Requests of more rows than a batch has."""

import os
import signal
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import onnx
import pytest
from harness import SHAPES, Daemon, litert, noise, wait_until
from onnx_builder import OnnxBuilder, assert_close, onnx_runtime
from tritonclient.utils import InferenceServerException

IMAGES = noise(1000, 24, 32, 3)


@pytest.fixture(scope="module")
def lookup(tmp_path_factory):
    b = OnnxBuilder()
    x, ids = b.input("n", 3), b.input("n", dtype=np.int64)
    path = tmp_path_factory.mktemp("lookup") / "lookup.onnx"
    onnx.save(b.finish(b.Add(x, b.Gather(b.weights(10, 3), ids)), b.Neg(x)), path)
    return path


def rows_for_lookup(count):
    return noise(count, 3, seed=count), np.arange(count) % 7


def test_a_thousand_rows_get_the_answers_of_a_thousand_requests(daemon):
    (together,) = daemon.infer("shapes", IMAGES)
    alone = [daemon.infer("shapes", image[None])[0][0] for image in IMAGES]
    np.testing.assert_allclose(together, alone, atol=1e-6)
    np.testing.assert_allclose(together, litert(SHAPES.read_bytes(), [IMAGES])[0], atol=2e-5)


@pytest.mark.parametrize("flags", [(), ("--padding", "zeros"), ("--max-batch", 1)])
def test_concurrent_ones_keep_their_rows_apart(lookup, flags):
    requests = [rows_for_lookup(count) for count in (9, 1, 16, 17, 301, 8, 1000)]
    with Daemon(lookup, "--split-cpu", 2, *flags) as server, ThreadPoolExecutor(7) as pool:
        answers = list(pool.map(lambda arrays: server.infer("lookup", *arrays), requests))
    for arrays, answer in zip(requests, answers, strict=True):
        assert_close(answer, onnx_runtime(str(lookup))(*arrays))


def test_one_bad_row_fails_its_request_and_no_other(lookup):
    x, ids = rows_for_lookup(100)
    with Daemon(lookup) as server:
        with pytest.raises(InferenceServerException, match="99"):
            server.infer("lookup", x, np.where(np.arange(100) == 50, 99, ids))
        assert_close(server.infer("lookup", x, ids), onnx_runtime(str(lookup))(x, ids))


@pytest.mark.parametrize("event", ["killed worker", "shutdown"])
def test_one_that_has_begun_is_finished(lookup, tmp_path, event):
    arrays = rows_for_lookup(5000)
    (tmp_path / "config").write_text("max_batch_size: 1 max_queue_items: 1")
    with Daemon(lookup, "--config", tmp_path / "config") as server, ThreadPoolExecutor() as pool:
        answer = pool.submit(server.infer, "lookup", *arrays)
        wait_until(lambda: server.client.get_inference_statistics().model_stats[0].execution_count)
        if event == "shutdown":
            server.process.terminate()
        else:
            os.kill(server.workers()["cpu0"], signal.SIGKILL)
        assert_close(answer.result(), onnx_runtime(str(lookup))(*arrays))
        if event == "shutdown":
            assert server.process.wait() == 0
