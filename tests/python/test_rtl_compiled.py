"""Kernels in OpenCL C on the rtl board, whose images the driver builds or finds in a database."""

import os
import subprocess
import sys

import pytest

import rtl
from servers import ROOT, eventually
from test_rtl_board import traced

SOURCE = """
kernel void step(global uint *numbers, int skip) {
  int i = get_global_id(0) + skip;
  if (skip == 1 && i == 3) printf("item %d has %u\\n", i, numbers[i]);
  while (skip == 2 && ((volatile global uint *)numbers)[0] != 99) {}
  numbers[i] = 3 * numbers[i] + 1;
}
"""
PRELUDE = f"""
import numpy as np, os, pyopencl as cl
context = cl.Context(cl.get_platforms()[0].get_devices())
queue = cl.CommandQueue(context)
step = cl.Program(context, open("step.cl").read()).build().step

def start(count=4096, skip=0, room=0):
    numbers = np.arange(count + room, dtype=np.uint32)
    buffer = cl.Buffer(context, cl.mem_flags.COPY_HOST_PTR, hostbuf=numbers)
    numbers[skip:] = 3 * numbers[skip:] + 1
    return numbers, buffer, step(queue, (count,), (64,), buffer, np.int32(skip))

def finish(expected, buffer, event):
    try:
        event.wait()
    except cl.Error:
        return print("failed")
    found = np.empty_like(expected)
    cl.enqueue_copy(queue, found, buffer)
    print("right" if (found == expected).all() else "wrong")

import sys; sys.path.insert(0, {str(ROOT / "tests/python")!r})
"""


@pytest.fixture
def host(run, tmp_path):
    """Runs Python after the prelude. Returns its output and the driver's log, as two strings."""
    (tmp_path / "step.cl").write_text(SOURCE)
    run.variables |= {"ALMACL_CACHE": str(rtl.CACHE), "ALMACL_TRACE": "trace.json"}
    run.variables["XDG_CACHE_HOME"] = str(tmp_path / "cache")

    def run_host(boards, code, **variables):
        variables = os.environ | run.variables | {"ALMACL_BOARDS": boards} | variables
        command = [sys.executable, "-uc", PRELUDE + code]
        done = subprocess.run(
            command, cwd=tmp_path, env=variables, capture_output=True, text=True, check=False
        )
        assert done.returncode == 0, done.stderr
        return done.stdout, done.stderr

    return run_host


def test_a_launch_waits_for_its_image_and_runs_in_slices(host, tmp_path):
    code = "finish(*start()); finish(*start(skip=1, room=1))"
    assert host("rtl,fallback=never,slice-items=1024", code) == ("right\nitem 3 has 3\nright\n", "")
    kernels = traced(tmp_path, "kernel")
    assert [(it["ran_on"], it["packets"]) for it in kernels] == [("board", 4)] * 2
    assert all(4096 / 16 < it["cycles"] < 100_000 for it in kernels)


def test_a_kernels_own_faults_fail_only_its_launch(host, tmp_path):
    code = "finish(*start(64, skip=1)); finish(*start(64, skip=2, room=2)); finish(*start(64))"
    output, log = host("rtl,kernel-timeout-ms=1000", code)
    assert output.splitlines()[-3:] == ["failed", "failed", "right"]
    assert "offset 256 of argument 0 (`numbers`)" in log and "kernel-timeout-ms" in log
    assert len(traced(tmp_path, "load")) == 1 and not traced(tmp_path, "incident")


def test_a_bad_write_is_only_a_warning_if_the_build_says_so(host):
    # The first run leaves a binary without the option in pyopencl's cache.
    assert host("rtl,fallback=never", "finish(*start(skip=3))")[0] == "failed\n"
    options = {"ALMACL_BUILD_OPTIONS": "-almacl-ignore-bad-writes"}
    output, log = host("rtl,fallback=never", "finish(*start(skip=3))", **options)
    assert output == "right\n" and "offset 16384 of argument 0 (`numbers`)" in log


def test_a_launch_in_place_ends_right_though_its_board_is_killed(host, tmp_path):
    marker = 4_000_000 + os.getpid()
    code = f"""
import time
from test_rtl_board import simulators_with
finish(*start())
interrupted = start(1 << 22)
time.sleep(2)
[simulator] = simulators_with({marker})
os.kill(simulator, 9)
finish(*interrupted)
while "is back" not in open("log").read():
    finish(*start(64))
    time.sleep(0.1)
finish(*start(128))
"""
    code = "os.dup2(os.open('log', os.O_CREAT | os.O_WRONLY), 2)\n" + code
    output, _ = host(f"rtl,protect=checkpoint,seed={marker}", code)
    assert set(output.split()) == {"right"}, (tmp_path / "log").read_text()
    on_board = [it["items"] for it in traced(tmp_path, "kernel") if it["ran_on"] == "board"]
    assert on_board[-1] == 128 and "runs on the CPU" in (tmp_path / "log").read_text()


