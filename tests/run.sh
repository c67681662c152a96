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

# Usage: unit_tests PRESET
unit_tests() {
  ctest --test-dir "build/$1" --parallel "$(nproc)" --output-on-failure --no-tests=error
}

sanitized_unit_tests() {
  build sanitize -DINFERRY_TESTS=ON
  # GCC 12's runtime may misjudge a loaded library's thread-local memory, and then crashes at exit.
  # It would also unmap the signal stack that LLVM gives a thread that builds a program.
  ASAN_OPTIONS=intercept_tls_get_addr=0:use_sigaltstack=0 \
    LSAN_OPTIONS="suppressions=$PWD/tests/lsan.supp" unit_tests sanitize
  # Debian's gRPC and PoCL are not built for it, and the simulations have one thread.
  build sanitize-threads
  TSAN_OPTIONS="suppressions=$PWD/tests/tsan.supp" \
    build/sanitize-threads/bin/serving-tests --gtest_brief=1 --gtest_filter='-*Fleet*:Simulated*'
}

stage "unit tests" unit_tests release
# A file's tests share its daemons, so they stay in one process.
stage "end-to-end tests" build/venv/bin/pytest --numprocesses "$(build_jobs)" --dist loadfile \
  --durations 10

if (($# == 1)); then
  stage "sanitizers" sanitized_unit_tests
  install_packages libb64-0d
  link_venv build/venv-perf-analyzer tests/requirements-perf-analyzer.txt
  PYTEST_TIMEOUT=${PYTEST_TIMEOUT:-1800} stage "slow tests" build/venv/bin/pytest -m full
  stage "other drivers" tests/drivers.sh
fi
