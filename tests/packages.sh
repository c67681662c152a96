#!/usr/bin/env bash
# Builds the Debian packages, and tries them in fresh roots and in emulated machines.
# Usage: sudo tests/packages.sh [PYTEST_OPTION]...    after tests/run.sh
set -euo pipefail
cd "$(dirname "${BASH_SOURCE[0]}")/.."
source deploy/common.sh

deploy/packages.sh
install_packages cpio e2fsprogs ipxe-qemu kmod qemu-system-arm qemu-system-x86
PYTEST_TIMEOUT=${PYTEST_TIMEOUT:-3600} build/venv/bin/pytest -m packages -s "$@"
