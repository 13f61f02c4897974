"""Runs the matrix product, the int8 layers and the FFT at full size on the rtl board.

Each launch must equal NumPy's result, and each rate and area must meet its target. Rates are of
whole launches, with a 512-bit bus and 64 cycles of latency. Usage: layer_figures.py BUILD_FOLDER
"""

import os
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pyopencl as cl

import layer_cases as cases
import rtl
from synthesis import count_luts, synthesize

# Profiling reports the simulated cycles as time, at 250 MHz.
NANOSECONDS_PER_CYCLE = 4
MOST_LUTS = 200_000
GEMM, CONVOLUTION, DENSE, MAXPOOL, FFT = cases.CASES


def targets() -> Iterator[tuple[str, str, cases.Case, int, float]]:
    """What is measured, its kernel and launch, the launch's work, and the least work a cycle."""
    rng = np.random.default_rng(1)
    for size in [128, 131, 256]:
        case = cases.gemm(rng, size, size, size)
        yield f"GEMM of {size}^3, multiply-adds", GEMM, case, size**3, 110
    for side in [8, 32]:
        case = cases.convolution(rng, (64, side, side), (3, 3), (1, 1), 64)
        work = side * side * 9 * 64 * 64
        yield f"3x3x64x64 convolution to {side}x{side}, multiply-adds", CONVOLUTION, case, work, 512
    for outputs, inputs in [(1024, 1024), (1000, 784)]:
        case = cases.dense(rng, outputs, 1, inputs)
        what = f"dense layer of {inputs} to {outputs}, bytes of weights"
        yield what, DENSE, case, outputs * inputs, 0.9 * 64
    for channels, side in [(1, 512), (3, 224), (22, 64), (64, 56)]:
        case = cases.maxpool(rng, (channels, side // 2, side // 2), (2, 2), (2, 2))
        what = f"2x2 max-pool of {side}x{side}x{channels}, input bytes"
        yield what, MAXPOOL, case, side * side * channels, 32
    for batch in [16, 64]:
        yield f"{batch} FFTs of 1024, samples", FFT, cases.fft(rng, 1024, batch), 1024 * batch, 2
    yield "an FFT of 65536, samples", FFT, cases.fft(rng, 65536, 1), 65536, 0


def main(build: Path, folder: str) -> None:
    os.environ.update(
        ALMACL_BOARDS="rtl,protect=none,fallback=never rtl,protect=none,fallback=never,stall=30",
        ALMACL_CACHE=str(rtl.CACHE),
        ALMACL_CONFIG=os.devnull,
        ALMACL_DB=f"{folder}/db",
        ALMACL_LOCK="none",
        OCL_ICD_VENDORS=str(build / "libalmacl.so"),
    )
    families = ["--family", rtl.WIDE_FAMILIES]
    for line in [["db", "init", "db"], ["build", "--db", "db", "--shell", "rtl", *families]]:
        subprocess.run([build / "almacl", *line, "--key", "key"], cwd=folder, check=True)
    profiling = cl.command_queue_properties.PROFILING_ENABLE
    steady, stalling = (
        cl.CommandQueue(cl.Context([device]), properties=profiling)
        for device in cl.get_platforms()[0].get_devices()
    )

    for name, cases_of in cases.CASES.items():
        for case in cases_of(np.random.default_rng(2)):
            case.check(stalling, name)
    cases.gemm(np.random.default_rng(3), 330, 260, 17).check(stalling, GEMM)
    cases.fft(np.random.default_rng(4), 8192, 2, inverse=True).check(stalling, FFT)

    missed = []
    for what, name, case, work, least in targets():
        profile = case.check(steady, name).profile
        rate = work * NANOSECONDS_PER_CYCLE / (profile.end - profile.start)
        print(f"{what:56}{rate:8.2f} a cycle  {'met' if rate >= least else 'MISSED'}", flush=True)
        if rate < least:
            missed.append(what)

    emit = ["build", "--shell", "rtl", "--emit", folder, *families]
    subprocess.run([build / "almacl", *emit], check=True)
    for family in rtl.WIDE_FAMILIES.split(","):
        luts = count_luts(synthesize(Path(folder) / family))
        print(f"{family:56}{luts:8,} LUTs", flush=True)
        if luts >= MOST_LUTS:
            missed.append(family)
    assert not missed, missed


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as temporary:
        main(Path(sys.argv[1]).resolve(), temporary)
