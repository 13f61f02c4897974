"""The vendors' flows. Their top levels are linted and simulated between stand-ins for their
platforms. No vendor tool runs here: `almacl build` drives scripts that only leave a file of the
right format."""

import json
import random
import re
import struct
import subprocess
import sys
from pathlib import Path

import pytest

import rtl
from servers import ROOT
from test_rtl_tools import lint, tool

PLATFORMS = ROOT / "tests/rtl/platforms"
U280 = "xilinx_u280_gen3x16_xdma_1"
HIGH = 0x80_0000_0000
REGISTERS, MEMORY, FENCES, INTERRUPTS = range(4)
WROTE_OUTSIDE = 2
# By shell: the stand-in, the top level, and the first window's address for host and region.
TOPS = {
    U280: ("vitis", "almaif_vitis", 0, HIGH),
    "xdma-u200": ("xdma", "almaif_xdma_top", 0x20_0000, HIGH),
    "aws-f2": ("aws", "cl_almaif", 0, HIGH),
    "pynq-z1": ("pynq", "almaif_pynq_top", 0x4000_0000, 0x4000_0000),
    "a10gx": ("quartus", "kernel_system", 0, HIGH),
}


class Bench:
    """The part of `rtl.Board` that `rtl.Accelerator` uses, on a simulated platform."""

    def __init__(self, process, window):
        self.process, self.window = process, window

    def ask(self, space, address, word=None):
        print(space, int(word is not None), address, word or 0, file=self.process.stdin, flush=True)
        return int(self.process.stdout.readline())

    def read(self, region, offset, size=4):
        at = self.window + (region << 20) + offset
        return sum(self.ask(REGISTERS, at + byte) << 8 * byte for byte in range(0, size, 4))

    def write(self, region, offset, data):
        words = [(data,)] if isinstance(data, int) else struct.iter_unpack("<I", data)
        for index, (word,) in enumerate(words):
            self.ask(REGISTERS, self.window + (region << 20) + offset + 4 * index, word)

    def add(self, region, base, has_interrupts):
        """Adds across a 4 KiB boundary, to an odd length, and checks the word after it too."""
        count, places, rng = 301, [3968, 8192, 12160], random.Random(region)
        a, b, guard = ([rng.getrandbits(31) for _ in range(count + 1)] for _ in places)
        for place, words in zip(places, [a, b, guard], strict=True):
            for index, word in enumerate(words):
                self.ask(MEMORY, place + 4 * index, word)
        accelerator = rtl.Accelerator(self, region, base + (region << 20), memory=0)
        before = self.ask(INTERRUPTS, 0)
        record = accelerator.dispatch(1, [count], places)
        assert not has_interrupts or any(self.ask(INTERRUPTS, 0) > before for _ in range(5000))
        assert any(self.read(region, record) == rtl.SUCCESS for _ in range(5000))
        # The last word first, which a completion that came too early would not have waited for.
        found = [self.ask(MEMORY, places[2] + 4 * index) for index in reversed(range(count + 1))]
        assert found[::-1] == [x + y for x, y in zip(a[:count], b, strict=False)] + guard[count:]

    def stray(self, region, base):
        """Lets the region read its inputs but write nothing, and checks that the guard stops it."""
        accelerator = rtl.Accelerator(self, region, base + (region << 20), memory=0)
        self.write(region, rtl.GUARD + 0x40, struct.pack("<2Q", 0, 0xFFFF))
        self.write(region, rtl.GUARD + 8, struct.pack("<2I", 0, 1))
        self.ask(MEMORY, 12160, 77)
        accelerator.dispatch(1, [16], [3968, 8192, 12160])
        assert any(self.read(region, rtl.GUARD + 4) == WROTE_OUTSIDE for _ in range(5000))
        assert (self.ask(MEMORY, 12160), self.read(region, 0x308)) == (77, 0xFFFF_FFFF)


