#!/usr/bin/env bash
# Regenerates everything that is derived from the Go types and the protocol.
set -euo pipefail
cd "$(dirname "$0")/.."
export PATH=$PWD/bin/tools:$PATH

(cd internal/agentapi && buf generate)
controller-gen object crd paths=./api/... output:crd:dir=config/crd/bases

# The stock pattern for a quantity admits values, such as 1e1.5, that Go cannot decode. One such
# object would break the manager's list of all of them.
quantity='^[0-9]{1,18}(\\.[0-9]{1,9})?([KMGTPE]i|[mkMGTPE]|[eE][0-9])?$'
sed -i.orig "s/pattern: ^(\\\\+|-)?((\[0-9\].*/pattern: $quantity/" config/crd/bases/*.yaml
rm config/crd/bases/*.orig
