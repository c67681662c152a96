#!/bin/sh
# Checks, tunes and times Inferry on this machine's GPU, or else on its CPU, and writes one report.
# It needs only an OpenCL driver, and goes on past a failure.
# Usage: report.sh [REPORT.md [SECONDS]]
# OCL_ICD_VENDORS may name a driver's .icd file. The exit status is 1 if a check failed, and 3 if none
# failed but some did not fit in the time, which is 470 seconds by default.
set -u

pack=$(dirname "$(readlink -f "$0")")
report=${1:-report.md}
seconds=${2:-470}
start=$(date +%s)
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
trap 'exit 130' INT TERM
export CACHE_DIRECTORY="$work/cache" INFERRY_TEST_CACHE="$work/cache"
export RUSTICL_ENABLE="${RUSTICL_ENABLE:-iris,radeonsi,panfrost,v3d,nouveau,asahi,freedreno}"
: >"$report" || exit 2
: >"$work/summary"
: >"$work/details"

# A driver shares our process and may need newer libraries than ours, so the machine's own come
# first. If those are too old for us, the programs run on the packed C library.
choose_libraries() {
  mkdir "$work/lib" "$work/bin"
  known=$(/sbin/ldconfig -p 2>/dev/null)
  for library in "$pack"/lib/lib*; do
    case "$known" in
      *"${library##*/} "*) ;;
      *) ln -s "$library" "$work/lib" ;;
    esac
  done
  # Other loaders read OCL_ICD_VENDORS in other ways.
  ln -sf "$pack/lib/libOpenCL.so.1" "$work/lib"
  bin=$pack/bin
  path=$work/lib${LD_LIBRARY_PATH:+:$LD_LIBRARY_PATH}
  if LD_LIBRARY_PATH=$path "$bin/inferry" --version >/dev/null 2>&1; then
    export LD_LIBRARY_PATH="$path"
    return
  fi
  # A program looks for the worker beside its own file, which is now the loader.
  bin=$work/bin
  cp "$pack/lib/loader" "$bin"
  export INFERRY_PACK="$pack" INFERRY_LOADER="$bin/loader"
  for program in "$pack"/bin/*; do
    cat >"$bin/${program##*/}" <<'END'
#!/bin/sh
exec "$INFERRY_LOADER" --library-path "$INFERRY_PACK/lib:${LD_LIBRARY_PATH:-}" "$INFERRY_PACK/bin/${0##*/}" "$@"
END
    chmod +x "$bin/${program##*/}"
  done
}

# Sets OCL_ICD_VENDORS to the first driver with a GPU, or else with any device, and `device` to its kind.
choose_driver() {
  # Containers get NVIDIA's library without its .icd file.
  echo libnvidia-opencl.so.1 >"$work/nvidia.icd"
  set -- /etc/OpenCL/vendors/*.icd "$work/nvidia.icd"
  [ -z "${OCL_ICD_VENDORS:-}" ] || set -- "$OCL_ICD_VENDORS"
  for device in gpu cpu; do
    for OCL_ICD_VENDORS; do
      export OCL_ICD_VENDORS
      "$bin/inferry" devices --json 2>/dev/null | grep -qi "\"type\": *\"$device\"" && return
    done
  done
  unset OCL_ICD_VENDORS
  return 1
}

# Usage: check TITLE PERCENT COMMAND...
# The command must end by that share of the whole time.
check() {
  title=$1 left=$((start + seconds * $2 / 100 - $(date +%s)))
  shift 2
  log=$(mktemp "$work/log.XXXXXX")
  status=124
  [ "$left" -le 0 ] || {
    timeout --kill-after 3 "$left" "$@" >"$log" 2>&1
    status=$?
  }
  case $status in
    0) verdict=ok ;;
    124) if grep -qE 'FAILED|WRONG' "$log"; then verdict=FAILED; else verdict="OUT OF TIME"; fi ;;
    *) verdict=FAILED ;;
  esac
  echo "| $title | $verdict |" | tee -a "$work/summary"
  printf '\n## %s: %s\n\n~~~\n%s\n~~~\n' "$title" "$verdict" "$(cat "$log")" >>"$work/details"
}

check_model() {
  name=${1##*/}
  if [ -d "$pack/goldens/$name" ]; then
    check "$name against its goldens" 45 "$bin/inferry" verify "$1" --device "$device" --rtol 1e-3 --atol 1e-3 \
      --input "$pack/goldens/$name"/input_*.npy --expect "$pack/goldens/$name"/output_*.npy
  fi
  for precision in $precisions; do
    check "$name, each layer in $precision" 45 "$bin/inferry" verify "$1" --device "$device" --precision "$precision"
  done
}

# Compiling takes most of their time, so each core takes a share.
check_operators() {
  shards=$(nproc) shard=0
  [ "$shards" -le 8 ] || shards=8
  while [ $shard -lt "$shards" ]; do
    check "operators, part $((shard + 1)) of $shards" 80 env GTEST_TOTAL_SHARDS="$shards" \
      GTEST_SHARD_INDEX=$shard "$bin/engine-tests" --gtest_brief=1 --gtest_filter="$tests" &
    shard=$((shard + 1))
  done
  wait
}

choose_libraries
if choose_driver; then
  precisions=fp32 tests='Wide/*/Avx2'
  [ "$device" = cpu ] || precisions="fp32 fp16" tests='Grid/*/Card'
  check "the device" 25 "$bin/inferry" devices --report --device "$device"
  for model in "$pack"/models/*; do check_model "$model"; done
  check_operators
  for model in "$pack"/models/*; do
    check "${model##*/}, times by layer" 100 "$bin/inferry" bench "$model" --device "$device" --layers
  done
  check "tuning" 100 "$bin/inferry" tune "$pack/models/mobilenet_v1_025_224_f32.tflite" --device "$device"
else
  check "finding a driver" 100 "$bin/inferry" devices --report
  echo "| finding a GPU or a CPU | FAILED |" >>"$work/summary"
fi

{
  printf '# Inferry report\n\nIt took %s seconds.\n\n| Check | Result |\n|---|---|\n' $(($(date +%s) - start))
  cat "$work/summary" "$work/details"
} >"$report"
echo "The report is in $report."
! grep -q FAILED "$work/summary" || exit 1
! grep -q 'OUT OF TIME' "$work/summary" || exit 3
