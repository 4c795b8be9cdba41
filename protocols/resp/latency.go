package resp

import (
	"maps"
	"slices"
	"sync"
	"sync/atomic"
	"time"
)

func init() {
	const (
		flags  = flagAdmin | flagNoScript | flagLoading | flagStale
		events = "The events are `command` and `fast-command`."
	)
	register(0, []command{{name: "latency", arity: -2, subcommands: []command{
		{name: "latest", arity: 2, flags: flags, run: cmdLatencyLatest, usage: ": Return each event's latest and worst spike.", differs: events},
		{name: "history", arity: 3, flags: flags, run: cmdLatencyHistory, usage: "<event>: Return an event's spikes.", differs: events},
		{name: "reset", arity: -2, flags: flags, run: cmdLatencyReset, usage: "[<event> ...]: Forget the spikes of some events, or of all."},
		{name: "histogram", arity: -2, flags: flags, run: cmdLatencyHistogram, usage: "[<command> ...]: Return the distribution of each command's time.",
			differs: "Small constant-time commands are timed once in 32 calls."},
	}}})
}

const maxSpikes = 160

// latencyLog keeps, for each event, the worst spike of each second that had one.
type latencyLog struct {
	thresholdMs atomic.Int64 // 0 turns it off.

	mu     sync.Mutex
	events map[string]*spikeSeries
}

type spike struct{ unixSeconds, ms int64 }

func (s spike) reply(c *call) {
	c.out.Int64(s.unixSeconds)
	c.out.Int64(s.ms)
}

type spikeSeries struct {
	spikes  []spike
	worstMs int64
}

func (l *latencyLog) note(cmd *command, took time.Duration) {
	if threshold := l.thresholdMs.Load(); threshold == 0 || took.Milliseconds() < threshold {
		return
	}
	event, s := "command", spike{time.Now().Unix(), took.Milliseconds()}
	if cmd.is(flagFast) {
		event = "fast-command"
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.events == nil {
		l.events = map[string]*spikeSeries{}
	}
	series := l.events[event]
	if series == nil {
		series = &spikeSeries{spikes: []spike{s}}
		l.events[event] = series
	}
	series.worstMs = max(series.worstMs, s.ms)
	if last := &series.spikes[len(series.spikes)-1]; last.unixSeconds == s.unixSeconds {
		last.ms = max(last.ms, s.ms)
	} else {
		series.spikes = append(series.spikes[max(len(series.spikes)+1-maxSpikes, 0):], s)
	}
}

func cmdLatencyLatest(c *call) error {
	l := &c.server.latency
	l.mu.Lock()
	defer l.mu.Unlock()
	c.out.Array(len(l.events))
	for _, event := range slices.Sorted(maps.Keys(l.events)) {
		series := l.events[event]
		c.out.Array(4)
		c.out.BulkString(event)
		series.spikes[len(series.spikes)-1].reply(c)
		c.out.Int64(series.worstMs)
	}
	return nil
}

func cmdLatencyHistory(c *call) error {
	l := &c.server.latency
	l.mu.Lock()
	defer l.mu.Unlock()
	var spikes []spike
	if series := l.events[string(c.args[2])]; series != nil {
		spikes = series.spikes
	}
	c.out.Array(len(spikes))
	for _, s := range spikes {
		c.out.Array(2)
		s.reply(c)
	}
	return nil
}

func cmdLatencyReset(c *call) error {
	l := &c.server.latency
	l.mu.Lock()
	defer l.mu.Unlock()
	before, named := len(l.events), texts(c.args[2:])
	maps.DeleteFunc(l.events, func(event string, _ *spikeSeries) bool { return len(named) == 0 || slices.Contains(named, event) })
	c.out.Int(before - len(l.events))
	return nil
}

func cmdLatencyHistogram(c *call) error {
	c.worker.loop.meter.publish()
	totals, _ := c.server.commandTotals()
	chosen := commands
	if len(c.args) > 2 {
		chosen = nil
		for _, name := range c.args[2:] {
			if cmd := findByFullName(name); cmd != nil && !slices.Contains(chosen, cmd) {
				chosen = append(chosen, commands[cmd.id:cmd.id+1+len(cmd.subcommands)]...)
			}
		}
	}
	mark, count := c.out.Mark(), 0
	for _, cmd := range chosen {
		if stats := &totals[cmd.id]; stats.calls > 0 {
			count++
			c.out.BulkString(cmd.name)
			c.writeHistogram(stats)
		}
	}
	c.out.MapAt(mark, count)
	return nil
}

// writeHistogram scales the timed calls up to all calls, as its readers expect.
func (c *call) writeHistogram(stats *commandStats) {
	c.out.Map(2)
	c.out.BulkString("calls")
	c.out.Int64(stats.calls)
	c.out.BulkString("histogram_usec")
	mark, buckets, timed, below := c.out.Mark(), 0, stats.histogram.total(), int64(0)
	for i, n := range stats.histogram {
		if below += n; n > 0 {
			buckets++
			c.out.Int(1 << i)
			c.out.Int64(int64(float64(below) / float64(timed) * float64(stats.calls)))
		}
	}
	c.out.MapAt(mark, buckets)
}

func (h *histogram) total() (calls int64) {
	for _, n := range h {
		calls += n
	}
	return calls
}

// percentileMicros is the upper edge of the bucket that holds a percentile.
func (h *histogram) percentileMicros(percent float64) float64 {
	rank := percent / 100 * float64(h.total())
	for i, n := range h {
		if rank -= float64(n); rank <= 0 {
			return float64(int64(1) << i)
		}
	}
	return 1 << (len(h) - 1)
}
