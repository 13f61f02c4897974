"""Stands in for the vendors' tools. Usage: vendor_tools.py TOOL ARGUMENT...

Vivado's scripts run under tclsh, where its commands do nothing but check and write files. That
finds mistakes in Tcl, and none in how Vivado is used.
"""

import os
import re
import struct
import subprocess
import sys
from pathlib import Path

VIVADO = r"""
proc unknown {args} { return object }
proc get_property {args} { expr {[info exists ::env(SLACK)] ? $::env(SLACK) : 0.1} }
proc need {args} { foreach file $args { if {![file exists $file]} { error "no file $file" } } }
proc read_verilog {option files} { need {*}$files }
foreach reader {open_checkpoint read_checkpoint} { proc $reader {args} { need [lindex $args end] } }
foreach writer {write_checkpoint write_bitstream} {
  proc $writer {args} { file copy -force [file dirname $::env(CALLS)]/bit [lindex $args end] }
}
proc package_xo {args} { need kernel.xml; close [open almaif.xo w] }
set argv [lassign $argv script]
source $script
"""
SH_DDR_NEEDS = {"cl_ddr4", "cl_axi_clock_converter", "cl_axi_interconnect_64G_ddr"}
BIT = bytes.fromhex("00090ff00ff00ff00ff0000001 6200037a3100 6500000008 ffffffff aa995566")


def xclbin(is_emulated, count):
    connected = int(os.environ.get("CONNECTED", count))
    ips = (struct.pack("<I12x64s", 1, b"almaif:almaif_%d" % (n + 1)) for n in range(count))
    connections = (struct.pack("<3I", 0, ip, 0) for ip in range(connected))
    sections = {
        2: Path("kernel.xml").read_bytes(),
        6: struct.pack("<Q2B6xQ24x", 1, 6, 1, 1 << 18),
        7: struct.pack("<I", connected) + b"".join(connections),
        8: struct.pack("<Q", count) + b"".join(ips),
    }
    table, end = b"", 456 + 40 * len(sections)
    for kind, content in sections.items():
        table += struct.pack("<I20xQQ", kind, end, len(content))
        end += len(content)
    fields = [end, 4 * is_emulated, b"xilinx_u280_gen3x16_xdma_1_202211_1", len(sections)]
    header = struct.pack("<304sQ20xH18x64s32xQ", b"xclbin2", *fields)
    return header + table + b"".join(sections.values())


def write_report(name, if_met, if_missed):
    if "NO_REPORT" not in os.environ:
        Path(name).parent.mkdir(parents=True, exist_ok=True)
        Path(name).write_text(f"{if_missed if 'SLACK' in os.environ else if_met}\n")


def main(tool, *arguments):
    calls = Path(os.environ["CALLS"])
    calls.write_text(calls.read_text() + " ".join([tool, *arguments]) + "\n")

    def after(option):
        return arguments[arguments.index(option) + 1]

    if tool == "vivado":
        calls.with_name("bit").write_bytes(BIT)
        calls.with_name("vivado.tcl").write_text(VIVADO)
        command = ["tclsh", calls.with_name("vivado.tcl"), after("-source"), *arguments[5:]]
        sys.exit(subprocess.run(command, check=False).returncode)
    elif tool == "v++":
        assert Path(arguments[-1]).exists()
        count = int(after("--connectivity.nk").removeprefix("almaif:"))
        Path(after("--output")).write_bytes(xclbin(after("--target") == "hw_emu", count))
        if after("--target") == "hw":
            met, missed = (
                "All user specified timing constraints are met.",
                "Timing constraints are not met.",
            )
            write_report(
                "_x/reports/link/imp/impl_1_hw_bb_locked_timing_summary_routed.rpt", met, missed
            )
    elif tool == "aws_build_dcp_from_cl.py":
        home = Path(os.environ["CL_DIR"])
        assert home.name == after("--cl") and (home / "design/cl_id_defines.vh").exists()
        assert re.fullmatch(
            r"\d+_\d\d_\d\d-\d{6}", after("--tag")
        ), "the manifest's date is no date"
        script = (home / "build/scripts/synth_cl_almaif.tcl").read_text()
        assert set(re.findall(r"\w+", script)) >= SH_DDR_NEEDS, "sh_ddr lacks one of its IPs"
        (home / f"build/checkpoints/{after('--tag')}.Developer_CL.tar").touch()
        if "SLACK" in os.environ:
            (home / "build/checkpoints/post_route.VIOLATED.dcp").touch()
    elif tool == "aws":
        answers = {
            "create-fpga-image": "afi-1\tagfi-" + "0" * 17,
            "describe-fpga-images": "available",
        }
        print(answers.get(arguments[1], ""))
    elif "-rtl" in arguments:
        Path("image").mkdir()
        Path("image/kernel_system.qip").touch()
    else:
        lines = Path("image/kernel_system.qip").read_text().splitlines()
        assert all(Path("image", line.split()[-1]).exists() for line in lines)
        assert lines[-1].endswith("kernel_system.sv")
        write_report(
            "image/acl_quartus_report.txt", "Actual clock freq: 231.25", "Actual clock freq: 199"
        )
        source = '.section .acl.board\n.ascii "a10gx"\n.section .acl.fpga.bin\n.byte 1\n'
        subprocess.run(["as", "-o", after("-o")], input=source, text=True, check=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
