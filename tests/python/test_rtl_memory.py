"""The rtl board's memory: the timing of DDR4, and stripes over several channels."""

import struct
from pathlib import Path

import numpy as np
import pytest

import rtl
from conftest import BUILD
from rtl_figures import ADD, MB, rate
from test_rtl_tools import EXTRAS, RTL, tool

COMMAND = BUILD / "almacl"
# DDR4-2400 17-17-17 for 8 Gb x4 devices, in ticks of its 1200 MHz clock. A line's data takes four.
CL, CWL, BURST = 17, 12, 4
RCD, RP, RAS, RTP, WR = 17, 17, 39, 9, 18
CCD_L, WTR_S, WTR_L, RFC, REFI = 6, 3, 9, 420, 9360
READ, WRITE = CL + BURST, CWL + BURST
# The least distances from a read command to a write command, and the reverse.
READ_TO_WRITE, WRITE_TO_READ = CL + BURST + 2 - CWL, WRITE + WTR_S
# What a refresh adds to a stream of reads: it closes the rows, and the stream must open them again.
REFRESH = RTP + RP + RFC + RCD - BURST


def test_ddr4_takes_the_times_that_its_speed_bin_implies(tmp_path: Path) -> None:
    flags = ["-std=c++20", "-Wall", "-Wextra", "-Werror", f"-I{RTL}/simulator"]
    tool(tmp_path, "c++", *flags, EXTRAS / "ddr4_test.cpp")
    lines = (line.split(": ") for line in tool(tmp_path, "./a.out").splitlines())
    assert {name: int(ticks) for name, ticks in lines} == {
        "read": RCD + READ,
        "write": RCD + WRITE,
        "read of an open row": 100 + READ,
        "read of another row": 100 + RP + RCD + READ,
        "reads in two groups": RCD + BURST + READ,
        "reads in one group": RCD + CCD_L + READ,
        "reads in one row": RCD + CCD_L + READ,
        "reads in two rows of a bank": RAS + RP + RCD + READ,
        "a late read, then another row": 100 + RTP + RP + RCD + READ,
        "a write, then another row": RCD + WRITE + WR + RP + RCD + READ,
        "a read, then a write": RCD + READ_TO_WRITE + WRITE,
        "a write, then a read in its group": RCD + WRITE + WTR_L + READ,
        "a write, then a read in another group": RCD + WRITE_TO_READ + READ,
        "read during a refresh": REFI + RP + RFC + RCD + READ,
        "read after three refreshes": 30000 + RCD + READ,
        "2000 reads in order": RCD + 1999 * BURST + READ,
        "4000 reads in order": RCD + 3999 * BURST + REFRESH + READ,
        "100 reads of different rows": 99 * (RAS + RP) + RCD + READ,
        # Four batches of 64 lines, so 3 of the 255 gaps between commands turn the bus round.
        "128 reads and 128 writes": RCD + 252 * BURST + 2 * READ_TO_WRITE + WRITE_TO_READ + WRITE,
        "reads that the buffer holds": 128,
    }


def test_an_addition_on_ddr4_has_the_rate_that_the_data_bus_allows() -> None:
    """Sixteen items take three lines, and a cycle has 4.8 ticks. Refresh alone lowers that to 6.09
    items a cycle. If every burst of 64 lines also turned the bus round and waited for a row, the
    rate would be 4.9."""
    with_refresh = 16 * 4.8 / (3 * BURST) * (1 - REFRESH / REFI)
    least = with_refresh * 64 * BURST / (64 * BURST + WRITE_TO_READ + RTP + RP + RCD)
    assert least < rate(COMMAND, "pocl.add.i32", ADD, [MB // 4], 3, ddr4=1) < with_refresh


@pytest.mark.parametrize(
    ("geometry", "stripe"),
    [("--channels 16", stripe) for stripe in (64, 128, 1024, 4096)]
    + [("--width 64 --channels 4", stripe) for stripe in (8, 32, 256, 4096)],
)
def test_bursts_may_start_and_end_anywhere_in_a_stripe(geometry: str, stripe: int) -> None:
    image, rng = (
        rtl.build(COMMAND, *geometry.split(), "pocl.add.i32"),
        np.random.default_rng(stripe),
    )
    with rtl.Board(image, stripe=stripe, ddr4=1, stall=25, latency=5) as board:
        memory = np.frombuffer(board.memory, np.uint32, 12 << 15).reshape(12, -1)
        memory[:] = rng.integers(1 << 32, size=memory.shape, dtype=np.uint32)
        expected, regions = memory.copy(), [board.load(index) for index in range(4)]
        for most in (20, 300, 9000):
            records = []
            for index, region in enumerate(regions):
                count, starts = int(rng.integers(1, most)), 16 * rng.integers(1024, size=3)
                rows = [(3 * index + part, int(start)) for part, start in enumerate(starts)]
                a, b, out = (expected[row, start : start + count] for row, start in rows)
                out[:] = a + b
                buffers = [4 * ((row << 15) + start) for row, start in rows]
                records.append(region.dispatch(ADD, [count], buffers))
            for region, record in zip(regions, records, strict=True):
                assert region.outcome(record) == rtl.SUCCESS
        assert (memory == expected).all()


def test_a_simulator_that_would_ignore_the_options_is_refused(run, almacl, tmp_path: Path) -> None:
    """Like the simulators of 0.1.0, the stand-in gives an empty reply to an unknown request."""
    (tmp_path / "old.c").write_text(
        "#include <unistd.h>\n"
        "int main(void) {\n"
        "  char request[16], reply[8] = {0};\n"
        "  if (fork() == 0) while (read(0, request, 16) == 16 && write(0, reply, 8) == 8) {}\n"
        "}\n"
    )
    run("cc", "old.c", "-o", "old")
    build = almacl("boards --json", ALMACL_BOARDS="rtl").split('"shell_build": "')[1].split('"')[0]
    parts = [build.encode(), (tmp_path / "old").read_bytes(), b"region"]
    bundle = b"".join(struct.pack("<Q", len(part)) + part for part in parts)
    (tmp_path / "old.img").write_bytes(b"almacl-rtl-image-1\n" + bundle)
    almacl("db init db --key key")
    publish = "db publish db old.img --key key --version 1.0.0 --kernel pocl.add.i32 --relocatable"
    almacl(f"{publish} --shell rtl --shell-build {build}")
    for option in ["dram=ddr4-2400", "stripe=1KiB"]:
        said = run("sh", "-c", "! almacl selftest", ALMACL_BOARDS=f"rtl,{option}", ALMACL_DB="db")
        assert "its simulator is too old for the options dram and stripe" in said


@pytest.mark.parametrize("stripe", ["32", "100", "8KiB", "1kB"])
def test_a_stripe_is_a_power_of_two_from_a_beat_to_a_page(run, stripe: str) -> None:
    said = run("sh", "-c", "almacl boards 2>&1 || true", ALMACL_BOARDS=f"rtl,stripe={stripe}")
    assert "a power of two from 64, which is one beat of the bus, to 4KiB" in said
