"""Measures the RTL: its targets, and each image's area and longest path at 512 and at 64 bits.

Usage: hardware.py BUILD_FOLDER [targets|areas|narrow-areas]...
"""

import os
import subprocess
import sys
import tempfile
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from logic_levels import WRITE_NETLIST, longest_path
from routing import FAMILIES
from rtl_figures import TARGETS, count_area, synthesize

BUILD = Path(sys.argv[1]).resolve()
COMMAND = BUILD / "almacl"


def targets() -> None:
    for name, (measure, least, most) in TARGETS.items():
        figure = measure(COMMAND)
        print(
            f"{name:44}{figure:8.2f}  {'met' if least <= figure <= most else 'MISSED'}", flush=True
        )


def area_of(image: Path) -> str:
    top = image.name if image.name == "almaif_shell" else "almaif_region"
    area = count_area(synthesize(image, top, afterwards=WRITE_NETLIST))
    _, levels = longest_path(image / "netlist.blif")[-1]
    return f"| `{image.name}` | {' | '.join(f'{it:,}' for it in area.values())} | {levels} |"


def areas(width: int) -> None:
    with tempfile.TemporaryDirectory() as folder, ThreadPoolExecutor(os.cpu_count()) as pool:
        families = ",".join(FAMILIES)
        emit = f"build --shell rtl --width {width} --family {families} --emit ."
        subprocess.run([COMMAND, *emit.split()], cwd=folder, check=True, stdout=subprocess.DEVNULL)
        print(f"| Image, at {width} bits | LUTs | DSPs | Block RAMs | Levels |")
        print("|---|---|---|---|---|")
        for line in pool.map(area_of, sorted(Path(folder).iterdir())):
            print(line, flush=True)


STEPS: dict[str, Callable[[], None]] = {
    "targets": targets,
    "areas": lambda: areas(512),
    "narrow-areas": lambda: areas(64),
}

if __name__ == "__main__":
    for step in sys.argv[2:] or STEPS:
        STEPS[step]()
