"""Runs `inferry run` and `inferry infer` on folders, and reads their results."""

import json
import os
import subprocess
from contextlib import contextmanager

import numpy as np
import pytest
from harness import (
    BIN,
    CACHE,
    SHAPES,
    litert,
    noise,
    run,
)
from onnx_builder import assert_close

PICTURE = SHAPES.with_suffix(".png")


def job(*arguments):
    result = run("inferry", *arguments, "--json")
    return result.returncode, json.loads(result.stdout or "null"), result.stderr


@contextmanager
def started(*arguments, **streams):
    environment = {**os.environ, "CACHE_DIRECTORY": str(CACHE)}
    command = [BIN / "inferry", *map(str, arguments)]
    streams = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, **streams}
    with subprocess.Popen(command, env=environment, text=True, **streams) as process:
        try:
            yield process
        finally:
            process.kill()


def contents(folder):
    names = (path.relative_to(folder) for path in folder.rglob("*") if path.is_file())
    return {
        str(name): (folder / name).read_bytes() for name in names if name.parts[0] != ".inferry"
    }


def fill(folder, count):
    folder.mkdir(parents=True, exist_ok=True)
    images = {f"{i}.npy": noise(1, 8 + i % 7 * 4, 8 + i % 5 * 4, 3, seed=i) for i in range(count)}
    for name, image in images.items():
        np.save(folder / name, image)
    return images


def assert_result(path, image):
    expected = [litert(SHAPES.read_bytes(), [row[None]])[0] for row in image]
    assert_close([np.load(path)], [np.concatenate(expected)], 2e-5)


@pytest.fixture
def source(tmp_path):
    (tmp_path / "in").mkdir()
    return tmp_path / "in"


@pytest.fixture
def out(tmp_path):
    return tmp_path / "out"


@pytest.fixture
def remote(daemon):
    return lambda *arguments: job("infer", "shapes", *arguments, "--url", daemon.url)
