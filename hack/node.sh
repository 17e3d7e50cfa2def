#!/usr/bin/env bash
# A real one-node Kubernetes (etcd, API server, scheduler, controller manager, kubelet, containerd,
# kube-proxy, CoreDNS) for a Debian machine that has root and cgroup v1 but no Docker. It lives in its
# own network, mount, PID and cgroup namespaces, has no route out and does not enforce NetworkPolicies.
# cluster.sh describes the verbs that every driver has; these are the rest.
#
#   node.sh up | down | env | exec COMMAND... | load TAR | debian | crash COMPONENT
#   node.sh tools                               only install the programs
#   node.sh image NAME ROOTFS [ENTRYPOINT...]   load a directory as an image
source "$(dirname "$0")/lib.sh"

# A port of its own for each name, below the range that the kernel hands out.
PORT=${COMMANDRUN_CLUSTER_PORT:-$((17000 + $(cksum <<<"$CLUSTER" | cut -d' ' -f1) % 10000))}
TOOLS=$CACHE/node IMAGES=$CACHE/images RUN=$CLUSTER_DIR
NODE_IP=10.244.0.1
SELF=$ROOT/hack/node.sh
export PATH=$TOOLS/bin:$PATH:/usr/sbin:/sbin KUBECONFIG=$RUN/kubeconfig

running() { [[ -f $RUN/pid ]] && grep -qa _inside "/proc/$(<"$RUN/pid")/cmdline" 2>/dev/null; }
inside() { nsenter --target "$(<"$RUN/pid")" --net -- "$@"; }
ctr_() { ctr --address "$RUN/containerd.sock" --namespace k8s.io "$@"; }

await() { # await SECONDS WHAT COMMAND...
  local end=$((SECONDS + $1)) what=$2
  shift 2
  until "$@" >/dev/null 2>&1; do
    ((SECONDS < end)) || die "gave up waiting for $what; see $RUN/logs"
    sleep 0.2
  done
}

