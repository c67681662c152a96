#!/usr/bin/env bash
# Installs what is missing, builds Inferry, and runs the tests.
# Usage: tests/run.sh [--full]
#   --full  also runs the slow checks: the unit tests under sanitizers, and perf_analyzer.
set -euo pipefail

if (($# > 1)) || [[ "${1:---full}" != --full ]]; then
  echo "Usage: $0 [--full]" >&2
  exit 2
fi
cd "$(dirname "${BASH_SOURCE[0]}")/.."
source deploy/common.sh

# Usage: make_venv FOLDER REQUIREMENTS
make_venv() {
  cmp -s "$2" "$1/installed.txt" && return
  /usr/bin/python3 -m venv "$1"
  "$1/bin/pip" install --quiet --disable-pip-version-check -r "$2"
  cp "$2" "$1/installed.txt"
}

install_packages "${BUILD_PACKAGES[@]}" ca-certificates libgmock-dev libgtest-dev python3-venv curl
make_venv build/venv tests/requirements.txt
# Debian has no grpcurl. Without it, here or on the PATH, its test is skipped outside CI.
if [[ ! -x build/grpcurl/bin/grpcurl ]] && command -v micromamba >/dev/null; then
  micromamba create --quiet --yes --prefix "$PWD/build/grpcurl" --channel conda-forge grpcurl
fi
build release -DINFERRY_TESTS=ON ${CI:+-DINFERRY_WERROR=ON}

ctest --test-dir build/release --parallel "$(nproc)" --output-on-failure --no-tests=error
build/venv/bin/pytest

if (($# == 1)); then
  build sanitize -DINFERRY_TESTS=ON
  # GCC 12's runtime may misjudge a loaded library's thread-local memory, and then crashes at exit.
  ASAN_OPTIONS=intercept_tls_get_addr=0 LSAN_OPTIONS="suppressions=$PWD/tests/lsan.supp" \
    ctest --test-dir build/sanitize --parallel "$(nproc)" --output-on-failure --no-tests=error
  # Debian's gRPC and PoCL are not built for it, and the simulations have one thread.
  build sanitize-threads
  TSAN_OPTIONS="suppressions=$PWD/tests/tsan.supp" \
    build/sanitize-threads/bin/serving-tests --gtest_brief=1 --gtest_filter='-*Fleet*:Simulated*'
  install_packages libb64-0d
  make_venv build/venv-perf-analyzer tests/requirements-perf-analyzer.txt
  build/venv/bin/pytest -m full
fi
