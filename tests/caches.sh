# shellcheck shell=bash
# The tests' caches. All clones share them, and reach them through links in build/.

TEST_CACHES=${XDG_CACHE_HOME:-$HOME/.cache}/inferry-tests
VERSIONS_OF_A_TOOL=2
MOST_POCL_MEGABYTES=256

# Usage: replace_with_link LINK FOLDER
replace_with_link() {
  mkdir -p "$(dirname "$1")"
  [[ -L "$1" ]] || rm -rf --one-file-system -- "$1"
  ln -sfn "$2" "$1"
}

# A digest of the names and sizes of a folder's files, less those that Python adds as it runs.
contents_of() {
  find "$1" -name __pycache__ -prune -o ! -type d -printf '%P %s\n' | LC_ALL=C sort | sha256sum
}

# Links to a folder that `FUNCTION FOLDER ARGUMENT...` has filled. The key covers the function's text,
# its arguments and the system. A folder that is unfinished or has changed since is filled anew, so
# that a package installed by hand cannot make up for one that is missing from the lists.
# Usage: link_cached LINK FUNCTION ARGUMENT...
link_cached() {
  local versions=$TEST_CACHES/tools/${1##*/} entry lock
  entry=$versions/$({ declare -f "$2" && echo "${@:3}" && uname -m && cat /etc/debian_version; } |
    sha256sum | cut -c -16)
  mkdir -p "$entry/files"
  exec {lock}<"$versions"
  flock "$lock"
  if ! contents_of "$entry/files" | cmp -s - "$entry/contents"; then
    echo "Installing $1"
    rm -rf --one-file-system -- "$entry"
    mkdir -p "$entry/files"
    "$2" "$entry/files" "${@:3}"
    contents_of "$entry/files" >"$entry/contents"
  fi
  touch "$entry"
  find "$versions" -mindepth 1 -maxdepth 1 -printf '%T@ %p\0' | sort -zrn |
    tail -zn "+$((VERSIONS_OF_A_TOOL + 1))" | cut -zd ' ' -f 2- | xargs -0r rm -rf --one-file-system --
  exec {lock}<&-
  replace_with_link "$1" "$entry/files"
}

# The engine keys its programs by their source, and bounds them. PoCL's own folder has no bound.
# Usage: link_kernel_cache LINK
link_kernel_cache() {
  local folder=$TEST_CACHES/kernels
  mkdir -p "$folder/pocl"
  (($(du -sm "$folder/pocl" | cut -f 1) <= MOST_POCL_MEGABYTES)) || rm -rf -- "${folder:?}"/pocl/*
  # These also depend on the host's code, which their keys leave out.
  find "$folder" \( -name 'verdict-*.bin' -o -name 'tuning-*.bin' \) -delete
  replace_with_link "$1" "$folder"
}
