#!/bin/sh
# Count a backend's instructions per transaction, stock and patched. See docs/benchmark.md.
exec "$(dirname "$(readlink -f "$0")")/run.sh" instructions "$@"
