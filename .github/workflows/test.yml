name: test

on:
  push:
    branches: [main]
  pull_request:
  schedule:
    - cron: '17 3 * * 0'
  workflow_dispatch:

permissions:
  contents: read

concurrency:
  group: ${{ github.workflow }}-${{ github.event_name }}-${{ github.ref }}
  cancel-in-progress: ${{ github.event_name == 'pull_request' }}

jobs:
  test:
    if: github.event_name != 'schedule'
    runs-on: ubuntu-24.04
    timeout-minutes: 120
    # The NUMA guest takes its kernel from Debian, and lint depends on its linters' versions.
    container:
      image: debian:12
      # Something must reap orphans, gdb attaches to servers, and parallel queries use /dev/shm.
      options: --init --cap-add SYS_PTRACE --cap-add SYS_NICE --shm-size 2g
    steps:
      - name: Install Python and git
        run: |
          apt-get update
          apt-get install -y --no-install-recommends ca-certificates git python3
      - uses: actions/checkout@v4
        with:
          persist-credentials: false
      - name: Install micromamba, which Debian lacks, for conda-forge's pgvector
        uses: mamba-org/setup-micromamba@v2
        with:
          init-shell: none
          micromamba-binary-path: /usr/local/bin/micromamba
      - name: Run the tests, which install the rest
        run: .ci/run
      - name: Keep the logs
        if: failure()
        uses: actions/upload-artifact@v4
        with:
          name: logs
          path: results/test

  long:
    if: github.event_name == 'schedule' || github.event_name == 'workflow_dispatch'
    runs-on: ubuntu-24.04
    timeout-minutes: 360
    strategy:
      fail-fast: false
      matrix:
        stages: [check-world, meson no-libnuma sanitizers, numa-long, package, prefixes]
    container:
      image: debian:12
      # The tests of the package make namespaces and mounts.
      options: --init --privileged --shm-size 2g
    steps:
      - name: Install Python and git
        run: |
          apt-get update
          apt-get install -y --no-install-recommends ca-certificates git python3
      - uses: actions/checkout@v4
        with:
          persist-credentials: false
      - name: Run the tests, which install the rest
        run: .ci/run ${{ matrix.stages }}
      - name: Keep the logs
        if: failure()
        uses: actions/upload-artifact@v4
        with:
          name: logs of ${{ matrix.stages }}
          path: results/test
