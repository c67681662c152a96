"""Times five networks on a GPU, beside eager PyTorch with cuDNN on the same card.

It needs PyTorch for CUDA, torchvision, transformers and onnx. MODELS is a folder with YOLOX-nano
and DBNet. The other three are exported here, with random weights. Each time is the median from
pinned host memory to host memory. PyTorch gets the faster of its two memory formats, and no TF32.
"""

import argparse
import statistics
import tempfile
from pathlib import Path

import numpy as np
import torch
import torchvision
import transformers
from common import print_header, print_row, run_json, times_ms
from torch_graph import TorchGraph

PRECISIONS = {"fp32": torch.float32, "fp16": torch.float16}
# The relative L2 distance from PyTorch's fp32 answer.
TOLERANCES = {"fp32": 1e-3, "fp16": 5e-2}
# YOLOX takes pixels up to 255. On a black image, fp16 is off by 9% in PyTorch too.
PIXEL_SCALES = {"YOLOX-nano": 255}
RUNS = 30


class MiniLm(torch.nn.Module):
    def __init__(self):
        super().__init__()
        sizes = {"hidden_size": 384, "intermediate_size": 1536, "num_attention_heads": 12}
        config = transformers.BertConfig(num_hidden_layers=6, **sizes)
        self.bert = transformers.BertModel(config, add_pooling_layer=False)

    def forward(self, tokens):
        return self.bert(tokens).last_hidden_state


def calibrated(network):
    """Fits the batch norms to noise, so that random weights keep activations near 1."""
    for module in network.modules():
        if isinstance(module, torch.nn.BatchNorm2d):
            module.momentum = 1
            module.weight.data.fill_(0.5)
    network.cuda().train()(sample((3, 224, 224), 8).cuda())
    return network.cpu()


NETWORKS = {
    "MobileNet v2": (lambda: calibrated(torchvision.models.mobilenet_v2()), (3, 224, 224)),
    "ResNet-50": (lambda: calibrated(torchvision.models.resnet50()), (3, 224, 224)),
    "YOLOX-nano": ("yolox_nano_coco_416.onnx", (3, 416, 416)),
    "DBNet": ("ppocr_v3_det_dbnet_dynamic.onnx", (3, 640, 640)),
    "MiniLM": (MiniLm, (128,)),
}


def sample(shape, items):
    return torch.randint(30000, (items, *shape)) if len(shape) == 1 else torch.rand(items, *shape)


def load(name, models, folder):
    source, shape = NETWORKS[name]
    if isinstance(source, str):
        return TorchGraph(models / source), models / source
    network, path = source().eval(), folder / f"{name.replace(' ', '_')}.onnx"
    torch.onnx.export(network, (sample(shape, 1),), path, opset_version=17, dynamo=False)
    return network, path


@torch.inference_mode()
def torch_ms(network, x, dtype):
    def run():
        nonlocal answer
        on_card = x.cuda(non_blocking=True)
        y = network(on_card.to(dtype, memory_format=layout) if x.dim() == 4 else on_card).float()
        answer = y.cpu().pin_memory() if answer is None else answer.copy_(y)

    medians, x = [], x.pin_memory()
    for layout in (torch.contiguous_format, torch.channels_last)[: 1 + (x.dim() == 4)]:
        network.to("cuda", dtype, memory_format=layout)
        answer = None
        medians.append(statistics.median(times_ms(run, RUNS, warm_up=5)))
    return min(medians)


def inferry(args, precision, *words):
    return run_json(
        args.inferry, *words, "--device", args.device, "--precision", precision, "--json"
    )


def distance(args, precision, path, x, expected):
    np.save(args.out / "x.npy", x.numpy())
    with tempfile.TemporaryDirectory() as folder:
        inferry(args, precision, "run", path, args.out / "x.npy", "--out", folder)
        (actual,) = map(np.load, Path(folder).glob("*.npy"))
    return np.linalg.norm(actual - expected) / np.linalg.norm(expected)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("inferry")
    parser.add_argument("models", type=Path)
    parser.add_argument("--device", default="gpu")
    parser.add_argument("--only", nargs="+", default=NETWORKS, choices=NETWORKS)
    parser.add_argument("--out", type=Path, default=Path(tempfile.mkdtemp()))
    args = parser.parse_args()
    torch.manual_seed(1)
    torch.backends.cudnn.benchmark = True
    torch.backends.cudnn.allow_tf32 = False
    print_header("Model", "Precision", "Items", "PyTorch ms", "Inferry ms", "Ratio", "Distance")
    for name in args.only:
        network, path = load(name, args.models, args.out)
        shape = NETWORKS[name][1]
        x = sample(shape, 2) * PIXEL_SCALES.get(name, 1)
        with torch.inference_mode():
            expected = network.cuda()(x.cuda()).cpu().numpy()
        for precision, dtype in PRECISIONS.items():
            error = distance(args, precision, path, x, expected)
            verdict = f"{error:.1g}" + ("" if error <= TOLERANCES[precision] else " WRONG")
            for items in (1, 32):
                peer = torch_ms(network, sample(shape, items), dtype)
                sizes = ",".join(map(str, (items, *shape)))
                ours = inferry(args, precision, "bench", path, "--shape", sizes)["median_ms"]
                figures = (f"{value:.2f}" for value in (peer, ours, ours / peer))
                print_row(name, precision, items, *figures, verdict)


if __name__ == "__main__":
    main()
