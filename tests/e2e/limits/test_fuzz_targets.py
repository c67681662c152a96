"""Each fuzz target takes its seeds, so that fuzzing starts from inputs that get far."""

import pytest
from harness import run
from seeds import SEEDS, write_seeds

# The rest are cut from their models, of types that are not served, or parts of a file.
LEAST_ACCEPTED = 0.7


@pytest.mark.parametrize("target", SEEDS)
def test_accepts_most_seeds_and_refuses_noise(target, tmp_path):
    seeds = write_seeds(target, tmp_path)
    noise = tmp_path / "noise"
    noise.write_bytes(bytes(range(255, 0, -1)))
    result = run("fuzz-replay", target, noise, *seeds)
    assert result.returncode == 0, result.stdout[-200:] + result.stderr
    verdicts = [line.split()[-1] for line in result.stdout.splitlines()]
    assert verdicts[0] == "refused"
    assert verdicts.count("accepted") >= LEAST_ACCEPTED * len(seeds) > 0
