"""Runs clang-tidy on a build's sources, skipping those that passed with the very same inputs."""

import hashlib
import json
import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
# From version 22 it skips system headers, which took two thirds of its time.
TIDY = "clang-tidy-22"
FOR_GCC = [
    # The commands are GCC's, with warning flags that Clang does not know.
    "--extra-arg=-Wno-unknown-warning-option",
    # Its library's stable_sort calls a deprecated function. The build refuses such calls of ours.
    "--extra-arg=-Wno-deprecated-declarations",
]
PASSED = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "inferry-tidy"


@cache
def digest(path: Path) -> bytes:
    return hashlib.sha256(path.read_bytes()).digest()


def dependencies(build: Path) -> dict[Path, list[Path]]:
    """Each source with every file that its compilation read, from Ninja's records."""
    listing = subprocess.check_output(["ninja", "-C", build, "-t", "deps"], text=True)
    blocks = (block.splitlines()[1:] for block in listing.split("\n\n"))
    lists = ([build / line.strip() for line in block] for block in blocks if block)
    return {files[0]: files for files in lists}


def check(build: Path, source: Path, key: str) -> bool:
    if (PASSED / key).exists():
        return True
    command = [TIDY, "--quiet", *FOR_GCC, "-p", str(build), str(source)]
    result = subprocess.run(command, capture_output=True, text=True)
    if result.returncode == 0:
        (PASSED / key).touch()
    else:
        print(result.stdout or result.stderr, flush=True)
    return result.returncode == 0


def main() -> int:
    build = Path(sys.argv[1]).resolve()
    PASSED.mkdir(parents=True, exist_ok=True)
    version = subprocess.check_output([TIDY, "--version"])
    inputs = dependencies(build)
    keys: dict[Path, str] = {}
    for entry in json.loads((build / "compile_commands.json").read_text()):
        source = Path(entry["file"])
        if source.is_relative_to(build):
            continue
        key = hashlib.sha256(version + entry["command"].replace(str(ROOT), "").encode())
        configs = [folder / ".clang-tidy" for folder in source.parents]
        for path in inputs[source] + [config for config in configs if config.exists()]:
            key.update(digest(path))
        keys[source] = key.hexdigest()
    with ThreadPoolExecutor(len(os.sched_getaffinity(0))) as pool:
        results = list(pool.map(lambda source: check(build, source, keys[source]), keys))
    print(f"clang-tidy: {sum(results)} of {len(results)} files are clean")
    return 0 if results and all(results) else 1


if __name__ == "__main__":
    sys.exit(main())
