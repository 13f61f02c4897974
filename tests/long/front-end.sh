#!/usr/bin/env bash
# Many more random kernels for the compiler's passes, and many more damaged modules and binaries for its readers.
cargo test --locked -p almacl-compiler --test front_end -- --ignored
