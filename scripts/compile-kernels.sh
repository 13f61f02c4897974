#!/usr/bin/env bash
# Compiles the registry's kernels in OpenCL C to the IR that is kept beside them, so that neither building almacl
# nor using it needs clang. Only the sources that have changed are compiled: another version of clang may give
# other IR, and published images work only with the IR that they were built from.
set -euo pipefail
cd "$(dirname "$0")/.."

cargo build --locked --quiet --example show_ir
show_ir=$(realpath "${CARGO_TARGET_DIR:-target}")/debug/examples/show_ir

cd crates/kernels/src/opencl
for source in *.cl; do
  code=${source%.cl}.ir
  header="; Made by scripts/compile-kernels.sh from $(sha256sum "$source")"
  if [[ ! -f $code || $(head -n 1 "$code") != "$header" ]]; then
    echo "Compiling $source."
    text=$("$show_ir" "$source" -Werror)
    printf '%s\n%s\n' "$header" "$text" > "$code"
  fi
done
