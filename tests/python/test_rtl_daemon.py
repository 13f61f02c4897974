"""Users of a daemon's rtl board: their builds, published images, and what they leave behind."""

import contextlib
import json
import os
import shutil
import signal
import subprocess
import sys

import pytest

import daemon
import rtl
from conftest import BUILD
from servers import ROOT, eventually
from test_rtl_compiled import PRELUDE, SOURCE

TOKEN = "0123456789abcdef"
SETUP = """
import numpy as np, pyopencl as cl
context = cl.Context(cl.get_platforms()[0].get_devices())
queue = cl.CommandQueue(context)

def buffer(words):
    return cl.Buffer(context, cl.mem_flags.COPY_HOST_PTR, hostbuf=np.array(words, np.uint32))

def show(result):
    words = np.empty(result.size // 4, np.uint32)
    cl.enqueue_copy(queue, words, result)
    print(*sorted(set(words.tolist())))

def built_in(name):
    name = name.replace(".", "_")
    program = cl.create_program_with_built_in_kernels(context, context.devices, name)
    return program.build().all_kernels()[0]
"""
# It reports what it finds in each kind of memory, and then leaves its own input there.
SNOOP = """
kernel void NAME(global uint *found, global const uint *NAME_in, local uint *given) {
  local uint own[64];
  uint i = get_global_id(0), place = get_local_id(0), mine[4];
  found[i] = own[place ^ 1] | given[place ^ 1] | mine[NAME_in[i] & 3] | NAME_in[i];
  barrier(CLK_LOCAL_MEM_FENCE);
  own[place] = given[place] = mine[0] = mine[1] = mine[2] = mine[3] = NAME_in[i];
  barrier(CLK_LOCAL_MEM_FENCE);
  if (i == 0) printf("NAME has %u\\n", own[1] & given[1] & mine[NAME_in[1] & 3]);
}
"""
HOARDER = """
version = 1
name = "hoarder"
sources = ["hoarder_datapath.sv"]

[[kernel]]
name = "test.hoarder"
module = "hoarder_datapath"
lanes = 1

[kernel.new]
id = 0x7000000200000001
summary = "copies a sequence"
shape = "sequence"
arguments = [
    { name = "values", type = "i32", read = "each" },
    { name = "out", type = "i32", write = "each" },
]
reference = [
    "python3", "-c", "import json; print(json.dumps({'out': json.load(open(0))['values']}))",
]
"""


@pytest.fixture
def share(run, tls, tmp_path):
    """Gives a context manager that runs a daemon. That gives the daemon's process."""
    (tmp_path / "tokens").write_text(f"ada {TOKEN}ada\nbob {TOKEN}bob\n")
    run.variables |= {"ALMACL_CACHE": str(rtl.CACHE), "XDG_CACHE_HOME": str(tmp_path / "cache")}
    options = (
        f"--listen 127.0.0.1:0 --tls-cert {tls}/tls.pem --tls-key {tls}/tls.key --tokens tokens"
    )

    @contextlib.contextmanager
    def start(board, **variables):
        variables = run.variables | {"ALMACL_BOARDS": board} | variables
        with daemon.running(BUILD / "almacl", tmp_path, *options.split(), **variables) as started:
            run.variables["ALMACL_BOARDS"] = f"daemon,url={started[0][0]},ca={tls}/tls.pem"
            yield started[1]

    return start


@pytest.fixture
def as_user(run):
    def run_as(user, code):
        return run(sys.executable, "-uc", SETUP + code, ALMACL_DAEMON_TOKEN=TOKEN + user)

    return run_as


def state_of(almacl):
    return json.loads(almacl("top --json --socket almacl.sock"))["boards"][0]["state"]


