#!/bin/bash
# Records the CPU profile that `make build` optimises for, from a mix of the benchmark's loads.
set -euo pipefail
cd "$(dirname "$0")/../.."
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT

bin/kvsidecar serve --threads 1 --data-dir "$work/data" --resp-port 16379 --http-address 127.0.0.1:14869 --cpu-profile "$work/cpu" &
server=$!
trap 'kill $server 2>/dev/null; rm -rf "$work"' EXIT
for _ in $(seq 50); do bin/kvsidecar ready --http-address 127.0.0.1:14869 2>/dev/null && break; sleep 0.1; done
bin/kvbench --address 127.0.0.1:16379 --rounds 1 --seconds 2 --match '^(GET|SET|80/20|MGET)'
bin/kvbench --address 127.0.0.1:16379 --rounds 1 --seconds 0.5 --suite types,scripts
kill $server
wait $server
trap 'rm -rf "$work"' EXIT
cp "$work/cpu" cmd/kvsidecar/cpu.pgo
