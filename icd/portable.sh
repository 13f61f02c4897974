#!/usr/bin/env bash
# Builds the driver and the command against glibc 2.28, so that containers as old as Debian 10 and RHEL 8 can load
# the driver. Zig's C compiler has that version's headers and symbols, whatever this machine has.
# Usage: portable.sh PROFILE [CARGO_OPTION...]; the files land in target/portable.
set -euo pipefail
cd "$(dirname "$0")/.."

glibc=2.28
target=$(realpath --canonicalize-missing "${CARGO_TARGET_DIR:-target}")
tools=$target/tools/zig
requirements=(ziglang==0.15.2 cargo-zigbuild==0.24.0)
if [[ $(cat "$tools/installed" 2>/dev/null) != "${requirements[*]}" ]]; then
  /usr/bin/python3 -m venv "$tools"
  "$tools/bin/pip" install --quiet "${requirements[@]}"
  echo "${requirements[*]}" >"$tools/installed"
fi

machine=$(rustc --print host-tuple)
PATH=$tools/bin:$PATH XDG_CACHE_HOME=$tools/cache \
  cargo-zigbuild zigbuild --locked --target "$machine.$glibc" --profile "$@"
install -D -t "$target/portable" "$target/$machine/${1/#dev/debug}"/{almacl,libalmacl.so}
