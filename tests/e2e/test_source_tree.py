"""Faults in the sources that neither the compiler nor the linker reports."""

import re
from collections import defaultdict

from harness import ROOT

UNNAMED_NAMESPACE = re.compile(r"^namespace \{$.*?^\}  // namespace$", re.MULTILINE | re.DOTALL)
TYPE = re.compile(r"^(?:struct|class|enum class|enum) (\w+)(?: final)?(?: :[^:]| \{)", re.M)


def test_no_two_types_share_a_name():
    """In one program, such as the command, their inline functions would replace each other."""
    files = defaultdict(list)
    for folder in ("clients", "engine", "scheduler", "server"):
        for path in [*(ROOT / folder).rglob("*.h"), *(ROOT / folder).rglob("*.cc")]:
            text = UNNAMED_NAMESPACE.sub("", path.read_text())
            namespace = re.search(r"^namespace ([\w:]+) \{", text, re.MULTILINE)
            for name in TYPE.findall(text):
                files[f"{namespace[1] if namespace else ''}::{name}"].append(path)
    assert len(files) > 200
    assert {name: paths for name, paths in files.items() if len(paths) > 1} == {}
