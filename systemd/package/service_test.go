//go:build packages

package packages_test

import (
	"errors"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"

	"kvsidecar/cmd/kvsidecar/servertest"
)

func TestTheFirstConnectionStartsAnUnprivilegedService(t *testing.T) {
	install(t)
	expect(t, "systemctl is-active kvsidecar", "inactive")
	began := time.Now()
	ask(t, "OK", "SET", "k", "v")
	t.Logf("first connection to first reply: %v", time.Since(began))

	expect(t, "kvsidecar ready", "ready")
	expect(t, "stat -c %U /proc/"+mainPid(t), "kvsidecar")
	expect(t, "stat -c '%U %a' /var/lib/kvsidecar", "kvsidecar 700")
	expect(t, "systemd-analyze verify --man=no /lib/systemd/system/kvsidecar*", "")
	report := inside(t, "systemd-analyze security --threshold=20 kvsidecar")
	_, verdict, _ := strings.CutLast(report, "\n")
	t.Log(verdict)
}

func TestTheSandboxLeavesIOURingWorking(t *testing.T) {
	install(t)
	backend := func(output string) string { return regexp.MustCompile(`disk_io=\w+`).FindString(output) }
	unconfined, _ := try("timeout 2 kvsidecar serve --data-dir /tmp/unconfined --resp-port off --http-address 127.0.0.1:0")
	ask(t, "PONG", "PING")
	var confined string
	servertest.Eventually(t, "the journal", func() bool {
		confined = backend(inside(t, "journalctl _PID="+mainPid(t)))
		return confined != ""
	})
	if t.Log(confined); confined != backend(unconfined) {
		t.Errorf("outside the sandbox: %s", unconfined)
	}
}

func TestARestartRefusesNoConnectionAndLosesNoWrite(t *testing.T) {
	install(t)
	var (
		stream       sync.WaitGroup
		done         atomic.Bool
		acknowledged atomic.Int64
	)
	defer stream.Wait()
	defer done.Store(true)
	stream.Go(func() {
		for ; !done.Load(); time.Sleep(time.Millisecond) {
			client := connect()
			n, err := client.Incr(t.Context(), "n").Result()
			_ = client.Close()
			switch {
			case errors.Is(err, syscall.ECONNREFUSED):
				t.Errorf("after %d writes: %v", acknowledged.Load(), err)
			case err == nil && n <= acknowledged.Swap(n):
				t.Errorf("the counter went back to %d", n)
			}
		}
	})
	for range 5 {
		inside(t, "systemctl restart kvsidecar")
		goal := acknowledged.Load() + 20
		servertest.Eventually(t, "more writes", func() bool { return acknowledged.Load() >= goal })
	}
}

func TestTwentyQuickKillsLeaveItServing(t *testing.T) {
	install(t)
	for i := range 20 {
		ask(t, strconv.Itoa(i+1), "INCR", "n")
		inside(t, "pid="+mainPid(t)+"; [ $pid -gt 0 ]; kill -9 $pid; while [ -e /proc/$pid ]; do sleep 0.01; done")
	}
	ask(t, "20", "GET", "n")
	expect(t, "systemctl is-active kvsidecar.socket kvsidecar-http.socket", "active\nactive")
}

func TestTheWatchdogRestartsOnlyAStuckServer(t *testing.T) {
	install(t)
	inside(t, `
		mkdir /etc/systemd/system/kvsidecar.service.d
		printf '[Service]\nWatchdogSec=3\n' >/etc/systemd/system/kvsidecar.service.d/short.conf
		systemctl daemon-reload`)
	ask(t, "OK", "SET", "k", "v")
	pid := mainPid(t)
	time.Sleep(4 * time.Second)
	expect(t, "systemctl show kvsidecar --property MainPID --value", pid)

	inside(t, "pid="+pid+"; [ $pid -gt 0 ]; kill -STOP $pid")
	servertest.Eventually(t, "a new process", func() bool { return !slices.Contains([]string{"0", pid}, mainPid(t)) })
	ask(t, "v", "GET", "k")
}

func TestTheServiceFollowsItsSettingsFile(t *testing.T) {
	install(t)
	inside(t, `
		install -m 0640 -g kvsidecar /dev/null /etc/kvsidecar/password
		echo sesame >/etc/kvsidecar/password
		echo KV_RESP_SOCKET=/run/kvsidecar/resp.sock >>/etc/kvsidecar/kvsidecar.env
		systemctl enable --now kvsidecar-compact.socket
		systemctl start kvsidecar
		systemctl reload kvsidecar`)
	expect(t, "stat -c '%G %a' /run/kvsidecar/resp.sock", "kvsidecar 660")
	expect(t, `bash -c 'exec 3<>/dev/tcp/127.0.0.1/8356; printf "G 1\nk" >&3; head -c1 <&3'`, "N")

	inside(t, "echo KV_PASSWORD_FILE=/etc/kvsidecar/password >>/etc/kvsidecar/kvsidecar.env")
	servertest.Eventually(t, "the password", func() bool {
		client := connect()
		defer client.Close()
		return redis.IsAuthError(client.Get(t.Context(), "k").Err())
	})
	inside(t, "kvsidecar checkpoint && kvsidecar stats")
}

func TestABadSettingDoesNotCloseTheSockets(t *testing.T) {
	install(t)
	inside(t, "echo KV_FSYNC=never >/etc/kvsidecar/kvsidecar.env; ! systemctl start kvsidecar")
	servertest.Eventually(t, "several attempts", func() bool {
		return strings.Count(inside(t, "journalctl --unit kvsidecar"), "line 1: KV_FSYNC") > 6
	})
	inside(t, ": >/etc/kvsidecar/kvsidecar.env")
	ask(t, "PONG", "PING")
}
