#!/usr/bin/env bash
# Installs what a make target needs and this machine lacks. Usage: setup.sh build|demo|test
set -euo pipefail

packages=()
# Usage: need PACKAGE COMMAND...; the command succeeds if the package, or its like, is there.
need() {
  "${@:2}" >/dev/null 2>&1 || packages+=("$1")
}
has_loader() {
  [[ $(PATH="$PATH:/sbin:/usr/sbin" ldconfig -p) == *libOpenCL.so.1* ]]
}

if ! command -v cargo >/dev/null; then
  echo "almacl is built with Rust 1.95 or later, and there is no cargo here. See https://rustup.rs" >&2
  exit 1
fi
need build-essential command -v cc
if [[ $1 != build ]]; then
  need ocl-icd-libopencl1 has_loader
fi
if [[ $1 == test ]]; then
  need ocl-icd-opencl-dev test -e /usr/include/CL/cl_icd.h -a -e "$(cc -print-file-name=libOpenCL.so)"
  need pocl-opencl-icd test -e /etc/OpenCL/vendors/pocl.icd
  for program in clinfo openssl shellcheck; do
    need "$program" command -v "$program"
  done
  # The system's pyopencl uses the system's loader; PyPI's brings its own.
  for module in pyopencl:pyopencl pytest:pytest pil:PIL venv:ensurepip; do
    need "python3-${module%:*}" /usr/bin/python3 -c "import ${module#*:}"
  done
fi

if ((${#packages[@]} > 0)); then
  if ! command -v apt-get >/dev/null; then
    echo "Install this system's equivalents of these Debian packages: ${packages[*]}" >&2
    exit 1
  fi
  echo "Installing ${packages[*]}"
  apt=(env DEBIAN_FRONTEND=noninteractive apt-get -qq -o DPkg::Lock::Timeout=300)
  ((EUID == 0)) || apt=(sudo "${apt[@]}")
  "${apt[@]}" update
  "${apt[@]}" install -y --no-install-recommends "${packages[@]}"
fi

if [[ $1 == test ]]; then
  { cargo clippy --version && cargo fmt --version; } >/dev/null 2>&1 || rustup component add clippy rustfmt
  venv=${CARGO_TARGET_DIR:-target}/venv
  if ! cmp -s scripts/requirements.txt "$venv/requirements.txt"; then
    /usr/bin/python3 -m venv --system-site-packages "$venv"
    "$venv/bin/pip" install --quiet --requirement scripts/requirements.txt
    cp scripts/requirements.txt "$venv"
  fi
fi
