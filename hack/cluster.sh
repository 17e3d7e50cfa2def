#!/usr/bin/env bash
# The development cluster, whichever driver runs it. It has a kubeconfig of its own.
#
#   cluster.sh up | down
#   cluster.sh env                     print KUBECONFIG and a PATH with kubectl, helm and bin/, for eval
#   cluster.sh deploy                  load dist/image.tar, and install or upgrade the chart
#   cluster.sh with COMMAND...         deploy, run COMMAND, and take the cluster down unless it was up before
#   cluster.sh exec COMMAND...         run COMMAND where pod and Service addresses answer
#   cluster.sh load TAR                import a `docker save` archive
#   cluster.sh save IMAGE TAR          export one, by its full name
#   cluster.sh debian                  load a debian:12 with python3, git, make, curl, less and procps
#   cluster.sh debian NAME PACKAGE...  load NAME:12, which is Debian with those packages instead
#   cluster.sh crash COMPONENT         kill etcd, kube-apiserver, kubelet, ...; it restarts by itself
#
#   COMMANDRUN_CLUSTER   the cluster's name; several can run at once (commandrun)
#   COMMANDRUN_DRIVER    a driver script (hack/kind.sh where Docker answers, else hack/node.sh)
#   COMMANDRUN_NODE      light or full, for the native node: see node.sh
#   HELM_FLAGS           further flags for `helm upgrade`, such as --set replicaCount=1
source "$(dirname "$0")/lib.sh"

NAMESPACE=commandrun-system

choose_driver() {
  if [[ ! -e $CLUSTER_DIR/pid ]] && docker info >/dev/null 2>&1; then
    echo "$ROOT/hack/kind.sh"
  else
    echo "$ROOT/hack/node.sh"
  fi
}

driver() { "$COMMANDRUN_DRIVER" "$@"; }

environment() {
  driver env
  printf 'export COMMANDRUN_CLUSTER=%q COMMANDRUN_DRIVER=%q\n' "$CLUSTER" "$COMMANDRUN_DRIVER"
  printf 'export PATH=%q:%q:"$PATH"\n' "$ROOT/bin" "$ROOT/bin/tools"
}

deploy() {
  local build flags streams
  need helm kubectl
  say "loading the image"
  driver load "$ROOT/dist/image.tar"
  # The tag never changes, so this annotation is what restarts the manager for a new build.
  build=$(cksum <"$ROOT/dist/image.tar" | cut -d' ' -f1)
  read -ra flags <<<"${HELM_FLAGS:-}"
  say "installing the chart"
  helm upgrade --install commandrun "$ROOT/charts/commandrun" --namespace $NAMESPACE --create-namespace \
    --reset-values --force-conflicts --set-string "podAnnotations.build=$build" ${flags[@]+"${flags[@]}"} >/dev/null
  kubectl rollout status --namespace $NAMESPACE deployment/commandrun --timeout 3m >&2 || fail_deploy "the manager did not become ready"
  streams=$(kubectl get service --namespace $NAMESPACE commandrun-streams --ignore-not-found -o name)
  [[ -z $streams ]] || kubectl wait --for condition=Available apiservice/v1alpha1.streams.commandrun.dev --timeout 1m >&2 ||
    fail_deploy "the streams API did not become available"
}

fail_deploy() {
  report >&2 || true
  die "$1"
}

# Once the cluster is gone, this is all that explains a failure.
report() {
  kubectl get pods --all-namespaces -o wide
  kubectl get events --namespace $NAMESPACE --field-selector type=Warning
  kubectl logs --namespace $NAMESPACE --selector app.kubernetes.io/name=commandrun --prefix --tail 100
}

finish() {
  (($? == 0)) || report >&2 || true
  driver down
}

with() {
  need kubectl
  if [[ ! -e $KUBECONFIG ]] || ! kubectl get --raw /version >/dev/null 2>&1; then
    trap finish EXIT
  fi
  driver up
  driver debian
  deploy
  "$@"
}

COMMANDRUN_DRIVER=${COMMANDRUN_DRIVER:-$(choose_driver)}
export COMMANDRUN_DRIVER
command=${1:-help}
shift || true
case $command in
  env) environment ;;
  deploy | with) use_cluster; "$command" "$@" ;;
  up | down | exec | load | save | debian | crash) driver "$command" "$@" ;;
  *) usage ;;
esac
