#!/usr/bin/env bash
# Installs what is missing, builds Inferry, serves a model, and shows the answer to one request.
# Usage: deploy/quickstart.sh [MODEL_FILE]
set -euo pipefail

if (($# > 1)) || [[ "${1:-}" == -* ]]; then
  echo "Usage: $0 [MODEL_FILE]" >&2
  exit 2
fi
if (($# == 1)) && [[ ! -f "$1" ]]; then
  echo "There is no file \"$1\". Name a .tflite or .onnx file, or nothing for the bundled model." >&2
  exit 1
fi
own_model=${1:+$(realpath --no-symlinks -- "$1")}
cd "$(dirname "${BASH_SOURCE[0]}")/.."
source deploy/common.sh

install_packages "${BUILD_PACKAGES[@]}" python3-numpy
build release

model=${own_model:-$PWD/deploy/demo/shapes.tflite}
name=$(basename -- "$model")
name=${name%.*}
bin=$PWD/build/release/bin
work=$PWD/build/quickstart
mkdir -p "$work"
: >"$work/inferryd.log"

echo
echo "Starting the daemon. The first start compiles the model's kernels."
"$bin/inferryd" "$model" --grpc-port 0 --http-port 0 --metrics-port 0 2>>"$work/inferryd.log" &
daemon=$!
trap 'kill "$daemon" 2>/dev/null && wait "$daemon"' EXIT
until grep -q ' ready$' "$work/inferryd.log"; do
  if ! kill -0 "$daemon" 2>/dev/null; then
    tail -n 1 "$work/inferryd.log" >&2
    exit 1
  fi
  sleep 0.1
done
cat "$work/inferryd.log"
url=$(sed -n 's/.* gRPC on \([^,]*\),.*/\1/p' "$work/inferryd.log")

echo
if [[ -n "$own_model" ]]; then
  echo "The answer to a made-up input:"
  "$bin/inferry" infer --random --url "$url" -- "$name"
else
  /usr/bin/python3 deploy/demo/show.py draw "$work/image.npy"
  "$bin/inferry" infer "$name" "$work/image.npy" --url "$url" --out "$work" | tail -n 1
  /usr/bin/python3 deploy/demo/show.py answer "$work/image.npy" "$work/output_0.npy" \
    --png "$work/answer.png"
fi

echo
echo "To keep serving it, with HTTP on port 8000 and gRPC on 8001:"
printf '  %q %q\n' "$bin/inferryd" "$model"
