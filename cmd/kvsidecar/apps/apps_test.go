//go:build apps

package apps

import (
	"bufio"
	"context"
	"os"
	"os/exec"
	"strings"
	"syscall"
	"testing"
	"time"

	"kvsidecar/cmd/kvsidecar/servertest"
)

func TestMain(m *testing.M) { servertest.Main(m) }

// command prepares a program. Neither it nor its workers outlive the test.
func command(t *testing.T, s *servertest.Server, dir string, args ...string) *exec.Cmd {
	ctx, cancel := context.WithTimeout(t.Context(), 3*time.Minute)
	t.Cleanup(cancel)
	cmd := exec.CommandContext(ctx, args[0], args[1:]...)
	cmd.Dir, cmd.Env = dir, append(os.Environ(), "REDIS_URL=redis://"+s.RESP, "PYTHONDONTWRITEBYTECODE=1")
	cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	cmd.Cancel = func() error { return syscall.Kill(-cmd.Process.Pid, syscall.SIGKILL) }
	return cmd
}

func run(t *testing.T, cmd *exec.Cmd) string {
	t.Helper()
	output, err := cmd.CombinedOutput()
	if err != nil {
		t.Fatalf("%s: %v\n%s", cmd, err, output)
	}
	return string(output)
}

func TestLibraries(t *testing.T) {
	for _, app := range []struct{ name, dir, command string }{
		{"Sidekiq", "ruby", "ruby sidekiq_test.rb"},
		{"Celery", "python", "python -m unittest test_celery"},
		{"redis-py", "python", "python -m unittest test_redis_py"},
		{"BullMQ", "node", "node bullmq.js"},
		{"ioredis", "node", "node ioredis.js"},
		{"node-redis", "node", "node node-redis.js"},
		{"rate-limiter-flexible", "node", "node rate-limiter-flexible.js"},
		{"go-redis", "go", "go test -count=1 -run TestGoRedis"},
		{"rueidis", "go", "go test -count=1 -run TestRueidis"},
		{"asynq", "go", "go test -count=1 -run TestAsynq"},
	} {
		t.Run(app.name, func(t *testing.T) {
			t.Parallel()
			s := servertest.New(t).Start()
			run(t, command(t, s, app.dir, strings.Fields(app.command)...))
			s.Stop()
		})
	}
}

func TestQueueLosesNoJobToAKill(t *testing.T) {
	t.Parallel()
	s := servertest.New(t).Start()
	app := command(t, s, "node", "node", "bullmq-crash.js")
	var complaints strings.Builder
	app.Stderr = &complaints
	stdout, err := app.StdoutPipe()
	servertest.Must(t, err)
	servertest.Must(t, app.Start())
	line, _ := bufio.NewReader(stdout).ReadString('\n')
	if line == "midway\n" {
		s.Kill()
		time.Sleep(500 * time.Millisecond) // Long enough for the clients to be refused.
		s.Start()
	}
	if err := app.Wait(); err != nil || line != "midway\n" {
		t.Fatalf("%v, after %q:\n%s", err, line, &complaints)
	}
}
