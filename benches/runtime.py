"""Runs host.c on almacl's virtual board and on every other installed OpenCL driver.

Usage: runtime.py BUILD_FOLDER [WORK|daemon|companion]...

It prints ratios, and draws those against the first other driver in BUILD_FOLDER/runtime.svg.
"""

import math
import os
import sys
import tempfile
from dataclasses import dataclass
from pathlib import Path

from turns import PEERS, Run, build_host, in_turns, spell

import daemon

BUILD = Path(sys.argv[1]).resolve()
HOST = BUILD / "bench-host"
OURS = BUILD / "libalmacl.so"
FOLDER = tempfile.TemporaryDirectory()
CARD = "virtual,link-rate=12GiB,zero-copy=false"
DAEMON, CARD_DAEMON = (f"daemon,socket={FOLDER.name}/almacl.sock,board={it}" for it in "01")


@dataclass
class Work:
    name: str
    title: str
    target: float | None = None
    # What the target is a share of, if not the peer: another work, and its boards.
    limit: str | None = None
    boards: str = "virtual"
    limit_boards: str = "virtual"
    on_one_core: bool = False
    rounds: int = 7


WORKS = [
    Work("tiny", "tiny launch, then clFinish", 1 / 5),
    Work("batch", "a launch in a batch of 1000", 0.33),
    Work("varied", "the same, with new arguments"),
    Work("first", "first call to first result", 1 / 10),
    Work("add", "add.i32, 8M items", 1.05, "plain-add", rounds=31),
    Work("transfers", "its 96 MiB of transfers", 1, "plain-copy", rounds=15),
    Work("fir", "11-tap FIR, 8M items", 1 / 5),
    Work("convolution", "3x3 convolution, 2048x2048", 1 / 8),
    Work("canny", "Canny, 4K frame", 1 / 5),
    Work("wordcount", "word count, 32 MiB", 1 / 5),
    Work("tiny", "tiny launch, all on one core", on_one_core=True),
    Work("tiny", "tiny launch, through the daemon", 1, boards=DAEMON),
    Work("transfers", "transfers, through the daemon", 1 / 0.9, "transfers", DAEMON, rounds=31),
    Work("transfers", "the same, at PCIe's 12 GiB/s", 1 / 0.9, "transfers", CARD_DAEMON, CARD),
    Work("tiny", "tiny launch, on the companion", 1.1, boards="companion", rounds=31),
    Work("fresh", "a new buffer, on the companion", 1.3, boards="companion", rounds=15),
    Work("fir", "the FIR, on the companion", 1.02, boards="companion", rounds=15),
]


def virtual(*work: str) -> Run:
    return OURS, "virtual", list(work)


def compare(work: Work) -> float:
    """Prints a row, and returns the ratio to the first peer."""
    others = {icd.stem: (icd, "", [work.name]) for icd in PEERS}
    if work.limit:
        lacks = "daemon" if work.limit == work.name else "driver"
        others[f"no {lacks}"] = OURS, work.limit_boards, [work.limit]
    runs = [(OURS, work.boards, [work.name]), *others.values()]
    [ours], *theirs = in_turns(HOST, *runs, on_one_core=work.on_one_core, count=work.rounds)
    ratios = [ours / time for [time] in theirs]
    row = f"{work.title:32}{spell(ours):>10}"
    for name, [time], ratio in zip(others, theirs, ratios, strict=True):
        row += f"  {ratio:.3f} of {name}'s {spell(time)}"
    if work.target:
        is_met = ratios[-1 if work.limit else 0] <= work.target
        row += f"  at most {work.target:.3f}: {'met' if is_met else 'MISSED'}"
    print(row, flush=True)
    return ratios[0]


def bounds() -> None:
    [ring], [lock] = in_turns(HOST, virtual("plain-ring"), virtual("plain-lock"))
    print(f"with no driver: {spell(ring)} for a packet in a ring, {spell(lock)} for a free lock")


def idle() -> None:
    [[switches]] = in_turns(HOST, virtual("idle"))
    print(f"{switches:.0f} wake-ups in an idle second: {'MISSED' if switches else 'met'}")


def growth() -> None:
    for what, counts in [("queued", [100_000, 1_000_000]), ("buffers", [1_000, 10_000])]:
        figures = in_turns(HOST, *(virtual(what, str(count)) for count in counts))
        for count, (size, time) in zip(counts, figures, strict=True):
            print(f"{count:>9,} {what:8}{spell(time):>10} a launch, {size:.0f} bytes each")


def plot(ratios: list[tuple[Work, float]], peer: str) -> str:
    left, decade, row = 215, 200, 24
    height = row * len(ratios) + 50

    def x_of(factor: float) -> float:
        return left + decade * math.log10(max(factor, 1))

    marks = [f'<rect width="660" height="{height}" fill="white"/>']
    for factor in [1, 10, 100]:
        x = x_of(factor)
        marks.append(f'<path d="M{x} 6V{height - 42}" stroke="#ccc"/>')
        marks.append(f'<text x="{x}" y="{height - 27}" text-anchor="middle">{factor}</text>')
    for index, (work, ratio) in enumerate(ratios):
        y, end = row * index + 10, x_of(1 / ratio)
        marks.append(f'<text x="{left - 8}" y="{y + 12}" text-anchor="end">{work.title}</text>')
        marks.append(f'<path d="M{left} {y + 8}H{end:.0f}" stroke="#2f6fb0" stroke-width="15"/>')
        marks.append(f'<text x="{end + 5:.0f}" y="{y + 12}">{1 / ratio:.1f}</text>')
        if work.target and not work.limit:
            x = x_of(1 / work.target)
            marks.append(f'<path d="M{x:.0f} {y - 2}v20" stroke="#e08a00" stroke-width="3"/>')
    legend = f"times as fast as {peer}; an orange line is a target"
    marks.append(f'<text x="{left}" y="{height - 8}">{legend}</text>')
    frame = f'viewBox="0 0 660 {height}" font-family="sans-serif" font-size="13"'
    return "\n".join([f'<svg xmlns="http://www.w3.org/2000/svg" {frame}>', *marks, "</svg>\n"])


def main() -> None:
    if not PEERS:
        sys.exit("there is no other OpenCL driver to compare with; install pocl-opencl-icd")
    build_host("host.c", HOST)
    wanted = sys.argv[2:]
    chosen = [it for it in WORKS if {it.name, it.boards.split(",")[0]} & {*wanted} or not wanted]
    served = {"ALMACL_BOARDS": f"virtual {CARD}", "ALMACL_CONFIG": os.devnull, "ALMACL_DB": ""}
    with FOLDER as folder, daemon.running(BUILD / "almacl", Path(folder), **served):
        measured = [(work, compare(work)) for work in chosen]
    ratios = [(work, ratio) for work, ratio in measured if work.boards == "virtual"]
    for measure in [bounds, idle, growth]:
        if measure.__name__ in wanted or not wanted:
            measure()
    (BUILD / "runtime.svg").write_text(plot(ratios, PEERS[0].stem))


if __name__ == "__main__":
    main()
