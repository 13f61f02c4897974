"""What the kernel must compute. It reads a launch's inputs as JSON, and prints its outputs."""

import json
import sys


def model(pixels: list[int], amount: int) -> list[int]:
    return [min(pixel + amount, 255) for pixel in pixels]


if __name__ == "__main__":
    launch = json.load(sys.stdin)
    json.dump({"out": model(launch["pixels"], launch["amount"])}, sys.stdout)