@pytest.mark.parametrize("shell", TOPS)
def test_top_level_is_lint_clean_adds_and_is_guarded(almacl, tmp_path, stack, shell):
    platform, top, window, base = TOPS[shell]
    almacl(f"build --shell {shell} --emit . pocl.add.i32")
    folder = tmp_path / "pocl.add.i32"
    if platform == "xdma":
        names = (tmp_path / "almaif_shell/files.txt").read_text().split()
        with (folder / "files.txt").open("a") as files:
            files.writelines(f"../almaif_shell/{n}\n" for n in names if not (folder / n).exists())
    for name in ["flr", "pcim", "cl_sda", "apppf_irq"]:
        (folder / f"unused_{name}_template.inc").touch()
    stand_ins = [f"-I{PLATFORMS}", *(PLATFORMS / name for name in ["bench.sv", f"{platform}.sv"])]
    assert lint(folder, top, "--timing", PLATFORMS / "stand_ins.vlt", *stand_ins) == ""

    options = "--binary --x-initial unique -MAKEFLAGS OPT_FAST=-O0 -MAKEFLAGS OPT_GLOBAL=-O0 -j 2"
    command = f"verilator {options} --top-module bench -f files.txt".split()
    tool(folder, *command, PLATFORMS / "stand_ins.vlt", *stand_ins)
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    process = stack.enter_context(
        subprocess.Popen([folder / "obj_dir/Vbench", "+verilator+rand+reset+2"], **pipes)
    )
    stack.callback(process.kill)
    bench = Bench(process, window)
    if platform == "xdma":
        assert [bench.read(region, 0x308) for region in (0, 1)] == [0xFFFF_FFFF] * 2
        bench.ask(FENCES, 0x11_0000, 0)
        # The shell keeps the region decoupled until it has cleared the memory.
        assert any(bench.ask(FENCES, 0x11_0000) == 0 for _ in range(5000))
        assert bench.ask(FENCES, 0x10_0000) == 1
        bench.add(1, base, True)
        bench.add(1, base, True)
        bench.ask(FENCES, 0x10_0000, 0)
    if platform == "aws":
        # The window is silent until the image has cleared the memory.
        assert [bench.read(0, at) for at in (0x308, rtl.GUARD)] == [0xFFFF_FFFF] * 2
        assert any(bench.read(0, 0x308) == 3 for _ in range(5000))
    bench.add(0, base, platform in ("xdma", "pynq"))
    assert bench.read(0, 0x350, 16) == int((folder / "image-id.txt").read_text(), 16)
    assert bench.ask(INTERRUPTS, 0) == {"xdma": 33, "pynq": 1}.get(platform, 0)
    bench.stray(0, base)


@pytest.fixture
def vendor(run, almacl, tmp_path):
    """Puts vendor_tools.py in PATH under each tool's name. Returns the calls so far."""
    script, folder = Path(__file__).with_name("vendor_tools.py"), tmp_path / "tools"
    scripts = folder / "build/scripts"
    scripts.mkdir(parents=True)
    names = ["vivado", "v++", "aws", "aoc", "quartus_sh", "build/scripts/aws_build_dcp_from_cl.py"]
    for path in (folder / name for name in names):
        path.write_text(f'#!/bin/sh\nexec {sys.executable} {script} {path.name} "$@"\n')
        path.chmod(0o755)
    calls = tmp_path / "calls"
    calls.touch()
    run.variables |= {
        "CALLS": str(calls),
        "HDK_SHELL_DIR": str(folder),
        "AWS_FPGA_BUCKET": "bucket",
    }
    run.variables |= {"PATH": f"{folder}:{run.variables['PATH']}", "ALMACL_CACHE": str(rtl.CACHE)}
    almacl("db init db --key key")
    return lambda: calls.read_text().splitlines()


def published(almacl):
    return json.loads(almacl("db list db --json"))


