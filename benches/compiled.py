"""Runs the kernels of compiled.cl on the virtual board and on every other installed driver.

Usage: compiled.py BUILD_FOLDER [KERNEL]...

Each driver runs in a process of its own, with an empty cache. A kernel's time is that of its
fastest launch. The first build is the time from the source to the end of a first small launch.
"""

import json
import math
import os
import statistics
import subprocess
import sys
import tempfile
import time
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pyopencl as cl

SOURCE = (Path(__file__).parent / "compiled.cl").read_text()
ROUNDS = 3
LAUNCHES = 5


@dataclass
class Shape:
    n: int
    global_size: tuple[int, ...]
    local_size: tuple[int, ...]


ELEMENTS = Shape(2048, (2048 * 2048,), (256,))
IMAGE = Shape(2048, (2048, 2048), (16, 16))
MATRIX = Shape(512, (512, 512), (16, 16))
SHAPES = {
    "saxpy": ELEMENTS,
    "saxpy4": Shape(2048, (2048 * 512,), (256,)),
    "blur": IMAGE,
    "laplace": ELEMENTS,
    "transpose": IMAGE,
    "gather": ELEMENTS,
    "threshold": ELEMENTS,
    "matvec": Shape(2048, (2048,), (64,)),
    "matmul": MATRIX,
    "tiled_matmul": MATRIX,
    "reduce": ELEMENTS,
    "histogram": ELEMENTS,
    "mandelbrot": MATRIX,
    "nbody": Shape(64, (4096,), (64,)),
    "functions": Shape(1024, (1024 * 1024,), (256,)),
    "hash": ELEMENTS,
}


def measure(queue: cl.CommandQueue, name: str) -> dict[str, float]:
    """Builds a program with one kernel, and times it."""
    shape = SHAPES[name]
    random = np.random.default_rng(1)
    size = shape.n * shape.n
    arrays = [random.random(size, np.float32), random.random(size, np.float32)]
    result = np.zeros(size, np.float32)
    flags = cl.mem_flags.COPY_HOST_PTR
    buffers = [cl.Buffer(queue.context, flags, hostbuf=array) for array in [*arrays, result]]
    macro, *kernels = SOURCE.split("\nKERNEL")
    [text] = [text for text in kernels if text.startswith(f"({name})")]

    start = time.perf_counter()
    kernel = cl.Kernel(cl.Program(queue.context, f"{macro}\nKERNEL{text}").build(), name)
    kernel.set_args(*buffers, np.int32(shape.n))
    cl.enqueue_nd_range_kernel(queue, kernel, shape.local_size, shape.local_size).wait()
    build = time.perf_counter() - start

    launches = []
    for _ in range(LAUNCHES):
        start = time.perf_counter()
        cl.enqueue_nd_range_kernel(queue, kernel, shape.global_size, shape.local_size).wait()
        launches.append(time.perf_counter() - start)
    cl.enqueue_copy(queue, result, buffers[2])
    return {"build": build, "launch": min(launches), "sum": float(np.abs(result).sum(dtype=float))}


def worker(names: list[str]) -> None:
    queue = cl.CommandQueue(cl.Context(cl.get_platforms()[0].get_devices()[:1]))
    print(json.dumps({name: measure(queue, name) for name in names}))


def run(driver: Path, names: list[str]) -> dict[str, dict[str, float]]:
    with tempfile.TemporaryDirectory() as home:
        variables = {
            "PATH": os.environ["PATH"],
            "HOME": home,
            "OCL_ICD_VENDORS": str(driver),
            "PYOPENCL_NO_CACHE": "1",
            "ALMACL_BOARDS": "virtual,fallback=never",
            "ALMACL_CONFIG": os.devnull,
        }
        command = [sys.executable, __file__, "--worker", *names]
        figures: dict[str, dict[str, float]]
        figures = json.loads(subprocess.check_output(command, env=variables))
        return figures


def compare(ours: Path, peer: Path, names: list[str]) -> None:
    # The drivers take turns, so that a busy moment costs both alike.
    rounds = [(run(ours, names), run(peer, names)) for _ in range(ROUNDS)]
    ratios: dict[str, list[float]] = {"launch": [], "build": []}
    print(f"{'ms':14}" + "".join(f"{it:>10}{peer.stem:>10}{'ratio':>8}" for it in ratios))
    for name in names:
        if not math.isclose(*(figures[name]["sum"] for figures in rounds[0]), rel_tol=1e-3):
            sys.exit(f"{peer} and almacl disagree on the results of {name}")
        row = f"{name:14}"
        for figure, column in ratios.items():
            own, other = (
                statistics.median(pair[side][name][figure] for pair in rounds) for side in (0, 1)
            )
            column.append(own / other)
            row += f"{own * 1e3:10.2f}{other * 1e3:10.2f}{own / other:8.2f}"
        print(row)
    means = (statistics.geometric_mean(column) for column in ratios.values())
    print(f"{'geometric mean':14}" + "".join(f"{mean:28.2f}" for mean in means))


def main() -> None:
    if sys.argv[1] == "--worker":
        worker(sys.argv[2:])
        return
    drivers = sorted(Path("/etc/OpenCL/vendors").glob("*.icd"))
    peers = [icd for icd in drivers if "almacl" not in icd.name]
    if not peers:
        sys.exit("there is no other OpenCL driver to compare with; install pocl-opencl-icd")
    for peer in peers:
        compare(Path(sys.argv[1]).resolve() / "libalmacl.so", peer, sys.argv[2:] or list(SHAPES))


if __name__ == "__main__":
    main()
