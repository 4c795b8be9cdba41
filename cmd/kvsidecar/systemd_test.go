package main

import (
	"net"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"

	"kvsidecar/cmd/kvsidecar/servertest"
)

func TestPassedSocketsQueueClientsAcrossARestart(t *testing.T) {
	t.Parallel()
	path := filepath.Join(t.TempDir(), "s")
	web, err := net.ListenTCP("tcp", &net.TCPAddr{IP: net.IPv4(127, 0, 0, 1)})
	must(t, err)
	defer web.Close()
	local, err := net.ListenUnix("unix", &net.UnixAddr{Name: path})
	must(t, err)
	defer local.Close()
	webFile, err := web.File()
	must(t, err)
	defer webFile.Close()
	localFile, err := local.File()
	must(t, err)
	defer localFile.Close()

	s := servertest.New(t)
	s.Env = append(s.Env, "LISTEN_FDS=3", "LISTEN_FDNAMES=http:mystery:resp")
	s.Prepare = func(cmd *exec.Cmd) {
		through("export LISTEN_PID=$$")(cmd)
		cmd.ExtraFiles = []*os.File{webFile, localFile, localFile}
	}
	for _, count := range []string{":1\r\n", ":2\r\n"} {
		early, earlyWeb := servertest.Dial(t, "unix", path), dial(t, web.Addr().String())
		s.Launch()
		requireStatus(t, earlyWeb, http.StatusOK, "GET /livez")
		exchange(t, early, "INCR n\r\n", count)
		if _, err := net.Dial("tcp", s.RESP); err == nil {
			t.Error("the configured port is open beside the passed socket")
		}
		s.AwaitLog("mystery", 1)
		s.Stop()
	}
}

func TestSystemdIsToldOfEachState(t *testing.T) {
	t.Parallel()
	s := servertest.New(t).Start()
	fill(t, s.Client(redis.Options{}), 1000)
	s.Stop()

	await := superviseWith(t, s, "WATCHDOG_USEC=4000000")
	s.Launch()
	await("EXTEND_TIMEOUT_USEC=")
	await("READY=1")
	exchange(t, dial(t, s.RESP), "DBSIZE\r\n", ":1000\r\n")
	await("WATCHDOG=1")
	s.Signal(syscall.SIGHUP)
	await("RELOADING=1\nMONOTONIC_USEC=")
	await("READY=1")
	s.Stop()
	await("STOPPING=1")
}

// superviseWith stands in for systemd, and returns a function that waits for a state.
func superviseWith(t *testing.T, s *servertest.Server, variables ...string) (await func(state string)) {
	path := filepath.Join(t.TempDir(), "n")
	manager, err := net.ListenPacket("unixgram", path)
	must(t, err)
	t.Cleanup(func() { _ = manager.Close() })
	s.Env = append(append(s.Env, "NOTIFY_SOCKET="+path), variables...)
	// A socket that nobody reads would soon hold the server up.
	messages := make(chan string, 10_000)
	go func() {
		for message := make([]byte, 4096); ; {
			n, _, err := manager.ReadFrom(message)
			if err != nil {
				return
			}
			messages <- string(message[:n])
		}
	}()
	return func(state string) {
		t.Helper()
		for deadline := time.After(servertest.Patience); ; {
			select {
			case message := <-messages:
				if strings.Contains(message, state) {
					return
				}
			case <-deadline:
				t.Fatalf("systemd was not told %s:\n%s", state, s.Log())
			}
		}
	}
}
