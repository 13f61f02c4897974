"""`almacl compile`, and images of kernels in OpenCL C."""

import json
import os
import re
import shutil
import sys
from pathlib import Path

import pytest

import rtl
from servers import ROOT

SOURCE = """\
kernel void gather(global const int *places, global const int *table, global int *out) {
  int i = get_global_id(0);
  out[i] = table[places[i]] * FACTOR;
}

kernel void count(global int *total, int n) {
  for (int k = 0; k < n; k++) atomic_add(total, k);
}
"""
HUGE = """
kernel void huge(global int *out, int n) {
  int scratch[100000];
  scratch[n] = n;
  out[get_global_id(0)] = scratch[out[0]];
}
"""


@pytest.fixture(autouse=True)
def source(run, tmp_path):
    run.variables["ALMACL_CACHE"] = str(rtl.CACHE)
    (tmp_path / "two.cl").write_text(SOURCE)


def test_the_report_gives_each_kernel_its_lanes_accesses_and_limit(almacl):
    text = almacl("compile two.cl --options -DFACTOR=3")
    assert text.startswith("gather: 1 lane\n")
    assert "limit  reads on the memory bus, mostly by two.cl:3" in text
    assert re.search(r"two.cl:3 +load +global table +4 +scattered +1\n", text)
    assert "for each iteration of the loop at two.cl:7" in text

    gather, count = json.loads(almacl("compile two.cl --options -DFACTOR=3 --json"))
    patterns = [access["pattern"] for access in gather["accesses"]]
    assert patterns == ["consecutive", "scattered", "consecutive"]
    assert count["accesses"][0]["kind"] == "atomic add"


def test_a_failure_names_the_line_or_the_resource(almacl, tmp_path):
    assert re.search(r"two.cl:3:\d+: error: .*FACTOR", almacl("compile two.cl", fails=True))
    assert "missing.cl" in almacl("compile missing.cl", fails=True)
    assert "the shells are rtl, " in almacl("compile two.cl --shell virtual", fails=True)

    (tmp_path / "huge.cl").write_text(HUGE)
    refusal = almacl("compile huge.cl", fails=True)
    assert "the kernel huge cannot become hardware" in refusal
    assert re.search(r"bytes on the chip, and the limit is 4194304; .* huge.cl:4", refusal)

    (tmp_path / "pow.cl").write_text(
        "kernel void power(global double4 *x) {\n  x[0] = pow(x[1], x[2]);\n}\n"
    )
    refusal = almacl("compile pow.cl --shell pynq-z1", fails=True)
    assert re.search(r"needs about \d+ LUTs, .* pow.cl:2 takes the most", refusal)


def test_emitted_sources_name_their_lines_and_pass_lint(run, tmp_path):
    hostile = tmp_path / "verilator `odd *.cl"
    hostile.write_text(SOURCE)
    run("almacl", "compile", hostile.name, "--options", "-DFACTOR=3", "--emit", "out")
    (folder,) = (tmp_path / "out").glob("compiled-*")
    assert "// From line 3 of verilator??odd??.cl." in (folder / "almaif_kernel_0.sv").read_text()
    lint = "verilator --lint-only -Wall --top-module almaif_region -f files.txt"
    run("sh", "-c", f"cd {folder} && {lint}")


def test_a_source_is_built_checked_and_published(almacl, tmp_path):
    almacl("db init db --key db.key")
    build = "build --shell rtl --db db --key db.key --source two.cl --options -DFACTOR=3"
    assert "has no kernel other; it has gather, count" in almacl(f"{build} other", fails=True)
    text = almacl(build)
    # The work-items of `count` all write one place, so only single ones are compared unless n is 0.
    assert re.search(r"gather: 1 lane, about \d+ LUTs, 9 launches compared", text)
    assert re.search(r"count: 1 lane, about \d+ LUTs, 5 launches compared", text)

    # The driver gets the same image for the same kernels.
    (tmp_path / "two.cl").write_text(SOURCE.replace("FACTOR", "3"))
    almacl("synthesize two.cl --out made")
    made = json.loads((tmp_path / "made/image.json").read_text())["image"]
    assert made["name"] in text
    assert [kernel["name"][:9] for kernel in made["kernels"]] == ["compiled."] * 2
    # Only a kernel without a loop states a speed, by which its launches are spread over regions.
    gather, count = (kernel.get("items_per_second") for kernel in made["kernels"])
    assert 200e6 < gather <= 250e6 and count is None
    assert (tmp_path / "made" / made["bitstream"]["relocatable"]).stat().st_size > 0


def test_the_tutorial(run, tmp_path):
    """Runs each shell block and expects each text block, apart from the figures that may drift."""

    def without_figures(text):
        return re.sub(r"\d+\.\d+|\d{3,}", "N", text)

    shutil.copytree(ROOT / "examples/tutorial", tmp_path, dirs_exist_ok=True)
    run.variables["PATH"] = f"{Path(sys.executable).parent}{os.pathsep}{run.variables['PATH']}"
    blocks = re.findall(r"```(\w+)\n(.*?)```", (ROOT / "docs/tutorial.md").read_text(), re.S)
    said = ""
    for language, text in blocks:
        if language == "c":
            assert text == (tmp_path / "blur.cl").read_text()
        elif language == "sh":
            said = run("sh", "-ec", text, OCL_ICD_VENDORS="/etc/OpenCL/vendors")
        else:
            assert without_figures(text) in without_figures(said)
    assert [language for language, _ in blocks].count("text") == 5
