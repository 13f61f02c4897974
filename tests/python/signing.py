"""Signs an index with OpenSSL, from the documented formats alone."""

import base64
import contextlib
import hashlib
import json
import subprocess
from collections.abc import Iterator
from pathlib import Path
from typing import Any

PKCS8_ED25519 = "302e020100300506032b657004220420"


def signed_message(envelope: dict[str, str]) -> bytes:
    kind, payload = envelope["payloadType"].encode(), base64.b64decode(envelope["payload"])
    return b"DSSEv1 %d %b %d %b" % (len(kind), kind, len(payload), payload)


def resign(file: bytes, secret: Path, **changes: object) -> bytes:
    """`index.json` with these fields of its payload changed."""
    envelope = json.loads(file)
    payload = json.loads(base64.b64decode(envelope["payload"])) | changes
    envelope["payload"] = base64.b64encode(json.dumps(payload).encode()).decode()
    key, message = secret.with_suffix(".der"), secret.with_suffix(".message")
    key.write_bytes(bytes.fromhex(PKCS8_ED25519 + secret.read_text().split(":")[1]))
    message.write_bytes(signed_message(envelope))
    sign: list[str | Path] = [
        "openssl",
        "pkeyutl",
        "-sign",
        "-keyform",
        "DER",
        "-inkey",
        key,
        "-rawin",
        "-in",
        message,
    ]
    envelope["signatures"][0]["sig"] = base64.b64encode(subprocess.check_output(sign)).decode()
    return json.dumps(envelope).encode()


def store(database: Path, content: bytes) -> dict[str, object]:
    """Adds a file to a database's folder, and returns its blob."""
    stored = subprocess.check_output(["zstd", "-9"], input=content)
    digest = hashlib.sha256(stored).hexdigest()
    (database / f"blobs/{digest}.zst").write_bytes(stored)
    return {"sha256": digest, "size": len(stored), "unpacked_size": len(content)}


@contextlib.contextmanager
def change_shell_index(database: Path, secret: Path, shell: str) -> Iterator[dict[str, Any]]:
    root = (database / "index.json").read_bytes()
    shells = json.loads(base64.b64decode(json.loads(root)["payload"]))["shells"]
    index = json.loads(
        subprocess.check_output(["zstd", "-dc", database / f"blobs/{shells[shell]['sha256']}.zst"])
    )
    yield index
    shells[shell] = store(database, json.dumps(index).encode())
    (database / "index.json").write_bytes(resign(root, secret, shells=shells))
