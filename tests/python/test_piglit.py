"""Piglit's OpenCL C programs, from Debian's package, through the ICD loader."""

import os
import random
import re
import subprocess
from concurrent.futures import ThreadPoolExecutor

import pytest

import rtl
from servers import TARGET

PIGLIT = TARGET / "tools/piglit"
PROGRAMS = PIGLIT / "tests/cl/program/execute"
GENERATED = PIGLIT / "generated_tests/cl"

# Only a program that asks for what a board lacks may skip itself.
NEEDS_MORE = re.compile(
    r"^\s*(need_image_support|device_regex|clc_version_min: *20"
    r"|require_device_extensions:.*fp16|local_size: *1048576)",
    re.MULTILINE,
)
# These programs give a kernel less memory than it writes, which other drivers do not notice.
OVERRUNS = {
    "atomic_int64_cmpxchg-local.cl",
    "bswap.cl",
    "clz-optimizations.cl",
    "constant-load.cl",
    "pyrit-wpa-psk.cl",
}


def programs(folder):
    assert folder.is_dir(), "piglit is missing; scripts/setup.sh test unpacks it"
    return sorted(path for path in folder.rglob("*") if path.suffix in (".cl", ".program_test"))


def failures(paths, board, cache, options=""):
    """Runs each program on one board. Returns a report on each that fails or wrongly skips."""
    variables = {
        "ALMACL_BOARDS": f"{board},protect=none,fallback=never",
        "ALMACL_BUILD_OPTIONS": options,
        "ALMACL_DB": "",
        "ALMACL_CACHE": str(cache),
        "LD_LIBRARY_PATH": str(PIGLIT / "lib"),
    }

    def run(path):
        done = subprocess.run(
            [PIGLIT / "bin/cl-program-tester", path],
            cwd=path.parent,
            env=os.environ | variables,
            capture_output=True,
            text=True,
            errors="replace",
            check=False,
        )
        results = re.findall(r'PIGLIT: {"result": "(\w+)"', done.stdout)
        has_skipped_part = re.search(r'"subtest": {.*: "skip"}', done.stdout)
        if done.returncode == 0 and results == ["pass"] and not has_skipped_part:
            return None
        if results in (["pass"], ["skip"]) and NEEDS_MORE.search(path.read_text()):
            return None
        return f"{path.name}: {results}, status {done.returncode}\n{done.stderr[-1000:]}"

    with ThreadPoolExecutor(len(os.sched_getaffinity(0))) as pool:
        return [failure for failure in pool.map(run, paths) if failure]


def test_programs_on_the_virtual_board(tmp_path):
    paths = [path for path in programs(PROGRAMS) if path.name not in OVERRUNS]
    assert len(paths) > 150
    assert failures(paths, "virtual", tmp_path) == []


def test_programs_that_overrun_pass_only_if_bad_writes_are_ignored(tmp_path):
    paths = [path for path in programs(PROGRAMS) if path.name in OVERRUNS]
    reports = failures(paths, "virtual", tmp_path)
    assert len(reports) == len(OVERRUNS)
    assert all("failed: it wrote to offset" in report for report in reports), reports
    assert failures(paths, "virtual", tmp_path, "-almacl-ignore-bad-writes") == []


@pytest.mark.long
def test_built_in_functions_on_the_virtual_board(tmp_path):
    paths = programs(GENERATED)
    assert len(paths) > 400
    assert failures(paths, "virtual", tmp_path) == []


@pytest.mark.long
@pytest.mark.parametrize("folder", [PROGRAMS, GENERATED], ids=["programs", "functions"])
def test_a_sample_on_the_rtl_board(folder, tmp_path):
    """Each kernel needs an image of its own, so only the first case of each program is run."""
    paths = [path for path in programs(folder) if path.suffix == ".cl"]
    paths = [path for path in paths if not NEEDS_MORE.search(path.read_text())]
    copies = []
    for path in random.Random(1).sample(paths, 8):
        cases, source = path.read_text().split("!*/", maxsplit=1)
        settings_and_first = re.split(r"(?m)^\s*\[test\]", cases)[:2]
        copies.append(tmp_path / path.name)
        copies[-1].write_text("\n[test]".join(settings_and_first) + "\n!*/" + source)
    assert failures(copies, "rtl", rtl.CACHE) == []
