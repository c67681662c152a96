"""The memory limit, and the memory that batches leave behind."""

import socket
from contextlib import ExitStack, closing
from http.client import HTTPConnection

import onnx
import pytest
from harness import Daemon, noise, wait_until
from load import peak_mb, resident_mb
from onnx_builder import OnnxBuilder, assert_close, onnx_runtime
from repositories import added, adder, write
from tritonclient.utils import InferenceServerException

SMALL, LARGE = noise(1, 4, 16, 16), noise(1, 4, 1200, 1200)


def widening():
    """Its pooling needs the whole of a tensor eight times the input's size."""
    b = OnnxBuilder()
    x = b.Conv(b.input("n", 4, "h", "w"), b.weights(32, 4, 1, 1))
    return b.finish(b.Conv(b.Mul(x, b.GlobalMaxPool(x)), b.weights(4, 32, 1, 1)))


@pytest.mark.parametrize("transfer", ["map", "copy"])
def test_a_peak_s_memory_comes_back_under_small_requests(tmp_path, transfer):
    onnx.save(model := widening(), tmp_path / "m.onnx")
    (tmp_path / "config").write_text(f"transfer: {transfer}")
    reference = onnx_runtime(model)
    with Daemon(tmp_path / "m.onnx", "--config", tmp_path / "config") as server:

        def worker_mb_after(image):
            assert_close(server.infer("m", image), reference(image))
            return resident_mb(server.workers()["cpu0"])

        before = worker_mb_after(SMALL)
        assert worker_mb_after(LARGE) > before + 200
        wait_until(lambda: worker_mb_after(SMALL) < before + 10, 60)
        wait_until(lambda: resident_mb(server.process.pid, "RssShmem") < 5, 60)
        assert worker_mb_after(LARGE) > before + 200


def test_models_share_one_arena(tmp_path):
    for name in "abc":
        onnx.save(widening(), tmp_path / f"{name}.onnx")
    image = noise(1, 4, 128, 128)
    with Daemon(tmp_path) as server:
        sizes = []
        for name in "abc":
            assert_close(server.infer(name, image), onnx_runtime(widening())(image))
            sizes.append(server.metric("inferry_device_memory_bytes"))
    assert sizes[0] > 8 * image.nbytes
    assert sizes[2] - sizes[0] < image.nbytes


def test_batches_shrink_to_the_room_and_only_a_huge_request_is_refused(tmp_path):
    """A row needs about 70 MB, so three do not fit together."""
    onnx.save(model := widening(), tmp_path / "m.onnx")
    (tmp_path / "config").write_text("max_request_mb: 60  max_batch_mb: 60")
    rows = noise(4, 4, 640, 640)
    with Daemon(tmp_path, "--config", tmp_path / "config", "--memory-limit-mb", 440) as server:
        assert_close(server.infer("m", rows), onnx_runtime(model)(rows))
        with pytest.raises(InferenceServerException, match="that memory_limit_mb allows"):
            server.infer("m", noise(1, 4, 1500, 1500))
        assert_close(server.infer("m", SMALL), onnx_runtime(model)(SMALL))
        assert peak_mb(server.workers()["cpu0"]) < 400
        assert server.metric("inferry_worker_restarts_total") == 0


def test_unread_answers_are_bounded_and_leave_room_for_another_model(tmp_path):
    write(tmp_path, {"big.onnx": adder(1, ("n", "length")), "small.onnx": adder(2)})
    body = noise(1, 1 << 20).tobytes()
    headers = {"Inference-Header-Content-Length": "0"}
    with Daemon(tmp_path, "--memory-limit-mb", 300) as server, ExitStack() as stack:
        before = server.metric("inferry_memory_claimed_bytes")
        statuses = []
        for _ in range(60):
            reader = stack.enter_context(closing(HTTPConnection(server.http_url)))
            reader.connect()
            reader.sock.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 4096)
            reader.request("POST", "/v2/models/big/infer", body * 2, headers)
            statuses.append(stack.enter_context(reader.getresponse()).status)
        assert set(statuses) == {200, 503}
        assert peak_mb(server.process.pid) < 300
        assert added(server, "small") == 2
        stack.close()
        wait_until(lambda: server.metric("inferry_memory_claimed_bytes") < before + 5e6, 60)
