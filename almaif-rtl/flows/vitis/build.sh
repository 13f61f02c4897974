#!/usr/bin/env bash
# Builds image.xclbin for an Alveo U280.
set -euo pipefail
cd "$(dirname "$0")"
# shellcheck source=/dev/null
source settings.sh

# A report from an earlier build must not pass for this one's.
rm -rf _x/reports
vivado -mode batch -source package.tcl

# The instances share out HBM's 32 banks.
share=$((32 / INSTANCES))
connections=(--connectivity.nk "almaif:$INSTANCES")
for ((i = 0; i < INSTANCES; i++)); do
  banks=$((i * share))
  ((share == 1)) || banks+=":$((banks + share - 1))"
  connections+=(--connectivity.sp "almaif_$((i + 1)).m_axi:HBM[$banks]")
done
[[ $SHELL_NAME == *_hw_emu ]] && target=hw_emu || target=hw
v++ --link --target "$target" --platform xilinx_u280_gen3x16_xdma_1_202211_1 \
  --kernel_frequency "$CLOCK_MHZ" "${connections[@]}" --output image.xclbin almaif.xo

# v++ succeeds with a design that misses its clock: it lowers the clock, and the image's speeds would be wrong.
if [[ $target == hw ]]; then
  reports=(_x/reports/link/imp/*timing_summary_postroute_physopted.rpt)
  [[ -f ${reports[0]} ]] || reports=(_x/reports/link/imp/*timing_summary_routed.rpt)
  if ! grep -qs 'All user specified timing constraints are met' "${reports[0]}"; then
    echo "The design misses its clock, or was not timed. See ${reports[0]}." >&2
    exit 1
  fi
fi
