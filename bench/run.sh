#!/bin/sh
# Compare the patched server with stock. See docs/benchmark.md, or --help.
bench=$(dirname "$(readlink -f "$0")")
case ${1-} in
    micro | drop | resize | warm | replacement | instructions | sharing) module=$1; shift;;
    advice) module=replacement.advice; shift;;
    report) module=publish; shift;;
    *) module=throughput;;
esac
export PYTHONIOENCODING=:replace  # a workload's name may not fit the locale
PYTHONPATH="$bench:$bench/../scripts" exec python3 -m "bufbench.$module" "$@"
