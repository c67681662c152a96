#!/usr/bin/env bash
# Installs what is missing, builds Inferry, serves a model, and shows its answer to a picture.
# Usage: deploy/quickstart.sh [MODEL_FILE [PHOTO]]
set -euo pipefail

if (($# > 2)) || [[ "${1:-}" == -* ]]; then
  echo "Usage: $0 [MODEL_FILE [PHOTO]]" >&2
  exit 2
fi
for file in "$@"; do
  if [[ ! -f "$file" ]]; then
    echo "There is no file \"$file\". Name a .tflite or .onnx file and perhaps a photo, or nothing for the bundled ones." >&2
    exit 1
  fi
done
own_model=${1:+$(realpath --no-symlinks -- "$1")}
photo=${2:+$(realpath --no-symlinks -- "$2")}
cd "$(dirname "${BASH_SOURCE[0]}")/.."
source deploy/common.sh

install_packages "${BUILD_PACKAGES[@]}" python3-pil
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
echo "To keep serving it, with a page for photos at http://localhost:8000/ and gRPC on port 8001:"
printf '  %q %q\n\n' "$bin/inferryd" "$model"

if [[ -z "$own_model" ]]; then
  photo=$PWD/deploy/demo/shapes.png
  "$bin/inferry" infer "$name" "$photo" --url "$url" --json |
    /usr/bin/python3 deploy/demo/show.py "$photo"
fi
if [[ -n "$photo" ]]; then
  "$bin/inferry" infer --url "$url" --draw "$work/answer.png" -- "$name" "$photo"
  echo "The picture with this drawn on it is $work/answer.png"
else
  echo "The answer to a made-up input:"
  "$bin/inferry" infer --random --url "$url" -- "$name"
fi
