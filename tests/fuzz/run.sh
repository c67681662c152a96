#!/usr/bin/env bash
# Builds the fuzzers under ASan and UBSan, and runs each for ten minutes. Run tests/run.sh first.
# Usage: tests/fuzz/run.sh [--seconds N] [--jobs N] [TARGET]...
set -euo pipefail
cd "$(dirname "${BASH_SOURCE[0]}")/../.."
source deploy/common.sh

install_packages clang-22 libclang-rt-22-dev llvm-22
build fuzz
PYTHONPATH=tests/e2e/support:deploy/demo exec build/venv/bin/python tests/fuzz/run.py "$@"
