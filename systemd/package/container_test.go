//go:build packages

// Package packages_test installs the deb and the rpm in a container that runs
// real systemd. It needs root and is run by `make test-packages`.
//
// The container has a network of its own, so its usual ports are free. Tests
// share it and run one at a time; each starts from a fresh install.
package packages_test

import (
	"context"
	"errors"
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"
	"github.com/redis/go-redis/v9/logging"
	"golang.org/x/sys/unix"
)

const (
	patience    = 2 * time.Minute
	respAddress = "127.0.0.1:6379"
	httpAddress = "127.0.0.1:4869"

	// The packages, as the container sees them. They differ only in their version.
	oldDeb, newDeb = "/packages/old/*.deb", "/packages/new/*.deb"
	oldRPM, newRPM = "/packages/old/*.rpm", "/packages/new/*.rpm"
)

var (
	// tree is the container's root directory.
	tree = os.Getenv("KV_TEST_TREE")
	// leader is the container's systemd, as a process of the host.
	leader string
)

func TestMain(m *testing.M) {
	logging.Disable()
	if tree == "" {
		panic("run these tests with `make test-packages`")
	}
	// The image has the package installed already, as a VM image would.
	build := exec.Command("chroot", tree, "sh", "-c", "dpkg -i "+oldDeb)
	if output, err := build.CombinedOutput(); err != nil {
		panic(fmt.Sprintf("install without a running systemd: %v\n%s", err, output))
	}

	var console strings.Builder
	nspawn := exec.Command("systemd-nspawn", "--directory", tree, "--boot", "--register=no", "--keep-unit",
		"--private-network", "--console=pipe", "--link-journal=no")
	nspawn.Stdout, nspawn.Stderr = &console, &console
	if err := nspawn.Start(); err != nil {
		panic(err)
	}
	booted := awaitBoot(nspawn.Process.Pid)
	if booted {
		m.Run()
	}
	_ = nspawn.Process.Signal(syscall.SIGTERM) // It powers the container off.
	if err := nspawn.Wait(); !booted {
		panic(fmt.Sprintf("the container did not boot: %v\n%s", err, &console))
	}
}

func awaitBoot(nspawn int) bool {
	for deadline := time.Now().Add(patience); time.Now().Before(deadline); time.Sleep(100 * time.Millisecond) {
		pid, _ := exec.Command("pgrep", "-P", fmt.Sprint(nspawn), "-x", "systemd").Output()
		if leader = strings.TrimSpace(string(pid)); leader == "" {
			continue
		}
		if state, _ := try("systemctl is-system-running"); state == "running" || state == "degraded" {
			return true
		}
	}
	return false
}

// try runs a shell script in the container.
func try(script string) (output string, err error) {
	ctx, cancel := context.WithTimeout(context.Background(), patience)
	defer cancel()
	cmd := exec.CommandContext(ctx, "nsenter", "--target", leader, "--all", "/bin/sh", "-ec", script)
	cmd.Env = []string{"PATH=/usr/sbin:/usr/bin:/sbin:/bin"}
	text, err := cmd.CombinedOutput()
	return strings.TrimSpace(string(text)), err
}

// inside is try for a script that must succeed.
func inside(t *testing.T, script string) string {
	t.Helper()
	output, err := try(script)
	if err != nil {
		t.Fatalf("%s: %v\n%s", script, err, output)
	}
	return output
}

func expect(t *testing.T, script, want string) {
	t.Helper()
	if got, _ := try(script); got != want {
		t.Fatalf("%s printed %q, want %q", script, got, want)
	}
}

// dial connects within the container's network.
func dial(ctx context.Context, network, address string) (conn net.Conn, err error) {
	done := make(chan struct{})
	go func() {
		defer close(done)
		runtime.LockOSThread() // For good, so that the thread ends with its namespace.
		var namespace *os.File
		if namespace, err = os.Open(filepath.Join("/proc", leader, "ns/net")); err != nil {
			return
		}
		if err = errors.Join(unix.Setns(int(namespace.Fd()), unix.CLONE_NEWNET), namespace.Close()); err == nil {
			conn, err = new(net.Dialer).DialContext(ctx, network, address)
		}
	}()
	<-done
	return conn, err
}

// connect returns a client of one connection, which retries nothing.
func connect() *redis.Client {
	return redis.NewClient(&redis.Options{
		Addr: respAddress, Dialer: dial, PoolSize: 1, MaxRetries: -1, DialerRetries: 1, DialTimeout: patience, ReadTimeout: patience,
	})
}

// ask runs one command on a new connection.
func ask(t *testing.T, want string, command ...any) {
	t.Helper()
	client := connect()
	defer client.Close()
	if got, err := client.Do(t.Context(), command...).Result(); err != nil || fmt.Sprint(got) != want {
		t.Fatalf("%v = %v, %v; want %s", command, got, err, want)
	}
}

// reset leaves no trace of the package, and shows the journal if the test fails.
func reset(t *testing.T) {
	t.Helper()
	inside(t, `
		dpkg --purge kvsidecar
		if rpm -q kvsidecar; then rpm -e kvsidecar; fi
		rm -rf /var/lib/kvsidecar /etc/kvsidecar /etc/systemd/system/kvsidecar*
		systemctl daemon-reload`)
	t.Cleanup(func() {
		if t.Failed() {
			journal, _ := try("journalctl --unit 'kvsidecar*' --lines 60 --no-pager")
			t.Log(journal)
		}
	})
}

// install starts a test from the old deb and an empty store.
func install(t *testing.T) {
	t.Helper()
	reset(t)
	inside(t, "dpkg -i "+oldDeb)
}

func mainPid(t *testing.T) string {
	t.Helper()
	return inside(t, "systemctl show kvsidecar --property MainPID --value")
}
