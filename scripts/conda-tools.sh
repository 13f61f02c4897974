#!/usr/bin/env bash
# Installs packages from conda-forge in $TOOLS/NAME, unless that folder is there. Usage: conda-tools.sh NAME PACKAGE...
set -euo pipefail

folder=$TOOLS/$1
if [[ ! -d $folder ]]; then
  if ! command -v micromamba >/dev/null; then
    echo "This part needs ${*:2}. Install micromamba, or put their programs in $folder/bin." >&2
    exit 1
  fi
  micromamba create --quiet --yes --prefix "$folder" --override-channels --channel conda-forge "${@:2}" ||
    { rm -rf -- "$folder" && exit 1; }
fi
