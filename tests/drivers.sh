#!/usr/bin/env bash
# Runs all operator tests, and real models, with the grid kernels and on other OpenCL drivers.
# It needs what tests/run.sh installs and builds, and with a cold cache it compiles for hours.
# Usage: tests/drivers.sh [pocl-grid] [rusticl] [pocl-conda] [units] [spills]
set -euo pipefail
cd "$(dirname "${BASH_SOURCE[0]}")/.."

OPERATOR_TESTS=(tests/e2e/engine/test_{operators,onnx_models,onnx_node_cases}.py)
# One daemon compiles every operator's model before it is ready.
export PYTEST_TIMEOUT=14400

failed=()

# Usage: check NAME ICD_FILE [PYTEST_ARGUMENT]...
check() {
  local name=$1 icd=$2
  shift 2
  echo "== $name"
  if [[ ! -e "$icd" ]]; then
    echo "$icd is missing; tests/run.sh makes it" >&2
    failed+=("$name")
  elif ! OCL_ICD_VENDORS=$icd build/venv/bin/pytest "$@"; then
    failed+=("$name")
  fi
}

# Usage: check_driver NAME
check_driver() {
  local icd="$PWD/build/drivers/$1.icd"
  check "operators on $1" "$icd" "${OPERATOR_TESTS[@]}"
  check "models on $1" "$icd" tests/e2e/engine/test_drivers.py -m drivers -k "$1"
}

(($# > 0)) || set -- pocl-grid rusticl pocl-conda units spills
for part in "$@"; do
  case "$part" in
    pocl-grid)
      INFERRY_TEST_FLAGS="--family grid" check "operators and conformance with grid kernels on PoCL" \
        /etc/OpenCL/vendors/pocl.icd "${OPERATOR_TESTS[@]}" tests/e2e/engine/test_real_models.py
      ;;
    rusticl) RUSTICL_ENABLE=llvmpipe check_driver rusticl ;;
    pocl-conda) check_driver pocl-conda ;;
    units)
      check "unit tests on rusticl and Oclgrind" /etc/OpenCL/vendors/pocl.icd \
        tests/e2e/engine/test_kernels_elsewhere.py -m drivers
      ;;
    spills)
      check "the GPU makers' compilers" /etc/OpenCL/vendors/pocl.icd tests/e2e/engine/test_gpu_code.py -m drivers
      ;;
    *)
      echo "Usage: $0 [pocl-grid] [rusticl] [pocl-conda] [units] [spills]" >&2
      exit 2
      ;;
  esac
done

if ((${#failed[@]} > 0)); then
  printf 'Failed: %s\n' "${failed[@]}" >&2
  exit 1
fi
echo "All drivers passed."
