# `make test` and `make lint` need only Go. .ci/run installs the outside tools that the other targets use.

PREFIX ?= $(if $(filter 0,$(shell id -u)),/usr/local,$(HOME)/.local)
VERSION ?= $(shell systemd/package/version.sh)
export CGO_ENABLED = 0
GO_BUILD = go build -trimpath -ldflags '-s -w -X main.version=$(VERSION)'

.PHONY: build run test test-race lint install clean

build:
	$(GO_BUILD) -o bin/kvsidecar ./cmd/kvsidecar

run: build
	bin/kvsidecar serve $(ARGS)

test:
	go test ./...

# The packages in which goroutines share state. The race detector needs cgo.
test-race:
	CGO_ENABLED=1 go test -race -short -vet=off ./engine ./engine/feed ./engine/disk/... ./fork ./health ./systemd ./protocols/loop ./protocols/resp ./protocols/rest ./protocols/compact

lint:
	go vet -tags packages,apps,limits ./...
	go run github.com/golangci/golangci-lint/v2/cmd/golangci-lint@v2.16.0 run ./...

install: build
	install -D -m 0755 bin/kvsidecar $(DESTDIR)$(PREFIX)/bin/kvsidecar

clean:
	rm -rf bin dist

# Peers are found on PATH. For example: make bench ARGS='--suite types --match HSET', or ARGS=memory.
.PHONY: bench bench-listing-and-watches
bench: build $(if $(ARGS),,bench-listing-and-watches)
	go build -o bin/kvbench ./cmd/kvbench
	bin/kvbench --kvsidecar bin/kvsidecar $(or $(ARGS),--table bin/ratios.md --chart bin/ratios.svg)

bench-listing-and-watches:
	go test -run '^$$' -bench 'PageAmong|EventAfterReply|Snapshot|ValueOf64MiB' ./protocols/rest
	go test -run '^$$' -bench IdleWatchers -benchtime 31x ./engine/feed

ARCHES ?= amd64 arm64
.PHONY: package test-packages test-alerts

package:
	@command -v nfpm >/dev/null || { echo "make package needs nfpm: https://nfpm.goreleaser.com" >&2; exit 1; }
	for arch in $(ARCHES); do GOARCH=$$arch $(GO_BUILD) -o dist/stage/kvsidecar-$$arch ./cmd/kvsidecar || exit; done
	systemd/package/build.sh '$(VERSION)' $(ARCHES)

test-packages:
	systemd/package/test.sh $(ARGS)

test-alerts:
	promtool check rules health/monitoring/alerts.yml
	promtool test rules health/monitoring/alerts_test.yml

# Needs root, for loop devices. For ten times the keys: ARGS='--scale 10 --rate 0 --servers kvsidecar'.
.PHONY: bench-fork
bench-fork: build
	go build -o bin/kvbench ./cmd/kvbench
	bin/kvbench --kvsidecar bin/kvsidecar fork --chart bin/forks.svg $(ARGS)

SOAK ?= 20m
.PHONY: soak
soak:
	KV_SIM_TIME=$(SOAK) go test ./cmd/kvsidecar/simulation -run '^TestSimulation$$' -count 1 -timeout 0 -v

.PHONY: test-apps bench-bullmq

test-apps:
	tools=$$(cmd/kvsidecar/apps/install) && PATH=$$tools go test -tags apps -count=1 -parallel 4 ./cmd/kvsidecar/apps $(ARGS)

bench-bullmq:
	cmd/kvsidecar/apps/install node
	$(MAKE) bench ARGS='bullmq $(ARGS)'

# Floods and oversized requests under a memory cap. It needs 11,000 descriptors.
.PHONY: test-limits
test-limits:
	go test -tags limits ./cmd/kvsidecar -run '^TestLimits' -count 1 $(ARGS)

ENDURANCE ?= 20m
.PHONY: endurance
endurance:
	KV_ENDURANCE_TIME=$(ENDURANCE) go test ./cmd/kvsidecar/endurance -run '^TestAMixedLoadEndsFlat$$' -count 1 -timeout 0 -v

# Each target in turn. For one package: make fuzz FUZZ=./protocols/rest FUZZTIME=1m.
FUZZ ?= .
FUZZTIME ?= 10m
.PHONY: fuzz
fuzz:
	for file in $$(grep -rl --include '*_test.go' '^func Fuzz' $(FUZZ)); do \
		go test ./$$(dirname $$file) -run '^$$' -fuzz . -fuzztime $(FUZZTIME) -fuzzminimizetime 100x || exit; done
