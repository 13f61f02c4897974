#!/usr/bin/env bash
# The LiteX shell in simulation, with LiteEth, LiteDRAM and its model of the SDRAM, behind the unmodified driver.

folder=$(dirname "$TOOLS")/litex
almacl=$(dirname "$TOOLS")/debug/almacl
ALMACL_CACHE=$(dirname "$TOOLS")/rtl-cache
export ALMACL_CACHE

rm -rf "$folder"/{regions,project}
mkdir -p "$folder"
"$almacl" build --shell colorlight-i9 --emit "$folder/project" pocl.copy.i8
"$PYTHON" -m venv "$folder/tools"
"$folder/tools/bin/pip" install --quiet --no-deps --requirement almaif-rtl/flows/litex/requirements.txt
"$folder/tools/bin/python" tests/twins/litex/build.py shell "$folder/project/pocl.copy.i8" "$folder/shell"

"$almacl" db init "$folder/regions" --key "$folder/key"
build=("$almacl" build --shell rtl --width 64 --db "$folder/regions" --key "$folder/key")
# These are the families that the shared suite runs on every kind of board.
"${build[@]}" --family abs,add,canny,conv2d,copy,countred,fir,gaussian,magnitude,minmaxloc,mul,phase,sobel,suppression,wordcount
"${build[@]}" --source tests/twins/litex/scatter.cl
cargo test --locked --test system litex_design::the_shell -- --ignored --nocapture
