"""Runs the docs' examples as a reader would, in a scratch folder with the files that they name."""

import os
import re
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
from conftest import lacking
from docs_blocks import commands_in, is_as_shown
from harness import BIN, CACHE, PATIENCE_SECONDS, ROOT, SHAPES, SHARED, noise
from namespaces import UNSHARE

HERE = Path(__file__).parent
SANDBOX = (*UNSHARE, "--net", "--pid", "--fork", "--kill-child", "--mount-proc")

# The docs' names for files. Those in ../shared are also there under their own.
FILES = {
    "ssd.tflite": SHARED / "models/ssd_mobilenet_v1_coco_300_uint8.tflite",
    "dbnet.onnx": SHARED / "models/ppocr_v3_det_dbnet_dynamic.onnx",
    "yolox_nano.onnx": SHARED / "models/yolox_nano_coco_416.onnx",
    "model.tflite": SHAPES,
    "shapes.tflite": SHAPES,
    "models/shapes.tflite": SHAPES,
    "photos/pets.jpg": SHARED / "images/pets.jpg",
    "photos/parrot.jpg": SHARED / "images/parrot.jpg",
    "photos/coffee.png": SHARED / "images/coffee.png",
    "build/release": BIN.parent,
}
PAGE_SIZES = [(64, 96), (96, 64), (32, 128), (64, 64)]  # Of pages/*.npy, for dbnet.onnx.
FOLDERS_OF_THE_CHECKOUT = ("clients", "config", "deploy")

USUAL_DAEMON = "inferryd deploy/demo/shapes.tflite ssd.tflite"
CALLS_A_DAEMON = r"localhost|127\.0\.0\.1|inferry (infer|status)|Client|inferry/client\.h"
COMPILERS = {"c": "cc -std=c99", "cpp": "c++ -std=c++17"}
WARNINGS = "-Wall -Wextra -Werror -Wno-unused-variable"


def daemon_for(text):
    if not re.search(CALLS_A_DAEMON, text) or re.search(r"(?m)^(\$ )?inferryd ", text):
        return ""
    if "MiniLM" in text:
        return "inferryd ~/all-MiniLM-L6-v2"
    return f"{USUAL_DAEMON} dbnet.onnx" if "dbnet" in text else USUAL_DAEMON


class Reader:
    """`stand_ins` maps the start of a command to a function of docs_stand_ins.sh."""

    def __init__(self, scratch, stand_ins, tools):
        if subprocess.run([*SANDBOX, "true"]).returncode != 0:
            lacking("needs user namespaces")
        self._scratch, self._stand_ins = scratch, stand_ins
        self._path = [BIN, *(Path(program).parent for program in (sys.executable, *tools))]
        self.folder, self.home, self._logs = (scratch / name for name in ("work", "home", "logs"))
        for folder in (self.folder, self.home, self._logs, scratch / "tmp"):
            folder.mkdir()
        for name in FOLDERS_OF_THE_CHECKOUT:
            shutil.copytree(ROOT / name, self.folder / name)
        for name, source in ({path.name: path for path in SHARED.glob("*/*.*")} | FILES).items():
            (self.folder / name).parent.mkdir(exist_ok=True)
            (self.folder / name).symlink_to(source)
        (self.folder / "pages").mkdir()
        for number, size in enumerate(PAGE_SIZES):
            np.save(self.folder / f"pages/{number}.npy", noise(1, 3, *size, seed=number))

    def add_tool(self, program):
        self._path.append(Path(program).parent)

    def shell(self, *commands, before=""):
        """What each command prints. All must succeed, and each server must stop cleanly."""
        outputs = [self._logs / f"{number}.txt" for number in range(len(commands))]
        script = [
            "set -Eeo pipefail",
            """trap 'echo "status $? from: $BASH_COMMAND" >&2' ERR""",
            *(
                shlex.join(["source", f"{HERE}/docs_{name}.sh"])
                for name in ("sandbox", "stand_ins")
            ),
            # `cmake --install` writes to the build.
            shlex.join(["isolate", *map(str, (self._scratch, BIN.parent, CACHE))]),
            before,
            *(
                f"{{ :\n{command}\n}} >{shlex.quote(str(output))} 2>&1"
                for command, output in zip(commands, outputs, strict=True)
            ),
            "stop_servers",
        ]
        result = subprocess.run(
            [*SANDBOX, "bash", "-c", "\n".join(script)],
            cwd=self.folder,
            env=self._environment(),
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
            timeout=PATIENCE_SECONDS,
        )
        logs = (f"--- {path.name}\n{path.read_text()}" for path in sorted(self._logs.iterdir()))
        assert result.returncode == 0, "\n".join([result.stdout, result.stderr, *logs])
        return [output.read_text() for output in outputs]

    def run(self, block, before=None, after=(), varying=None):
        """What each of the block's commands prints, and then each of those in `after`.

        Without `before`, a block that calls a daemon gets the usual one.
        """
        commands = commands_in(block)
        printed = self.shell(
            *(self._runnable(command) for command, _ in commands),
            *after,
            before=daemon_for(block.text) if before is None else before,
        )
        for (command, shown), output in zip(commands, printed, strict=False):
            assert not shown or is_as_shown(output, shown, varying), f"$ {command}{output}"
        return printed

    def python(self, source, before=None):
        (self.folder / "example.py").write_text(source)
        before = daemon_for(source) if before is None else before
        return self.shell("python example.py", before=before)[0]

    def compiled(self, kind, source):
        """A fragment becomes the body of `main`."""
        if not re.search(r"\bmain\(", source):
            includes = "".join(re.findall(r"(?m)^#include.*\n", source))
            body = re.sub(r"(?m)^#include.*\n", "", source)
            source = f"#include <inferry.h>\n{includes}int main(void) {{\n{body}}}\n"
        (self.folder / f"example.{kind}").write_text(source)
        components, package = ["library"], "inferry"
        if "<inferry/client.h>" in source:
            components, package = ["library", "client"], "inferry-client"
        before = [
            *(f"cmake --install build/release --component {name}" for name in components),
            "ldconfig",
            f"flags=$(pkg-config --cflags --libs {package})",
            f"{COMPILERS[kind]} {WARNINGS} example.{kind} $flags -o example",
            daemon_for(source),
        ]
        return self.shell("./example", before="\n".join(before))[0]

    def _runnable(self, command):
        stand_ins = (name for start, name in self._stand_ins.items() if command.startswith(start))
        return f"{next(stand_ins, '')} {command}".lstrip()

    def _environment(self):
        """Of the caller's, only the choice of driver: nothing may lead to a proxy or to Docker."""
        return {
            **{key: os.environ[key] for key in ["OCL_ICD_VENDORS"] if key in os.environ},
            "PATH": ":".join(map(str, [*self._path, "/usr/bin:/usr/sbin:/bin:/sbin"])),
            "PYTHONPATH": self.folder / "clients/python",
            "LD_LIBRARY_PATH": BIN.parent / "lib",
            "LANG": "C.UTF-8",
            "HOME": self.home,
            "TMPDIR": self._scratch / "tmp",
            "CACHE_DIRECTORY": CACHE,
            "POCL_CACHE_DIR": CACHE / "pocl",
            "CHECKOUT": ROOT,
            "LOGS": self._logs,
        }
