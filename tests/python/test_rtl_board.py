"""The rtl board under OpenCL. `test_kernels.py` runs every kernel on it."""

import json
import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

import rtl
from servers import ROOT, eventually

PRELUDE = """
import numpy as np, os, pyopencl as cl
device = cl.get_platforms()[0].get_devices()[0]
context = cl.Context([device])
queue = cl.CommandQueue(context, properties=cl.command_queue_properties.PROFILING_ENABLE)
program = cl.create_program_with_built_in_kernels(context, [device], "pocl.add.i32").build()

def start(count=4096):
    items = np.arange(count, dtype=np.int32)
    buffer = cl.Buffer(context, cl.mem_flags.COPY_HOST_PTR, hostbuf=items)
    return buffer, program.pocl_add_i32(queue, (count,), None, buffer, buffer, buffer)

def finish(buffer, event):
    try:
        event.wait()
    except cl.Error:
        return print("failed")
    sums = np.empty(buffer.size // 4, np.int32)
    cl.enqueue_copy(queue, sums, buffer)
    print("right" if (sums == 2 * np.arange(sums.size)).all() else "wrong")
"""


@pytest.fixture
def host(run, database):
    """Runs Python after the prelude. Returns what it printed, the driver's log included."""

    def run_host(boards, code, **variables):
        settings = {
            "ALMACL_BOARDS": boards,
            "ALMACL_DB": str(database),
            "ALMACL_TRACE": "trace.json",
        }
        return run(
            "sh",
            "-c",
            'exec "$@" 2>&1',
            "sh",
            sys.executable,
            "-uc",
            PRELUDE + code,
            **settings | variables,
        )

    return run_host


def traced(tmp_path, category):
    events = json.loads((tmp_path / "trace.json").read_text())["traceEvents"]
    return [event["args"] for event in events if event.get("cat") == category]


def simulators_with(marker):
    """The processes that were given this `seed`, which only one test uses."""
    found = []
    for file in Path("/proc").glob("[0-9]*/cmdline"):
        try:
            found += [int(file.parent.name)] * (f"\0seed\0{marker}\0".encode() in file.read_bytes())
        except OSError:
            continue
    return found


def test_the_demo_gives_the_virtual_boards_picture(almacl, tmp_path):
    Image.fromarray(np.random.default_rng(3).integers(256, size=(75, 101), dtype=np.uint8)).save(
        tmp_path / "in.png"
    )
    almacl("demo in.png --out virtual.png")
    settings = {
        "ALMACL_BOARDS": "rtl",
        "ALMACL_CACHE": str(rtl.CACHE),
        "ALMACL_TRACE": "trace.json",
    }
    assert "simulated RTL board" in almacl("demo in.png", **settings)
    assert (tmp_path / "edges.png").read_bytes() == (tmp_path / "virtual.png").read_bytes()
    assert [kernel["ran_on"] for kernel in traced(tmp_path, "kernel")] == ["board"] * 4
    assert len(traced(tmp_path, "fetch")) == len(traced(tmp_path, "load")) == 4


def test_profiling_gives_cycles_at_the_devices_clock(host, tmp_path):
    code = "_, it = start(80000); it.wait(); "
    code += "print(it.profile.end - it.profile.start, device.max_clock_frequency)"
    nanoseconds, megahertz = map(int, host("rtl", code).split())
    [kernel] = traced(tmp_path, "kernel")
    assert nanoseconds * megahertz == 1000 * kernel["cycles"]
    assert 10_000 < kernel["cycles"] < 10_500
    host("rtl,latency=1000", code)
    assert traced(tmp_path, "kernel")[0]["cycles"] > kernel["cycles"] + 1800
    # DDR4-2400 moves 76.8 bytes a cycle at most, and each item takes 12.
    host("rtl,dram=ddr4-2400", code)
    assert traced(tmp_path, "kernel")[0]["cycles"] > 80000 * 12 / 76.8


@pytest.mark.parametrize(
    ("boards", "packets"), [("rtl", 41), ("virtual,slots=2", 41), ("virtual,dialect=afocl", 1)]
)
def test_a_launch_is_sliced_where_the_image_takes_slices(host, tmp_path, boards, packets):
    assert (
        host(f"{boards},slice-items=100", "a, b = start(), start(); finish(*a); finish(*b)").split()
        == ["right"] * 2
    )
    assert [kernel["packets"] for kernel in traced(tmp_path, "kernel")] == [packets] * 2


