#!/usr/bin/env bash
# Places and routes five images on an ECP5, each of which must reach 100 MHz. Between them they have the template, the
# guard, the windows, the multipliers, the floating-point cells and a compiled kernel with a loop.

scripts/setup.sh route
PYTHONPATH=tests/python "$PYTHON" benches/route.py "${CARGO_TARGET_DIR:-target}/debug" \
  add guarded canny conv2d compiled-gemm
