#!/usr/bin/env bash
# The hosting tests against SeaweedFS, an S3 server that is used in production.

if [[ ! -x $TOOLS/seaweedfs/bin/weed ]]; then
  if ! command -v micromamba >/dev/null; then
    echo "This part needs SeaweedFS. Install micromamba, or put 'weed' in $TOOLS/seaweedfs/bin." >&2
    exit 1
  fi
  micromamba create --quiet --yes --prefix "$TOOLS/seaweedfs" \
    --override-channels --channel conda-forge seaweedfs=4.18
fi
"$PYTHON" -m pytest -q -m long tests/python/test_hosting.py
