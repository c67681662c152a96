#!/usr/bin/env bash
# Times Inferry's engine against other runtimes, which it first installs in build/venv-bench.
# Usage: tests/bench/runtimes.sh [--help] [OPTION]... [MODEL]...
set -euo pipefail

bench=$(dirname "${BASH_SOURCE[0]}")
venv=$bench/../../build/venv-bench
if ! cmp -s "$bench/requirements.txt" "$venv/installed.txt"; then
  /usr/bin/python3 -m venv "$venv"
  "$venv/bin/pip" install --quiet --disable-pip-version-check -r "$bench/requirements.txt" >&2
  cp "$bench/requirements.txt" "$venv/installed.txt"
fi
exec "$venv/bin/python" "$bench/runtimes.py" "$@"