def test_a_published_image_needs_no_tools(host, almacl, tmp_path):
    almacl("db init db --key secret")
    almacl("build --shell rtl --source step.cl --db db --key secret")
    settings = {"ALMACL_CACHE": str(tmp_path / "empty"), "ALMACL_DB": "db"}
    no_clang = settings | {"ALMACL_LLVM": str(tmp_path)}
    assert host("rtl,synthesis=off,fallback=never", "finish(*start())", **no_clang) == (
        "right\n",
        "",
    )
    output, log = host("rtl,synthesis=off", "finish(*start())", **settings | {"ALMACL_DB": ""})
    assert output == "right\n" and "almacl build --shell rtl --source" in log


def test_a_build_in_the_background_outlives_its_program(host, tmp_path):
    # The tools' own products are shared with the other tests, and the finished images are not.
    builds = tmp_path / "cache/v1/builds"
    builds.mkdir(parents=True)
    host("rtl", "finish(*start())")
    for product in (rtl.CACHE / "v1/builds").iterdir():
        if product.is_file():
            (builds / product.name).symlink_to(product)
    settings = {"ALMACL_CACHE": str(tmp_path / "cache")}
    _, log = host("rtl,synthesis=background", "finish(*start())", **settings)
    assert "step runs on the CPU: its image is being built" in log
    eventually("the build's end", lambda: list(builds.glob("images/*/image.json")))
    assert host("rtl,synthesis=off,fallback=never", "finish(*start())", **settings) == (
        "right\n",
        "",
    )


def test_a_kernel_that_does_not_fit_runs_on_the_cpu_and_says_why(host, tmp_path):
    huge = "uint scratch[100000]; scratch[numbers[i]] = i; numbers[i] = 3 * scratch[i] + 1;"
    (tmp_path / "step.cl").write_text(SOURCE.replace("numbers[i] = 3 * numbers[i] + 1;", huge))
    code = """
print(step.program.get_build_info(context.devices[0], cl.program_build_info.LOG))
finish(*start(64))
"""
    output, log = host("rtl", code, PYOPENCL_NO_CACHE="1")
    assert output.startswith("warning: the kernel step can run only on the CPU: its local, private")
    assert "`scratch`, used at program.cl:6" in output and output.endswith("right\n")
    assert "step runs on the CPU" in log and "bytes on the chip" in log
    assert host("virtual", code) == ("\nright\n", "")


LISTS = """
typedef struct Node { global struct Node *next, *previous; long value; } Node;

kernel void step(global Node *middle, global long *sums, global ulong *counter) {
  long sum = 0;
  global Node *previous = 0;
  for (global Node *node = middle + get_global_id(0) - 4; node; node = node->next) {
    sum += node->value;
    node->previous = previous;
    previous = node;
    atomic_inc((global int *)*counter);
  }
  sums[get_global_id(0)] = sum;
}
"""
FOLLOW_LISTS = """
def shared(shape):
    return cl.csvm_empty(context, shape, np.int64)

def address(array):
    return array.__array_interface__["data"][0]

def store(array, values):
    cl.enqueue_copy(queue, cl.SVM(array), np.array(values, np.int64))

def load(array):
    with cl.SVM(array).map_ro(queue) as mapped:
        return mapped.tolist()

# Eight lists, whose nodes lie in the same row of three allocations.
first, hidden, second, third = (shared((8, 3)) for _ in range(4))
sums, counter, count = shared(8), shared(1), shared(1)
chain = [None, first, second, third, None]
rows = [[0 if part is None else address(part[row]) for row in range(8)] for part in chain]
linked = [[[rows[at + 1][i], rows[at - 1][i], at * i] for i in range(8)] for at in (1, 2, 3)]
for part, nodes in zip(chain[1:], linked):
    store(part, [[following, 0, value] for following, _, value in nodes])
store(hidden, [[0, 0, 100]] * 8)
store(counter, [address(count)])
listed = np.array([address(part) for part in (second, third, count)])
set_exec_info = ctypes.CDLL("libOpenCL.so.1").clSetKernelExecInfo
arguments = ctypes.c_void_p(step.int_ptr), 0x11B6, ctypes.c_size_t(listed.nbytes)
assert set_exec_info(*arguments, listed.ctypes.data_as(ctypes.c_void_p)) == 0

step(queue, (8,), (8,), cl.SVM(first[4:]), cl.SVM(sums), cl.SVM(counter))
assert (load(sums), load(count)) == ([6 * row for row in range(8)], [24])
assert [load(part) for part in chain[1:4]] == linked

store(third[7], [address(hidden), 0, 0])
finish(None, None, step(queue, (8,), (8,), cl.SVM(first[4:]), cl.SVM(sums), cl.SVM(counter)))
assert load(hidden) == [[0, 0, 100]] * 8
print(hex(address(hidden) + 8))
"""


def test_hardware_follows_the_hosts_pointers_only_where_it_may(host, almacl, tmp_path):
    def check(board, **variables):
        output, log = host(board, "import ctypes" + FOLLOW_LISTS, **variables)
        outcome, address = output.split()
        assert outcome == "failed" and f"wrote to the address {address} " in log, log

    (tmp_path / "step.cl").write_text(LISTS)
    check("virtual", ALMACL_RECORD="recording")
    check("rtl,synthesis=off")
    check("rtl,fallback=never")
    almacl("db init db --key secret")
    almacl("build --shell rtl --recorded recording --db db --key secret")
    check("rtl,synthesis=off,fallback=never", ALMACL_DB="db", ALMACL_CACHE=str(tmp_path / "empty"))
