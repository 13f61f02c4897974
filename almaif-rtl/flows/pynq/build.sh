#!/usr/bin/env bash
# Builds image.bit and image.dtbo for a PYNQ-Z1.
set -euo pipefail
cd "$(dirname "$0")"
# shellcheck source=/dev/null
source settings.sh

dtc -@ -I dts -O dtb -o image.dtbo overlay.dts
vivado -mode batch -source image.tcl -tclargs "$CLOCK_MHZ"
