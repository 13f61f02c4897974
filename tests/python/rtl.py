"""Builds images, and drives their simulator with no driver, from the documented formats alone."""

import itertools
import json
import mmap
import os
import socket
import struct
import subprocess
import tempfile
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Self

from servers import TARGET, eventually

# Builds are kept between runs, under the hashes of their sources.
CACHE = TARGET / "rtl-cache"
# The streaming kernels. The hardware of the others takes too long to build for `make test`.
QUICK_FAMILIES = (
    "copy,add,mul,countred,abs,minmaxloc,sobel,phase,magnitude,suppression,canny,fir,conv2d,"
    "gaussian,wordcount"
)
# These are quick to build only for a narrow bus, which lowers their lanes.
WIDE_FAMILIES = "gemm,conv-layer,dense,maxpool,fft"
MEMORY, WINDOW = 4 << 30, 0x4000_0000
GUARD = 0x1000
RESET, RUN, PAUSE = 1, 2, 4
SUCCESS, FAILURE = 1, 2
DISPATCH, BARRIER, SLICED = 0x0104, 0x0108, 0x4000


@dataclass
class Image:
    simulator: bytes
    region: bytes


def build(command: Path, *arguments: str | Path) -> Image:
    """The first image that `almacl build --shell rtl` makes with these arguments."""
    with tempfile.TemporaryDirectory() as folder:

        def run(*line: str | Path) -> bytes:
            variables = os.environ | {"ALMACL_CACHE": str(CACHE)}
            return subprocess.check_output(line, cwd=folder, env=variables)

        run(command, "db", "init", "db", "--key", "key")
        run(command, "build", "--shell", "rtl", "--db", "db", "--key", "key", *arguments)
        entry = json.loads(run(command, "db", "list", "db", "--json"))[0]
        file = run("zstd", "-dc", f"db/blobs/{entry['bitstream']['relocatable']['sha256']}.zst")
    _, simulator, region = parts_of(file)
    return Image(simulator, region)


def parts_of(file: bytes) -> list[bytes]:
    """An image's shell build, simulator and region."""
    parts, rest = [], file.split(b"\n", 1)[1]
    while rest:
        end = 8 + int.from_bytes(rest[:8], "little")
        parts.append(rest[8:end])
        rest = rest[end:]
    return parts


class Board:
    """Any breach of the AXI protocol fails the next request."""

    def __init__(self, image: Image, **options: int) -> None:
        size = 64 << 20
        usual = {"base": MEMORY, "size": size, "window": WINDOW, "period": 4, "latency": 64}
        settings = usual | {"stall": 0, "seed": 1, "one_bus": 0, "fault": 0, "waves": ""} | options
        program, memory = os.memfd_create("simulator"), os.memfd_create("memory")
        os.write(program, image.simulator)
        os.ftruncate(memory, size)
        self.image, self.memory, self.interrupts = image, mmap.mmap(memory, size), 0
        self.socket, theirs = socket.socketpair()
        self.socket.settimeout(120)
        line = [
            word
            for name, value in settings.items()
            for word in (name.replace("_", "-"), str(value))
        ]
        with theirs:
            subprocess.run(
                [f"/proc/self/fd/{program}", *line],
                stdin=theirs.fileno(),
                stdout=memory,
                pass_fds=[program],
                check=True,
            )
        os.close(program)
        os.close(memory)
        self.replies = self.socket.makefile("rb")

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.replies.close()
        self.socket.close()

    def ask(
        self, operation: int, region: int, offset: int, length: int, data: bytes = b""
    ) -> bytes:
        self.socket.sendall(struct.pack("<4I", operation, region, offset, length) + data)
        while True:
            kind, length = struct.unpack("<2I", self.replies.read(8))
            reply = self.replies.read(length)
            assert kind != 2, reply.decode()
            if kind == 0:
                return reply
            self.interrupts += 1

    def read(self, region: int, offset: int, size: int = 4) -> int:
        return int.from_bytes(self.ask(0, region, offset, size), "little")

    def write(self, region: int, offset: int, data: bytes | int) -> None:
        data = data.to_bytes(4, "little") if isinstance(data, int) else data
        self.ask(1, region, offset, len(data), data)

    def load(self, region: int = 0) -> "Accelerator":
        self.ask(2, region, 0, len(self.image.region), self.image.region)
        return Accelerator(self, region, WINDOW + (region << 20))


class Accelerator:
    def __init__(self, board: Board, region: int, base: int, memory: int = MEMORY) -> None:
        self.board, self.region, self.base, self.memory = board, region, base, memory
        self.restart()

    def restart(self) -> None:
        board, region = self.board, self.region
        if board.read(region, GUARD) == int.from_bytes(b"GRD1", "little"):
            board.write(region, GUARD + 12, 1 << 31)
        board.write(region, 0x200, RESET)
        self.queue, self.data = (board.read(region, at, 8) - self.base for at in (0x328, 0x338))
        self.slots, self.count = board.read(region, 0x320, 8) // 64 - 1, itertools.count()
        board.write(region, self.queue, bytes(64))
        for slot in range(self.slots):
            board.write(region, self.queue + 64 * (slot + 1), 1)
        board.write(region, 0x200, RUN)

    def submit(
        self, header: int, body: bytes, arguments: bytes = b"", has_record: bool = True
    ) -> int:
        """`body` lies between the packet's first word and its record. Returns the record."""
        slot = next(self.count) % self.slots
        record, packet = self.data + 4096 + 128 * slot, self.queue + 64 * (slot + 1)
        eventually("a free slot", lambda: self.board.read(self.region, packet) == 1)
        self.board.write(self.region, record, bytes(32) + arguments)
        if header & 4:
            body = body[:36] + struct.pack("<Q", self.base + record + 32) + body[44:]
        self.board.write(
            self.region, packet + 4, body + struct.pack("<Q", has_record * (self.base + record))
        )
        self.board.write(self.region, packet, header)
        return record

    def dispatch(
        self,
        kernel: int,
        grid: Sequence[int],
        buffers: Sequence[int],
        scalars: Sequence[int] = (),
        cut: tuple[int, int] | None = None,
        has_record: bool = True,
    ) -> int:
        """Buffers are offsets in memory. `cut` is a slice's first item and its number of items."""
        body = struct.pack(
            "<4H3I8xQQ2I", 1, 1, 1, 0, *[*grid, 1, 1][:3], kernel, 0, *(cut or (0, 0))
        )
        arguments = struct.pack(
            f"<{len(buffers)}Q{len(scalars)}I", *(self.memory + at for at in buffers), *scalars
        )
        return self.submit(
            len(grid) << 16 | DISPATCH | (SLICED if cut else 0), body, arguments, has_record
        )

    def barrier(self, *signals: int) -> int:
        return self.submit(
            BARRIER, struct.pack("<4x5QQ", *[*signals, 0, 0, 0, 0][:5], len(signals))
        )

    def outcome(self, record: int) -> int:
        eventually("a completion", lambda: self.board.read(self.region, record))
        return self.board.read(self.region, record)

    def cycles(self, record: int) -> int:
        """From its header being seen to the end of its work."""
        assert self.outcome(record) == SUCCESS
        start, finish = (self.board.read(self.region, record + at, 8) for at in (8, 16))
        return finish - start
