package servers

import (
	"context"
	"errors"
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"syscall"
	"time"

	"github.com/prometheus/procfs"
	"github.com/redis/go-redis/v9"
	"golang.org/x/sys/unix"
)

const startTimeout = 2 * time.Minute

// Server is a running child process.
type Server struct {
	Config
	Addresses

	scratch string
	cmd     *exec.Cmd
	exited  chan struct{}
}

func (s *Server) logPath() string { return filepath.Join(s.scratch, "log") }

// Log returns the end of what the server has printed.
func (s *Server) Log() string {
	const shownBytes = 4 << 10
	text, _ := os.ReadFile(s.logPath())
	return string(text[max(len(text)-shownBytes, 0):])
}

func (s *Server) spawn(path string, args []string) error {
	log, err := os.Create(s.logPath())
	if err != nil {
		return err
	}
	defer log.Close()
	cmd := exec.Command(path, args...)
	cmd.Stdout, cmd.Stderr = log, log
	cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true, Pdeathsig: syscall.SIGKILL}
	started := make(chan error)
	s.exited = make(chan struct{})
	go func() {
		// The child inherits this thread's CPUs and is killed if the thread ends,
		// so the thread is given over to it.
		runtime.LockOSThread()
		defer close(s.exited)
		err := pinThread(0, s.CPUs)
		if err == nil {
			err = cmd.Start()
		}
		if started <- err; err == nil {
			_ = cmd.Wait()
		}
	}()
	if err := <-started; err != nil {
		return err
	}
	s.cmd = cmd
	return nil
}

func (s *Server) awaitReady(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, startTimeout)
	defer cancel()
	for {
		err := s.probe(ctx)
		if err == nil {
			return nil
		}
		select {
		case <-s.exited:
			return fmt.Errorf("it exited, saying:\n%s", s.Log())
		case <-ctx.Done():
			return errors.Join(ctx.Err(), err)
		case <-time.After(2 * time.Millisecond):
		}
	}
}

func (s *Server) probe(ctx context.Context) error {
	address, speaksRESP := s.RESP, s.Kind != Webdis && s.Kind != EmptyHTTP
	if !speaksRESP {
		address = s.HTTP
	}
	conn, err := net.Dial("tcp", address)
	if err != nil {
		return err
	}
	if err := conn.Close(); err != nil || !speaksRESP {
		return err
	}
	return s.Do(ctx, "PING").Err()
}

// Do runs one command on a connection of its own.
func (a Addresses) Do(ctx context.Context, words ...any) *redis.Cmd {
	client := redis.NewClient(&redis.Options{
		Addr: a.RESP, Protocol: 2, DisableIdentity: true, MaxRetries: -1, ReadTimeout: startTimeout,
	})
	defer client.Close()
	return client.Do(ctx, words...)
}

// Stop kills the server and its children, and removes the files that Start made.
// A DataDir that the caller named stays, as a crash would leave it.
func (s *Server) Stop() {
	if s.cmd != nil {
		select {
		case <-s.exited:
		default:
			_ = unix.Kill(-s.cmd.Process.Pid, unix.SIGKILL)
			<-s.exited
		}
	}
	_ = os.RemoveAll(s.scratch)
}

// Shutdown is Stop after letting the server exit in its own way.
func (s *Server) Shutdown() error {
	defer s.Stop()
	if err := s.cmd.Process.Signal(unix.SIGTERM); err != nil {
		return err
	}
	select {
	case <-s.exited:
		return nil
	case <-time.After(startTimeout):
		return fmt.Errorf("%s ignored SIGTERM", s.Kind)
	}
}

// Suspend keeps the server off the CPUs until Resume.
func (s *Server) Suspend() {
	_ = s.cmd.Process.Signal(unix.SIGSTOP)
	// Once one thread has stopped, no other goes back to the server's code.
	for proc, err := procfs.NewProc(s.PID()); err == nil; runtime.Gosched() {
		var stat procfs.ProcStat
		if stat, err = proc.Stat(); stat.State == "T" {
			return
		}
	}
}

// Resume undoes Suspend. If the server has gone, its next request will tell.
func (s *Server) Resume() { _ = s.cmd.Process.Signal(unix.SIGCONT) }

// PID is the server's process id.
func (s *Server) PID() int { return s.cmd.Process.Pid }
