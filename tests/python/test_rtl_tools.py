"""The RTL under Verilator's lint, Yosys's synthesis and its proofs."""

import concurrent.futures
import os
import subprocess

import pytest

from rtl import QUICK_FAMILIES
from servers import ROOT

RTL = ROOT / "almaif-rtl"
EXTRAS = ROOT / "tests/rtl"


def for_each(work, items):
    with concurrent.futures.ThreadPoolExecutor(os.cpu_count()) as pool:
        return list(pool.map(work, items))


def tool(folder, *command):
    done = subprocess.run(command, cwd=folder, capture_output=True, text=True, check=False)
    assert done.returncode == 0, f"{folder}: {done.stdout}{done.stderr}"
    return done.stdout + done.stderr


def lint(folder, top="almaif_region", *options):
    return tool(
        folder,
        "verilator",
        "--lint-only",
        "-Wall",
        "--top-module",
        top,
        "-f",
        "files.txt",
        *options,
    )


def emit(almacl, tmp_path, options=""):
    """almacl's streaming images, the tests' and the starter."""
    almacl("new fresh")
    extras = [EXTRAS, EXTRAS / "memory_paths", "fresh", RTL / "ecp5"]
    own = f"--family {QUICK_FAMILIES}"
    for manifests in [own, " ".join(f"--manifest {path}" for path in extras)]:
        almacl(f"build --shell rtl --emit out {manifests} {options}")
    images = sorted(set((tmp_path / "out").iterdir()) - {tmp_path / "out/almaif_shell"})
    assert len(images) == 19
    return images


@pytest.mark.parametrize("width", [64, 128, 256, 512])
def test_lint_is_clean(almacl, tmp_path, width):
    assert set(for_each(lint, emit(almacl, tmp_path, f"--width {width}"))) == {""}
    for geometry in [["-GRegions=3", "-GChannels=1"], ["-GRegions=8", "-GChannels=4"]]:
        assert (
            lint(tmp_path / "out/almaif_shell", "almaif_shell", f"-GDataWidth={width}", *geometry)
            == ""
        )
    if width == 64:
        assert lint(tmp_path / "out/ecp5", "ecp5_top", RTL / "ecp5/ecp5_top.sv") == ""


def test_yosys_finds_no_latch_loop_or_undriven_wire(almacl, tmp_path):
    """Only the first steps of synthesis. When the later ones merge a register into a memory, they
    leave unused bits of it without a driver."""

    def synthesize(folder, top="almaif_region", settings=""):
        files = " ".join((folder / "files.txt").read_text().split())
        checks = "check -assert; select -assert-none t:$*latch*; select -assert-min 9 t:$*dff*"
        steps = f"hierarchy -check -top {top}; proc; opt_expr; opt_clean"
        tool(
            folder, "yosys", "-qq", "-p", f"read_verilog -sv {files}; {settings} {steps}; {checks}"
        )

    for_each(synthesize, emit(almacl, tmp_path, "--width 128"))
    synthesize(
        tmp_path / "out/almaif_shell", "almaif_shell", "chparam -set Channels 2 almaif_shell;"
    )


def test_the_simulator_compiles_without_warnings(almacl, tmp_path):
    almacl("build --shell rtl --emit . pocl.copy.i8")
    include = tool(".", "verilator", "--getenv", "VERILATOR_ROOT").strip() + "/include"
    for folder, top, source in [
        ("almaif_shell", "almaif_shell", "simulator.cpp"),
        ("pocl.copy.i8", "almaif_region", "region.cpp"),
    ]:
        tool(
            tmp_path / folder,
            *f"verilator --cc --trace --prefix Vmodel --top-module {top} -f files.txt".split(),
        )
        headers = [f"-isystem{path}" for path in [include, f"{include}/vltstd", "obj_dir"]]
        flags = "-std=c++20 -Wall -Wextra -Werror -fsyntax-only"
        flags += " -DDATA_WIDTH=512 -DREGIONS=8 -DCHANNELS=1"
        assert (
            tool(tmp_path / folder, "c++", *flags.split(), *headers, RTL / "simulator" / source)
            == ""
        )


def test_the_axi_checker_names_each_breach(tmp_path):
    flags = ["-std=c++20", "-Wall", "-Wextra", "-Werror", f"-I{RTL}/simulator"]
    tool(tmp_path, "c++", *flags, EXTRAS / "checker_test.cpp")
    said = tool(tmp_path, "./a.out").replace("the AXI checker saw ", "").replace(" at the port", "")
    assert said.splitlines() == [
        "sound: idle",
        "unanswered: busy",
        "withdrawn: AR changed while it waited",
        "changed: W changed while it waited",
        "crossing: a burst across 4 KiB",
        "misaligned: a burst that is not aligned to the bus",
        "unasked: read data that nobody asked for",
        "short read: RLAST on the wrong beat",
        "long write: WLAST on the wrong beat",
        "early: a write response before the write's last beat",
    ]


# Each with its parameter, the file under proof, and a bug in it that the proof must catch.
PROOFS = [
    (
        "stream",
        "Cell 0",
        "cells/almaif_skid",
        "if (!in_ready_o) out_data_o",
        "if (!in_valid_i) out_data_o",
    ),
    ("stream", "Cell 1", "cells/almaif_fifo", "out_valid_o && !out_ready_i", "1'b0"),
    (
        "stream",
        "Cell 2",
        "cells/almaif_pipeline",
        "in_ready_o = step_o",
        "in_ready_o = out_ready_i",
    ),
    ("stream", "Cell 3", "cells/almaif_lookahead", "out_ready_i || !is_primed_q", "1'b1"),
    ("arbiter", "Ports 3", "cells/almaif_arbiter", "> last_q", ">= last_q"),
    ("arbiter", "Ports 8", "cells/almaif_arbiter", "valid_o && !done_i", "1'b0"),
    ("ring", "Slots 1", "template/almaif_ring", "Index: if (access_done)", "Index: if (1'b1)"),
    ("ring", "Slots 3", "template/almaif_ring", "+ Slots - 1)", "+ Slots)"),
    ("ring", "Slots 31", "template/almaif_ring", "if (finish_i)", "if (1'b1)"),
]


@pytest.mark.parametrize(("proof", "parameter", "file", "correct", "planted_bug"), PROOFS)
def test_proof(tmp_path, proof, parameter, file, correct, planted_bug):
    """By property-directed reachability, so for runs of any length and from any power-on state."""
    text, top = (RTL / f"{file}.sv").read_text(), f"{proof}_proof"
    script = (
        f"read_verilog -sv {RTL}/cells/almaif_pkg.sv {RTL}/cells/almaif_delay.sv cell.sv; "
        f"read_verilog -sv -formal -defer {RTL}/formal/{top}.sv; "
        f"hierarchy -top {top} -chparam {parameter}; "
        "prep -flatten -nordff; memory_map; opt -full -keepdc; techmap; "
        "setundef -undriven -anyseq; opt -fast -keepdc; dffunmap; aigmap; opt_clean; "
        "write_aiger -I -B -zinit proof.aig"
    )
    assert correct in text
    for source, verdict in [
        (text, "Property proved"),
        (text.replace(correct, planted_bug), "was asserted in frame"),
    ]:
        (tmp_path / "cell.sv").write_text(source)
        tool(tmp_path, "yosys", "-q", "-p", script)
        assert verdict in tool(
            tmp_path, "yosys-abc", "-c", "read proof.aig; fold; strash; scorr; pdr -T 300"
        )
