"""pyopencl runs every streaming kernel, on each kind of board, against the NumPy reference."""

import json

import numpy as np
import pyopencl as cl
import pytest

import reference
from conftest import BOARDS

# The last is several of the virtual board's slices, cut in mid-row.
SHAPES = [(1, 1), (1, 7), (7, 1), (2, 2), (3, 3), (5, 64), (173, 211)]
GUARD = 128


def noise(rng, shape, dtype):
    """Any value, with the type's extremes among them."""
    info = np.iinfo(dtype)
    anything = rng.integers(info.min, info.max, shape, dtype, endpoint=True)
    extremes = rng.choice(np.array([info.min, 0, 1, 100, 101, info.max], dtype), shape)
    return np.where(rng.random(shape) < 0.3, extremes, anything)


class Out:
    """An output argument, and what it must hold afterwards."""

    def __init__(self, expected):
        self.expected = expected


def binary(dtype, function):
    def case(rng, shape):
        a, b = noise(rng, shape, dtype), noise(rng, shape, dtype)
        return [a, b, Out(function(a, b))]

    return case


def of_bytes(function):
    def case(rng, shape):
        data = noise(rng, shape, np.uint8)
        results = function(data)
        return [data, *map(Out, results if isinstance(results, list) else [results])]

    return case


def countred(rng, shape):
    pixels = noise(rng, shape, np.uint32)
    return [pixels, Out(np.array([np.count_nonzero(pixels % 256 > 100)], np.uint32))]


def absolute(rng, shape):
    values = noise(rng, shape, np.uint32).view(np.float32)
    return [values, Out(np.copysign(values, np.float32(1)))]


def minmaxloc(rng, shape):
    """Extremes that are rare, so that a late slice holds them, and that occur twice."""
    picture = rng.integers(50, 200, shape, np.uint8)
    picture.flat[rng.integers(picture.size, size=4)] = [3, 3, 250, 250]
    return [picture, *map(Out, reference.minmaxloc(picture))]


def suppression(rng, shape):
    magnitudes = rng.choice(np.array([0, 99, 100, 101, 200, 201, 65535], np.uint16), shape)
    phases = noise(rng, shape, np.uint8)
    expected = reference.suppress(magnitudes, phases, 100, 200)
    return [magnitudes, phases, Out(expected), np.uint16(100), np.uint16(200)]


def canny(rng, shape):
    picture = noise(rng, shape, np.uint8)
    return [picture, Out(reference.canny(picture, 300, 700)), np.uint16(300), np.uint32(700)]


def fir(rng, shape):
    count = rng.choice([1, 11, 64])
    signal, taps = noise(rng, shape, np.int32), noise(rng, count, np.int32)
    return [signal, taps, Out(reference.fir(signal, taps)), np.uint32(count)]


def conv2d(rng, shape):
    """Magnitudes far apart, so that another order of additions gives other bits."""
    picture = (rng.normal(size=shape) * 10.0 ** rng.integers(-4, 5, shape)).astype(np.float32)
    picture[:4, :4] = -0.0
    weights = rng.random(9).astype(np.float32)
    return [picture, weights, Out(reference.conv2d(picture, weights))]


def wordcount(rng, shape):
    text = rng.choice(np.frombuffer(b"aaaaA1  _\xe9", np.uint8), shape)
    word = np.frombuffer([b"a", b"aa", b"A1", b"a a", b"a" * 32][rng.integers(5)], np.uint8)
    return [text, word, np.uint32(word.size), Out(reference.wordcount(text, word))]


CASES = {
    "pocl.copy.i8": of_bytes(np.copy),
    **{f"pocl.add.i{bits}": binary(f"int{bits}", np.add) for bits in (8, 16, 32)},
    **{f"pocl.mul.i{bits}": binary(f"int{bits}", np.multiply) for bits in (8, 16, 32)},
    "pocl.countred": countred,
    "pocl.abs.f32": absolute,
    "org.khronos.openvx.minmaxloc.r1.u8": minmaxloc,
    "pocl.sobel3x3.u8": of_bytes(reference.sobel),
    "pocl.phase.u8": binary(np.int16, reference.phase),
    "pocl.magnitude.u16": binary(np.int16, reference.magnitude),
    "pocl.oriented.nonmaxsuppression.u16": suppression,
    "pocl.canny.u8": canny,
    "almacl.fir.i32": fir,
    "almacl.conv2d3x3.f32": conv2d,
    "almacl.gaussian3x3.u8": of_bytes(reference.gaussian),
    "almacl.wordcount.u8": wordcount,
}


