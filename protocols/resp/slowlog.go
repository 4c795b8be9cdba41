package resp

import (
	"fmt"
	"math"
	"slices"
	"sync"
	"sync/atomic"
	"time"
)

func init() {
	const flags = flagAdmin | flagLoading | flagStale
	register(0, []command{{name: "slowlog", arity: -2, subcommands: []command{
		{name: "get", arity: -2, flags: flags, run: cmdSlowLogGet, usage: "[<count>]: Return the newest entries: 10 by default, -1 for all.",
			differs: "Time spent waiting for the disk is not counted. With a threshold of 1 ms or more, small constant-time commands are only sampled."},
		{name: "len", arity: 2, flags: flags, run: cmdSlowLogLen, usage: ": Count the entries."},
		{name: "reset", arity: 2, flags: flags, run: cmdSlowLogReset, usage: ": Drop all entries."},
	}}})
}

// An entry keeps this much of its command.
const slowLogArgs, slowLogArgBytes = 32, 128

type slowLog struct {
	thresholdMicros, maxEntries atomic.Int64

	mu      sync.Mutex
	entries []slowEntry // Oldest first.
	nextID  int64
}

type slowEntry struct {
	id            int64
	at            time.Time
	took          time.Duration
	args          []string
	address, name string
}

func (l *slowLog) init() {
	l.thresholdMicros.Store(10_000)
	l.maxEntries.Store(128)
}

func (l *slowLog) threshold() time.Duration {
	const never = math.MaxInt64 / uint64(time.Microsecond)
	return time.Duration(min(uint64(l.thresholdMicros.Load()), never)) * time.Microsecond
}

func (l *slowLog) add(c *call, took time.Duration) {
	entry := slowEntry{at: time.Now(), took: took, name: c.client.Name}
	entry.address, _ = c.client.addresses()
	for i := range min(len(c.args), slowLogArgs) {
		switch arg := c.shownArg(i); {
		case i == slowLogArgs-1 && len(c.args) > slowLogArgs:
			entry.args = append(entry.args, fmt.Sprintf("... (%d more arguments)", len(c.args)-i))
		case len(arg) > slowLogArgBytes:
			entry.args = append(entry.args, fmt.Sprintf("%s... (%d more bytes)", arg[:slowLogArgBytes], len(arg)-slowLogArgBytes))
		default:
			entry.args = append(entry.args, string(arg))
		}
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	entry.id = l.nextID
	l.nextID++
	l.entries = append(l.entries, entry)
	l.trimLocked()
}

func (l *slowLog) trimLocked() {
	l.entries = l.entries[max(int64(len(l.entries))-l.maxEntries.Load(), 0):]
}

// newest returns up to count entries, or all for -1, oldest first.
func (l *slowLog) newest(count int64) []slowEntry {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.trimLocked()
	if count < 0 || count > int64(len(l.entries)) {
		return l.entries
	}
	return l.entries[len(l.entries)-int(count):]
}

func cmdSlowLogGet(c *call) (err error) {
	count := int64(10)
	if len(c.args) > 3 {
		return c.errSubcommandSyntax()
	}
	if len(c.args) == 3 {
		if count, err = parseIntAtLeast(c.args[2], -1, replyError("ERR count should be greater than or equal to -1")); err != nil {
			return err
		}
	}
	entries := c.server.slowLog.newest(count)
	c.out.Array(len(entries))
	for _, entry := range slices.Backward(entries) {
		c.out.Array(6)
		c.out.Int64(entry.id)
		c.out.Int64(entry.at.Unix())
		c.out.Int64(entry.took.Microseconds())
		c.out.Strings(entry.args...)
		c.out.BulkString(entry.address)
		c.out.BulkString(entry.name)
	}
	return nil
}

func cmdSlowLogLen(c *call) error {
	c.out.Int(len(c.server.slowLog.newest(-1)))
	return nil
}

func cmdSlowLogReset(c *call) error {
	l := &c.server.slowLog
	l.mu.Lock()
	defer l.mu.Unlock()
	l.entries = nil
	c.out.OK()
	return nil
}
