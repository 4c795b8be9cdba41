// Package servertest builds the real binary and runs it for tests, on loopback
// ports and in directories of their own.
package servertest

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"
	"github.com/redis/go-redis/v9/logging"
	"golang.org/x/sys/unix"
)

// Patience is how long a test waits for something that must happen.
const Patience = time.Minute

// Binary is the path of the program, once Main has built it.
var Binary string

// Main is the body of a TestMain: it builds the program and runs the tests.
func Main(m *testing.M) {
	dir, err := os.MkdirTemp("", "kvsidecar-binary")
	if err != nil {
		panic(err)
	}
	defer os.RemoveAll(dir)
	Binary = filepath.Join(dir, "kvsidecar")
	build := exec.Command("go", "build", "-ldflags=-s -w", "-o", Binary, "kvsidecar/cmd/kvsidecar")
	build.Env = append(os.Environ(), "CGO_ENABLED=0") // As it is shipped.
	output, err := build.CombinedOutput()
	// Some tests run it as another user.
	if err = errors.Join(err, os.Chmod(dir, 0o755)); err != nil {
		panic(fmt.Sprintf("build the binary: %v\n%s", err, output))
	}
	logging.Disable() // go-redis would report each dial to a killed server.
	m.Run()
}

// Server is one data directory and its ports, served by one process at a time.
type Server struct {
	// RESP, HTTP and Compact are the addresses of the ports.
	RESP, HTTP, Compact string
	DataDir             string
	// Env is the process's whole environment.
	Env []string
	// Prepare, if set, may adjust the command before each start.
	Prepare func(*exec.Cmd)

	t      testing.TB
	cmd    *exec.Cmd
	log    *lockedBuffer
	exited chan struct{}
}

// New returns a server that has not started. It is killed when the test ends.
func New(t testing.TB) *Server {
	resp, compact := Port(t), Port(t)
	s := &Server{
		RESP: "127.0.0.1:" + resp, Compact: "127.0.0.1:" + compact, HTTP: "127.0.0.1:" + Port(t),
		DataDir: filepath.Join(t.TempDir(), "data"), t: t,
	}
	s.Env = []string{
		"PATH=" + os.Getenv("PATH"), "KV_DATA_DIR=" + s.DataDir,
		"KV_RESP_PORT=" + resp, "KV_COMPACT_PORT=" + compact, "KV_ADDRESS=" + s.HTTP,
	}
	return s
}

// Port reserves a port until the test ends. A socket that is bound but does not
// listen keeps the kernel from handing its port to anyone else, yet lets a
// server with SO_REUSEADDR listen there.
func Port(t testing.TB) string {
	t.Helper()
	fd, err := unix.Socket(unix.AF_INET, unix.SOCK_STREAM|unix.SOCK_CLOEXEC, 0)
	Must(t, err)
	t.Cleanup(func() { _ = unix.Close(fd) })
	Must(t, unix.SetsockoptInt(fd, unix.SOL_SOCKET, unix.SO_REUSEADDR, 1))
	Must(t, unix.Bind(fd, &unix.SockaddrInet4{Addr: [4]byte{127, 0, 0, 1}}))
	address, err := unix.Getsockname(fd)
	Must(t, err)
	return strconv.Itoa(address.(*unix.SockaddrInet4).Port)
}

// Launch starts `kvsidecar serve` with the flags, and does not wait for it.
func (s *Server) Launch(flags ...string) {
	s.t.Helper()
	cmd, exited := exec.Command(Binary, append([]string{"serve"}, flags...)...), make(chan struct{})
	s.cmd, s.exited, s.log = cmd, exited, new(lockedBuffer)
	cmd.Env, cmd.Stderr = s.Env, s.log
	cmd.SysProcAttr = &syscall.SysProcAttr{}
	if s.Prepare != nil {
		s.Prepare(cmd)
	}
	Must(s.t, cmd.Start())
	go func() {
		_ = cmd.Wait() // Wait reports the status.
		close(exited)
	}()
	s.t.Cleanup(func() {
		_ = cmd.Process.Kill() // It may have ended already.
		<-exited
	})
}

