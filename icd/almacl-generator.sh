#!/bin/sh
# A systemd generator. On a Zynq or a ZynqMP it lets the daemon apply device-tree overlays.
#
# configfs gives each new overlay's files to root, so no group can be given access to them. The daemon
# gains little: on these parts, whoever can load the FPGA can already write all of memory.
set -eu

if grep -qas xlnx,zynq "${ALMACL_ROOT:-}/proc/device-tree/compatible"; then
  mkdir -p "$1/almacl.service.d"
  printf '[Service]\nAmbientCapabilities=CAP_DAC_OVERRIDE\n' >"$1/almacl.service.d/overlays.conf"
fi
