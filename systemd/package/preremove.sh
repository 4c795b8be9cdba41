#!/bin/sh
# Runs before a removal, and for the old version during an upgrade. dpkg passes a
# word; rpm passes the number of versions that will remain.
set -e

case "$1" in
remove | 0) ;;
*) exit 0 ;;
esac

# The sockets go first, or a client could start the service again.
for unit in kvsidecar.socket kvsidecar-http.socket kvsidecar-compact.socket kvsidecar.service; do
	if [ -d /run/systemd/system ]; then
		systemctl stop $unit || true
	fi
	systemctl --quiet disable $unit || true
done
rm -rf /var/lib/kvsidecar-package
