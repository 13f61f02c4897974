"""`almacl build` for the LiteX boards, with a stand-in for the tools. The real ones run in
tests/long/litex-bitstreams.sh."""

import json
import sys

import pytest

import rtl
from test_rtl_tools import lint

# It takes the place of flow.py, and keeps that script's judgement of nextpnr's report.
STAND_IN = r"""
import json, os, sys
sys.path.append(".")
import report

cells = {"TRELLIS_COMB": 12345, "TRELLIS_FF": 6000, "DP16KD": 30, "MULT18X18D": 0}
clocks = json.loads(os.environ["CLOCKS"]).items()
routed = {
    "utilization": {cell: {"used": count} for cell, count in cells.items()},
    "fmax": {mhz: {"constraint": int(mhz), "achieved": reached} for mhz, reached in clocks},
}
board = json.load(open("board.json"))
json.dump(report.measure(routed, board["clock_mhz"]), open("measured.json", "w"))
open("image.bit", "wb").write(b"\xff\0Part: %s-6\0\xff\xff\xbd\xb3logic" % board["part"].encode())
"""


@pytest.fixture
def tools(run, almacl, tmp_path):
    python = tmp_path / "tools/bin/python"
    python.parent.mkdir(parents=True)
    python.write_text(f"#!{sys.executable}{STAND_IN}")
    python.chmod(0o755)
    run.variables |= {"ALMACL_LITEX_TOOLS": "tools", "ALMACL_CACHE": str(rtl.CACHE)}
    almacl("db init db --key key")


@pytest.mark.parametrize("top", ["almaif_litex_core", "almaif_litex_frame_buffer"])
def test_the_shell_is_lint_clean(almacl, tmp_path, top):
    almacl("build --shell colorlight-i9 --emit . pocl.copy.i8")
    assert lint(tmp_path / "pocl.copy.i8", top) == ""


@pytest.mark.parametrize(
    ("shell", "part"), [("colorlight-i9", "LFE5U-45F-6"), ("colorlight-5a-75b", "LFE5U-25F-6")]
)
def test_an_image_is_published_with_its_real_area_and_clock(almacl, tools, shell, part):
    line = f"build --shell {shell} --db db --key key pocl.copy.i8"
    said = almacl(line, CLOCKS='{"40": 51.26, "125": 140}')
    assert "12345 luts; it runs at 40 MHz, and could reach 51.3" in said
    (image,) = json.loads(almacl("db list db --json"))
    assert (image["shell"], image["shell_build"], image["about"]["part"]) == (shell, "1", part)
    assert image["about"]["area"] == {"luts": 12345, "flip-flops": 6000, "brams": 30, "dsps": 0}


@pytest.mark.parametrize(
    ("clocks", "words"),
    [
        ('{"40": 39.99, "125": 140}', "misses its clock of 40 MHz"),
        ('{"40": 50, "125": 124}', "misses its clock of 125 MHz"),
        ('{"40": 50, "12": 140}', "has timed no clock of 125 MHz"),
    ],
)
def test_a_design_that_misses_either_clock_is_not_published(almacl, tools, clocks, words):
    line = "build --shell colorlight-i9 --db db --key key pocl.copy.i8"
    assert words in almacl(line, fails=True, CLOCKS=clocks)
    assert json.loads(almacl("db list db --json")) == []


def test_missing_tools_are_named_before_anything_is_built(almacl, tmp_path):
    line = "build --db db --key key pocl.copy.i8 --shell"
    cache = str(tmp_path / "cache")
    assert "--install-tools" in almacl(f"{line} colorlight-i9", fails=True, ALMACL_CACHE=cache)
    assert "not for the shell rtl" in almacl(f"{line} rtl --install-tools", fails=True)


def test_lanes_are_lowered_to_fit_the_smaller_part(almacl):
    line = "build --emit . pocl.phase.u8 --shell"
    assert "lowered to 2" in almacl(f"{line} colorlight-i9")
    assert "lowered to 1" in almacl(f"{line} colorlight-5a-75b")


def test_the_demo_and_the_matrix_product_fit_the_i9(almacl):
    demo = "sobel3x3.u8 phase.u8 magnitude.u16 oriented.nonmaxsuppression.u16"
    kernels = " ".join(f"pocl.{name}" for name in [*demo.split(), "sgemm.local.f32"])
    assert "Wrote 5 images" in almacl(f"build --shell colorlight-i9 --emit . {kernels}")
