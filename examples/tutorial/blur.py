"""Blurs a picture with the kernel in a file, checks the result, and prints the launch's time.

Run it with `almacl run -- python3 blur.py blur.cl`.
"""

import sys
from pathlib import Path

import numpy as np
import pyopencl as cl

SIDE = 256


def main() -> None:
    picture = np.random.default_rng(1).integers(0, 256, (SIDE, SIDE), np.int32)
    expected = picture.copy()
    expected[:, 1:-1] = (picture[:, :-2] + 2 * picture[:, 1:-1] + picture[:, 2:]) // 4

    context = cl.Context(cl.get_platforms()[0].get_devices(cl.device_type.ACCELERATOR)[:1])
    queue = cl.CommandQueue(context, properties=cl.command_queue_properties.PROFILING_ENABLE)
    blur = cl.Kernel(cl.Program(context, Path(sys.argv[1]).read_text()).build(), "blur")

    source = cl.Buffer(context, cl.mem_flags.COPY_HOST_PTR, hostbuf=picture)
    result = cl.Buffer(context, cl.mem_flags.COPY_HOST_PTR, hostbuf=picture)
    launch = blur(queue, (SIDE, SIDE), (64, 4), source, result, np.int32(SIDE))
    blurred = np.empty_like(picture)
    cl.enqueue_copy(queue, blurred, result)

    if not np.array_equal(blurred, expected):
        sys.exit("The result is wrong.")
    microseconds = (launch.profile.end - launch.profile.start) / 1000
    print(f"{picture.size} pixels are right, and took {microseconds:.1f} microseconds.")


if __name__ == "__main__":
    main()
