"""The reference model of both kernels in image.toml."""

import json
import sys

launch = json.load(sys.stdin)
bins = [0] * 7
for byte in launch.get("text", []):
    bins[byte % 7] += (launch["weights"] + [0] * 8)[byte % 8]
json.dump({"out": launch.get("values", [])[::-1], "bins": bins}, sys.stdout)
