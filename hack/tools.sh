#!/usr/bin/env bash
# Puts pinned programs into bin/tools. It needs no root.
#
#   tools.sh NAME...   a tool of hack/tools/go.mod, kubectl, helm, actionlint, or envtest (for KUBEBUILDER_ASSETS)
source "$(dirname "$0")/lib.sh"

BIN=$ROOT/bin/tools

# Leaves a right link alone, since another make may be using it.
link() { [[ $(readlink "$BIN/$2") == "$1" ]] || ln -sfn "$1" "$BIN/$2"; }

go_tool() {
  local name=$1 package
  [[ $BIN/$name -nt $ROOT/hack/tools/go.mod ]] && return
  package=$(go -C "$ROOT/hack/tools" list tool | grep "/$name\$") || die "hack/tools/go.mod has no tool named $name"
  say "building $name"
  go -C "$ROOT/hack/tools" build -o "$BIN/$name" "$package"
  touch "$BIN/$name"
}

# conda-forge has the API server for Linux only.
use_conda() { [[ $(uname) == Linux ]] && have micromamba; }

envtest() {
  local dir=$CACHE/envtest
  if use_conda; then
    conda_install "$dir" kubernetes-{server,client}="$KUBERNETES" etcd
    dir=$dir/bin
  else
    go_tool setup-envtest
    dir=$(setup-envtest use "${KUBERNETES%.*}.x" --bin-dir "$dir-download" -p path) ||
      die "cannot download the API server and etcd: install micromamba, which takes them from conda-forge"
  fi
  link "$dir" envtest
}

# For programs whose dependencies conflict with those of hack/tools/go.mod.
standalone() { # standalone NAME VERSION CONDA_PACKAGE GO_PACKAGE
  local name=$1 version=$2 dir=$CACHE/$1-$2
  if use_conda; then
    conda_install "$dir" "$3=$version"
  elif [[ ! -x $dir/bin/$name ]]; then
    say "building $name"
    GOBIN=$dir/bin go install "$4@v$version"
  fi
  link "$dir/bin/$name" "$name"
}

(($#)) || usage
mkdir -p "$BIN"
for name; do
  case $name in
    envtest) envtest ;;
    kubectl) envtest; link envtest/kubectl kubectl ;;
    helm) standalone helm 4.2.0 kubernetes-helm helm.sh/helm/v4/cmd/helm ;;
    actionlint) standalone actionlint 1.7.12 actionlint github.com/rhysd/actionlint/cmd/actionlint ;;
    *) go_tool "$name" ;;
  esac
done
