"""Failures that must show in the log, the metrics or a check, and clients that must do no harm."""

import re
import socket
import struct
import sysconfig
from pathlib import Path

import grpc
import numpy as np
import pytest
from harness import (
    BIN,
    PATIENCE_SECONDS,
    SHAPES,
    Daemon,
    assert_right,
    noise,
    run,
    wait_until,
)
from load import descriptors, encode_inputs
from onnx_builder import OnnxBuilder
from raw_grpc import await_answer, call_bytes, frame
from raw_http import INFER, body, connect
from repositories import ROW, added, adder, adder_with_external_data, write
from tritonclient.utils import InferenceServerException

PING, GOAWAY, WINDOW_UPDATE = 6, 7, 8
ACKNOWLEDGED, WIDEST = 1, 2**31 - 1


def test_every_failed_request_is_counted_and_few_are_logged(tmp_path):
    write(tmp_path, {"one.onnx": adder(1), "config": "max_request_mb: 1"})
    with Daemon(tmp_path, "--config", tmp_path / "config") as daemon:
        assert "compiling model one" in daemon.log()
        for path, text, headers, model, code in [
            (INFER, "{", {}, "one", "INVALID_ARGUMENT"),
            (INFER, body(), {"Origin": "null"}, "one", "PERMISSION_DENIED"),
            (INFER, None, {"Content-Length": 2 << 20}, "one", "RESOURCE_EXHAUSTED"),
            ("/v1/vision/detection", "photo", {}, "", "NOT_FOUND"),
            ("/v1/vision/custom/%0Aforged", "", {}, "", "INVALID_ARGUMENT"),
        ]:
            for _ in range(20):
                assert daemon.http("POST", path, text, headers)[0] >= 400
            assert daemon.metric("inferry_requests_total", model=model, code=code) == 20
            lines = re.findall(f"warning a request.*{model} failed with {code}", daemon.log())
            assert 1 <= len(lines) < 10
        with grpc.insecure_channel(daemon.url) as channel, pytest.raises(grpc.RpcError):
            channel.unary_unary("/inference.GRPCInferenceService/ModelInfer")(b"\xff")
        assert daemon.metric("inferry_requests_total", model="", code="INVALID_ARGUMENT") == 21


def test_the_log_level_has_a_flag():
    result = run(
        "inferryd", SHAPES, "--listen", "0.0.0.0", "--check-config", "--log-level", "error"
    )
    assert (result.returncode, result.stderr) == (0, "")


@pytest.mark.parametrize(
    ("name", "flags", "message"),
    [
        ("a.textproto", [], "a config file goes after --config"),
        ("a.onnx", [], "not a TFLite or ONNX model"),
        ("b.onnx", ["--default-detector", "c"], 'default_detector names "c"'),
    ],
)
def test_the_check_fails_what_would_not_serve(tmp_path, name, flags, message):
    write(tmp_path, {"a.textproto": "grpc_port: 1", "a.onnx": "<html>", "b.onnx": adder(1)})
    result = run("inferryd", tmp_path / name, "--check-config", *flags)
    assert (result.returncode, message in result.stderr) == (1, True), result.stderr


def test_the_watch_and_the_digest_cover_external_data(tmp_path):
    def digests():
        return {s.labels["sha256"] for s in daemon.samples() if s.name == "inferry_model_info"}

    write(tmp_path, {**adder_with_external_data(1), "config": "watch_seconds: 0.1"})
    with Daemon(tmp_path / "m.onnx", "--config", tmp_path / "config") as daemon:
        before = digests()
        write(tmp_path, {"weights.bin": adder_with_external_data(2)["weights.bin"]})
        wait_until(lambda: added(daemon, "m") == 2)
        assert digests() - before


