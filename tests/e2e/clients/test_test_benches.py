"""`inferry verify` with expected outputs and simulated number formats."""

import json

import numpy as np
import onnx
import pytest
from apytypes import APyFixedArray, OverflowMode, QuantizationMode
from harness import SHAPES, litert, noise, run
from onnx_builder import OnnxBuilder, onnx_runtime

TOLERANCES = ("--rtol", 1e-2, "--atol", 1e-2)
EXACT = ("--rtol", 0, "--atol", 0)
SIMULATED = ("--precision", "fixed<32,8>", "--rtol", 0, "--atol", 1e-5)


def verify(*arguments):
    result = run("inferry", "verify", *arguments, "--json")
    return result.returncode, json.loads(result.stdout or "null"), result.stderr


def saved(folder, **arrays):
    for name, array in arrays.items():
        np.save(folder / f"{name}.npy", array)
    return [folder / f"{name}.npy" for name in arrays]


def model_file(folder, builder, *outputs):
    onnx.save(builder.finish(*outputs), folder / "model.onnx")
    return folder / "model.onnx"


@pytest.fixture
def bench(shared):
    """Runs the shared model, on the shared vectors unless others are given."""
    vectors = shared / "testbench"

    def check(*flags, inputs="tb_input_features.dat", expected="tb_output_predictions.dat"):
        model = shared / "models/pool_scale_concat.onnx"
        return verify(model, "--input", vectors / inputs, "--expect", vectors / expected, *flags)

    check.inputs = np.loadtxt(vectors / "tb_input_features.dat").reshape(2, 16)
    check.expected = np.loadtxt(vectors / "tb_output_predictions.dat").reshape(2, 16)
    return check


@pytest.mark.parametrize("precision", ["fp32", "fp16", "fixed<16,6>", "ap_fixed<16, 6>"])
def test_the_shared_bench_passes_in_both_layouts(bench, precision):
    flags = ("--precision", precision, *TOLERANCES)
    status, first, errors = bench(*flags)
    assert (status, errors, first["items"], first["outputs"][0]["elements"]) == (0, "", 2, 32)
    turned = "tb_input_features_channels_last.dat"
    assert bench(*flags, "--channels-last", inputs=turned) == (0, first, "")
    assert bench(*flags, inputs=turned)[0] == 1


def test_the_shared_bench_names_the_layer_that_overflows(bench):
    status, report, errors = bench("--precision", "fixed<8,2>", *TOLERANCES)
    assert status == 1
    assert 'the first layer that overflows is Multiply "mul"' in errors
    assert "holds -2 to 1.984375" in errors
    (layer,) = [layer for layer in report["layers"] if layer["weight_overflows"]]
    assert (layer["layer"], layer["largest_weight"]) == ("mul", pytest.approx(4.3))
    assert layer["max"] == pytest.approx(bench.expected.max())


def test_fp16_on_a_device_runs_its_kernels(tmp_path):
    image = noise(1, 16, 16, 3)
    inputs, expected = saved(tmp_path, i=image, e=litert(SHAPES.read_bytes(), [image])[0])
    flags = (SHAPES, "--input", inputs, "--expect", expected, "--device", 0)
    halves, singles = (verify(*flags, "--precision", name)[1] for name in ("fp16", "fp32"))
    assert (halves["ok"], singles["ok"], "layers" in halves) == (True, True, False)
    assert halves["outputs"][0]["largest_error"] > 10 * singles["outputs"][0]["largest_error"]


def test_a_mismatch_has_its_count_and_its_worst_element(bench, tmp_path):
    wrong = bench.expected.copy()
    wrong[0, 3] += 0.1
    wrong[1, 13] -= 0.5
    wrong[1, 2] += 0.005
    np.savetxt(tmp_path / "wrong.txt", wrong)
    status, report, _ = bench(*TOLERANCES, expected=tmp_path / "wrong.txt")
    (output,) = report["outputs"]
    assert (status, report["ok"], output["mismatches"]) == (1, False, 2)
    assert output["worst"] == {
        "position": 29,
        "item": 1,
        "index": [0, 1, 5],
        "actual": pytest.approx(bench.expected[1, 13]),
        "expected": wrong[1, 13],
    }
    wrong[0, 0] = np.nan
    np.savetxt(tmp_path / "wrong.txt", wrong)
    assert bench(*TOLERANCES, expected=tmp_path / "wrong.txt")[1]["outputs"][0]["mismatches"] == 3


def lines(rows, between, end="\n"):
    return "".join(between.join(map(str, row)) + end for row in rows)


TEXT_FORMS = {
    "an item a line": lambda rows: lines(rows, " "),
    "a number a line": lambda rows: lines(rows.reshape(-1, 1), ""),
    "a channel a line": lambda rows: lines(rows.reshape(4, 8), "\t", "\r"),
    "spreadsheet": lambda rows: "\ufeff" + lines(rows, ",", ",\r\n") + ",,\r\n",
    "json": lambda rows: json.dumps(rows.tolist()),
    "c": lambda rows: "// two items\n{" + lines(rows, "f, ", "f, // one\n") + "};",
    "comments": lambda rows: "# x, y\n\n" + lines(rows, " ; ", "  # 1 2\n\n"),
}


