"""Computes a spectrogram with built-in kernels: a filter, a window, an FFT and the powers.

Run it with `almacl run -- python3 spectrogram.py` for a rising tone that it makes itself, or give
it a WAV file of 16-bit samples with `--input`.
"""

import argparse
import wave
from pathlib import Path

import numpy as np
import pyopencl as cl
from numpy.typing import NDArray

Floats = NDArray[np.float32]

POINTS, HOP = 256, 128
# This filter lifts the high frequencies, as is usual for speech.
PRE_EMPHASIS = np.array([1.0, -0.97], np.float32)
SHADES = " .:-=+*#%@"


def rising_tone(length: int) -> Floats:
    time = np.arange(length, dtype=np.float64)
    return np.array(np.sin(np.pi * time * time / (2 * length)), np.float32)


def read_wave(path: Path) -> Floats:
    """The file's first channel."""
    with wave.open(str(path)) as file:
        if file.getsampwidth() != 2:
            raise SystemExit(f"{path} does not have 16-bit samples")
        samples = np.frombuffer(file.readframes(file.getnframes()), "<i2")
        return np.array(samples[:: file.getnchannels()] / 32768, np.float32)


def spectrogram(queue: cl.CommandQueue, samples: Floats) -> Floats:
    """The power at each frequency from 0 to half the sampling rate, in a row for each frame."""
    context = queue.context
    frames = (len(samples) - POINTS) // HOP + 1
    names = "almacl.fir.f32;almacl.mul.f32;almacl.fft.cf32"
    program = cl.create_program_with_built_in_kernels(context, context.devices, names)
    fir, mul, fft = (cl.Kernel(program, it.replace(".", "_")) for it in names.split(";"))

    def upload(array: Floats) -> cl.Buffer:
        return cl.Buffer(context, cl.mem_flags.COPY_HOST_PTR, hostbuf=array)

    def zeros(count: int) -> cl.Buffer:
        return upload(np.zeros(count, np.float32))

    # The FFT takes complex numbers, so each sample has an imaginary part of 0 from the start. The
    # filter and the window treat those as samples of their own, which stay 0.
    source = upload(samples.astype(np.complex64).view(np.float32))
    taps = PRE_EMPHASIS.astype(np.complex64).view(np.float32)
    filtered = zeros(2 * len(samples))
    fir(queue, (2 * len(samples),), None, source, upload(taps), filtered, np.uint32(len(taps)))

    # The frames overlap, so each gets a copy of its samples. It is then multiplied by the window.
    count = frames * POINTS
    framed, spectra = zeros(2 * count), zeros(2 * count)
    for frame in range(frames):
        places = {"src_offset": 8 * frame * HOP, "dst_offset": 8 * frame * POINTS}
        cl.enqueue_copy(queue, framed, filtered, byte_count=8 * POINTS, **places)
    hann = np.array(np.hanning(POINTS + 1)[:-1], np.float32)
    mul(queue, (2 * count,), None, framed, upload(np.tile(hann.repeat(2), frames)), framed)

    fft(queue, (POINTS, frames), None, framed, spectra, np.uint32(0))
    mul(queue, (2 * count,), None, spectra, spectra, spectra)

    squares = np.empty((frames, POINTS, 2), np.float32)
    cl.enqueue_copy(queue, squares, spectra)
    return np.array(squares[:, : POINTS // 2 + 1].sum(axis=2))


def main() -> None:
    parser = argparse.ArgumentParser(description="Computes a spectrogram.")
    parser.add_argument("--input", type=Path, help="a WAV file of 16-bit samples")
    parser.add_argument("--output", type=Path, help="a .npy file for the powers; else it is drawn")
    options = parser.parse_args()
    samples = rising_tone(4096) if options.input is None else read_wave(options.input)
    if len(samples) < POINTS:
        parser.error(f"a spectrogram needs at least {POINTS} samples")

    context = cl.Context(cl.get_platforms()[0].get_devices(cl.device_type.CUSTOM)[:1])
    powers = spectrogram(cl.CommandQueue(context), samples)
    if options.output is not None:
        np.save(options.output, powers)
        return
    # Time runs down the screen and frequency across it. Each shade is 6 dB.
    decibels = 10 * np.log10(powers[:, ::2] + 1e-20)
    levels = (decibels - decibels.max()) // 6 + len(SHADES) - 1
    for row in levels.clip(0).astype(int):
        print("".join(SHADES[level] for level in row))


if __name__ == "__main__":
    main()
