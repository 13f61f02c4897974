#!/usr/bin/env bash
# Cross-builds for arm64 and armhf, and runs the tests of the soc board and of the image readers under
# qemu-user. It needs Debian, to which it adds those architectures, and Linux 6.7 or qemu's binfmt entries.
set -euo pipefail
cd "$(dirname "$0")/.."

tools=$(realpath -m "${CARGO_TARGET_DIR:-target}/tools/rust-arm")
as_root=(env DEBIAN_FRONTEND=noninteractive)
((EUID == 0)) || as_root=(sudo "${as_root[@]}")

if [[ ! -x $tools/usr/bin/rustc ]]; then
  "${as_root[@]}" dpkg --add-architecture arm64
  "${as_root[@]}" dpkg --add-architecture armhf
  "${as_root[@]}" apt-get -qq update
  "${as_root[@]}" apt-get -qq install -y --no-install-recommends qemu-user-static device-tree-compiler \
    g++-aarch64-linux-gnu g++-arm-linux-gnueabihf libstd-rust-web-dev {ocl-icd-opencl-dev,libstdc++6}:{arm64,armhf}
  # Debian's compiler goes with Debian's standard libraries. Unpacked, it displaces no other.
  rm -rf "$tools"
  mkdir -p "$tools"
  (
    cd "$tools"
    apt-get -qq -o APT::Sandbox::User="$(id -un)" download rustc-web libstd-rust-web-dev:{arm64,armhf}
    for package in *.deb; do
      dpkg-deb -x "$package" . && rm "$package"
    done
  )
fi

# Usage: run_for RUST_TARGET GNU_TRIPLET QEMU_MACHINE ELF_HEADER
run_for() {
  local variable=${1//-/_}
  export RUSTC=$tools/usr/bin/rustc CXX=$2-g++ "CXX_$variable=$2-g++" "CC_$variable=$2-gcc"
  export "CARGO_TARGET_${variable^^}_LINKER=$2-gcc"
  export CARGO_TARGET_DIR=$tools/build CARGO_ENCODED_RUSTFLAGS=--sysroot=$tools/usr
  local tests=(cargo test --locked --target "$1" --test system)
  "${tests[@]}" --no-run
  # Under qemu, ext4's folder offsets overflow the 32-bit loader's readdir. Those of tmpfs do not.
  tests=(env TMPDIR=/dev/shm "${tests[@]}" -- cards::soc formats::)
  if [[ -e /proc/sys/fs/binfmt_misc/qemu-$3 ]]; then
    "${tests[@]}"
    return
  fi
  # The tests start programs of their own, so the kernel must know qemu, though only in this namespace.
  local mask='\xff\xff\xff\xff\xff\xff\xff\x00\xff\xff\xff\xff\xff\xff\xff\xff\xfe\xff\xff\xff'
  # shellcheck disable=SC2016
  unshare --map-root-user --mount bash -ec '
    mount -t binfmt_misc none /proc/sys/fs/binfmt_misc
    echo "$1" >/proc/sys/fs/binfmt_misc/register
    exec "${@:2}"' - ":qemu:M::$4:$mask:$(command -v "qemu-$3-static"):F" "${tests[@]}"
}

padding='\x01\x01\x00\x00\x00\x00\x00\x00\x00\x00\x00\x02\x00'
run_for aarch64-unknown-linux-gnu aarch64-linux-gnu aarch64 "\x7fELF\x02$padding\xb7\x00"
run_for armv7-unknown-linux-gnueabihf arm-linux-gnueabihf arm "\x7fELF\x01$padding\x28\x00"
