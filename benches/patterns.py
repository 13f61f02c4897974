"""Times ordinary patterns with patterns.c, each against what it should cost little more than.

Usage: patterns.py BUILD_FOLDER [loads|buffers|neighbour|remote|replay]...
       patterns.py BUILD_FOLDER gpu DRIVER

DRIVER is the library or the .icd file of a GPU's own OpenCL driver.
"""

import asyncio
import sys
import tempfile
import threading
from pathlib import Path

from remote import SERVED, serving_tls
from turns import PEERS, Run, build_host, in_turns, spell, start

import daemon

BUILD = Path(sys.argv[1]).resolve()
HOST = BUILD / "bench-patterns"
OURS = BUILD / "libalmacl.so"
ROUND_TRIP = 0.05


def ours(boards: str, work: str) -> Run:
    return OURS, boards, work.split()


def report(title: str, time: float, base: float, target: float) -> None:
    verdict = "met" if time / base <= target else "MISSED"
    figures = f"{spell(time):>10}{spell(base):>10}{time / base:8.3f}"
    print(f"{title:58}{figures}  at most {target}: {verdict}", flush=True)


def compare(title: str, run: Run, base: Run, target: float, count: int = 7) -> None:
    [time], [base_time] = in_turns(HOST, run, base, count=count)
    report(title, time, base_time, target)


def loads() -> None:
    for work in ["blur-canny 100", "square-add 100"]:
        one, two = (ours(f"virtual,load-ms=100,regions={it}", work) for it in "12")
        compare(f"{work} frames: one region, and two", one, two, 2, count=3)


def buffers() -> None:
    for kind in ["", " compiled"]:
        large, small = (ours("virtual,link-rate=3GiB", f"corner {it}{kind}") for it in [256, 1])
        compare(f"32{kind} items on a new buffer: 256 MiB, and 1 MiB", large, small, 3)
    first, peer = ours("virtual", "first"), (PEERS[0], "", ["first"])
    compare(f"first result with three of 32 MiB, and {PEERS[0].stem}'s", first, peer, 0.1, count=15)
    many, few = (ours("virtual", f"sub-buffers {it}") for it in [16_000, 2_000])
    compare("a launch on a sub-buffer: one of 16,000, and of 2,000", many, few, 1.5)


def neighbour() -> None:
    with (
        tempfile.TemporaryDirectory() as folder,
        daemon.running(BUILD / "almacl", Path(folder), **SERVED),
    ):
        boards = f"daemon,socket={folder}/almacl.sock"
        [[alone]] = in_turns(HOST, ours(boards, "tiny"), count=7)
        with start(HOST, ours(boards, "churn 256")) as other:
            try:
                [[beside]] = in_turns(HOST, ours(boards, "tiny"), count=7)
            finally:
                other.terminate()
    report("a tiny launch beside new buffers of 256 MiB, and alone", beside, alone, 3)


async def forward(reader: asyncio.StreamReader, writer: asyncio.StreamWriter, delay: float) -> None:
    loop = asyncio.get_running_loop()
    try:
        while data := await reader.read(1 << 16):
            loop.call_later(delay, writer.write, data)
    except ConnectionError:
        pass
    loop.call_later(delay, writer.close)


def start_slow_link(port: int) -> int:
    """Forwards connections to a local port, and delays the replies. Returns its own port."""

    async def serve(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        replies, requests = await asyncio.open_connection("127.0.0.1", port)
        await asyncio.gather(forward(reader, requests, 0), forward(replies, writer, ROUND_TRIP))

    loop = asyncio.new_event_loop()
    server = loop.run_until_complete(asyncio.start_server(serve, "127.0.0.1", 0))
    threading.Thread(target=loop.run_forever, daemon=True).start()
    return int(server.sockets[0].getsockname()[1])


def remote() -> None:
    with tempfile.TemporaryDirectory() as folder, serving_tls(BUILD, Path(folder)) as server:
        boards = server.boards(start_slow_link(server.port))
        for pattern in ["event", "marker", "buffer", "migration", "replay"]:
            [[time]] = in_turns(HOST, ours(boards, f"chain-{pattern} 200"), count=1)
            title = f"200 launches over TLS, each with a {pattern}; one round trip"
            report(title, time, ROUND_TRIP, 5)


def replay() -> None:
    title = f"a replayed launch, and one of {PEERS[0].stem}'s batch"
    compare(title, ours("virtual", "replay"), (PEERS[0], "", ["batch"]), 0.1)


def gpu(driver: Path) -> None:
    for title, work, target in [
        ("a tiny launch", "tiny", 1.2),
        ("a launch in a batch of 1000", "batch", 1.3),
        ("a new buffer of 64 MiB and a launch", "corner 64", 2),
    ]:
        companion, own = ours(f"companion,icd={driver}", work), (driver, "", work.split())
        compare(f"{title}: as a companion, and alone", companion, own, target, count=5)


def main() -> None:
    build_host("patterns.c", HOST)
    wanted = sys.argv[2:]
    if wanted[:1] == ["gpu"]:
        return gpu(Path(wanted[1]))
    for measure in [loads, buffers, neighbour, remote, replay]:
        if measure.__name__ in wanted or not wanted:
            measure()


if __name__ == "__main__":
    main()
