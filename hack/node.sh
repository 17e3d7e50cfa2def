#!/usr/bin/env bash
# A real one-node Kubernetes (etcd, API server, scheduler, controller manager, kubelet, containerd,
# kube-proxy, CoreDNS) for a Debian machine that has root and cgroup v1 but no Docker. It lives in its
# own network, mount, PID and cgroup namespaces and has no route out. Its resolver is on the node's address.
# cluster.sh describes the verbs that every driver has; these are the rest.
#
#   node.sh up | down | env | exec COMMAND... | load TAR | save IMAGE TAR | debian [NAME PACKAGE...] | crash COMPONENT
#   node.sh tools                               only install the programs
#   node.sh packages                            list the Debian packages that it installs
#   node.sh image NAME ROOTFS [ENTRYPOINT...]   load a directory as an image
#
#   COMMANDRUN_NODE   light, the default; or full, which has containerd 2, enforces NetworkPolicies
#                     and provisions volumes, and takes some minutes to build once
source "$(dirname "$0")/lib.sh"

# A port of its own for each name, below the range that the kernel hands out.
PORT=${COMMANDRUN_CLUSTER_PORT:-$((17000 + $(cksum <<<"$CLUSTER" | cut -d' ' -f1) % 10000))}
TOOLS=$CACHE/node FULL_TOOLS=$CACHE/node-full IMAGES=$CACHE/images RUN=$CLUSTER_DIR
NODE_IP=10.244.0.1
SELF=$ROOT/hack/node.sh
NODE_SIZE=${COMMANDRUN_NODE:-$(cat "$RUN/ready" 2>/dev/null || echo light)}
export PATH=$TOOLS/bin:$PATH:/usr/sbin:/sbin KUBECONFIG=$RUN/kubeconfig
case $NODE_SIZE in
  light) ;;
  full) PATH=$FULL_TOOLS/containerd:$FULL_TOOLS/kube-router:$FULL_TOOLS/provisioner:$PATH ;;
  *) die "COMMANDRUN_NODE must be light or full, not $NODE_SIZE" ;;
esac

source "$ROOT/hack/node/install.sh"
source "$ROOT/hack/node/images.sh"
source "$ROOT/hack/node/config.sh"
source "$ROOT/hack/node/namespaces.sh"
source "$ROOT/hack/node/components.sh"

running() { [[ -s $RUN/pid ]] && grep -qa _inside "/proc/$(<"$RUN/pid")/cmdline" 2>/dev/null; }

enter() { # enter NSENTER_FLAG COMMAND...
  running || die "the cluster $CLUSTER is not running"
  nsenter --target "$(<"$RUN/pid")" "$1" -- "${@:2}"
}

inside() { enter --net "$@"; }

up() {
  check_machine
  if running && [[ -e $RUN/ready ]]; then
    [[ $(<"$RUN/ready") == "$NODE_SIZE" ]] || die "the cluster $CLUSTER is up, and is not a $NODE_SIZE node: take it down, or choose another COMMANDRUN_CLUSTER"
    return
  fi
  down
  install_tools
  base_images
  say "starting the $NODE_SIZE node"
  mkdir -p "$RUN"/{logs,pki,cni}
  chmod 700 "$RUN"
  cd "$RUN"
  write_credentials
  write_config
  own_cgroups >cgroups
  touch exits
  # A node that did not start leaves its logs and no process.
  trap stop EXIT
  COMMANDRUN_NODE=$NODE_SIZE setsid "$SELF" _outside </dev/null >logs/init.log 2>&1 &
  await_components
  trap - EXIT
  echo "$NODE_SIZE" >ready
}

_outside() {
  trap 'touch "$RUN/ended"; pkill -KILL --parent $$' EXIT
  enter_cgroups
  socat "TCP-LISTEN:$PORT,bind=127.0.0.1,fork,reuseaddr,nodelay" "UNIX-CONNECT:$RUN/api.sock" &
  unshare --net --mount --pid --uts --ipc --cgroup --mount-proc --kill-child "$SELF" _inside &
  until pgrep --parent $! >"$RUN/pid"; do
    kill -0 $!
    sleep 0.05
  done
  # The node is of no use without its forwarder, which fails if the port is taken.
  wait -n
}

_inside() {
  private_mounts
  private_network
  start_components
  wait
}

stop() {
  local pid
  if running; then
    pid=$(<"$RUN/pid")
    kill -KILL "$pid" # the namespace's first process takes all others with it
    timeout 60 tail --pid "$pid" --sleep-interval 0.1 --follow /dev/null || die "the processes of the cluster $CLUSTER do not end"
    sleep 0.5
  fi
  remove_cgroups
}

down() {
  stop
  rm -rf "$RUN"
}

command=${1:-help}
shift || true
case $command in
  up | down | _inside | _outside) "$command" ;;
  tools) install_tools ;;
  packages) echo "${LIGHT_PACKAGES[@]}" "${FULL_PACKAGES[@]}" "${IMAGE_PACKAGES[@]}" ;;
  env) printf 'export KUBECONFIG=%q\n' "$KUBECONFIG" ;;
  exec) inside "$@" ;;
  load) load "$1" ;;
  save) quietly ctr_ images export "$2" "$1" ;;
  debian) debian_image "$@" ;;
  image) load_directory "$@" ;;
  crash) enter --pid bash -c "kill -KILL $(<"$RUN/$1.pid")" ;;
  *) usage ;;
esac
