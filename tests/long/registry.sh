#!/usr/bin/env bash
# The hardware of the registry's kernels in OpenCL C, and the three larger examples, on the rtl board.

"$PYTHON" -m pytest -q -m long tests/python/test_opencl_kernels.py tests/python/test_examples.py
