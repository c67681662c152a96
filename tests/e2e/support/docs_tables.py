"""Reads the tables of the docs."""

import re

from harness import ROOT


def section_of(page, title):
    """The text from this title to the next."""
    (text,) = re.findall(rf"(?ms)^#+ {title}\n(.*?)(?=^#+ |\Z)", (ROOT / page).read_text())
    return text


def table_in(page, first_heading, section=None):
    """The rows, by heading, of the one table in the page or section that starts with this one."""
    text = section_of(page, section) if section else (ROOT / page).read_text()
    (table,) = re.findall(rf"(?m)^\| {first_heading} \|.*\n\|-.*\n(?:\|.*\n)+", text)
    headings, _, *rows = ([c.strip() for c in line.split("|")[1:-1]] for line in table.splitlines())
    return [dict(zip(headings, row, strict=True)) for row in rows]
