"""`almacl new`, `almacl build`, and kernels that a database describes."""

import json
import os
import re
import shutil
import sys
from pathlib import Path

import pytest

import rtl
from servers import ROOT
from signing import change_shell_index

BUILD = "build --shell rtl --db db --key db.key"


@pytest.fixture(autouse=True)
def tools(run):
    run.variables["ALMACL_CACHE"] = str(rtl.CACHE)
    run.variables["PATH"] = f"{Path(sys.executable).parent}{os.pathsep}{run.variables['PATH']}"


@pytest.fixture
def glow(almacl, tmp_path):
    """Makes the starter kernel and a database. Returns a function that changes one of its files."""
    almacl("new glow")
    almacl("db init db --key db.key")

    def change(name, old, new):
        file = tmp_path / "glow" / name
        assert old in file.read_text()
        file.write_text(file.read_text().replace(old, new))

    return change


def versions(almacl):
    return [
        f"{image['name']} {image['version']}" for image in json.loads(almacl("db list db --json"))
    ]


def test_the_tutorial(run, tmp_path):
    """Writes each block that names a file, runs each shell block, and expects each text block."""
    said, steps = (
        "",
        re.findall(r"```(\w+) ?(\S*)\n(.*?)```", (ROOT / "docs/new-kernel.md").read_text(), re.S),
    )
    for language, file, text in steps:
        if file:
            (tmp_path / file).write_text(text)
        elif language == "sh":
            said = run("sh", "-ec", text, OCL_ICD_VENDORS="/etc/OpenCL/vendors")
        else:
            assert text in said
    assert [language for language, *_ in steps].count("text") == 7


def test_only_what_changed_is_rebuilt_and_gets_a_new_version(glow, run, almacl, tmp_path):
    assert "1 new" in almacl(f"{BUILD} --manifest glow")
    spy = tmp_path / "spy/c++"
    spy.parent.mkdir()
    spy.write_text(
        f'#!/bin/sh\necho "$@" >> {tmp_path}/compiled\nexec {shutil.which("c++")} "$@"\n'
    )
    spy.chmod(0o755)
    run.variables["PATH"] = f"{spy.parent}{os.pathsep}{run.variables['PATH']}"
    # As an editor on Windows leaves it.
    manifest = tmp_path / "glow/image.toml"
    manifest.write_bytes(b"\xef\xbb\xbf" + manifest.read_bytes().replace(b"\n", b"\r\n"))
    assert "0 new, 1 unchanged" in almacl(f"{BUILD} --manifest glow/image.toml")
    assert (tmp_path / "compiled").read_text() == "--version\n"

    glow("glow_datapath.sv", "endmodule", f"endmodule // {os.urandom(8).hex()}")
    assert "never changes" in almacl(f"{BUILD} --manifest glow --version 1.0.0", fails=True)
    assert "user.glow: 0.06" in almacl(f"{BUILD} --manifest glow --waves waves")
    assert (tmp_path / "compiled").read_text().count("-c hot.cpp") == 1
    assert (tmp_path / "waves/user.glow/load1-region0.vcd").stat().st_size > 0
    assert versions(almacl) == ["glow 1.0.0", "glow 1.0.1"]


@pytest.mark.parametrize(
    ("file", "old", "new", "words"),
    [
        (
            "glow_datapath.sv",
            "? 8'd255",
            "? 8'd254",
            r"at the size \d+x1: expected 255 in out\[\d+\] but found 254",
        ),
        ("glow_datapath.sv", "if (step) out_o", "out_o", r"expected \d+ in out"),
        (
            "glow_datapath.sv",
            "(.step_o(step),",
            "(.step_o(step), .in_valid_i(1'b0),",
            "did not finish",
        ),
        ("glow_datapath.sv", "endmodule", "", r"verilator failed:\n%Error"),
        ("model.py", "in pixels]", "in pixels[1:]]", "expected 1 numbers but found 0"),
        ("model.py", "import json", "", "reference model failed"),
    ],
)
def test_what_fails_its_check_is_not_published(glow, almacl, file, old, new, words):
    glow(file, old, new)
    assert re.search(
        words, almacl(f"{BUILD} --manifest glow --manifest {ROOT}/almaif-rtl/ecp5", fails=True)
    )
    assert versions(almacl) == ["ecp5 1.0.0"]


