package systemd

import (
	"context"
	"fmt"
	"strings"
	"sync"
	"time"
	"unicode"

	"github.com/coreos/go-systemd/v22/daemon"
	"github.com/dustin/go-humanize"
	"github.com/hashicorp/go-hclog"
)

const (
	// progressPatience is how long systemd is asked to wait for the next sign
	// of progress. A load that makes none is killed after it.
	progressPatience = 90 * time.Second
	progressInterval = time.Second

	// pingsPerTimeout leaves room for a late ping.
	pingsPerTimeout = 4

	maxStatusRunes = 900
)

// Notifier reports the server's state. It is safe from any goroutine.
type Notifier struct {
	Log hclog.Logger

	mu           sync.Mutex
	lastProgress time.Time
}

func (n *Notifier) send(lines ...string) {
	if _, err := daemon.SdNotify(false, strings.Join(lines, "\n")); err != nil {
		n.Log.Warn("cannot notify systemd", "error", err)
	}
}

// status keeps text on one line, since a second would be read as a command. systemd
// ignores a status that is not UTF-8, and the whole of a message, READY=1 included,
// that holds a NUL or is over 4 KiB.
func status(text string) string {
	line := strings.Map(func(r rune) rune {
		if unicode.IsControl(r) {
			return ' '
		}
		return r
	}, text)
	return fmt.Sprintf("STATUS=%.*s", maxStatusRunes, line)
}

// Loading shows progress and puts off the start timeout.
func (n *Notifier) Loading(doneBytes, totalBytes int64) {
	n.mu.Lock()
	defer n.mu.Unlock()
	if time.Since(n.lastProgress) < progressInterval {
		return
	}
	n.lastProgress = time.Now()
	n.send(
		status(fmt.Sprintf("Loading: %s of %s", humanize.IBytes(uint64(doneBytes)), humanize.IBytes(uint64(totalBytes)))),
		fmt.Sprintf("EXTEND_TIMEOUT_USEC=%d", progressPatience.Microseconds()),
	)
}

// Ready says that commands are answered. It also ends a reload.
func (n *Notifier) Ready(text string) { n.send(daemon.SdNotifyReady, status(text)) }

// Reloading must be followed by Ready, whether or not the reload succeeds.
func (n *Notifier) Reloading() { n.send(daemon.SdNotifyReloading, daemon.SdNotifyMonotonicUsec()) }

// Stopping says that the server has begun to shut down.
func (n *Notifier) Stopping() { n.send(daemon.SdNotifyStopping, status("Stopping")) }

// Watchdog pings systemd each time that probe succeeds, until ctx is done. It
// returns at once if the unit has no WatchdogSec=.
func (n *Notifier) Watchdog(ctx context.Context, probe func(context.Context) error) {
	timeout, err := daemon.SdWatchdogEnabled(false)
	if err != nil {
		n.Log.Warn("cannot read the watchdog's interval", "error", err)
	}
	if timeout == 0 {
		return
	}
	interval := timeout / pingsPerTimeout
	ticks := time.Tick(interval)
	for {
		attempt, cancel := context.WithTimeout(ctx, interval)
		err := probe(attempt)
		cancel()
		if err == nil {
			n.send(daemon.SdNotifyWatchdog)
		} else if ctx.Err() == nil {
			n.Log.Warn("withholding a watchdog ping", "error", err)
		}
		select {
		case <-ticks:
		case <-ctx.Done():
			return
		}
	}
}
