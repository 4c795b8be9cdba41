# `make package` builds what this file takes from dist/stage and sets its variables.
name: kvsidecar
arch: ${GOARCH}
platform: linux
version: ${VERSION}
version_schema: none
release: "1"
section: database
priority: optional
maintainer: kvsidecar maintainers <kvsidecar@example.invalid>
description: |-
  Redis-compatible cache-store for copy-on-write volumes
  kvsidecar runs beside an application and serves Redis clients, a REST API and
  a compact protocol. It holds more than fits in memory, logs every write before
  it acknowledges it, and writes nothing while it is idle.
depends:
  - systemd
umask: 0o022

contents:
  - { src: "dist/stage/kvsidecar-${GOARCH}", dst: /usr/bin/kvsidecar, expand: true }
  - { src: dist/stage/kvsidecar.env, dst: /etc/kvsidecar/kvsidecar.env, type: "config|noreplace" }
  - { src: systemd/package/kvsidecar*.s*, dst: /lib/systemd/system/, packager: deb }
  - { src: systemd/package/kvsidecar*.s*, dst: /usr/lib/systemd/system/, packager: rpm }
  - { src: systemd/package/sysusers.conf, dst: /usr/lib/sysusers.d/kvsidecar.conf }
  - { src: dist/stage/kvsidecar.1.gz, dst: /usr/share/man/man1/kvsidecar.1.gz }
  - { src: dist/stage/kvsidecar.bash, dst: /usr/share/bash-completion/completions/kvsidecar }
  - { src: health/monitoring/alerts.yml, dst: /usr/share/kvsidecar/alerts.yml }
  - { src: health/monitoring/dashboard.json, dst: /usr/share/kvsidecar/dashboard.json }
  - { src: docs, dst: /usr/share/doc/kvsidecar, type: tree }
  - { src: systemd/package/copyright, dst: /usr/share/doc/kvsidecar/copyright }
  - { src: dist/stage/third-party-licences.gz, dst: /usr/share/doc/kvsidecar/third-party-licences.gz }
  - { src: dist/stage/changelog.Debian.gz, dst: /usr/share/doc/kvsidecar/changelog.Debian.gz, packager: deb }
  - { src: systemd/package/lintian-overrides, dst: /usr/share/lintian/overrides/kvsidecar, packager: deb }

scripts:
  postinstall: systemd/package/postinstall.sh
  preremove: systemd/package/preremove.sh
  postremove: systemd/package/postremove.sh
