#!/usr/bin/env bash
# Runs the tests that `make test` leaves out. Usage: test-long.sh [PART]
#
# Each part is a script, tests/long/PART.sh, which installs what only it needs and runs its tests.
# It starts in the repository's root, after `cargo build`, with these variables:
#   PYTHON  the Python that has pytest
#   TOOLS   the folder for programs that are unpacked rather than installed
#
# A part that needs a file from outside names a variable for it, in a comment such as `# Needs: NAME`. If that
# is not set, the part fails when it is asked for by name, and is left out of a run of all the parts.
set -euo pipefail
cd "$(dirname "$0")/.."

scripts=(tests/long/*.sh)
if [[ -n ${1:-} ]]; then
  if [[ ! -f tests/long/$1.sh ]]; then
    echo "There is no part named '$1'. The parts are:" >&2
    basename --suffix=.sh "${scripts[@]}" >&2
    exit 1
  fi
  scripts=("tests/long/$1.sh")
fi

scripts/setup.sh test
cargo build --locked
target=$(realpath "${CARGO_TARGET_DIR:-target}")
export PYTHON=$target/venv/bin/python TOOLS=$target/tools

failed=()
for script in "${scripts[@]}"; do
  part=$(basename --suffix=.sh "$script")
  variable=$(sed -n 's/^# Needs: //p' "$script")
  if [[ -z ${1:-} && -n $variable && -z ${!variable:-} ]]; then
    echo "Leaving out the part '$part', which needs $variable."
    continue
  fi
  echo "Running the part '$part'."
  bash -euo pipefail "$script" || failed+=("$part")
done
if ((${#failed[@]} > 0)); then
  echo "These parts failed: ${failed[*]}" >&2
  exit 1
fi
