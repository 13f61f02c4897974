"""A program for test_companion.py: a scan on the companion, in a context of this many devices."""

import sys

import numpy as np
import pyopencl as cl
from pyopencl import array

devices = cl.get_platforms()[0].get_devices()
context = cl.Context(devices[: int(sys.argv[1])])
queue = cl.CommandQueue(context, devices[0])

numbers = array.to_device(queue, np.arange(99, dtype=np.int32))
program = cl.Program(context, "kernel void first(global int *a) { a[0] = 5; }").build()
program.first(queue, (1,), None, numbers.data)
np.testing.assert_array_equal(array.cumsum(numbers).get(), np.arange(99).cumsum() + 5)
print("right")
