#!/usr/bin/env bash
# An unmodified OpenCL program in a podman container, through the CDI specification. It needs root or sudo.

scripts/conda-tools.sh podman podman=5.8 crun
"$PYTHON" -m pytest -q -m long tests/python/test_containers.py
