"""Existing cores that a manifest wraps, and the sources that they need."""

import json
import shutil

import pytest

import rtl
from servers import ROOT

BUILD = "build --shell rtl --width 64 --manifest cores"


@pytest.fixture
def change(run, tmp_path):
    """Copies the cores. Returns a function that makes one change to their manifest as it was."""
    run.variables["ALMACL_CACHE"] = str(rtl.CACHE)
    shutil.copytree(ROOT / "tests/rtl/cores", tmp_path / "cores")
    manifest = tmp_path / "cores/image.toml"
    sound = manifest.read_text()

    def replace(old, new):
        assert old in sound
        manifest.write_text(sound.replace(old, new))

    return replace


def test_each_kind_of_core_passes_its_check(change, almacl):
    almacl("db init db --key db.key")
    assert "1 new" in almacl(f"{BUILD} --db db --key db.key")
    [image] = json.loads(almacl("db list db --json"))
    limits = {kernel["name"]: kernel["limits"] for kernel in image["kernels"]}
    assert limits["test.lookup"] == {"max_buffer_bytes": 2**32 - 1}


def test_yosys_reads_what_is_emitted(change, run, almacl):
    almacl(f"{BUILD} --emit out")
    script = "read_verilog -defer -sv $(xargs < files.txt); hierarchy -check -top almaif_region"
    run("sh", "-c", f'cd out/cores && yosys -q -p "{script}"')


def test_a_mistake_in_a_cores_manifest_is_named(change, almacl):
    derived = "".join(f'{{ name = "d{index}", value = 1 }}, ' for index in range(20))
    for old, new, words in [
        ("derived = [", f"derived = [{derived}", "take more than 96 bytes"),
        ("ports = { bypass = 0 }", "", "nothing is connected to `bypass`"),
        ("bypass = 0", "bypass = 0, pass = 1", '`ports` names "pass"'),
        ("bypass = 0", 'bypass = 0, s_axis = "out"', "a buffer that the kernel reads"),
        ("bypass = 0", 'bypass = "text"', "too narrow for the address of `text`"),
        ("BYTES = 4", "BYTES = 3", "24 bits are not a power of two of the elements of `text`"),
        ("BYTES = 4", "BYTES = 16", "wider than the bus, which has 64 bits"),
        ('clock = "takt"', "", "nothing is connected to `takt`"),
        (', ap_return = "count"', "", "none of the core's ports has the buffer `count`"),
        ('read = "items * blocks"', 'read = "items + blocks"', "give it a name in `derived`"),
        ("Shift = 2", "Shifted = 2", "cannot translate the entity row_mean"),
        ('["lookup/include"]', '["absent"]', 'the include folder "absent" does not exist'),
        ('"8\'h5A"', '"1\\n2"', "the define KEY must be one line"),
        ('module = "lookup"', 'module = "lookup"\nburst-reads = ["text"]', "a core has no"),
    ]:
        change(old, new)
        assert words in almacl(f"{BUILD} --emit out", fails=True)
