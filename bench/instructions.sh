#!/bin/sh
# Count a backend's instructions per transaction, stock and patched. See docs/benchmark.md.
bench=$(dirname "$(readlink -f "$0")")
PYTHONPATH="$bench:$bench/../scripts" exec python3 -m bufbench.instructions "$@"
