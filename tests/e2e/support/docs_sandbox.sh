# shellcheck shell=bash
# The shell in which an example of the docs runs. docs_reader.py sources it in new user, mount,
# network and process namespaces, so the default ports are free and every process ends with it.

# Leaves the machine read-only, with private system folders and no way to its systemd or Docker.
# Usage: isolate WRITABLE_FOLDER...
isolate() {
  local folder layers
  if (($$ != 1)); then
    echo "These mounts need namespaces of their own." >&2
    exit 1
  fi
  ip link set lo up
  for folder; do mount --bind "$folder" "$folder"; done
  for folder in /run /usr/local /var/lib /var/cache; do mount -t tmpfs tmpfs "$folder"; done
  # The originals belong to users that the namespace does not have, so they cannot be changed.
  mkdir -p /run/layers/etc/upper/systemd/system/multi-user.target.wants
  (
    cd /run/layers/etc/upper || exit
    echo "root:x:0:0::$HOME:/bin/sh" >passwd
    echo "root:x:0:" >group
    echo "127.0.0.1 localhost" >hosts
    touch shadow gshadow .pwd.lock
  )
  for folder in /etc /usr/share; do
    layers=/run/layers$folder
    mkdir -p "$layers"/{upper,work}
    mount -t overlay -o "lowerdir=$folder,upperdir=$layers/upper,workdir=$layers/work" overlay "$folder"
  done
  mount -o remount,bind,ro /
  cd "$PWD" || exit
}

# The namespace has one user, who is root.
sudo() {
  if [[ $1 == -u ]]; then
    id "$2" >/dev/null
    shift 2
  fi
  "$@"
}

# A reader leaves a server running, and goes on in another terminal once it says that it is ready.
# Usage: serve READY_PATTERN PROGRAM ARGUMENT...
servers=()
serve() {
  local log=$LOGS/$2.log
  : >"$log"
  env "${@:2}" 2>>"$log" &
  until grep -q "$1" "$log"; do
    if ! kill -0 $! 2>/dev/null; then
      cat "$log" >&2
      wait $!
      return
    fi
    sleep 0.02
  done
  servers+=($!)
}

inferryd() {
  serve ' ready$\|no model could be loaded' inferryd "$@"
  if grep 'no model could be loaded' "$LOGS/inferryd.log" >&2; then return 1; fi
}
prometheus() { serve 'Server is ready' prometheus "$@"; }

stop_servers() {
  local server
  for server in "${servers[@]}"; do
    kill "$server"
    wait "$server"
  done
  servers=()
}
