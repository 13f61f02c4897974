#!/usr/bin/env bash
# The cycles of compiled kernels in simulation, and the LUTs of a vector addition in Yosys.

cargo test --locked --test verilog targets -- --ignored --nocapture
