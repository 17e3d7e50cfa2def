#!/usr/bin/env bash
# Builds the last release from the repository's history, for the upgrade test.
#
#   release.sh   leaves its checkout, with dist/image.tar and bin/kubectl-cmdrun, in dist/last-release
source "$(dirname "$0")/lib.sh"
cd "$ROOT"

COMMIT=37e5788

build() { # build DIR COMMIT
  git cat-file -e "$2^{commit}" || die "the clone lacks the commit $2: run git fetch --unshallow"
  say "building the release $2"
  mkdir -p "$1"
  git archive "$2" | tar -x -C "$1"
  quietly make -C "$1" image plugin VERSION=last-release
}

(($# == 0)) || usage
# Outside the checkout, where no tool of this module takes it for its own code.
install_once build "$CACHE/last-release" $COMMIT
mkdir -p dist
ln -sfn "$CACHE/last-release" dist/last-release
