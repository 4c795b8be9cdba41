package transfer

import (
	"fmt"
	"io"
	"sync"
	"sync/atomic"
	"time"

	"github.com/dustin/go-humanize"
)

const progressInterval = time.Second

// A tally counts what has happened, and writes the report as it goes.
type tally struct {
	out    io.Writer
	redact func(string) string

	expected                     int64 // Keys on the source at the start.
	scanned, copied, equal, gone atomic.Int64
	libraries                    int64
	started                      time.Time

	mu       sync.Mutex // Guards out and failures.
	failures int64
}

func (t *tally) print(line string) {
	t.mu.Lock()
	defer t.mu.Unlock()
	fmt.Fprintln(t.out, line)
}

func (t *tally) fail(what, why string) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.failures++
	fmt.Fprintf(t.out, "not copied: %s: %s\n", what, t.redact(why))
}

// showProgress prints a line each second until it is stopped.
func (t *tally) showProgress(out io.Writer) (stop func()) {
	t.started = time.Now()
	done := make(chan struct{})
	go func() {
		for tick := time.Tick(progressInterval); ; {
			select {
			case <-done:
				return
			case <-tick:
				fmt.Fprintln(out, progressLine(t.scanned.Load(), t.expected, time.Since(t.started)))
			}
		}
	}()
	return func() { done <- struct{}{} }
}

func progressLine(scanned, expected int64, elapsed time.Duration) string {
	expected = max(expected, scanned)
	rate, left := float64(scanned)/elapsed.Seconds(), "time left unknown"
	if scanned > 0 {
		left = fmt.Sprint("about ", time.Duration(float64(expected-scanned)/rate+1)*time.Second, " left")
	}
	return fmt.Sprintf("%s of %s keys, %s a second, %s", humanize.Comma(scanned), humanize.Comma(expected), humanize.Comma(int64(rate)), left)
}

func (t *tally) summarise(dryRun, finished bool) {
	if t.started.IsZero() {
		return
	}
	verb, elapsed := "copied", time.Since(t.started)
	if dryRun {
		verb = "would copy"
	}
	fmt.Fprintf(t.out, "%s %s keys and %d function libraries in %v (%s keys a second)\n", verb, humanize.Comma(t.copied.Load()), t.libraries,
		elapsed.Round(time.Millisecond), humanize.Comma(int64(float64(t.copied.Load())/elapsed.Seconds())))
	for _, line := range []struct {
		count int64
		what  string
	}{
		{t.equal.Load(), "already on the target, with the same contents"},
		{t.gone.Load(), "expired or deleted on the source meanwhile"},
		{t.failures, "not copied, named above"},
	} {
		if line.count > 0 {
			fmt.Fprintf(t.out, "%s: %s\n", line.what, humanize.Comma(line.count))
		}
	}
	if !finished {
		fmt.Fprintln(t.out, "stopped early: the rest was not copied")
	}
}
