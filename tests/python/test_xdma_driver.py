"""The xdma back end on AMD's real Linux driver, in a guest whose card has our shell's RTL on it.

XDMA_MODULE names the driver's built module. tests/long/xdma-driver.sh provides the rest.
"""

import hashlib
import os
import re
import subprocess
from collections.abc import Iterator
from pathlib import Path

import pytest

import guest as guests
import xdma_card
from conftest import BUILD
from guest import Guest
from servers import ROOT, TARGET, eventually
from test_rtl_tools import tool

COMMAND = BUILD / "almacl"
CARD = "/sys/bus/pci/devices/0000:00:03.0"


def test_the_card_compiles_without_warnings(tmp_path: Path) -> None:
    xdma_card.verilate(COMMAND, tmp_path)
    include = tool(".", "verilator", "--getenv", "VERILATOR_ROOT").strip() + "/include"
    headers = [f"-isystem{path}" for path in [include, f"{include}/vltstd", "model"]]
    flags = ["-Wall", "-Wextra", "-Werror", "-fsyntax-only", *xdma_card.compiler_flags()]
    assert tool(tmp_path, "c++", *flags, *headers, xdma_card.SOURCES / "main.cpp") == ""


@pytest.fixture(scope="module")
def booted(tmp_path_factory: pytest.TempPathFactory) -> Iterator[Guest]:
    folder = tmp_path_factory.mktemp("xdma")
    card, board = xdma_card.build(COMMAND, folder), xdma_card.publish_images(COMMAND, folder)
    flags = ["-O1", "-Wall", "-Wextra", "-Werror", f"-I{ROOT}/tests/c", "-o", "add_rounds"]
    tool(folder, "cc", *flags, xdma_card.SOURCES / "add_rounds.c", "-lOpenCL")
    # The CPU must not hide a fault of the card, except in the test that asks for it.
    for name, options in [("config.toml", ",fallback=never"), ("fallback.toml", "")]:
        (folder / name).write_text(f'boards = ["{board}{options}"]\n[[database]]\nurl = "/db"\n')
    (folder / "almacl.icd").write_text("/opt/libalmacl.so\n")
    udev = [TARGET / "tools/udev/bin/udevadm", Path("/usr/bin/install")]
    programs = [COMMAND, BUILD / "libalmacl.so", folder / "add_rounds", *udev]
    files = {
        "xdma.ko": Path(os.environ["XDMA_MODULE"]),
        "db": folder / "db",
        "etc/almacl/config.toml": folder / "config.toml",
        "fallback.toml": folder / "fallback.toml",
        "etc/OpenCL/vendors/almacl.icd": folder / "almacl.icd",
        "etc/udev/rules.d/70-almacl.rules": ROOT / "icd/70-almacl.rules",
    }
    initramfs = guests.make_initramfs(folder / "root", programs, files)
    with guests.boot(Path(os.environ["XDMA_KERNEL"]), initramfs, card, folder) as guest:
        yield guest


@pytest.fixture
def guest(booted: Guest) -> Iterator[Guest]:
    """The guest, with the driver loaded afresh. Its kernel must not complain during the test."""
    load_driver(booted)
    yield booted
    assert not re.search("BUG|WARNING|Call Trace", log := booted.run("dmesg -c")), log


def load_driver(guest: Guest, parameters: str = "") -> None:
    guest.run(f"rmmod xdma; insmod /xdma.ko {parameters} && udevadm settle")
    guest.tell_card()


def as_member(guest: Guest, command: str) -> str:
    """Runs a command as a user whose only right is to be in the group almacl."""
    return guest.run(f"su member -c 'cd; PATH=/opt:$PATH; {command}'")


@pytest.mark.long
def test_the_udev_rules_let_in_only_the_group(guest: Guest) -> None:
    assert "xdma,pci=0000:00:03.0," in guest.run("ALMACL_CONFIG=/dev/null almacl doctor || true")
    assert "xdma-u200 at 0000:00:03.0" in as_member(guest, "almacl boards")
    assert "join the group almacl" in guest.run("su stranger -c '/opt/almacl boards' || true")
    assert guest.run("stat -c '%G %a' /run/almacl") == "almacl 2775\n"


