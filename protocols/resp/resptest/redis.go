package resptest

import (
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"syscall"
	"testing"
)

// StartRedis runs the redis-server on PATH until the test ends, and returns the
// path of its Unix socket. Without one the test is skipped, or fails if
// KV_TEST_REQUIRE_TOOLS is 1.
func StartRedis(t testing.TB, arguments ...string) (socket string) {
	t.Helper()
	program, err := exec.LookPath("redis-server")
	if err != nil {
		if os.Getenv("KV_TEST_REQUIRE_TOOLS") == "1" {
			t.Fatal(err)
		}
		t.Skip("skipping the comparison with Redis: no redis-server on PATH")
	}
	// A directory named after the test could make the socket's path too long.
	dir, err := os.MkdirTemp("", "redis")
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = os.RemoveAll(dir) })
	socket = filepath.Join(dir, "socket")
	redis := exec.Command(program, append([]string{"--port", "0", "--unixsocket", socket, "--save", "", "--dir", dir}, arguments...)...)
	redis.SysProcAttr = &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL}
	started, ended := make(chan error), make(chan error, 1)
	go func() {
		// The signal comes when the starting thread ends, and an event loop ends the thread it runs on.
		runtime.LockOSThread()
		err := redis.Start()
		if started <- err; err == nil {
			ended <- redis.Wait()
		}
	}()
	if err := <-started; err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() {
		_ = redis.Process.Kill()
		<-ended //nolint:errcheck // It only says that it was killed.
	})
	Eventually(t, "Redis listens", func() bool {
		conn, err := net.Dial("unix", socket)
		return err == nil && conn.Close() == nil
	})
	return socket
}