def test_one_build_serves_two_users_who_find_nothing_of_each_other(
    share, as_user, almacl, tmp_path
):
    def snoop(user, word):
        code = f"""
kernel = cl.Program(context, {SNOOP.replace("NAME", user)!r}).build().all_kernels()[0]
found, given = buffer([1] * 1027), buffer([{word}] * 1027)
kernel(queue, (1024,), (64,), found, given, cl.LocalMemory(256))
show(found)
"""
        return as_user(user, code)

    with share("rtl,regions=1,synthesis=wait,fallback=never"):
        assert snoop("ada", 0xABCDEF) == "ada has 11259375\n1 11259375\n"
        builds = (tmp_path / "daemon.log").read_text().count("building an image")
        assert snoop("bob", 0) == "bob has 0\n0 1\n"
        state = state_of(almacl)
    assert (tmp_path / "daemon.log").read_text().count("building an image") == builds
    assert state["loads"] == 1 and not any(state["incidents"].values())


def test_an_image_that_may_keep_data_is_loaded_afresh_for_each_user(
    share, as_user, almacl, tmp_path
):
    shutil.copy(ROOT / "tests/rtl/hoarder_datapath.sv", tmp_path)
    (tmp_path / "image.toml").write_text(HOARDER)
    almacl("db init db --key secret")
    almacl("build --shell rtl --manifest image.toml --db db --key secret")
    almacl("build --shell rtl --db db --key secret pocl.add.i32")
    secret, question = 0x5EC2E742, 0x5EC2E700
    copy = "out = buffer([0]); built_in('test.hoarder')(queue, (1,), None, given, out); show(out)"
    add = "built_in('pocl.add.i32')(queue, (9,), None, given, given, given); show(given)"
    for option, is_leaked, loads in [("", False, 3), (",reload-between-users=false", True, 2)]:
        with share(f"rtl,regions=1,fallback=never{option}", ALMACL_DB="db"):
            assert as_user("ada", f"given = buffer([{secret}]); {copy}") == f"{secret}\n"
            found = as_user("bob", f"given = buffer([{question}]); {copy}")
            assert (found == f"{secret}\n") == is_leaked
            assert as_user("ada", f"given = buffer([21] * 9); {add}") == "42\n"
            assert as_user("bob", f"given = buffer([0] * 9); {add}") == "0\n"
            assert state_of(almacl)["loads"] == loads


def test_a_running_program_follows_publishing_and_yanks_within_its_lock_file(
    share, run, almacl, stack, tmp_path
):
    (tmp_path / "step.cl").write_text(SOURCE)
    almacl("db init db --key secret")
    almacl("build --shell rtl --db db --key secret pocl.add.i32")
    almacl("lock without.lock", ALMACL_BOARDS="rtl", ALMACL_DB="db")
    log = tmp_path / "daemon.log"

    def start(lock):
        code = (
            PRELUDE + "while input():\n try: finish(*start(64))\n except cl.Error: print('failed')"
        )
        variables = os.environ | run.variables | {"ALMACL_LOCK": lock}
        variables["ALMACL_DAEMON_TOKEN"] = TOKEN + "ada"
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
        command = [sys.executable, "-uc", code]
        program = stack.enter_context(
            subprocess.Popen(command, cwd=tmp_path, env=variables, **pipes)
        )

        def launch():
            print("again", file=program.stdin, flush=True)
            return program.stdout.readline().strip()

        return launch

    def reload(words):
        process.send_signal(signal.SIGHUP)
        eventually(words, lambda: words in log.read_text())

    settings = {"ALMACL_DB": "db", "ALMACL_CACHE": str(tmp_path / "empty")}
    process = stack.enter_context(share("rtl,fallback=never", **settings))
    unlocked = start("none")
    assert unlocked() == "failed"
    almacl("build --shell rtl --source step.cl --db db --key secret")
    reload("now has compiled-")
    almacl("lock with.lock", ALMACL_BOARDS="rtl", ALMACL_DB="db")
    pinned, left_out = start("with.lock"), start("without.lock")
    assert [unlocked(), pinned(), left_out()] == ["right", "right", "failed"]

    [image] = [it["image"] for it in state_of(almacl)["regions"] if it["image"]]
    almacl(f"db yank db {image} 1.0.0 --key secret --shell rtl --reason wrong")
    reload("no longer has compiled-")
    assert [unlocked(), pinned(), start("with.lock")()] == ["failed"] * 3
