#!/usr/bin/env bash
# Runs go test on the whole module, passing on its arguments. It prints what
# failed, a line for each package, and the suites that had to be skipped.
set -euo pipefail
cd "$(dirname "$0")/.."
go test -json -timeout 40m "$@" ./... | go run ./internal/testenv/summary
