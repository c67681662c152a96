"""The Python package, installed into new virtual environments outside the checkout.

Nothing is downloaded: an environment gets links to the declared dependencies, and to nothing else.
"""

import json
import os
import re
import shutil
import subprocess
import sys
import tomllib
import venv
import zipfile
from importlib import metadata
from pathlib import Path

import inferry
import numpy as np
import pytest
from harness import BIN, CACHE, PATIENCE_SECONDS, ROOT, Daemon, litert
from packaging.requirements import Requirement
from PIL import Image

PROJECT = tomllib.loads((ROOT / "pyproject.toml").read_text())
LIBRARY = BIN.parent / "lib/libinferry.so.0"
PIP = (sys.executable, "-m", "pip", "--disable-pip-version-check", "--no-cache-dir")
OFFLINE = ("--no-index", "--no-build-isolation")
SSD = "ssd_mobilenet_v1_coco_300_uint8"

# Prints what each way finds, or its error.
PROGRAM = """
import json, sys
import numpy as np
import inferry

model, url, photo = sys.argv[1:]
image, report = np.load("image.npy"), {"package": inferry.__file__}
with inferry.Client(url) as client:
    name = client.models()[0]
    report["client"] = [array.tolist() for array in client.infer(name, image).values()]
    report["labels"] = [found.label for found in client.detect(name, photo)]
maps = open("/proc/self/maps").read()
report["loaded"] = [name for name in ("libinferry", "libOpenCL") if name in maps]
try:
    session = inferry.Session(model, device=0)
    arrays = session.run([spec.name for spec in session.outputs], {session.inputs[0].name: image})
    report["session"] = [array.tolist() for array in arrays]
except inferry.InferryError as error:
    report["error"] = f"{type(error).__name__}: {error}"
print(json.dumps(report))
"""


def output_of(*command, cwd=None, **environment):
    unwanted = ("INFERRY_LIBRARY", "LD_LIBRARY_PATH", "PYTHONPATH")
    inherited = {key: value for key, value in os.environ.items() if key not in unwanted}
    return subprocess.run(
        command,
        stdout=subprocess.PIPE,
        text=True,
        check=True,
        cwd=cwd,
        timeout=PATIENCE_SECONDS,
        env={**inherited, "CACHE_DIRECTORY": CACHE, **environment},
    ).stdout


def link_distributions(requirements, site):
    for requirement in map(Requirement, requirements):
        if requirement.marker and not requirement.marker.evaluate({"extra": ""}):
            continue
        found = metadata.distribution(requirement.name)
        for name in {file.parts[0] for file in found.files} - {"..", "__pycache__"}:
            if not (site / name).exists():
                (site / name).symlink_to(found.locate_file(name))
        link_distributions(found.requires or [], site)


def install(folder, source, build_requirements=()):
    """The new environment's interpreter."""
    venv.create(folder / "venv", symlinks=True)
    (site,) = folder.glob("venv/lib/*/site-packages")
    link_distributions([*PROJECT["project"]["dependencies"], *build_requirements], site)
    python = folder / "venv/bin/python"
    output_of(*PIP, "--python", python, "install", *OFFLINE, source, cwd=folder)
    return python


def build_wheel(folder, **environment):
    output_of(*PIP, "wheel", *OFFLINE, "--no-deps", "-w", folder, ROOT, **environment)
    (wheel,) = folder.glob("*.whl")
    return wheel


@pytest.fixture(scope="module")
def run_ssd(shared, tmp_path_factory):
    """Runs PROGRAM, checks whatever it has found against LiteRT, and gives the error, if any."""
    folder = tmp_path_factory.mktemp("work")
    model, photo = shared / f"models/{SSD}.tflite", shared / "images/pets.jpg"
    image = np.asarray(Image.open(photo).convert("RGB").resize((300, 300)))[None]
    np.save(folder / "image.npy", image)
    boxes, classes, scores, _ = litert(model.read_bytes(), [image])

    def run(python, protocol, **environment):
        url = daemon.url if protocol == "grpc" else daemon.http_url
        printed = output_of(python, "-c", PROGRAM, model, url, photo, cwd=folder, **environment)
        report = json.loads(printed)
        assert Path(report["package"]).is_relative_to(python.parents[1])
        assert report["loaded"] == []
        assert report["labels"][0] == "dog"
        for way in ["client"] if "error" in report else ["client", "session"]:
            # The best two. LiteRT's own two kernel sets differ by a few steps of 1/256.
            found = [np.array(array)[0, :2] for array in report[way][:3]]
            np.testing.assert_allclose(found[0], boxes[0, :2], atol=0.03)
            np.testing.assert_array_equal(found[1], classes[0, :2])
            np.testing.assert_allclose(found[2], scores[0, :2], atol=0.03)
        return report.get("error")

    with Daemon(model) as daemon:
        yield run


def test_the_version_is_the_project_s():
    assert f"(inferry VERSION {inferry.__version__} " in (ROOT / "CMakeLists.txt").read_text()


def test_a_wheel_has_the_library_and_runs_the_ssd_both_ways(run_ssd, tmp_path):
    wheel = build_wheel(tmp_path)
    assert re.fullmatch(rf"inferry-{inferry.__version__}-py3-none-linux_\w+\.whl", wheel.name)
    assert {"inferry/py.typed", "inferry/libinferry.so.0"} <= set(zipfile.ZipFile(wheel).namelist())
    python = install(tmp_path, wheel)
    assert run_ssd(python, "grpc") is None

    (tmp_path / "empty").mkdir()
    error = run_ssd(python, "http", OCL_ICD_VENDORS=tmp_path / "empty")
    assert error.startswith("NotFoundError: no OpenCL device was found")
    # A loader that cannot be loaded is as good as none.
    (tmp_path / "empty/libOpenCL.so.1").touch()
    error = run_ssd(python, "grpc", LD_LIBRARY_PATH=tmp_path / "empty")
    assert re.match("LibraryError: .*libOpenCL.so.1.*package libinferry0", error)


def test_a_local_git_url_brings_its_checkout_s_library(run_ssd, tmp_path):
    checkout = tmp_path / "checkout"
    for name in ("clients/python", "docs"):
        shutil.copytree(ROOT / name, checkout / name)
    for name in ("pyproject.toml", "LICENSE", ".gitignore"):
        shutil.copy(ROOT / name, checkout)
    (checkout / "build/release").mkdir(parents=True)
    (checkout / "build/release/lib").symlink_to(LIBRARY.parent)
    git = ("git", "-c", "user.name=Test", "-c", "user.email=test@example.org")
    for arguments in ("init --quiet", "add .", "commit --quiet --no-gpg-sign --message Test"):
        output_of(*git, *arguments.split(), cwd=checkout)
    python = install(tmp_path, f"git+{checkout.as_uri()}", PROJECT["build-system"]["requires"])
    shutil.rmtree(checkout)
    assert run_ssd(python, "http") is None


def test_a_wheel_without_the_library_finds_an_installed_or_a_named_one(run_ssd, tmp_path):
    wheel = build_wheel(tmp_path, INFERRY_LIBRARY="")
    assert wheel.name.endswith("-py3-none-any.whl")
    python = install(tmp_path, wheel)
    assert run_ssd(python, "grpc", LD_LIBRARY_PATH=LIBRARY.parent) is None
    error = run_ssd(python, "grpc", INFERRY_LIBRARY=tmp_path / "absent.so")
    assert re.match("LibraryError: .*absent.so.*package libinferry0.*INFERRY_LIBRARY", error)
