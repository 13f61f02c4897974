"""Synthesizes emitted images with Yosys's `synth_xilinx`, and counts their cells."""

import hashlib
import math
import re
import subprocess
from collections.abc import Iterable
from pathlib import Path

# How many LUTs each of Yosys's cells for a 7-series part takes.
LUTS = {
    "INV": 1,
    "SRL16E": 1,
    "SRLC32E": 1,
    "RAM32X1D": 2,
    "RAM64X1D": 2,
    "RAM128X1D": 4,
    "RAM32M": 4,
    "RAM64M": 4,
}


def synthesize(
    folder: Path, top: str = "almaif_region", options: str = "", afterwards: str = ""
) -> dict[str, int]:
    """The cells that Yosys makes of an emitted folder.

    What Yosys writes stays in the folder, and it is not run again until a source changes.
    """
    files = (folder / "files.txt").read_text().split()
    script = f"read_verilog -defer -sv {' '.join(files)}; hierarchy -top {top}; "
    script += f"design -reset-vlog; synth_xilinx -noiopad {options} -top {top} -run :check; "
    script += f"tee -o cells.txt stat; {afterwards}"

    digest = hashlib.sha256(script.encode())
    for path in sorted(folder.glob("*.sv*")):
        digest.update(path.read_bytes())
    record = folder / "synthesized.txt"
    if not record.exists() or record.read_text() != digest.hexdigest():
        record.unlink(missing_ok=True)
        subprocess.run(["yosys", "-qq", "-p", script], cwd=folder, check=True)
        record.write_text(digest.hexdigest())
    total = (folder / "cells.txt").read_text().split("Number of cells")[-1]
    return {cell: int(count) for cell, count in re.findall(r"^ +(\S+) +(\d+)$", total, re.M)}


def count_luts(cells: dict[str, int]) -> int:
    assert all(cell in LUTS for cell in cells if re.match(r"RAM\d|SRL", cell)), cells
    return sum(count * LUTS.get(cell, cell.startswith("LUT")) for cell, count in cells.items())


def count_area(cells: dict[str, int]) -> dict[str, int]:
    """The cells as a manifest's `area` counts them."""
    assert not [cell for cell in cells if cell.startswith("LD")], "there are latches"
    return {
        "luts": count_luts(cells),
        "dsps": cells.get("DSP48E1", 0),
        "block-rams": cells.get("RAMB36E1", 0) + math.ceil(cells.get("RAMB18E1", 0) / 2),
    }


def table_row(image: str, counts: Iterable[int]) -> str:
    """A row for a table of docs/timing.md."""
    return f"| `{image}` | {' | '.join(f'{count:,}' for count in counts)} |"
