"""The rows of docs/limits.md, and the means to try one under a cap on memory and CPU time."""

import os
import re
import subprocess
from contextlib import contextmanager

import grpc
import pytest
from docs_tables import table_in
from harness import BIN, Daemon, run
from repositories import adder, write
from tritonclient.utils import InferenceServerException

KIB, MIB, GIB = 1 << 10, 1 << 20, 1 << 30
UNITS = {"KiB": KIB, "MiB": MIB, "GiB": GIB, "megapixels": 10**6}
DEFAULT = object()

ROWS = {row["Limit"]: row for row in table_in("docs/limits.md", "Limit") if row["Default"]}


def trial(name, *settings):
    """Gives a test the row as its fixture `limit`: as it is, or else once for each setting.

    DEFAULT among those runs only in the full suite.
    """
    cases = [
        pytest.param((name, None), marks=pytest.mark.full, id="default")
        if setting is DEFAULT
        else pytest.param((name, setting), id=str(setting or "default"))
        for setting in settings or [None]
    ]
    return pytest.mark.parametrize("limit", cases, indirect=True)


def capped(program, gibibytes=1):
    """The cap holds for each process. A driver has a thread, and so a stack, for each core."""
    data = gibibytes * GIB + 16 * MIB * os.cpu_count()
    return ("/usr/bin/prlimit", f"--data={data}", f"--cpu={60 * gibibytes}", BIN / program)


def command(*arguments, gibibytes=1, **environment):
    return run(*capped("inferry", gibibytes), *arguments, **environment)


@contextmanager
def limited(folder, config="", *flags, files=None, gibibytes=1, **options):
    """Serves `files`, or else the model "one", which adds 1 to rows of any length."""
    files = {"one.onnx": adder(1, ("n", "length"))} if files is None else files
    write(folder, {**files, "config": config})
    options = {"program": capped("inferryd", gibibytes), **options}
    with Daemon(folder, "--config", folder / "config", *flags, **options) as daemon:
        yield daemon


def status_and_message(outcome):
    match outcome:
        case InferenceServerException():
            return outcome.status().removeprefix("StatusCode."), outcome.message()
        case grpc.RpcError():
            return outcome.code().name, outcome.details()
        case subprocess.CompletedProcess():
            return f"Exit status {outcome.returncode}", outcome.stderr
        case (status, dict(body)):
            return str(status), body.get("error", "")
    return outcome


class Limit:
    """`value` is in bytes, pixels, seconds or things. `config` makes it so."""

    def __init__(self, name, setting=None):
        row = ROWS[name]
        number, unit = re.match(r"([\d,]*) ?(\w*)", row["Default"]).groups()
        self.key = row["Setting"].strip("`")
        self.default = int(number.replace(",", "")) if number else None
        scale = UNITS.get(unit, 1) if number else MIB
        self.value = (setting or self.default or 0) * scale
        self.config = f"{self.key}: {setting}\n" if setting else ""
        self._words = re.findall(r'"(.*?)"', row["Refusal"])
        outside = re.sub(r'".*?"', "", row["Refusal"])
        self._statuses = re.findall(r"\b(?:[A-Z_]{8,}|[45]\d\d|Exit status \d)\b", outside)
        self.unseen = {*self._words, *self._statuses}

    def logged(self, text):
        found = [w for w in self._words if re.search(".*".join(map(re.escape, w.split("…"))), text)]
        assert found, f"none of {self._words} is in: {text[-2000:]}"
        self.unseen -= set(found)

    def refused(self, outcome):
        """Takes a client's exception, a finished command, or a status and its body or message."""
        status, message = status_and_message(outcome)
        assert status in self._statuses, f"{status} is none of {self._statuses}: {message[:2000]}"
        self.unseen.discard(status)
        self.logged(message)

    @contextmanager
    def refusal(self):
        with pytest.raises((InferenceServerException, grpc.RpcError)) as caught:
            yield
        self.refused(caught.value)
