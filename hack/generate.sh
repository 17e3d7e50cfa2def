#!/usr/bin/env bash
# Regenerates everything that is derived from the Go types, the protocol and the chart.
#
#   generate.sh [--check]   with --check, fail if that changed a file
source "$(dirname "$0")/lib.sh"
cd "$ROOT"

CHART=charts/commandrun

code() {
  (cd internal/wire/agentapi; buf generate)
  controller-gen object paths=./api/...
}

crds() {
  controller-gen crd paths=./api/... output:crd:dir=config/crd/bases
  # The stock pattern for a quantity admits values, such as 1e1.5, that Go cannot decode. One such
  # object would break the manager's list of all of them.
  local quantity='^[0-9]{1,18}(\\.[0-9]{1,9})?([KMGTPE]i|[mkMGTPE]|[eE][0-9])?$'
  sed -i.orig "s/pattern: ^(\\\\+|-)?((\[0-9\].*/pattern: $quantity/" config/crd/bases/*.yaml
  rm config/crd/bases/*.orig
  grep --quiet --fixed-strings 'pattern: ^[0-9]{1,18}' config/crd/bases/*.yaml || die "the stock pattern for a quantity has changed"
  cp config/crd/bases/*.yaml $CHART/generated/
}

rbac() {
  controller-gen rbac:roleName=manager paths='{./controllers/...,./cmd/manager/...,./internal/manager/...}' output:rbac:dir=$CHART/generated
}

# Kustomize installs what the chart does with its default values.
render() { # render TEMPLATE...
  echo "# Code generated from $CHART by hack/generate.sh. DO NOT EDIT."
  helm template commandrun $CHART --namespace commandrun-system --kube-version "$KUBERNETES" "${@/#/--show-only=templates/}" |
    grep -vE '^# Source:|managed-by: Helm$|^$'
}

kustomize_bases() {
  render manager-rbac.yaml user-roles.yaml created-by.yaml >config/rbac/rbac.yaml
  render deployment.yaml streams.yaml metrics.yaml >config/manager/manager.yaml
}

reference() {
  crd-ref-docs --source-path api --config hack/reference/config.yaml --templates-dir hack/reference/templates \
    --renderer markdown --output-path docs/reference.md --log-level error
}

checksums() { find api internal/wire/agentapi config charts docs -type f -exec cksum {} + | sort -k 3; }

[[ ${1:---check} == --check ]] || usage
need buf protoc-gen-go protoc-gen-connect-go controller-gen crd-ref-docs helm
before=$(checksums)
code
crds
rbac
kustomize_bases
reference
if (($#)); then
  after=$(checksums)
  diff <(echo "$before") <(echo "$after") || die "these generated files were stale: commit what they are now"
fi
