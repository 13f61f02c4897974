#!/usr/bin/env bash
# The matrix product, the int8 layers and the FFT at full size: their results, their cycles and their LUTs.
"$PYTHON" tests/python/layer_figures.py "${CARGO_TARGET_DIR:-target}/debug"
