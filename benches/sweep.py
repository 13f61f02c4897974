"""Times each feature through each interface with sweep.c, as a multiple of another driver's time.

Usage: sweep.py BUILD_FOLDER [--bytes SIZE]... [--interface NAME]... [FEATURE]...
"""

import argparse
import statistics
import sys
import tempfile
from pathlib import Path

from remote import serving_tls
from turns import PEERS, Run, build_host, spell, start

SIZES = [1000, 250_000, 12_000_000]


def interfaces(socket: Path, over_tls: str) -> dict[str, tuple[str, str]]:
    """The boards and the kind of kernel of each interface."""
    return {
        "built-in": ("virtual", "built-in"),
        "compiled": ("virtual", "compiled"),
        "none": ("virtual,protect=none", "built-in"),
        "checkpoint": ("virtual,protect=checkpoint", "built-in"),
        "verify": ("virtual,protect=verify", "built-in"),
        "daemon": (f"daemon,socket={socket}", "built-in"),
        "daemon, compiled": (f"daemon,socket={socket}", "compiled"),
        "TLS": (over_tls, "built-in"),
        "companion": ("companion", "compiled"),
    }


def measure(host: Path, run: Run) -> dict[str, float]:
    process = start(host, run)
    output, _ = process.communicate()
    if process.returncode != 0:
        sys.exit(f"{run} has failed")
    return {name: float(time) for name, time in map(str.split, output.splitlines())}


def print_table(host: Path, size: int, runs: dict[str, Run], peer: Run, rounds: int) -> None:
    taken = [[measure(host, run) for run in [peer, *runs.values()]] for _ in range(rounds)]
    peers, *ours = (
        {feature: statistics.median(it[feature] for it in own) for feature in own[0]}
        for own in zip(*taken, strict=True)
    )
    print(f"\n| {size:,} bytes | {peer[0].stem} | {' | '.join(runs)} |")
    print("|---" * (2 + len(runs)) + "|")
    for feature, time in peers.items():
        ratios = [f"{it[feature] / time:.2f}" if feature in it else "" for it in ours]
        print(f"| `{feature}` | {spell(time)} | {' | '.join(ratios)} |", flush=True)
    means = [statistics.geometric_mean(it[name] / peers[name] for name in it) for it in ours]
    print(f"| geometric mean | | {' | '.join(f'{mean:.2f}' for mean in means)} |", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("build_folder", type=Path)
    parser.add_argument("features", nargs="*")
    parser.add_argument("--bytes", type=int, action="append", help="the size of each buffer")
    parser.add_argument("--interface", action="append")
    parser.add_argument("--rounds", type=int, default=3)
    options = parser.parse_intermixed_args()
    build = options.build_folder.resolve()
    host = build / "bench-sweep"
    build_host("sweep.c", host)
    with tempfile.TemporaryDirectory() as folder, serving_tls(build, Path(folder)) as server:
        known = interfaces(Path(folder, "almacl.sock"), server.boards(server.port))
        for size in options.bytes or SIZES:
            runs = {
                name: (build / "libalmacl.so", boards, [str(size), kind, *options.features])
                for name, (boards, kind) in known.items()
                if name in (options.interface or known)
            }
            peer = PEERS[0], "", [str(size), "compiled", *options.features]
            print_table(host, size, runs, peer, options.rounds)


if __name__ == "__main__":
    main()
