"""Measures the RTL against its targets, for the tests and the benchmarks.

Rates are of whole launches, start-up included, with a 512-bit bus and 64 cycles of latency.
"""

import functools
import math
import random
import subprocess
import tempfile
from collections.abc import Callable, Sequence
from pathlib import Path

import rtl
from servers import ROOT
from synthesis import count_luts, synthesize

MB = 1 << 20
ADD, CANNY, FIR, CONV2D = 1, 29, 0x100, 0x101
MEMORY_PATHS = ROOT / "tests/rtl/memory_paths"
CROP, GATHER, BINS = 0x7100, 0x7102, 0x7103
# The ring takes this long, in all, to notice a header and to report after its second timestamp.
REPORTING_CYCLES = 14


def rate(
    command: Path,
    name: str,
    kernel: int,
    grid: Sequence[int],
    buffers: int,
    scalars: Sequence[int] = (),
    **memory: int,
) -> float:
    with rtl.Board(rtl.build(command, name), **memory) as board:
        region = board.load()
        record = region.dispatch(kernel, grid, range(0, 8 * MB * buffers, 8 * MB), scalars)
        return math.prod(grid) / region.cycles(record)


def together(board: rtl.Board, count: int, items: int) -> list[int]:
    """The cycles of an addition in each of several regions, which one signal lets go at once."""
    regions, signal = [board.load(index) for index in range(count)], 63 * MB
    board.memory[signal] = 0
    records = []
    for region in regions:
        region.barrier(rtl.MEMORY + signal)
        records.append(
            region.dispatch(
                ADD, [items], [(3 * region.region + part) * 2 * MB for part in range(3)]
            )
        )
    board.memory[signal] = 1
    return [region.cycles(record) for region, record in zip(regions, records, strict=True)]


def scaling(command: Path) -> float:
    with rtl.Board(rtl.build(command, "--channels", "16", "pocl.add.i32")) as board:
        [alone], crowded = together(board, 1, 1 << 18), together(board, 8, 1 << 18)
    # They start within one poll of the signal of each other.
    return 8 * alone / (max(crowded) + 100)


def latency(command: Path) -> float:
    with rtl.Board(rtl.build(command, "pocl.add.i32")) as board:
        region = board.load()
        return region.cycles(region.dispatch(ADD, [1], [0, 128, 256])) + REPORTING_CYCLES


def path_cycles(
    command: Path, kernel: int, grid: Sequence[int], buffers: int, scalars: Sequence[int] = ()
) -> int:
    """The cycles of a launch of one of the kernels in MEMORY_PATHS, on random data."""
    with rtl.Board(memory_paths_image(command)) as board:
        board.memory[:MB] = random.Random(0).randbytes(MB)
        region = board.load()
        record = region.dispatch(kernel, grid, range(0, 8 * MB * buffers, 8 * MB), scalars)
        return region.cycles(record)


@functools.cache
def memory_paths_image(command: Path) -> rtl.Image:
    return rtl.build(command, "--manifest", MEMORY_PATHS)


def area(command: Path, width: int) -> float:
    with tempfile.TemporaryDirectory() as folder:
        emit = f"build --shell rtl --width {width} --emit . pocl.add.i32"
        subprocess.run([command, *emit.split()], cwd=folder, check=True, stdout=subprocess.DEVNULL)
        return count_luts(synthesize(Path(folder) / "pocl.add.i32", options="-flatten"))


# How each is measured, and the least and the most that it may be. The bus bounds a rate.
TARGETS: dict[str, tuple[Callable[[Path], float], float, float]] = {
    "add.i32 on one bus, items a cycle": (
        lambda it: rate(it, "pocl.add.i32", ADD, [MB], 3, one_bus=1),
        4.8,
        16 / 3,
    ),
    "add.i32, items a cycle": (lambda it: rate(it, "pocl.add.i32", ADD, [MB], 3), 7.6, 8),
    "11-tap FIR, samples a cycle": (
        lambda it: rate(it, "almacl.fir.i32", FIR, [MB], 3, [11]),
        15,
        16,
    ),
    "the same FIR on 100,000 samples": (
        lambda it: rate(it, "almacl.fir.i32", FIR, [100_000], 3, [11]),
        15,
        16,
    ),
    "a 256-bin histogram of 8 pixels, cycles": (
        lambda it: path_cycles(it, BINS, [8], 2) + REPORTING_CYCLES,
        128,
        599,
    ),
    "random reads a cycle": (lambda it: 20_000 / path_cycles(it, GATHER, [20_000], 3), 0.4, 1),
    # The kernel copies its rows twice.
    "misaligned rows of 1000 bytes, bytes a cycle": (
        lambda it: 2_000_000 / path_cycles(it, CROP, [1000, 1000], 2, [1003, 1001, 1]),
        50,
        64,
    ),
    "3x3 convolution, pixels a cycle": (
        lambda it: rate(it, "almacl.conv2d3x3.f32", CONV2D, [640, 480], 3),
        4,
        16,
    ),
    "fused Canny, pixels a cycle": (
        lambda it: rate(it, "pocl.canny.u8", CANNY, [1920, 1080], 2, [120, 300]),
        8,
        64,
    ),
    "8 regions on 16 channels, times one": (scaling, 7.2, 8),
    "a tiny launch, cycles": (latency, 128, 300),
    "add.i32 image, 512 bits, LUTs": (lambda it: area(it, 512), 512, 6599),
    "add.i32 image, 64 bits, LUTs": (lambda it: area(it, 64), 64, 2499),
}
