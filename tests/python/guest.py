"""A Linux guest under QEMU, without a network, that has the card of tests/xdma-card."""

import contextlib
import json
import os
import re
import shutil
import socket
import subprocess
from collections import Counter
from collections.abc import Iterator
from pathlib import Path

from xdma_card import SOURCES

MEMORY_MIB = 1024
# It only ends a hang. The guest's processor is emulated, and so very slow.
TIMEOUT_SECONDS = 900


def make_initramfs(root: Path, programs: list[Path], files: dict[str, Path]) -> Path:
    """Packs busybox, `programs` in /opt with their libraries, and `files` under their keys."""
    files = files | {"init": SOURCES / "init.sh", "bin/busybox": Path("/bin/busybox")}
    files |= {f"opt/{program.name}": program for program in programs}
    listing = subprocess.run(["ldd", "/bin/busybox", *programs], capture_output=True, text=True)
    for library in re.findall(r"\s/(\S+) \(0x", listing.stdout):
        files[library] = Path("/", library)
    for name, source in files.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        if source.is_dir():
            shutil.copytree(source, root / name)
        else:
            shutil.copy(source, root / name)
    subprocess.run(["strip", *(root / "opt" / program.name for program in programs)], check=True)
    archive = root.with_suffix(".cpio")
    with archive.open("wb") as output:
        pack = "chmod -R a+rX . && find . | busybox cpio -o -H newc -R 0:0"
        subprocess.run(pack, shell=True, cwd=root, stdout=output, check=True)
    return archive


class Guest:
    def __init__(self, port: socket.socket, card: subprocess.Popen[str], log: Path) -> None:
        port.settimeout(TIMEOUT_SECONDS)
        self.port, self.lines, self.card, self.log = port, port.makefile("r"), card, log

    def run(self, command: str, status: int = 0) -> str:
        """Runs one line in the guest's shell, as root. Returns its output and its errors."""
        self.port.sendall(f"{command}\n".encode())
        return self.await_status(status)

    def await_status(self, status: int) -> str:
        output = ""
        for line in self.lines:
            assert self.card.poll() is None, "the card has stopped"
            if line.startswith("exit status "):
                assert line == f"exit status {status}\n", output
                return output.removesuffix("\n")
            output += line
        raise AssertionError(f"the guest has ended:\n{output}\n{self.log.read_text()}")

    def tell_card(self, command: str = "report") -> Counter[str]:
        """Returns what the card has counted since the last call. main.cpp lists the commands."""
        assert self.card.stdin and self.card.stdout
        print(command, file=self.card.stdin, flush=True)
        return Counter(json.loads(self.card.stdout.readline()))


@contextlib.contextmanager
def boot(kernel: Path, initramfs: Path, card: Path, folder: Path) -> Iterator[Guest]:
    """`folder` has the regions' libraries, and gets the kernel's log."""
    with contextlib.ExitStack() as stack:

        def start(*command: str | Path, files: list[int]) -> subprocess.Popen[str]:
            pipe = subprocess.PIPE
            process = subprocess.Popen(command, stdin=pipe, stdout=pipe, text=True, pass_fds=files)
            stack.enter_context(process)
            stack.callback(process.kill)
            return process

        memory = os.memfd_create("guest")
        stack.callback(os.close, memory)
        os.ftruncate(memory, MEMORY_MIB << 20)
        ours, theirs = zip(*(socket.socketpair() for _ in range(3)), strict=True)
        proxy, qtest, port = (end.fileno() for end in theirs)
        files = [ours[0].fileno(), ours[1].fileno(), memory]
        card_process = start(card, *map(str, files), folder, files=files)

        # With a second processor, two accesses at once could deadlock QEMU's proxy device.
        options = f"""
            -nodefaults -nic none -display none -no-reboot -accel tcg -smp 1
            -object memory-backend-file,id=ram,size={MEMORY_MIB}M,mem-path=/dev/fd/{memory},share=on
            -cpu qemu64,+aes,+rdrand -machine pc,memory-backend=ram -m {MEMORY_MIB}M
            -device x-pci-proxy-dev,id=card,addr=3,fd={proxy}
            -chardev socket,id=qtest,fd={qtest} -qtest chardev:qtest -qtest-log none
            -chardev socket,id=port,fd={port}
        """
        log = folder / "kernel.log"
        start(
            "qemu-system-x86_64",
            *options.split(),
            *["-serial", f"file:{log}", "-serial", "chardev:port"],
            *["-kernel", str(kernel), "-initrd", str(initramfs)],
            *["-append", "console=ttyS0 quiet panic=-1 oops=panic cryptomgr.notests"],
            files=[memory, proxy, qtest, port],
        )
        for end in [*ours[:2], *theirs]:
            end.close()
        guest = Guest(stack.enter_context(ours[2]), card_process, log)
        guest.await_status(0)
        yield guest
