"""A program for test_companion.py: pyopencl's own kernels and built-ins, on the same buffers."""

import numpy as np
import pyopencl as cl
from pyopencl import array, clmath

context = cl.Context(cl.get_platforms()[0].get_devices())
companion, board = (cl.CommandQueue(context, device) for device in context.devices)
program = cl.create_program_with_built_in_kernels(context, [board.device], "pocl.mul.i32")
multiply = cl.Kernel(program, "pocl_mul_i32")

given = np.random.default_rng(1).integers(-99, 99, 3001, dtype=np.int32)
a = array.to_device(companion, given) + 7
b = array.arange(companion, given.size, dtype=np.int32) - a
product = array.empty_like(a)
product.add_event(
    multiply(board, a.shape, None, a.data, b.data, product.data, wait_for=a.events + b.events)
)

expected = (given + 7) * (np.arange(given.size, dtype=np.int32) - given - 7)
assert array.sum(product, dtype=np.int64).get() == expected.sum(dtype=np.int64)
assert array.max(product).get() == expected.max()
np.testing.assert_array_equal(product[100:200].get(), expected[100:200])
roots = clmath.sqrt(abs(product).astype(np.float32))
np.testing.assert_allclose(roots.get(), np.sqrt(abs(expected)), rtol=1e-6)
print("right")
