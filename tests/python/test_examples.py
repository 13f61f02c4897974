"""The three larger examples against NumPy, SciPy and OpenCV. On `rtl` they are long tests."""

import sys
import wave
from collections.abc import Callable
from pathlib import Path

import cv2
import numpy as np
import pytest
from numpy.lib.stride_tricks import sliding_window_view
from numpy.testing import assert_allclose, assert_array_equal
from scipy import ndimage, signal

import reference
import rtl
from servers import ROOT

Run = Callable[..., str]


@pytest.fixture(params=["virtual", pytest.param("rtl", marks=pytest.mark.long)])
def board(request: pytest.FixtureRequest) -> str:
    return str(request.param)


@pytest.fixture
def example(board: str, run: Run, almacl: Run) -> Run:
    """Runs an example on images of the given families, with no clang and no help from the CPU."""

    def run_example(line: str, families: str) -> str:
        almacl("db init db --key secret")
        build = f"build --shell {board} --db db --key secret --family {families}"
        almacl(build, ALMACL_CACHE=str(rtl.CACHE))
        name, *options = line.split()
        return run(
            *("almacl", "run", "--no-companion", "--"),
            *(sys.executable, ROOT / "examples/python" / name, *options),
            ALMACL_BOARDS=f"{board},protect=none,fallback=never",
            ALMACL_DB="db",
            ALMACL_LLVM="/nowhere",
        )

    return run_example


def test_video_frames_become_traced_edges(example: Run, board: str, tmp_path: Path) -> None:
    width, height = (320, 180) if board == "virtual" else (70, 40)
    # Smooth noise has edges of every strength and direction, and colours that need clamping.
    noise = np.random.default_rng(1).normal(size=(2, 3, height, width))
    planes = ndimage.gaussian_filter(noise, [0, 0, 3, 3])
    planes = (128 + 50 * planes / planes.std()).clip(0, 255).astype(np.uint8)
    chroma = planes[:, 1:, ::2, ::2].transpose(0, 2, 3, 1).reshape(2, height // 2, width)
    np.concatenate([planes[:, 0], chroma], axis=1).tofile(tmp_path / "video")
    line = f"video_edges.py --size {width} {height} --input video --output edges"
    example(line, "color,blur,canny,trace")

    results = np.fromfile(tmp_path / "edges", np.uint8).reshape(2, height, width)
    for found, frame in zip(results, planes.astype(np.float32), strict=True):
        y, (u, v) = frame[0], frame[1:, ::2, ::2].repeat(2, 1).repeat(2, 2) - 128
        rgb = np.dstack([y + 1.5748 * v, y - 0.4681 * v - 0.1873 * u, y + 1.8556 * u])
        grey = cv2.cvtColor(rgb.clip(0, 255).astype(np.uint8), cv2.COLOR_RGB2GRAY)
        blurred = cv2.GaussianBlur(grey, (5, 5), 1.4, borderType=cv2.BORDER_REPLICATE)
        grades = reference.canny(blurred, 40, 150)
        edges = ndimage.binary_propagation(grades == 255, np.ones((3, 3)), grades != 0)
        assert_array_equal(found, 255 * edges)
        assert np.sum(grades == 255) < np.sum(edges) < np.sum(grades != 0)
        # OpenCV keeps only one of two equal neighbours across an edge, where almacl keeps both.
        theirs = cv2.Canny(blurred, 40, 150) != 0
        assert np.mean(edges[theirs]) > 0.95
        assert np.mean(ndimage.binary_dilation(theirs, np.ones((3, 3)))[edges]) > 0.9


def test_the_spectrogram_is_scipys(example: Run, board: str, tmp_path: Path) -> None:
    time = np.arange(40_000 if board == "virtual" else 2000) / 8000
    sound = 20_000 * signal.chirp(time, 100, time[-1], 3900)
    samples = np.rint(sound + np.random.default_rng(1).normal(0, 500, time.size)).astype("<i2")
    with wave.open(str(tmp_path / "sound.wav"), "wb") as file:
        file.setparams((1, 2, 8000, 0, "NONE", ""))
        file.writeframes(samples.tobytes())
    example("spectrogram.py --input sound.wav --output powers.npy", "fir-f32,float,fft")

    emphasised = signal.lfilter([1, -0.97], 1, samples / 32768)
    spectra = signal.stft(emphasised, nperseg=256, boundary=None, padded=False)[2]
    # SciPy divides by the sum of the window, which is 128.
    found = np.sqrt(np.load(tmp_path / "powers.npy"))
    assert_allclose(found, 128 * np.abs(spectra.T), rtol=1e-5, atol=1e-5)


def test_an_int8_network_reads_handwritten_digits(example: Run, board: str, tmp_path: Path) -> None:
    count = 599 if board == "virtual" else 100
    said = example(f"digits.py --count {count} --output run.npz", "conv-layer,maxpool,dense")

    saved = np.load(tmp_path / "run.npz")
    values = sliding_window_view(saved["pictures"].astype(np.int64), (3, 3), axis=(1, 2))
    values = values.reshape(count, 6, 6, 9)
    for layer in range(3):
        sums = values @ saved[f"weights{layer}"].T + saved[f"bias{layer}"]
        values = ((sums * saved[f"scale{layer}"] + 2**23) >> 24).clip(0, 127)
        if layer == 0:
            values = values.reshape(count, 3, 2, 3, 2, -1).max(axis=(2, 4)).reshape(count, -1)
    assert_array_equal(saved["scores"], values)
    right = np.sum(values.argmax(axis=1) == saved["labels"])
    assert right >= 0.95 * count
    assert said == f"{right} of {count} unseen digits are right\n"
