"""What takes Python's libraries to check: pictures and signatures."""

import base64
import json
import sys

import numpy as np
import pytest
from PIL import Image

import reference
from servers import ROOT
from signing import signed_message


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


def test_openssl_accepts_the_index_as_a_dsse_envelope(run, tmp_path, key):
    key = bytes.fromhex(key.removeprefix("ed25519:"))
    envelope = json.loads((tmp_path / "db/index.json").read_text())
    files = {
        "message": signed_message(envelope),
        "signature": base64.b64decode(envelope["signatures"][0]["sig"]),
        "key.der": bytes.fromhex("302a300506032b6570032100") + key,
    }
    for name, content in files.items():
        (tmp_path / name).write_bytes(content)
    verify = "openssl pkeyutl -verify -pubin -keyform DER -inkey key.der -rawin -in message"
    assert "Verified Successfully" in run(*verify.split(), "-sigfile", "signature")


def test_the_example_in_the_manual_of_kernels(key, run):
    example = (ROOT / "docs/kernels.md").read_text().split("```python")[1].split("```")[0]
    assert run("almacl", "run", "--", sys.executable, "-c", example, ALMACL_DB="db") == "2\n"
