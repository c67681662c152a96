# shellcheck shell=bash
# Installs what the tests need, and builds them. Source it from the repository's root.
source deploy/common.sh
source tests/caches.sh

# Usage: stage NAME COMMAND...
stage() {
  local start=$SECONDS
  echo "== $1"
  "${@:2}"
  echo "== $1 took $((SECONDS - start)) s"
}

# Usage: make_venv FOLDER REQUIREMENT...
make_venv() {
  /usr/bin/python3 -m venv "$1"
  "$1/bin/pip" install --quiet --disable-pip-version-check --no-compile "${@:2}"
}

# Usage: link_venv LINK REQUIREMENTS_FILE
link_venv() {
  local requirements
  mapfile -t requirements < <(grep -v '^#' "$2")
  link_cached "$1" make_venv "${requirements[@]}"
}

# Puts the files of those Debian packages that this release has in a folder. Installing them would
# start their services, or register their drivers for every program.
# Usage: unpack FOLDER PACKAGE...
unpack() {
  local package as_root=()
  ((EUID == 0)) || as_root=(sudo)
  "${as_root[@]}" apt-get update -qq
  for package in "${@:2}"; do
    [[ -n "$(apt-cache show "$package" 2>/dev/null)" ]] || continue
    (cd "$1" && apt-get download -qq -o APT::Sandbox::User=root "$package")
    dpkg-deb --extract "$1/$package"_*.deb "$1"
    dpkg-deb --field "$1/$package"_*.deb Depends >>"$1/depends"
    rm "$1/$package"_*.deb
  done
}

# Usage: link_unpacked LINK PACKAGE...
link_unpacked() {
  local libraries
  link_cached "$1" unpack "${@:2}"
  # The libjs packages serve only the web pages, and those with +llvm are virtual.
  mapfile -t libraries < <(tr , '\n' <"$1/depends" | awk '$1 ~ /^lib/ && $1 !~ /^libjs|[+]llvm/ { print $1 }')
  install_packages "${libraries[@]}"
}

# Usage: from_conda FOLDER PACKAGE
from_conda() {
  rmdir "$1"
  micromamba create --quiet --yes --prefix "$1" --channel conda-forge "$2"
}

# Writes build/drivers/NAME.icd, which OCL_ICD_VENDORS can name, if the library is there.
# Usage: offer_driver NAME LIBRARY
offer_driver() {
  [[ ! -e "$2" ]] || realpath "$2" >"build/drivers/$1.icd"
}

install_tools() {
  local tool
  install_packages "${BUILD_PACKAGES[@]}" ca-certificates libgmock-dev libgtest-dev python3-venv \
    curl git chromium chromium-driver clang iproute2 man-db systemd
  link_venv build/venv tests/requirements.txt
  # From Debian 13, promtool is a package of its own, and there are no Oclgrind and Intel driver.
  link_unpacked build/servers haproxy prometheus promtool
  link_unpacked build/drivers/debian mesa-opencl-icd oclgrind intel-opencl-icd
  # The clang of Mesa's libclc compiles the GPUs' kernels without a GPU.
  install_packages "clang-$(grep -oP -m1 'libclc-\K[0-9]+' build/drivers/debian/depends)"
  # Debian 12 lacks these, or has them too old. A test whose tool is neither here nor on the PATH is
  # skipped outside CI.
  if command -v micromamba >/dev/null; then
    for tool in actionlint docker-compose grpcurl; do
      link_cached "build/$tool" from_conda "$tool"
    done
    link_cached build/drivers/conda from_conda pocl-cpu
    link_cached build/drivers/conda-6 from_conda pocl-cpu=6.0
  fi
  rm -f build/drivers/*.icd
  offer_driver rusticl build/drivers/debian/usr/lib/*/libRusticlOpenCL.so.1
  offer_driver oclgrind build/drivers/debian/usr/lib/oclgrind/liboclgrind-rt-icd.so
  offer_driver pocl-conda build/drivers/conda/lib/libpocl.so.2
  offer_driver pocl-6 build/drivers/conda-6/lib/libpocl.so.2
  link_kernel_cache build/test-cache
}

stage "tools" install_tools
stage "build" build release -DINFERRY_TESTS=ON ${CI:+-DINFERRY_WERROR=ON}
