"""Finds the fenced blocks of the README and the docs, and takes them apart."""

import re
import subprocess
import textwrap
from dataclasses import dataclass

from harness import ROOT

FENCE = re.compile(
    r"(?ms)^(?P<margin>[ >]*)(?P<fence>```+|~~~+)(?P<tag>[^\n`]*)\n"
    r"(?P<text>.*?)(?:^[ >]*(?P=fence) *$|(?P<unclosed>\Z))"
)
SYNONYMS = {"bash": "sh", "shell": "sh", "c++": "cpp", "py": "python", "yml": "yaml"}


@dataclass(frozen=True)
class Block:
    page: str
    line: int
    kind: str
    text: str
    earlier: tuple["Block", ...] = ()

    def __repr__(self):
        return f"{self.page}:{self.line}"


def kind_of(tag, text):
    if tag in ("", "text") and re.search("[─-╿]", text):
        return "diagram"
    if text.startswith("$ "):
        return "console"
    return SYNONYMS.get(tag, tag or "text")


def blocks_in(page, markdown):
    blocks = []
    for match in FENCE.finditer(markdown):
        line = markdown.count("\n", 0, match.start()) + 1
        assert match["unclosed"] is None, f"{page}:{line}: the block is not closed"
        text = re.sub(r"(?m)^ *> ?", "", match["text"]) if ">" in match["margin"] else match["text"]
        text = textwrap.dedent(text)
        blocks.append(Block(page, line, kind_of(match["tag"].strip(), text), text, tuple(blocks)))
    return blocks


def all_blocks():
    pages = [ROOT / "README.md", *sorted((ROOT / "docs").rglob("*.md"))]
    return [b for page in pages for b in blocks_in(str(page.relative_to(ROOT)), page.read_text())]


def is_whole_command(text):
    parsed = subprocess.run(["bash", "-n"], input=text, capture_output=True, text=True)
    return not (text.endswith("\\\n") or parsed.returncode or parsed.stderr)


def take_command(lines):
    command = lines.pop(0)
    while not is_whole_command(command):
        assert lines, f"bash cannot parse this: {command}"
        command += lines.pop(0)
    return command


def commands_in(block):
    """Each command, with the lines that a console block shows after it."""
    lines, commands = block.text.splitlines(keepends=True), []
    while lines:
        shown = []
        if block.kind == "console":
            lines[0] = lines[0].removeprefix("$ ")
        command = take_command(lines)
        while block.kind == "console" and lines and not lines[0].startswith("$ "):
            shown.append(lines.pop(0).rstrip())
        commands.append((command, shown))
    return commands


def is_as_shown(printed, shown, varying=None):
    """`...` stands for any lines, or any part of one. So does what `varying` matches, in a line."""

    def pattern(line):
        if line.strip() == "...":
            return r"(?:.*\n)*"
        pieces = (re.sub(varying, "...", line) if varying else line).split("...")
        return ".*".join(map(re.escape, pieces)) + r" *\n"

    lines = "\n".join(shown).rstrip().splitlines()
    return bool(re.fullmatch("".join(map(pattern, lines)), printed.rstrip() + "\n"))


def form_of(value):
    """A JSON value with types in place of its numbers and strings, and a list's first item."""
    if isinstance(value, dict):
        return {key: form_of(item) for key, item in value.items()}
    return [form_of(item) for item in value[:1]] if isinstance(value, list) else type(value)
