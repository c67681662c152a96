"""What the GPU makers' compilers make of the default grid kernels."""

import gpu_spills
import onnx
import pytest
from conftest import lacking
from encoders import encoder

CHIPS = [(maker, chip) for maker, chips in gpu_spills.CHIPS.items() for chip in chips]
LAST_CHIPS = [(maker, chips[-1]) for maker, chips in gpu_spills.CHIPS.items()]


@pytest.fixture(autouse=True)
def compiler(maker):
    if maker == "intel" and not gpu_spills.OCLOC.exists():
        lacking("needs ocloc")


def encoders(folder, *depths):
    for depth in depths:
        onnx.save(encoder(True, depth=depth), folder / f"{depth}.onnx")
    return sorted(folder.glob("*.onnx"))


def assert_none_spills(maker, chip, models):
    needs = gpu_spills.compile_all(maker, chip, gpu_spills.programs_for(maker, models))
    assert {"tiled_conv", "tiled_attention", "layer_norm"} <= {key.split()[0] for key in needs}
    assert [variant for variant in needs if needs[variant].spilled_bytes] == []


@pytest.mark.parametrize(("maker", "chip"), LAST_CHIPS)
def test_an_encoder_and_a_quantized_network_do_not_spill(shared, tmp_path, maker, chip):
    quantized = shared / "models/mlperf_tiny_resnet_cifar10_int8.tflite"
    assert_none_spills(maker, chip, [quantized, *encoders(tmp_path, 64)])


@pytest.mark.drivers
@pytest.mark.parametrize(("maker", "chip"), CHIPS)
def test_no_model_spills(shared, tmp_path, maker, chip):
    assert_none_spills(maker, chip, [*shared.glob("models/*"), *encoders(tmp_path, 32, 64, 128)])


@pytest.mark.parametrize(("maker", "chip"), LAST_CHIPS)
def test_an_oversized_tile_is_found(tmp_path, maker, chip):
    programs = gpu_spills.programs_for(maker, encoders(tmp_path, 64))
    text = next(text for key, text in programs.items() if key.startswith("tiled_attention"))
    oversized = text.replace("#define OWN_SLICES ((VALUE_SLICES + 7) / 8)", "#define OWN_SLICES 4")
    oversized = oversized.replace(
        "#define DOWN (GROUP_SIZE / 8)", "#define DOWN 1\n#define ROWS 24"
    )
    assert gpu_spills.needs_of(maker, chip, oversized).spilled_bytes > 0
