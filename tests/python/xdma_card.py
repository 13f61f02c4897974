"""Builds the card of tests/xdma-card, and images for it.

Run as a program, this stands in for Vivado, and leaves bitstreams that the card can load.
"""

import json
import os
import re
import struct
import subprocess
import sys
from pathlib import Path

import rtl
from servers import ROOT

SOURCES = ROOT / "tests/xdma-card"
MEMORY_BITS = 26
# More words than HWICAP's FIFO holds.
PADDING = 1100


def verilate(command: Path, folder: Path, *options: str) -> None:
    """Runs Verilator on the card, with the shell that `almacl build` writes into `folder`."""
    emit = "build --shell xdma-u200 --emit . pocl.copy.i8"
    subprocess.run([command, *emit.split()], cwd=folder, check=True, stdout=subprocess.DEVNULL)
    platforms = ROOT / "tests/rtl/platforms"
    line = "verilator --cc -O3 --x-initial unique --no-timing --top-module card --Mdir ../model"
    line += f" -GMemoryBits={MEMORY_BITS} -f files.txt"
    sources = [f"-I{platforms}", str(SOURCES / "card.sv")]
    subprocess.run([*line.split(), *sources, *options], cwd=folder / "almaif_shell", check=True)


def compiler_flags() -> list[str]:
    defines = ["-DDATA_WIDTH=512", f"-DMEMORY_BITS={MEMORY_BITS}"]
    return ["-std=c++20", f"-I{ROOT}/almaif-rtl/simulator", *defines]


def build(command: Path, folder: Path) -> Path:
    """Returns the card's executable."""
    flags = ["-CFLAGS", " ".join(compiler_flags()), "-LDFLAGS", "-ldl"]
    make = ["--build", "-j", "2", "-MAKEFLAGS", "-s OPT_FAST=-O1 OPT_GLOBAL=-O1"]
    verilate(command, folder, "--exe", str(SOURCES / "main.cpp"), *flags, *make)
    return folder / "model/Vcard"


def publish_images(command: Path, folder: Path) -> str:
    """Publishes the streaming kernels in `folder`/db, through the shell's own flow. Leaves the
    images' logic in `folder` too, for the card. Returns the board's line."""
    vivado = folder / "vivado"
    vivado.write_text(f'#!/bin/sh\nexec {sys.executable} {__file__} "$@"\n')
    vivado.chmod(0o755)
    (folder / "calls").touch()
    variables = os.environ | {"ALMACL_CACHE": str(rtl.CACHE), "CALLS": str(folder / "calls")}
    variables["PATH"] = f"{folder}:{variables['PATH']}"

    def almacl(line: str) -> str:
        words = [str(command), *line.split()]
        return subprocess.check_output(words, cwd=folder, env=variables, text=True)

    for database in ["db", "simulated"]:
        almacl(f"db init {database} --key {database}.key")
    build = f"build --family {rtl.QUICK_FAMILIES} --shell"
    almacl(f"{build} rtl --db simulated --key simulated.key")
    for entry in json.loads(almacl("db list simulated --json")):
        blob = f"simulated/blobs/{entry['bitstream']['relocatable']['sha256']}.zst"
        _, _, region = rtl.parts_of(subprocess.check_output(["zstd", "-dc", blob], cwd=folder))
        (folder / f"{entry['about']['properties']['image-id']}.so").write_bytes(region)
    said = almacl(f"{build} xdma-u200 --db db --key db.key --work work")
    [line] = re.findall(r"xdma,shell=\S+", said)
    return re.sub("memory=[^,]+", f"memory={1 << MEMORY_BITS - 20}MiB", line)


def bitstream(region: int, image_id: str) -> bytes:
    """A .bit file whose words are as hwicap.h describes them."""
    words = struct.pack(">3I", 0xFFFF_FFFF, 0xAA99_5566, region) + bytes.fromhex(image_id)
    words += struct.pack(f">{PADDING + 1}I", PADDING, *range(PADDING, 0, -1))
    header = bytes.fromhex("00090ff00ff00ff00ff0000001")
    for key, text in [(b"a", b"top;UserID=0;PARTIAL=TRUE\0"), (b"b", b"xcu200-fsgd2104-2-e\0")]:
        header += key + struct.pack(">H", len(text)) + text
    return header + b"e" + struct.pack(">I", len(words)) + words


if __name__ == "__main__":
    stand_in = Path(__file__).with_name("vendor_tools.py")
    subprocess.run([sys.executable, stand_in, "vivado", *sys.argv[1:]], check=True)
    for product in Path().glob("image-?.bit"):
        product.write_bytes(bitstream(int(product.stem[-1]), Path("image-id.txt").read_text()))
