"""The matrix product, the int8 layers and the FFT in NumPy, from their definitions in the docs."""

from typing import Any

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray

Array = NDArray[Any]


def fma(a: Array, b: Array, c: Array) -> Array:
    """a * b + c in single precision, rounded once.

    The product is exact in double precision. The sum is rounded to odd there, which keeps the
    second rounding from going wrong.
    """
    with np.errstate(all="ignore"):
        product, addend = a.astype(np.float64) * b, c.astype(np.float64)
        total = product + addend
        part = total - product
        error = (product - (total - part)) + (addend - part)
        moves = np.isfinite(total) & (error != 0) & (total.view(np.int64) % 2 == 0)
        total = np.where(moves, np.nextafter(total, np.copysign(np.inf, error)), total)
        return np.where(np.isnan(total), np.nan, total).astype(np.float32)


def gemm(a: Array, b: Array) -> Array:
    c = np.zeros((a.shape[0], b.shape[1]), np.float32)
    for k in range(a.shape[1]):
        c = fma(a[:, k, None], b[None, k, :], c)
    return c


def requantize(sums: Array, scale: Array | int, shift: Array | int, offset: int) -> Array:
    positive = np.maximum(sums.astype(np.int32), 0).astype(object)
    divisor = 2 ** (np.asarray(shift).astype(object) % 64)
    scaled = (positive * (np.asarray(scale).astype(object) % 2**32) + divisor // 2) // divisor
    return np.array(np.clip(scaled + offset, -128, 127), np.int8)


def windows(picture: Array, size: tuple[int, int], stride: tuple[int, int]) -> Array:
    """The axes are the output's row and column, the channel, and the window's row and column."""
    return np.asarray(sliding_window_view(picture, (*size, 1))[:: stride[0], :: stride[1], ..., 0])


def convolution_sums(picture: Array, weights: Array, stride: tuple[int, int]) -> Array:
    view = windows(picture.astype(np.int64), (weights.shape[1], weights.shape[2]), stride)
    return np.asarray(np.einsum("yxdrs,crsd->yxc", view, weights.astype(np.int64)))


def maxpool(picture: Array, size: tuple[int, int], stride: tuple[int, int]) -> Array:
    return np.asarray(windows(picture, size, stride).max(axis=(3, 4)))


def twiddles(count: int) -> tuple[Array, Array]:
    """The cosines and sines of pi * k / count."""
    angle = np.arange(count) * (32768 // count)

    def rounded(units: Array) -> list[Array]:
        radians = units * np.pi / 32768
        return [np.round(part(radians) * 2**30).astype(np.int64) for part in (np.cos, np.sin)]

    (c, s), (fine_c, fine_s) = rounded(angle % 16384 // 128 * 128), rounded(angle % 128)
    cosine, sine = (
        (((exact + 2**35) >> 36) / 2**24).astype(np.float32)
        for exact in (c * fine_c - s * fine_s, s * fine_c + c * fine_s)
    )
    return np.where(angle < 16384, cosine, -sine), np.where(angle < 16384, sine, cosine)


def fft(signal: Array, inverse: bool) -> Array:
    """By recursion on the even and the odd samples of the last axis."""
    points = signal.shape[-1]
    if points == 1:
        return signal
    a, b = fft(np.stack([signal[..., 0::2], signal[..., 1::2]]), inverse)
    cosine, sine = twiddles(points // 2)
    sine = -sine if inverse else sine
    result = np.empty(signal.shape, np.complex64)
    for part, a_part, b_part, turned in [
        (result.real, a.real, b.real, b.imag),
        (result.imag, a.imag, b.imag, -b.real),
    ]:
        total = fma(sine, turned, fma(cosine, b_part, a_part))
        part[...] = np.concatenate([total, fma(np.full(1, 2, np.float32), a_part, -total)], -1)
    return result
