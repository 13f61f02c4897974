"""Finds the edges of a square with a built-in kernel.

Run it with `almacl run -- python3 edges.py`.
"""

import numpy as np
import pyopencl as cl


def main() -> None:
    picture = np.zeros((8, 12), np.uint8)
    picture[2:6, 3:9] = 255
    edges = np.empty_like(picture)
    height, width = picture.shape

    context = cl.Context(cl.get_platforms()[0].get_devices(cl.device_type.CUSTOM)[:1])
    queue = cl.CommandQueue(context)
    program = cl.create_program_with_built_in_kernels(context, context.devices, "pocl.canny.u8")
    # pyopencl needs a name that is an identifier, so each kernel has one with underscores.
    canny = cl.Kernel(program, "pocl_canny_u8")

    source = cl.Buffer(context, cl.mem_flags.COPY_HOST_PTR, hostbuf=picture)
    result = cl.Buffer(context, cl.mem_flags.WRITE_ONLY, edges.nbytes)
    canny(queue, (width, height), None, source, result, np.uint16(120), np.uint16(300))
    cl.enqueue_copy(queue, edges, result)

    for row in edges:
        print("".join("#" if pixel else "." for pixel in row))


if __name__ == "__main__":
    main()