@pytest.mark.parametrize(
    ("policy", "is_heeded"),
    [
        (None, True),
        ("", False),
        ("allow_timeout_override: true", False),
        ("default_timeout_microseconds: 600000000", False),
        ("allow_timeout_override: true  default_timeout_microseconds: 600000000", True),
    ],
)
def test_with_a_config_pbtxt_a_timeout_needs_what_triton_needs(tmp_path, policy, is_heeded):
    write(tmp_path, {"m/1/model.onnx": adder(1)})
    if policy is not None:
        config = f"dynamic_batching {{ default_queue_policy {{ {policy} }} }}"
        write(tmp_path, {"m/config.pbtxt": config})
    with Daemon(tmp_path) as daemon:
        try:
            daemon.request("m", ROW, timeout=1)
            assert not is_heeded
        except InferenceServerException as error:
            assert (is_heeded, "within its timeout" in str(error)) == (True, True)


def test_keepalive_pings_do_not_end_an_idle_stream(daemon):
    """By gRPC's default, the third ping within five minutes is one too many."""
    with connect(daemon.url) as connection, connection.makefile("rb") as frames:
        connection.sendall(call_bytes("ModelStreamInfer", b"", window=WIDEST))
        for number in range(10):
            connection.sendall(frame(PING, 0, 0, bytes([number] * 8)))
            while (header := frames.read(9))[3:5] != bytes([PING, ACKNOWLEDGED]):
                assert header[3] != GOAWAY
                frames.read(int.from_bytes(header[:3]))
            assert frames.read(8) == bytes([number] * 8)


def freeze_with_an_answer_pending(daemon, method):
    """It allows all of 32 MB, and then stops reading its socket."""
    connection = connect(daemon.url)
    connection.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 4096)
    call = call_bytes(method, encode_inputs("large", {"input0": noise(1, 1)}), window=WIDEST)
    connection.sendall(call + frame(WINDOW_UPDATE, 0, 0, struct.pack(">I", 2**30)))
    await_answer(connection)
    return connection


@pytest.mark.parametrize("method", ["ModelInfer", "ModelStreamInfer"])
def test_a_frozen_grpc_client_is_cut_off_and_holds_up_no_shutdown(tmp_path, method):
    b = OnnxBuilder()
    model = b.finish(b.Expand(b.input(1, 1), [1, 8_000_000])).SerializeToString()
    write(tmp_path, {"large.onnx": model, "config": "message_limit_seconds: 0.5"})
    with (
        Daemon(tmp_path, "--config", tmp_path / "config") as daemon,
        freeze_with_an_answer_pending(daemon, method),
    ):
        held = descriptors(daemon.process.pid)
        wait_until(lambda: descriptors(daemon.process.pid) < held)
    write(tmp_path, {"config": "shutdown_grace_seconds: 0"})
    with (
        Daemon(tmp_path, "--config", tmp_path / "config") as daemon,
        freeze_with_an_answer_pending(daemon, method),
    ):
        daemon.process.terminate()
        assert daemon.process.wait(PATIENCE_SECONDS) == 0


def test_a_tensor_that_the_address_space_cannot_hold_is_refused(tmp_path):
    write(tmp_path, {"m.onnx": adder(1, ("n", "w"))})
    with Daemon(tmp_path):
        pass  # A compiler needs more than this.
    with Daemon(tmp_path, program=("prlimit", f"--as={512 << 20}", BIN / "inferryd")) as daemon:
        (most,) = daemon.wait_for_log(r"max_request_mb is lowered to (\d+)")
        for megabytes in (117, 400):
            with pytest.raises(InferenceServerException, match="RESOURCE_EXHAUSTED"):
                daemon.infer("m", np.zeros((1, megabytes << 18), np.float32))
        (answer,) = daemon.infer("m", np.zeros((1, int(most) - 1 << 18), np.float32))
        assert (answer == 1).all()


def test_the_daemon_serves_under_the_loader_that_cuda_installs():
    folder = Path(sysconfig.get_path("purelib")) / "nvidia/cuda_opencl/lib"
    with Daemon(SHAPES, environment={"LD_LIBRARY_PATH": str(folder)}) as daemon:
        (worker,) = daemon.workers().values()
        assert "cuda_opencl/lib/libOpenCL" in Path(f"/proc/{worker}/maps").read_text()
        image = noise(1, 32, 32, 3)
        assert_right(daemon.request("shapes", image), image)
