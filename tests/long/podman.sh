#!/usr/bin/env bash
# An unmodified OpenCL program in a podman container, through the CDI specification. It needs root or sudo.

if [[ ! -x $TOOLS/podman/bin/podman ]]; then
  if ! command -v micromamba >/dev/null; then
    echo "This part needs podman. Install micromamba, or put podman, conmon and crun in $TOOLS/podman/bin." >&2
    exit 1
  fi
  micromamba create --quiet --yes --prefix "$TOOLS/podman" \
    --override-channels --channel conda-forge podman=5.8 crun
fi
"$PYTHON" -m pytest -q -m long tests/python/test_containers.py
