"""The arithmetic cells, bit for bit against the host processor."""

import subprocess
from pathlib import Path

from servers import ROOT

CELLS = ROOT / "almaif-rtl/cells"
BENCH = ROOT / "tests/rtl"


def output_of(folder: Path, *command: str | Path) -> str:
    done = subprocess.run(command, cwd=folder, capture_output=True, text=True, check=False)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def test_arithmetic_cells_agree_with_the_processor(tmp_path: Path) -> None:
    options = f"--cc -Wall --prefix Vmodel --Mdir . --top-module arithmetic_cells -y {CELLS}"
    sources = [CELLS / "almaif_float_pkg.sv", BENCH / "arithmetic_cells.sv"]
    output_of(tmp_path, "verilator", *options.split(), *sources)

    # One translation unit compiles several times faster than Verilator's makefile does.
    units = [*tmp_path.glob("*.cpp"), BENCH / "arithmetic_cells_test.cpp"]
    units += [Path("verilated.cpp"), Path("verilated_threads.cpp")]
    (tmp_path / "all.cpp").write_text("".join(f'#include "{unit}"\n' for unit in units))
    root = output_of(tmp_path, "verilator", "--getenv", "VERILATOR_ROOT").strip()
    flags = f"-std=c++20 -Wall -Werror -isystem. -isystem{root}/include"
    output_of(tmp_path, "c++", *flags.split(), "all.cpp", "-pthread")
    assert output_of(tmp_path, "./a.out", "1000000") == "1000000 agree\n"
