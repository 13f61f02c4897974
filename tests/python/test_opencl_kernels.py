"""The registry's kernels that are written in OpenCL C, against NumPy, SciPy and OpenCV."""

import hashlib
import json
from collections.abc import Callable
from pathlib import Path
from typing import Any

import cv2
import numpy as np
import pyopencl as cl
import pytest
from numpy.lib.stride_tricks import sliding_window_view
from numpy.testing import assert_allclose, assert_array_equal
from numpy.typing import NDArray
from scipy import linalg, ndimage, signal
from scipy.cluster.vq import vq

import reference_layers
from conftest import BOARDS, publish
from routing import OPENCL_FAMILIES
from servers import ROOT

Array = NDArray[Any]
Rng = np.random.Generator
GUARD = np.full(128, 0x5A, np.uint8)
SIMULATED = "rtl,regions=2,stall=40,latency=7"


class Board:
    def __init__(self, name: str) -> None:
        device = cl.get_platforms()[0].get_devices()[BOARDS.index(name)]
        self.queue = cl.CommandQueue(cl.Context([device]))
        self.is_simulated = name == SIMULATED

    def sizes(self, *small: Any, large: Any) -> list[Any]:
        """A launch that is cut into many pieces on the CPU would take minutes in simulation."""
        return [*small] if self.is_simulated else [*small, large]

    def run(self, name: str, size: tuple[int, ...], *arguments: Any) -> list[Array]:
        """Returns what each array holds afterwards. The bytes around it must stay as they are."""
        context = self.queue.context
        program = cl.create_program_with_built_in_kernels(context, context.devices, name)
        values, parents = [], []
        for argument in arguments:
            if isinstance(argument, np.ndarray):
                padded = np.concatenate([GUARD, argument.ravel().view(np.uint8), GUARD])
                parent = cl.Buffer(context, cl.mem_flags.COPY_HOST_PTR, hostbuf=padded)
                parents.append((argument, padded, parent))
                argument = parent.get_sub_region(GUARD.size, argument.nbytes)
            values.append(argument)
        cl.Kernel(program, name.replace(".", "_"))(self.queue, size, None, *values)
        results = []
        for array, padded, parent in parents:
            cl.enqueue_copy(self.queue, padded, parent)
            assert_array_equal([padded[: GUARD.size], padded[-GUARD.size :]], [GUARD, GUARD])
            results.append(padded[GUARD.size : -GUARD.size].view(array.dtype).reshape(array.shape))
        return results


@pytest.fixture(scope="module")
def simulated_images(database: Path) -> None:
    """The driver reads the database only once, so this must come before any launch."""
    publish(f"rtl --family {','.join(OPENCL_FAMILIES)}")


@pytest.fixture(
    scope="module",
    params=[
        "virtual",
        "virtual,slots=3,slice-items=61",
        pytest.param(SIMULATED, marks=pytest.mark.long),
    ],
)
def board(request: pytest.FixtureRequest, database: Path) -> Board:
    if request.param == SIMULATED:
        request.getfixturevalue("simulated_images")
    return Board(request.param)


@pytest.fixture
def rng() -> Rng:
    return np.random.default_rng(16)


def junk(shape: Any, dtype: Any) -> Array:
    return np.full(shape, 77, dtype)


def floats(rng: Rng, shape: Any) -> Array:
    return rng.normal(size=shape).astype(np.float32)


def pixels(rng: Rng, shape: Any) -> Array:
    return rng.integers(256, size=shape, dtype=np.uint8)


def test_the_stored_code_was_made_from_these_sources() -> None:
    sources = sorted((ROOT / "crates/kernels/src/opencl").glob("*.cl"))
    assert len(sources) >= 18
    for source in sources:
        header = source.with_suffix(".ir").read_text().splitlines()[0]
        digest = hashlib.sha256(source.read_bytes()).hexdigest()
        assert digest in header, f"{source.name} has changed; run scripts/compile-kernels.sh"


def test_every_compiled_kernel_is_tested_here(almacl: Callable[[str], str], key: str) -> None:
    images = json.loads(almacl("db list db --json"))
    entries = [kernel for image in images for kernel in image["kernels"]]
    compiled = [entry["name"] for entry in entries if "compiled_as" in entry]
    assert len(compiled) >= 18
    assert [name for name in compiled if f'"{name}"' not in Path(__file__).read_text()] == []


