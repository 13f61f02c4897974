#!/usr/bin/env bash
# Real bitstreams for the LiteX boards, a table of their areas and clocks, and one netlist in simulation.

folder=$(dirname "$TOOLS")/litex
almacl=$(dirname "$TOOLS")/debug/almacl
ALMACL_CACHE=$(dirname "$TOOLS")/rtl-cache
export ALMACL_CACHE

# Usage: build SHELL ARGUMENT...; a bitstream whose sources have not changed is not built again.
build() {
  local start=$SECONDS
  "$almacl" build --shell "$1" --install-tools --work "$folder/$1" --db "$folder/db" --key "$folder/key" "${@:2}" |
    grep 'could reach' | sed "s/^/$1 /" | tee -a "$folder/table.txt"
  echo "  built in $((SECONDS - start)) s" >> "$folder/table.txt"
}

rm -rf "$folder"/{db,table.txt}
mkdir -p "$folder"
"$almacl" db init "$folder/db" --key "$folder/key"
for kernel in pocl.{sobel3x3.u8,phase.u8,magnitude.u16,oriented.nonmaxsuppression.u16,sgemm.local.f32}; do
  build colorlight-i9 "$kernel"
done
build colorlight-i9 --source tests/twins/litex/scatter.cl
build colorlight-5a-75b pocl.magnitude.u16

environment=$(ls -dt "$ALMACL_CACHE"/builds/litex-tools-*)
"${environment%%$'\n'*}/bin/python" tests/twins/litex/build.py netlist "$folder/colorlight-i9/pocl.magnitude.u16" "$folder/netlist"
cargo test --locked --test system litex_design::the_netlist -- --ignored
cat "$folder/table.txt"
