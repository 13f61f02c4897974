"""Measures checkpoints, recovery, priorities and shares, on a board paced like a PCIe card.

Usage: contention.py BUILD_FOLDER [checkpoint|kernels|recovery|priority|shares]...
"""

import json
import os
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import Any

import daemon
import servers

BUILD = Path(sys.argv[1]).resolve()
CARD = "virtual,kernel-rate=500000000,link-rate=3GiB,zero-copy=false"
SETTINGS = {"OCL_ICD_VENDORS": str(BUILD / "libalmacl.so"), "ALMACL_CONFIG": os.devnull}


def start(boards: str, *work: str, **variables: str) -> subprocess.Popen[str]:
    command = [sys.executable, str(Path(__file__).with_name("paced.py")), *work]
    variables |= SETTINGS | {"ALMACL_BOARDS": boards, "ALMACL_LOG": "off"}
    return subprocess.Popen(command, env=variables, stdout=subprocess.PIPE, text=True)


def answer(process: subprocess.Popen[str]) -> Any:
    return json.loads(process.communicate()[0])


def verdict(is_met: bool) -> str:
    return "met" if is_met else "MISSED"


def cost(title: str, *work: str, rounds: int) -> float:
    """Prints a row, and returns what checkpoints add, as a share."""
    boards = [f"{CARD},protect={protect}" for protect in ["none", "retry", "checkpoint", "verify"]]
    turns = [[answer(start(board, *work)) for board in boards] for _ in range(rounds)]
    bare, *others = (statistics.median(times) for times in zip(*turns, strict=True))
    retry, checkpoint, verify = (time / bare - 1 for time in others)
    print(
        f"{title:38}{bare * 1e3:6.1f} ms  retry {retry:+.1%}  checkpoint {checkpoint:+.1%}"
        f"  verify {verify:+.1%}",
        flush=True,
    )
    return float(checkpoint)


def checkpoint() -> None:
    share = cost("the demo's pipeline", "pipeline", rounds=7)
    print(f"checkpoint costs at most 5%: {verdict(share <= 0.05)}")


def kernels() -> None:
    command = [str(BUILD / "almacl"), "kernels", "--json"]
    listing = subprocess.check_output(command, env=SETTINGS | {"ALMACL_BOARDS": CARD})
    # A kernel with examples has rules that a launch of any size would break.
    for kernel in (it for it in json.loads(listing) if "examples" not in it):
        cost(kernel["name"], "single", json.dumps(kernel), rounds=1)


def gap_after(fault: str, trace: Path) -> float:
    """Microseconds from noticing the fault until a launch next starts."""
    board = f"{CARD},protect=checkpoint,stall-timeout-ms=50,fault={fault},fault-after=4000000"
    answer(start(board, "interrupted", ALMACL_TRACE=str(trace)))
    events = json.loads(trace.read_text())["traceEvents"]
    noticed = min(it["ts"] for it in events if it["cat"] == "incident")
    runs = (it["ts"] for it in events if it["cat"] == "kernel" and it["ts"] >= noticed)
    return float(min(runs) - noticed)


def recovery() -> None:
    with tempfile.TemporaryDirectory() as folder:
        for fault in ["fail", "hang", "vanish"]:
            gaps = [gap_after(fault, Path(folder) / "trace.json") for _ in range(15)]
            middle = statistics.median(gaps)
            print(
                f"{fault:7}running again after {middle:.0f} us, at worst {max(gaps):.0f} us;"
                f" under 1 ms: {verdict(middle < 1000)}"
            )


def show_waits(where: str, waits: list[float]) -> None:
    middle, most = (statistics.quantiles(waits, n=100)[at] * 1e3 for at in (49, 98))
    print(
        f"an urgent launch {where} takes {middle:.2f} ms, and {most:.2f} ms at the 99th"
        f" percentile; at most 2 ms: {verdict(most <= 2)}"
    )


def priority() -> None:
    show_waits("in process", answer(start(CARD, "urgent")))
    with (
        tempfile.TemporaryDirectory() as folder,
        daemon.running(BUILD / "almacl", Path(folder), ALMACL_BOARDS=CARD, **SETTINGS) as served,
    ):
        show_waits("in the daemon", answer(start(f"daemon,socket={served[0][-1]}", "urgent")))


def shares() -> None:
    """Tokens make two users without root."""
    tokens = {user: user * 16 for user in "ab"}
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        servers.certify(folder)
        (folder / "tokens").write_text("".join(f"{user} {it}\n" for user, it in tokens.items()))
        remote = "--listen 127.0.0.1:0 --tls-cert tls.pem --tls-key tls.key --tokens tokens".split()
        with daemon.running(
            BUILD / "almacl", folder, *remote, ALMACL_BOARDS=CARD, **SETTINGS
        ) as it:
            board = f"daemon,url={it[0][0]},ca={folder}/tls.pem"
            # Each is work-items in a launch, queues, and launches ahead in each.
            polite = ["1000000", "1", "3"]
            for title, others in [
                ("one like it", [polite]),
                ("3 processes with 8 deep queues each", [["1000000", "8", "25"]] * 3),
                ("launches 20 times as long", [["20000000", "2", "4"]]),
            ]:
                moment = str(time.time() + 3)
                tenants = [
                    start(board, "tenant", *habits, moment, ALMACL_DAEMON_TOKEN=tokens[user])
                    for user, habits in [("a", polite), *(("b", other) for other in others)]
                ]
                own, *theirs = map(answer, tenants)
                ratio = own / sum(theirs)
                print(
                    f"a user gets {own / 1e6:.0f}M items a second, {ratio:.3f} of what another gets"
                    f" with {title}; within 10%: {verdict(1 / 1.1 <= ratio <= 1.1)}"
                )


if __name__ == "__main__":
    for measure in [checkpoint, kernels, recovery, priority, shares]:
        if measure.__name__ in sys.argv[2:] or not sys.argv[2:]:
            measure()
