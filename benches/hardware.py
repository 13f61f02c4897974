"""Measures the RTL: its targets, or each datapath's area and longest path at 512 bits.

The syntheses are kept in BUILD_FOLDER/areas, so an interrupted run can be resumed.
"""

import argparse
import os
import subprocess
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from logic_levels import WRITE_NETLIST, longest_path
from routing import FAMILIES
from rtl_figures import TARGETS
from synthesis import count_area, synthesize, table_row

SHELL = "almaif_shell"


def print_targets(build: Path) -> None:
    for name, (measure, least, most) in TARGETS.items():
        figure = measure(build / "almacl")
        print(
            f"{name:44}{figure:8.2f}  {'met' if least <= figure <= most else 'MISSED'}", flush=True
        )


def measure_area(image: Path) -> str:
    top = SHELL if image.name == SHELL else "almaif_region"
    area = count_area(synthesize(image, top, afterwards=WRITE_NETLIST))
    path = longest_path(image / "netlist.blif")
    (image / "longest-path.txt").write_text("".join(f"{level} {net}\n" for net, level in path))
    _, levels = path[-1]
    return table_row(image.name, [*area.values(), levels])


def print_areas(build: Path, images: list[str], jobs: int) -> None:
    emit = f"build --shell rtl --width 512 --family {','.join(FAMILIES)} --emit areas"
    subprocess.run(
        [build / "almacl", *emit.split()], cwd=build, check=True, stdout=subprocess.DEVNULL
    )
    print("| Image | LUTs | DSPs | Block RAMs | Levels |")
    print("|---|---|---|---|---|")
    with ThreadPoolExecutor(jobs) as pool:
        for row in pool.map(measure_area, [build / "areas" / image for image in images]):
            print(row, flush=True)


def main() -> None:
    images = [*FAMILIES, SHELL]
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("build_folder", type=Path, help="the folder that holds `almacl`")
    parser.add_argument("step", nargs="?", choices=["targets", "areas"], help="by default, both")
    parser.add_argument("images", nargs="*", default=images, help=f"any of {', '.join(images)}")
    parser.add_argument("--jobs", type=int, default=os.cpu_count(), help="syntheses to run at once")
    options = parser.parse_intermixed_args()
    for image in options.images:
        if image not in images:
            parser.error(f"no image is named {image}")

    build = options.build_folder.resolve()
    if options.step != "areas":
        print_targets(build)
    if options.step != "targets":
        print_areas(build, options.images, options.jobs)


if __name__ == "__main__":
    main()
