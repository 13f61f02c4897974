"""Starts real servers on loopback, for the tests and the benchmarks."""

import contextlib
import os
import socket
import subprocess
import time
from collections.abc import Callable, Iterator
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
TARGET = Path(os.environ.get("CARGO_TARGET_DIR", ROOT / "target")).resolve()


def free_ports(count: int) -> list[int]:
    with contextlib.ExitStack() as stack:
        sockets = [
            stack.enter_context(socket.create_server(("127.0.0.1", 0))) for _ in range(count)
        ]
        return [each.getsockname()[1] for each in sockets]


def certify(folder: Path) -> None:
    """Writes `tls.pem`, a certificate for 127.0.0.1, and `tls.key`."""
    line = (
        "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=test "
        "-addext subjectAltName=IP:127.0.0.1 -addext basicConstraints=CA:FALSE "
        "-keyout tls.key -out tls.pem"
    )
    subprocess.run(line.split(), cwd=folder, check=True, capture_output=True)


def eventually(what: str, has_happened: Callable[[], object]) -> None:
    """The deadline only ends a hang."""
    deadline = time.monotonic() + 120
    while not has_happened():
        assert time.monotonic() < deadline, f"waited in vain for {what}"
        time.sleep(0.02)


def is_listening(port: int) -> bool:
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


@contextlib.contextmanager
def running(command: list[str | Path], folder: Path, log: str) -> Iterator[subprocess.Popen[str]]:
    with (
        open(folder / log, "w") as errors,
        subprocess.Popen(
            command, cwd=folder, stdout=subprocess.PIPE, stderr=errors, text=True
        ) as process,
    ):
        try:
            yield process
        finally:
            process.terminate()
            with contextlib.suppress(subprocess.TimeoutExpired):
                process.wait(2)
            process.kill()


@contextlib.contextmanager
def almacl(
    command: Path, folder: Path, *options: str | Path
) -> Iterator[tuple[str, subprocess.Popen[str]]]:
    """Serves `db` in the folder. Gives its URL and its process."""
    serve: list[str | Path] = [command, "db", "serve", "db", "--listen", "127.0.0.1:0", *options]
    with running(serve, folder, "almacl.log") as process:
        url = process.stdout.readline().strip() if process.stdout else ""
        assert url, (folder / "almacl.log").read_text()
        yield url, process


@contextlib.contextmanager
def nginx(folder: Path, tls: Path | None = None, settings: str = "") -> Iterator[str]:
    """Serves `db` in the folder, with Debian's settings for speed. Gives its URL."""
    [port] = free_ports(1)
    certificate = f'ssl_certificate "{tls}/tls.pem"; ssl_certificate_key "{tls}/tls.key";'
    temporary = ["client_body", "proxy", "fastcgi", "uwsgi", "scgi"]
    (folder / "nginx.conf").write_text(f"""
        daemon off; pid nginx.pid; worker_processes auto;
        {"user root;" if os.geteuid() == 0 else ""}
        events {{}}
        http {{
            access_log off; sendfile on; tcp_nopush on; keepalive_requests 1000000;
            {" ".join(f"{name}_temp_path nginx-{name};" for name in temporary)}
            server {{
                listen 127.0.0.1:{port} {"ssl" if tls else ""}; {certificate if tls else ""}
                root db; {settings}
            }}
        }}
    """)
    program = TARGET / "tools/nginx/usr/sbin/nginx"
    with running([program, "-p", folder, "-c", "nginx.conf", "-e", "stderr"], folder, "nginx.log"):
        # It writes this file once it has the port.
        eventually("nginx", (folder / "nginx.pid").exists)
        yield f"{'https' if tls else 'http'}://127.0.0.1:{port}/"


@contextlib.contextmanager
def s3s(folder: Path, key_id: str, secret: str) -> Iterator[str]:
    """Starts s3s-fs, an S3 server that checks signatures and checksums. Gives its URL."""
    [port] = free_ports(1)
    (folder / "buckets").mkdir()
    command: list[str | Path] = [TARGET / "tools/s3s-fs/bin/s3s-fs", "buckets"]
    command += ["--host=127.0.0.1", f"--port={port}"]
    command += [f"--access-key={key_id}", f"--secret-key={secret}"]
    with running(command, folder, "s3s.log"):
        eventually("s3s-fs", lambda: is_listening(port))
        yield f"http://127.0.0.1:{port}"


@contextlib.contextmanager
def seaweedfs(folder: Path, identities: Path) -> Iterator[str]:
    """Gives the URL of its S3 service."""
    services = ["master", "volume", "filer", "s3"]
    options = [f"{service}.{kind}" for service in services for kind in ["port", "port.grpc"]]
    ports = dict(zip(options, free_ports(len(options)), strict=True))
    command: list[str | Path] = [TARGET / "tools/seaweedfs/bin/weed", "server", "-s3"]
    command += [f"-{option}={port}" for option, port in ports.items()]
    command += [
        "-ip=127.0.0.1",
        "-ip.bind=127.0.0.1",
        "-s3.ip.bind=127.0.0.1",
        "-s3.port.iceberg=0",
    ]
    command += [f"-dir={folder}", f"-s3.config={identities}", "-master.telemetry=false"]
    command += [f"-{service}.localSocket={service}.sock" for service in ["filer", "s3"]]
    command += ["-master.volumeSizeLimitMB=16", "-volume.max=100", "-volume.minFreeSpace=0"]
    command += ["-master.electionTimeout=1s", "-volume.preStopSeconds=0"]
    with running(command, folder, "weed.log"):
        eventually("SeaweedFS", lambda: is_listening(ports["s3.port"]))
        yield f"http://127.0.0.1:{ports['s3.port']}"
