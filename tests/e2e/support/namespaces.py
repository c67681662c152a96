"""Disks in states that a test chooses, with nothing mounted on the machine itself."""

import subprocess

from conftest import lacking
from harness import BIN

UNSHARE = ("unshare", "--map-root-user", "--mount")


def after_mounting(script):
    """The daemon in a mount namespace of its own."""
    if subprocess.run([*UNSHARE, "true"]).returncode != 0:
        lacking("needs user namespaces")
    return (*UNSHARE, "sh", "-ec", f'{script}; exec "$0" "$@"', BIN / "inferryd")
