package main

import (
	"crypto/tls"
	"io"
	"net"
	"net/http"
	"os/exec"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"

	"github.com/redis/go-redis/v9"

	"kvsidecar/cmd/kvsidecar/servertest"
	"kvsidecar/protocols/access/testcerts"
)

func requireStatus(t *testing.T, conn net.Conn, want int, methodAndPath string, headers ...string) {
	t.Helper()
	if status, body := httpOver(t, conn, methodAndPath, headers...); status != want {
		t.Errorf("%s %v: got %d %s, want %d", methodAndPath, headers, status, body, want)
	}
}

func requireOpenProbes(t *testing.T, address string) {
	t.Helper()
	for _, path := range []string{"/livez", "/readyz", "/metrics"} {
		requireStatus(t, dial(t, address), http.StatusOK, "GET "+path, "Host: monitored.example")
	}
}

func TestOnePasswordGuardsEveryProtocol(t *testing.T) {
	t.Parallel()
	s := servertest.New(t).Start("--password-file", tempFile(t, "sesame\n"), "--log-level", "trace")
	exchange(t, dial(t, s.RESP), "GET k\r\n", "-NOAUTH")
	exchange(t, dial(t, s.RESP), "AUTH sesam\r\n", "-WRONGPASS")
	exchange(t, dial(t, s.RESP), "AUTH sesame\r\nSET k v\r\nACL WHOAMI\r\n", "+OK\r\n+OK\r\n$7\r\ndefault\r\n")
	exchange(t, dial(t, s.RESP), "HELLO 3 AUTH default sesame\r\n", "%7\r\n")

	exchange(t, dial(t, s.Compact), "G 1\nk", "En\n")
	exchange(t, dial(t, s.Compact), "A 5\nsesam", "En\n")
	exchange(t, dial(t, s.Compact), "A 6\nsesameG 1\nk", "On\nV 1\nv")

	for _, route := range []string{"GET /v1/kv/k", "GET /v1/admin/stats"} {
		requireStatus(t, dial(t, s.HTTP), http.StatusUnauthorized, route)
		requireStatus(t, dial(t, s.HTTP), http.StatusUnauthorized, route, "Authorization: Bearer sesam")
		requireStatus(t, dial(t, s.HTTP), http.StatusOK, route, "Authorization: Bearer sesame")
	}
	requireOpenProbes(t, s.HTTP)
	s.Stop()
	if strings.Contains(s.Log(), "sesam") {
		t.Errorf("the log shows a password:\n%s", s.Log())
	}
}

func TestAWebPageCannotReachTheStore(t *testing.T) {
	t.Parallel()
	s := servertest.New(t).Start()
	requireStatus(t, dial(t, s.HTTP), http.StatusForbidden, "PUT /v1/kv/k", "Origin: https://page.example")
	requireStatus(t, dial(t, s.HTTP), http.StatusForbidden, "PUT /v1/kv/k", "Host: rebound.example")

	conn := dial(t, s.RESP)
	exchange(t, conn, "POST / HTTP/1.1\r\nHost: localhost\r\n\r\nSET k v\r\n", "-ERR Protocol error")
	if reply, err := io.ReadAll(conn); err != nil || strings.Count(string(reply), "\n") != 1 {
		t.Errorf("HTTP on the RESP port got %q, %v", reply, err)
	}
	requireStatus(t, dial(t, s.HTTP), http.StatusNotFound, "GET /v1/kv/k", "Host: "+s.HTTP)
}

// enterNetworkNamespace moves the test's thread, and so its sockets and child
// processes, to a new network in which address is local but not loopback. The
// thread ends with the test.
func enterNetworkNamespace(t *testing.T, address string) {
	runtime.LockOSThread()
	if err := syscall.Unshare(syscall.CLONE_NEWNET); err != nil {
		servertest.Unavailable(t, "a network namespace", err)
	}
	setup := exec.Command("ip", "-batch", "-")
	setup.Stdin = strings.NewReader("link set lo up\naddress add " + address + "/32 dev lo\n")
	if err := setup.Run(); err != nil {
		servertest.Unavailable(t, "the ip command", err)
	}
}

func TestProtectedModeAdmitsOnlyThisMachine(t *testing.T) {
	t.Parallel()
	const outside = "192.0.2.1"
	enterNetworkNamespace(t, outside)
	s := servertest.New(t)
	from := func(address string) string { return strings.Replace(address, "127.0.0.1", outside, 1) }

	s.Start()
	for _, address := range []string{s.RESP, s.Compact, s.HTTP} {
		if _, err := net.Dial("tcp", from(address)); err == nil {
			t.Errorf("by default %s listens beyond loopback", address)
		}
	}
	s.Stop()

	config := tempFile(t, "")
	s.Start("--config", config, "--bind", "*", "--http-address", strings.TrimPrefix(s.HTTP, "127.0.0.1"))
	exchange(t, dial(t, s.RESP), "SET k v\r\n", "+OK\r\n")
	exchange(t, dial(t, from(s.RESP)), "GET k\r\n", "-DENIED")
	exchange(t, dial(t, from(s.Compact)), "G 1\nk", "En\n")
	requireStatus(t, dial(t, from(s.HTTP)), http.StatusForbidden, "GET /v1/kv/k")
	requireOpenProbes(t, from(s.HTTP))

	writeFile(t, config, "KV_PASSWORD_FILE="+tempFile(t, "sesame"))
	s.AwaitLog("reloaded", 1)
	exchange(t, dial(t, from(s.RESP)), "AUTH sesame\r\nGET k\r\n", "+OK\r\n$1\r\nv\r\n")

	writeFile(t, config, "KV_PROTECTED_MODE=off")
	s.AwaitLog("reloaded", 2)
	exchange(t, dial(t, from(s.RESP)), "GET k\r\n", "$1\r\nv\r\n")
	requireStatus(t, dial(t, from(s.HTTP)), http.StatusOK, "GET /v1/kv/k", "Host: store.example")
}

