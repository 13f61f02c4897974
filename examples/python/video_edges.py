"""Takes colour video frames to traced edges, with five built-in kernels.

Run it with `almacl run -- python3 video_edges.py` for a few frames that it draws itself. It also
reads raw NV12 video, and writes a byte for each pixel:

    ffmpeg -i clip.mp4 -s 640x360 -pix_fmt nv12 -f rawvideo clip.nv12
    almacl run -- python3 video_edges.py --size 640 360 --input clip.nv12 --output edges.gray
"""

import argparse
from pathlib import Path

import numpy as np
import pyopencl as cl
from numpy.typing import NDArray

Bytes = NDArray[np.uint8]

BLUR_SIZE, BLUR_SIGMA = 5, 1.4
LOWER_THRESHOLD, UPPER_THRESHOLD = 40, 150
# These frames go through each kernel before the next kernel starts, which saves loading images.
BATCH = 32


def draw_frames(width: int, height: int, count: int) -> Bytes:
    """NV12 frames of a red disc that moves to the right, and fades towards its bottom."""
    frames = np.full((count, height * 3 // 2, width), 128, np.uint8)
    y, x = np.indices((height, width))
    for number, frame in enumerate(frames):
        disc = np.hypot(x - width * (number + 1) / (count + 1), y - height / 2) < height / 3
        frame[:height] = np.where(disc, 240 - 150 * y // height, 80)
        frame[height:, 1::2] = np.where(disc[::2, ::2], 150, 128)
    return frames


def find_edges(queue: cl.CommandQueue, frames: Bytes) -> Bytes:
    context = queue.context
    height, width = frames.shape[1] * 2 // 3, frames.shape[2]
    # Each stage has a kernel, the bytes that it writes for a pixel, and its scalar arguments.
    stages: list[tuple[str, int, list[np.generic]]] = [
        ("almacl_color_nv12_to_rgb_u8", 3, []),
        ("almacl_color_rgb_to_gray_u8", 1, []),
        ("almacl_gaussian_u8", 1, [np.uint32(BLUR_SIZE), np.float32(BLUR_SIGMA)]),
        ("pocl_canny_u8", 1, [np.uint16(LOWER_THRESHOLD), np.uint16(UPPER_THRESHOLD)]),
        ("almacl_canny_trace_u8", 1, []),
    ]
    # The pictures stay on the board from the first stage to the last.
    pictures = [cl.Buffer(context, cl.mem_flags.COPY_HOST_PTR, hostbuf=frame) for frame in frames]
    for name, pixel_size, scalars in stages:
        program = cl.create_program_with_built_in_kernels(context, context.devices, name)
        kernel = cl.Kernel(program, name)
        for number, source in enumerate(pictures):
            result = cl.Buffer(context, cl.mem_flags.READ_WRITE, width * height * pixel_size)
            kernel(queue, (width, height), None, source, result, *scalars)
            pictures[number] = result

    edges = np.empty((len(frames), height, width), np.uint8)
    for picture, buffer in zip(edges, pictures, strict=True):
        cl.enqueue_copy(queue, picture, buffer)
    return edges


def main() -> None:
    parser = argparse.ArgumentParser(description="Takes colour video frames to traced edges.")
    parser.add_argument("--size", type=int, nargs=2, default=[64, 24], metavar=("WIDTH", "HEIGHT"))
    parser.add_argument("--input", type=Path, help="raw NV12 video")
    parser.add_argument("--output", type=Path, help="a file for the edges; else they are printed")
    options = parser.parse_args()
    width, height = options.size
    if min(width, height) < 2 or width % 2 or height % 2:
        parser.error("the width and the height of NV12 video are even")
    if options.input is None:
        frames = draw_frames(width, height, 2)
    else:
        video = np.fromfile(options.input, np.uint8)
        if video.size == 0 or video.size % (width * height * 3 // 2):
            parser.error(f"{options.input} does not hold whole frames of {width}x{height}")
        frames = video.reshape(-1, height * 3 // 2, width)

    context = cl.Context(cl.get_platforms()[0].get_devices(cl.device_type.CUSTOM)[:1])
    queue = cl.CommandQueue(context)
    batches = [frames[first : first + BATCH] for first in range(0, len(frames), BATCH)]
    edges = np.concatenate([find_edges(queue, batch) for batch in batches])
    if options.output is not None:
        edges.tofile(options.output)
    else:
        for row in edges.reshape(-1, width):
            print("".join("#" if pixel else "." for pixel in row))


if __name__ == "__main__":
    main()