@pytest.mark.parametrize(
    ("shell", "form", "regions"),
    [
        (U280, "xclbin", 1),
        (f"{U280}_hw_emu", "xclbin", 1),
        ("xdma-u200", "bit", 2),
        ("aws-f2", "agfi", 1),
        ("pynq-z1", "bit", 1),
        ("a10gx", "aocx", 1),
    ],
)
def test_build_publishes_what_the_tools_leave_once(almacl, vendor, shell, form, regions):
    line = f"build --shell {shell} --db db --key key pocl.copy.i8"
    assert "1 new" in almacl(line)
    (image,), calls = published(almacl), vendor()
    properties = image["about"]["properties"]
    assert (image["shell"], properties["format"]) == (shell, form)
    assert len(image["bitstream"]["regions"]) == regions and len(properties["image-id"]) == 32
    assert "1 unchanged" in almacl(line) and vendor() == calls


def test_alveo_instances_get_banks_of_their_own_and_a_window_that_every_xrt_takes(
    almacl, vendor, tmp_path
):
    line = f"build --shell {U280}_202211_1 --db db --key key pocl.copy.i8 --instances"
    assert "1 of 2 instances to memory" in almacl(f"{line} 2", fails=True, CONNECTED="1")
    almacl(f"{line} 4 --work w")
    assert 'mode="slave" range="0x10000"' in (tmp_path / "w/pocl.copy.i8/kernel.xml").read_text()
    for words in ["almaif:4", "almaif_1.m_axi:HBM[0:7]", "almaif_4.m_axi:HBM[24:31]", "target hw "]:
        assert words in vendor()[-1]


def test_the_xdma_shell_is_built_once_and_named_by_its_checkpoint(almacl, vendor):
    said = almacl("build --shell xdma-u200 --db db --key key --work w pocl.copy.i8 pocl.add.i8")
    (build,) = {image["shell_build"] for image in published(almacl)}
    assert f"xdma,shell=xdma-u200,build={build}," in said and "w/almaif_shell/shell.bit" in said
    assert sum("shell.tcl" in call for call in vendor()) == 1


def test_the_pynq_image_carries_its_overlay(almacl, run, vendor, tmp_path):
    almacl("build --shell pynq-z1 --db db --key key pocl.copy.i8")
    blob = published(almacl)[0]["bitstream"]["regions"]["0"]["sha256"]
    run("zstd", "-d", f"db/blobs/{blob}.zst", "-o", "image")
    node = ["image", "/fragment@0/__overlay__/almaif@40000000"]
    assert run("fdtget", "-tx", *node, "reg").split() == ["40000000", "100000"]
    # PYNQ's kernel has no driver for a separate clock node, and its tree claims interrupt 29.
    assert run("fdtget", *node, "assigned-clock-rates").split() == ["100000000"]
    assert run("fdtget", *node, "interrupts").split() == ["0", "30", "1"]


@pytest.mark.parametrize(("machine", "may"), [("xlnx,zynq-7000", True), ("brcm,bcm2711", False)])
def test_only_on_a_zynq_may_the_daemon_apply_overlays(run, tmp_path, machine, may):
    (tmp_path / "proc/device-tree").mkdir(parents=True)
    (tmp_path / "proc/device-tree/compatible").write_text(f"some,board\0{machine}\0")
    run(ROOT / "icd/almacl-generator.sh", "units", ALMACL_ROOT=str(tmp_path))
    settings = [path.read_text() for path in tmp_path.glob("units/almacl.service.d/*.conf")]
    assert settings == ["[Service]\nAmbientCapabilities=CAP_DAC_OVERRIDE\n"] * may


@pytest.mark.parametrize("shell", TOPS)
def test_a_design_that_misses_its_clock_is_not_published(almacl, vendor, shell):
    said = almacl(f"build --shell {shell} --db db --key key pocl.copy.i8", fails=True, SLACK="-0.1")
    assert "misses its clock" in said and "build.log" in said and published(almacl) == []


