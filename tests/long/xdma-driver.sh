#!/usr/bin/env bash
# The xdma back end on AMD's real Linux driver, in a QEMU guest whose card has our shell's RTL on it.
# Needs: XDMA_MODULE
#
# XDMA_MODULE is the path of the driver's xdma.ko, built for one of Debian's x86-64 kernels, which is then
# downloaded. For any other kernel, XDMA_KERNEL is the path of its vmlinuz.

if [[ ! -f ${XDMA_MODULE:-} ]]; then
  echo "Set XDMA_MODULE to the path of a built xdma.ko. See docs/boards/xdma.md." >&2
  exit 1
fi
scripts/setup.sh xdma-driver

# Usage: unpack PACKAGE FILE; the file lands in $TOOLS/PACKAGE. Neither package is installed, since that
# would change how this machine boots.
unpack() {
  [[ ! -f $TOOLS/$1/$2 ]] || return 0
  mkdir -p "$TOOLS/$1"
  (cd "$TOOLS/$1" && apt-get -qq -o APT::Sandbox::User="$(id -un)" download "$1" &&
    dpkg-deb --fsys-tarfile ./*.deb | tar -x "./$2" && rm ./*.deb)
}
unpack udev bin/udevadm
if [[ -z ${XDMA_KERNEL:-} ]]; then
  release=$(grep -aoP 'vermagic=\K\S+' "$XDMA_MODULE")
  unpack "linux-image-$release" "boot/vmlinuz-$release"
  export XDMA_KERNEL=$TOOLS/linux-image-$release/boot/vmlinuz-$release
fi
"$PYTHON" -m pytest -q -s -m long tests/python/test_xdma_driver.py
