"""The limits of the `inferry` command and of the C++ client."""

import os
import signal
import subprocess
import time
import zipfile
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from harness import FREE_PORTS, SHAPES, UNTIL_FULL, wait_until
from limits_table import GIB, MIB, capped, command, limited, trial
from numpy.lib.format import open_memmap, write_array_header_1_0
from onnx_builder import OnnxBuilder
from repositories import ROW, adder


def maximum_of(inputs):
    """Its answer is small, whatever it is sent."""
    b = OnnxBuilder()
    maxima = [b.ReduceMax(b.input("n", f"length{i}"), axes=[1]) for i in range(inputs)]
    return b.finish(b.Max(*maxima)).SerializeToString()


def sparse_array(path, size, rows=1):
    """A file of at most `size` bytes, which takes no room on the disk."""
    open_memmap(path, "w+", np.float32, (rows, (size - 128) // 4 // rows))[-1, -1] = 7
    return path


def assert_succeeds(result):
    assert result.returncode == 0, result.stderr


@pytest.mark.full
@trial("An input file")
def test_file_size(limit, tmp_path):
    with limited(tmp_path, files={"m.onnx": maximum_of(1)}) as daemon:
        file = sparse_array(tmp_path / "a.npy", limit.value, rows=128)
        result = command("infer", "m", file, "--url", daemon.url, gibibytes=2)
        assert "largest: 7 at 127" in result.stdout, result.stderr
        for size in (limit.value + 1, 50 * GIB):
            os.truncate(file, size)
            limit.refused(command("infer", "m", file, "--url", daemon.url))
            limit.refused(command("verify", tmp_path / "m.onnx", "--input", file))


@pytest.mark.full
@trial("An `.npz` file, unpacked")
def test_unpacked_size(limit, tmp_path):
    def packed(size):
        rows = size // MIB
        with (
            zipfile.ZipFile(tmp_path / "a.npz", "w", zipfile.ZIP_DEFLATED, compresslevel=1) as file,
            file.open("x.npy", "w", force_zip64=True) as array,
        ):
            header = {"descr": "<f4", "fortran_order": False, "shape": (rows, MIB // 4)}
            write_array_header_1_0(array, header)
            for _ in range(rows):
                array.write(bytes(MIB))
        return tmp_path / "a.npz"

    with limited(tmp_path, files={"m.onnx": maximum_of(1)}) as daemon:
        url = ("--url", daemon.url)
        assert_succeeds(command("infer", "m", packed(limit.value - MIB), *url, gibibytes=3))
        limit.refused(command("infer", "m", packed(4 * limit.value), *url))


@trial("Arrays in an `.npz` file")
def test_array_count(limit, tmp_path):
    def infer(count):
        np.savez(tmp_path / "a.npz", input0=ROW)
        with zipfile.ZipFile(tmp_path / "a.npz", "a") as file:
            array = file.read("input0.npy")
            for number in range(1, count):
                file.writestr(f"{number}.npy", array)
        return command("infer", "one", tmp_path / "a.npz", "--url", daemon.url)

    with limited(tmp_path) as daemon:
        assert "2 5 3 4" in infer(limit.value).stdout
        for count in (limit.value + 1, 5 * limit.value):
            limit.refused(infer(count))


@trial("Bits of a fixed-point format")
def test_fixed_point(limit, tmp_path):
    (tmp_path / "m.onnx").write_bytes(adder(1))

    def simulate(bits):
        return command("verify", tmp_path / "m.onnx", "--precision", f"fixed<{bits},8>")

    assert_succeeds(simulate(limit.value))
    for bits in (limit.value + 1, 10**9):
        limit.refused(simulate(bits))


@trial("The wait for an answer", 2)
def test_timeout(limit, tmp_path):
    with limited(tmp_path, "watchdog_seconds: 9999") as daemon:
        ask = ("infer", "one", "--random", "--url", daemon.url, limit.key, limit.value)
        assert_succeeds(command(*ask))
        os.kill(daemon.workers()["cpu0"], signal.SIGSTOP)
        result = command(*ask)
        os.kill(daemon.workers()["cpu0"], signal.SIGCONT)
        limit.refused(result)
    assert f"each answer ({limit.default})" in command("infer", "--help").stdout


@pytest.mark.full
@trial("A job's wait for a daemon that is away or full")
def test_patience(limit, tmp_path):
    (source := tmp_path / "in").mkdir()
    np.save(source / "a.npy", ROW)

    def outage(then):
        with limited(tmp_path / "models", "", *UNTIL_FULL) as daemon, ThreadPoolExecutor(1) as pool:
            job = pool.submit(
                command, "infer", "one", source, "--out", tmp_path / "out", "--url", daemon.url
            )
            wait_until(lambda: daemon.metric("inferry_queue_items") == 1)
            daemon.process.kill()
            daemon.process.wait()
            return then(job, daemon.url.split(":")[1])

    def come_back(job, port):
        time.sleep(limit.value / 2)
        with limited(tmp_path / "models", ports=("--grpc-port", port, *FREE_PORTS[2:])):
            return job.result()

    assert_succeeds(outage(come_back))
    limit.refused(outage(lambda job, _: job.result()))


@pytest.mark.full
@trial("A photo in a call of the C++ client")
def test_photo_size(limit, tmp_path):
    files = {path.name: path.read_bytes() for path in SHAPES.parent.glob("shapes.*")}

    def detect(size):
        os.truncate(tmp_path / "shapes.png", size)
        with open(tmp_path / "shapes.png", "rb") as photo:
            call = [*capped("client-call", 8), daemon.url, "detect"]
            return subprocess.run(call, stdin=photo, capture_output=True, text=True)

    with limited(tmp_path, "max_request_mb: 2047", files=files, gibibytes=4) as daemon:
        assert "circle" in detect(limit.value).stdout
        limit.refused(detect(2 * limit.value - MIB).stderr.split(": ", 1))


@pytest.mark.full
@trial("Inputs in a call of the C++ client")
def test_input_size(limit, tmp_path):
    def infer(size):
        files = [sparse_array(tmp_path / f"{i}.npy", size // 4) for i in range(4)]
        return command("infer", "m", *files, "--url", daemon.url, gibibytes=8)

    with limited(
        tmp_path, "max_request_mb: 2047", files={"m.onnx": maximum_of(4)}, gibibytes=8
    ) as daemon:
        result = infer(limit.value - MIB)
        assert "\n  7\n" in result.stdout, result.stderr
        limit.refused(infer(4 * GIB))
