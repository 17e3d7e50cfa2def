#!/usr/bin/env bash
# Puts pinned programs into bin/tools. It needs no root.
#
#   tools.sh NAME...   a tool of hack/tools/go.mod, kubectl, helm, actionlint, shellcheck, runsc, ruff, uv,
#                      python3, node, tmux or weed; envtest or envtest-oldest, which are directories for KUBEBUILDER_ASSETS;
#                      venv-GROUP, which has the Python package and that group of its pyproject.toml;
#                      or node_modules, which has the MCP client for TypeScript
source "$(dirname "$0")/lib.sh"

BIN=$ROOT/bin/tools
OLDEST_KUBERNETES=1.31.4

# Leaves a right link alone, since another make may be using it.
link() { [[ $(readlink "$BIN/$2") == "$1" ]] || ln -sfn "$1" "$BIN/$2"; }

go_tool() {
  local name=$1 tools package
  [[ ! $BIN/$name -nt $ROOT/hack/tools/go.mod ]] || return 0
  say "building $name"
  tools=$(go -C "$ROOT/hack/tools" list tool)
  package=$(grep "/$name\$" <<<"$tools") || die "hack/tools/go.mod has no tool named $name"
  go -C "$ROOT/hack/tools" build -o "$BIN/$name" "$package"
  touch "$BIN/$name"
}

# conda-forge has the API server for Linux only.
use_conda() { [[ $(uname) == Linux ]] && have micromamba; }

envtest() { # envtest NAME VERSION
  local dir=$CACHE/$1
  if use_conda; then
    conda_install "$dir" kubernetes-{server,client}="$2" etcd
    dir=$dir/bin
  else
    go_tool setup-envtest
    dir=$(setup-envtest use "${2%.*}.x" --bin-dir "$dir-download" -p path) ||
      die "cannot download the API server and etcd: install micromamba, which takes them from conda-forge"
  fi
  link "$dir" "$1"
}

# For programs whose dependencies conflict with those of hack/tools/go.mod.
standalone() { # standalone NAME CONDA_PACKAGE GO_PACKAGE
  local name=$1 dir=$CACHE/$1
  if [[ -n $2 ]] && use_conda; then
    conda_install "$dir" "$2"
    dir=$dir/bin
  else
    go_install "$dir" "$3"
  fi
  link "$dir/$name" "$name"
}

# The machine's own will do.
interpreter() { # interpreter NAME CONDA_PACKAGE LOWEST_VERSION
  ! have "$1" || [[ $3 && $(printf '%s\n' "$3" "$("$1" --version | tr -dc 0-9.)" | sort -V | head -n 1) != "$3" ]] || return 0
  use_conda || die "the tests need $1${3:+ $3 or later}: install it"
  standalone "$1" "$2" ""
}

python_tool() { # python_tool NAME VERSION
  need python3
  pip_install "$CACHE/$1" "$1==$2"
  link "$CACHE/$1/bin/$1" "$1"
}

from_pyproject() { # from_pyproject DIR GROUP CHECKSUM
  say "installing the Python package with its group $2"
  quietly uv venv --python "$(python3 -c 'import sys; print(sys.executable)')" "$1"
  quietly uv pip install --python "$1" --editable "$ROOT/sdk/python" --group "$ROOT/sdk/python/pyproject.toml:$2"
}

# Each checkout has its own, since it points at the source.
venv() { # venv GROUP
  local dir
  dir=$CACHE/venv-$1-$(cksum <<<"$ROOT" | tr -dc 0-9)
  need uv
  install_once from_pyproject "$dir" "$1" "$(cksum <"$ROOT/sdk/python/pyproject.toml")"
  link "$dir" "venv-$1"
}

from_npm() {
  say "installing ${*:2}"
  quietly npm install --prefix "$1" "${@:2}"
}

(($#)) || usage
mkdir -p "$BIN"
for name; do
  case $name in
    envtest) envtest envtest "$KUBERNETES" ;;
    envtest-oldest) envtest envtest-oldest $OLDEST_KUBERNETES ;;
    kubectl) envtest envtest "$KUBERNETES"; link envtest/kubectl kubectl ;;
    helm) standalone helm kubernetes-helm=4.2.0 helm.sh/helm/v4/cmd/helm@v4.2.0 ;;
    actionlint) standalone actionlint actionlint=1.7.12 github.com/rhysd/actionlint/cmd/actionlint@v1.7.12 ;;
    shellcheck) standalone shellcheck shellcheck=0.11.0 github.com/wasilibs/go-shellcheck/cmd/shellcheck@v0.11.1 ;;
    ruff) python_tool ruff 0.17.8 ;;
    uv) python_tool uv 0.14.0 ;;
    venv-*) venv "${name#venv-}" ;;
    node_modules) need node; install_once from_npm "$CACHE/npm" @modelcontextprotocol/client@2.6.0; link "$CACHE/npm/node_modules" node_modules ;;
    python3) interpreter python3 "python=$(<"$ROOT/.python-version")" "$(<"$ROOT/.python-version")" ;;
    node) interpreter node nodejs=26 26 ;;
    tmux) interpreter tmux tmux "" ;;
    weed) use_conda || die "the tests need SeaweedFS for Linux: install micromamba, which takes it from conda-forge"; standalone weed seaweedfs=4.18 "" ;;
    runsc) standalone runsc "" gvisor.dev/gvisor/runsc@v0.0.0-20260224225140-573d5e7127a8 ;;
    *) go_tool "$name" ;;
  esac
done
