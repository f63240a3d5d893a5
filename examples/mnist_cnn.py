"""Builds an MNIST network from four raw weight files, compiles it, and classifies idx images.

The folder holds conv1_binary, conv2_binary, FC1_binary and output_binary, all little-endian
float32. Every kernel or neuron in them is its weights and then a bias. A convolution has a kernel
of 25 row-ordered weights for each output map and input map, output map outermost.
"""

from __future__ import annotations

import argparse
import gzip
import math
import re
import sys
import time
import zlib
from pathlib import Path
from typing import Any

import numpy as np
import onnx
from numpy.typing import NDArray
from onnx import numpy_helper

import onnxjit

NETWORK = """
<ir_version: 9, opset_import: ["": 20]>
mnist (uint8[N, 1, 28, 28] pixels) => (float[N, 10] scores) <float white = {255}> {
    levels = Cast<to = 1>(pixels)
    image = Div(levels, white)
    sums1 = Conv<pads = [2, 2, 2, 2]>(image, conv1_weights, conv1_bias)
    maps1 = Relu(sums1)
    pooled1 = MaxPool<kernel_shape = [2, 2], strides = [2, 2]>(maps1)
    sums2 = Conv<pads = [2, 2, 2, 2]>(pooled1, conv2_weights, conv2_bias)
    maps2 = Relu(sums2)
    pooled2 = MaxPool<kernel_shape = [2, 2], strides = [2, 2]>(maps2)
    features = Flatten(pooled2)
    sums3 = Gemm<transB = 1>(features, FC1_weights, FC1_bias)
    hidden = Relu(sums3)
    logits = Gemm<transB = 1>(hidden, output_weights, output_bias)
    scores = Softmax(logits)
}
"""
WEIGHTS = {
    "conv1": (32, 1, 5, 5),
    "conv2": (64, 32, 5, 5),
    "FC1": (1024, 3136),
    "output": (10, 1024),
}
BATCH = 64  # images whose maps stay in the caches


class BadFile(Exception):
    """A data file is not what its name says."""


def build(folder: Path) -> onnx.ModelProto:
    model = onnx.parser.parse_model(NETWORK)
    for layer, shape in WEIGHTS.items():
        for part, array in read_layer(folder / f"{layer}_binary", shape).items():
            model.graph.initializer.append(numpy_helper.from_array(array, f"{layer}_{part}"))
    return model


def read_layer(path: Path, shape: tuple[int, ...]) -> dict[str, NDArray[Any]]:
    """The biases of an output map's kernels add up to one."""
    stored = (*shape[:2], 26) if len(shape) == 4 else (shape[0], 1, shape[1] + 1)
    if (size := path.stat().st_size) != 4 * math.prod(stored):
        raise BadFile(f"{path} has {size:,} bytes, but its layer needs {4 * math.prod(stored):,}.")
    numbers = np.fromfile(path, "<f4").reshape(stored)
    return {"weights": numbers[..., :-1].reshape(shape), "bias": numbers[..., -1].sum(axis=1)}


def read_images(path: Path) -> NDArray[np.uint8]:
    try:
        data = gzip.decompress(path.read_bytes()) if path.suffix == ".gz" else path.read_bytes()
    except (gzip.BadGzipFile, EOFError, zlib.error) as error:
        raise BadFile(f"{path} cannot be unpacked: {error}") from None
    magic, count, *sides = (int.from_bytes(data[at : at + 4]) for at in range(0, 16, 4))
    if (magic, sides) != (0x803, [28, 28]) or not count:
        raise BadFile(f"{path} is not an idx file of 28 x 28 images.")
    if len(data) != 16 + 784 * count:
        raise BadFile(f"{path} has {len(data):,} bytes, but needs {16 + 784 * count:,}.")
    return np.frombuffer(data, np.uint8, offset=16).reshape(count, 1, 28, 28)


def read_labels(path: Path) -> dict[int, int]:
    """By sample number. Lines of words above the first pair are a title or a header."""
    try:
        lines = path.read_text("utf-8-sig").splitlines()
    except UnicodeDecodeError:
        raise BadFile(f"{path} is not UTF-8 text. Save it as that.") from None
    labels: dict[int, int] = {}
    order = 1
    for number, line in enumerate(lines, 1):
        cells = re.findall(r"[^\s,;|\"']+", line)
        if not cells or not (labels or cells[0][0].isdigit() or re.fullmatch(r"\d", cells[-1])):
            order = -1 if re.match(r"(?i)\W*label\W+sample", line) else order
            continue
        if not (pair := re.fullmatch(r"(\d+)(?:\.0+)? (\d)(?:\.0+)?", " ".join(cells[::order]))):
            raise BadFile(f"{path}, line {number}: {line!r} is not a sample number and a digit.")
        sample, label = map(int, pair.groups())
        if labels.setdefault(sample, label) != label:
            raise BadFile(f"{path}, line {number}: sample {sample} has another label above.")
    if not labels:
        raise BadFile(f"{path} has no line of the form `sample number,label`.")
    return labels


def places(samples: list[int], images: int, first: int | None) -> NDArray[Any]:
    """Where each sample is among the images."""
    fitting = [
        n for n in (0, 1) if first in (n, None) and n <= min(samples) <= max(samples) < images + n
    ]
    if not fitting:
        raise BadFile(f"Samples {min(samples)} to {max(samples)} do not fit {images} images.")
    if len(fitting) > 1:
        raise BadFile("The samples could be counted from 0 or from 1. Say which with --first.")
    return np.subtract(samples, fitting[0])


def main(words: list[str]) -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("weights", type=Path, help="the folder")
    parser.add_argument("images", type=Path, help="such as t10k-images-idx3-ubyte, or its .gz")
    parser.add_argument("labels", type=Path, help="lines of `sample number,label`")
    parser.add_argument("--first", type=int, choices=[0, 1], help="the first image's number")
    arguments = parser.parse_args(words)
    try:
        images, labels = read_images(arguments.images), read_labels(arguments.labels)
        labelled = places(list(labels), len(images), arguments.first)
        f = onnxjit.compile(build(arguments.weights))
    except (BadFile, OSError) as error:
        sys.exit(str(error))

    start = time.perf_counter()
    scores = np.concatenate([f(images[at : at + BATCH]) for at in range(0, len(images), BATCH)])
    seconds = time.perf_counter() - start
    right = np.count_nonzero(scores.argmax(axis=1)[labelled] == list(labels.values()))
    print(f"{right:,} of {len(labels):,} labels match ({right / len(labels):.2%})")
    print(f"{seconds / len(images) * 1e6:,.0f} µs an image", file=sys.stderr)


if __name__ == "__main__":
    main(sys.argv[1:])
