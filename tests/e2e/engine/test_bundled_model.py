import json
import subprocess
import sys

import drawing
import numpy as np
from harness import ROOT, SHAPES, Daemon, litert, run
from photo_oracle import box_of, overlap


def test_matches_litert_at_three_sizes_and_builds_no_more_programs(tmp_path):
    def compiled_files():
        return {path: path.stat().st_mtime_ns for path in tmp_path.rglob("*") if path.is_file()}

    assert SHAPES.stat().st_size < 300_000
    with Daemon(SHAPES, cache=tmp_path) as daemon:
        compiled = compiled_files()
        assert len(list(tmp_path.glob("programs/wide-*"))) == 1
        for size in [(144, 144), (97, 203), (480, 640)]:
            image = drawing.random_scene(np.random.default_rng(0), *size).image[None]
            (expected,) = litert(SHAPES.read_bytes(), [image])
            np.testing.assert_allclose(daemon.infer("shapes", image)[0], expected, atol=2e-5)
        assert compiled_files() == compiled  # The driver's own cache included.


def test_the_demo_names_each_shape_where_it_was_drawn(daemon):
    picture = SHAPES.with_suffix(".png")
    answer = run("inferry", "infer", "shapes", picture, "--url", daemon.url, "--json").stdout
    found = {p["label"]: box_of(p) for p in json.loads(answer)["predictions"]}
    drawn = {
        "circle": (90, 70, 270, 250),
        "square": (490, 90, 650, 250),
        "triangle": (260, 310, 500, 518),
    }
    assert found.keys() == drawn.keys()
    assert min(overlap(found[name], drawn[name]) for name in drawn) > 0.8

    show = [sys.executable, ROOT / "deploy/demo/show.py", picture]
    rows = subprocess.check_output(show, input=answer, text=True).splitlines()[2:-1]
    ink, letters = (np.array([[*row.split("|")[i]] for row in rows]) for i in (1, 3))
    assert set(letters[ink == "#"]) >= set("CST")
    assert np.mean((ink == "#") == (letters != " ")) > 0.95
