#!/usr/bin/env bash
# Piglit's generated tests of OpenCL's built-in functions, and a sample of all its programs on the rtl board.
"$PYTHON" -m pytest -q -m long tests/python/test_piglit.py
