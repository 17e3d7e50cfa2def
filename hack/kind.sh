#!/usr/bin/env bash
# The cluster driver for machines with Docker. cluster.sh describes the verbs. Its node is always a full one.
#
#   kind.sh up | down | env | exec COMMAND... | load TAR | save IMAGE TAR | debian [NAME PACKAGE...] | crash COMPONENT
source "$(dirname "$0")/lib.sh"

NODE=$CLUSTER-control-plane
# kind's own default moves with its version, and kubelets from 1.35 on refuse a machine with cgroup v1.
NODE_IMAGE=kindest/node:v$KUBERNETES@sha256:08497ee19eace7b4b5348db5c6a1591d7752b164530a36f855cb0f2bdcbadd48
export KUBECONFIG=$CLUSTER_DIR/kubeconfig

up() {
  local clusters
  need kind
  mkdir -p "$CLUSTER_DIR"
  clusters=$(kind get clusters)
  if grep --quiet --line-regexp "$CLUSTER" <<<"$clusters"; then
    kind export kubeconfig --name "$CLUSTER"
    return
  fi
  # The checkout is mounted at its own path, so that `exec` can run the programs built in it.
  kind create cluster --name "$CLUSTER" --image "$NODE_IMAGE" --wait 3m --config - <<END
apiVersion: kind.x-k8s.io/v1alpha4
kind: Cluster
nodes:
  - role: control-plane
    extraMounts: [{hostPath: "$ROOT", containerPath: "$ROOT"}]
    kubeadmConfigPatches: ["{kind: KubeletConfiguration, maxPods: 250, podPidsLimit: 4096}"]
END
  docker exec "$NODE" crictl pull busybox:1.35 >/dev/null
}

down() {
  need kind
  kind delete cluster --name "$CLUSTER"
  rm -rf "$CLUSTER_DIR"
}

# Renamed only inside the node, so that the machine's own debian:12 stays as it is.
debian_image() { # debian_image [NAME PACKAGE...]
  local name=${1:-debian} packages=${2:+${*:2}}
  local image=localhost/commandrun-$name:12
  docker build --quiet --tag "$image" - >/dev/null <<END
FROM debian:12
RUN apt-get update && apt-get install -y --no-install-recommends ${packages:-$DEBIAN_PACKAGES}
END
  kind load docker-image --name "$CLUSTER" "$image"
  docker exec "$NODE" ctr --namespace k8s.io images tag --force "$image" "docker.io/library/$name:12" >/dev/null
}

command=${1:-help}
shift || true
case $command in
  up | down) "$command" ;;
  env) printf 'export KUBECONFIG=%q\n' "$KUBECONFIG" ;;
  exec) docker exec --interactive --workdir "$ROOT" --env KUBECONFIG=/etc/kubernetes/admin.conf "$NODE" "$@" ;;
  load) kind load image-archive --name "$CLUSTER" "$1" ;;
  save) docker exec "$NODE" ctr --namespace k8s.io images export - "$1" >"$2" ;;
  debian) debian_image "$@" ;;
  crash) docker exec "$NODE" sh -c 'kill -KILL $(pidof "$0")' "$1" ;;
  *) usage ;;
esac
