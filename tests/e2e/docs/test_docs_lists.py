"""The docs' lists of flags, keys, metrics, limits and pages are true, and name each thing once."""

import ast
import re
from collections import Counter
from decimal import Decimal

import pytest
from config_reference import keys_of, rewritten
from docs_tables import table_in
from harness import ROOT, SHAPES, get, noise, run
from limits_table import ROWS, Limit

CONFIGURATION = (ROOT / "docs/configuration.md").read_text()
KEYS = table_in("docs/configuration.md", "Key", "Keys")
PHOTO_KEYS = table_in("docs/configuration.md", "Key", "Photo keys")
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


def names_in(cell):
    return re.findall(r"`(\w+)`", cell)


def flags_in(text):
    return [f for f in re.findall(r"--[a-z][a-z0-9-]+", text) if f not in ("--help", "--version")]


def flags_of(*program):
    return set(flags_in("".join(re.findall(r"(?m)^  -\S+", run(*program, "--help").stdout))))


def test_the_daemon_s_flags():
    assert set(flags_in(CONFIGURATION)) == flags_of("inferryd")


def test_each_command_and_its_flags():
    listing = run("inferry", "--help").stdout.split("Subcommands:")[1]
    commands = re.findall(r"(?m)^  (\w+) ", listing)
    described = [
        re.match(r"`(\w+)", row["Command"])[1] for row in table_in("docs/cli.md", "Command")
    ]
    assert sorted(described) == sorted(commands)
    rows = table_in("docs/cli.md", "Option")
    assert max(Counter(flags_in("".join(row["Option"] for row in rows))).values()) == 1
    for command in commands:
        own = [row["Option"] for row in rows if {command, "all"} & set(row["Of"].split(", "))]
        assert set(flags_in("".join(own))) == flags_of("inferry", command), command


def test_the_reference_follows_the_schema():
    for path, text in rewritten().items():
        assert path.read_text() == text, "run tests/e2e/support/config_reference.py"


def test_the_limits_have_the_schema_s_defaults():
    defaults = {key.name: key.default_value for key in keys_of("Config") if key.has_default_value}
    limits = [limit for limit in map(Limit, ROWS) if limit.key in defaults]
    assert len(limits) > 15
    for limit in limits:
        assert limit.default == defaults[limit.key], limit.key


def test_each_key_of_a_model_block_is_described():
    section = CONFIGURATION.split("### Per-model settings")[1].split("\n## ")[0]
    assert set(names_in(section)) == {"model", *(key.name for key in keys_of("Model"))}


@pytest.mark.parametrize(
    ("message", "rows", "form"),
    [
        ("Config", KEYS, "{}"),
        ("Photo", PHOTO_KEYS, f'model {{{{ path: "{SHAPES}" photo {{{{ {{}} }}}} }}}}'),
    ],
    ids=["daemon", "photo"],
)
def test_each_number_has_its_range(message, rows, form, tmp_path):
    def complaint(*settings):
        (tmp_path / "config").write_text(
            form.format(" ".join(settings)) + " model { name: 'last' }"
        )
        return run("inferryd", "--config", tmp_path / "config", "--check-config").stderr

    ranges = {
        key: [Decimal(end.replace(",", "")) for end in row["Values"].split(" to ")]
        for row in rows
        if " to " in row["Values"]
        for key in names_in(row["Key"])
    }
    numbers = {k.name for k in keys_of(message) if k.type in (k.TYPE_INT32, k.TYPE_DOUBLE)}
    assert numbers - ranges.keys() <= {"grpc_buffer_mb", "http_buffer_mb"}
    for end in (0, 1):
        # It is checked after the ranges, and needs no other key to suit.
        assert "a model has no path" in complaint(*(f"{k}: {r[end]}" for k, r in ranges.items()))
    for key, ends in ranges.items():
        said = re.search(
            rf"{key} is \S+; it must be (\S+) to (\S+)", complaint(f"{key}: {2**31 - 1}")
        )
        assert said and [*map(Decimal, said.groups())] == ends, key


def test_metrics_with_their_types_and_labels(daemon):
    daemon.infer("shapes", noise(1, 16, 16, 3))
    page = get(daemon.metrics_url.split("/")[2], "/metrics")[1]
    labels = {}
    for sample in daemon.samples():
        labels.setdefault(sample.name, set()).update(sample.labels.keys() - {"le", "quantile"})
    served = [
        (name, kind, labels.get(f"inferry_{name}_count", labels.get(f"inferry_{name}")))
        for name, kind in re.findall(r"# TYPE inferry_(\w+) (\w+)", page)
    ]
    listed = [
        (
            name,
            re.match(r"\w+", row["Type"].replace("Always", "Gauge"))[0].lower(),
            set(names_in(row["Labels"])),
        )
        for row in table_in("docs/operations.md", "Metric")
        for name in names_in(row["Metric"])
    ]
    assert sorted(listed) == sorted(served)


def test_each_limit_has_a_trial():
    tried = {
        decorator.args[0].value
        for path in (ROOT / "tests/e2e").rglob("test_*.py")
        for function in ast.parse(path.read_text()).body
        for decorator in getattr(function, "decorator_list", [])
        if ast.unparse(decorator).startswith("trial(") and function.name.startswith("test_")
    }
    listed = [row["Limit"] for row in table_in("docs/limits.md", "Limit") if row["Limit"][0] != "*"]
    assert sorted(listed) == sorted(tried)


def test_the_readme_lists_each_page_once():
    rows = table_in("README.md", "Page")
    listed = re.findall(r"\((docs/[\w-]+\.md)\)", "".join(row["Page"] for row in rows))
    assert sorted(ROOT / path for path in listed) == PAGES[1:]


def anchors_of(page):
    headings = re.findall(r"(?m)^#+ (.*)", page.read_text())
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


def test_each_link_has_its_target():
    broken = []
    for page in PAGES:
        for path, anchor in re.findall(r"\]\((?!\w+://)([^)#]*)#?([^)]*)\)", page.read_text()):
            target = page.parent / path if path else page
            if not target.exists() or (anchor and anchor not in anchors_of(target)):
                broken.append(f"{page.name}: {path}#{anchor}")
    assert broken == []
