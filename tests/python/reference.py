"""Every kernel in NumPy, from its definition. It shares no code and no method with the driver."""

import re

import numpy as np


def neighbour(picture, dx, dy):
    """The picture shifted so that each pixel holds its clamped neighbour."""
    height, width = picture.shape
    padded = np.pad(picture, 1, mode="edge")
    return padded[1 + dy : 1 + dy + height, 1 + dx : 1 + dx + width]


def correlate(picture, weights):
    wide = picture.astype(np.int32)
    return sum(weights[y][x] * neighbour(wide, x - 1, y - 1) for y in range(3) for x in range(3))


def sobel(picture):
    weights = np.array([[-1, 0, 1], [-2, 0, 2], [-1, 0, 1]])
    return [correlate(picture, w).astype(np.int16) for w in (weights, weights.T)]


def phase(x, y):
    angle = np.arctan2(y.astype(np.float64), x.astype(np.float64))
    return np.floor(angle * 127.5 / np.pi + 128).astype(np.uint8)


def magnitude(x, y):
    return (np.abs(x.astype(np.int32)) + np.abs(y.astype(np.int32))).astype(np.uint16)


def suppress(magnitudes, phases, lower, upper):
    def larger_neighbour(dx, dy):
        return np.maximum(neighbour(magnitudes, dx, dy), neighbour(magnitudes, -dx, -dy))

    a = phases % 128
    rival = np.select(
        [(a < 16) | (a >= 112), a < 48, a <= 80],
        [larger_neighbour(-1, 0), larger_neighbour(-1, -1), larger_neighbour(0, -1)],
        larger_neighbour(1, -1),
    )
    kept = np.where(rival > magnitudes, 0, magnitudes)
    return np.select([kept <= lower, kept > upper], [0, 255], 127).astype(np.uint8)


def canny(picture, lower, upper):
    x, y = sobel(picture)
    return suppress(magnitude(x, y), phase(x, y), lower, upper)


def gaussian(picture):
    return (correlate(picture, np.outer([1, 2, 1], [1, 2, 1])) >> 4).astype(np.uint8)


def conv2d(picture, weights):
    products = [weights[i] * neighbour(picture, i % 3 - 1, i // 3 - 1) for i in range(9)]
    total = sum(products[1:], products[0])
    total[[0, -1], :] = 0
    total[:, [0, -1]] = 0
    return total


def fir(signal, taps):
    full = np.convolve(signal.ravel().astype(np.int64), taps.astype(np.int64))
    return full[: signal.size].astype(np.int32)


def minmaxloc(picture):
    places = [
        np.unravel_index(i, picture.shape)[::-1] for i in (picture.argmin(), picture.argmax())
    ]
    values = [np.array([value], np.uint8) for value in (picture.min(), picture.max())]
    return values + [np.array(place, np.uint32) for place in places]


def wordcount(text, word):
    return np.array([re.findall(rb"[A-Za-z0-9]+", text.tobytes()).count(word.tobytes())], np.uint64)
