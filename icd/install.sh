#!/usr/bin/env bash
# Puts the driver, the command, its manual, the udev rules and the .icd file in place, or takes them away.
# Usage: install.sh install|uninstall BUILD_FOLDER, with PREFIX, and perhaps ICDDIR and DESTDIR, set.
set -euo pipefail

: "${PREFIX:?}"
# The shell leaves the tilde in `make install PREFIX=~/.local` alone, and loaders need a full path.
prefix=$(realpath --no-symlinks --canonicalize-missing "${PREFIX/#\~/$HOME}")
system_vendors=/etc/OpenCL/vendors
# udev reads /usr/local/lib too. Under any other prefix the rules are there to be copied.
rules=$prefix/lib/udev/rules.d/70-almacl.rules
case $prefix in
  /usr | /usr/local) vendors=${ICDDIR:-$system_vendors} ;;
  *) vendors=${ICDDIR:-$prefix$system_vendors} ;;
esac
library=$prefix/lib/libalmacl.so
command=$prefix/bin/almacl
root=${DESTDIR:-}
manual=$prefix/share/man/man1
declare -A completions=(
  [bash]=$prefix/share/bash-completion/completions/almacl
  [zsh]=$prefix/share/zsh/site-functions/_almacl
  [fish]=$prefix/share/fish/vendor_completions.d/almacl.fish
)

if [[ $1 == uninstall ]]; then
  rm -f -- "$root$library" "$root$command" "$root$vendors/almacl.icd" "$root$rules" "$root$manual"/almacl{,-*}.1
  for file in "${completions[@]}"; do
    rm -f -- "$root$file"
  done
  exit
fi
if [[ ! -f $2/libalmacl.so ]]; then
  echo "There is nothing in $2 to install. Run 'make build' first." >&2
  exit 1
fi
install -D -m 644 "$2/libalmacl.so" "$root$library"
install -D -m 755 "$2/almacl" "$root$command"
install -D -m 644 <(echo "$library") "$root$vendors/almacl.icd"
install -D -m 644 "$(dirname "$0")/70-almacl.rules" "$root$rules"
umask 022
mkdir -p "$root$manual"
"$2/almacl" manual "$root$manual"
for shell in "${!completions[@]}"; do
  install -D -m 644 <("$2/almacl" completions "$shell") "$root${completions[$shell]}"
done
echo "Installed $command, $library and $vendors/almacl.icd"
if [[ $vendors != "$system_vendors" ]]; then
  echo "Loaders look in $system_vendors. Copy almacl.icd there, or start programs with 'almacl run'."
fi
