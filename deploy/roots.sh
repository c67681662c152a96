# shellcheck shell=bash
# Debian systems in folders, to build and to try packages in. Needs root and mmdebstrap.

# Usage: make_root FOLDER SUITE [MMDEBSTRAP_OPTION]...
# DEBIAN_MIRROR replaces Debian's default mirror.
make_root() {
  local root=$1 suite=$2
  shift 2
  remove_root "$root"
  mkdir -p "$(dirname "$root")"
  unshare --mount mmdebstrap --quiet --variant=apt --skip=cleanup/apt/lists "$@" \
    "$suite" "$root" ${DEBIAN_MIRROR:+"$DEBIAN_MIRROR"}
}

# Usage: in_root FOLDER COMMAND...
# What it mounts and starts lives in namespaces of its own, and ends with the command. The folder
# becomes their real root, because the kernel refuses user namespaces in a plain chroot.
in_root() {
  # shellcheck disable=SC2016  # The inner shell expands them.
  unshare --mount --pid --fork --kill-child sh -ec '
    root=$1 && shift
    mount --bind "$root" "$root"
    mount -t devpts -o newinstance,ptmxmode=666 devpts "$root/dev/pts"
    mount -t tmpfs tmpfs "$root/dev/shm"
    mount -t proc proc "$root/proc"
    mount -t sysfs -o ro sysfs "$root/sys"
    cd "$root" && mount --move . /
    exec chroot . env -i PATH=/usr/sbin:/usr/bin HOME=/root LC_ALL=C.UTF-8 \
      DEBIAN_FRONTEND=noninteractive "$@"' sh "$@"
}

remove_root() {
  [[ -e "$1" ]] || return 0
  if findmnt --list --noheadings --output TARGET | grep -F -- "$(realpath "$1")/"; then
    echo "Unmount that before $1 can be removed." >&2
    return 1
  fi
  rm -rf --one-file-system -- "$1"
}
