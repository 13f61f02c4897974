#!/usr/bin/env bash
# Builds image.bit for a LiteX board. ALMACL_LITEX_TOOLS names a Python environment with the packages of
# requirements.txt. `almacl build` sets it; to make one yourself, run:
#
#   python3 -m venv tools && tools/bin/pip install --no-deps --requirement requirements.txt
set -euo pipefail
cd "$(dirname "$0")"

"${ALMACL_LITEX_TOOLS:-tools}/bin/python" flow.py