@pytest.mark.long
def test_the_self_test_passes(guest: Guest) -> None:
    print(report := as_member(guest, "almacl selftest"))
    assert re.search(r"Of these checks \d\d passed, 0 failed and 0 did not apply", report)
    counts = guest.tell_card()
    for channel in range(4):
        assert counts[f"descriptors of h2c {channel}"] and counts[f"descriptors of c2h {channel}"]
    for region in range(2):
        assert counts[f"loads of region {region}"] > 1 and counts[f"interrupts of region {region}"]


@pytest.mark.long
def test_the_demo_gives_the_virtual_boards_picture(guest: Guest, tmp_path: Path) -> None:
    variables = os.environ | {"ALMACL_BOARDS": "virtual", "ALMACL_DB": ""}
    subprocess.run([COMMAND, "demo"], cwd=tmp_path, env=variables, check=True, capture_output=True)
    print(as_member(guest, "almacl demo"))
    expected = hashlib.sha256((tmp_path / "edges.png").read_bytes()).hexdigest()
    assert guest.run("sha256sum /tmp/edges.png").split()[0] == expected
    counts = guest.tell_card()
    assert counts["loads of region 0"] + counts["loads of region 1"] == 4


@pytest.mark.long
@pytest.mark.parametrize("parameter", ["interrupt_mode=3", "interrupt_mode=1", "poll_mode=1"])
def test_each_of_the_drivers_modes_works(guest: Guest, parameter: str) -> None:
    """They are MSI-X, MSI, and polling for the DMA engines."""
    load_driver(guest, parameter)
    assert as_member(guest, "echo | add_rounds") == "right\n"
    counts = guest.tell_card()
    assert counts["interrupts of region 0"] > 0 and counts["descriptors of h2c 2"] > 0
    assert (counts["interrupts of engine 0"] > 0) == (parameter != "poll_mode=1")
    # With MSI, a request that has dropped before the handler looks would wake nobody.
    assert (counts["requests found of region 0"] > 0) == (parameter == "interrupt_mode=1")
    assert "unable to pin down" in guest.run("dmesg"), "no transfer was from read-only memory"


@pytest.mark.long
@pytest.mark.parametrize(("fault", "logged"), [("stall", "timed out"), ("bus-error", "SLAVE_ERR")])
def test_a_failed_transfer_is_tried_again(guest: Guest, fault: str, logged: str) -> None:
    load_driver(guest, "c2h_timeout=3")
    guest.tell_card(fault)
    assert as_member(guest, "echo | add_rounds") == "right\n"
    assert logged in guest.run("dmesg")


@pytest.mark.long
def test_a_program_lets_go_of_a_dead_card_and_finds_it_again_after_a_rescan(guest: Guest) -> None:
    """The driver crashes the kernel if its card is removed while a node is open or mapped."""
    guest.run("mkfifo /run/in /run/out")
    start = "ALMACL_CONFIG=/fallback.toml add_rounds <>/run/in 1<>/run/out 2>/run/log & echo $!"
    process = f"/proc/{guest.run(start).strip()}"

    def add() -> str:
        return guest.run("echo >/run/in; head -n 1 /run/out").strip()

    def has_nodes() -> bool:
        return "/dev/xdma" in guest.run(f"ls -l {process}/fd; cat {process}/maps")

    assert add() == "right" and has_nodes()
    guest.tell_card("vanish")
    assert add() == "right" and "runs on the CPU" in guest.run("cat /run/log")
    eventually("the closing of the nodes", lambda: not has_nodes())
    guest.run(f"echo 1 >{CARD}/remove")
    guest.tell_card("return")
    guest.run("echo 1 >/sys/bus/pci/rescan")

    def adds_on_the_card() -> bool:
        assert add() == "right"
        return guest.tell_card()["interrupts of region 0"] > 0

    eventually("a launch on the card", adds_on_the_card)
    guest.run("echo end >/run/in")
    eventually("the program's end", lambda: not guest.run(f"cat {process}/maps 2>&- || true"))
