"""What takes Python's libraries to check: pictures, TLS, signatures; and installation."""

import base64
import functools
import http.server
import json
import shutil
import ssl
import sys
import threading

import numpy as np
import pytest
from PIL import Image

import reference
from conftest import ROOT


def scene():
    """Smooth shapes and noise, which have edges of both grades in every direction."""
    y, x = np.mgrid[:97, :131]
    waves = 90 * np.sin(np.hypot(x - 60, y - 40) ** 1.3 / 9) + 20 * np.sin(x / 7)
    return (128 + waves + np.random.default_rng(1).integers(-8, 9, x.shape)).astype(np.uint8)


def demo_edges(run, tmp_path, name):
    run("almacl", "demo", name, "--out", "result.png")
    return np.asarray(Image.open(tmp_path / "result.png"))


@pytest.mark.parametrize(
    ("name", "mode", "file_format"),
    [
        ("grey.png", "L", "PNG"),
        ("colour.png", "RGBA", "PNG"),
        ("a picture.pgm", "L", "PPM"),
        ("misnamed.jpg", "L", "PNG"),
    ],
)
def test_demo_equals_the_reference(run, tmp_path, name, mode, file_format):
    Image.fromarray(scene()).convert(mode).save(tmp_path / name, file_format)
    expected = reference.canny(scene(), 120, 300)
    assert set(np.unique(expected)) == {0, 127, 255}
    np.testing.assert_array_equal(demo_edges(run, tmp_path, name), expected)


def test_demo_turns_a_jpeg_upright(run, tmp_path):
    """Flat 8x8 blocks survive JPEG exactly, whichever decoder reads them."""
    blocks = np.random.default_rng(2).choice(np.array([0, 64, 128, 192], np.uint8), (3, 5))
    picture = blocks.repeat(8, axis=0).repeat(8, axis=1)
    exif = Image.Exif()
    exif[0x0112] = 6  # Turn a quarter clockwise.
    Image.fromarray(picture).save(tmp_path / "photo.jpg", quality=100, exif=exif)
    expected = reference.canny(np.rot90(picture, -1), 120, 300)
    np.testing.assert_array_equal(demo_edges(run, tmp_path, "photo.jpg"), expected)


def test_python_example_outlines_its_square(run):
    square = np.zeros((8, 12), np.uint8)
    square[2:6, 3:9] = 255
    rows = ["".join(np.where(row, "#", ".")) for row in reference.canny(square, 120, 300)]
    example = str(ROOT / "examples/python/edges.py")
    assert run("almacl", "run", "--", sys.executable, example).split() == rows


def make_database(run):
    key = run("almacl", "db", "init", "db", "--key", "secret").strip()
    run("almacl", "build", "--shell", "virtual", "--db", "db", "--key", "secret")
    return key


def test_openssl_accepts_the_index_as_a_dsse_envelope(run, tmp_path):
    key = bytes.fromhex(make_database(run).removeprefix("ed25519:"))
    envelope = json.loads((tmp_path / "db/index.json").read_text())
    kind, payload = envelope["payloadType"].encode(), base64.b64decode(envelope["payload"])
    files = {
        "message": b"DSSEv1 %d %b %d %b" % (len(kind), kind, len(payload), payload),
        "signature": base64.b64decode(envelope["signatures"][0]["sig"]),
        "key.der": bytes.fromhex("302a300506032b6570032100") + key,
    }
    for name, content in files.items():
        (tmp_path / name).write_bytes(content)
    verify = "openssl pkeyutl -verify -pubin -keyform DER -inkey key.der -rawin -in message"
    assert "Verified Successfully" in run(*verify.split(), "-sigfile", "signature")


def test_https_needs_a_certificate_that_the_system_trusts(run, tmp_path):
    key = make_database(run)
    certify = (
        "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=test "
        "-addext subjectAltName=IP:127.0.0.1 -addext basicConstraints=CA:FALSE "
        "-keyout tls.key -out tls.pem"
    )
    run(*certify.split())
    handler = functools.partial(http.server.SimpleHTTPRequestHandler, directory=tmp_path)
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(tmp_path / "tls.pem", tmp_path / "tls.key")
    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
        server.socket = context.wrap_socket(server.socket, server_side=True)
        threading.Thread(target=server.serve_forever, daemon=True).start()
        url = f"https://127.0.0.1:{server.server_port}/db"
        database = {"ALMACL_DB": url, "ALMACL_DB_KEY": key, "no_proxy": "127.0.0.1"}
        assert "certificate" in run("sh", "-c", "! almacl kernels 2>&1", **database)
        example = ["almacl", "run", "--", sys.executable, str(ROOT / "examples/python/edges.py")]
        assert "####" in run(*example, SSL_CERT_FILE="tls.pem", **database)
        server.shutdown()


def test_an_installed_copy_works_on_its_own(run, tmp_path):
    prefix = tmp_path / "a prefix"
    make = [shutil.which("make"), "-C", str(ROOT), f"PREFIX={prefix}", "PROFILE=dev"]
    run(*make, "install")
    vendors = prefix / "etc/OpenCL/vendors"
    assert (vendors / "almacl.icd").read_text() == f"{prefix}/lib/libalmacl.so\n"
    listing = run("clinfo", "-l", OCL_ICD_VENDORS=str(vendors), ALMACL_BOARDS="virtual")
    assert "almacl virtual board" in listing
    assert f"{prefix}/lib/libalmacl.so" in run(prefix / "bin/almacl", "doctor")
    assert "wrote edges.png" in run(prefix / "bin/almacl", "demo")
    run(*make, "uninstall")
    assert not [path for path in prefix.rglob("*") if path.is_file()]
