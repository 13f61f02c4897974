"""That every image of the registry fits the smallest vendor's part, by Yosys's count."""

import os
import shutil
import subprocess
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from conftest import BUILD
from routing import FAMILIES, OPENCL_FAMILIES
from synthesis import count_area, synthesize, table_row

# What docs/boards.md allows an accelerator on this shell.
PYNQ_Z1 = {"luts": 35_000, "dsps": 220, "block-rams": 140}


@pytest.mark.long
def test_every_image_fits_the_pynq_z1(tmp_path: Path) -> None:
    emit = [BUILD / "almacl", "build", "--shell", "pynq-z1", "--emit", tmp_path]
    subprocess.run(emit, check=True)
    # The syntheses take half an hour of one core, so those whose sources have not changed are kept.
    shutil.copytree(tmp_path, BUILD / "fit", dirs_exist_ok=True)
    images = [BUILD / "fit" / image.name for image in sorted(tmp_path.iterdir())]
    assert len(images) == len(FAMILIES) + len(OPENCL_FAMILIES)

    too_large = {}
    print("\n| Image | LUTs | DSPs | Block RAMs |\n|---|---|---|---|")
    with ThreadPoolExecutor(len(os.sched_getaffinity(0))) as pool:
        for image, cells in zip(images, pool.map(synthesize, images), strict=True):
            area = count_area(cells)
            print(table_row(image.name, area.values()), flush=True)
            if any(area[resource] > most for resource, most in PYNQ_Z1.items()):
                too_large[image.name] = area
    assert too_large == {}
