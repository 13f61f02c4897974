"""A kernel of the program's own draws a disc, and the board finds its edges.

Run it with `almacl run -- python3 own_kernel.py`. It needs another OpenCL driver, such as PoCL.
"""

import numpy as np
import pyopencl as cl

WIDTH, HEIGHT = 32, 16
SOURCE = """
kernel void draw(global uchar *picture) {
    int column = get_global_id(0), row = get_global_id(1), x = column - 16, y = 2 * (row - 8);
    picture[row * get_global_size(0) + column] = x * x + y * y < 130 ? 255 : 0;
}
"""


def main() -> None:
    platform = cl.get_platforms()[0]
    companion = platform.get_devices(cl.device_type.DEFAULT)[0]
    board = platform.get_devices(cl.device_type.CUSTOM)[0]
    context = cl.Context([companion, board])
    on_companion, on_board = cl.CommandQueue(context, companion), cl.CommandQueue(context, board)

    draw = cl.Kernel(cl.Program(context, SOURCE).build(), "draw")
    built_ins = cl.create_program_with_built_in_kernels(context, [board], "pocl.canny.u8")
    canny = cl.Kernel(built_ins, "pocl_canny_u8")

    edges = np.empty((HEIGHT, WIDTH), np.uint8)
    picture = cl.Buffer(context, cl.mem_flags.READ_WRITE, edges.nbytes)
    result = cl.Buffer(context, cl.mem_flags.WRITE_ONLY, edges.nbytes)
    drawn = draw(on_companion, (WIDTH, HEIGHT), None, picture)
    # The event orders the two devices, and the driver moves the picture between them.
    thresholds = np.uint16(120), np.uint16(300)
    canny(on_board, (WIDTH, HEIGHT), None, picture, result, *thresholds, wait_for=[drawn])
    cl.enqueue_copy(on_board, edges, result)

    for row in edges:
        print("".join("#" if pixel else "." for pixel in row))


if __name__ == "__main__":
    main()
