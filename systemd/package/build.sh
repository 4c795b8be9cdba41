#!/bin/bash
# Builds the deb and the rpm from the binaries that `make package` left in dist/stage.
# Usage: build.sh VERSION ARCH...
set -euo pipefail
export VERSION=$1
shift

stage=dist/stage
manual() { CGO_ENABLED=0 go run -trimpath -ldflags "-X main.version=$VERSION" ./cmd/kvsidecar manual "$1"; }
manual man | gzip -9n >$stage/kvsidecar.1.gz
manual bash >$stage/kvsidecar.bash
manual env >$stage/kvsidecar.env

# The modules in the binary ask that their notices travel with it.
{
	echo "std $(go env GOROOT)"
	go list -deps -f '{{with .Module}}{{if not .Main}}{{.Path}} {{.Dir}}{{end}}{{end}}' ./cmd/kvsidecar | sort -u
} | while read -r module dir; do
	printf '\n==== %s\n\n' "$module"
	find "$dir/" -maxdepth 1 -type f \( -iname 'licen[cs]e*' -o -name 'NOTICE*' \) -exec cat {} +
done | gzip -9n >$stage/third-party-licences.gz

# The last commit's time keeps the packages the same from build to build.
SOURCE_DATE_EPOCH=$(git log -1 --format=%ct 2>/dev/null || date +%s)
export SOURCE_DATE_EPOCH
gzip -9n >$stage/changelog.Debian.gz <<END
kvsidecar ($VERSION-1) stable; urgency=medium

  * Package kvsidecar $VERSION.

 -- $(sed -n 's/^maintainer: //p' nfpm.yaml)  $(date -uR -d "@$SOURCE_DATE_EPOCH")
END

for arch in "$@"; do
	for format in deb rpm; do
		GOARCH=$arch nfpm package --packager $format --target "${PACKAGE_DIR:-dist}/"
	done
done
