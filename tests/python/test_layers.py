"""The matrix product, the int8 layers and the FFT. layer_figures.py tests them at full size."""

import subprocess
from collections.abc import Callable
from pathlib import Path

import numpy as np
import pyopencl as cl
import pytest

import layer_cases as cases
import reference_layers as reference
import rtl
from conftest import BOARDS

GEMM, CONVOLUTION, DENSE, MAXPOOL, FFT = cases.CASES


def queue_of(board: str) -> cl.CommandQueue:
    return cl.CommandQueue(cl.Context([cl.get_platforms()[0].get_devices()[BOARDS.index(board)]]))


@pytest.fixture(scope="module")
def queue(database: Path) -> cl.CommandQueue:
    return queue_of("virtual")


@pytest.mark.parametrize("name", cases.CASES)
@pytest.mark.parametrize("board", [it for it in BOARDS if it == "virtual" or "slice-items" in it])
def test_kernel_equals_the_reference(database: Path, board: str, name: str) -> None:
    queue = queue_of(board)
    for case in cases.CASES[name](np.random.default_rng(1)):
        case.check(queue, name)


def test_the_reference_product_is_close_to_numpys() -> None:
    a, b = np.random.default_rng(2).normal(size=(2, 200, 200)).astype(np.float32)
    np.testing.assert_allclose(reference.gemm(a, b), a.astype(float) @ b, atol=1e-4)


@pytest.mark.parametrize("points", [2**stages for stages in range(4, 17)])
@pytest.mark.parametrize("inverse", [False, True])
def test_fft_of_every_size_is_close_to_numpys(
    queue: cl.CommandQueue, points: int, inverse: bool
) -> None:
    case = cases.fft(np.random.default_rng(points), points, 1, inverse)
    case.check(queue, FFT)
    signal, found = case.buffers[0].view(np.complex64), case.buffers[1]
    exact = np.fft.ifft(signal) * points if inverse else np.fft.fft(signal)
    assert np.linalg.norm(found - exact) < 3e-7 * np.linalg.norm(exact)


@pytest.mark.parametrize(
    ("name", "size", "buffers", "scalars", "error"),
    [
        (GEMM, (4, 3), 3, [4, 3, 2], "INVALID_GLOBAL_WORK_SIZE"),
        (GEMM, (4, 3), 3, [3, 4, 0], "INVALID_ARG_VALUE"),
        (GEMM, (4, 3), 3, [3, 4, 65537], "INVALID_GLOBAL_WORK_SIZE"),
        (FFT, (48,), 2, [0], "INVALID_GLOBAL_WORK_SIZE"),
        (FFT, (8,), 2, [0], "INVALID_GLOBAL_WORK_SIZE"),
        (FFT, (1 << 17,), 2, [0], "INVALID_GLOBAL_WORK_SIZE"),
        (CONVOLUTION, (1, 1, 1), 7, [4, 4, 1, 1, 769], "INVALID_KERNEL_ARGS"),
        (DENSE, (1,), 4, [1, 64, 0, 0, 1], "INVALID_ARG_VALUE"),
        (MAXPOOL, (8193, 1, 1), 2, [2, 1, 1, 1], "INVALID_GLOBAL_WORK_SIZE"),
        (MAXPOOL, (1, 1, 1), 2, [2, 2, 0, 1], "INVALID_ARG_VALUE"),
    ],
)
def test_a_launch_beyond_the_rules_is_refused(
    queue: cl.CommandQueue,
    name: str,
    size: tuple[int, ...],
    buffers: int,
    scalars: list[int],
    error: str,
) -> None:
    case = cases.Case(size, [np.zeros(1 << 20, np.uint8)] * buffers, 0, scalars)
    with pytest.raises(cl.LogicError, match=error):
        case.check(queue, name)


@pytest.mark.parametrize("width", [64, 512])
def test_lint_is_clean(almacl: Callable[[str], str], tmp_path: Path, width: int) -> None:
    almacl(f"build --shell rtl --emit . --width {width} --family {rtl.WIDE_FAMILIES}")
    lint = ["verilator", "--lint-only", "-Wall", "--top-module", "almaif_region", "-f", "files.txt"]
    for family in rtl.WIDE_FAMILIES.split(","):
        subprocess.run(lint, cwd=tmp_path / family, check=True)
