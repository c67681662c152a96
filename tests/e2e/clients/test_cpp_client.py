"""libinferry-client as installed, and the command's use of it: deadlines, TLS and tokens."""

import json
import os
import shlex
import signal
import subprocess

import numpy as np
import pytest
from certificates import Identity
from harness import BIN, PATIENCE_SECONDS, ROOT, SHAPES, Daemon, litert, noise, run

SOURCE = ROOT / "tests/clients/call.cc"
IMAGE = noise(1, 8, 8, 3)
TOKEN = "a-token-for-this-test"
INVALID_ARGUMENT, DEADLINE_EXCEEDED, UNAVAILABLE, UNAUTHENTICATED = 3, 4, 14, 16

PROJECT = f"""
cmake_minimum_required(VERSION 3.16)
project(user CXX)
find_package(inferry-client 0.1 REQUIRED)
add_executable(call "{SOURCE}")
target_link_libraries(call inferry::inferry-client)
"""


def text_of(*command):
    return subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True).stdout


def call(*arguments, program=BIN / "client-call", pixels=IMAGE):
    return subprocess.run(
        [program, *arguments],
        input=" ".join(map(str, pixels.flat)),
        capture_output=True,
        text=True,
        timeout=PATIENCE_SECONDS,
    )


def assert_right(result):
    assert result.returncode == 0, result.stderr
    (expected,) = litert(SHAPES.read_bytes(), [IMAGE])
    np.testing.assert_allclose(np.float32(result.stdout.split()), expected.flat, atol=2e-5)


def test_a_program_builds_against_the_installed_library(daemon, tmp_path):
    text_of("cmake", "--install", BIN.parent, "--component", "client", "--prefix", tmp_path / "a")
    prefix = (tmp_path / "a").rename(tmp_path / "moved")
    (library,) = prefix.rglob("libinferry-client.so.0")
    symbols = text_of("nm", "--dynamic", "--defined-only", "--demangle", library).splitlines()
    assert [s for s in symbols if " inferry::client::Client::" not in s and " A " not in s] == []
    assert "OpenCL" not in text_of("ldd", library)

    package = library.parent / "pkgconfig/inferry-client.pc"
    flags = shlex.split(text_of("pkg-config", "--cflags", "--libs", package))
    program = tmp_path / "call"
    text_of("c++", "-std=c++17", SOURCE, *flags, f"-Wl,-rpath,{library.parent}", "-o", program)
    assert_right(call(daemon.url, "infer", program=program))

    (tmp_path / "CMakeLists.txt").write_text(PROJECT)
    build = tmp_path / "build"
    text_of("cmake", "-G", "Ninja", "-S", tmp_path, "-B", build, f"-DCMAKE_PREFIX_PATH={prefix}")
    text_of("cmake", "--build", build)
    assert_right(call(f"grpc://{daemon.url}/", "infer", program=build / "call"))


def test_predictions_are_those_of_the_http_route(daemon):
    photo = SHAPES.with_suffix(".png").read_bytes()
    _, answer = daemon.http("POST", "/v1/vision/custom/shapes", photo)
    command = [BIN / "client-call", daemon.url, "detect"]
    printed = subprocess.run(command, input=photo, check=True, capture_output=True).stdout.decode()
    assert printed
    assert printed.splitlines() == [f"{p['label']} {p['y_max']}" for p in answer["predictions"]]


def test_errors_have_the_server_s_code_and_message(daemon):
    short = call(daemon.url, "infer", pixels=IMAGE[0, 0])
    assert short.returncode == INVALID_ARGUMENT
    assert "has 96 bytes" in short.stderr
    wrong_port = call(daemon.http_url, "infer")
    assert wrong_port.returncode == UNAVAILABLE
    assert "over gRPC" in wrong_port.stderr


def test_deadlines(tmp_path):
    (tmp_path / "config").write_text("watchdog_seconds: 600")
    with Daemon(SHAPES, "--config", tmp_path / "config") as server:
        assert call(server.url, "late").returncode == DEADLINE_EXCEEDED
        (worker,) = server.workers().values()
        os.kill(worker, signal.SIGSTOP)
        result = run("inferry", "infer", "shapes", "--random", "--url", server.url, "--timeout", 2)
        os.kill(worker, signal.SIGCONT)
    assert result.returncode == 1
    assert "no answer came within 2 s" in result.stderr


@pytest.fixture(scope="module")
def secured(tmp_path_factory):
    folder = tmp_path_factory.mktemp("keys")
    authority = Identity(folder, "authority")
    server, user = Identity(folder, "server", authority), Identity(folder, "user", authority)
    Identity(folder, "stranger")
    (folder / "tokens").write_text(f"\ufeff# The test's.\r\n{TOKEN}\r\n")
    with Daemon(
        SHAPES,
        *("--tls-cert", server.certificate, "--tls-key", server.key),
        *("--tls-client-ca", authority.certificate, "--token-file", folder / "tokens"),
    ) as running:
        yield running.url, folder, (authority.certificate, user.certificate, user.key)


def test_tls_and_tokens(secured):
    url, folder, files = secured
    assert_right(call(url, "infer", TOKEN, *files))
    for arguments, status, message in [
        (["wrong", *files], UNAUTHENTICATED, "token"),
        ([TOKEN + "\n", *files], INVALID_ARGUMENT, "no spaces or line ends"),
        ([TOKEN], UNAVAILABLE, "without TLS"),
        ([TOKEN, files[0]], UNAVAILABLE, "with TLS"),
        ([TOKEN, folder / "stranger.crt", *files[1:]], UNAVAILABLE, "with TLS"),
        ([TOKEN, *files[:2]], INVALID_ARGUMENT, "needed together"),
        ([TOKEN, files[0], files[2], files[1]], INVALID_ARGUMENT, "holds no certificate"),
    ]:
        result = call(url, "infer", *arguments)
        assert (result.returncode, message in result.stderr) == (status, True), result.stderr
        assert TOKEN not in result.stderr


def test_the_command_takes_tls_and_tokens(secured):
    url, folder, files = secured
    flags = ("--url", url, "--tls-ca", files[0], "--tls-cert", files[1], "--tls-key", files[2])
    assert "see --token-file" in run("inferry", "status", *flags).stderr
    status = run("inferry", "status", "--json", *flags, "--token-file", folder / "tokens")
    assert json.loads(status.stdout)["ready"]
    assert (
        run("inferry", "infer", "shapes", "--random", *flags, INFERRY_TOKEN=TOKEN).returncode == 0
    )
