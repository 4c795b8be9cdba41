#!/bin/sh
# The data in /var/lib/kvsidecar and the user who owns it stay, even on a purge.
set -e

if [ -d /run/systemd/system ]; then
	systemctl daemon-reload || true
fi
