#!/usr/bin/env bash
# Dense sweeps of the compiler's built-in functions and of its arithmetic for hardware.
cargo test --locked -p almacl-compiler --test library -- --ignored --nocapture
