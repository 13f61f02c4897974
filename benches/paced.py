"""The host programs of contention.py. Usage: paced.py WORK [ARGUMENT]...; it prints JSON."""

import json
import statistics
import sys
import time
from collections.abc import Callable
from typing import Any

import numpy as np
import pyopencl as cl
from numpy.typing import NDArray

GRID = (3840, 2160)
PIXELS = GRID[0] * GRID[1]
PRIORITY, HIGH = 0x1096, 1
THRESHOLDS = [np.uint16(120), np.uint16(300)]

context = cl.Context(cl.get_platforms()[0].get_devices())
queue = cl.CommandQueue(context)


def bound(name: str, *arguments: Any) -> cl.Kernel:
    name = name.replace(".", "_")
    kernel = cl.Kernel(
        cl.create_program_with_built_in_kernels(context, context.devices, name), name
    )
    kernel.set_args(*arguments)
    return kernel


def buffer(size: int) -> cl.Buffer:
    return cl.Buffer(context, cl.mem_flags.READ_WRITE, size)


def noise(size: int) -> NDArray[np.uint8]:
    return np.random.default_rng(1).integers(64, 128, size, np.uint8)


def launch(kernel: cl.Kernel, *grid: int, on: cl.CommandQueue = queue) -> cl.Event:
    return cl.enqueue_nd_range_kernel(on, kernel, grid, None)


def median_time(work: Callable[[], None]) -> float:
    times = []
    for _ in range(7):
        start = time.perf_counter()
        work()
        times.append(time.perf_counter() - start)
    return statistics.median(times[2:])


def end_to_end(given: list[cl.Buffer], kernels: list[cl.Kernel], taken: list[cl.Buffer]) -> float:
    """The time from the first write of a 4K frame to the end of the last read."""
    writes, reads = ([(it, noise(it.size)) for it in buffers] for buffers in (given, taken))

    def work() -> None:
        waits = [cl.enqueue_copy(queue, it, host, is_blocking=False) for it, host in writes]
        waits += [launch(kernel, *GRID) for kernel in kernels]
        waits += [cl.enqueue_copy(queue, host, it, is_blocking=False) for it, host in reads]
        queue.finish()

    return median_time(work)


def pipeline() -> float:
    picture, x, y, phase, magnitude, edges = (buffer(PIXELS * it) for it in [1, 2, 2, 1, 2, 1])
    kernels = [
        bound("pocl.sobel3x3.u8", picture, x, y),
        bound("pocl.phase.u8", x, y, phase),
        bound("pocl.magnitude.u16", x, y, magnitude),
        bound("pocl.oriented.nonmaxsuppression.u16", magnitude, phase, edges, *THRESHOLDS),
    ]
    return end_to_end([picture], kernels, [edges])


def single(description: str) -> float:
    """The kernel is described as `almacl kernels --json` does it."""
    kernel = json.loads(description)
    arguments: list[Any] = []
    buffers: dict[str, list[cl.Buffer]] = {"read": [], "write": []}
    for argument in kernel["arguments"]:
        bits = int(argument["element"][1:])
        if argument["kind"] == "buffer":
            arguments.append(buffer(PIXELS * bits // 8 if argument["extent"] == "per_item" else 64))
            buffers[argument["access"]].append(arguments[-1])
        else:
            arguments.append(np.dtype(f"uint{bits}").type(11))
    return end_to_end(buffers["read"], [bound(kernel["name"], *arguments)], buffers["write"])


def interrupted() -> None:
    """Launches that are each one part, and so have an event each in the trace."""
    given, taken = buffer(PIXELS), buffer(PIXELS)
    cl.enqueue_copy(queue, given, noise(PIXELS))
    add = bound("pocl.add.i8", given, given, taken)
    for _ in range(50):
        launch(add, 100_000)
    queue.finish()


def adder(size: int) -> tuple[cl.Kernel, cl.Buffer]:
    numbers = buffer(size)
    return bound("pocl.add.i8", numbers, numbers, numbers), numbers


def urgent() -> list[float]:
    """How long each of many small urgent launches takes, while launches of 100 ms keep running."""
    high = cl.CommandQueue(context, properties=[PRIORITY, HIGH])
    (long, _kept), (short, _also_kept) = adder(50_000_000), adder(64)
    waits = []
    for _ in range(21):
        running = launch(long, 50_000_000)
        for _ in range(10):
            time.sleep(0.005)
            start = time.perf_counter()
            launch(short, 64, on=high).wait()
            waits.append(time.perf_counter() - start)
        running.wait()
    return waits[10:]


def tenant(items: str, queues: str, depth: str, start: str) -> float:
    """The work-items that it gets done in a second, over four seconds from the time `start`."""
    lanes = [(cl.CommandQueue(context), *adder(int(items))) for _ in range(int(queues))]
    pending: list[cl.Event] = []
    ends: list[float] = []
    while not ends or ends[-1] < 4:
        for own, kernel, _ in lanes:
            pending.append(launch(kernel, int(items), on=own))
        while len(pending) > len(lanes) * int(depth):
            pending.pop(0).wait()
            ends.append(time.time() - float(start))
    return sum(0 <= end < 4 for end in ends) * int(items) / 4


if __name__ == "__main__":
    works: list[Callable[..., object]] = [pipeline, single, interrupted, urgent, tenant]
    print(json.dumps({work.__name__: work for work in works}[sys.argv[1]](*sys.argv[2:])))
