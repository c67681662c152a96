#!/usr/bin/env bash
# Runs the README's two commands on the last commit, as an ordinary user of a bare Debian system.
# Usage: sudo tests/fresh_root.sh bookworm|trixie
set -euo pipefail
cd "$(dirname "${BASH_SOURCE[0]}")/.."
source deploy/common.sh
source deploy/roots.sh

if (($# != 1 || EUID != 0)) || [[ ! "$1" =~ ^(bookworm|trixie)$ ]]; then
  echo "Usage: sudo $0 bookworm|trixie" >&2
  exit 2
fi
install_packages debian-archive-keyring mmdebstrap

root=build/roots/fresh-$1
home=$root/home/newcomer
make_root "$root" "$1" --include=ca-certificates,passwd,sudo --dpkgopt=force-unsafe-io
# With these it reaches the mirrors as this machine does.
for path in /etc/hosts /etc/pip.conf /usr/local/share/ca-certificates; do
  [[ ! -e "$path" ]] || cp -r --dereference --parents "$path" "$root"
done
echo 'newcomer ALL=(ALL) NOPASSWD: ALL' >"$root/etc/sudoers.d/newcomer"
in_root "$root" sh -ec 'update-ca-certificates && useradd --create-home newcomer'
git clone --quiet --no-hardlinks . "$home/inferry"
[[ ! -d ../shared ]] || cp -r --dereference ../shared "$home"
in_root "$root" chown -R newcomer: /home/newcomer

for command in deploy/quickstart.sh tests/run.sh; do
  in_root "$root" su --login newcomer --command "cd inferry && $command"
done
echo "Both commands passed. The root stays in $root."
