"""The packed report, in a Debian root that has nothing but PoCL."""

import subprocess

import pytest
from harness import ROOT

pytestmark = pytest.mark.packages


def shell(script, *arguments):
    command = ["bash", "-ec", f"source deploy/roots.sh; {script}", "bash", *arguments]
    return subprocess.run(command, cwd=ROOT).returncode


@pytest.fixture(scope="module")
def root(shared, tmp_path_factory):
    folder = tmp_path_factory.mktemp("bare") / "root"
    assert shell('make_root "$1" bookworm --include=pocl-opencl-icd', folder) == 0
    assert (
        shell('tests/portable/pack.sh "$1/pack.tar.gz"; tar xf "$1/pack.tar.gz" -C "$1"', folder)
        == 0
    )
    yield folder
    shell('remove_root "$1"', folder)


def report(root, *arguments):
    status = shell('in_root "$@"', root, "/inferry-report/report.sh", "/report.md", *arguments)
    return status, (root / "report.md").read_text()


def test_every_check_passes(root):
    status, text = report(root)
    assert status == 0, text
    for title in ("the device", "operators, part 1", "mnist.onnx against its goldens", "tuning"):
        assert f"| {title}" in text


def test_a_wrong_kernel_fails_it_and_the_rest_goes_on(root):
    right, wrong = (
        b"return other > value ? other : value;",
        b"return other > value ? other : other;",
    )
    for program in (root / "inferry-report/bin").iterdir():
        program.write_bytes(program.read_bytes().replace(right, wrong))
    status, text = report(root, "120")
    assert status == 1
    for title in ("the device", "mnist.onnx against its goldens", "mnist.onnx, each layer in fp32"):
        assert f"| {title} | FAILED |" in text
    assert "| WRONG |" in text and "wrongly" in text
    assert "| tuning |" in text
