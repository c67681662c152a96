import os
import shutil
from pathlib import Path

import pytest
from harness import CACHE, COMPILING_SECONDS, PATIENCE_SECONDS, ROOT, SHAPES, SHARED, Daemon
from limits_table import Limit

pytest_plugins = ["jobs"]


def pytest_collection_modifyitems(items):
    for item in items:
        is_long = item.get_closest_marker("many_kernels") or item.get_closest_marker("card")
        item.add_marker(pytest.mark.timeout(COMPILING_SECONDS if is_long else PATIENCE_SECONDS))


def lacking(reason):
    pytest.fail(reason) if os.environ.get("CI") else pytest.skip(reason)


@pytest.fixture(scope="session")
def shared():
    if not (SHARED / "models").is_dir():
        lacking("needs the real models and goldens in ../shared")
    return SHARED


def tool(name, folder):
    """The copy that tests/run.sh puts in a folder of build/, or else one on the PATH."""
    found = shutil.which(ROOT / "build" / folder / name) or shutil.which(name)
    return str(found) if found else lacking(f"needs {name}")


@pytest.fixture(scope="session")
def grpcurl():
    return tool("grpcurl", "grpcurl/bin")


@pytest.fixture(scope="session")
def actionlint():
    return tool("actionlint", "actionlint/bin")


@pytest.fixture(scope="session")
def docker_compose():
    return tool("docker-compose", "docker-compose/bin")


@pytest.fixture(scope="session")
def haproxy():
    return tool("haproxy", "servers/usr/sbin")


@pytest.fixture(scope="session")
def prometheus():
    return tool("prometheus", "servers/usr/bin")


@pytest.fixture(scope="session")
def promtool():
    return tool("promtool", "servers/usr/bin")


@pytest.fixture(scope="session")
def chromium():
    """The browser and its driver."""
    return [shutil.which(name) or lacking(f"needs {name}") for name in ("chromium", "chromedriver")]


@pytest.fixture(scope="session")
def icd():
    """Gives a driver's ICD file: the system's PoCL, or one that tests/run.sh has unpacked."""

    def find(name):
        folder = Path("/etc/OpenCL/vendors") if name == "pocl" else ROOT / "build/drivers"
        path = folder / f"{name}.icd"
        return path if path.exists() else lacking(f"needs the driver {name}")

    return find


@pytest.fixture
def pocl_cache(monkeypatch):
    """For tests that start with an empty cache. PoCL need not compile the same source again."""
    monkeypatch.setenv("POCL_CACHE_DIR", str(CACHE / "pocl"))


@pytest.fixture(scope="module")
def daemon():
    """Serves the bundled model on two devices."""
    with Daemon(SHAPES, "--split-cpu", 2) as running:
        yield running


@pytest.fixture
def limit(request):
    """A row of docs/limits.md, for a test under `@trial`, which must meet all that the row says."""
    row = Limit(*request.param)
    failures = request.session.testsfailed
    yield row
    has_failed = request.session.testsfailed > failures
    assert has_failed or not row.unseen, f"the trial has not met {row.unseen}"
