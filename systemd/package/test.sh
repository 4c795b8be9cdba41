#!/bin/bash
# Lints the packages and tests them under real systemd. It needs root, debootstrap, systemd-nspawn, lintian and nfpm.
# Arguments go to `go test`.
set -euo pipefail

cache=${XDG_CACHE_HOME:-$HOME/.cache}/kvsidecar
base=$cache/debian-bookworm
mkdir -p "$cache"

# The container's cgroups have fixed names, so only one may run at a time.
exec 9>"$cache/container.lock"
flock 9

if [ ! -d "$base" ]; then
	rm -rf "$base.partial"
	debootstrap --variant=minbase --include=systemd,systemd-sysv,dbus,rpm bookworm "$base.partial" >"$base.log"
	mv "$base.partial" "$base"
fi

tree=$(mktemp -d)
clean_up() {
	rm -rf --one-file-system "$tree"
	# systemd-nspawn --keep-unit leaves these empty cgroups behind on a hybrid hierarchy.
	find /sys/fs/cgroup/{systemd,unified}/{payload,supervisor} -depth -type d -delete 2>/dev/null || true
}
trap clean_up EXIT
cp -a "$base/." "$tree"

arch=$(go env GOARCH)
mkdir -p "$tree"/packages/{old,new}
make --no-print-directory package ARCHES="$arch" PACKAGE_DIR="$tree/packages/new"
PACKAGE_DIR=$tree/packages/old systemd/package/build.sh 0.0.0~old "$arch"

lintian --fail-on error "$tree"/packages/new/*.deb
KV_TEST_TREE=$tree go test -tags packages -count=1 -v ./systemd/package "$@"
