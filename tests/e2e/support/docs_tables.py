"""Reads the tables of the docs."""

import re

from harness import ROOT


def table_in(page, first_heading):
    """The rows, by heading, of the page's one table that starts with this heading."""
    (table,) = re.findall(
        rf"(?m)^\| {first_heading} \|.*\n\|-.*\n(?:\|.*\n)+", (ROOT / page).read_text()
    )
    headings, _, *rows = ([c.strip() for c in line.split("|")[1:-1]] for line in table.splitlines())
    return [dict(zip(headings, row, strict=True)) for row in rows]
