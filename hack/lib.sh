# shellcheck shell=bash disable=SC2034
# Sourced by every script in this directory.
#
# errexit misses a failure in any but the last command of `a && b`, in a function that is called there or
# in a condition, and in a $(...) that is an argument. So each step stands alone, and output is assigned
# to a variable before it is used.
set -euo pipefail
# The bash of macOS is too old for this.
((BASH_VERSINFO[0] < 5)) || shopt -s inherit_errexit

ROOT=$(cd "$(dirname "${BASH_SOURCE[0]}")/.." && pwd)
CACHE=${COMMANDRUN_CACHE:-${XDG_CACHE_HOME:-$HOME/.cache}/commandrun}
KUBERNETES=1.34.3
CLUSTER=${COMMANDRUN_CLUSTER:-commandrun}
CLUSTER_DIR=$CACHE/clusters/$CLUSTER
# What the tests expect of their debian:12, beyond the base system.
DEBIAN_PACKAGES="python3 git procps less make curl"
export PATH=$ROOT/bin/tools:$PATH

say() { echo "==> $*" >&2; }
die() { echo "error: $*" >&2; exit 1; }
have() { command -v "$1" >/dev/null; }
need() { "$ROOT/hack/tools.sh" "$@"; }

# Runs a program, and shows what it printed only if it fails.
quietly() {
  local output
  output=$("$@" 2>&1) || die "$* failed:"$'\n'"$(tail -n 20 <<<"$output")"
}

# Points this shell at the development cluster.
use_cluster() {
  local exports
  exports=$("$ROOT/hack/cluster.sh" env)
  eval "$exports"
}

# Has INSTALLER fill DIR, unless that was completed before with the same arguments.
install_once() { # install_once INSTALLER DIR ARGUMENT...
  local dir=$2 wanted="${*:3}"
  [[ $(cat "$dir/.packages" 2>/dev/null) != "$wanted" ]] || return 0
  rm -rf "$dir"
  "$@"
  echo "$wanted" >"$dir/.packages"
}

from_conda() {
  say "installing ${*:2}"
  quietly micromamba create --yes --quiet --prefix "$1" --override-channels --channel conda-forge "${@:2}"
}

from_source() {
  say "building ${*: -1} (minutes, once)"
  GOBIN=$1 CGO_ENABLED=0 quietly go install -trimpath "${@:2}"
}

from_pypi() {
  say "installing ${*:2}"
  quietly python3 -m venv "$1"
  quietly "$1/bin/pip" install "${@:2}"
}

conda_install() { install_once from_conda "$@"; } # conda_install DIR PACKAGE...
go_install() { install_once from_source "$@"; }   # go_install DIR [FLAG...] PACKAGE@VERSION...
pip_install() { install_once from_pypi "$@"; }    # pip_install DIR REQUIREMENT...

# Prints the usage block of the running script: its comment lines that are indented.
usage() { sed -n 's/^#  //p' "$0" >&2; exit 2; }

[[ $CLUSTER =~ ^[a-z0-9][-a-z0-9]{0,29}$ ]] || die "COMMANDRUN_CLUSTER must be up to 30 lower-case letters, digits and dashes"
