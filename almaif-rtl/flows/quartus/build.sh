#!/usr/bin/env bash
# Builds image.aocx for the Arria 10 reference platform. Altera's compiler lays out the project for an
# empty kernel, and compiles it with our kernel_system in that one's place.
set -euo pipefail
cd "$(dirname "$0")"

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
