"""Trains the demo model on generated scenes, writes shapes.tflite and measures its accuracy.

    pip install jax ai-edge-litert
    python3 train.py

It takes about three minutes on one CPU core. The run is seeded, but another processor or JAX
version may round differently and so arrive at other weights.
"""

import argparse
import math
from pathlib import Path
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from ai_edge_litert.interpreter import Interpreter
from drawing import CLASS_NAMES, SHAPE_KINDS, random_scene
from numpy.typing import NDArray
from scoring import find_kinds, resample
from tflite_writer import OPEN_SIZE, ModelWriter, Tensor, activation_code, options, padding_code

STEM_CHANNELS = 16
CHANNELS = 24
CELL_SIZE = 4  # Pixels per output cell, from the two strided layers.
DILATIONS = (1, 2, 4, 8, 4, 2, 1)
MID_GREY = 0.5

TRAINING_SEED = 1
HELD_OUT_SEED = 2
STEPS = 12000
WARM_UP_STEPS = 200
PEAK_LEARNING_RATE = 3e-3
MAX_GRADIENT_NORM = 1.0
# Count, height and width. SAME padding differs with each remainder of a size divided by CELL_SIZE,
# and the network takes padding it has never seen for the edge of a shape.
BATCHES = (
    (8, 64, 64),
    (8, 65, 67),
    (4, 94, 97),
    (4, 95, 98),
    (4, 97, 93),
    (4, 96, 95),
    (4, 98, 94),
    (2, 131, 160),
)

HELD_OUT_SIZES = ((64, 64), (97, 131), (123, 110), (144, 144), (150, 201), (240, 320))
HELD_OUT_SCENES_PER_SIZE = 100

# Filters, as [height, width, input, output], and bias.
Layer = tuple[Any, Any]


def initial_layers(rng: np.random.Generator) -> list[Layer]:
    def layer(size: int, inputs: int, outputs: int, gain: float = 1.0) -> Layer:
        deviation = gain * math.sqrt(2 / (size * size * inputs))
        filters = rng.normal(0, deviation, (size, size, inputs, outputs))
        return filters.astype(np.float32), np.zeros(outputs, np.float32)

    # Filters that sum to zero start out blind to flat colour and see only edges.
    edge_filters, edge_bias = layer(3, 3, STEM_CHANNELS, gain=4.0)
    return [
        (edge_filters - edge_filters.mean(axis=(0, 1)), edge_bias),
        layer(3, STEM_CHANNELS, CHANNELS),
        *(layer(3, CHANNELS, CHANNELS, gain=0.4) for _ in DILATIONS),
        layer(1, CHANNELS, len(CLASS_NAMES), gain=0.3),
    ]


def logits(layers: list[Layer], images: Any) -> Any:
    """The network; `export` writes the same graph."""

    def convolve(features: Any, layer: Layer, stride: int = 1, dilation: int = 1) -> Any:
        filters, bias = layer
        return bias + jax.lax.conv_general_dilated(
            features,
            filters,
            (stride, stride),
            "SAME",
            rhs_dilation=(dilation, dilation),
            dimension_numbers=("NHWC", "HWIO", "NHWC"),
        )

    first, second, *blocks, head = layers
    features = images - MID_GREY
    for layer in (first, second):
        features = jax.nn.relu(convolve(features, layer, stride=2))
    for layer, dilation in zip(blocks, DILATIONS, strict=True):
        features = jax.nn.relu(features + convolve(features, layer, dilation=dilation))
    return convolve(features, head)


def export(layers: list[Layer]) -> bytes:
    writer = ModelWriter("Labels each 4x4 cell of an image: " + ", ".join(CLASS_NAMES))

    def convolve(
        features: Tensor, layer: Layer, stride: int = 1, dilation: int = 1, activation: str = "NONE"
    ) -> Tensor:
        filters, bias = (np.asarray(values) for values in layer)
        return writer.operator(
            "CONV_2D",
            [features, filters.transpose(3, 0, 1, 2), bias],
            [1, OPEN_SIZE, OPEN_SIZE, len(bias)],
            options(
                "Conv2DOptions",
                padding=padding_code("SAME"),
                strideH=stride,
                strideW=stride,
                dilationHFactor=dilation,
                dilationWFactor=dilation,
                fusedActivationFunction=activation_code(activation),
            ),
        )

    first, second, *blocks, head = layers
    image = writer.input("image", [1, OPEN_SIZE, OPEN_SIZE, 3])
    features = writer.operator(
        "SUB", [image, np.array(MID_GREY)], image.shape, options("SubOptions")
    )
    for layer in (first, second):
        features = convolve(features, layer, stride=2, activation="RELU")
    for layer, dilation in zip(blocks, DILATIONS, strict=True):
        features = writer.operator(
            "ADD",
            [features, convolve(features, layer, dilation=dilation)],
            features.shape,
            options("AddOptions", fusedActivationFunction=activation_code("RELU")),
        )
    scores = convolve(features, head)
    classes = writer.operator(
        "SOFTMAX", [scores], scores.shape, options("SoftmaxOptions", beta=1.0)
    )
    writer.output(classes, "classes")
    return writer.to_bytes()