func newCertificate(t *testing.T, dir string) *testcerts.Set {
	t.Helper()
	certs, err := testcerts.Write(dir)
	must(t, err)
	return certs
}

func TestMutualTLSCoversEveryTCPPort(t *testing.T) {
	t.Parallel()
	certs, socket := newCertificate(t, t.TempDir()), filepath.Join(t.TempDir(), "s")
	s := servertest.New(t)
	s.Env = append(s.Env, "BEYOND_TLS_CERT="+certs.CertFile, "BEYOND_TLS_KEY="+certs.KeyFile, "BEYOND_TLS_CA="+certs.CertFile)
	s.Start("--resp-socket", socket)

	exchange(t, tls.Client(dial(t, s.RESP), certs.ClientConfig()), "SET k v\r\n", "+OK\r\n")
	exchange(t, tls.Client(dial(t, s.Compact), certs.ClientConfig()), "G 1\nk", "V 1\nv")
	requireStatus(t, tls.Client(dial(t, s.HTTP), certs.ClientConfig()), http.StatusOK, "GET /v1/kv/k", "Host: store.example")
	exchange(t, servertest.Dial(t, "unix", socket), "PING\r\n", "+PONG\r\n")
	if output, status := s.Run("ready"); status != 0 {
		t.Errorf("ready: %s", output)
	}

	stranger := newCertificate(t, t.TempDir())
	for _, offered := range [][]tls.Certificate{nil, stranger.ClientConfig().Certificates} {
		config := certs.ClientConfig()
		config.Certificates = offered
		for _, address := range []string{s.RESP, s.Compact, s.HTTP} {
			conn := tls.Client(dial(t, address), config)
			_, _ = io.WriteString(conn, "GET /livez HTTP/1.0\r\n\r\n") // The refusal may come on either call.
			if reply, err := io.ReadAll(conn); err == nil || len(reply) > 0 {
				t.Errorf("%s answered an untrusted client: %q", address, reply)
			}
		}
	}
	s.Env = append(s.Env, "KV_TLS_CERT="+stranger.CertFile)
	if output, _ := s.Run("ready", "--client-cert", certs.CertFile, "--client-key", certs.KeyFile); !strings.Contains(output, "is not the one") {
		t.Errorf("ready trusted another certificate: %s", output)
	}
}

func TestCertificatesRotateUnderLoad(t *testing.T) {
	t.Parallel()
	dir, port := t.TempDir(), servertest.Port(t)
	certs, address := newCertificate(t, dir), "127.0.0.1:"+port
	s := servertest.New(t).Start("--tls-cert", certs.CertFile, "--tls-key", certs.KeyFile, "--tls-port", port)
	steady := s.Client(redis.Options{Addr: address, TLSConfig: certs.ClientConfig(), PoolSize: 1})
	must(t, steady.Ping(t.Context()).Err())

	var load sync.WaitGroup
	var done atomic.Bool
	defer load.Wait()
	defer done.Store(true)
	load.Go(func() {
		for !done.Load() {
			conn, err := tls.Dial("tcp", address, &tls.Config{InsecureSkipVerify: true})
			if err == nil {
				_ = conn.Close()
				err = steady.Incr(t.Context(), "n").Err()
			}
			if err != nil {
				t.Errorf("during the rotation: %v", err)
				return
			}
		}
	})

	writeFile(t, certs.KeyFile, "half a key")
	s.AwaitLog("keeping the running settings", 1)
	exchange(t, tls.Client(dial(t, address), certs.ClientConfig()), "PING\r\n", "+PONG\r\n")

	renewed := newCertificate(t, dir)
	s.AwaitLog("reloaded", 1)
	exchange(t, tls.Client(dial(t, address), renewed.ClientConfig()), "PING\r\n", "+PONG\r\n")
	exchange(t, dial(t, s.RESP), "PING\r\n", "+PONG\r\n")
}

func TestLongHandshakesAreLimitedTogetherOnEveryPort(t *testing.T) {
	t.Parallel()
	certs := newCertificate(t, t.TempDir())
	s := servertest.New(t).Start("--tls-cert", certs.CertFile, "--tls-key", certs.KeyFile)
	long := certs.ClientConfig()
	long.NextProtos = append(slices.Repeat([]string{strings.Repeat("p", 250)}, 200), "http/1.1")
	for _, address := range []string{s.RESP, s.HTTP} {
		var stalled []net.Conn
		servertest.Eventually(t, "a long handshake to be refused", func() bool {
			stalled = append(stalled, dial(t, address))
			_, _ = stalled[len(stalled)-1].Write(unfinishedGreeting()) // It may be refused too.
			probe := tls.Client(dial(t, address), long)
			defer probe.Close()
			return probe.Handshake() != nil
		})
		must(t, tls.Client(dial(t, address), certs.ClientConfig()).Handshake())
		for _, conn := range stalled {
			must(t, conn.Close())
		}
		servertest.Eventually(t, "room for a long handshake", func() bool { return tls.Client(dial(t, address), long).Handshake() == nil })
	}
}

// unfinishedGreeting stops near the end of the longest ClientHello that there can be.
func unfinishedGreeting() []byte {
	const record = "\x16\x03\x01\x3e\x80"
	filler := strings.Repeat("x", 16_000)
	return []byte(record + "\x01\x00\xff\xff" + filler[4:] + strings.Repeat(record+filler, 3))
}
