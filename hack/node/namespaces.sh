# shellcheck shell=bash
# What keeps the native node apart from the machine: its cgroups, mounts and network.

# The cluster's cgroups sit below the caller's, so the caller's limits still apply.
own_cgroups() {
  local controller path
  while IFS=: read -r _ controller path; do
    [[ -z $controller ]] || echo "/sys/fs/cgroup/${controller#name=}${path%/}/commandrun-$CLUSTER"
  done </proc/self/cgroup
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

remove_cgroups() {
  local group
  [[ -f $RUN/cgroups ]] || return 0
  while read -r group; do find "$group" -depth -type d -delete 2>/dev/null || true; done <"$RUN/cgroups"
}

cover() { # cover FILE CONTENT
  local copy
  copy=$(mktemp -p /run)
  echo "$2" >"$copy"
  mount --bind "$copy" "$1"
}

private_mounts() {
  local controller dir setting
  mount --make-rprivate /
  mount --make-rshared /
  mount -t sysfs sysfs /sys
  mount -t tmpfs tmpfs /sys/fs/cgroup
  while IFS=: read -r _ controller _; do
    [[ -n $controller ]] || continue
    dir=/sys/fs/cgroup/${controller#name=}
    mkdir "$dir"
    mount -t cgroup -o "${controller/#name=/none,name=}" cgroup "$dir"
  done </proc/self/cgroup
  mount -t tmpfs tmpfs /run
  # A link into /run, as systemd-resolved makes, now leads nowhere.
  [[ ! -e /etc/resolv.conf ]] || cover /etc/resolv.conf "nameserver 127.0.0.1"
  for dir in /var/lib /var/log; do
    mkdir -p "$RUN/node$dir"
    mount --bind "$RUN/node$dir" "$dir"
  done
  # A pod with a user namespace can mount /proc only where one has nothing mounted over its files.
  mkdir /run/proc
  mount -t proc proc /run/proc
  # The kubelet insists on these machine-wide settings: show it copies and leave the real ones alone.
  for setting in vm/overcommit_memory=1 vm/panic_on_oom=0 kernel/panic=10 kernel/panic_on_oops=1 \
    kernel/keys/root_maxkeys=1000000 kernel/keys/root_maxbytes=25000000; do
    cover "/proc/sys/${setting%=*}" "${setting#*=}"
  done
}

private_network() {
  hostname node
  ip link set lo up
  ip link add cni0 type bridge
  ip link set cni0 address 02:00:0a:f4:00:01 up
  ip addr add "$NODE_IP/16" dev cni0
  ip route add 10.96.0.0/16 dev cni0
  sysctl -qw net.ipv4.ip_forward=1
  unset HTTP_PROXY HTTPS_PROXY http_proxy https_proxy
}
