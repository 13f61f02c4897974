#!/usr/bin/env bash
# Random kernels: the CPU code against the interpreter, and against PoCL.

cargo test --locked --test cpu random -- --ignored
