# shellcheck shell=bash
# The native node's components: starting them, and saying which one failed.

# A component may end once or twice while what it needs is still starting.
MAX_EXITS=5

start() { # start NAME ARGS...: restarts the component whenever it ends, as a service manager would
  (while :; do
    "$@" >>"$RUN/logs/$1.log" 2>&1 &
    echo $! >"$RUN/$1.pid"
    wait $! || echo "$1" >>"$RUN/exits"
    sleep 1
  done) &
}

start_components() {
  local pki=$RUN/pki config=--kubeconfig=$KUBECONFIG
  start etcd --data-dir /var/lib/etcd --logger zap --quota-backend-bytes 8589934592
  start containerd --config "$RUN/containerd.toml"
  start kube-apiserver --etcd-servers http://127.0.0.1:2379 --secure-port "$PORT" --advertise-address "$NODE_IP" \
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
  until kubectl get --raw /readyz >/dev/null 2>&1; do sleep 0.2; done
  start kube-controller-manager "$config" --leader-elect=false --secure-port 0 --use-service-account-credentials \
    --root-ca-file "$pki/ca.crt" --service-account-private-key-file "$pki/sa.key"
  start kube-scheduler "$config" --leader-elect=false --secure-port 0
  start kube-proxy "$config" --cluster-cidr 10.244.0.0/16 --conntrack-max-per-core 0 --oom-score-adj 0 \
    --conntrack-tcp-timeout-established 0 --conntrack-tcp-timeout-close-wait 0
  start coredns -conf "$RUN/Corefile"
  start kubelet "$config" --config "$RUN/kubelet.yaml" --node-ip "$NODE_IP"
  [[ $NODE_SIZE == full ]] || return 0
  # kube-router saves and restores the whole filter table, which would drop chains that kube-proxy is making.
  until socat -u /dev/null TCP:10.96.0.1:443,connect-timeout=1 2>/dev/null; do sleep 0.2; done
  start kube-router "$config" --run-router=false --run-service-proxy=false --enable-cni=false \
    --hostname-override node --service-cluster-ip-range 10.96.0.0/16
  storage_objects | kubectl apply --filename -
  start local-path-provisioner start "$config" --namespace kube-system --service-account-name default
}

# Each component is awaited by something that only it can do, so that the first failure names it.
await_components() {
  await 10 init "start" running
  await 30 containerd "answer" ctr_ version
  load "$IMAGES/pause.tar"
  load "$IMAGES/busybox.tar"
  await 30 etcd "answer" listens 127.0.0.1:2379
  await 90 kube-apiserver "become ready" kubectl get --raw /readyz
  await 60 kubelet "make the node ready" kubectl wait --for=condition=Ready node/node --timeout=1s
  await 60 kube-controller-manager "make the default service account" kubectl get serviceaccount default
  await 30 coredns "answer" listens "$NODE_IP:53"
  await 30 kube-proxy "route to the API server's Service" listens 10.96.0.1:443
  await 30 kube-scheduler "start" grep --quiet "Starting Kubernetes Scheduler" "$RUN/logs/kube-scheduler.log"
  [[ $NODE_SIZE == full ]] || return 0
  await 60 kube-router "enforce NetworkPolicies" inside iptables --list-rules KUBE-NWPLCY-DEFAULT
  await 30 local-path-provisioner "start" grep --quiet "Started provisioner controller" "$RUN/logs/local-path-provisioner.log"
}

listens() { inside socat -u /dev/null "TCP:$1,connect-timeout=1"; }

await() { # await SECONDS COMPONENT TASK COMMAND...
  local limit=$1 component=$2 task=$3 end=$((SECONDS + $1)) crashing
  shift 3
  until "$@" >/dev/null 2>&1; do
    crashing=$(awk -v most=$MAX_EXITS '++exits[$0] == most { print; exit }' "$RUN/exits")
    [[ -z $crashing ]] || fail_start "$crashing" "keeps exiting"
    [[ ! -e $RUN/ended ]] || fail_start init "ended"
    ((SECONDS < end)) || fail_start "$component" "did not $task within $limit s"
    sleep 0.2
  done
}

fail_start() { # fail_start COMPONENT PROBLEM
  {
    echo "error: the node did not start: $1 $2. Its log ends:"
    tail -n 15 "$RUN/logs/$1.log" 2>&1 | cut -c1-400 | sed 's/^/    /' || true
    echo "All logs are in $RUN/logs"
  } >&2
  exit 1
}
