#!/usr/bin/env bash
# The driver and the command, built as for the package, run a program under glibc 2.28 itself.

scripts/setup.sh deb
scripts/conda-tools.sh old-glibc sysroot_linux-64=2.28 ocl-icd
# Which symbols they need does not depend on optimisation, so this takes the quickest profile.
icd/portable.sh demo
"$PYTHON" -m pytest -q -m long tests/python/test_install.py
