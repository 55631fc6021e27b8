name: CI

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

concurrency:
  group: ${{ github.workflow }}-${{ github.ref }}
  cancel-in-progress: true

jobs:
  checks:
    runs-on: ubuntu-24.04
    # The formatter's and the linter's verdicts depend on their versions, so the system is the one that we develop on.
    container:
      image: debian:12
      # Ray's and Chromium's tests make network namespaces, and Ray keeps its objects in shared memory.
      options: --cap-add SYS_ADMIN --security-opt seccomp=unconfined --security-opt apparmor=unconfined --shm-size 2g
    timeout-minutes: 90
    env:
      CCACHE_DIR: /tmp/ccache
      CCACHE_MAXSIZE: 1G
      CCACHE_COMPILERCHECK: content
    steps:
      - name: Install make and git
        run: |
          apt-get update -qq
          apt-get install -qq -y --no-install-recommends ca-certificates git make zstd
          git config --global --add safe.directory '*'
      - uses: actions/checkout@v4
      - uses: actions/cache@v4
        with:
          path: /tmp/ccache
          key: ccache-${{ github.sha }}
          restore-keys: ccache-
      - name: Run every check
        run: .ci/run
      - name: Build the wheel
        run: make wheel
      - uses: actions/upload-artifact@v4
        with:
          name: wheel
          path: dist/*.whl
          if-no-files-found: error
