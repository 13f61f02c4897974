"""Places and routes images on an LFE5U-85F-8, and prints a table of their clocks and areas.

The results and nextpnr's logs are kept in BUILD_FOLDER/routes. An image whose sources have not
changed is not routed again, so an interrupted run can be resumed.
"""

import argparse
import os
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import routing


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("build_folder", type=Path, help="the folder that holds `almacl`")
    parser.add_argument(
        "images",
        nargs="*",
        default=routing.IMAGES,
        help=f"any of {', '.join(routing.IMAGES)}; or a folder from `--emit`, for a 64-bit bus",
    )
    parser.add_argument("--seeds", type=int, default=3, help="the most seeds to try for an image")
    parser.add_argument("--jobs", type=int, default=os.cpu_count(), help="images to route at once")
    options = parser.parse_intermixed_args()
    build = options.build_folder.resolve()
    for image in options.images:
        if image not in routing.IMAGES and not Path(image, "files.txt").exists():
            parser.error(f"{image} is neither the name of an image nor an emitted folder")

    def route(image: str) -> routing.Route:
        if image in routing.IMAGES:
            return routing.route_image(build / "almacl", image, options.seeds)
        sources = Path(image).resolve()
        folder = build / "routes" / f"emitted-{sources.name}"
        folder.mkdir(parents=True, exist_ok=True)
        return routing.route(sources, folder, options.seeds)

    print("| Image | MHz | Seed | LUT4s | Flip-flops | Multipliers | Block RAMs |")
    print("|---|---|---|---|---|---|---|")
    missed = []
    with ThreadPoolExecutor(options.jobs) as pool:
        for image, it in zip(options.images, pool.map(route, options.images), strict=True):
            counts = [it.seed, it.luts, it.flip_flops, it.multipliers, it.block_rams]
            cells = " | ".join(f"{count:,}" for count in counts)
            print(f"| `{image}` | {it.megahertz:.1f} | {cells} |", flush=True)
            if it.megahertz < routing.TARGET_MHZ:
                missed.append(image)
    if missed:
        sys.exit(f"These miss {routing.TARGET_MHZ} MHz: {', '.join(missed)}")


if __name__ == "__main__":
    main()
