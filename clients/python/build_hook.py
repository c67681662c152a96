"""Puts libinferry in the wheel, if it has been built."""

import os
import subprocess
import sysconfig
from pathlib import Path
from typing import Any
from urllib.parse import unquote

from hatchling.builders.hooks.plugin.interface import BuildHookInterface

BUILT = Path("build/release/lib/libinferry.so.0")


def local_origin(root: Path) -> Path | None:
    """The checkout on this machine that `root` is a clone of, as pip makes for a git+file URL."""
    if not (root / ".git").exists():
        return None
    command = ["git", "-C", str(root), "remote", "get-url", "origin"]
    try:
        url = subprocess.run(command, capture_output=True, text=True).stdout.strip()
    except FileNotFoundError:
        return None
    if not url.startswith("file:///"):
        return None
    origin = Path(unquote(url.removeprefix("file://")))
    return origin.parent if origin.name == ".git" else origin


def find_library(root: Path) -> Path | None:
    named = os.environ.get("INFERRY_LIBRARY")
    if named is not None:
        if named and not Path(named).is_file():
            raise FileNotFoundError(f"INFERRY_LIBRARY is {named}, which is not a file")
        return Path(named) if named else None
    checkouts = (root, local_origin(root))
    return next((path / BUILT for path in checkouts if path and (path / BUILT).is_file()), None)


class BundleLibrary(BuildHookInterface[Any]):
    def initialize(self, version: str, build_data: dict[str, Any]) -> None:
        library = None if version == "editable" else find_library(Path(self.root))
        if library:
            platform = sysconfig.get_platform().replace("-", "_").replace(".", "_")
            build_data.update(pure_python=False, tag=f"py3-none-{platform}")
            build_data["force_include"][str(library.resolve())] = f"inferry/{BUILT.name}"
