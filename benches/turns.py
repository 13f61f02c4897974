"""Runs a host program on several drivers in turn."""

import os
import statistics
import subprocess
import sys
from pathlib import Path

HERE = Path(__file__).parent
PEERS = [
    icd for icd in sorted(Path("/etc/OpenCL/vendors").glob("*.icd")) if "almacl" not in icd.name
]
# A driver, the boards if it is ours, and the host program's arguments.
Run = tuple[Path, str, list[str]]


def build_host(source: str, program: Path) -> None:
    flags = ["-std=gnu17", "-O3", "-march=native", "-lOpenCL", "-pthread"]
    subprocess.check_call(["cc", HERE / source, "-o", program, *flags])


def start(host: Path, run: Run, on_one_core: bool = False) -> subprocess.Popen[str]:
    driver, boards, work = run
    variables = {name: os.environ.get(name, "") for name in ["PATH", "HOME", "LD_LIBRARY_PATH"]} | {
        "OCL_ICD_VENDORS": str(driver),
        "ALMACL_BOARDS": boards,
        "ALMACL_CONFIG": os.devnull,
        "ALMACL_LOG": "error",
    }
    pinned = ["taskset", "-c", str(min(os.sched_getaffinity(0)))] if on_one_core else []
    command = [*pinned, str(host), str(HERE / "kernels.cl"), *work]
    return subprocess.Popen(command, env=variables, text=True, stdout=subprocess.PIPE)


def measure(host: Path, run: Run, on_one_core: bool) -> tuple[list[float], str]:
    """Returns the figures, and a hash of the results."""
    process = start(host, run, on_one_core)
    output, _ = process.communicate()
    if process.returncode != 0:
        sys.exit(f"{run} has failed")
    *figures, results = output.split()
    return [float(figure) for figure in figures], results


def in_turns(
    host: Path, *runs: Run, on_one_core: bool = False, count: int = 9
) -> list[list[float]]:
    """The median of each figure of each run. A busy moment costs all alike."""
    rounds = [[measure(host, each, on_one_core) for each in runs] for _ in range(count)]
    for (driver, _, work), outcome in zip(runs, rounds[0], strict=True):
        if work == runs[0][2] and outcome[1] != rounds[0][0][1]:
            sys.exit(f"{driver} and almacl disagree on the results of {work[0]}")
    return [
        [statistics.median(figure) for figure in zip(*(it for it, _ in own), strict=True)]
        for own in zip(*rounds, strict=True)
    ]


def spell(seconds: float) -> str:
    return f"{seconds * 1e3:.3g} ms" if seconds >= 2e-4 else f"{seconds * 1e6:.3g} us"
