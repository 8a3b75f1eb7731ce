name: Scheduled checks

on:
  schedule:
    - cron: "17 3 * * *"
  workflow_dispatch:

permissions:
  contents: read

jobs:
  fuzz:
    name: Fuzz
    runs-on: ubuntu-24.04
    timeout-minutes: 300
    steps:
      - uses: actions/checkout@v4
        with:
          persist-credentials: false
      - uses: actions/setup-go@v5
        with:
          go-version: 1.26.x
          check-latest: true
      - name: Allow user namespaces on this runner
        run: sudo sysctl kernel.apparmor_restrict_unprivileged_userns=0
      - run: scripts/fuzz 3m
      - name: Keep the inputs that failed
        if: failure()
        uses: actions/upload-artifact@v4
        with:
          name: fuzz-inputs
          path: "**/testdata/fuzz/"

  vulnerabilities:
    name: Known vulnerabilities
    runs-on: ubuntu-24.04
    timeout-minutes: 20
    steps:
      - uses: actions/checkout@v4
        with:
          persist-credentials: false
      - uses: actions/setup-go@v5
        with:
          go-version: 1.26.x
          check-latest: true
      - run: go install golang.org/x/vuln/cmd/govulncheck@latest
      - name: Check the code of both systems
        run: |
          CGO_ENABLED=0 GOOS=linux govulncheck ./...
          CGO_ENABLED=0 GOOS=darwin govulncheck ./...
