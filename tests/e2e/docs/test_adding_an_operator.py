"""The examples in the docs on adding an operator are the code as it is."""

import re

from harness import ROOT

ROW = re.compile(r"(?m)^\|(?: `\w+` \||)(?: \||) (?:`(\S+\.(?:h|cc|cl))` )?\| `([^`]+)` \|")


def test_each_quoted_piece_is_in_its_file():
    rows = ROW.findall((ROOT / "docs/contributing.md").read_text())
    assert len(rows) == 16
    for name, code in rows:
        if name:
            text = (ROOT / "engine" / name).read_text()
        assert code in text, name