@pytest.mark.parametrize("form", TEXT_FORMS)
def test_text_as_people_save_it(bench, tmp_path, form):
    (tmp_path / "in").write_text(TEXT_FORMS[form](bench.inputs))
    (tmp_path / "out").write_text(TEXT_FORMS[form](bench.expected))
    clean = bench(*SIMULATED)
    assert clean[0] == 0
    assert bench(*SIMULATED, inputs=tmp_path / "in", expected=tmp_path / "out") == clean


@pytest.mark.parametrize("shape", [(2, 2, 8), (2, 1, 2, 8), (2, 16), (32,)])
def test_arrays_with_and_without_their_axes(bench, tmp_path, shape):
    inputs, expected = saved(
        tmp_path, i=bench.inputs.reshape(shape), e=bench.expected.reshape(shape)
    )
    assert bench(*SIMULATED, inputs=inputs, expected=expected) == bench(*SIMULATED)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "no numbers"),
        ("x y\n" + "1 " * 16, 'line 1: "x" is not a number'),
        ("1 " * 31, "31 numbers, which is no multiple of an item's 16"),
        ("1 " * 16 + "\n\n" + "1 " * 15, "line 3 has 15 numbers"),
        ("1 " * 17 + "\n" + "1 " * 15, "line 1 has 17 numbers"),
        ("#DIV/0!" + ",1" * 15, 'line 1: "#DIV/0!" is not a number'),
        ("0,5 " * 16, "decimal commas"),
        ("1,,2" + ",1" * 14, "a field is empty"),
        ("1 " * 48, "--input has 3 items, and --expect has 2"),
        ("1e60 " * 32, "which FP32 cannot hold"),
    ],
)
def test_bad_text_is_refused_by_its_cause(bench, tmp_path, text, message):
    (tmp_path / "in").write_text(text)
    status, report, errors = bench(*SIMULATED, inputs=tmp_path / "in")
    assert (status, report) == (1, None)
    assert message in errors


def test_an_array_in_the_other_layout_is_refused(bench, tmp_path):
    (turned,) = saved(tmp_path, turned=bench.inputs.reshape(2, 2, 8).transpose(0, 2, 1))
    assert "has shape [2,8,2], and an item" in bench(inputs=turned)[2]
    assert bench("--channels-last", inputs=turned)[0] == 0


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (["--precision", "int4"], "use fp32, fp16, int8, or such as"),
        (["--precision", "fixed<0,6>"], "the width must be"),
        (["--precision", "fixed<16,6,AP_UP>"], "AP_RND_CONV"),
        (["--precision", "fixed<16,6,AP_TRN,AP_WRAP,2>"], "saturation bits"),
        (["--precision", "fixed<16,6>", "--device", 0], "with no device"),
        (["--atol", "nan"], "use a number from 0"),
    ],
)
def test_wrong_flags(bench, flags, message):
    status, _, errors = bench(*flags)
    assert status == 2
    assert message in errors


def fixed(values, width, integer_bits, rounding="TRN", overflow="WRAP"):
    # From more than 64 bits, APyTypes 0.5 does not wrap.
    exact = APyFixedArray.from_float(np.float64(values), int_bits=8, frac_bits=44)
    modes = getattr(QuantizationMode, rounding), getattr(OverflowMode, overflow)
    return exact.cast(integer_bits, width - integer_bits, *modes).to_numpy()


def assert_holds(folder, precision, values, expected):
    """Returns the count of overflows."""
    b = OnnxBuilder()
    model = model_file(folder, b, b.Identity(b.input(len(values))))
    inputs, outputs = saved(folder, i=np.float32(values), e=expected)
    status, report, errors = verify(
        model, "--input", inputs, "--expect", outputs, "--precision", precision, *EXACT
    )
    assert status == 0, (errors, report and report["outputs"])
    return report["layers"][0]["overflows"]


@pytest.mark.parametrize("overflow", ["WRAP", "SAT"])
@pytest.mark.parametrize(
    "rounding", ["TRN", "TRN_ZERO", "RND", "RND_ZERO", "RND_MIN_INF", "RND_INF", "RND_CONV"]
)
def test_fixed_point_agrees_with_apytypes(tmp_path, rounding, overflow):
    values = np.float32([*np.arange(-20, 20, 1 / 32), *(noise(500) * 40 - 20)])
    for width, integer_bits in [(6, 3), (4, 5), (5, -1)]:
        expected = fixed(values, width, integer_bits, rounding, overflow)
        precision = f"ap_fixed<{width},{integer_bits},AP_{rounding},AP_{overflow}>"
        unbounded = fixed(values, width + 10, integer_bits + 10, rounding)
        assert assert_holds(tmp_path, precision, values, expected) == (unbounded != expected).sum()