@pytest.mark.parametrize("options", ["fault=read-error", "fault=write-error,slice-items=100"])
def test_a_bus_error_fails_one_launch(host, options):
    said = host(f"rtl,{options}", "finish(*start()); finish(*start())")
    assert "the accelerator reported a failure" in said and said.split()[-2:] == ["failed", "right"]


def test_waves_show_the_datapath(host, tmp_path):
    host("rtl,regions=2,waves=waves", "finish(*start(16))")
    waves = (tmp_path / "waves/load1-region0.vcd").read_text()
    assert "$timescale 1ns" in waves and "$scope module datapath" in waves
    assert "".join(f"{2 * item:032b}" for item in reversed(range(16))) in waves


def test_the_simulator_is_no_child_and_ends_with_the_program(host):
    marker = 1_000_000 + os.getpid()
    code = "finish(*start())\ntry: os.wait()\nexcept ChildProcessError: print('no child')"
    assert host(f"rtl,seed={marker}", code) == "right\nno child\n"
    eventually("the simulator's end", lambda: not simulators_with(marker))


def test_a_program_may_have_closed_its_standard_input(host):
    assert host("rtl", "os.close(0); finish(*start())") == "right\n"


def test_a_killed_simulator_fails_its_launch_and_the_board_comes_back(host):
    marker = 2_000_000 + os.getpid()
    code = f"""
import sys; sys.path.insert(0, {str(ROOT / "tests/python")!r})
from test_rtl_board import simulators_with
finish(*start())
interrupted = start(1 << 25)
while interrupted[1].command_execution_status > cl.command_execution_status.RUNNING: pass
[simulator] = simulators_with({marker})
os.kill(simulator, 9)
finish(*interrupted)
finish(*start())
"""
    said = host(f"rtl,seed={marker},protect=none", code).splitlines()
    assert [line for line in said if not line.startswith("almacl:")] == ["right", "failed", "right"]


def test_the_demo_gives_the_right_picture_though_its_board_is_killed(run, almacl, tmp_path):
    noise = np.random.default_rng(4).integers(256, size=(600, 800), dtype=np.uint8)
    Image.fromarray(noise).save(tmp_path / "in.png")
    almacl("demo in.png --out virtual.png")
    marker = 3_000_000 + os.getpid()
    variables = os.environ | run.variables | {"ALMACL_CACHE": str(rtl.CACHE), "ALMACL_LOG": "info"}
    variables["ALMACL_BOARDS"] = f"rtl,protect=checkpoint,seed={marker}"
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    with subprocess.Popen(
        ["almacl", "demo", "in.png"], cwd=tmp_path, env=variables, **pipes
    ) as demo:
        assert any("the load of pocl.phase" in line for line in demo.stderr)
        [simulator] = simulators_with(marker)
        os.kill(simulator, 9)
        timeline, log = demo.communicate()
    assert demo.returncode == 0 and "loss" in timeline, log
    assert (tmp_path / "edges.png").read_bytes() == (tmp_path / "virtual.png").read_bytes()


def test_only_the_right_image_is_run(host, run, almacl, database, tmp_path):
    entries = json.loads(almacl(f"db list {database} --shell rtl --json"))
    [entry] = [
        each for each in entries if each["name"] == "add" and each["shell_build"].endswith("512x1")
    ]
    blob = entry["bitstream"]["relocatable"]
    run("zstd", "-d", database / f"blobs/{blob['sha256']}.zst", "-o", "add.img")
    (tmp_path / "cut.img").write_bytes((tmp_path / "add.img").read_bytes()[:-1])
    almacl("db init db --key secret")
    publish = "db publish db --key secret --kernel pocl.add.i32"
    publish += " --relocatable --shell-build any"
    for options, words in [
        ("cut.img --shell rtl", "not a whole rtl image"),
        ("add.img --shell virtual", "loads only a virtual board's descriptor"),
    ]:
        assert words in almacl(f"{publish} {options} --version 1.0.0", fails=True)
    for version, (boards, options, words) in enumerate(
        [
            (
                "rtl",
                f"add.img --shell rtl --image-id {entry['about']['properties']['image-id']}",
                "right",
            ),
            ("rtl", f"add.img --shell rtl --image-id {'0' * 32}", "expected the image id 0000"),
            ("rtl,width=64", "add.img --shell rtl", "64x1 but found"),
        ]
    ):
        almacl(f"{publish} {options} --version 1.0.{version}")
        said = host(boards, "finish(*start())", ALMACL_DB="db")
        assert words in said and said.endswith("right\n" if version == 0 else "failed\n")
