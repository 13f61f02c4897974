#!/usr/bin/env bash
# Builds the first release from git, and has it fill a database with its images for the rtl board. Today's driver must
# pass its self-test on those.

release=6338f6b
build=$(realpath "${CARGO_TARGET_DIR:-target}")
old=$build/released
if [[ ! -d $old/source ]]; then
  mkdir -p "$old/unpacking"
  git archive "$release" | tar --extract --directory "$old/unpacking"
  mv "$old/unpacking" "$old/source"
fi
# Only the images matter, and they are the same without optimisation.
CARGO_PROFILE_DEV_OPT_LEVEL=0 cargo build --locked --manifest-path "$old/source/Cargo.toml" --target-dir "$old/target"

RELEASED_COMMAND=$old/target/debug/almacl "$PYTHON" -m pytest -q -m long tests/python/test_released.py
