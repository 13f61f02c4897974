"""Programs that are recorded, built and published, and then run where there is no compiler."""

import json
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pyopencl
import pytest

import daemon
import rtl
from conftest import BUILD
from servers import ROOT
from test_rtl_board import traced

# One kernel includes a file, pyopencl generates another, and a third is compiled and linked.
PROGRAM = '''
import os, numpy as np, pyopencl as cl, pyopencl.array
context = cl.create_some_context(interactive=False)
queue = cl.CommandQueue(context)
numbers = cl.array.to_device(queue, np.arange(256, dtype=np.int32))

source = """#include "factor.h"
kernel void scale(global int *numbers) { numbers[get_global_id(0)] *= FACTOR; }
kernel void unused(global int *numbers) { numbers[0] = 0; }"""
program = cl.Program(context, source).build(["-I", os.path.dirname(__file__)])
program.scale(queue, (256,), None, numbers.data)
numbers = numbers + numbers

if "LINKS" in os.environ:
    parts = [
        "int next(int n) { return n + 1; }",
        "int next(int n); kernel void step(global int *n) { n[get_global_id(0)] = next(n[get_global_id(0)]); }",
    ]
    linked = cl.link_program(context, [cl.Program(context, part).compile() for part in parts])
    linked.step(queue, (256,), None, numbers.data)
print(numbers.get().sum())
'''  # noqa: E501
HEADER = "#ifndef __OPENCL_VERSION__\n#include <stdint.h>\n#endif\n#define FACTOR 3 // A secret.\n"
SUM = 6 * sum(range(256))


@pytest.fixture
def machine(run, tmp_path):
    """Makes a home folder with its own caches, pyopencl and copy of the program. The result runs
    `almacl run OPTIONS` on that program, and gives the finished process."""

    def make(name, **fixed):
        home = tmp_path / name
        shutil.copytree(Path(pyopencl.__file__).parent, home / "packages/pyopencl")
        (home / "program.py").write_text(PROGRAM)
        (home / "factor.h").write_text(HEADER)
        fixed |= {
            "HOME": str(home),
            "XDG_CACHE_HOME": str(home / "cache"),
            "ALMACL_CACHE": str(home / "cache/almacl"),
            "PYTHONPATH": str(home / "packages"),
        }

        def start(*options, **variables):
            command = ["almacl", "run", *options, "--", sys.executable, home / "program.py"]
            variables = os.environ | run.variables | fixed | variables
            variables.pop("PYOPENCL_NO_CACHE", None)
            return subprocess.run(
                command, cwd=tmp_path, env=variables, capture_output=True, text=True, check=False
            )

        return start

    return make


def unpacked(database):
    """All the files of a database, unpacked and joined."""
    return subprocess.check_output(["zstd", "-dc", *(database / "blobs").iterdir()])


def test_a_recorded_program_runs_from_a_database_without_tools(machine, almacl, serve, tmp_path):
    publisher = machine("publisher", LINKS="")
    # This leaves binaries in pyopencl's cache, which must not hide the sources from the recording.
    assert publisher("--no-companion").stdout == f"{SUM + 256}\n"
    assert list((tmp_path / "publisher/cache/pyopencl").glob("*/*/binary"))
    assert publisher("--record", "recorded", "--shell", "rtl").stdout == f"{SUM + 256}\n"

    key = almacl("db init db --key secret").strip()
    build = "build --shell rtl --recorded recorded --db db --key secret"
    assert "1 new" in almacl(build, ALMACL_CACHE=str(rtl.CACHE))
    [image] = json.loads(almacl("db list db --json"))
    names = [kernel["signature"].split("(")[0] for kernel in image["kernels"]]
    assert names == ["scale", "axpbyz", "step"]
    for private in [b"A secret", b"*= FACTOR", bytes(tmp_path)]:
        assert private not in unpacked(tmp_path / "db")

    url, _ = serve()
    (tmp_path / "no-tools").mkdir()
    board = {"ALMACL_BOARDS": "rtl,synthesis=off,fallback=never", "ALMACL_TRACE": "trace.json"}
    database = {"ALMACL_DB": url, "ALMACL_DB_KEY": key, "ALMACL_LLVM": "no-tools"}
    user = machine("user", LINKS="", **board, **database)
    (tmp_path / "user/factor.h").write_text(HEADER.replace("A secret", "Another comment"))
    for _ in ["with empty caches", "with pyopencl's binaries"]:
        done = user("--no-companion")
        assert done.stdout == f"{SUM + 256}\n", done.stderr
        assert done.stderr.endswith("simulated RTL board): axpbyz, scale, step\n")
        assert [it["ran_on"] for it in traced(tmp_path, "kernel")] == ["board"] * 3
        assert len(traced(tmp_path, "load")) == 1

    # A daemon's client finds the programs too.
    settings = board | database | {"ALMACL_CACHE": "daemon-cache", "ALMACL_TRACE": ""}
    with daemon.running(BUILD / "almacl", tmp_path, **settings):
        client = machine("client", LINKS="", ALMACL_BOARDS="daemon,socket=almacl.sock", **database)
        done = client("--no-companion")
    assert done.stdout == f"{SUM + 256}\n", done.stderr
    assert done.stderr.endswith("simulated RTL board): axpbyz, scale, step\n")

    # Another source must not get this program.
    (tmp_path / "user/factor.h").write_text(HEADER.replace("3", "4"))
    refusal = user("--no-companion", XDG_CACHE_HOME=str(tmp_path / "elsewhere")).stderr
    assert "COMPILER_NOT_AVAILABLE" in refusal and "no database has this source" in refusal

    # The files to fetch ahead are the image and the programs of four sources.
    cache = {"ALMACL_CACHE": str(tmp_path / "prefetched")}
    assert "Downloaded 5 files" in almacl("cache prefetch", **board, **database, **cache)

    almacl("db catalogue db --out db")
    front = (tmp_path / "db/index.html").read_text()
    assert "3 kernels in OpenCL C" in front and "(int* numbers)" in front
    assert "unusable" not in front and not list((tmp_path / "db").glob("source-*"))
    assert "1.0.1" in almacl(f"{build} --include-source", ALMACL_CACHE=str(rtl.CACHE))
    almacl("db catalogue db --out db")
    links = re.findall(r'href="(source-\w+\.html)"', (tmp_path / "db/shell-rtl.html").read_text())
    sources = "".join((tmp_path / "db" / link).read_text() for link in links)
    assert "*= FACTOR" in sources and "#include &lt;stdint.h&gt;" in sources
    almacl("db gc db --key secret --older-than 0s")
    assert "Sound: 9 files" in almacl("db verify db")


