"""The reference models of the kernels in image.toml. The command's argument names one."""

import json
import sys
from typing import Any

Launch = dict[str, Any]


def lookup(launch: Launch) -> Launch:
    table = [0x11, 0x22, 0x44, 0x88]
    return {"out": [~table[byte % 4] ^ 0x5A for byte in launch["text"]]}


def row_mean(launch: Launch) -> Launch:
    starts = [row * launch["pitch"] for row in range(launch["height"])]
    rows = [launch["values"][start : start + launch["width"]] for start in starts]
    return {"means": [(sum(row) >> 2) + len(row) for row in rows]}


def scale(launch: Launch) -> Launch:
    return {"out": [value * launch["factor"] for value in launch["in"]]}


def above(launch: Launch) -> Launch:
    marks = [int(value > launch["threshold"]) for value in launch["values"]]
    return {"marks": marks, "count": [sum(marks)]}


MODELS = {"lookup": lookup, "row_mean": row_mean, "scale": scale, "above": above}
json.dump(MODELS[sys.argv[1]](json.load(sys.stdin)), sys.stdout)
