#!/usr/bin/env bash
# ffmpeg's OpenCL filters on PoCL as a companion, against PoCL alone.

scripts/setup.sh ffmpeg
"$PYTHON" -m pytest -q -m long tests/python/test_ffmpeg.py
