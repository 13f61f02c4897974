"""Whole programs, with another driver's device beside the board."""

import sys

import numpy as np
import pytest

import reference
from servers import ROOT

DRIVERS = {
    "pocl": "/etc/OpenCL/vendors/pocl.icd",
    "oclgrind": "/usr/lib/oclgrind/liboclgrind-rt-icd.so",
}


@pytest.fixture(params=DRIVERS)
def beside(request, run, tmp_path):
    """Runs a program under `almacl run`, on a machine that has one other driver."""
    run.variables |= {"ALMACL_COMPANION": DRIVERS[request.param], "XDG_CACHE_HOME": str(tmp_path)}
    return lambda *command: run("almacl", "run", "--", *command)


def test_arrays_and_reductions_share_buffers_with_built_in_kernels(beside):
    # The second run takes its programs from pyopencl's cache of binaries.
    for _ in range(2):
        assert beside(sys.executable, ROOT / "tests/python/companion_arrays.py") == "right\n"


def test_the_examples_outline_the_disc_that_they_draw(beside, run):
    y, x = np.mgrid[-8:8, -16:16]
    disc = np.where(x * x + 4 * y * y < 130, 255, 0).astype(np.uint8)
    rows = ["".join(np.where(row, "#", ".")) for row in reference.canny(disc, 120, 300)]
    strictly = ["-Wall", "-Wextra", "-Werror"]
    run("cc", *strictly, ROOT / "examples/c/own_kernel.c", "-o", "own_kernel", "-lOpenCL")
    assert beside("./own_kernel").split() == rows
    assert beside(sys.executable, ROOT / "examples/python/own_kernel.py").split() == rows


def test_a_library_that_consults_every_device_is_not_tripped_by_a_board(beside, run):
    # pyopencl's cache is on, and holds binaries for some of the devices of each later run.
    python = [sys.executable, "-W", "error::UserWarning"]
    program = ROOT / "tests/python/mixed_context.py"
    for devices, board in [("1", "virtual"), ("2", "virtual"), ("2", "virtual"), ("2", "rtl")]:
        run.variables["ALMACL_BOARDS"] = board
        # The log of a build for rtl alone rightly says that one of pyopencl's scans does not fit.
        allowed = ["-W", "ignore:Non-empty compiler output"] if board == "rtl" else []
        assert beside(*python, *allowed, program, devices) == "right\n"
