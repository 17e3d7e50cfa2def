#!/usr/bin/env bash
# Runs the README's two commands as a stranger would: in a clone of HEAD, with an empty cache, and without
# the Debian packages that the native node installs. Those are removed in an overlay in a private mount
# namespace, so the machine keeps them. Go's own caches stay, since they are keyed by content.
#
#   fresh.sh   it takes no arguments
source "$(dirname "$0")/lib.sh"

hide_packages() {
  local dir packages
  for dir in /etc /usr /var; do
    mkdir -p "$WORK"/{upper,work}$dir
    mount -t overlay -o "lowerdir=$dir,upperdir=$WORK/upper$dir,workdir=$WORK/work$dir" overlay $dir
  done
  read -ra packages < <(hack/node.sh packages)
  quietly dpkg --purge --force-depends "${packages[@]}"
  # While other packages still ask for them, apt refuses to upgrade a library along the way.
  sed -i -E "/^Depends:.* ($(IFS='|'; echo "${packages[*]}"))([ ,]|$)/d" /var/lib/dpkg/status
  rm -rf /var/lib/apt/lists/*
  hash -r
  ! have socat || die "socat is still on PATH, so this would not show that it gets installed"
}

expect() { # expect FILE TEXT
  grep --quiet --fixed-strings "$2" "$1" || die "expected \"$2\" in:"$'\n'"$(<"$1")"
}

check_failed_start() {
  say "breaking etcd, which the failed start must name"
  printf '#!/bin/sh\necho "the disk is on fire"; exit 1\n' >"$COMMANDRUN_CACHE/node/debs/root/usr/bin/etcd"
  ! hack/cluster.sh up 2>"$WORK/failure" || die "the node started without etcd"
  expect "$WORK/failure" "etcd keeps exiting"
  expect "$WORK/failure" "the disk is on fire"
}

check() { # check DRIVER
  trap 'make demo-down' EXIT
  [[ $1 == kind ]] || hide_packages
  # This suite needs every tool that `make test` installs.
  make test PACKAGES=./controllers ARGS=-ginkgo.label-filter=python
  make demo | tee "$WORK/demo"
  tail -n 1 "$WORK/demo" >"$WORK/output"
  expect "$WORK/output" "hello"
  make demo-down
  [[ $1 == kind ]] || check_failed_start
}

if [[ ${1:-} == _check ]]; then
  check "$2"
  exit
fi
(($# == 0)) || usage

# Beside the cache, because /tmp may be in memory or an overlay itself.
mkdir -p "$CACHE"
WORK=$(mktemp -d "$CACHE/fresh.XXXX")
trap 'rm -rf "$WORK"' EXIT
git clone --quiet "$ROOT" "$WORK/clone"
cd "$WORK/clone"
GOCACHE=$(go env GOCACHE)
PATH=${PATH//"$ROOT/bin/tools:"/}
export WORK GOCACHE COMMANDRUN_CACHE=$WORK/cache COMMANDRUN_CLUSTER=fresh CONDA_PKGS_DIRS=$WORK/conda
unset COMMANDRUN_DRIVER COMMANDRUN_NODE KUBEBUILDER_ASSETS KUBECONFIG MAKEFLAGS MAKELEVEL
if docker info >/dev/null 2>&1; then
  say "Docker answers, so the demo uses kind and there are no packages to remove"
  hack/fresh.sh _check kind
else
  unshare --mount hack/fresh.sh _check node
fi
