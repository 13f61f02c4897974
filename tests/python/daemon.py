"""Starts the daemon, and speaks its protocol from the documented format alone."""

import contextlib
import json
import mmap
import os
import socket
import struct
import subprocess
from collections.abc import Iterator
from pathlib import Path

from servers import eventually

MAGIC, RING, CONTROL = b"almacld\n", 1 << 20, 4096
WRITE, READ, COPY, FILL, LAUNCH, PREFETCH, FREE, PING = range(8)
DEFINE_KERNEL, LAUNCH_COMPILED, FREE_PROGRAM, PART, ASSEMBLED, OUTPUT_TAKEN = range(9, 15)


@contextlib.contextmanager
def running(
    command: Path, folder: Path, *options: str, **variables: str
) -> Iterator[tuple[list[str], subprocess.Popen[str]]]:
    """Listens on `almacl.sock` in the folder, and logs to `daemon.log`. Gives its addresses."""
    line = [str(command), "daemon", "--socket", str(folder / "almacl.sock"), *options]
    with (
        open(folder / "daemon.log", "w") as log,
        subprocess.Popen(
            line,
            cwd=folder,
            env=os.environ | variables,
            stdout=subprocess.PIPE,
            stderr=log,
            text=True,
        ) as process,
    ):
        try:
            addresses: list[str] = []
            while not addresses or not addresses[-1].endswith(".sock"):
                addresses.append(process.stdout.readline().strip() if process.stdout else "")
                assert addresses[-1], (folder / "daemon.log").read_text()
            yield addresses, process
        finally:
            process.terminate()


def greeting(message: object, version: int = 2) -> bytes:
    text = json.dumps(message).encode()
    return MAGIC + struct.pack("<2I", version, len(text)) + text


def connect(folder: Path, first_words: bytes) -> socket.socket:
    stream = socket.socket(socket.AF_UNIX)
    stream.settimeout(60)
    stream.connect(str(folder / "almacl.sock"))
    stream.sendall(first_words)
    return stream


def read_exactly(stream: socket.socket, size: int) -> bytes:
    found = b""
    while len(found) < size:
        found += (more := stream.recv(size - len(found)))
        assert more, "the daemon has hung up"
    return found


def answer_of(stream: socket.socket) -> str:
    return read_exactly(stream, struct.unpack("<12xI", read_exactly(stream, 16))[0]).decode()


def varints(*numbers: int) -> bytes:
    encoded = bytearray()
    for number in numbers:
        while number > 127:
            encoded.append(number & 127 | 128)
            number >>= 7
        encoded.append(number)
    return bytes(encoded)


class Session:
    def __init__(self, folder: Path) -> None:
        self.stream = connect(folder, greeting({"purpose": {"attach": {"board": 0}}}))
        self.kernels = [
            it["name"] for it in json.loads(answer_of(self.stream))["Ok"]["kernels"]["Ok"]
        ]
        [self.file] = socket.recv_fds(self.stream, 1, 1)[1]
        self.memory, self.written, self.serial = mmap.mmap(self.file, 0), 0, 0

    def close(self) -> None:
        self.stream.close()
        os.close(self.file)

    def ask(self, *action: int, rings: bool = True) -> None:
        """An action is its variant's number and then its fields."""
        self.serial += 1
        body = varints(self.serial, 0, 0, 1, 0, *action)
        self.put(struct.pack("<3I", len(body), 0, 0) + body, rings)

    def put(self, frame: bytes, rings: bool = True) -> None:
        for byte in frame:
            self.memory[CONTROL + self.written % RING] = byte
            self.written += 1
        if rings:
            self.publish(self.written)

    def publish(self, count: int) -> None:
        eventually("a sleeping daemon", lambda: self.memory[256])
        struct.pack_into("<I", self.memory, 0, count)
        self.memory[256] = 0
        with contextlib.suppress(BrokenPipeError):
            self.stream.send(b"\0")

    def await_end(self) -> None:
        with contextlib.suppress(ConnectionResetError):
            while self.stream.recv(4096):
                pass
