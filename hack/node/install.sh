# shellcheck shell=bash
# The programs of the native node.

# What the light node needs of Debian, what the full one adds, and what builds debian:12.
LIGHT_PACKAGES=(iptables socat jq conntrack iproute2 openssl procps)
FULL_PACKAGES=(ipset)
IMAGE_PACKAGES=(mmdebstrap)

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
  local package missing=()
  for package; do
    # dpkg-query fails for a package that it has never heard of.
    [[ $(dpkg-query --show --showformat '${db:Status-Status}' "$package" 2>/dev/null) == installed ]] || missing+=("$package")
  done
  ((${#missing[@]})) || return 0
  say "installing ${missing[*]}"
  quietly apt-get update
  DEBIAN_FRONTEND=noninteractive quietly apt-get install --yes --no-install-recommends "${missing[@]}"
}

# Unpacked rather than installed, so that no system service starts.
unpack_debs() {
  local deb
  [[ ! -e $TOOLS/debs/complete ]] || return 0
  say "installing etcd and containerd"
  rm -rf "$TOOLS/debs"
  mkdir "$TOOLS/debs"
  quietly apt-get update
  quietly env --chdir "$TOOLS/debs" apt-get download etcd-server containerd containernetworking-plugins busybox-static
  for deb in "$TOOLS"/debs/*.deb; do dpkg -x "$deb" "$TOOLS/debs/root"; done
  ln -sf "$TOOLS"/debs/root/usr/bin/{etcd,ctr,containerd,containerd-shim-runc-v2} "$TOOLS/bin/"
  touch "$TOOLS/debs/complete"
}

install_tools() {
  need kubectl
  apt_install "${LIGHT_PACKAGES[@]}"
  conda_install "$TOOLS" kubernetes-{server,node}="$KUBERNETES" coredns runc
  unpack_debs
  [[ $NODE_SIZE == full ]] || return 0
  apt_install "${FULL_PACKAGES[@]}"
  go_install "$FULL_TOOLS/containerd" -tags no_btrfs,no_devmapper,no_zfs,no_aufs,no_tracing \
    github.com/containerd/containerd/v2/cmd/{containerd,ctr,containerd-shim-runc-v2}@v2.4.2
  go_install "$FULL_TOOLS/kube-router" github.com/cloudnativelabs/kube-router/v2/cmd/kube-router@v2.1.0
  go_install "$FULL_TOOLS/provisioner" github.com/rancher/local-path-provisioner@v0.0.37
}
