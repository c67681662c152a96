import subprocess
import sys

import drawing
import numpy as np
from harness import ROOT, SHAPES, Daemon, litert, run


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


def test_the_demo_names_each_shape_where_it_was_drawn(daemon, tmp_path):
    show = [sys.executable, ROOT / "deploy/demo/show.py"]
    image = tmp_path / "image.npy"
    subprocess.run([*show, "draw", image], check=True)
    assert (
        run("inferry", "infer", "shapes", image, "--url", daemon.url, "--out", tmp_path).returncode
        == 0
    )
    text = subprocess.check_output([*show, "answer", image, tmp_path / "output_0.npy"], text=True)
    found = [line.split(" (")[0] for line in text.splitlines() if " at x=" in line]
    assert found == ["circle at x=36, y=108", "square at x=36, y=36", "triangle at x=108, y=43"]