def test_a_source_that_cannot_be_recognised_is_recorded_with_the_reason(machine, tmp_path):
    publisher = machine("publisher")
    for header, why in [
        ("#define FACTOR (sizeof __DATE__ / 4)", "it uses __DATE__"),
        ("#include <sysexits.h>\n#define FACTOR (EX_USAGE - 61)", "no -I option leads to"),
    ]:
        (tmp_path / "publisher/factor.h").write_text(header)
        done = publisher("--record", "recorded")
        assert done.stdout == f"{SUM}\n", done.stderr
        builds = (tmp_path / "recorded/builds").glob("*/build.json")
        assert any(why in build.read_text() for build in builds)


def test_a_folder_that_is_no_recording_is_refused(almacl, machine, tmp_path):
    build = "build --shell rtl --emit out --recorded"
    assert "cannot read absent" in almacl(f"{build} absent", fails=True)
    assert "almacl run --record ." in almacl(f"{build} .", fails=True)
    assert "the shells are rtl" in almacl("run --record r --shell u280 -- true", fails=True)

    assert machine("publisher")("--record", "recorded", "--shell", "pynq-z1").stdout == f"{SUM}\n"
    assert "Wrote 1 image" in almacl(f"{build} recorded unused")
    assert "has no kernel absent" in almacl(f"{build} recorded absent", fails=True)
    description = next((tmp_path / "recorded/builds").glob("*/build.json"))
    description.write_text(description.read_text().replace('"version": 1', '"version": 2'))
    assert "version 2" in almacl(f"{build} recorded", fails=True)


def test_the_summary_says_where_each_kernel_ran_and_what_to_do(machine, tmp_path):
    start = machine("user")
    on_board = "almacl: ran on the board (almacl virtual board): axpbyz, scale\n"
    assert start("--no-companion").stderr == on_board
    assert start("--no-companion", "--no-summary").stderr == ""

    on_cpu = start("--no-companion", ALMACL_BOARDS="rtl,synthesis=off").stderr.splitlines()[-3:]
    assert on_cpu[0] == "almacl: ran on the CPU: axpbyz, scale"
    assert "why: it has no image" in on_cpu[1] and "almacl build --recorded" in on_cpu[2]

    beside = start(OCL_ICD_VENDORS="/etc/OpenCL/vendors").stderr.splitlines()[-3:]
    assert re.fullmatch(r"almacl: ran on the companion \(.+\): axpbyz, scale", beside[0])
    assert "--no-companion" in beside[2]

    # A forked child says nothing, and the program's own end is that of the command.
    ending = """
for _ in range(2): program.scale(queue, (256,), None, numbers.data).wait()
program.unused(queue, (1,), None, None)
try: queue.finish()
except cl.Error: pass
import ctypes
if os.fork() == 0: ctypes.CDLL(None).exit(0)
os.wait()
if "KILLED" in os.environ: os.kill(os.getpid(), 15)
raise SystemExit(7)
"""
    (tmp_path / "user/program.py").write_text(PROGRAM + ending)
    done = start("--no-companion", ALMACL_LOG="off")
    summary = on_board.replace("scale", "scale (3 times)") + "almacl: failed: unused\n"
    assert (done.returncode, done.stderr) == (7, summary)
    assert start("--no-companion", KILLED="").returncode == -15


def test_the_readme_takes_a_plain_program_to_the_simulated_board(run, tmp_path):
    blocks = re.findall(r"```(\w+)\n(.*?)```", (ROOT / "README.md").read_text(), re.S)
    [at] = [index for index, (_, text) in enumerate(blocks) if "saxpy.c" in text]
    (tmp_path / "examples").symlink_to(ROOT / "examples")
    commands = blocks[at][1].replace("make build\n", "").replace("target/release/", "")
    said = run("sh", "-ec", f"exec 2>&1\n{commands}", ALMACL_CACHE=str(rtl.CACHE))
    assert sorted(said.splitlines()) == sorted(blocks[at + 1][1].splitlines())
    assert f"1 3 5 ... {2 * 4095 + 1}\n" in said
