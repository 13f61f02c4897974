"""Measures the database against its targets.

Usage: database.py BUILD_FOLDER [download|index|server]...
"""

import functools
import json
import os
import re
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
import urllib.request
from collections.abc import Callable
from pathlib import Path

import servers
from signing import change_shell_index, resign, store

BUILD = Path(sys.argv[1]).resolve()
COMMAND = BUILD / "almacl"
MB = 10**6
BUILD_ADDER = "build --shell virtual --db db --key secret pocl.add.i32"


class Bench:
    """A folder with a new database in it, and programs that run there."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.variables = {
            "PATH": f"{BUILD}:{os.environ['PATH']}",
            "ALMACL_BOARDS": "virtual",
            "ALMACL_CACHE": "cache",
            "ALMACL_CONFIG": os.devnull,
            "OCL_ICD_VENDORS": str(BUILD / "libalmacl.so"),
        }
        self.variables["ALMACL_DB_KEY"] = self.run("almacl db init db --key secret")

    def run(self, line: str) -> str:
        return self.call("bash", "-o", "pipefail", "-c", line)

    def call(self, *command: str | Path) -> str:
        return subprocess.check_output(command, cwd=self.folder, env=self.variables, text=True)

    def seconds(self, *command: str | Path) -> float:
        start = time.perf_counter()
        self.call(*command)
        return time.perf_counter() - start

    def empty_cache(self) -> None:
        shutil.rmtree(self.folder / "cache", ignore_errors=True)

    def publish(self, content: bytes, version: int) -> str:
        """Adds an image with any content, which `db publish` would refuse. Returns its path."""
        self.run(f"almacl {BUILD_ADDER} --version {version}.0.0")
        database = self.folder / "db"
        blob = store(database, content)
        with change_shell_index(database, self.folder / "secret", "virtual") as index:
            index["images"][-1]["bitstream"] = {"relocatable": blob}
            del index["images"][-1]["firmware"]
        return f"blobs/{blob['sha256']}.zst"


def medians(rounds: int, *measures: Callable[[], float]) -> list[float]:
    """Takes turns, so that a busy moment costs all alike."""
    samples = [[measure() for measure in measures] for _ in range(rounds)]
    return [statistics.median(column) for column in zip(*samples, strict=True)]


def report(what: str, figures: str, target: str, is_met: bool) -> None:
    print(f"{what:44}{figures:52}{target:18}{'met' if is_met else 'MISSED'}", flush=True)


def download(bench: Bench) -> None:
    def ours() -> float:
        bench.empty_cache()
        return bench.seconds("/usr/bin/time", "-aopeaks", "-f%M", COMMAND, "cache", "prefetch")

    def theirs() -> float:
        return bench.seconds("sh", "-c", f"curl -sf {url}{path} | zstd -dc | sha256sum")

    with servers.nginx(bench.folder) as url:
        bench.variables["ALMACL_DB"] = url
        for version, (kind, noise) in enumerate([("incompressible", 1000), ("3/4 zeros", 250)], 1):
            path = bench.publish(
                b"".join(os.urandom(noise).ljust(1000, b"\0") for _ in range(500_000)), version
            )
            us, them = medians(5, ours, theirs)
            figures = f"{us:.2f} s / {them:.2f} s by curl, zstd, sha256sum = {us / them:.2f}"
            report(f"500 MB image, {kind}", figures, "at most 1.25", us <= 1.25 * them)
    peak = max(map(int, (bench.folder / "peaks").read_text().split())) * 1024 / MB
    report("its peak memory", f"{peak:.0f} MB", "under 64 MB", peak < 64)


def index(bench: Bench) -> None:
    bench.run(f"almacl {BUILD_ADDER}")
    [real] = json.loads(bench.run("almacl db list db --json"))
    kernels = [kernel["name"] for kernel in json.loads(bench.run("almacl kernels --json"))]
    kernels.remove("pocl.add.i32")

    def invent(number: int) -> dict[str, object]:
        files = [
            {"sha256": os.urandom(32).hex(), "size": 9 * MB, "unpacked_size": 40 * MB}
            for _ in range(2)
        ]
        return {
            **real,
            "name": f"image-{number // 10}",
            "version": f"1.{number % 10}.0",
            "bitstream": {"regions": {"0": files[0]}},
            "firmware": files[1] | {"size": 900, "unpacked_size": 2000},
            "kernels": [{"name": kernels[number // 10 % len(kernels)], "items_per_second": 10**9}],
            "about": {"licence": "MIT", "part": "xcu280", "area": {"luts": 6500, "ffs": 9000}},
        }

    shells = {}
    for shell in ["virtual", *(f"shell-{number}" for number in range(49))]:
        images = [real, *map(invent, range(1999))]
        shells[shell] = store(
            bench.folder / "db",
            json.dumps(
                {"format": 1, "shell": shell, "images": images}, separators=(",", ":")
            ).encode(),
        )
    root = bench.folder / "db/index.json"
    root.write_bytes(resign(root.read_bytes(), bench.folder / "secret", shells=shells))

    bench.call("cc", "-O2", servers.ROOT / "examples/c/add.c", "-o", "add", "-lOpenCL")
    with servers.nginx(bench.folder, settings="access_log access.log;") as url:
        bench.variables["ALMACL_DB"] = url
        assert bench.call("./add") == "11 22 33 44\n"
        log = (bench.folder / "access.log").read_text()
        fetched = [shell for shell, file in shells.items() if str(file["sha256"]) in log]
        report(
            "100,000 images, 50 shells: cold start",
            f"indexes fetched: {', '.join(fetched)}",
            "its own alone",
            fetched == ["virtual"],
        )
        [took] = medians(101, lambda: bench.seconds("./add"))
        report(
            "warm start, from exec to a result and exit",
            f"{took * 1e3:.1f} ms",
            "under 20 ms",
            took < 0.020,
        )


def requests_per_second(url: str) -> float:
    said = subprocess.check_output(["wrk", "-t1", "-c32", "-d3s", "--timeout=60s", url], text=True)
    assert "Non-2xx" not in said and "Socket errors" not in said, said
    return float(re.findall(r"Requests/sec:\s*(\S+)", said)[0])


def server(bench: Bench) -> None:
    sizes = {"10 kB": 10_000, "1 MB": MB, "50 MB": 50 * MB}
    paths = {
        f"a file of {name}": bench.publish(os.urandom(size), size) for name, size in sizes.items()
    }
    with servers.almacl(COMMAND, bench.folder) as (ours, _), servers.nginx(bench.folder) as theirs:
        for what, path in ({"index.json": "index.json"} | paths).items():
            direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
            assert direct.open(ours + path).read() == direct.open(theirs + path).read()
            us, them = medians(
                3, *(functools.partial(requests_per_second, url + path) for url in [ours, theirs])
            )
            report(
                f"serving {what}",
                f"{us:,.0f} / {them:,.0f} requests/s by nginx = {us / them:.2f}",
                "at least 0.80",
                us >= 0.8 * them,
            )


def main() -> None:
    for measure in [download, index, server]:
        if measure.__name__ in sys.argv[2:] or not sys.argv[2:]:
            with tempfile.TemporaryDirectory(dir=BUILD) as folder:
                measure(Bench(Path(folder)))


if __name__ == "__main__":
    main()
