name: CI
on:
  push: { branches: [main] }
  pull_request:
permissions: { contents: read }
jobs:
  test:
    runs-on: ubuntu-24.04
    timeout-minutes: 30
    strategy:
      matrix: { node: ['20.20', '24'] }
    steps:
      - uses: actions/checkout@v4
        # The upgrade test builds earlier releases from the history.
        with: { fetch-depth: 0 }
      - uses: actions/setup-node@v4
        with: { node-version: '${{ matrix.node }}', cache: npm }
      - uses: mamba-org/setup-micromamba@v2
      - name: Allow the user namespaces that the kubelet tests run in
        run: sudo sysctl -w kernel.apparmor_restrict_unprivileged_userns=0
      - run: bash .ci/run
