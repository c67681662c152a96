# shellcheck shell=bash
# What runs in place of the commands that test_docs_examples.py lists in NOT_RUN. Each function
# gets the command's words, as the docs have them.

# What systemd would start.
start_service() {
  local command
  command=$(sed -n 's/^ExecStart=//p' "/usr/local/lib/systemd/system/$1.service")
  eval "${command:?}"
}

# The package's files and user, from the build.
set_up_as_the_package_does() {
  cmake --install build/release >/dev/null
  ln -s /usr/local/share/inferry /usr/share/inferry
  systemd-sysusers inferry.conf
  mkdir -p /etc/inferry /var/lib/inferry/models
  cp /usr/share/inferry/inferry.textproto /etc/inferry
}

install_from_the_build() {
  local file=${*: -1}
  file=${file#./}
  grep -qx "Package: ${file%%_*}" deploy/debian/control
  set_up_as_the_package_does
  start_service inferry
}

enable_and_start_the_unit() {
  [[ $4 == --now ]]
  systemctl --root=/ enable --quiet "${*: -1}"
  start_service "${*: -1}"
}

restart_the_unit() {
  stop_servers
  start_service "${*: -1}"
}

run_without_installing_or_building() (
  # shellcheck disable=SC2317  # The script calls them.
  { dpkg-query() { echo installed; } && cmake() { :; }; }
  export -f dpkg-query cmake
  # The tests' Pillow stands for Debian's.
  PYTHONPATH=$(python -c 'import site; print(*site.getsitepackages(), sep=":")') "$@"
)

link_what_was_pulled() {
  ln -s "$HOME/${3##*/}" "$(value_of --out "$@")"
}

check_the_script() {
  [[ -x $CHECKOUT/$1 ]]
  bash -n "$CHECKOUT/$1"
}

# It checks its arguments first, and then refuses a user who is not root.
check_the_arguments() {
  local refusal
  refusal=$(! unshare --user "${@:2}" 2>&1)
  [[ $refusal == *"needs root"* ]]
}

# Usage: value_of FLAG WORD...
value_of() { printf '%s\n' "${@:2}" | sed -n "/^$1\$/{n;p}"; }

check_the_build() {
  grep -qF "$*" "$(value_of -f "$@")"
  grep -q "image: $(value_of -t "$@")\$" deploy/fleet/compose.yaml
}

check_the_container() {
  local ports folder
  grep -qF -- "-t ${*: -1} " deploy/fleet/Dockerfile
  ports=$(value_of -p "$@" | cut -d: -f3)
  grep -qx "EXPOSE $(seq -s ' ' "${ports%-*}" "${ports#*-}")" deploy/fleet/Dockerfile
  value_of -v "$@" | cut -d: -f2 | while read -r folder; do
    grep -E '^(CMD|ENV) ' deploy/fleet/Dockerfile | grep -qE "[=\"]$folder(\"|\$)"
  done
}

print_the_composition() {
  env "$1" docker-compose -f "$(value_of -f "$@")" config --format json
}
