#!/usr/bin/env bash
# The hosting tests against SeaweedFS, an S3 server that is used in production.

scripts/conda-tools.sh seaweedfs seaweedfs=4.18
"$PYTHON" -m pytest -q -m long tests/python/test_hosting.py