@pytest.mark.parametrize("shell", [U280, "a10gx"])
def test_a_design_without_a_timing_report_is_not_published(almacl, vendor, shell):
    line = f"build --shell {shell} --db db --key key pocl.copy.i8"
    assert "was not timed" in almacl(line, fails=True, NO_REPORT="1") and published(almacl) == []


def test_an_arria_image_states_the_clock_that_its_tools_chose(almacl, vendor):
    almacl("build --shell a10gx --db db --key key pocl.copy.i8")
    assert published(almacl)[0]["about"]["properties"]["clock-mhz"] == "231"


def test_a_missing_tool_or_a_stray_option_is_named(almacl, key):
    for options, words in [
        (U280, "vivado, of AMD Vivado; v++, of AMD Vitis"),
        ("a10gx", "aoc, of the Intel FPGA SDK for OpenCL"),
        ("pynq-z1 --instances 2", "--instances is not for the shell pynq-z1"),
        ("aws-f2 --width 64", "--width is not for the shell aws-f2"),
    ]:
        assert words in almacl(f"build --db db --key secret --shell {options}", fails=True)


def lanes_in(folder):
    return re.findall(r"_datapath #\(\.Lanes\((\d+)\)", (folder / "almaif_kernel_0.sv").read_text())


def test_lanes_are_halved_until_an_image_fits(almacl, tmp_path):
    # The FIR takes 48 DSPs a lane. Three instances share a die that offers 2000.
    said = almacl(f"build --shell {U280} --instances 8 --emit crowded almacl.fir.i32")
    assert "lowered to 8" in said and lanes_in(tmp_path / "crowded/almacl.fir.i32") == ["8"]
    said = almacl(f"build --shell {U280} --instances 3 --emit roomy almacl.fir.i32")
    assert "lowered" not in said and lanes_in(tmp_path / "roomy/almacl.fir.i32") == ["16"]
    assert "lowered" not in almacl("build --shell pynq-z1 --emit all")


@pytest.mark.parametrize(
    ("area", "words"),
    [
        ("luts = 643400", "about 43400 LUTs, and the region has 35000"),
        ("dsps = 3536", "about 221 DSPs, and the region has 220"),
        ("block-rams = 160", "block RAMs, and the region has 140"),
    ],
)
def test_an_image_too_large_with_one_lane_is_refused_before_any_tool_runs(
    almacl, tmp_path, area, words
):
    manifest = (ROOT / "almaif-rtl/datapaths/fir.toml").read_text()
    manifest = re.sub("(?m)^area = .*", f"area = {{ {area} }}", manifest)
    (tmp_path / "image.toml").write_text(manifest)
    assert words in almacl("build --shell pynq-z1 --manifest . --emit out", fails=True)


def test_the_lanes_can_be_limited(almacl, tmp_path):
    def generated(image):
        text = (image / "almaif_kernel_0.sv").read_text()
        return int(re.findall(r"with (\d+) lanes", text)[0]), text.count("almaif_fadd_f32 ")

    # The compiler would give the first 16 lanes, the second asks for 16, and the third is unrolled.
    compiled = ["almacl.fir.f32", "pocl.dnn.conv2d.nchw.f32", "almacl.kmeans.assign.f32"]
    for lanes in [1, 2]:
        almacl(f"build --shell rtl --lanes {lanes} --emit . almacl.fir.i32 {' '.join(compiled)}")
        assert lanes_in(tmp_path / "almacl.fir.i32") == [str(lanes)]
        assert [generated(tmp_path / name)[0] for name in compiled[:2]] == [lanes, lanes]
        kmeans_lanes, adders = generated(tmp_path / compiled[2])
        assert kmeans_lanes * adders <= lanes

    (tmp_path / "a.cl").write_text("kernel void a(global int *n) { n[get_global_id(0)] = 1; }")
    almacl("build --shell rtl --lanes 2 --source a.cl --emit own")
    assert generated(next(tmp_path.glob("own/compiled-*"))) == (2, 0)
    assert "is not for the shell" in almacl(
        "build --shell virtual --lanes 1 --db db --key key", fails=True
    )
