"""Measures the RTL: its targets, and each image's area.

Usage: hardware.py BUILD_FOLDER [targets|areas]...
"""

import os
import subprocess
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from rtl_figures import TARGETS, count_luts, synthesize

BUILD = Path(sys.argv[1]).resolve()
COMMAND = BUILD / "almacl"


def targets() -> None:
    for name, (measure, least, most) in TARGETS.items():
        figure = measure(COMMAND)
        print(
            f"{name:44}{figure:8.2f}  {'met' if least <= figure <= most else 'MISSED'}", flush=True
        )


def area_of(image: Path) -> str:
    cells = synthesize(image, image.name if image.name == "almaif_shell" else "almaif_region")
    assert not [cell for cell in cells if cell.startswith("LD")], f"{image.name} has latches"
    blocks = cells.get("RAMB36E1", 0) + cells.get("RAMB18E1", 0) / 2
    luts, dsps = count_luts(cells), cells.get("DSP48E1", 0)
    return f"{image.name:16}{luts:8,} LUTs{dsps:6} DSPs{blocks:7} block RAMs"


def areas() -> None:
    with tempfile.TemporaryDirectory() as folder, ThreadPoolExecutor(os.cpu_count()) as pool:
        subprocess.run([COMMAND, "build", "--shell", "rtl", "--emit", folder], check=True)
        for line in pool.map(area_of, sorted(Path(folder).iterdir())):
            print(line, flush=True)


if __name__ == "__main__":
    for step in [targets, areas]:
        if step.__name__ in sys.argv[2:] or not sys.argv[2:]:
            step()