// Start is Launch, and then waits until the server is ready.
func (s *Server) Start(flags ...string) *Server {
	s.t.Helper()
	s.Launch(flags...)
	s.AwaitLog("ready", 1)
	return s
}

// Pid identifies the last process started.
func (s *Server) Pid() int { return s.cmd.Process.Pid }

// Signal sends the process a signal.
func (s *Server) Signal(signal os.Signal) {
	s.t.Helper()
	Must(s.t, s.cmd.Process.Signal(signal))
}

// Wait returns the exit status, which is -1 after a fatal signal.
func (s *Server) Wait() int {
	s.t.Helper()
	select {
	case <-s.exited:
	case <-time.After(Patience):
		s.t.Fatalf("the server has not exited:\n%s", s.Log())
	}
	return s.cmd.ProcessState.ExitCode()
}

// Stop sends SIGTERM and requires exit status 0.
func (s *Server) Stop() {
	s.t.Helper()
	s.Signal(syscall.SIGTERM)
	if status := s.Wait(); status != 0 {
		s.t.Fatalf("exit status %d:\n%s", status, s.Log())
	}
}

// Kill is kill -9.
func (s *Server) Kill() {
	s.t.Helper()
	s.Signal(syscall.SIGKILL)
	s.Wait()
}

// Log is what the last process has written to standard error.
func (s *Server) Log() string { return s.log.String() }

// AwaitLog waits until a message that starts with text has been logged that many times.
func (s *Server) AwaitLog(text string, times int) {
	s.t.Helper()
	logged := func() bool { return strings.Count(s.Log(), " "+text)+strings.Count(s.Log(), `"`+text) >= times }
	for deadline := time.After(Patience); !logged(); {
		select {
		case <-time.After(2 * time.Millisecond):
			continue
		case <-s.exited:
		case <-deadline:
		}
		if !logged() {
			s.t.Fatalf("%q was not logged:\n%s", text, s.Log())
		}
	}
}

// Run runs another subcommand in the server's environment, and returns all its output.
func (s *Server) Run(args ...string) (output string, status int) {
	ctx, cancel := context.WithTimeout(context.Background(), Patience)
	defer cancel()
	cmd := exec.CommandContext(ctx, Binary, args...)
	cmd.Env = s.Env
	text, _ := cmd.CombinedOutput() // The status tells of any failure.
	return string(text), cmd.ProcessState.ExitCode()
}

// Client returns a go-redis client that never retries a command.
func (s *Server) Client(opts redis.Options) *redis.Client {
	if opts.Addr == "" {
		opts.Addr = s.RESP
	}
	opts.MaxRetries, opts.DialerRetries, opts.ReadTimeout, opts.DialTimeout = -1, 1, Patience, Patience
	client := redis.NewClient(&opts)
	s.t.Cleanup(func() { _ = client.Close() })
	return client
}

// Dial opens a connection that times out after Patience and closes with the test.
func Dial(t testing.TB, network, address string) net.Conn {
	t.Helper()
	conn, err := net.DialTimeout(network, address, Patience)
	Must(t, err)
	t.Cleanup(func() { _ = conn.Close() })
	Must(t, conn.SetDeadline(time.Now().Add(Patience)))
	return conn
}

// Eventually waits for a condition.
func Eventually(t testing.TB, what string, holds func() bool) {
	t.Helper()
	for deadline := time.Now().Add(Patience); !holds(); time.Sleep(5 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatalf("timed out waiting for %s", what)
		}
	}
}

// Unavailable skips a test that lacks something outside the project, or fails it
// if KV_TEST_REQUIRE_TOOLS is 1.
func Unavailable(t testing.TB, what string, err error) {
	t.Helper()
	if os.Getenv("KV_TEST_REQUIRE_TOOLS") == "1" {
		t.Fatalf("this test needs %s: %v", what, err)
	}
	t.Skipf("this test needs %s: %v", what, err)
}

// Must ends the test on an error.
func Must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

type lockedBuffer struct {
	mu     sync.Mutex
	buffer bytes.Buffer
}

func (b *lockedBuffer) Write(p []byte) (int, error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.buffer.Write(p)
}

func (b *lockedBuffer) String() string {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.buffer.String()
}
