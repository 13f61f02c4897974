"""Starts a daemon with a virtual board, which clients reach on its socket or over TLS."""

import os
import subprocess
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import daemon

SERVED = {"ALMACL_BOARDS": "virtual", "ALMACL_CONFIG": os.devnull, "ALMACL_DB": ""}


@dataclass
class TlsServer:
    folder: Path
    port: int

    def boards(self, port: int) -> str:
        """The board for a client that connects to `port`, which leads to this server's."""
        files = f"ca={self.folder}/tls.pem,token-file={self.folder}/token"
        return f"daemon,url=tls://127.0.0.1:{port},{files}"


@contextmanager
def serving_tls(build: Path, folder: Path) -> Iterator[TlsServer]:
    certificate = "req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=bench"
    certificate += " -addext subjectAltName=IP:127.0.0.1 -addext basicConstraints=CA:FALSE"
    certificate += " -keyout tls.key -out tls.pem"
    subprocess.run(["openssl", *certificate.split()], cwd=folder, check=True, capture_output=True)
    token = os.urandom(16).hex()
    Path(folder, "token").write_text(token)
    Path(folder, "tokens").write_text(f"bench {token}")
    options = "--listen 127.0.0.1:0 --tls-cert tls.pem --tls-key tls.key --tokens tokens"
    with daemon.running(build / "almacl", folder, *options.split(), **SERVED) as started:
        yield TlsServer(folder, int(started[0][0].rsplit(":", 1)[1]))
