package systemd

import (
	"context"
	"errors"
	"net"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"
	"unicode/utf8"

	"github.com/hashicorp/go-hclog"
)

// listenAsSystemd returns a notifier and a function that takes its next message.
func listenAsSystemd(t *testing.T) (*Notifier, func() string) {
	path := filepath.Join(t.TempDir(), "notify")
	conn, err := net.ListenPacket("unixgram", path)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = conn.Close() })
	t.Setenv("NOTIFY_SOCKET", path)
	return &Notifier{Log: hclog.NewNullLogger()}, func() string {
		message := make([]byte, 4096)
		_ = conn.SetReadDeadline(time.Now().Add(time.Minute))
		n, _, err := conn.ReadFrom(message)
		if err != nil {
			t.Fatal(err)
		}
		return string(message[:n])
	}
}

func TestProgressPutsOffTheStartTimeout(t *testing.T) {
	notifier, next := listenAsSystemd(t)
	notifier.Loading(1<<20, 2<<30)
	if got := next(); got != "STATUS=Loading: 1.0 MiB of 2.0 GiB\nEXTEND_TIMEOUT_USEC=90000000" {
		t.Errorf("got %q", got)
	}
	// It is put off again for as long as there is progress, but not at every step.
	notifier.lastProgress = time.Now().Add(time.Hour)
	notifier.Loading(2<<20, 2<<30)
	notifier.lastProgress = time.Now().Add(-progressInterval)
	notifier.Loading(1<<30, 2<<30)
	if got := next(); got != "STATUS=Loading: 1.0 GiB of 2.0 GiB\nEXTEND_TIMEOUT_USEC=90000000" {
		t.Errorf("later, got %q", got)
	}
	notifier.Ready("bad file\nMAINPID=1")
	if got := next(); got != "READY=1\nSTATUS=bad file MAINPID=1" {
		t.Errorf("got %q", got)
	}
}

func TestAnyStatusLeavesAMessageThatSystemdAccepts(t *testing.T) {
	notifier, next := listenAsSystemd(t)
	notifier.Ready("\x00\xff" + strings.Repeat("\U0001F600", 5000))
	if got := next(); !strings.HasPrefix(got, "READY=1\nSTATUS= \ufffd") || len(got) >= 4096 || !utf8.ValidString(got) {
		t.Errorf("got %d bytes: %.40q", len(got), got)
	}
}

func TestWatchdogPingsOnlyWhileTheLoopsTurn(t *testing.T) {
	notifier, next := listenAsSystemd(t)
	t.Setenv("WATCHDOG_USEC", "4000")
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	probes := 0
	notifier.Watchdog(ctx, func(attempt context.Context) error {
		probes++
		notifier.send("probe")
		switch probes {
		case 2:
			<-attempt.Done()
			return errors.New("stuck")
		case 3:
			cancel()
		}
		return nil
	})
	got := []string{next(), next(), next(), next(), next()}
	if !slices.Equal(got, []string{"probe", "WATCHDOG=1", "probe", "probe", "WATCHDOG=1"}) {
		t.Errorf("got %q", got)
	}
}

func TestAPassedSocketOutlivesItsListener(t *testing.T) {
	path := filepath.Join(t.TempDir(), "resp")
	held, err := net.ListenUnix("unix", &net.UnixAddr{Name: path})
	if err != nil {
		t.Fatal(err)
	}
	defer held.Close()
	file, err := held.File()
	if err != nil {
		t.Fatal(err)
	}
	stray, err := os.Open(os.DevNull)
	if err != nil {
		t.Fatal(err)
	}
	passed := Passed{"resp": {file}, "http": {stray}, "other": nil}

	listeners, err := passed.Listeners("resp")
	if err != nil || len(listeners) != 1 || listeners[0].Close() != nil {
		t.Fatal(listeners, err)
	}
	conn, err := net.Dial("unix", path)
	if err != nil {
		t.Fatalf("after the listener closed: %v", err)
	}
	defer conn.Close()
	if _, err := passed.Listeners("http"); err == nil || !strings.Contains(err.Error(), "ListenStream=") {
		t.Errorf("a file in place of a socket gave %v", err)
	}
	if names := passed.CloseRest(); !slices.Equal(names, []string{"http", "other"}) {
		t.Errorf("left over: %v", names)
	}
}
