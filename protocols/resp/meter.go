package resp

import (
	"errors"
	"math/bits"
	"strings"
	"sync"
	"time"

	"kvsidecar/engine"
	"kvsidecar/protocols/resp/reply"
)

// Reading the clock twice would be a third of a GET's cost. So a command that
// cannot be slow, being of constant time with a small request and reply, is timed
// once in samplePeriod calls and that timing stands for those between. All others
// are timed on every call, as is everything when a threshold is low enough to care.
const (
	samplePeriod      = 32
	quickRequestBytes = 16 << 10
	quickReplyBytes   = 64 << 10
	quickThreshold    = time.Millisecond
)

// reportPeriod is the number of calls that one report to Config.Timed stands for.
const reportPeriod = 4 * samplePeriod

// maxErrorCodes bounds INFO errorstats, since scripts can make codes up.
const maxErrorCodes = 128

// histogram counts calls by duration: bucket i holds those of up to 2^i microseconds.
type histogram [26]int64

type commandStats struct {
	calls, failed, rejected int64
	took                    time.Duration
	histogram               histogram
}

func (s *commandStats) add(other *commandStats) {
	s.calls += other.calls
	s.failed += other.failed
	s.rejected += other.rejected
	s.took += other.took
	for i, n := range other.histogram {
		s.histogram[i] += n
	}
}

// A tally is what one command has done on one loop since the meter last published.
type tally struct {
	calls, failed, rejected int32
	untimed                 int32 // Calls since the last timing.
	unreported              int32 // Calls since Config.Timed was last told.
	listed, sampled         bool
}

type timing struct {
	id    int
	calls int32
	took  time.Duration
}

// A meter counts one loop's commands in plain variables, and publishes them under
// its lock once per visit to a client.
type meter struct {
	tallies []tally // By command id.
	changed []int
	timings []timing

	mu     sync.Mutex
	totals []*commandStats // By command id; nil until first used.
	errors map[string]int64
}

func (m *meter) init() {
	m.tallies = make([]tally, len(commands))
	m.totals = make([]*commandStats, len(commands))
	m.errors = map[string]int64{}
}

func (m *meter) count(cmd *command) *tally {
	t := &m.tallies[cmd.id]
	if !t.listed {
		t.listed = true
		m.changed = append(m.changed, cmd.id)
	}
	return t
}

func (m *meter) publish() {
	if len(m.changed) == 0 {
		return
	}
	m.mu.Lock()
	defer m.mu.Unlock()
	for _, id := range m.changed {
		if m.totals[id] == nil {
			m.totals[id] = new(commandStats)
		}
		t, total := &m.tallies[id], m.totals[id]
		total.calls += int64(t.calls)
		total.failed += int64(t.failed)
		total.rejected += int64(t.rejected)
		t.calls, t.failed, t.rejected, t.listed = 0, 0, 0, false
	}
	for _, t := range m.timings {
		total := m.totals[t.id]
		total.took += t.took * time.Duration(t.calls)
		bucket := bits.Len64(uint64(max(t.took-1, 0) / time.Microsecond))
		total.histogram[min(bucket, len(total.histogram)-1)] += int64(t.calls)
	}
	m.changed, m.timings = m.changed[:0], m.timings[:0]
}

// invoke runs the handler, turns its error into the reply, and does the
// bookkeeping that every command is due, whoever asked for it.
func (c *call) invoke() error {
	s, w, cmd := c.server, c.worker, c.cmd
	monitored := s.attention.Load()&clientsMonitored != 0
	if monitored && cmd.is(flagSkipMonitor) {
		s.monitors.report(c) // A script goes before the commands that it runs.
	}
	t := &w.loop.meter.tallies[cmd.id]
	// A script is timed whole, and EXEC by its parts, so a sample of the other is enough.
	quick := cmd.is(flagFast|flagQuick|flagSetsStrings|flagExec) && c.requestBytes < quickRequestBytes || c.origin == fromScript
	timed := !quick || !t.sampled || t.untimed >= samplePeriod-1 || s.slowLog.threshold() < quickThreshold
	start := w.clock
	if timed {
		start = s.now()
	}
	if c.origin != fromClient && c.tx != nil {
		c.tx.Reading(cmd.access&engine.Writes == 0)
	}
	mark := c.out.Mark()
	err := cmd.run(c)
	w.loop.meter.count(cmd).calls++
	t.untimed++
	if err != nil && !errors.Is(err, errBlocked) {
		t.failed++
		c.out.Rewind(mark)
		w.writeError(c.out, err)
	}
	// The last reading of the clock is at most a batch of quick commands old.
	if timed || c.out.Mark()-mark > quickReplyBytes && c.origin != fromScript {
		w.clock = s.now()
		c.record(t, w.clock-start)
	}
	if c.client.in(tracking) && cmd.is(flagReadOnly) && cmd.acl&aclScripting == 0 && c.client.tracksReads() {
		s.tracking.noteReads(c.tx, c.client.id, c.keys)
	}
	if monitored && !cmd.is(flagSkipMonitor) {
		s.monitors.report(c)
	}
	return err
}

func (c *call) record(t *tally, took time.Duration) {
	s, m := c.server, &c.worker.loop.meter
	m.timings = append(m.timings, timing{c.cmd.id, t.untimed, took})
	if t.unreported += t.untimed; s.config.Timed != nil && (t.unreported >= reportPeriod || !t.sampled) {
		t.unreported = 0
		s.config.Timed(c.cmd.name, took)
	}
	t.untimed, t.sampled = 0, true
	if len(m.timings) >= maxBatchRequests {
		m.publish()
	}
	if c.origin != fromScript && took >= s.slowLog.threshold() && !c.cmd.is(flagSkipSlowLog) {
		s.slowLog.add(c, took)
	}
	s.latency.note(c.cmd, took)
	if took >= quickThreshold {
		c.client.session.Prefetch(nil) // The rest of the batch must not live in the past.
	}
}

// writeError replies with err and counts it.
func (w *worker) writeError(out *reply.Writer, err error) {
	text := errorText(err)
	out.Error(text)
	code, _, _ := strings.Cut(text[:min(len(text), 32)], " ")
	m := &w.loop.meter
	m.mu.Lock()
	defer m.mu.Unlock()
	if _, known := m.errors[code]; !known && (len(m.errors) >= maxErrorCodes || strings.Trim(code, "ABCDEFGHIJKLMNOPQRSTUVWXYZ_") != "") {
		code = "ERR"
	}
	m.errors[strings.Clone(code)]++
}

// commandTotals sums the loops' statistics, by command id and by error code.
func (s *Server) commandTotals() ([]commandStats, map[string]int64) {
	totals, errorCounts := make([]commandStats, len(commands)), map[string]int64{}
	for _, l := range s.loops {
		l.meter.mu.Lock()
		for id, stats := range l.meter.totals {
			if stats != nil {
				totals[id].add(stats)
			}
		}
		for code, n := range l.meter.errors {
			errorCounts[code] += n
		}
		l.meter.mu.Unlock()
	}
	return totals, errorCounts
}

// Operation counts one command's outcomes.
type Operation struct {
	Name       string
	OK, Failed int64
}

// Operations reports on the commands used since start or CONFIG RESETSTAT.
func (s *Server) Operations() []Operation {
	var operations []Operation
	totals, _ := s.commandTotals()
	for id := range totals {
		if t := &totals[id]; t.calls+t.rejected > 0 {
			operations = append(operations, Operation{commands[id].name, t.calls - t.failed, t.failed + t.rejected})
		}
	}
	return operations
}
