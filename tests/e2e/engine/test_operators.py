"""Each operator and option, served, against LiteRT."""

import numpy as np
import pytest
from harness import Daemon
from operator_cases import CASES

pytestmark = pytest.mark.many_kernels

FLOAT_TOLERANCE = 1e-5


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    folder = tmp_path_factory.mktemp("operators")
    for case in CASES:
        (folder / f"{case.name}.tflite").write_bytes(case.model())
    with Daemon(folder) as running:
        yield running


def difference(output, got, wanted):
    """Says how an output is wrong, or gives None."""
    if (got.dtype, got.shape) != (wanted.dtype, wanted.shape):
        return f"is {got.dtype}{list(got.shape)}, not {wanted.dtype}{list(wanted.shape)}"
    if wanted.dtype.kind == "f":
        limit = FLOAT_TOLERANCE * np.abs(wanted).max(initial=1)
        close = np.abs(got - wanted) <= limit
    elif output.is_quantized:
        close = np.abs(got.astype(np.int64) - wanted) <= 1
    else:
        close = got == wanted
    if close.all():
        return None
    first = tuple(np.argwhere(~close)[0].tolist())
    return (
        f"differs in {np.count_nonzero(~close)} of {wanted.size} elements, "
        f"first at {list(first)}: {got[first]}, not {wanted[first]}"
    )


def assert_matches(case, actual, expected, context="alone"):
    if case.name.startswith("detect_"):
        # LiteRT leaves the rows beyond the count unwritten, where zeros are wanted.
        rows = int(expected[3][0]) * case.rows_per_detection
        for output in expected[:3]:
            output[:, rows:] = 0
    faults = [
        f"{output.name} of {output.operator} {fault}"
        for output, got, wanted in zip(case.outputs(), actual, expected, strict=True)
        if (fault := difference(output, got, wanted))
    ]
    assert not faults, "\n".join([f"{case.name}, {context}:", *faults])


@pytest.mark.parametrize("case", CASES, ids=lambda case: case.name)
def test_matches_litert(server, case):
    items = [case.inputs(seed) for seed in range(3)]
    expected = [case.expected(inputs) for inputs in items]
    assert_matches(case, server.infer(case.name, *items[0]), expected[0])

    if server.client.get_model_config(case.name).config.max_batch_size == 0:
        return
    if len(items[0][0]) > 1:
        # The file has a fixed batch of several rows, each of which can come alone.
        actual = server.infer(case.name, *(tensor[-1:] for tensor in items[1]))
        assert_matches(case, actual, [output[-1:] for output in expected[1]], "the last row")
    else:
        # The file is fixed at batch 1, and LiteRT runs one item at a time.
        stacked = server.infer(case.name, *map(np.concatenate, zip(*items, strict=True)))
        for row, wanted in enumerate(expected):
            actual = [output[row : row + 1] for output in stacked]
            assert_matches(case, actual, wanted, f"row {row} of a batch")
