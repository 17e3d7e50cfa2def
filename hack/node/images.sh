# shellcheck shell=bash
# The native node's images, which are made here because it reaches no registry.

ctr_() { CONTAINERD_SUPPRESS_DEPRECATION_WARNINGS=1 ctr --address "$RUN/containerd.sock" --namespace k8s.io "$@"; }

load() { quietly ctr_ images import "$1"; }

pack_image() { # pack_image NAME ROOTFS OUT [ENTRYPOINT...]
  local name=$1 rootfs=$2 out=$3 dir digest arch
  shift 3
  dir=$(mktemp -d)
  tar -C "$rootfs" --numeric-owner -cf "$dir/layer.tar" .
  digest=$(sha256sum <"$dir/layer.tar")
  arch=$(dpkg --print-architecture)
  jq -n --arg layer "sha256:${digest%% *}" --arg arch "$arch" \
    '{architecture: $arch, os: "linux", rootfs: {type: "layers", diff_ids: [$layer]},
      config: {Env: ["PATH=/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"], Entrypoint: $ARGS.positional}}' \
    --args -- "$@" >"$dir/config.json"
  jq -n --arg name "$name" '[{Config: "config.json", RepoTags: [$name], Layers: ["layer.tar"]}]' >"$dir/manifest.json"
  tar -C "$dir" -cf "$out.part" manifest.json config.json layer.tar
  mv "$out.part" "$out"
  rm -rf "$dir"
}

load_directory() { # load_directory NAME ROOTFS [ENTRYPOINT...]
  pack_image "$1" "$2" "$RUN/image.tar" "${@:3}"
  load "$RUN/image.tar"
  rm "$RUN/image.tar"
}

base_images() {
  [[ ! -e $IMAGES/pause.tar ]] || return 0
  local root busybox applets applet
  root=$(mktemp -d)
  chmod 755 "$root"
  mkdir -p "$IMAGES" "$root"/{bin,etc,root}
  mkdir -m 1777 "$root/tmp"
  # Debian 13 has moved it to /usr/bin.
  busybox=$(find "$TOOLS/debs/root" -type f -path '*/bin/busybox')
  cp "$busybox" "$root/bin/"
  applets=$("$busybox" --list)
  for applet in $applets; do [[ -e $root/bin/$applet ]] || ln -s busybox "$root/bin/$applet"; done
  printf 'root:x:0:0::/root:/bin/sh\nnobody:x:65534:65534::/:/bin/false\n' >"$root/etc/passwd"
  pack_image docker.io/library/busybox:1.35 "$root" "$IMAGES/busybox.tar"
  pack_image localhost/pause:1 "$root" "$IMAGES/pause.tar" /bin/sleep 2147483647
  rm -rf "$root"
}

debian_image() { # debian_image [NAME PACKAGE...]
  local name=${1:-debian} packages=${2:+${*:2}}
  packages=${packages:-$DEBIAN_PACKAGES}
  if [[ ! -e $IMAGES/$name.tar ]]; then
    say "building $name:12 (about a minute, once)"
    apt_install "${IMAGE_PACKAGES[@]}"
    local root=$CACHE/debian-root
    rm -rf "$root"
    # The machine's own package sources and proxy settings, removed again from the result.
    { cat /etc/apt/sources.list /etc/apt/sources.list.d/*.sources 2>/dev/null || true; } |
      mmdebstrap --quiet --variant=essential --include="${packages// /,}" \
        --aptopt=<(apt-config dump | grep -i '^Acquire::http' || true) bookworm "$root" -
    rm -rf "$root"/etc/apt "$root"/usr/share/{doc,man,locale}
    pack_image "docker.io/library/$name:12" "$root" "$IMAGES/$name.tar"
    rm -rf "$root"
  fi
  load "$IMAGES/$name.tar"
}
