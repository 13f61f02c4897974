#!/usr/bin/env bash
# Synthesizes every image of the registry for the PYNQ-Z1 with Yosys, and checks that it fits.

"$PYTHON" -m pytest -s -m long tests/python/test_fit.py
