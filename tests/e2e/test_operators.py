"""Each operator and option, served, against LiteRT."""

import numpy as np
import pytest
from harness import Daemon, litert
from operator_cases import CASES


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    folder = tmp_path_factory.mktemp("operators")
    for case in CASES:
        (folder / f"{case.name}.tflite").write_bytes(case.model())
    with Daemon(folder) as running:
        yield running


def assert_matches(case, actual, expected):
    assert [a.shape for a in actual] == [e.shape for e in expected]
    if case.name.startswith("detect_"):
        rows = int(expected[3][0]) * case.rows_per_detection
        assert not any(output[0, rows:].any() for output in actual[:3])
        actual, expected = (
            [*(o[:, :rows] for o in side[:3]), side[3]] for side in (actual, expected)
        )
    for got, wanted in zip(actual, expected, strict=True):
        np.testing.assert_allclose(got, wanted, rtol=2e-5, atol=2e-5)


@pytest.mark.parametrize("case", CASES, ids=lambda case: case.name)
def test_matches_litert(server, case):
    items = [case.inputs(seed) for seed in range(3)]
    expected = [litert(case.model(), inputs) for inputs in items]
    assert_matches(case, server.infer(case.name, *items[0]), expected[0])

    # The files are fixed at batch 1, and LiteRT runs one item at a time.
    if server.client.get_model_config(case.name).config.max_batch_size > 0:
        stacked = server.infer(case.name, *map(np.concatenate, zip(*items, strict=True)))
        for row, wanted in enumerate(expected):
            assert_matches(case, [output[row : row + 1] for output in stacked], wanted)
