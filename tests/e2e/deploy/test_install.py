"""`cmake --install`, and the files that go into the packages."""

import re
import subprocess

import pytest
from harness import ROOT, Daemon, assert_right, noise, run

MANUALS = ROOT / "deploy/man"


def rendered(page):
    result = subprocess.run(
        ["man", "--warnings", "--nh", "-E", "UTF-8", "-l", MANUALS / page],
        capture_output=True,
        text=True,
    )
    assert (result.returncode, result.stderr) == (0, "")
    return result.stdout


def flags(text):
    return set(re.findall(r"--[a-z][a-z0-9-]+", text))


def test_installed_programs_find_their_worker_wherever_they_are(tmp_path):
    install = ["cmake", "--install", ROOT / "build/release", "--prefix", tmp_path / "first"]
    subprocess.run(install, check=True, capture_output=True)
    prefix = (tmp_path / "first").rename(tmp_path / "moved here")
    (tmp_path / "link").symlink_to(prefix / "bin/inferryd")
    image = noise(1, 16, 16, 3)
    with Daemon(prefix / "share/inferry/shapes.tflite", program=[tmp_path / "link"]) as daemon:
        assert_right(daemon.request("shapes", image), image)
        with open(f"/proc/{daemon.workers()['cpu0']}/cmdline") as command:
            assert command.read() == f"{prefix}/libexec/inferry/inferry-worker\0"
    assert "CPU" in run(prefix / "bin/inferry", "devices").stdout


@pytest.mark.parametrize("uncommented", [False, True])
def test_the_packaged_config_is_valid(tmp_path, uncommented):
    text = (ROOT / "deploy/systemd/inferry.textproto").read_text()
    text = re.sub(r'"/(var/lib|etc)/inferry/', '"', text)
    (tmp_path / "config").write_text(re.sub(r"(?m)^#(\w)", r"\1", text) if uncommented else text)
    (tmp_path / "models").mkdir()
    (tmp_path / "tokens").write_text("a-long-enough-token-for-this\n")
    result = run("inferryd", "--config", tmp_path / "config", "--check-config")
    assert result.returncode == 0, result.stderr


def test_the_manual_pages_have_every_flag_and_no_other():
    assert flags(rendered("inferryd.8")) == flags(run("inferryd", "--help").stdout)
    top = run("inferry", "--help").stdout
    commands = re.findall(r"(?m)^  (\w+) ", top.split("Subcommands:")[1])
    helps = top + "".join(run("inferry", command, "--help").stdout for command in commands)
    assert flags(rendered("inferry.1")) == flags(helps)
    assert set(commands) <= set(re.findall(r"(?m)^ +(\w+)", rendered("inferry.1")))


def test_the_config_page_names_real_keys():
    keys = set(re.findall(r"\b[a-z]+_[a-z_]+\b", rendered("inferry.textproto.5")))
    assert keys and keys <= set(re.findall(r"(\w+) =", (ROOT / "protos/config.proto").read_text()))


def test_the_packages_have_the_programs_version_and_the_builds_needs():
    version = run("inferryd", "--version").stdout.split()[1]
    assert (ROOT / "deploy/debian/changelog").read_text().startswith(f"inferry ({version}) ")
    listed = re.search(r"(?s)BUILD_PACKAGES=\((.*?)\)", (ROOT / "deploy/common.sh").read_text())[1]
    needs = set(re.findall(r"(?m)^ ([\w+-]+).*,$", (ROOT / "deploy/debian/control").read_text()))
    assert set(listed.split()) - needs == {
        "ccache",
        "fonts-dejavu-core",
        "g++",
        "pkg-config",
        "pocl-opencl-icd",
    }


def test_actionlint_accepts_the_release_workflow(actionlint):
    workflow = ROOT / ".github/workflows/release.yml"
    result = subprocess.run([actionlint, workflow], capture_output=True, text=True)
    assert result.returncode == 0, result.stdout + result.stderr
