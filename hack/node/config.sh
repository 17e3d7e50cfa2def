# shellcheck shell=bash
# The native node's credentials and configuration, written to the current directory.

write_credentials() {
  local key=(-newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes) token authority
  quietly openssl req -x509 "${key[@]}" -keyout pki/ca.key -out pki/ca.crt -subj /CN=commandrun -days 365
  quietly openssl req -x509 "${key[@]}" -keyout pki/server.key -out pki/server.crt -subj /O=system:masters/CN=apiserver \
    -CA pki/ca.crt -CAkey pki/ca.key -days 365 -addext basicConstraints=CA:FALSE -addext \
    "subjectAltName=IP:127.0.0.1,IP:$NODE_IP,IP:10.96.0.1,DNS:kubernetes.default.svc,DNS:kubernetes.default"
  quietly openssl req -x509 "${key[@]}" -keyout pki/proxy-ca.key -out pki/proxy-ca.crt -subj /CN=front-proxy-ca -days 365
  quietly openssl req -x509 "${key[@]}" -keyout pki/proxy.key -out pki/proxy.crt -subj /CN=front-proxy-client \
    -CA pki/proxy-ca.crt -CAkey pki/proxy-ca.key -days 365 -addext basicConstraints=CA:FALSE
  quietly openssl genrsa -out pki/sa.key 2048
  token=$(openssl rand -hex 24)
  echo "$token,admin,admin,system:masters" >pki/tokens.csv
  authority=$(base64 -w0 pki/ca.crt)
  cat >kubeconfig <<END
apiVersion: v1
kind: Config
current-context: commandrun
contexts: [{name: commandrun, context: {cluster: commandrun, user: admin}}]
clusters: [{name: commandrun, cluster: {server: "https://127.0.0.1:$PORT", certificate-authority-data: $authority}}]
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

# The volumes are of the type `local` and belong to root, so that, as with a real driver, only fsGroup
# makes them writable.
storage_objects() {
  cat <<'END'
apiVersion: storage.k8s.io/v1
kind: StorageClass
metadata:
  name: standard
  annotations: {storageclass.kubernetes.io/is-default-class: "true", defaultVolumeType: local}
provisioner: rancher.io/local-path
volumeBindingMode: WaitForFirstConsumer
---
apiVersion: v1
kind: ConfigMap
metadata: {name: local-path-config, namespace: kube-system}
data:
  config.json: '{"nodePathMap": [{"node": "node", "paths": ["/var/lib/volumes"]}]}'
  setup: mkdir -m 755 "$VOL_DIR"
  teardown: rm -rf "$VOL_DIR"
  helperPod.yaml: '{apiVersion: v1, kind: Pod, metadata: {name: volume}, spec: {containers: [{name: volume, image: "busybox:1.35"}]}}'
END
}
