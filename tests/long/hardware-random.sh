#!/usr/bin/env bash
# Generated hardware against the interpreter: each feature with other lanes and buses, and 200 random kernels.

cargo test --locked --test verilog features -- --ignored

# Most of the time goes into building the simulations, so each core takes 20 kernels at a time.
for first in $(seq 0 20 180); do
  echo "ALMACL_SEEDS=$first..$((first + 20))"
done | xargs --max-procs "$(nproc)" -I SEEDS env SEEDS cargo test --locked --test verilog random -- --ignored --nocapture