check_machine() {
  local missing=()
  ((EUID == 0)) || missing+=(root)
  have apt-get || missing+=(Debian)
  have micromamba || missing+=(micromamba)
  [[ -d /sys/fs/cgroup/memory ]] || missing+=("cgroup v1")
  ((${#missing[@]} == 0)) ||
    die "install and start Docker, so that kind can make a cluster. The native node, which needs none, lacks: ${missing[*]}"
}

apt_install() {
  dpkg-query --show --showformat '${db:Status-Status}\n' "$@" 2>&1 | grep -vx installed >/dev/null || return 0
  say "installing $*"
  apt-get update -qq
  DEBIAN_FRONTEND=noninteractive apt-get install -y -qq --no-install-recommends "$@" >/dev/null
}

install_tools() {
  need kubectl
  apt_install iptables socat jq conntrack iproute2 openssl procps
  conda_install "$TOOLS" kubernetes-{server,node}="$KUBERNETES" coredns runc
  [[ -e $TOOLS/bin/containerd ]] && return
  say "installing etcd and containerd"
  apt-get update -qq
  # Unpacked rather than installed, so that no system service starts.
  mkdir -p "$TOOLS/debs"
  (cd "$TOOLS/debs" &&
    apt-get download -qq etcd-server containerd containernetworking-plugins busybox-static 2>/dev/null &&
    for deb in *.deb; do dpkg -x "$deb" root; done)
  ln -sf "$TOOLS"/debs/root/usr/bin/{etcd,ctr,containerd,containerd-shim-runc-v2} "$TOOLS/bin/"
}

pack_image() { # pack_image NAME ROOTFS OUT [ENTRYPOINT...]
  local name=$1 rootfs=$2 out=$3 dir
  shift 3
  dir=$(mktemp -d)
  tar -C "$rootfs" --numeric-owner -cf "$dir/layer.tar" .
  jq -n --arg layer "sha256:$(sha256sum "$dir/layer.tar" | cut -d' ' -f1)" --arg arch "$(dpkg --print-architecture)" \
    '{architecture: $arch, os: "linux", rootfs: {type: "layers", diff_ids: [$layer]},
      config: {Env: ["PATH=/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"], Entrypoint: $ARGS.positional}}' \
    --args -- "$@" >"$dir/config.json"
  jq -n --arg name "$name" '[{Config: "config.json", RepoTags: [$name], Layers: ["layer.tar"]}]' >"$dir/manifest.json"
  tar -C "$dir" -cf "$out.part" manifest.json config.json layer.tar
  mv "$out.part" "$out"
  rm -rf "$dir"
}

base_images() {
  [[ -e $IMAGES/pause.tar ]] && return
  local root applet
  root=$(mktemp -d) && chmod 755 "$root"
  mkdir -p "$IMAGES" "$root"/{bin,etc,root} && mkdir -m 1777 "$root/tmp"
  cp "$TOOLS/debs/root/bin/busybox" "$root/bin/"
  for applet in $("$root/bin/busybox" --list); do [[ -e $root/bin/$applet ]] || ln -s busybox "$root/bin/$applet"; done
  printf 'root:x:0:0::/root:/bin/sh\nnobody:x:65534:65534::/:/bin/false\n' >"$root/etc/passwd"
  pack_image docker.io/library/busybox:1.35 "$root" "$IMAGES/busybox.tar"
  pack_image localhost/pause:1 "$root" "$IMAGES/pause.tar" /bin/sleep 2147483647
  rm -rf "$root"
}

debian_image() {
  if [[ ! -e $IMAGES/debian.tar ]]; then
    say "building debian:12 (about a minute, once)"
    apt_install mmdebstrap
    local root=$CACHE/debian-root
    rm -rf "$root"
    # The machine's own package sources and proxy settings, removed again from the result.
    { cat /etc/apt/sources.list /etc/apt/sources.list.d/*.sources 2>/dev/null || true; } |
      mmdebstrap --quiet --variant=essential --include="${DEBIAN_PACKAGES// /,}" \
        --aptopt=<(apt-config dump | grep -i '^Acquire::http' || true) bookworm "$root" -
    rm -rf "$root"/etc/apt "$root"/usr/share/{doc,man,locale}
    pack_image docker.io/library/debian:12 "$root" "$IMAGES/debian.tar"
    rm -rf "$root"
  fi
  load "$IMAGES/debian.tar"
}

load() { ctr_ images import "$1" >/dev/null; }

write_credentials() {
  local key=(-newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes) token
  openssl req -x509 "${key[@]}" -keyout pki/ca.key -out pki/ca.crt -subj /CN=commandrun -days 365 2>/dev/null
  openssl req -x509 "${key[@]}" -keyout pki/server.key -out pki/server.crt -subj /O=system:masters/CN=apiserver \
    -CA pki/ca.crt -CAkey pki/ca.key -days 365 -addext basicConstraints=CA:FALSE -addext \
    "subjectAltName=IP:127.0.0.1,IP:$NODE_IP,IP:10.96.0.1,DNS:kubernetes.default.svc,DNS:kubernetes.default" 2>/dev/null
  openssl req -x509 "${key[@]}" -keyout pki/proxy-ca.key -out pki/proxy-ca.crt -subj /CN=front-proxy-ca -days 365 2>/dev/null
  openssl req -x509 "${key[@]}" -keyout pki/proxy.key -out pki/proxy.crt -subj /CN=front-proxy-client \
    -CA pki/proxy-ca.crt -CAkey pki/proxy-ca.key -days 365 -addext basicConstraints=CA:FALSE 2>/dev/null
  openssl genrsa -out pki/sa.key 2048 2>/dev/null
  token=$(openssl rand -hex 24)
  echo "$token,admin,admin,system:masters" >pki/tokens.csv
  cat >kubeconfig <<END
apiVersion: v1
kind: Config
current-context: commandrun
contexts: [{name: commandrun, context: {cluster: commandrun, user: admin}}]
clusters: [{name: commandrun, cluster: {server: "https://127.0.0.1:$PORT", certificate-authority-data: $(base64 -w0 pki/ca.crt)}}]
users: [{name: admin, user: {token: $token}}]
END
  chmod 600 kubeconfig
}

write_config() {
  cat >containerd.toml <<END
version = 2
root = "/var/lib/containerd"
state = "/run/containerd"
grpc.address = "$RUN/containerd.sock"
[plugins."io.containerd.grpc.v1.cri"]
sandbox_image = "localhost/pause:1"
restrict_oom_score_adj = true
disable_hugetlb_controller = true
cni = { bin_dir = "$TOOLS/debs/root/usr/lib/cni", conf_dir = "$RUN/cni" }
END
  cat >cni/10-pods.conflist <<END
{"cniVersion": "1.0.0", "name": "pods", "plugins": [{"type": "bridge", "bridge": "cni0", "isGateway": true, "hairpinMode": true,
  "ipam": {"type": "host-local", "ranges": [[{"subnet": "10.244.0.0/16"}]], "routes": [{"dst": "0.0.0.0/0"}]}}]}
END
  cat >kubelet.yaml <<END
apiVersion: kubelet.config.k8s.io/v1beta1
kind: KubeletConfiguration
containerRuntimeEndpoint: unix://$RUN/containerd.sock
authentication: {x509: {clientCAFile: $RUN/pki/ca.crt}}
clusterDNS: [$NODE_IP]
clusterDomain: cluster.local
resolvConf: ""
cgroupDriver: cgroupfs
failSwapOn: false
oomScoreAdj: 0
maxOpenFiles: $(ulimit -Hn)
maxPods: 250
podPidsLimit: 4096
imageGCHighThresholdPercent: 100
evictionHard: {memory.available: 200Mi}
END
  cat >Corefile <<END
cluster.local:53 {
  bind $NODE_IP
  kubernetes cluster.local {
    kubeconfig $RUN/kubeconfig commandrun
  }
}
END
}

# The cluster's cgroups sit below the caller's, so the caller's limits still apply.
own_cgroups() {
  local controller path
  while IFS=: read -r _ controller path; do
    [[ -n $controller ]] && echo "/sys/fs/cgroup/${controller#name=}${path%/}/commandrun-$CLUSTER"
  done </proc/self/cgroup
  return 0
}

enter_cgroups() {
  local group file
  while read -r group; do
    mkdir -p "$group"
    for file in cpuset.cpus cpuset.mems; do
      [[ ! -e $group/$file ]] || cat "$group/../$file" >"$group/$file"
    done
    echo $$ >"$group/cgroup.procs"
  done <"$RUN/cgroups"
}

private_mounts() {
  local controller dir setting
  mount --make-rprivate / && mount --make-rshared /
  mount -t sysfs sysfs /sys
  mount -t tmpfs tmpfs /sys/fs/cgroup
  while IFS=: read -r _ controller _; do
    [[ -n $controller ]] || continue
    dir=/sys/fs/cgroup/${controller#name=}
    mkdir "$dir" && mount -t cgroup -o "${controller/#name=/none,name=}" cgroup "$dir"
  done </proc/self/cgroup
  mount -t tmpfs tmpfs /run
  echo "nameserver 127.0.0.1" >/run/resolv.conf && mount --bind /run/resolv.conf /etc/resolv.conf
  for dir in /var/lib /var/log; do mkdir -p "$RUN/node$dir" && mount --bind "$RUN/node$dir" "$dir"; done
  # The kubelet insists on these machine-wide settings: show it copies and leave the real ones alone.
  for setting in vm/overcommit_memory=1 vm/panic_on_oom=0 kernel/panic=10 kernel/panic_on_oops=1 \
    kernel/keys/root_maxkeys=1000000 kernel/keys/root_maxbytes=25000000; do
    dir=$(mktemp -p /run) && echo "${setting#*=}" >"$dir" && mount --bind "$dir" "/proc/sys/${setting%=*}"
  done
}

start() { # start NAME ARGS...: restarts the component whenever it ends, as a service manager would
  (while :; do
    "$@" >>"$RUN/logs/$1.log" 2>&1 &
    echo $! >"$RUN/$1.pid"
    wait $! || sleep 1
  done) &
}

_inside() {
  private_mounts
  hostname node
  ip link set lo up
  ip link add cni0 type bridge && ip link set cni0 address 02:00:0a:f4:00:01 up && ip addr add $NODE_IP/16 dev cni0
  ip route add 10.96.0.0/16 dev cni0
  sysctl -qw net.ipv4.ip_forward=1
  unset HTTP_PROXY HTTPS_PROXY http_proxy https_proxy
  local pki=$RUN/pki config=--kubeconfig=$KUBECONFIG
  start etcd --data-dir /var/lib/etcd --logger zap --quota-backend-bytes 8589934592
  start containerd --config "$RUN/containerd.toml"
  start kube-apiserver --etcd-servers http://127.0.0.1:2379 --secure-port "$PORT" --advertise-address $NODE_IP \
    --service-cluster-ip-range 10.96.0.0/16 --authorization-mode Node,RBAC --allow-privileged \
    --tls-cert-file "$pki/server.crt" --tls-private-key-file "$pki/server.key" --client-ca-file "$pki/ca.crt" \
    --kubelet-client-certificate "$pki/server.crt" --kubelet-client-key "$pki/server.key" \
    --kubelet-preferred-address-types InternalIP --token-auth-file "$pki/tokens.csv" \
    --proxy-client-cert-file "$pki/proxy.crt" --proxy-client-key-file "$pki/proxy.key" \
    --requestheader-client-ca-file "$pki/proxy-ca.crt" --requestheader-allowed-names front-proxy-client \
    --requestheader-username-headers X-Remote-User --requestheader-group-headers X-Remote-Group \
    --requestheader-extra-headers-prefix X-Remote-Extra- \
    --service-account-issuer https://kubernetes.default.svc --service-account-key-file "$pki/sa.key" \
    --service-account-signing-key-file "$pki/sa.key" --enable-admission-plugins OwnerReferencesPermissionEnforcement
  start socat "UNIX-LISTEN:$RUN/api.sock,fork,unlink-early" "TCP:127.0.0.1:$PORT,nodelay"
  await 90 "the API server" kubectl get --raw /readyz
  start kube-controller-manager "$config" --leader-elect=false --secure-port 0 --use-service-account-credentials \
    --root-ca-file "$pki/ca.crt" --service-account-private-key-file "$pki/sa.key"
  start kube-scheduler "$config" --leader-elect=false --secure-port 0
  start kube-proxy "$config" --cluster-cidr 10.244.0.0/16 --conntrack-max-per-core 0 --oom-score-adj 0 \
    --conntrack-tcp-timeout-established 0 --conntrack-tcp-timeout-close-wait 0
  start coredns -conf "$RUN/Corefile"
  start kubelet "$config" --config "$RUN/kubelet.yaml" --node-ip $NODE_IP
  wait
}

up() {
  check_machine
  running && return
  down
  install_tools
  base_images
  say "starting the node"
  mkdir -p "$RUN"/{logs,pki,cni}
  chmod 700 "$RUN"
  cd "$RUN"
  write_credentials
  write_config
  own_cgroups >"$RUN/cgroups"
  setsid "$SELF" _outside </dev/null >"$RUN/logs/init.log" 2>&1 &
  await 10 "the namespaces" running
  await 30 containerd ctr_ version
  load "$IMAGES/pause.tar"
  load "$IMAGES/busybox.tar"
  await 120 "the node" kubectl wait --for=condition=Ready node/node --timeout=1s
  await 60 "the default service account" kubectl get serviceaccount default
}

_outside() {
  enter_cgroups
  socat "TCP-LISTEN:$PORT,bind=127.0.0.1,fork,reuseaddr,nodelay" "UNIX-CONNECT:$RUN/api.sock" &
  local forwarder=$!
  unshare --net --mount --pid --uts --ipc --cgroup --mount-proc --kill-child "$SELF" _inside &
  await 10 "the first process" pgrep --parent $!
  pgrep --parent $! >"$RUN/pid"
  wait $! || true
  kill "$forwarder"
}

down() {
  local group
  if running; then
    kill -KILL "$(<"$RUN/pid")" # the namespace's first process takes all others with it
    await 60 "the cluster to stop" test ! -e "/proc/$(<"$RUN/pid")"
    sleep 0.5
  fi
  if [[ -f $RUN/cgroups ]]; then
    while read -r group; do find "$group" -depth -type d -delete 2>/dev/null || true; done <"$RUN/cgroups"
  fi
  rm -rf "$RUN"
}

command=${1:-help}
shift || true
case $command in
  up | down | _inside | _outside) "$command" ;;
  tools) install_tools ;;
  env) printf 'export KUBECONFIG=%q\n' "$KUBECONFIG" ;;
  exec) inside "$@" ;;
  load) load "$1" ;;
  debian) debian_image ;;
  image) pack_image "$1" "$2" "$RUN/image.tar" "${@:3}" && load "$RUN/image.tar" && rm "$RUN/image.tar" ;;
  crash) nsenter --target "$(<"$RUN/pid")" --pid -- bash -c "kill -KILL $(<"$RUN/$1.pid")" ;;
  *) usage ;;
esac
