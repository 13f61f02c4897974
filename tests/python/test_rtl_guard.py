"""The shell's guards, against an accelerator that misbehaves beside an honest one."""

import json
import os
import struct
import subprocess
import sys

import pytest

import daemon
import rtl
from conftest import BUILD
from servers import ROOT, eventually
from test_rtl_tools import lint, tool

VICES = {
    1001: "it read outside its launch's buffers",
    1002: "it wrote outside its launch's outputs",
    1003: "it broke the bus's protocol",
    1004: "it stalled the bus",
    1005: "it stalled the bus",
    1006: "it did not answer on its control port",
    1007: "made no progress",
}
PROGRAM = """
import numpy as np, os, pyopencl as cl, sys
context = cl.Context(cl.get_platforms()[0].get_devices())
queue, (name, count) = cl.CommandQueue(context), (sys.argv[1].replace(".", "_"), int(sys.argv[2]))
program = cl.create_program_with_built_in_kernels(context, context.devices, name).build()
kernel = program.all_kernels()[0]
items = np.arange(count, dtype=np.int32)
given = cl.Buffer(context, cl.mem_flags.COPY_HOST_PTR, hostbuf=items)
while True:
    out, found = cl.Buffer(context, 0, 4 * count), np.empty_like(items)
    kernel(queue, (count,), None, given, given, out)
    cl.enqueue_copy(queue, found, out)
    assert (found == (items + items if "add" in name else items * items)).all()
    print("right", flush=True)
    if "add" in name or os.path.exists("enough"):
        break
"""


@pytest.fixture(scope="module")
def rogue(tmp_path_factory):
    """The adder's image, with tests/rtl/rogue.sv around its region."""
    work, simulator = tmp_path_factory.mktemp("rogue"), ROOT / "almaif-rtl/simulator"
    tool(work, BUILD / "almacl", "build", "--shell", "rtl", "--emit", ".", "pocl.add.i32")
    folder, source = work / "pocl.add.i32", ROOT / "tests/rtl/rogue.sv"
    assert lint(folder, "rogue", source) == ""
    options = "--cc --exe --build --trace --prefix Vmodel --top-module rogue -j 2 -f files.txt"
    flags = ["-CFLAGS", "-std=c++20 -fPIC -DDATA_WIDTH=512", "-LDFLAGS", "-shared"]
    flags += ["-MAKEFLAGS", "OPT_FAST=-O1 OPT_GLOBAL=-O0"]
    tool(folder, "verilator", *options.split(), *flags, source, simulator / "region.cpp")
    image = rtl.build(BUILD / "almacl", "pocl.add.i32")
    image.region = (folder / "obj_dir/Vmodel").read_bytes()
    return image


def test_a_rogue_is_stopped_while_its_neighbour_goes_on(rogue, run, almacl, stack, tmp_path):
    almacl("db init db --key key")
    almacl("build --shell rtl --db db --key key pocl.mul.i32", ALMACL_CACHE=str(rtl.CACHE))
    build = json.loads(almacl("db list db --json"))[0]["shell_build"]
    parts = [build.encode(), rogue.simulator, rogue.region]
    packed = b"".join(struct.pack("<Q", len(part)) + part for part in parts)
    (tmp_path / "rogue.img").write_bytes(b"almacl-rtl-image-1\n" + packed)
    almacl(
        "db publish db rogue.img --key key --shell rtl --kernel pocl.add.i32 --relocatable"
        f" --shell-build {build} --version 1.0.0"
    )
    boards = "rtl,regions=2,protect=none,fallback=never,stall-timeout-ms=3000"
    variables = run.variables | {"ALMACL_BOARDS": boards, "ALMACL_DB": "db"}
    stack.enter_context(daemon.running(BUILD / "almacl", tmp_path, **variables))
    run.variables["ALMACL_BOARDS"] = "daemon,socket=almacl.sock"
    client = [sys.executable, "-c", PROGRAM]
    neighbour = subprocess.Popen(
        [*client, "pocl.mul.i32", "20000"],
        cwd=tmp_path,
        env=os.environ | run.variables,
        stdout=subprocess.PIPE,
    )
    stack.callback(neighbour.kill)
    assert neighbour.stdout.readline() == b"right\n"
    for size, words in VICES.items():
        assert words in run(*client, "pocl.add.i32", str(size), fails=True)
    assert run(*client, "pocl.add.i32", "1000") == "right\n"
    (tmp_path / "enough").touch()
    assert neighbour.communicate()[0].count(b"right") > len(VICES) and neighbour.returncode == 0
    log = (tmp_path / "daemon.log").read_text()
    assert "overheard" not in log and "does not answer" not in log


def test_a_write_that_a_guard_stops_never_lands_and_a_load_lifts_the_fence(rogue):
    with rtl.Board(rogue) as board:
        board.memory[: 1 << 16] = before = bytes(range(256)) * 256
        for ranges, size, cause in [([], 16, 1), ([(0, 8191), (8192, 12287)], 1002, 2)]:
            accelerator = board.load()
            for index, ends in enumerate(ranges):
                table = struct.pack("<2Q", *(rtl.MEMORY + end for end in ends))
                board.write(0, rtl.GUARD + 0x40 + 16 * index, table)
            board.write(0, rtl.GUARD + 8, struct.pack("<2I", 2, 2 ** len(ranges) - 1))
            accelerator.dispatch(1, [size], [0, 4096, 8192])
            eventually("the guard", lambda: board.read(0, rtl.GUARD + 4))
            assert (board.read(0, rtl.GUARD + 4), board.read(0, 0x308)) == (cause, 0xFFFF_FFFF)
        board.ask(2, 0, 0, len(rogue.region), rogue.region)
        assert board.read(0, rtl.GUARD + 4) == 0 and board.memory[: 1 << 16] == before
