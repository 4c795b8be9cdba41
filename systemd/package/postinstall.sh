#!/bin/sh
# Runs after an install or upgrade. dpkg passes "configure" and the version that
# it replaces; rpm passes the number of versions now installed.
set -e

case "$1" in
configure | [0-9]*) ;;
*) exit 0 ;;
esac

systemd-sysusers kvsidecar.conf

# The marker outlives an upgrade but not a removal. So an upgrade leaves disabled
# sockets alone, while installing again after a removal enables them afresh.
marker=/var/lib/kvsidecar-package/enabled
sockets="kvsidecar.socket kvsidecar-http.socket"
first_install=false
if [ ! -e $marker ]; then
	first_install=true
	# shellcheck disable=SC2086 # A list of words.
	systemctl --quiet enable $sockets || echo "kvsidecar: could not enable $sockets" >&2
	mkdir -p "${marker%/*}"
	: >$marker
fi

# In an image build there is no systemd to tell.
[ -d /run/systemd/system ] || exit 0

control=systemctl
if command -v deb-systemd-invoke >/dev/null; then
	control=deb-systemd-invoke # Heeds policy-rc.d.
fi
systemctl daemon-reload
if $first_install; then
	# shellcheck disable=SC2086 # A list of words.
	$control start $sockets || echo "kvsidecar: a port may be in use; see 'systemctl status $sockets'" >&2
else
	$control try-restart kvsidecar.service || echo "kvsidecar: the restart failed; see 'journalctl -u kvsidecar'" >&2
fi
