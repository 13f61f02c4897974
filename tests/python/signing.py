"""Signs an index with OpenSSL, from the documented formats alone."""

import base64
import json
import subprocess
from pathlib import Path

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