@pytest.mark.parametrize(
    ("precision", "expected"),
    [
        ("fixed<4,4>", [3, -3, -1]),
        ("ufixed<4,4>", [3, 13, 15]),
        ("ap_ufixed<4,4,AP_RND,AP_SAT>", [15, 0, 0]),
        ("ap_fixed<4,4,AP_RND,AP_SAT_ZERO>", [0, 0, 0]),
        ("ap_fixed<4,4,AP_RND,AP_SAT_SYM,0>", [7, -7, 0]),
    ],
)
def test_defaults_and_the_modes_that_apytypes_lacks(tmp_path, precision, expected):
    assert assert_holds(tmp_path, precision, [19, -19, -0.25], np.float32(expected)) >= 2


def test_halves_agree_with_numpy(tmp_path):
    values = np.float32(
        [65519, 65520, -1e9, 3e-8, *(noise(500) - 0.5) * 10.0 ** -np.arange(-4, 6, 0.02)]
    )
    with np.errstate(over="ignore"):
        assert assert_holds(tmp_path, "fp16", values, np.float16(values)) == 2


def test_weights_and_each_layer_s_results_are_rounded(tmp_path):
    b = OnnxBuilder()
    first, second, bias = b.weights(5, 8), b.weights(8, 3) * 2, b.weights(3)
    model = model_file(
        tmp_path, b, b.Add(b.MatMul(b.Relu(b.MatMul(b.input("n", 5), first)), second), bias)
    )
    x = noise(20, 5) * 3

    def hold(values):
        return fixed(values, 10, 3)

    hidden = np.maximum(hold(hold(x) @ hold(first)), 0)
    product = hidden @ hold(second)
    held = hold(hold(product) + hold(bias))
    inputs, expected = saved(tmp_path, i=x, e=held)
    status, report, errors = verify(
        model, "--input", inputs, "--expect", expected, "--precision", "fixed<10,3>", *EXACT
    )
    assert status == 0, errors
    assert "the first layer that overflows is" in errors
    assert report["layers"][-2]["overflows"] == ((product >= 4) | (product < -4)).sum() > 0
    (exact,) = onnx_runtime(onnx.load(model))(x)
    assert report["layers"][-1]["error"] == pytest.approx(np.abs(held - exact).max(), abs=1e-5)
    # With no expected file, the FP32 run stands in.
    status, report, _ = verify(model, "--input", inputs, "--precision", "fixed<10,3>")
    assert (status, report["outputs"][0]["mismatches"]) == (
        1,
        (~np.isclose(held, exact, 1e-2, 1e-2)).sum(),
    )


def test_several_tensors_in_one_file_or_one_each(tmp_path):
    b = OnnxBuilder()
    table, index = b.input(4, 3), b.input(2, dtype=np.int64)
    model = model_file(tmp_path, b, b.Gather(table, index), b.ArgMax(table))
    arrays = [noise(4, 3), np.int64([3, 1])]
    outputs = onnx_runtime(onnx.load(model))(*arrays)
    np.savez(tmp_path / "in.npz", input1=arrays[1], input0=arrays[0])
    for name, tensors in [("in.txt", arrays), ("out.txt", outputs)]:
        np.savetxt(tmp_path / name, np.concatenate([t.ravel() for t in tensors])[None])
    first, second = saved(tmp_path, a=outputs[0], b=outputs[1])
    for flags in [
        ("--input", tmp_path / "in.txt", "--expect", first, "--expect", second),
        ("--input", tmp_path / "in.npz", "--expect", tmp_path / "out.txt"),
    ]:
        status, report, errors = verify(model, *flags)
        assert (status, [output["elements"] for output in report["outputs"]]) == (0, [6, 3]), errors


def test_text_for_open_axes_needs_a_shape(tmp_path):
    image = noise(1, 6, 10, 3)
    np.savetxt(tmp_path / "in", image.ravel())
    np.savetxt(tmp_path / "out", litert(SHAPES.read_bytes(), [image])[0].ravel())
    flags = (SHAPES, "--input", tmp_path / "in", "--expect", tmp_path / "out")
    assert "give --shape" in verify(*flags)[2]
    assert verify(*flags, "--shape", "1,6,10,3")[0] == 0
    assert verify(*flags, "--shape", "1,6,10,3", "--channels-last")[0] == 0


def test_a_quantized_model_is_not_simulated(shared):
    model = shared / "models/mlperf_tiny_resnet_cifar10_int8.tflite"
    assert "quantized already" in verify(model, "--precision", "fixed<16,6>")[2]


def test_a_class_next_to_the_right_one_is_wrong(tmp_path):
    b = OnnxBuilder()
    model = model_file(tmp_path, b, b.ArgMax(b.input(1000)))
    scores = np.zeros(1000, np.float32)
    scores[[899, 900]] = 0.5, 0.501
    flags = (model, "--input", *saved(tmp_path, scores=scores), "--precision", "fixed<8,2>")
    status, report, _ = verify(*flags)
    worst = report["outputs"][0]["worst"]
    assert (status, worst["actual"], worst["expected"]) == (1, 899, 900)
    assert verify(*flags, "--atol", 1)[0] == 0
