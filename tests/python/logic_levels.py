"""Finds the longest path between registers in a netlist from Yosys's `synth_xilinx`."""

import re
from collections import defaultdict
from graphlib import TopologicalSorter
from pathlib import Path

# Yosys's commands for writing the netlist that `longest_path` reads.
WRITE_NETLIST = "flatten; opt_clean; write_blif -noalias netlist.blif"


def levels_through(cell: str, port: str) -> int | None:
    """The levels from an input to the cell's outputs, or None if the path ends there.

    A LUT is one level, and so is a whole carry chain. Inverters merge into their neighbours, and
    the multiplexers between the LUTs of a slice need no routing.
    """
    if cell in ("INV", "LUT1", "MUXF7", "MUXF8") or (cell, port) == ("CARRY4", "CI"):
        return 0
    if re.fullmatch(r"LUT\d|CARRY4", cell):
        return 1
    if re.fullmatch(r"RAM\d+(M|X\d+[SD])", cell) and re.match(r"A|DPRA", port):
        return 1
    return None


def longest_path(netlist: Path) -> list[tuple[str, int]]:
    """The nets of the longest path in a BLIF file, each with the levels of logic before it."""
    sources: dict[str, dict[str, int]] = defaultdict(dict)
    for line in netlist.read_text().splitlines():
        if not line.startswith(".subckt"):
            continue
        _, cell, *connections = line.split()
        pins = [connection.split("=", 1) for connection in connections]
        for output, net in pins:
            if not re.match(r"O|CO|DO|[DS]PO", output):
                continue
            for port, source in pins:
                levels = levels_through(cell, port)
                if levels is not None and not re.match(r"O|CO", port):
                    sources[net][source] = levels

    depths: dict[str, int] = {}
    previous: dict[str, str] = {}
    for net in TopologicalSorter(sources).static_order():
        depths[net] = 0
        for source, levels in sources.get(net, {}).items():
            if depths[source] + levels >= depths[net]:
                depths[net], previous[net] = depths[source] + levels, source
    path = [max(depths, key=depths.__getitem__)]
    while path[-1] in previous:
        path.append(previous[path[-1]])
    return [(net, depths[net]) for net in reversed(path)]
