"""That every image of the registry fits the smallest vendor's part, by Yosys's count."""

import os
import subprocess
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from conftest import BUILD
from routing import FAMILIES
from rtl_figures import count_area, synthesize

# What docs/boards.md allows an accelerator on this shell.
PYNQ_Z1 = {"luts": 35_000, "dsps": 220, "block-rams": 140}


@pytest.mark.long
def test_every_image_fits_the_pynq_z1(tmp_path: Path) -> None:
    emit = [BUILD / "almacl", "build", "--shell", "pynq-z1", "--emit", tmp_path]
    subprocess.run(emit, check=True)
    images = sorted(tmp_path.iterdir())
    assert {image.name for image in images} > set(FAMILIES)

    too_large = {}
    with ThreadPoolExecutor(os.cpu_count()) as pool:
        for image, cells in zip(images, pool.map(synthesize, images), strict=True):
            area = count_area(cells)
            print(image.name, area, flush=True)
            if any(area[resource] > most for resource, most in PYNQ_Z1.items()):
                too_large[image.name] = area
    assert too_large == {}
