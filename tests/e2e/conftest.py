import os

import pytest
from harness import SHAPES, SHARED, Daemon


@pytest.fixture(scope="session")
def shared():
    if not (SHARED / "models").is_dir():
        reason = "needs the real models and goldens in ../shared"
        pytest.fail(reason) if os.environ.get("CI") else pytest.skip(reason)
    return SHARED


@pytest.fixture(scope="module")
def daemon():
    """Serves the bundled model on two devices."""
    with Daemon(SHAPES, "--split-cpu", 2) as running:
        yield running
