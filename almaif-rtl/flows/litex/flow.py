"""Builds image.bit in the current folder, and writes its area and clock to measured.json.

Usage: flow.py [generate|synthesize|route|pack]...   With no argument, it runs all four steps.
"""

import json
import subprocess
import sys
import time
from pathlib import Path

import design
import report

TOOLS = Path(sys.executable).parent
SETTINGS = design.Settings.read(Path())


def run(tool: str, *arguments: str) -> None:
    if subprocess.run([TOOLS / f"yowasp-{tool}", *arguments]).returncode != 0:
        raise SystemExit(f"{tool} failed.")


def generate() -> None:
    """Writes top.v and top.lpf."""
    platform = SETTINGS.platform()
    platform.build(design.Top(platform, SETTINGS), build_dir=".", build_name="top", run=False)


def synthesize() -> None:
    """Writes top.json. Of synth_ecp5's last steps it leaves out the slow renaming of cells."""
    modules = " ".join(Path("files.txt").read_text().split())
    script = [
        f"read_verilog -sv {modules}",
        "read_verilog top.v",
        "synth_ecp5 -nowidelut -top top -run :check",
        "check -assert",
        "blackbox =A:whitebox",
        "write_json top.json",
    ]
    run("yosys", "-q", "-l", "yosys.log", "-p", "; ".join(script))


def route() -> None:
    """Writes top.config and report.json. `pack` judges the timing, in order to name what missed."""
    platform = SETTINGS.platform()
    family, size, speed, package = platform.toolchain.nextpnr_ecp5_parse_device(platform.device)
    part = platform.toolchain.nextpnr_ecp5_architectures[f"{family}-{size}"]
    options = f"--{part} --package {package} --speed {speed} --seed 1 --timing-allow-fail"
    files = "--json top.json --lpf top.lpf --textcfg top.config --report report.json"
    run("nextpnr-ecp5", "-q", "-l", "nextpnr.log", *options.split(), *files.split())


def pack() -> None:
    measured = report.measure(json.loads(Path("report.json").read_text()), SETTINGS.clock_mhz)
    run("ecppack", "--compress", "top.config", "image.bit")
    Path("measured.json").write_text(json.dumps(measured, indent=2))


if __name__ == "__main__":
    steps = {step.__name__: step for step in [generate, synthesize, route, pack]}
    for name in sys.argv[1:] or steps:
        start = time.monotonic()
        steps[name]()
        print(f"The step {name} took {time.monotonic() - start:.0f} s.", flush=True)
