# shellcheck shell=bash disable=SC2034
# Sourced by every script in this directory.
set -euo pipefail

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

# Fills DIR from conda-forge, unless it holds these packages already.
conda_install() { # conda_install DIR PACKAGE...
  local dir=$1
  shift
  [[ $(cat "$dir/.packages" 2>/dev/null) != "$*" ]] || return 0
  say "installing $*"
  rm -rf "$dir"
  micromamba create --yes --quiet --prefix "$dir" --override-channels --channel conda-forge "$@" >/dev/null
  echo "$*" >"$dir/.packages"
}

# Prints the usage block of the running script: its comment lines that are indented.
usage() { sed -n 's/^#  //p' "$0" >&2; exit 2; }

[[ $CLUSTER =~ ^[a-z0-9][-a-z0-9]{0,29}$ ]] || die "COMMANDRUN_CLUSTER must be up to 30 lower-case letters, digits and dashes"
