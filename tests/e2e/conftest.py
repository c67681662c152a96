import os
import shutil

import pytest
from harness import ROOT, SHAPES, SHARED, Daemon


def lacking(reason):
    pytest.fail(reason) if os.environ.get("CI") else pytest.skip(reason)


@pytest.fixture(scope="session")
def shared():
    if not (SHARED / "models").is_dir():
        lacking("needs the real models and goldens in ../shared")
    return SHARED


@pytest.fixture(scope="session")
def grpcurl():
    found = shutil.which("grpcurl") or shutil.which(ROOT / "build/grpcurl/bin/grpcurl")
    return found or lacking("needs grpcurl")


@pytest.fixture(scope="module")
def daemon():
    """Serves the bundled model on two devices."""
    with Daemon(SHAPES, "--split-cpu", 2) as running:
        yield running