def test_a_mismatch_shows_its_inputs_and_a_command_that_repeats_it(glow, almacl, tmp_path):
    glow("glow_datapath.sv", "if (step) out_o", "out_o")
    said = almacl(f"{BUILD} --manifest glow", fails=True)
    assert "glow: compiling\nglow: checking user.glow\n" in said
    assert "It passes without back-pressure" in said
    pixel, expected = re.findall(r"(?:input +pixels|expected out)\[\d+\.\.\d+\]:.*\[(\d+)\]", said)
    [amount] = re.findall(r"scalars: amount = (\d+)", said)
    assert int(expected) == min(int(pixel) + int(amount), 255)

    [rerun] = re.findall(r"To run only that case:\n  almacl (.*)", said)
    assert re.search(r"case \d+: at the size \d+x1", said)[0] in almacl(rerun, fails=True)
    assert (tmp_path / "waves/user.glow/load1-region0.vcd").stat().st_size > 0
    glow("glow_datapath.sv", " out_o[", " if (step) out_o[")
    assert "passed its case" in almacl(rerun)
    assert "its cases are 1 to 28" in almacl(re.sub(r":\d+", ":29", rerun), fails=True)


def test_a_slow_datapath_is_not_taken_for_a_stuck_one(glow, almacl):
    """It takes 2048 cycles for a pixel. Verilator's warning about it does not stop the build."""
    glow("image.toml", "lanes = 16", "lanes = 1")
    glow(
        "glow_datapath.sv",
        "  almaif_pipeline",
        """  logic [10:0] pause_q;
  logic is_ready;
  always_ff @(posedge clk_i) pause_q <= pause_q + 13'd1;
  assign in_ready_o = is_ready && pause_q == 0;
  almaif_pipeline""",
    )
    ports = ".in_valid_i(in_valid_i && pause_q == 0), .in_ready_o(is_ready),"
    glow("glow_datapath.sv", "(.step_o(step),", f"(.step_o(step), {ports}")
    # The case has 65 pixels, so it takes far longer than the datapath may be quiet.
    glow("image.toml", "[kernel.new]", "max-quiet-cycles = 20000\n[kernel.new]")
    assert "passed its case" in almacl("build --shell rtl --manifest glow --case user.glow:6")


def test_a_quick_check_publishes_without_a_speed(glow, almacl):
    assert "1 new" in almacl(f"{BUILD} --manifest glow --quick")
    [image] = json.loads(almacl("db list db --json"))
    assert "quick check" in json.dumps(image)
    assert "items-per-second" not in json.dumps(image).replace("_", "-")
    glow("model.py", "255", "254")
    assert "expected 254" in almacl(f"{BUILD} --manifest glow --quick", fails=True)


def test_a_mistake_in_a_manifest_is_named(glow, run, almacl, tmp_path):
    sound = (tmp_path / "glow/image.toml").read_text()
    for old, new, words in [
        ("lanes = 16", "lane = 16", "line 9: unknown field `lane`"),
        ("lanes = 16", "lanes =\u00a016", "this line has a no-break space"),
        ("lanes = 16", "lanes = 12", "power of two"),
        ("lanes = 16", "lanes = 16\nbefore = { items = 1 }", "make it a sequence"),
        ("lanes = 16", "lanes = 16\nmax-width = 9", "only a picture"),
        ('"glow_datapath"', '"x; endmodule"', "cannot name a module"),
        ('name = "glow"', 'name = "../up"', "not a valid name for an image"),
        ('name = "glow"', 'name = "glow"\non-chip-memory = "1MiB"', "from 32.0 KiB to 512.0 KiB"),
        ('["glow_datapath.sv"]', '["absent.sv"]', "cannot read"),
        ('["glow_datapath.sv"]', '["glow_datapath.sv", "./glow_datapath.sv"]', "two source files"),
        ('"user.glow"', '"pocl_add_i8"', "that of pocl.add.i8"),
        ('"amount"', '"own"', "names one of the template's signals"),
        ('"amount"', '"out"', "`out` is there twice"),
        ('"u8" }', '"u8", max = 256 }', "too wide for its type"),
        ('read = "each"', 'read = "amount"', "at least 1"),
        ('read = "each"', 'read = "all"', "`all` in `all` is neither"),
        ('read = "each"', 'read = "2 items"', 'expected an operator before "items"'),
        ('read = "each"', 'read = "2 * items"', "needs at least one example"),
        ('read = "each"', "read = { each = 3 }", "make it a sequence"),
        ('read = "each"', "read = { pitch = 3 }", "or { each = ..., pitch = ... }"),
        ('read = "each"', 'read = "each", read-write = "each"', "only one of `read`"),
        ("lanes = 16", 'lanes = 16\nrequires = ["items < lanes"]', "takes conditions"),
        ('read = "each"', "read = 100000", "needs `burst-reads`"),
        ('write = "each"', 'read = "each"', "writes at least one buffer"),
        ("the grey pixels", "two\\nlines", "the description of `pixels` is one line"),
        ('"brighten"', '"x", ' * 32 + '"y"', "at most 32 keywords"),
        ("version = 1", "version = 2", "it has version 2"),
    ]:
        (tmp_path / "glow/image.toml").write_text(sound)
        glow("image.toml", old, new)
        assert words in almacl(f"{BUILD} --manifest glow", fails=True)
    assert "is there already" in almacl("new glow", fails=True)
    assert "db init" not in almacl("new second"), "the database is there already"
    assert "cannot name a kernel" in almacl("new 3d", fails=True)
    command = shutil.which("almacl", path=run.variables["PATH"])
    assert "install the packages verilator" in run(
        command, *BUILD.split(), fails=True, PATH="/nowhere"
    )


