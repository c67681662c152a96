"""Exports one trained model of the transformer suite from Hugging Face, as its users would.

Usage: export_transformers.py FILE, where FILE is NAME.onnx, NAME_litert.tflite, or NAME_int8.onnx
beside NAME.onnx.
"""

import sys
from pathlib import Path
from typing import Any

import torch
import transformers
from onnxruntime.quantization import quantize_dynamic
from transformer_models import SOURCES, Source


class Encoder(torch.nn.Module):
    """Takes the inputs by position, and returns the last hidden state alone."""

    def __init__(self, source: Source) -> None:
        super().__init__()
        model = transformers.AutoModel.from_pretrained(source.repository, dtype=torch.float32)
        model.config.use_cache = False
        self.model = model.get_encoder() if model.config.is_encoder_decoder else model
        self.names = source.inputs

    def forward(self, *inputs: Any) -> Any:
        return self.model(**dict(zip(self.names, inputs, strict=True)))[0]


def export(source: Source, path: Path) -> None:
    model = Encoder(source).eval()
    shape = source.shapes[0] if path.suffix == ".tflite" else (2, *source.shapes[0][1:])
    is_text = source.inputs[0] == "input_ids"
    inputs = tuple(
        torch.ones(shape, dtype=torch.int64 if is_text else torch.float32) for _ in source.inputs
    )
    if is_text:
        inputs[1][-1, -1] = 0  # Tracing drops a mask that hides nothing.
    if path.suffix == ".tflite":
        import litert_torch

        litert_torch.convert(model, inputs).export(str(path))
        return
    axes = {0: "batch", 1: "length"} if len(source.shapes) > 1 else {0: "batch"}
    options: dict[str, Any] = (
        {"dynamic_shapes": (tuple(axes for _ in inputs),), "external_data": False}
        if source.dynamo
        else {"dynamic_axes": dict.fromkeys([*source.inputs, "hidden"], axes), "opset_version": 17}
    )
    names = {"input_names": source.inputs, "output_names": ["hidden"]}
    with torch.no_grad():
        torch.onnx.export(model, inputs, path, dynamo=source.dynamo, **names, **options)


if __name__ == "__main__":
    target = Path(sys.argv[1])
    target.parent.mkdir(parents=True, exist_ok=True)
    # The rename keeps an interrupted run from leaving a truncated model.
    partial = target.with_stem("partial")
    if target.stem.endswith("_int8"):
        quantize_dynamic(target.with_stem(target.stem.removesuffix("_int8")), partial)
    else:
        export(SOURCES[target.stem.removesuffix("_litert")], partial)
    partial.replace(target)
