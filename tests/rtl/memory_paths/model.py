"""The reference models of the kernels in image.toml. The command's argument names one."""

import json
import sys
from typing import Any

Launch = dict[str, Any]


def crop(launch: Launch) -> Launch:
    width, height, pitch = launch["width"], launch["height"], launch["out_pitch"]
    out = launch.get("out", [0] * width * height)
    for row in range(height):
        start = row * launch["source_pitch"] + launch["skipped"]
        values = launch["source"][start : start + width]
        out[row * pitch : row * pitch + width] = [~value for value in values]
    return {"out": out}


def gather(launch: Launch) -> Launch:
    return {"out": [launch["table"][index % 4096] for index in launch["indices"]]}


def bins(launch: Launch) -> Launch:
    return {"bins": [launch["pixels"].count(value) for value in range(256)]}


def rates(launch: Launch) -> Launch:
    colours, items = launch["colours"], range(launch["width"])
    return {
        "repeated": [colours[3 * item + part % 3] for item in items for part in range(5)],
        "sums": [launch["sums"][item] + colours[3 * item] for item in items],
        "count": [launch["count"][0] + len(items)],
    }


MODELS = {"crop": crop, "gather": gather, "bins": bins, "rates": rates}
json.dump(MODELS[sys.argv[1]](json.load(sys.stdin)), sys.stdout)
