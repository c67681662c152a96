"""Runs clang-tidy on a build's sources, skipping those that passed with the very same inputs.

Usage: tidy.py BUILD_FOLDER CACHE_FOLDER
"""

import hashlib
import json
import os
import re
import shlex
import subprocess
import sys
import tempfile
from collections import Counter, defaultdict
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import cache
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
# From version 22 it skips system headers, which took two thirds of its time.
TIDY = "clang-tidy-22"
CLANG = "clang++-22"
FOR_GCC = [
    # The commands are GCC's, with warning flags that Clang does not know.
    "-Wno-unknown-warning-option",
    # Its library's stable_sort calls a deprecated function. The build refuses such calls of ours.
    "-Wno-deprecated-declarations",
]
MOST_CACHE_ENTRIES = 5000
# Precompiling takes as long as parsing the headers about this many times.
FEWEST_FOR_PRECOMPILING = 4


@dataclass
class Source:
    path: Path
    flags: tuple[str, ...]
    inputs: list[Path]
    key: str


@cache
def digest(path: Path) -> bytes:
    return hashlib.sha256(path.read_bytes()).digest()


@cache
def resolve(build: Path, name: str) -> Path:
    """ccache makes the paths in Ninja's records relative."""
    return (build / name).resolve()


@cache
def library_includes(path: Path) -> list[str]:
    """The headers of libraries that one of our files names. Generated files are not read."""
    if not path.is_relative_to(ROOT) or path.is_relative_to(ROOT / "build"):
        return []
    names = re.findall(r'^#include [<"](.+)[>"]', path.read_text(), re.MULTILINE)
    return [name for name in names if not (ROOT / name.split("/")[0]).is_dir()]


def dependencies(build: Path) -> dict[Path, list[Path]]:
    """Each source with every file that its compilation read, from Ninja's records."""
    listing = subprocess.check_output(["ninja", "-C", build, "-t", "deps"], text=True)
    blocks = (block.splitlines()[1:] for block in listing.split("\n\n"))
    lists = ([resolve(build, line.strip()) for line in block] for block in blocks if block)
    return {files[0]: files for files in lists}


def split_precompiled(command: str) -> tuple[str, Path | None]:
    """A command without GCC's precompiled header, which Clang cannot read, and its source."""
    found = re.search(r" -Winvalid-pch -include (.+/cmake_pch\.hxx\"?)", command)
    if not found:
        return command, None
    return command.replace(found[0], ""), Path(shlex.split(found[1])[0] + ".cxx")


def list_sources(build: Path) -> list[Source]:
    # The version's later lines name the CPU.
    version = subprocess.check_output([TIDY, "--version"]).splitlines()[0] + digest(Path(__file__))
    inputs = dependencies(build)
    sources: dict[Path, Source] = {}
    for entry in json.loads((build / "compile_commands.json").read_text()):
        path = Path(entry["file"])
        if path.is_relative_to(build):
            continue
        command, precompiled = split_precompiled(entry["command"])
        key = hashlib.sha256(version + command.replace(str(ROOT), "").encode())
        configs = [folder / ".clang-tidy" for folder in path.parents]
        headers = inputs[precompiled] if precompiled else []
        for read in inputs[path] + headers + [config for config in configs if config.exists()]:
            key.update(digest(read))
        words = shlex.split(command)
        flags = (*words[1 : words.index("-o")], *FOR_GCC)
        sources[path] = Source(path, flags, inputs[path], key.hexdigest())
    return list(sources.values())


def precompile(group: list[Source], header: Path) -> list[str]:
    """Flags that give sources with one command the libraries' headers that many of them read."""
    if len(group) < FEWEST_FOR_PRECOMPILING:
        return []
    uses = Counter(
        name
        for source in group
        for name in {name for path in source.inputs for name in library_includes(path)}
    )
    common = sorted(name for name, count in uses.items() if count * 3 >= len(group))
    header.write_text("".join(f"#include <{name}>\n" for name in common))
    command = [CLANG, *group[0].flags, "-w", "-fpch-instantiate-templates", "-xc++-header"]
    subprocess.run([*command, str(header), "-o", f"{header}.pch"], check=True)
    return ["-include-pch", f"{header}.pch"]


def check(source: Source, precompiled: list[str], passed: Path) -> bool:
    command = [TIDY, "--quiet", str(source.path), "--", *source.flags, *precompiled]
    result = subprocess.run(command, capture_output=True, text=True)
    if result.returncode == 0:
        (passed / source.key).touch()
    else:
        print(result.stdout or result.stderr, flush=True)
    return result.returncode == 0


def unseen_files(sources: list[Source]) -> list[Path]:
    """Our C++ files that no compilation reads, so that clang-tidy would pass over them."""
    command = ["git", "ls-files", "-z", "--cached", "--others", "--exclude-standard", "*.cc", "*.h"]
    names = subprocess.check_output(command, cwd=ROOT, text=True).split("\0")[:-1]
    seen = {path for source in sources for path in source.inputs}
    return [ROOT / name for name in names if ROOT / name not in seen]


def prune(passed: Path, sources: list[Source]) -> None:
    in_use = {source.key for source in sources}
    entries = sorted(passed.iterdir(), key=lambda path: (path.name in in_use, path.stat().st_mtime))
    for entry in entries[:-MOST_CACHE_ENTRIES]:
        entry.unlink()


def main() -> int:
    build, passed = (Path(argument).resolve() for argument in sys.argv[1:])
    passed.mkdir(parents=True, exist_ok=True)
    sources = list_sources(build)
    if unseen := unseen_files(sources):
        print("clang-tidy cannot check these, since no target builds them:", *unseen, sep="\n")
        return 1
    prune(passed, sources)
    unchecked = [source for source in sources if not (passed / source.key).exists()]
    print(f"clang-tidy: checking {len(unchecked)} files", flush=True)
    groups: dict[tuple[str, ...], list[Source]] = defaultdict(list)
    for source in unchecked:
        groups[source.flags].append(source)
    with (
        tempfile.TemporaryDirectory() as folder,
        ThreadPoolExecutor(len(os.sched_getaffinity(0))) as pool,
    ):
        headers = [Path(folder, f"{number}.h") for number in range(len(groups))]
        made = dict(zip(groups, pool.map(precompile, groups.values(), headers), strict=True))
        results = list(
            pool.map(lambda source: check(source, made[source.flags], passed), unchecked)
        )
    print(f"clang-tidy: {len(sources) - results.count(False)} of {len(sources)} files are clean")
    return 0 if all(results) else 1


if __name__ == "__main__":
    sys.exit(main())
