#!/usr/bin/env bash
# Builds image.aocx for the Arria 10 reference platform. Altera's compiler lays out the project for an
# empty kernel, and compiles it with our kernel_system in that one's place.
set -euo pipefail
cd "$(dirname "$0")"
# shellcheck source=/dev/null
source settings.sh

rm -rf image image.aoc?
echo 'kernel void empty(global int *word) { *word = 0; }' >image.cl
aoc -rtl -board=a10gx image.cl -o image.aocr
if [[ ! -f image/kernel_system.qip ]]; then
  echo "This version of aoc makes no kernel_system.qip to replace." >&2
  exit 1
fi

mkdir image/almaif
cp ./*.sv ./*.svh image/almaif
{
  echo 'set_global_assignment -name SEARCH_PATH almaif'
  sed 's|.*|set_global_assignment -name SYSTEMVERILOG_FILE almaif/&|' files.txt
} >image/kernel_system.qip
aoc -board=a10gx image.aocr -o image.aocx

# aoc succeeds with any design, and sets the kernel clock to what the design has reached.
report=image/acl_quartus_report.txt
megahertz=$(sed -n 's/^Actual clock freq: *\([0-9]*\).*/\1/p' "$report" || true)
if ((${megahertz:-0} < CLOCK_MHZ)); then
  echo "The design misses its clock of $CLOCK_MHZ MHz, or was not timed. See $report." >&2
  exit 1
fi
echo "$megahertz" >clock-mhz.txt