@pytest.mark.parametrize(
    ("name", "function"), [("almacl.add.f32", np.add), ("almacl.mul.f32", np.multiply)]
)
def test_float_arithmetic(board: Board, rng: Rng, name: str, function: np.ufunc) -> None:
    for count in board.sizes(1, 257, 3000, large=300_001):
        a, b = rng.integers(1 << 32, size=(2, count), dtype=np.uint32).view(np.float32)
        a[1::2], b[1::2] = floats(rng, (2, count // 2))
        with np.errstate(all="ignore"):
            expected = function(a, b)
        assert_array_equal(board.run(name, (count,), a, b, junk(count, np.float32))[2], expected)


def test_an_addition_can_have_an_offset_and_work_in_place(board: Board, rng: Rng) -> None:
    a, b = floats(rng, (2, 700))
    context, name = board.queue.context, "almacl_add_f32"
    add = cl.Kernel(cl.create_program_with_built_in_kernels(context, context.devices, name), name)
    first, second = (cl.Buffer(context, cl.mem_flags.COPY_HOST_PTR, hostbuf=it) for it in (a, b))
    add(board.queue, (600,), None, first, second, first, global_offset=(3,))
    found = np.empty_like(a)
    cl.enqueue_copy(board.queue, found, first)
    a[3:603] += b[3:603]
    assert_array_equal(found, a)


def test_convolution_layer(board: Board, rng: Rng) -> None:
    for shape, filters, stride, dilation, padding, groups, beta in board.sizes(
        ((1, 1, 1, 1), (1, 1, 1, 1), (1, 1), (1, 1), (0, 0), 1, 0),
        ((2, 3, 7, 21), (2, 3, 3, 3), (1, 1), (1, 1), (1, 1), 1, 0),
        ((2, 4, 11, 9), (6, 2, 2, 3), (3, 2), (2, 1), (0, 4), 2, -1.5),
        large=((2, 16, 30, 33), (16, 1, 5, 5), (1, 2), (1, 2), (2, 2), 16, 1),
    ):
        pictures, weights = floats(rng, shape), floats(rng, filters)
        padded = np.pad(pictures.astype(float), [(0, 0), (0, 0), *((it, it) for it in padding)])
        reach = [step * (taps - 1) + 1 for step, taps in zip(dilation, filters[2:], strict=True)]
        windows = sliding_window_view(padded, reach, axis=(2, 3))
        windows = windows[:, :, :: stride[0], :: stride[1], :: dilation[0], :: dilation[1]]
        parts = zip(np.split(windows, groups, 1), np.split(weights, groups), strict=True)
        sums = np.concatenate([np.einsum("nchwyx,kcyx->nkhw", *part) for part in parts], 1)
        # With a beta of 0 the output is not read, so not even a NaN there shows.
        before = floats(rng, sums.shape) if beta else np.full(sums.shape, np.nan, np.float32)
        sizes = np.array([*shape, *filters, *stride, *dilation, *padding, groups], np.int32)
        arguments = [pictures, weights, before, *sizes, np.float32(0.5), np.float32(beta)]
        found = board.run("pocl.dnn.conv2d.nchw.f32", (1,), *arguments)[2]
        assert_allclose(found, 0.5 * sums + beta * np.nan_to_num(before), atol=1e-5)


def test_kmeans_assignment(board: Board, rng: Rng) -> None:
    for count, features, clusters in board.sizes((1, 1, 1), (150, 9, 5), large=(20_000, 34, 7)):
        # Small whole numbers have exact distances, and many ties.
        points = rng.integers(-4, 5, (count, features)).astype(np.float32)
        centres = rng.integers(-4, 5, (clusters, features)).astype(np.float32)
        arguments = [points, centres, junk(count, np.uint32), *np.uint32([features, clusters])]
        labels = board.run("almacl.kmeans.assign.f32", (count,), *arguments)[2]
        assert_array_equal(labels, vq(points, centres)[0])


def scale(board: Board, name: str, picture: Array, source: Any, result: Array, size: Any) -> Array:
    (height, width, planes), (new_height, new_width) = source, size
    factors = np.float32([width / new_width, height / new_height])
    arguments = [picture, result, *factors, *np.int32([width, height])]
    return board.run(name, (new_width, new_height, planes), *arguments)[1]


def test_scaling_to_the_nearest_pixel(board: Board, rng: Rng) -> None:
    # Halving a size puts each source exactly between two pixels, of which the later one counts.
    for source, size in board.sizes(
        ((1, 1, 1), (3, 2)),
        ((10, 37, 3), (23, 71)),
        ((40, 66, 2), (20, 33)),
        large=((301, 401, 3), (513, 641)),
    ):
        picture, result = pixels(rng, source), junk((*size, source[2]), np.uint8)
        found = scale(board, "org.khronos.openvx.scale_image.nn.u8", picture, source, result, size)
        rows, columns = (
            ((2 * np.arange(new) + 1) * old) // (2 * new)
            for old, new in zip(source[:2], size, strict=True)
        )
        assert_array_equal(found, picture[rows][:, columns])


def test_bilinear_scaling(board: Board, rng: Rng) -> None:
    name = "org.khronos.openvx.scale_image.bl.u8"
    small = [((1, 1, 1), (3, 2)), ((10, 37, 3), (23, 70)), ((40, 66, 2), (9, 20))]
    for source, size in board.sizes(*small, large=((300, 400, 3), (512, 640))):
        planes = pixels(rng, (source[2], *source[:2]))
        planes[-1, : (source[0] + 1) // 2] = 201
        found = scale(board, name, planes, source, junk((source[2], *size), np.uint8), size)
        exact = np.array([cv2.resize(it.astype(np.float32), size[::-1]) for it in planes])
        assert np.all((exact - 1.02 < found) & (found < exact + 0.02))
        assert np.all(found[-1, : size[0] // 3] == 201)


def test_depth_conversion(board: Board, rng: Rng) -> None:
    name = "org.khronos.openvx.tensor_convert_depth.wrap.u8.f32"
    for shape in board.sizes((1, 1, 1), (3, 9, 31), large=(3, 224, 224)):
        picture, (norm, offset) = pixels(rng, shape), np.float32([57.375, 123.675])
        found = board.run(name, shape[::-1], picture, junk(shape, np.float32), norm, offset)[1]
        assert_array_equal(found, (picture.astype(np.float32) - offset) / norm)


def test_colour_to_grey(board: Board, rng: Rng) -> None:
    for shape in board.sizes((1, 1), (19, 45), large=(480, 641)):
        picture = pixels(rng, (*shape, 3))
        found = board.run("almacl.color.rgb_to_gray.u8", shape[::-1], picture, junk(shape, "u1"))
        assert_array_equal(found[1], cv2.cvtColor(picture, cv2.COLOR_RGB2GRAY))


def test_nv12_to_colour(board: Board, rng: Rng) -> None:
    for height, width in board.sizes((2, 2), (10, 70), large=(480, 642)):
        frame, result = pixels(rng, (height * 3 // 2, width)), junk((height, width, 3), np.uint8)
        found = board.run("almacl.color.nv12_to_rgb.u8", (width, height), frame, result)[1]
        y = frame[:height].astype(np.float32)
        chroma = frame[height:].reshape(height // 2, width // 2, 2).astype(np.float32) - 128
        u, v = chroma.repeat(2, 0).repeat(2, 1).transpose(2, 0, 1)
        expected = np.dstack([y + 1.5748 * v, y - 0.4681 * v - 0.1873 * u, y + 1.8556 * u])
        assert_array_equal(found, expected.clip(0, 255).astype(np.uint8))


def test_threshold(board: Board, rng: Rng) -> None:
    for count, limit in board.sizes((1, 0), (999, 255), (999, 100), large=(500_000, 17)):
        data, values = pixels(rng, (count, 1)), np.uint8([limit, 200])
        found = board.run("almacl.threshold.u8", (count,), data, junk(data.shape, "u1"), *values)
        assert_array_equal(found[1], cv2.threshold(data, limit, 200, cv2.THRESH_BINARY)[1])


def test_histogram(board: Board, rng: Rng) -> None:
    for count in board.sizes(1, 8, 5001, large=1_000_003):
        data = pixels(rng, count)
        data[count // 2 :] = 255
        found = board.run("almacl.histogram.u8", (count,), data, junk(256, np.uint32))[1]
        assert_array_equal(found, np.bincount(data, minlength=256))


def test_gaussian_blur(board: Board, rng: Rng) -> None:
    cases = [((1, 1), 3, 1.0), ((3, 4), 15, 4.0), ((18, 131), 5, 1.1), ((35, 20), 15, 2.5)]
    cases += [((5, 9), size, 0.4 * size) for size in [1, 7, 9, 11, 13]]
    for shape, size, sigma in board.sizes(*cases, large=((300, 517), 9, 2.0)):
        picture, values = pixels(rng, shape), [np.uint32(size), np.float32(sigma)]
        found = board.run("almacl.gaussian.u8", shape[::-1], picture, junk(shape, "u1"), *values)
        border = cv2.BORDER_REPLICATE
        assert_array_equal(
            found[1], cv2.GaussianBlur(picture, (size, size), sigma, None, 0, border)
        )


def test_edge_tracing(board: Board, rng: Rng) -> None:
    def grades(shape: tuple[int, int], weak: float) -> Array:
        return rng.choice(np.uint8([0, 127, 1, 255]), shape, p=[0.99 - weak, weak - 0.1, 0.1, 0.01])

    def upwards(shape: tuple[int, int], bands: int) -> Array:
        """One strong pixel in the last corner, from which wide weak bands wind to the first."""
        picture = np.full(shape, 127, np.uint8)
        picture[bands :: 2 * bands, 1:] = picture[2 * bands :: 2 * bands, :-1] = 0
        picture[-1, -1] = 255
        return picture

    small = [grades((1, 1), 0.5), grades((12, 70), 0.4), grades((30, 3), 0.5), upwards((20, 24), 8)]
    large = np.vstack([grades((200, 333), 0.41), upwards((201, 333), 2), upwards((99, 333), 30)])
    for picture in board.sizes(*small, large=large):
        result = junk(picture.shape, np.uint8)
        found = board.run("almacl.canny.trace.u8", picture.shape[::-1], picture, result)[1]
        edges = ndimage.binary_propagation(picture == 255, np.ones((3, 3)), picture != 0)
        assert_array_equal(found, 255 * edges)


def test_float_filter(board: Board, rng: Rng) -> None:
    for length, count in board.sizes((1, 1), (5, 9), (700, 33), large=(100_000, 301)):
        samples, taps = floats(rng, length), floats(rng, count)
        arguments = [samples, taps, junk(length, np.float32), np.uint32(count)]
        found = board.run("almacl.fir.f32", (length,), *arguments)[2]
        assert_allclose(found, signal.lfilter(taps, 1.0, samples.astype(float)), atol=1e-6 * count)
        in_order, padded = np.zeros_like(samples), np.pad(samples, (count, 0))
        for delay, tap in enumerate(taps):
            in_order += tap * padded[count - delay :][:length]
        assert_array_equal(found, in_order)


def lifted(picture: Array, steps: list[Callable[[Array], Array]]) -> list[Array]:
    """The four bands, by lifting steps that change the odd and the even samples in turn."""

    def split(samples: Array) -> tuple[Array, Array]:
        line = np.pad(samples, [(4, 4 + len(samples) % 2), (0, 0)], "reflect")
        for number, step in enumerate(steps):
            changes = step(np.roll(line, 1, 0) + np.roll(line, -1, 0))
            line[1 - number % 2 :: 2] += changes[1 - number % 2 :: 2]
        return line[4:-4:2].T, line[5:-4:2].T

    return [band for half in split(picture) for band in split(half)]


def test_reversible_wavelet(board: Board, rng: Rng) -> None:
    for shape in board.sizes((3, 3), (4, 7), (9, 260), large=(301, 400)):
        picture = rng.integers(-(1 << 20), 1 << 20, shape, np.int32)
        expected = lifted(picture, [lambda sums: -(sums // 2), lambda sums: (sums + 2) // 4])
        bands = [junk(band.shape, np.int32) for band in expected]
        found = board.run("almacl.wavelet53.i32", shape[::-1], picture, *bands)
        assert_array_equal(found[1:], expected)


def test_irreversible_wavelet(board: Board, rng: Rng) -> None:
    factors = [-1.586134342059924, -0.052980118572961, 0.882911075530934, 0.443506852043971]
    gains = np.array([1.230174104914001**power for power in [-2, 0, 0, 2]])
    for shape in board.sizes((5, 5), (6, 9), (9, 260), large=(301, 400)):
        picture = floats(rng, shape)
        expected = lifted(picture.astype(float), [np.float64(it).__mul__ for it in factors])
        bands = [junk(band.shape, np.float32) for band in expected]
        found = board.run("almacl.wavelet97.f32", shape[::-1], picture, *bands)
        assert_allclose(found[1:], gains[:, None, None] * expected, atol=1e-5)


def test_strided_matrix_product(board: Board, rng: Rng) -> None:
    """A is column-major, all of the batch shares B, and the result's rows have padding."""
    for batch, m, n, k in board.sizes((1, 1, 1, 1), (2, 5, 19, 7), large=(2, 70, 90, 60)):
        a, b, c = floats(rng, (batch, k, m)), floats(rng, (k, n)), floats(rng, (batch, m, n))
        out = floats(rng, (batch, m, n + 2))
        strides = np.array([k * m, 1, m, 0, n, 1, m * n, n, 1, m * (n + 2), n + 2, 1], np.uint32)
        alpha, beta = np.float32(0.3), np.float32(-1.7)
        scalars = np.uint32(k), alpha, beta, np.uint32(0), *strides
        found = board.run("almacl.gemm.strided.f32", (n, m, batch), a, b, c, out, *scalars)[3]
        sums = np.array([reference_layers.gemm(each.T, b) for each in a])
        out[..., :n] = reference_layers.fma(np.full(1, alpha), sums, beta * c)
        assert_array_equal(found, out)


def test_lu_factorisation(board: Board, rng: Rng) -> None:
    for batch, order in board.sizes((1, 1), (3, 5), (2, 20), large=(3, 270)):
        matrices, pivots = floats(rng, (batch, order, order)), junk((batch, order), np.uint32)
        found = board.run("almacl.lu.f32", (order, order, batch), matrices, pivots)
        for matrix, factors, exchanges in zip(matrices, *found, strict=True):
            expected = linalg.lu_factor(matrix.astype(float))
            assert_array_equal(exchanges, expected[1])
            assert_allclose(factors, expected[0], atol=1e-5 * order)
    singular = np.float32([[0, 1, 2], [0, 4, 8], [0, 2, 4]])
    factors, exchanges = board.run("almacl.lu.f32", (3, 3), singular, junk(3, np.uint32))
    assert (factors.tolist(), exchanges.tolist()) == (
        [[0, 1, 2], [0, 4, 8], [0, 0.5, 0]],
        [0, 1, 2],
    )


def test_cholesky_factorisation(board: Board, rng: Rng) -> None:
    for batch, order in board.sizes((1, 1), (3, 5), (2, 20), large=(3, 270)):
        roots = floats(rng, (batch, order, 2 * order))
        matrices = roots @ roots.transpose(0, 2, 1)
        upper = np.triu(matrices) + np.tril(np.full_like(matrices, np.nan), -1)
        [found] = board.run("almacl.cholesky.f32", (order, order, batch), upper)
        assert_allclose(found, [linalg.cholesky(it.astype(float)) for it in matrices], atol=1e-4)
    [found] = board.run("almacl.cholesky.f32", (2, 2), np.float32([[4, 2], [2, 1]]))
    assert_array_equal(found, [[2, 1], [0, np.nan]])


@pytest.mark.parametrize(
    ("name", "size", "buffers", "scalars", "error"),
    [
        ("almacl.lu.f32", (3, 4), 2, [], "INVALID_GLOBAL_WORK_SIZE"),
        ("almacl.lu.f32", (32, 32, 2), 2, [], "INVALID_GLOBAL_WORK_SIZE"),
        ("almacl.color.nv12_to_rgb.u8", (3, 4), 2, [], "INVALID_GLOBAL_WORK_SIZE"),
        ("almacl.wavelet97.f32", (4, 9), 5, [], "INVALID_GLOBAL_WORK_SIZE"),
        ("almacl.gaussian.u8", (9, 9), 2, [np.uint32(4), np.float32(1)], "INVALID_KERNEL_ARGS"),
        ("almacl.gaussian.u8", (9, 9), 2, [np.uint32(3), np.float32(0)], "INVALID_ARG_VALUE"),
    ],
)
def test_a_launch_that_breaks_a_rule_is_refused(
    database: Path, name: str, size: tuple[int, ...], buffers: int, scalars: list[Any], error: str
) -> None:
    with pytest.raises(cl.LogicError, match=error):
        Board("virtual").run(name, size, *[junk(4096, np.uint8)] * buffers, *scalars)
