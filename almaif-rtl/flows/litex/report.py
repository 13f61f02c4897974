"""Reads nextpnr's report of a routed design."""

from typing import Any

ETHERNET_MHZ = 125
# The names of resources in a database, and in the report.
RESOURCES = {
    "luts": "TRELLIS_COMB",
    "flip-flops": "TRELLIS_FF",
    "brams": "DP16KD",
    "dsps": "MULT18X18D",
}


def measure(report: dict[str, Any], clock_mhz: int) -> dict[str, Any]:
    """The design's area, and how fast its clocks could run. It fails if either clock is missed."""
    return {
        "area": {name: report["utilization"][cell]["used"] for name, cell in RESOURCES.items()},
        "properties": {
            "fmax-mhz": reached_mhz(report["fmax"], clock_mhz),
            "ethernet-fmax-mhz": reached_mhz(report["fmax"], ETHERNET_MHZ),
        },
    }


def reached_mhz(clocks: dict[str, dict[str, float]], wanted_mhz: int) -> str:
    reached = [it["achieved"] for it in clocks.values() if round(it["constraint"]) == wanted_mhz]
    if not reached:
        raise SystemExit(f"nextpnr has timed no clock of {wanted_mhz} MHz.")
    if min(reached) < wanted_mhz:
        raise SystemExit(
            f"The design misses its clock of {wanted_mhz} MHz: it reaches {min(reached):.2f} MHz. "
            "nextpnr.log shows the longest path."
        )
    return f"{min(reached):.1f}"
