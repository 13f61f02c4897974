"""PoCL's extensions for tensors and defined built-in kernels, against NumPy."""

import ctypes
import itertools
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import pyopencl as cl
import pytest

import defined_kernels as dbk
import reference_layers as reference
from reference_layers import Array

INVALID_ID, INVALID_ATTRIBUTE, UNSUPPORTED, LAYOUT, RANK, SHAPE, DATATYPE, PROPERTY = range(
    -2306, -2314, -1
)


@pytest.fixture(scope="module")
def queue(database: Path) -> cl.CommandQueue:
    return cl.CommandQueue(cl.Context(cl.get_platforms()[0].get_devices()[:1]))


class Operand:
    """Random floats as a tensor. `order` has its axes from the outermost in memory inwards."""

    def __init__(
        self, queue: cl.CommandQueue, shape: tuple[int, ...], order: list[int], padding: int = 0
    ) -> None:
        self.queue = queue
        stored = [shape[axis] + padding for axis in order]
        self.memory = np.random.default_rng([*shape, *order]).normal(size=stored).astype("f")
        self.values = self.memory.transpose(np.argsort(order))[tuple(map(slice, shape))]
        strides = [stride // 4 for stride in self.memory.strides[-2::-1]]
        kind = dbk.PITCHED if padding else dbk.BLAS
        self.description = dbk.tensor(shape, kind, order[:0:-1], strides)
        self.buffer = dbk.buffer(queue.context, self.description, self.memory)

    def check(self, expected: Array) -> None:
        """The tensor holds `expected`, and its padding is as it was."""
        self.values[...] = expected
        found = np.empty_like(self.memory)
        cl.enqueue_copy(self.queue, found, self.buffer)
        np.testing.assert_array_equal(found.view(np.uint32), self.memory.view(np.uint32))


def descriptions(*operands: Operand) -> tuple[dbk.Tensor, ...]:
    return tuple(operand.description for operand in operands)


def test_a_board_lists_the_extensions_and_their_kernels(queue: cl.CommandQueue) -> None:
    assert {"cl_exp_tensor", "cl_exp_defined_builtin_kernels"} < {*queue.device.extensions.split()}
    names = queue.device.built_in_kernels
    assert {"gemm_exp", "matmul_exp", "img_color_convert_exp"} < {*names.split(";")}
    program = cl.create_program_with_built_in_kernels(queue.context, [queue.device], names)
    assert "pocl.add.i32" in program.kernel_names
    with pytest.raises(cl.LogicError, match="INVALID_VALUE"):
        cl.create_program_with_built_in_kernels(queue.context, [queue.device], "matmul_exp")


@pytest.mark.parametrize(("m", "n", "k"), [(5, 19, 7), (1, 3, 4), (6, 1, 1)])
@pytest.mark.parametrize("padding", [0, 3])
def test_matmul_in_every_layout(
    queue: cl.CommandQueue, m: int, n: int, k: int, padding: int
) -> None:
    for *orders, flip_a, flip_b in itertools.product([0, 1], repeat=5):
        shapes = [(k, m) if flip_a else (m, k), (n, k) if flip_b else (k, n), (m, n)]
        a, b, c = (
            Operand(queue, shape, [order, 1 - order], padding)
            for shape, order in zip(shapes, orders, strict=True)
        )
        kernel = dbk.kernel(queue, dbk.MATMUL, dbk.Matmul(descriptions(a, b, c), (flip_a, flip_b)))
        kernel(queue, (1, 1), None, a.buffer, b.buffer, c.buffer)
        c.check(
            reference.gemm(a.values.T if flip_a else a.values, b.values.T if flip_b else b.values)
        )


@pytest.mark.parametrize(("alpha", "beta"), [(1, 0), (-0.3, 0), (1, 1), (2.5, -0.7)])
@pytest.mark.parametrize("in_place", [False, True])
@pytest.mark.parametrize("batch", [1, 3])
def test_gemm_scales_and_adds(
    queue: cl.CommandQueue, alpha: float, beta: float, in_place: bool, batch: int
) -> None:
    a, b = Operand(queue, (batch, 4, 9), [0, 1, 2]), Operand(queue, (batch, 9, 17), [0, 1, 2])
    result = Operand(queue, (batch, 4, 17), [0, 1, 2])
    addend = result if in_place else Operand(queue, (batch, 4, 17), [2, 0, 1], padding=1)
    if beta == 0:
        cl.enqueue_fill_buffer(queue, addend.buffer, np.float32("nan"), 0, addend.buffer.size)
    kernel = dbk.kernel(queue, dbk.GEMM, dbk.Gemm(descriptions(a, b, addend, result)))
    factors = np.float32(alpha), np.float32(beta)
    kernel(queue, (1,), None, a.buffer, b.buffer, addend.buffer, result.buffer, *factors)
    sums = np.array([reference.gemm(*pair) for pair in zip(a.values, b.values, strict=True)])
    result.check(reference.fma(np.full(1, factors[0]), sums, factors[1] * addend.values))


def test_ml_layouts_and_views_of_one_buffer(queue: cl.CommandQueue) -> None:
    floats = np.random.default_rng(1).normal(size=(3, 64)).astype(np.float32)
    whole = cl.Buffer(queue.context, cl.mem_flags.COPY_HOST_PTR, hostbuf=floats)
    nc, cn = [2], [3]
    tensors = tuple(
        dbk.tensor(shape, dbk.ML, order, [])
        for shape, order in [((2, 3), nc), ((3, 4), cn), ((2, 4), nc)]
    )
    views = [dbk.view(whole, 256 * index, each) for index, each in enumerate(tensors)]
    dbk.kernel(queue, dbk.MATMUL, dbk.Matmul(tensors))(queue, (1,), None, *views)
    found = np.empty_like(floats)
    cl.enqueue_copy(queue, found, whole)
    product = reference.gemm(floats[0, :6].reshape(2, 3), floats[1, :12].reshape(4, 3).T)
    floats[2, :8] = product.ravel()
    np.testing.assert_array_equal(found, floats)


def images(*sizes: int, formats: tuple[int, int] = (1, 0)) -> Any:
    """The input's width and height, and the output's. Both are in BT.709 with the full range."""
    return (ctypes.c_int32 * 10)(*sizes[:2], 1, 0, formats[0], *sizes[2:], 1, 0, formats[1])


@pytest.mark.parametrize("sizes", [(6, 4, 6, 4), (0, 0, 6, 4), (6, 4, 0, 0)])
def test_colour_conversion(queue: cl.CommandQueue, sizes: tuple[int, ...]) -> None:
    frame = np.random.default_rng(2).integers(256, size=(6, 6), dtype=np.uint8)
    found = np.zeros((4, 6, 3), np.uint8)
    source, result = (
        cl.Buffer(queue.context, cl.mem_flags.COPY_HOST_PTR, hostbuf=it) for it in (frame, found)
    )
    dbk.kernel(queue, dbk.COLOR_CONVERT, images(*sizes))(queue, (1, 1), None, source, result)
    cl.enqueue_copy(queue, found, result)
    luma = frame[:4].astype(np.float32)
    u, v = (np.kron(frame[4:, i::2], np.ones((2, 2), np.float32)) - 128 for i in (0, 1))
    rgb = [luma + 1.5748 * v, luma - 0.4681 * v - 0.1873 * u, luma + 1.8556 * u]
    np.testing.assert_array_equal(found, np.dstack(rgb).clip(0, 255).astype(np.uint8))


def status_of(call: Callable[..., object], *arguments: object) -> object:
    with pytest.raises(dbk.StatusError) as refusal:
        call(*arguments)
    return refusal.value.args[0]


def square() -> dbk.Tensor:
    return dbk.tensor((4, 4), dbk.BLAS, [1], [])


@pytest.mark.parametrize(
    ("field", "value", "for_buffer", "for_kernel"),
    [
        ("rank", 0, RANK, RANK),
        ("rank", 21, RANK, RANK),
        ("rank", 1, None, RANK),
        ("dtype", 19, DATATYPE, DATATYPE),
        ("dtype", dbk.FP16, None, UNSUPPORTED),
        ("shape", (4, 0), SHAPE, SHAPE),
        ("shape", (1 << 40, 1 << 40), SHAPE, SHAPE),
        ("shape", (4, 5), cl.status_code.INVALID_BUFFER_SIZE, SHAPE),
        ("properties", (9,), PROPERTY, PROPERTY),
        ("properties", (1,), None, UNSUPPORTED),
        ("layout", None, LAYOUT, LAYOUT),
        ("layout", ctypes.pointer(dbk.Layout((2,))), LAYOUT, LAYOUT),
        ("layout_type", 0, LAYOUT, LAYOUT),
        ("layout_type", dbk.PITCHED, LAYOUT, LAYOUT),
        ("layout_type", dbk.ML, LAYOUT, LAYOUT),
    ],
)
def test_a_wrong_tensor_is_refused(
    queue: cl.CommandQueue, field: str, value: object, for_buffer: int | None, for_kernel: int
) -> None:
    wrong, data = square(), np.zeros(16, np.float32)
    setattr(wrong, field, value)
    if for_buffer:
        assert status_of(dbk.buffer, queue.context, wrong, data) == for_buffer
    else:
        assert dbk.buffer(queue.context, wrong, data).size == 64
    attributes = dbk.Matmul((square(), wrong, square()))
    assert status_of(dbk.kernel, queue, dbk.MATMUL, attributes) == for_kernel


def test_wrong_kernels_and_arguments_are_refused(queue: cl.CommandQueue) -> None:
    squares = square(), square(), square()
    for number, attributes, status in [
        (6, dbk.Matmul(squares), INVALID_ID),
        (40, dbk.Matmul(squares), UNSUPPORTED),
        (dbk.MATMUL, dbk.Matmul(squares, (), (7,)), INVALID_ATTRIBUTE),
        (dbk.COLOR_CONVERT, images(6, 4, 8, 4), INVALID_ATTRIBUTE),
        (dbk.COLOR_CONVERT, images(0, 0, 0, 0), INVALID_ATTRIBUTE),
        (dbk.COLOR_CONVERT, images(5, 4, 5, 4), UNSUPPORTED),
        (dbk.COLOR_CONVERT, images(6, 4, 6, 4, formats=(2, 0)), UNSUPPORTED),
    ]:
        assert status_of(dbk.kernel, queue, number, attributes) == status

    kernel = dbk.kernel(queue, dbk.MATMUL, dbk.Matmul(squares))
    assert (kernel.function_name, kernel.num_args) == ("mine", 3)
    plain = cl.Buffer(queue.context, cl.mem_flags.READ_WRITE, 64)
    for argument in [plain, None, Operand(queue, (4, 4), [1, 0]).buffer]:
        with pytest.raises(cl.LogicError, match="INVALID_ARG_VALUE"):
            kernel.set_arg(0, argument)
    same = Operand(queue, (4, 4), [0, 1]).buffer
    with pytest.raises(cl.Error, match="MEM_COPY_OVERLAP"):
        kernel(queue, (1,), None, same, same, same)
