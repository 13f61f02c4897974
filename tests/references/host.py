"""Runs the kernels of image.toml and one of the registry's, and compares them with NumPy."""

from typing import Any

import numpy as np
import pyopencl as cl
from numpy.lib.stride_tricks import sliding_window_view
from numpy.testing import assert_array_equal

context = cl.Context(cl.get_platforms()[0].get_devices(cl.device_type.CUSTOM)[:1])
queue = cl.CommandQueue(context)
rng = np.random.default_rng(1)


def run(name: str, size: tuple[int, ...], output: int, *arguments: Any) -> Any:
    program = cl.create_program_with_built_in_kernels(context, context.devices, name)
    values = [
        it if np.isscalar(it) else cl.Buffer(context, cl.mem_flags.COPY_HOST_PTR, hostbuf=it)
        for it in arguments
    ]
    cl.Kernel(program, name)(queue, size, None, *values)
    result = np.empty_like(arguments[output])
    cl.enqueue_copy(queue, result, values[output])
    return result


a = rng.integers(-9, 10, (3, 45, 70)).astype(np.float16)
b = rng.integers(-9, 10, (70, 52)).astype(np.float16)
c = rng.integers(99, size=(3, 45, 57)).astype(np.float64)
found = run("test_product", (52, 45, 3), 2, a, b, c, np.uint32(70), np.uint32(57), np.float64(0.5))
c[:, :, :52] += 0.5 * a.astype(float) @ b
assert_array_equal(found, c)

samples, sums = rng.integers(-999, 999, 60_004, np.int16), np.full(39_999, -1)
found = run("test_windows", (20_000,), 1, samples, sums, np.uint8(3), np.uint16(3))
sums[::2] = sliding_window_view(samples, 7)[::3].sum(axis=1)
assert_array_equal(found, sums)

data = rng.integers(256, size=50_001, dtype=np.uint8)
assert run("test_total", data.shape, 1, data, np.array([5], np.uint32)) == 5 + data.sum()
found = run("almacl_threshold_u8", data.shape, 1, data, data.copy(), np.uint8(9), np.uint8(1))
assert_array_equal(found, data > 9)

try:
    run("test_windows", (20_001,), 1, samples, sums, np.uint8(3), np.uint16(3))
except cl.LogicError as error:
    print("right, and", str(error).split()[-1])
