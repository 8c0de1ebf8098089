#!/bin/sh
# Compare the patched server's throughput with stock's. See docs/benchmark.md, or --help.
bench=$(dirname "$(readlink -f "$0")")
PYTHONPATH="$bench:$bench/../scripts" exec python3 -m bufbench.throughput "$@"
