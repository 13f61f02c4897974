#!/usr/bin/env bash
# Builds image-0.bit and image-1.bit, and first the shell that they fit, unless it is there.
set -euo pipefail
cd "$(dirname "$0")"

vivado -mode batch -source region.tcl
if [[ ! -f ../almaif_shell/shell.dcp ]]; then
  region=$PWD/region.dcp
  (cd ../almaif_shell && vivado -mode batch -source shell.tcl -tclargs "$region")
fi
vivado -mode batch -source partials.tcl
