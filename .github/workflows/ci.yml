name: CI

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

concurrency:
  group: ${{ github.workflow }}-${{ github.ref }}
  cancel-in-progress: ${{ github.event_name == 'pull_request' }}

jobs:
  test:
    name: Python ${{ matrix.python }}
    runs-on: ubuntu-24.04
    timeout-minutes: 40
    strategy:
      fail-fast: false
      matrix:
        python: ["3.11", "3.15"]
    steps:
      - uses: actions/checkout@v5
        with:
          persist-credentials: false

      # Ubuntu forbids this by default, and the setting reaches into containers.
      - name: Let an ordinary user start bubblewrap
        run: sudo sysctl -w kernel.apparmor_restrict_unprivileged_userns=0

      # Debian, because Ubuntu's chromium is only a stub for a snap. Privileged, because the tests
      # make namespaces, mount /proc and trace processes. A job's own `container` would leave no
      # way to run the step above.
      - name: Run .ci/run
        env:
          IMAGE: python:${{ matrix.python }}-bookworm
        run: >-
          docker run --rm --init --privileged --shm-size=1g --volume "$PWD:/source:ro" "$IMAGE"
          sh -c 'cp -r /source /clone && exec /clone/.ci/run'
