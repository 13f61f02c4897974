"""Classifies handwritten digits with an int8 convolution, a max-pool and two dense layers.

Run it with `almacl run -- python3 digits.py`. It needs scikit-learn, which has the digits: 1,797
pictures of 8x8 pixels, which E. Alpaydin and C. Kaynak gave to the UCI repository. It trains the
network on two thirds of them, converts it to int8, and has the board classify the rest.
"""

import argparse
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pyopencl as cl
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray
from sklearn.datasets import load_digits
from sklearn.decomposition import PCA
from sklearn.neural_network import MLPClassifier

Array = NDArray[Any]

SIDE, WINDOW, HIDDEN = 8, 3, 32
FILTERS = 16
POOLED = (SIDE - WINDOW + 1) // 2
# A layer multiplies its sums by `scale / 2**SHIFT`.
SHIFT = 24


@dataclass
class Layer:
    """Gives the ReLU of `weights @ inputs + bias`, scaled so that it fits a signed byte."""

    weights: Array
    bias: Array
    scale: int


def quantize(weights: Array, bias: Array, inputs: Array, unit: float) -> tuple[Layer, float]:
    """Converts a layer of floats, for which 1 in its int8 input stands for `unit`.

    Its output's range is taken from `inputs`. Also returns what 1 stands for in that output.
    """
    weight_unit = np.abs(weights).max() / 127
    sum_unit = weight_unit * unit
    output_unit = (inputs @ weights.T + bias).max() / 127
    layer = Layer(
        np.ascontiguousarray(np.rint(weights / weight_unit), np.int8),
        np.rint(bias / sum_unit).astype(np.int32),
        round(sum_unit / output_unit * 2**SHIFT),
    )
    return layer, output_unit


def train(pictures: Array, labels: Array) -> list[Layer]:
    # The filters are the principal components of the pictures' patches, with both signs.
    patches = sliding_window_view(pictures / 16, (1, WINDOW, WINDOW))
    patches = patches.reshape(-1, WINDOW * WINDOW)
    analysis = PCA(FILTERS // 2, svd_solver="full").fit(patches)
    filters = np.concatenate([analysis.components_, -analysis.components_])
    offsets = -filters @ analysis.mean_
    maps = np.maximum(patches @ filters.T + offsets, 0)
    features = maps.reshape(-1, POOLED, 2, POOLED, 2, FILTERS).max(axis=(2, 4))
    features = features.reshape(len(pictures), -1)

    classifier = MLPClassifier([HIDDEN], learning_rate_init=0.01, tol=1e-3, random_state=0)
    classifier.fit(features, labels)
    (first, second), (first_bias, second_bias) = classifier.coefs_, classifier.intercepts_
    hidden = np.maximum(features @ first + first_bias, 0)
    # The last layer has a ReLU too, so its scores are raised until each picture's best is positive.
    second_bias = second_bias + 1 - (hidden @ second + second_bias).max(axis=1).min()

    convolution, unit = quantize(filters, offsets, patches, 1 / 16)
    middle, unit = quantize(first.T, first_bias, features, unit)
    last, unit = quantize(second.T, second_bias, hidden, unit)
    return [convolution, middle, last]


def score(queue: cl.CommandQueue, layers: list[Layer], pictures: Array) -> Array:
    """Runs the network on the board. Returns ten scores for each picture."""
    context, count = queue.context, len(pictures)

    def run(name: str, size: tuple[int, ...], before: list[Any], after: list[Any]) -> cl.Buffer:
        """Launches a kernel, and returns the output, which comes between the other arguments."""
        output = cl.Buffer(context, cl.mem_flags.READ_WRITE, int(np.prod(size)))
        arguments = []
        for value in [*before, output, *after]:
            if isinstance(value, np.ndarray):
                value = cl.Buffer(context, cl.mem_flags.COPY_HOST_PTR, hostbuf=value)
            arguments.append(np.uint32(value) if isinstance(value, int) else value)
        program = cl.create_program_with_built_in_kernels(context, context.devices, name)
        cl.Kernel(program, name)(queue, size, None, *arguments)
        return output

    # The pictures are stacked into one tall picture, so that each layer is one launch. The two rows
    # of the convolution that straddle each pair of them become one row of the pool, and the first
    # dense layer has weights of 0 for that row. The last picture needs two more rows for its own.
    tall = np.pad(pictures.reshape(-1, SIDE), [(0, WINDOW - 1), (0, 0)]).astype(np.int8)
    convolution, middle, last = layers
    scales, shifts = (np.full(FILTERS, it, np.int32) for it in (convolution.scale, SHIFT))
    maps = run(
        "pocl_dnn_conv2d_relu_i8",
        (FILTERS, 2 * POOLED, SIDE * count),
        [tall, convolution.weights],
        [convolution.bias, scales, shifts, np.zeros(1, np.int8), WINDOW, WINDOW, 1, 1, 1],
    )
    values = run("pocl_maxpool_i8", (FILTERS, POOLED, SIDE // 2 * count), [maps], [2, 2, 2, 2])
    padded = np.pad(middle.weights, [(0, 0), (0, POOLED * FILTERS)])
    for layer, weights in [(middle, padded), (last, last.weights)]:
        outputs, inputs = weights.shape
        settings = [layer.bias, layer.scale, SHIFT, 0, 0, inputs]
        values = run("pocl_dnn_dense_relu_i8", (outputs, count), [values, weights], settings)

    scores = np.empty((count, 10), np.int8)
    cl.enqueue_copy(queue, scores, values)
    return scores


def main() -> None:
    parser = argparse.ArgumentParser(description="Classifies handwritten digits.")
    parser.add_argument("--count", type=int, help="classify only so many of the pictures")
    parser.add_argument("--output", type=Path, help="a .npz file for the network and its scores")
    options = parser.parse_args()
    if options.count is not None and options.count < 1:
        parser.error("the count is at least 1")

    digits = load_digits()
    is_unseen = np.arange(len(digits.target)) % 3 == 0
    layers = train(digits.images[~is_unseen], digits.target[~is_unseen])
    pictures = digits.images[is_unseen][: options.count]
    labels = digits.target[is_unseen][: options.count]

    context = cl.Context(cl.get_platforms()[0].get_devices(cl.device_type.CUSTOM)[:1])
    scores = score(cl.CommandQueue(context), layers, pictures)
    print(f"{np.sum(scores.argmax(axis=1) == labels)} of {len(labels)} unseen digits are right")
    if options.output is not None:
        arrays = {"pictures": pictures, "labels": labels, "scores": scores}
        for number, layer in enumerate(layers):
            arrays |= {f"{key}{number}": value for key, value in vars(layer).items()}
        np.savez(options.output, **arrays)


if __name__ == "__main__":
    main()
