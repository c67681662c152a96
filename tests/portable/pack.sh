#!/usr/bin/env bash
# Packs the built programs, their libraries and a few models with goldens, for report.sh to run on
# another Linux machine. It needs what tests/run.sh builds.
# Usage: tests/portable/pack.sh ARCHIVE.tar.gz
set -euo pipefail

if (($# != 1)); then
  echo "Usage: $0 ARCHIVE.tar.gz" >&2
  exit 2
fi
archive=$(realpath "$1")
cd "$(dirname "${BASH_SOURCE[0]}")/../.."

MOST_BYTES=$((60 << 20))
PROGRAMS=(build/release/bin/{inferry,inferryd,inferry-worker,engine-tests})
FLOAT_MODELS=(mnist.onnx mobilenet_v1_025_224_f32.tflite ppocr_v3_det_dbnet_dynamic.onnx yolox_nano_coco_416.onnx)
# Runtimes differ too much on these for goldens, so only their layers are compared.
QUANTIZED_MODELS=(mlperf_tiny_resnet_cifar10_int8.tflite mobilenet_v1_025_128_uint8.tflite)

scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
pack=$scratch/inferry-report
mkdir -p "$pack"/{bin,lib,models,goldens}
install --strip "${PROGRAMS[@]}" "$pack/bin"
install tests/portable/report.sh "$pack"
ldd "${PROGRAMS[@]}" | awk '$2 == "=>" { print $3 }' | sort -u | xargs cp --dereference -t "$pack/lib"
cp --dereference "$(ldd "${PROGRAMS[0]}" | awk '$1 ~ /^\// { print $1 }')" "$pack/lib/loader"
# Older drivers link these, which must come from the same C library as the rest.
libc=$(ldd "${PROGRAMS[0]}" | awk '$1 == "libc.so.6" { print $3 }')
cp --dereference "${libc%/*}"/lib{dl.so.2,pthread.so.0,rt.so.1,util.so.1} "$pack/lib"
for model in "${FLOAT_MODELS[@]}" "${QUANTIZED_MODELS[@]}"; do
  cp --no-preserve=mode "../shared/models/$model" "$pack/models"
done
for model in "${FLOAT_MODELS[@]}"; do
  cp -r --no-preserve=mode "../shared/goldens/${model%.*}/0" "$pack/goldens/$model"
done

tar --create --gzip --file "$archive" --directory "$scratch" inferry-report
bytes=$(stat --format %s "$archive")
if ((bytes > MOST_BYTES)); then
  echo "The pack has $bytes bytes; the limit is $MOST_BYTES." >&2
  exit 1
fi
echo "$archive has $((bytes >> 20)) MiB. Unpack it, and run inferry-report/report.sh."
