"""ONNX's own node tests for every operator that is imported. Run with -s for the figures."""

import re
from collections import defaultdict

import numpy as np
import onnx
import pytest
from harness import Daemon, make_inputs, run
from node_cases import OPERATORS, merge, node_cases

pytestmark = pytest.mark.many_kernels

CASES_PER_MODEL = 60

# Every case that is refused although the protocol has its types, with what the error must say.
REFUSED = {
    "convtranspose_3d": "1 to 2 spatial axes",
    "if_opt": "Optional",
    "if_seq": "its branches give sequences",
    "resize_downsample_scales_cubic_align_corners": "runtimes disagree",
    "resize_downsample_scales_linear_align_corners": "runtimes disagree",
    "scan_sum": "opset 9 or later",
    "training_dropout": "export the model for inference",
}
FOREIGN_TYPE = r"element type \w+ is not supported|only tensors are supported|cast to [24] bits"


def judge(case, result):
    for name, wanted in case.outputs.items():
        got, wanted = result.as_numpy(name), np.asarray(wanted)
        if (got.dtype, got.shape) != (wanted.dtype, wanted.shape):
            return f"wrong: {got.dtype}{got.shape} for {wanted.dtype}{wanted.shape}"
        if wanted.dtype.kind == "f":
            close = np.isclose(got, wanted, case.rtol, case.atol, equal_nan=True)
        else:
            close = got == wanted
        if not close.all():
            return f"wrong: {got[~close][:4]} for {wanted[~close][:4]}"
    return "passed"


@pytest.fixture(scope="module")
def outcomes(tmp_path_factory):
    """For each case: "passed", "wrong: ..." or the error that refuses it."""
    folder = tmp_path_factory.mktemp("node_cases")
    outcomes, by_opset = {}, defaultdict(list)
    for case in node_cases():
        onnx.save(case.model, folder / "one.model")
        result = run("inferry", "inspect", folder / "one.model")
        if result.returncode == 0:
            by_opset[case.model.opset_import[0].version].append(case)
        else:
            outcomes[case.name] = result.stderr if result.returncode == 1 else "wrong: a crash"
    groups = [
        cases[start : start + CASES_PER_MODEL]
        for cases in by_opset.values()
        for start in range(0, len(cases), CASES_PER_MODEL)
    ]
    for number, group in enumerate(groups):
        onnx.save(merge(group), folder / f"{number}.onnx")
    with Daemon(folder, "--max-batch", 0) as server:
        for number, group in enumerate(groups):
            inputs = {name: np.asarray(x) for case in group for name, x in case.inputs.items()}
            result = server.client.infer(str(number), make_inputs(inputs))
            outcomes |= {case.name: judge(case, result) for case in group}
    return outcomes


@pytest.mark.parametrize("operator", OPERATORS)
def test_each_case_passes_or_is_refused_by_name(outcomes, operator):
    cases = [case for case in node_cases() if case.operator == operator]
    assert cases
    passed = [case for case in cases if outcomes[case.name] == "passed"]
    served = [case for case in cases if case.has_served_types]
    print(f"\n{operator}: {len(passed)} of {len(cases)}; {len(served)} have served types")
    faults = {}
    for case in cases:
        reasons = [reason for start, reason in REFUSED.items() if case.name.startswith(start)]
        wanted = "|".join(reasons or ["^passed$"] + [FOREIGN_TYPE] * (not case.has_served_types))
        if not re.search(wanted, outcomes[case.name]):
            faults[case.name] = outcomes[case.name]
    assert not faults
