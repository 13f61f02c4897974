"""Measures the RTL's rates on the ideal memory and on the model of DDR4.

Usage: memory.py BUILD_FOLDER
"""

import sys
from pathlib import Path

import rtl
from rtl_figures import ADD, CANNY, CONV2D, FIR, MB, rate, together

COMMAND = Path(sys.argv[1]).resolve() / "almacl"
# Each kernel's name, id, global size, number of buffers and scalars.
LAUNCHES: list[tuple[str, int, list[int], int, list[int]]] = [
    ("pocl.add.i32", ADD, [MB], 3, []),
    ("almacl.fir.i32", FIR, [MB], 3, [11]),
    ("almacl.conv2d3x3.f32", CONV2D, [640, 480], 3, []),
    ("pocl.canny.u8", CANNY, [1920, 1080], 2, [120, 300]),
]
ITEMS = 1 << 18


def one_channel() -> None:
    print(f"{'Items a cycle on one channel':32}{'ideal':>8}{'DDR4':>8}")
    for launch in LAUNCHES:
        ideal, ddr4 = (rate(COMMAND, *launch, ddr4=is_ddr4) for is_ddr4 in (0, 1))
        print(f"{launch[0]:32}{ideal:8.2f}{ddr4:8.2f}", flush=True)


def stripes(regions: int, channels: int) -> None:
    """All regions add at once, and the rate is their sum."""
    image = rtl.build(COMMAND, "--channels", str(channels), "pocl.add.i32")
    print(f"\n{f'{regions} additions on {channels} channels':32}{'ideal':>8}{'DDR4':>8}")
    for stripe in [64, 256, 1024, 4096]:
        rates = []
        for is_ddr4 in (0, 1):
            with rtl.Board(image, stripe=stripe, ddr4=is_ddr4) as board:
                rates.append(regions * ITEMS / max(together(board, regions, ITEMS)))
        print(f"{f'stripes of {stripe} bytes':32}{rates[0]:8.1f}{rates[1]:8.1f}", flush=True)


if __name__ == "__main__":
    one_channel()
    stripes(regions=4, channels=4)
    stripes(regions=8, channels=16)
