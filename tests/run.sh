#!/usr/bin/env bash
# Installs what is missing, builds Inferry, and runs the tests.
# Usage: tests/run.sh [--full]
#   --full  also runs the slow checks: the unit tests under sanitizers, perf_analyzer, and
#           tests/drivers.sh.
set -euo pipefail

if (($# > 1)) || [[ "${1:---full}" != --full ]]; then
  echo "Usage: $0 [--full]" >&2
  exit 2
fi
cd "$(dirname "${BASH_SOURCE[0]}")/.."
source tests/prepare.sh

ctest --test-dir build/release --parallel "$(nproc)" --output-on-failure --no-tests=error
build/venv/bin/pytest

if (($# == 1)); then
  build sanitize -DINFERRY_TESTS=ON
  # GCC 12's runtime may misjudge a loaded library's thread-local memory, and then crashes at exit.
  # It would also unmap the signal stack that LLVM gives a thread that builds a program.
  ASAN_OPTIONS=intercept_tls_get_addr=0:use_sigaltstack=0 \
    LSAN_OPTIONS="suppressions=$PWD/tests/lsan.supp" \
    ctest --test-dir build/sanitize --parallel "$(nproc)" --output-on-failure --no-tests=error
  # Debian's gRPC and PoCL are not built for it, and the simulations have one thread.
  build sanitize-threads
  TSAN_OPTIONS="suppressions=$PWD/tests/tsan.supp" \
    build/sanitize-threads/bin/serving-tests --gtest_brief=1 --gtest_filter='-*Fleet*:Simulated*'
  install_packages libb64-0d
  make_venv build/venv-perf-analyzer tests/requirements-perf-analyzer.txt
  build/venv/bin/pytest -m full
  tests/drivers.sh
fi
