# shellcheck shell=bash
# What the quick start and the test script share. Source it from the repository's root.

# shellcheck disable=SC2034  # The scripts that source this use it.
BUILD_PACKAGES=(
  ccache cmake g++ ninja-build pkg-config
  flatbuffers-compiler protobuf-compiler protobuf-compiler-grpc
  libabsl-dev libboost-dev libcli11-dev libflatbuffers-dev libgrpc++-dev libjpeg-dev libonnx-dev
  libprotobuf-dev libsimdjson-dev libspdlog-dev libspng-dev libssl-dev libsystemd-dev libxxhash-dev
  libzip-dev nlohmann-json3-dev ocl-icd-opencl-dev prometheus-cpp-dev zlib1g-dev pocl-opencl-icd
  fonts-dejavu-core libcurl4-openssl-dev libfreetype-dev libpcre2-dev libutf8proc-dev
)

# Installs those of the named Debian packages that are missing.
install_packages() {
  if ! command -v apt-get >/dev/null; then
    echo "This script needs Debian or Raspberry Pi OS. Elsewhere, install the likes of: $*" >&2
    return 1
  fi
  local package missing=() as_root=()
  for package in "$@"; do
    if [[ "$(dpkg-query -W -f '${db:Status-Status}' "$package" 2>/dev/null)" != installed ]]; then
      missing+=("$package")
    fi
  done
  ((${#missing[@]} > 0)) || return 0
  echo "Installing ${missing[*]}"
  ((EUID == 0)) || as_root=(sudo)
  "${as_root[@]}" apt-get update -qq
  "${as_root[@]}" env DEBIAN_FRONTEND=noninteractive \
    apt-get install -y -qq --no-install-recommends "${missing[@]}"
}

# A compiler takes up to 1 GB, which a small board does not have for each core.
build_jobs() {
  local gigabytes cores
  gigabytes=$(awk '/^MemAvailable/ { print int($2 / 1000000) }' /proc/meminfo)
  cores=$(nproc)
  echo $((gigabytes < 1 ? 1 : gigabytes < cores ? gigabytes : cores))
}

# Usage: build PRESET [CMAKE_OPTION]...
build() {
  cmake --preset "$@" --log-level=WARNING >/dev/null
  cmake --build --preset "$1" --parallel "$(build_jobs)"
}