def loss(layers: list[Layer], images: Any, labels: Any) -> Any:
    """Cross-entropy against the share of each cell that each class covers."""
    # SAME padding lines the cells up with the bottom right corner.
    labels = jnp.pad(labels, [(0, 0), *((-size % CELL_SIZE, 0) for size in labels.shape[1:])])
    count, height, width = labels.shape
    cells = (count, height // CELL_SIZE, CELL_SIZE, width // CELL_SIZE, CELL_SIZE, -1)
    shares = jax.nn.one_hot(labels, len(CLASS_NAMES)).reshape(cells).mean(axis=(2, 4))
    return -(shares * jax.nn.log_softmax(logits(layers, images))).sum(axis=-1).mean()


def adam_step(state: Any, step: Any, images: Any, labels: Any) -> tuple[Any, Any]:
    layers, means, squares = state
    value, gradients = jax.value_and_grad(loss)(layers, images, labels)
    norm = jnp.sqrt(sum(jnp.sum(gradient**2) for gradient in jax.tree.leaves(gradients)))
    gradients = jax.tree.map(lambda g: g * jnp.minimum(1, MAX_GRADIENT_NORM / norm), gradients)
    means = jax.tree.map(lambda mean, g: 0.9 * mean + 0.1 * g, means, gradients)
    squares = jax.tree.map(lambda square, g: 0.99 * square + 0.01 * g**2, squares, gradients)
    # The warm-up stands in for Adam's bias correction.
    rate = PEAK_LEARNING_RATE * jnp.minimum(step / WARM_UP_STEPS, 1 - step / STEPS)
    layers = jax.tree.map(
        lambda weight, mean, square: weight - rate * mean / (jnp.sqrt(square) + 1e-8),
        layers,
        means,
        squares,
    )
    return (layers, means, squares), value


def train() -> list[Layer]:
    rng = np.random.default_rng(TRAINING_SEED)
    layers = initial_layers(rng)
    zeros = jax.tree.map(np.zeros_like, layers)
    state = (layers, zeros, zeros)
    compiled_step = jax.jit(adam_step)
    losses = []
    for step in range(1, STEPS + 1):
        count, height, width = BATCHES[step % len(BATCHES)]
        scenes = [random_scene(rng, height, width) for _ in range(count)]
        images = np.stack([scene.image for scene in scenes])
        labels = np.stack([scene.labels for scene in scenes])
        state, value = compiled_step(state, step, images, labels)
        losses.append(float(value))
        if step % 500 == 0:
            print(f"step {step} of {STEPS}: loss {np.mean(losses[-500:]):.4f}", flush=True)
    return state[0]


def run_in_litert(model: bytes, image: NDArray[np.float32]) -> NDArray[np.float32]:
    """Runs the written file in LiteRT, so that the accuracy also vouches for `export`."""
    interpreter = Interpreter(model_content=model, num_threads=1)
    input_index = interpreter.get_input_details()[0]["index"]
    interpreter.resize_tensor_input(input_index, [1, *image.shape], strict=True)
    interpreter.allocate_tensors()
    interpreter.set_tensor(input_index, image[None])
    interpreter.invoke()
    return np.asarray(interpreter.get_tensor(interpreter.get_output_details()[0]["index"])[0])


def report_accuracy(model: bytes) -> None:
    """A shape counts as recognised when more than half of its pixels get its class."""
    rng = np.random.default_rng(HELD_OUT_SEED)
    recognised: dict[int, list[bool]] = {kind: [] for kind in SHAPE_KINDS}
    intersection, union = np.zeros((2, len(CLASS_NAMES)))
    exact_scenes = []
    for height, width in HELD_OUT_SIZES * HELD_OUT_SCENES_PER_SIZE:
        scene = random_scene(rng, height, width)
        classes = run_in_litert(model, scene.image)
        found = find_kinds(classes, height, width)
        exact_scenes.append(sorted(found) == sorted(shape.kind for shape in scene.shapes))
        answer = resample(classes.argmax(axis=-1), height, width)
        for shape in scene.shapes:
            inside = answer[shape.depth(height, width) > 0]
            recognised[shape.kind].append(bool(np.mean(inside == shape.kind) > 0.5))
        for kind in SHAPE_KINDS:
            intersection[kind] += np.sum((answer == kind) & (scene.labels == kind))
            union[kind] += np.sum((answer == kind) | (scene.labels == kind))
    for kind, hits in recognised.items():
        print(
            f"{CLASS_NAMES[kind]}: {sum(hits)} of {len(hits)} recognised ({np.mean(hits):.1%}), "
            f"pixel IoU {intersection[kind] / union[kind]:.3f}"
        )
    print(f"nothing missed or invented in {sum(exact_scenes)} of {len(exact_scenes)} scenes")


def main() -> None:
    parser = argparse.ArgumentParser(description="Train the demo model.")
    parser.add_argument("--output", type=Path, default=Path(__file__).with_name("shapes.tflite"))
    output = parser.parse_args().output
    model = export(train())
    output.write_bytes(model)
    print(f"wrote {output} ({len(model)} bytes)")
    report_accuracy(model)


if __name__ == "__main__":
    main()
