#!/usr/bin/env bash
# Packs what is built into a Debian package. Usage: deb.sh BUILD_FOLDER OUTPUT_FOLDER
set -euo pipefail
umask 022

here=$(dirname "$0")
work=$(mktemp -d)
trap 'rm -rf -- "$work"' EXIT
root=$work/debian/almacl
version=$("$1/almacl" --version)
version=${version#almacl }
architecture=$(dpkg --print-architecture)

PREFIX=/usr ICDDIR='' DESTDIR=$root "$here/install.sh" install "$1" >/dev/null
strip --strip-debug "$root/usr/bin/almacl" "$root/usr/lib/libalmacl.so"
gzip -9n "$root"/usr/share/man/man1/*
# Debian's zsh looks here for what packages bring.
mv "$root"/usr/share/zsh/{site-functions,vendor-completions}
install -D -m 644 -t "$root/lib/systemd/system" "$here"/{almacl-db.service,almacl.service,almacl.socket}
install -D "$here/almacl-generator.sh" "$root/lib/systemd/system-generators/almacl"
install -D -m 644 "$here/almacl.default" "$root/etc/default/almacl"
install -D -m 644 -t "$root/etc/almacl" "$here/daemon.toml"
install -D -m 644 "$here/almacl-db.default" "$root/etc/default/almacl-db"
install -D -m 644 -t "$root/usr/share/doc/almacl" "$here"/../{README,CHANGELOG}.md
cp -R "$here/../docs" "$here/kubernetes" "$root/usr/share/doc/almacl"

mkdir "$root/DEBIAN"
install -m 755 /dev/stdin "$root/DEBIAN/postinst" <<'SCRIPT'
#!/bin/sh
set -e
# The udev rules give cards to this group.
getent group almacl >/dev/null || groupadd --system almacl
# The daemon runs as this user, and its socket is this group's.
getent passwd almacl >/dev/null ||
  useradd --system --gid almacl --home-dir /nonexistent --shell /usr/sbin/nologin almacl
getent group almacl-users >/dev/null || groupadd --system almacl-users
SCRIPT
touch "$work/debian/control"
libraries=$(cd "$work" && dpkg-shlibdeps -O debian/almacl/usr/{bin/almacl,lib/libalmacl.so})
# The .icd file is not listed: a removal must take it away with the library that it names.
printf '%s\n' /etc/default/almacl{,-db} /etc/almacl/daemon.toml >"$root/DEBIAN/conffiles"
cat >"$root/DEBIAN/control" <<CONTROL
Package: almacl
Version: $version
Architecture: $architecture
Maintainer: The almacl project
Installed-Size: $(du -sk "$root" | cut -f1)
Depends: ${libraries#shlibs:Depends=}, ocl-icd-libopencl1 | libopencl1, passwd
Recommends: ca-certificates
Suggests: clang-19 | clang-18 | clang-15, llvm-spirv-19 | llvm-spirv-18 | llvm-spirv-15, verilator, g++
Provides: opencl-icd
Section: libs
Priority: optional
Description: OpenCL driver that makes an FPGA as easy to use as a GPU
 Programs run their own OpenCL C, or call built-in kernels by name. The driver
 fetches their images from a signed database and reconfigures the board. The
 almacl command builds such images, and publishes and serves the databases.
CONTROL
package=$2/almacl_${version}_$architecture.deb
dpkg-deb --root-owner-group -Zzstd -z9 --build "$root" "$package" >/dev/null
echo "$package"
