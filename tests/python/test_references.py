"""Kernels that a manifest describes, with a reference in OpenCL C or an image from another flow."""

import contextlib
import json
import shutil
import sys
from collections.abc import Callable
from pathlib import Path

import pytest

import daemon
import rtl
from conftest import BUILD
from servers import ROOT
from signing import change_shell_index
from test_rtl_board import traced

Run = Callable[..., str]
VIRTUAL = "build --shell virtual --db db --key secret"
RIGHT = "right, and INVALID_GLOBAL_WORK_SIZE\n"
BRIGHTEN = """kernel void glow(global const uchar *pixels, global uchar *out, uchar amount) {
    out[get_global_id(0)] = add_sat(pixels[get_global_id(0)], amount);
}
"""


@pytest.fixture
def described(almacl: Run, tmp_path: Path) -> Path:
    almacl("db init db --key secret")
    return Path(shutil.copytree(ROOT / "tests/references", tmp_path / "described"))


@pytest.fixture
def host(run: Run, almacl: Run, described: Path, tmp_path: Path) -> Callable[[str], set[str]]:
    """Runs host.py on a board, with no clang. Returns where its launches ran."""
    almacl(f"{VIRTUAL} --manifest described")
    almacl(f"{VIRTUAL} --family threshold")

    def run_on(board: str) -> set[str]:
        variables = {"ALMACL_DB": "db", "ALMACL_TRACE": "trace.json", "ALMACL_LLVM": "/nowhere"}
        assert run(sys.executable, "described/host.py", ALMACL_BOARDS=board, **variables) == RIGHT
        return {launch["ran_on"] for launch in traced(tmp_path, "kernel")}

    return run_on


def test_a_reference_is_the_virtual_boards_image_and_the_cpu_fallback(
    host: Callable[[str], set[str]],
) -> None:
    for options in ["", ",slice-items=999", ",regions=2,protect=verify"]:
        assert "cpu" not in host(f"virtual,fallback=never{options}")
    # An accelerator with no bus master cannot take a compiled kernel's arguments.
    assert host("virtual,addressing=relative") == {"cpu"}
    # The board vanishes in the middle of the product, whose other slices the CPU then adds.
    vanishing = "fault=vanish,fault-after=3000,vanish-ms=60000"
    assert "cpu" in host(f"virtual,protect=checkpoint,kernel-rate=1000000,{vanishing}")


def test_described_kernels_run_through_the_daemon(
    host: object, run: Run, stack: contextlib.ExitStack, tmp_path: Path
) -> None:
    variables = {"ALMACL_BOARDS": "virtual,fallback=never", "ALMACL_DB": "db"}
    variables["ALMACL_CACHE"] = str(tmp_path / "cache")
    stack.enter_context(daemon.running(BUILD / "almacl", tmp_path, **variables))
    board = f"daemon,socket={tmp_path}/almacl.sock"
    assert run(sys.executable, "described/host.py", ALMACL_BOARDS=board) == RIGHT


def test_an_image_of_other_code_is_not_used(
    host: Callable[[str], set[str]], tmp_path: Path
) -> None:
    with change_shell_index(tmp_path / "db", tmp_path / "secret", "virtual") as index:
        for kernel in (kernel for image in index["images"] for kernel in image["kernels"]):
            kernel["compiled_as"] = "compiled.0"
    assert host("virtual") == {"cpu"}


@pytest.mark.parametrize(
    ("file", "old", "new", "words"),
    [
        ("kernels.cl", "long sum = 0;", "long sum = 0", "kernels.cl:11"),
        ("kernels.cl", "test_total", "total", "or one named test_total"),
        ("kernels.cl", "double alpha", "long alpha", "uint K, uint pitch, double alpha)"),
        ("kernels.cl", ", uint length) {", ") { uint length = 1;", "ushort hop, uint length)"),
        ("kernels.cl", "atomic_add(", "*(global uchar *)bytes = 0; atomic_add(", "may only read"),
        ("kernels.cl", "atomic_add(", 'printf("hello"); atomic_add(', "calls printf"),
        ("kernels.cl", "k < length", "k <= length", "out of bounds"),
        ("kernels.cl", "[2 * i]", "[2 * (get_global_size(0) - 1 - i)]", "give `split = 1`"),
        ("image.toml", "read-write = 1", "write = 1", "must write all of a `write` buffer"),
        ("image.toml", '"kernels.cl"', '"python3 model.py"', "give a .cl file"),
        ("image.toml", '"kernels.cl"', '"absent.cl"', "cannot read"),
        ("image.toml", '"kernels.cl"', '["python3"]', "only if its `reference` is a file"),
        ("image.toml", "pitch = 8", "pitch = 4", "example 1: the kernel needs `pitch >= width`"),
    ],
)
def test_a_reference_that_breaks_its_description_is_refused(
    almacl: Run, described: Path, file: str, old: str, new: str, words: str
) -> None:
    text = (described / file).read_text()
    assert old in text
    (described / file).write_text(text.replace(old, new))
    assert words in almacl(f"{VIRTUAL} --manifest described", fails=True)


def test_a_reference_checks_a_datapath_whose_image_can_be_published_by_hand(
    run: Run, almacl: Run, tmp_path: Path
) -> None:
    almacl("new glow")
    manifest, reference = tmp_path / "glow/image.toml", tmp_path / "glow/glow.cl"
    manifest.write_text(manifest.read_text().replace('["python3", "model.py"]', '"glow.cl"'))
    almacl("db init built --key secret")
    build = "build --shell rtl --manifest glow --db built --key secret"
    reference.write_text(BRIGHTEN.replace("add_sat", "hadd"))
    assert "failed its check" in almacl(build, fails=True, ALMACL_CACHE=str(rtl.CACHE))
    reference.write_text(BRIGHTEN)
    almacl(build, ALMACL_CACHE=str(rtl.CACHE))

    [entry] = json.loads(almacl("db list built --json"))
    publish = "db publish db glow.img --key secret --version 1.0.0 --shell rtl --relocatable"
    publish += f" --shell-build {entry['shell_build']}"
    blob = entry["bitstream"]["relocatable"]["sha256"]
    run("zstd", "-d", f"built/blobs/{blob}.zst", "-o", "glow.img")
    almacl("db init db --key secret")
    assert "needs --manifest" in almacl(f"{publish} --kernel user.glow", fails=True)
    almacl(f"{publish} --manifest glow --limit max-amount=100")
    for board in ["rtl,fallback=never", "rtl,fault=read-error"]:
        assert "passed" in run(sys.executable, "glow/test.py", ALMACL_BOARDS=board, ALMACL_DB="db")
