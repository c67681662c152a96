#!/usr/bin/env bash
# Builds Debian packages into build/packages/SUITE, each set in a root of its own.
# Usage: sudo deploy/packages.sh [SUITE:ARCHITECTURE]...
# The default is bookworm (Debian 12) and trixie (13), each for amd64 and arm64.
set -euo pipefail
cd "$(dirname "${BASH_SOURCE[0]}")/.."
source deploy/common.sh
source deploy/roots.sh

declare -A RELEASES=([bookworm]=12 [trixie]=13)
(($# > 0)) || set -- {bookworm,trixie}:{amd64,arm64}
for target; do
  if [[ ! "$target" =~ ^(bookworm|trixie):(amd64|arm64)$ ]]; then
    echo "Usage: sudo $0 [bookworm|trixie:amd64|arm64]..." >&2
    exit 2
  fi
done
if ((EUID != 0)); then
  echo "Making roots needs root: sudo $0 $*" >&2
  exit 1
fi
install_packages debian-archive-keyring mmdebstrap

# Another architecture than this machine's is cross-compiled, so nothing is emulated.
build_packages() {
  local suite=$1 architecture=$2
  local root=build/roots/build-$1-$2 out=build/packages/$1
  # The root stays for the next build, and so does its compiler cache.
  [[ -x "$root/usr/bin/ccache" ]] ||
    make_root "$root" "$suite" --include=ccache --dpkgopt=force-unsafe-io
  remove_root "$root/src"
  mkdir -p "$root/src/inferry" "$out"
  cp -r CMakeLists.txt LICENSE README.md clients config deploy docs engine protos scheduler server \
    deploy/debian "$root/src/inferry"
  # An upgrade to the next release of Debian must see a newer package.
  sed -i "1s/) stable;/+deb${RELEASES[$suite]}) $suite;/" "$root/src/inferry/debian/changelog"
  in_root "$root" sh -ec "
    cd /src/inferry
    dpkg --add-architecture $architecture
    apt-get update -qq
    [ $architecture = $(dpkg --print-architecture) ] ||
      apt-get install -y -qq --no-install-recommends crossbuild-essential-$architecture
    apt-get build-dep -y -qq --no-install-recommends --host-architecture $architecture ./
    CCACHE_DIR=/var/cache/ccache dpkg-buildpackage --build=binary --no-sign \
      --host-arch $architecture --jobs=$(build_jobs)"
  rm -f "$out"/*_"$architecture".deb
  cp "$root"/src/*.deb "$out"
}

for target; do
  build_packages "${target%:*}" "${target#*:}"
done
if [[ -n "${SUDO_UID:-}" ]]; then
  chown "$SUDO_UID:" build
  chown -R "$SUDO_UID:" build/packages
fi
ls build/packages/*/*.deb
