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
  confinement:
    name: Confinement table (${{ matrix.os }})
    strategy:
      fail-fast: false
      matrix:
        os: [ubuntu-24.04, macos-15]
    runs-on: ${{ matrix.os }}
    timeout-minutes: 45
    steps:
      - uses: actions/checkout@v4
        with:
          persist-credentials: false
      - uses: actions/setup-go@v5
        with:
          go-version: 1.26.x
          check-latest: true
      - name: Install bubblewrap, and allow user namespaces on this runner
        if: runner.os == 'Linux'
        run: |
          sudo apt-get update -q
          sudo apt-get install -qy bubblewrap
          sudo sysctl kernel.apparmor_restrict_unprivileged_userns=0
      - name: Examine the machine
        run: go run ./cmd/usher doctor
      # Root runs the table both as itself and as an ordinary user.
      - name: Run the table
        run: sudo env "PATH=$PATH" CI=true go test -count=1 -timeout=40m ./internal/test/conformance

  apparmor:
    name: AppArmor profile
    runs-on: ubuntu-24.04
    timeout-minutes: 15
    steps:
      - uses: actions/checkout@v4
        with:
          persist-credentials: false
      - uses: actions/setup-go@v5
        with:
          go-version: 1.26.x
          check-latest: true
      - name: Install usher where user namespaces are restricted
        run: |
          CGO_ENABLED=0 go build -o "$RUNNER_TEMP/usher" ./cmd/usher
          sudo install "$RUNNER_TEMP/usher" /usr/bin/usher
          sudo sysctl kernel.apparmor_restrict_unprivileged_userns=1
      - name: Without the profile, nothing starts
        run: |
          if usher run --backend native -- true 2>"$RUNNER_TEMP/refusal"; then exit 1; fi
          grep AppArmor "$RUNNER_TEMP/refusal"
      - name: With it, the native backend works
        run: |
          usher doctor --apparmor-profile | sudo tee /etc/apparmor.d/usher
          sudo apparmor_parser -r /etc/apparmor.d/usher
          usher run --backend native -- true

  checks:
    name: All checks
    runs-on: ubuntu-24.04
    timeout-minutes: 90
    steps:
      - uses: actions/checkout@v4
        with:
          persist-credentials: false
      - uses: actions/setup-go@v5
        with:
          go-version: 1.26.x
          check-latest: true
      - uses: actions/setup-node@v4
        with:
          node-version: 24
      - uses: mamba-org/setup-micromamba@v2
      - name: Install uv, and allow user namespaces on this runner
        run: |
          pipx install uv
          sudo sysctl kernel.apparmor_restrict_unprivileged_userns=0
      - name: Run the checks
        run: sudo env "PATH=$PATH" USHER_TEST_TOOLS=/var/cache/usher-test .ci/run
