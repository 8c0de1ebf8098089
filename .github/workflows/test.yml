name: test

on:
  push:
    branches: [main]
  pull_request:
  workflow_dispatch:

permissions:
  contents: read

concurrency:
  group: ${{ github.workflow }}-${{ github.ref }}
  cancel-in-progress: ${{ github.event_name == 'pull_request' }}

jobs:
  test:
    runs-on: ubuntu-24.04
    timeout-minutes: 120
    # The NUMA guest takes its kernel from Debian, and lint depends on its linters' versions.
    container:
      image: debian:12
      # Something must reap orphans, gdb attaches to servers, and parallel queries use /dev/shm.
      options: --init --cap-add SYS_PTRACE --cap-add SYS_NICE --shm-size 2g
    steps:
      - name: Install Python, git, and what the tests of the package would skip without
        run: |
          apt-get update
          apt-get install -y --no-install-recommends ca-certificates dpkg-dev git python3
      - uses: actions/checkout@v4
        with:
          persist-credentials: false
      - name: Run the tests, which install the rest
        run: scripts/test
      - name: Keep the logs
        if: failure()
        uses: actions/upload-artifact@v4
        with:
          name: logs
          path: results/test
