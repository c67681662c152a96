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

# Puts a Debian package's files in build/servers. Installing it would start its service.
# Usage: unpack_server PACKAGE
unpack_server() {
  local folder=build/servers libraries as_root=()
  ((EUID == 0)) || as_root=(sudo)
  if [[ ! -e "$folder/$1.unpacked" ]]; then
    mkdir -p "$folder"
    if ! (cd "$folder" && apt-get download -qq "$1" 2>/dev/null); then
      "${as_root[@]}" apt-get update -qq
      (cd "$folder" && apt-get download -qq "$1")
    fi
    dpkg-deb --extract "$folder/$1"_*.deb "$folder"
    dpkg-deb --field "$folder/$1"_*.deb Depends >"$folder/$1.unpacked"
    rm "$folder/$1"_*.deb
  fi
  # The libjs packages serve only the web pages.
  mapfile -t libraries < <(tr , '\n' <"$folder/$1.unpacked" | awk '$1 ~ /^lib/ && $1 !~ /^libjs/ { print $1 }')
  install_packages "${libraries[@]}"
}

install_packages "${BUILD_PACKAGES[@]}" ca-certificates libgmock-dev libgtest-dev python3-venv curl \
  clang man-db systemd
make_venv build/venv tests/requirements.txt
unpack_server haproxy
unpack_server prometheus
# From Debian 13 it is a package of its own.
[[ -x build/servers/usr/bin/promtool ]] || unpack_server promtool
# Debian 12 lacks these, or has them too old. A test whose tool is neither here nor on the PATH is
# skipped outside CI.
for tool in actionlint docker-compose grpcurl; do
  if [[ ! -x "build/$tool/bin/$tool" ]] && command -v micromamba >/dev/null; then
    micromamba create --quiet --yes --prefix "$PWD/build/$tool" --channel conda-forge "$tool"
  fi
done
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