@pytest.mark.parametrize("memory", ["", 'on-chip-memory = "128KiB"'])
def test_random_access_tables_and_state_in_either_memory(run, almacl, tmp_path, memory):
    shutil.copytree(ROOT / "tests/rtl", tmp_path / "extras")
    manifest = tmp_path / "extras/image.toml"
    manifest.write_text(f"{memory}\n{manifest.read_text()}")
    almacl("db init db --key db.key")
    almacl(f"{BUILD} --manifest extras")
    almacl("db catalogue db --out db")
    page = (tmp_path / "db/kernel-test.reverse.html").read_text()
    assert "&lt;b&gt;sequence" in page
    snippet = re.findall(r"<pre[^>]*><code>([^<]*)</code>", page)[0].replace("&quot;", '"')
    snippet = snippet.replace("items = 12", "items = 1024")
    snippet += "assert out_data.tolist() == values_data.tolist()[::-1]"
    said = run("python3", "-c", snippet, ALMACL_BOARDS="rtl,slice-items=300", ALMACL_DB="db")
    assert "..." in said, "it must have printed all 1024 items, abridged"


@pytest.mark.parametrize("width", [128, 256])
def test_the_widths_between(almacl, width):
    almacl("db init db --key db.key")
    kernels = "pocl.phase.u8 pocl.sobel3x3.u8 almacl.wordcount.u8"
    assert "3 new" in almacl(f"{BUILD} --width {width} --channels 2 {kernels}")


def test_a_description_from_a_database_is_checked(glow, run, almacl, tmp_path):
    almacl(f"{BUILD} --manifest glow")
    run.variables |= {"ALMACL_BOARDS": "rtl", "ALMACL_DB": "db"}
    assert "user.glow(const uchar* pixels, uchar* out, uchar amount)" in almacl("kernels")
    too_long = (tmp_path / "glow/test.py").read_text().replace("pixels.shape", "(19,)")
    assert "needs 19 bytes of `pixels`" in run(
        "python3", "-c", too_long, fails=True, PYTHONPATH="glow"
    )
    sound = (tmp_path / "db/index.json").read_bytes()
    for change, words in [
        ({"name": "other"}, 'it describes "other"'),
        ({"summary": "\x1b[2J"}, "one line"),
        ({"shape": "round"}, "unknown variant"),
        (
            {
                "arguments": [
                    {
                        "name": "a",
                        "element": "u8",
                        "kind": "buffer",
                        "access": "write",
                        "extent": {"counted_by": 9},
                    }
                ]
            },
            "must be counted by",
        ),
    ]:
        (tmp_path / "db/index.json").write_bytes(sound)
        with change_shell_index(tmp_path / "db", tmp_path / "db.key", "rtl") as index:
            index["images"][0]["kernels"][0]["description"] |= change
        assert words in almacl("cache prefetch user.glow", fails=True)
        assert json.loads(almacl("kernels --json")) == []


def test_of_two_kernels_of_one_name_the_earlier_databases_runs(glow, run, almacl, tmp_path):
    almacl(f"{BUILD} --manifest glow")
    almacl("db init other --key db.key")
    glow("image.toml", '"u8" }', '"u8", max = 50 }')
    almacl("build --shell rtl --db other --key db.key --manifest glow")
    run.variables |= {"ALMACL_BOARDS": "rtl", "ALMACL_CONFIG": "config.toml"}
    for line in ["db add db", "db add other"]:
        almacl(line)
    assert "passed" in run("python3", "glow/test.py")
    [kernel] = json.loads(almacl("kernels --json"))
    assert [image["database"] for image in kernel["images"]] == [str(tmp_path / "db")]
    almacl("db add other --first")
    assert "takes 0 to 50 for `amount`" in run("python3", "glow/test.py", fails=True)
