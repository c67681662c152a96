# shellcheck shell=bash
# Installs what the tests need, and builds them. Source it from the repository's root.
source deploy/common.sh

# Usage: make_venv FOLDER REQUIREMENTS
make_venv() {
  cmp -s "$2" "$1/installed.txt" && return
  /usr/bin/python3 -m venv "$1"
  "$1/bin/pip" install --quiet --disable-pip-version-check -r "$2"
  cp "$2" "$1/installed.txt"
}

# Puts a Debian package's files in a folder. Installing it would start its service, or register
# its driver for every program.
# Usage: unpack FOLDER PACKAGE
unpack() {
  local folder=$1 package=$2 libraries as_root=()
  ((EUID == 0)) || as_root=(sudo)
  if [[ ! -e "$folder/$package.unpacked" ]]; then
    mkdir -p "$folder"
    if ! (cd "$folder" && apt-get download -qq "$package" 2>/dev/null); then
      "${as_root[@]}" apt-get update -qq
      (cd "$folder" && apt-get download -qq "$package")
    fi
    dpkg-deb --extract "$folder/$package"_*.deb "$folder"
    dpkg-deb --field "$folder/$package"_*.deb Depends >"$folder/$package.unpacked"
    rm "$folder/$package"_*.deb
  fi
  # The libjs packages serve only the web pages, and those with +llvm are virtual.
  mapfile -t libraries < <(tr , '\n' <"$folder/$package.unpacked" | awk '$1 ~ /^lib/ && $1 !~ /^libjs|[+]llvm/ { print $1 }')
  install_packages "${libraries[@]}"
}

# Usage: from_conda FOLDER PACKAGE
from_conda() {
  if [[ ! -s "$1/conda-meta/history" ]] && command -v micromamba >/dev/null; then
    micromamba create --quiet --yes --prefix "$PWD/$1" --channel conda-forge "$2"
  fi
}

# Writes build/drivers/NAME.icd, which OCL_ICD_VENDORS can name, if the library is there.
# Usage: offer_driver NAME LIBRARY
offer_driver() {
  [[ ! -e "$2" ]] || realpath "$2" >"build/drivers/$1.icd"
}

install_packages "${BUILD_PACKAGES[@]}" ca-certificates libgmock-dev libgtest-dev python3-venv curl git \
  chromium chromium-driver clang iproute2 man-db systemd
make_venv build/venv tests/requirements.txt
unpack build/servers haproxy
unpack build/servers prometheus
# From Debian 13 it is a package of its own.
[[ -x build/servers/usr/bin/promtool ]] || unpack build/servers promtool
# Debian 12 lacks these, or has them too old. A test whose tool is neither here nor on the PATH is
# skipped outside CI.
for tool in actionlint docker-compose grpcurl; do
  from_conda "build/$tool" "$tool"
done
unpack build/drivers/debian mesa-opencl-icd
# Debian 13 has none. Apt's lists are there by now.
if [[ -e build/drivers/debian/oclgrind.unpacked ]] || apt-cache show oclgrind &>/dev/null; then
  unpack build/drivers/debian oclgrind
fi
# For compiling the GPUs' kernels without one: the clang of Mesa's libclc, and Intel's compiler, which
# Debian 13 lacks.
install_packages "clang-$(grep -oP -m1 'libclc-\K[0-9]+' build/drivers/debian/mesa-opencl-icd.unpacked)"
if [[ -e build/drivers/debian/intel-opencl-icd.unpacked ]] || apt-cache show intel-opencl-icd &>/dev/null; then
  unpack build/drivers/debian intel-opencl-icd
fi
from_conda build/drivers/conda pocl-cpu
from_conda build/drivers/conda-6 pocl-cpu=6.0
offer_driver rusticl build/drivers/debian/usr/lib/*/libRusticlOpenCL.so.1
offer_driver oclgrind build/drivers/debian/usr/lib/oclgrind/liboclgrind-rt-icd.so
offer_driver pocl-conda build/drivers/conda/lib/libpocl.so.2
offer_driver pocl-6 build/drivers/conda-6/lib/libpocl.so.2
build release -DINFERRY_TESTS=ON ${CI:+-DINFERRY_WERROR=ON}