@pytest.fixture(scope="module", params=BOARDS)
def queue(request, database):
    (platform,) = cl.get_platforms()
    return cl.CommandQueue(cl.Context([platform.get_devices()[BOARDS.index(request.param)]]))


def test_every_streaming_kernel_has_a_case(almacl):
    """The others have examples, and files of tests of their own."""
    kernels = json.loads(almacl("kernels --json"))
    assert sorted(it["name"] for it in kernels if "examples" not in it) == sorted(CASES)


def check_launch(queue, kernel, shape, arguments):
    """Each array is a sub-buffer between guard bytes, which must stay as they are."""
    values, expectations = [], []
    for argument in arguments:
        if np.isscalar(argument):
            values.append(argument)
            continue
        is_output = isinstance(argument, Out)
        after = (argument.expected if is_output else argument).tobytes()
        before = b"\xee" * len(after) if is_output else after
        guard = b"\x5a" * GUARD
        flags = cl.mem_flags.READ_WRITE | cl.mem_flags.COPY_HOST_PTR
        parent = cl.Buffer(queue.context, flags, hostbuf=guard + before + guard)
        values.append(parent.get_sub_region(GUARD, len(after) + GUARD))
        expectations.append((parent, np.frombuffer(guard + after + guard, np.uint8)))
    kernel(queue, shape[::-1], None, *values)
    for parent, expected in expectations:
        found = np.empty_like(expected)
        cl.enqueue_copy(queue, found, parent)
        np.testing.assert_array_equal(found, expected, f"shape {shape}")


@pytest.mark.parametrize("name", CASES)
def test_kernel_equals_the_reference(queue, name):
    program = cl.create_program_with_built_in_kernels(queue.context, [queue.device], name)
    kernel = getattr(program.build(), name.replace(".", "_"))
    rng = np.random.default_rng(list(name.encode()))
    for shape in SHAPES * 3:
        check_launch(queue, kernel, shape, CASES[name](rng, shape))


def kernel_of(queue, name):
    program = cl.create_program_with_built_in_kernels(queue.context, [queue.device], name)
    return cl.Kernel(program, name.replace(".", "_"))


def test_phase_on_both_sides_of_every_step(queue):
    """For each step, the 16-bit vectors that come closest to it."""
    along, points = np.arange(1, 32768), []
    for angle in np.arange(-127, 128) * 2 * np.pi / 255:
        direction = np.array([np.cos(angle), np.sin(angle)])
        exact = np.outer(along, direction / np.abs(direction).max())
        miss = (np.rint(exact) - exact).sum(axis=1) / along
        for side in [miss, -miss]:
            points.extend(np.rint(exact[np.argsort(np.where(side > 0, side, 1))[:4]]))
    x, y = np.array(points, np.int16).T.copy()
    check_launch(
        queue, kernel_of(queue, "pocl.phase.u8"), x.shape, [x, y, Out(reference.phase(x, y))]
    )


@pytest.mark.parametrize("exponents", [(0, 256), (0, 30), (225, 256), (120, 130)])
def test_convolution_of_every_kind_of_float(queue, exponents):
    """Subnormals, infinities, ties and cancellation. Only a NaN's bits may differ."""
    rng, kernel = np.random.default_rng(exponents), kernel_of(queue, "almacl.conv2d3x3.f32")

    def floats(shape, exponents):
        fractions = rng.integers(1 << 23, size=shape) & rng.choice([0, 0x600001, 0x7FFFFF], shape)
        bits = rng.integers(2, size=shape) << 31 | rng.integers(*exponents, shape) << 23 | fractions
        return bits.astype(np.uint32).view(np.float32)

    for weight_exponents in [(126, 129), (100, 155), (0, 256), (0, 2)]:
        picture, weights = floats((40, 50), exponents), floats(9, weight_exponents)
        buffers = [
            cl.Buffer(queue.context, cl.mem_flags.COPY_HOST_PTR, hostbuf=each)
            for each in (picture, weights, picture)
        ]
        kernel(queue, (50, 40), None, *buffers)
        found = np.empty_like(picture)
        cl.enqueue_copy(queue, found, buffers[2])
        with np.errstate(all="ignore"):
            pair = [found, reference.conv2d(picture, weights)]
        np.testing.assert_array_equal(
            *(np.where(np.isnan(each), 1 << 32, each.view(np.uint32)) for each in pair)
        )
