"""Launches of the matrix product, the int8 layers and the FFT, each with what it must write."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass

import numpy as np
import pyopencl as cl
from numpy.random import Generator

import reference_layers as reference
from reference_layers import Array

GUARD = b"\x5a" * 128


@dataclass
class Case:
    size: tuple[int, ...]
    # The buffer arguments. The one at `output` is what the launch must write.
    buffers: list[Array]
    output: int
    scalars: list[int]

    def check(self, queue: cl.CommandQueue, name: str) -> cl.Event:
        """Runs the launch on sub-buffers between guard bytes, and compares every byte."""
        program = cl.create_program_with_built_in_kernels(queue.context, [queue.device], name)
        parents, values = [], []
        for index, array in enumerate(self.buffers):
            before = b"\xee" * array.nbytes if index == self.output else array.tobytes()
            flags = cl.mem_flags.COPY_HOST_PTR
            parents.append(cl.Buffer(queue.context, flags, hostbuf=GUARD + before + GUARD))
            values.append(parents[-1].get_sub_region(len(GUARD), array.nbytes))
        kernel = cl.Kernel(program, name.replace(".", "_"))
        event = kernel(queue, self.size, None, *values, *map(np.uint32, self.scalars))
        for parent, array in zip(parents, self.buffers, strict=True):
            expected = np.frombuffer(GUARD + array.tobytes() + GUARD, np.uint8)
            found = np.empty_like(expected)
            cl.enqueue_copy(queue, found, parent)
            np.testing.assert_array_equal(found, expected, f"{name} {self.size} {self.scalars}")
        return event


def floats(rng: Generator, *shape: int) -> Array:
    """Magnitudes far apart, so that another order of operations gives other bits."""
    return np.array(rng.normal(size=shape) * 10.0 ** rng.integers(-2, 3, shape), np.float32)


def any_floats(rng: Generator, exponents: tuple[int, int], *shape: int) -> Array:
    """With few bits set, for ties and cancellation. The exponent 255 gives infinities and NaNs."""
    fractions = rng.integers(1 << 23, size=shape) & rng.choice([0, 0x600001, 0x7FFFFF], shape)
    bits = rng.integers(2, size=shape) << 31 | rng.integers(*exponents, shape) << 23 | fractions
    return np.array(bits, np.uint32).view(np.float32)


def small(rng: Generator, *shape: int) -> Array:
    return rng.integers(-128, 128, shape, np.int8)


def product(a: Array, b: Array) -> Case:
    (m, k), n = a.shape, b.shape[1]
    return Case((n, m), [a, b, reference.gemm(a, b)], 2, [m, n, k])


def gemm(rng: Generator, m: int, n: int, k: int) -> Case:
    return product(floats(rng, m, k), floats(rng, k, n))


def transform(signal: Array, inverse: bool) -> Case:
    points = signal.view(np.complex64)
    return Case(points.shape[::-1], [signal, reference.fft(points, inverse)], 1, [inverse])


def fft(rng: Generator, points: int, batch: int, inverse: bool = False) -> Case:
    return transform(floats(rng, batch, 2 * points), inverse)


def shift_for(terms: int) -> int:
    """The shift that leaves most sums of so many products within a byte, after a 31-bit scale."""
    return 37 + terms.bit_length() // 2


def dense(rng: Generator, outputs: int, batch: int, inputs: int) -> Case:
    values, weights = small(rng, batch, inputs), small(rng, outputs, inputs)
    bias = rng.integers(-9999, 9999, outputs, np.int32)
    scale, zero_point = int(rng.integers(1 << 30, 1 << 32)), int(rng.integers(100))
    sums = values.astype(np.int64) @ weights.T + bias
    result = reference.requantize(sums, scale, shift_for(inputs), zero_point - 128)
    scalars = [scale, shift_for(inputs), zero_point, 128, inputs]
    return Case((outputs, batch), [values, weights, result, bias], 2, scalars)


def picture(
    rng: Generator, size: tuple[int, ...], window: tuple[int, int], stride: tuple[int, int]
) -> Array:
    """The input for a global size. A window and a stride have x first, as the arguments do."""
    channels, columns, rows = size
    height, width = (rows - 1) * stride[1] + window[1], (columns - 1) * stride[0] + window[0]
    return small(rng, height, width, channels)


def convolution(
    rng: Generator,
    size: tuple[int, int, int],
    window: tuple[int, int],
    stride: tuple[int, int],
    depth: int,
) -> Case:
    values = picture(rng, (depth, *size[1:]), window, stride)
    weights, zero_point = small(rng, size[0], window[1], window[0], depth), small(rng, 1) // 2 - 64
    bias = rng.integers(-9999, 9999, size[0], np.int32)
    scale = rng.integers(1 << 29, 1 << 31, size[0], np.int32)
    shift = rng.integers(-2, 2, size[0], np.int32) + np.int32(shift_for(weights[0].size))
    sums = reference.convolution_sums(values, weights, stride[::-1]) + bias
    result = reference.requantize(sums, scale, shift, int(zero_point[0]))
    buffers = [values, weights, result, bias, scale, shift, zero_point]
    return Case(size, buffers, 2, [*window, *stride, depth])


def extreme_convolution(rng: Generator) -> Case:
    """Sums that wrap, and every shift. Small factors make halves to round."""
    case = convolution(rng, (192, 2, 1), (1, 1), (1, 1), 1)
    values, weights, _, bias, scale, shift, zero_point = case.buffers
    shift[:] = np.arange(192) - 64
    bias[:] = rng.integers(1 << 31, size=192) >> rng.integers(31, size=192)
    bias[::7] = (1 << 31) - 1
    scale[:] = (np.ones(192, np.int64) << np.clip(shift % 64 - 24, 0, 31)) - rng.integers(
        2, size=192
    )
    sums = reference.convolution_sums(values, weights, (1, 1)) + bias
    case.buffers[2] = reference.requantize(sums, scale, shift, int(zero_point[0]))
    return case


def maxpool(
    rng: Generator, size: tuple[int, int, int], window: tuple[int, int], stride: tuple[int, int]
) -> Case:
    values = picture(rng, size, window, stride)
    result = reference.maxpool(values, window[::-1], stride[::-1])
    return Case(size, [values, result], 1, [*window, *stride])


def gemm_cases(rng: Generator) -> Iterator[Case]:
    for m, n, k in [(1, 1, 1), (5, 3, 7), (1, 70, 17), (250, 33, 2), (7, 20, 131)]:
        yield gemm(rng, m, n, k)
    for a, b in [((0, 256), (0, 256)), ((0, 30), (100, 130)), ((250, 256), (120, 130))]:
        yield product(any_floats(rng, a, 20, 3), any_floats(rng, b, 3, 30))


def fft_cases(rng: Generator) -> Iterator[Case]:
    for points, batch in [(16, 1), (16, 35), (32, 3), (64, 2), (128, 5), (1024, 2)]:
        yield fft(rng, points, batch, inverse=batch % 2 == 0)
    for exponents in [(0, 4), (245, 256)]:
        yield transform(any_floats(rng, exponents, 8, 32), inverse=False)


def dense_cases(rng: Generator) -> Iterator[Case]:
    for outputs, batch, inputs in [(1, 1, 1), (70, 3, 1), (10, 9, 64), (37, 2, 130), (1, 1, 32768)]:
        yield dense(rng, outputs, batch, inputs)


def convolution_cases(rng: Generator) -> Iterator[Case]:
    yield convolution(rng, (1, 1, 1), (1, 1), (1, 1), 1)
    yield convolution(rng, (5, 3, 20), (3, 2), (2, 1), 3)
    yield convolution(rng, (19, 2, 2), (1, 3), (4, 5), 70)
    # The largest window, whose weights leave no room for a second group of channels.
    yield convolution(rng, (3, 1, 1), (4, 4), (1, 1), 768)
    yield extreme_convolution(rng)


def maxpool_cases(rng: Generator) -> Iterator[Case]:
    yield maxpool(rng, (1, 1, 1), (1, 1), (1, 1))
    yield maxpool(rng, (1, 45, 9), (2, 2), (2, 2))
    yield maxpool(rng, (3, 7, 4), (3, 2), (1, 3))
    yield maxpool(rng, (70, 3, 2), (2, 3), (3, 1))
    yield maxpool(rng, (5, 3, 2), (1, 1), (200, 1))
    # A row of more than one strip.
    yield maxpool(rng, (24, 400, 1), (3, 1), (2, 1))


CASES: dict[str, Callable[[Generator], Iterator[Case]]] = {
    "pocl.sgemm.local.f32": gemm_cases,
    "pocl.dnn.conv2d.relu.i8": convolution_cases,
    "pocl.dnn.dense.relu.i8": dense_cases,
    "pocl.maxpool.i8": maxpool_cases,
    "almacl.fft.cf32": fft_cases,
}
