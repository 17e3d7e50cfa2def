#!/usr/bin/env bash
# Builds a release into dist/release. `make dist` runs it.
#
#   VERSION        vX.Y.Z (the chart's own version)
#   IMAGE          the repository that the chart and install.yaml will pull from
#   DOWNLOAD_URL   where the archives will be served, for the krew manifest; without it there is none
source "$(dirname "$0")/lib.sh"
cd "$ROOT"

OUT=dist/release
WORK=dist/work
PLUGIN_PLATFORMS=({linux,darwin}_{amd64,arm64} windows_amd64)

sha256() { if have sha256sum; then sha256sum "$@"; else shasum -a 256 "$@"; fi; }
plugin_archive() { echo "kubectl-cmdrun_${VERSION}_$1.tar.gz"; }

plugins() {
  local platform
  for platform in "${PLUGIN_PLATFORMS[@]}"; do
    GOOS=${platform%_*} GOARCH=${platform#*_} make plugin VERSION="$VERSION" PLUGIN_DIR="$WORK/$platform"
    cp LICENSE "$WORK/$platform/"
    (cd "$WORK/$platform"; tar -czf "$ROOT/$OUT/$(plugin_archive "$platform")" -- *)
  done
}

chart() {
  cp -R charts/commandrun $WORK/chart
  sed "s|^  repository: .*|  repository: $IMAGE|" charts/commandrun/values.yaml >$WORK/chart/values.yaml
  helm package $WORK/chart --version "${VERSION#v}" --app-version "$VERSION" --destination $OUT
}

install_yaml() {
  cat >$WORK/kustomization.yaml <<END
resources: [../../config/default]
images: [{name: localhost/commandrun, newName: "$IMAGE", newTag: "$VERSION"}]
END
  kubectl kustomize $WORK >$OUT/install.yaml
}

krew_manifest() {
  local platform archive suffix digest
  cat <<END
apiVersion: krew.googlecontainertools.github.com/v1alpha2
kind: Plugin
metadata:
  name: cmdrun
spec:
  version: $VERSION
  shortDescription: Run a command in a pod and record how it ended
  description: |
    Runs commands through the CommandRun operator, with live output and the
    command's own exit code. Also copies files and serves MCP.
  caveats: The cluster needs the CommandRun operator.
  platforms:
END
  for platform in "${PLUGIN_PLATFORMS[@]}"; do
    archive=$(plugin_archive "$platform")
    digest=$(sha256 "$OUT/$archive")
    suffix=$(GOOS=${platform%_*} go env GOEXE)
    cat <<END
    - selector:
        matchLabels: {os: ${platform%_*}, arch: ${platform#*_}}
      uri: ${DOWNLOAD_URL%/}/$archive
      sha256: "${digest%% *}"
      bin: kubectl-cmdrun$suffix
END
  done
}

[[ $VERSION != dev ]] || VERSION=v$(sed -n 's/^version: //p' charts/commandrun/Chart.yaml)
[[ $VERSION =~ ^v[0-9]+\.[0-9]+\.[0-9]+(-[-.0-9A-Za-z]+)?$ ]] || die "VERSION must look like v1.2.3, not $VERSION"
[[ ${DOWNLOAD_URL:-} =~ ^(https?://.+)?$ ]] || die "krew downloads over HTTP only, so DOWNLOAD_URL cannot be $DOWNLOAD_URL"
need helm kubectl
rm -rf $OUT $WORK
mkdir -p $OUT $WORK
chart
install_yaml
make images VERSION="$VERSION" IMAGE="$IMAGE"
plugins
if [[ -n ${DOWNLOAD_URL:-} ]]; then
  krew_manifest >$OUT/cmdrun.yaml
else
  say "no krew manifest: it needs DOWNLOAD_URL, where the archives will be served"
fi
(cd $OUT; sha256 -- * >../checksums.txt; mv ../checksums.txt .)
rm -rf $WORK
ls $OUT
