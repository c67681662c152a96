"""Run this after changing protos/config.proto. It rewrites the docs' tables of keys and the man
page's options."""

import re
import runpy
import subprocess
import tempfile
from pathlib import Path

ROOT = Path(__file__).resolve().parents[3]


def load_schema():
    with tempfile.TemporaryDirectory() as folder:
        command = ["protoc", "-Iprotos", f"--python_out={folder}", "config.proto"]
        subprocess.run(command, cwd=ROOT, check=True)
        return runpy.run_path(f"{folder}/config_pb2.py")


SCHEMA = load_schema()


def keys_of(message):
    return SCHEMA[message].DESCRIPTOR.fields


def option(key, name):
    options = key.GetOptions()
    return options.Extensions[SCHEMA[name]] if options.HasExtension(SCHEMA[name]) else None


def number(value):
    return f"{value:,f}".rstrip("0").rstrip(".")


def default_of(key):
    value = key.default_value
    if option(key, "unset") or value in ("", []):
        return option(key, "unset") or "none"
    if key.enum_type:
        return f"`{key.enum_type.values_by_number[value].name}`"
    return f"`{value}`".lower() if isinstance(value, str | bool) else f"{value:g}"


def choices_of(key):
    return [value.name for value in key.enum_type.values] if key.enum_type else []


def values_of(key):
    if option(key, "high") is not None:
        return f"{number(option(key, 'low'))} to {number(option(key, 'high'))}"
    return ", ".join(f"`{name}`" for name in choices_of(key))


def table(message, columns):
    cells = {
        "Key": lambda key: f"`{key.name}`",
        "Flag": lambda key: f"`{option(key, 'flag')}`" if option(key, "flag") else "",
        "Default": default_of,
        "Values": values_of,
        "Meaning": lambda key: option(key, "help"),
    }
    rows = [columns, *([cells[column](key) for column in columns] for key in keys_of(message))]
    lines = [f"| {' | '.join(row)} |\n".replace("|  |", "| |") for row in rows]
    return "".join([lines[0], "|---" * len(columns) + "|\n", *lines[1:]])


def model_keys():
    top = {key.name for key in keys_of("Config")}
    names = [f"`{key.name}`" for key in keys_of("Model") if key.name in top - {"devices"}]
    return f"A `model` block can override these keys: {', '.join(names)}.\n"


def man_options():
    lines = []
    for key in keys_of("Config"):
        if option(key, "group"):
            lines.append(f".SS {option(key, 'group')}")
        if option(key, "flag"):
            kinds = {
                key.TYPE_BOOL: "",
                key.TYPE_STRING: "PATH" if option(key, "is_path") else "TEXT",
            }
            value = "|".join(choices_of(key)) or kinds.get(key.type, "N")
            value += ",..." if option(key, "is_list") else ""
            lines += [".TP", f'.BI {option(key, "flag")} " {value}"', option(key, "help")]
            lines += [f"Default: {default_of(key)}."] if value and default_of(key) != "none" else []
    text = "".join(line + "\n" for line in lines).replace("-", "\\-")
    return re.sub("`(.*?)`", r"\\fB\1\\fR", text)


def rewritten():
    """The text that each file should have. Each part lies between "begin NAME" and "end NAME"."""
    parts = {
        "keys": table("Config", ["Key", "Flag", "Default", "Values", "Meaning"]),
        "photo keys": table("Photo", ["Key", "Default", "Values", "Meaning"]),
        "model keys": model_keys(),
        "options": man_options(),
    }

    def replace(match):
        gap = "\n" if "<!--" in match[1] else ""
        return f"{match[1]}{gap}{parts.pop(match[2])}{gap}{match[3]}"

    pattern = r"(?m)^(\S+ begin ([a-z ]+), from protos.*\n)(?s:.*?)^(\S+ end \2)"
    paths = (ROOT / "docs/configuration.md", ROOT / "deploy/man/inferryd.8")
    texts = {path: re.sub(pattern, replace, path.read_text()) for path in paths}
    assert not parts, f"no place for {list(parts)}"
    return texts


if __name__ == "__main__":
    for path, text in rewritten().items():
        path.write_text(text)
