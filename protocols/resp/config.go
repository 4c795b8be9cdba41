package resp

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"math"
	"slices"
	"strconv"
	"strings"
	"sync/atomic"

	"kvsidecar/engine/number"
)

// A Parameter is a setting as CONFIG GET and CONFIG SET see it. Its functions run
// on the loops, perhaps inside a transaction, so they must not wait for the store.
type Parameter struct {
	Name string // Redis's, in lower case.
	Get  func() string
	// Set says what is wrong with a value, or applies it. Without it, CONFIG SET
	// accepts only the present value.
	Set func(value string) error
}

func init() {
	const flags = flagAdmin | flagNoScript | flagLoading | flagStale
	register(0, []command{{name: "config", arity: -2, subcommands: []command{
		{name: "get", arity: -3, flags: flags, run: cmdConfigGet, usage: "<pattern> ...: Return the parameters that match.",
			differs: "Shows only the parameters that mean something here."},
		{name: "set", arity: -4, flags: flags, run: cmdConfigSet, usage: "<parameter> <value> ...: Change parameters until the server stops.",
			differs: "Takes only the parameters that `CONFIG GET` shows."},
		{name: "resetstat", arity: 2, flags: flags, run: cmdConfigResetStat, usage: ": Zero the command statistics.",
			differs: "Resets the command, error and latency statistics, not the store's counters."},
	}}})
}

func fixedParameter(name, value string) Parameter {
	return Parameter{Name: name, Get: func() string { return value }}
}

func integerParameter(name string, value *atomic.Int64, lowest int64) Parameter {
	return Parameter{name, func() string { return strconv.FormatInt(value.Load(), 10) }, func(text string) error {
		n, ok := number.ParseInt([]byte(text))
		if !ok {
			return errors.New("argument couldn't be parsed into an integer")
		}
		if n < lowest {
			return fmt.Errorf("argument must be between %d and %d inclusive", lowest, int64(math.MaxInt64))
		}
		value.Store(n)
		return nil
	}}
}

// mergeParameters returns the given parameters and the server's own, sorted.
func (s *Server) mergeParameters(given []Parameter) []Parameter {
	all := slices.Concat(given, []Parameter{
		fixedParameter("databases", strconv.Itoa(s.config.Databases)),
		fixedParameter("appendonly", "yes"),
		fixedParameter("save", ""),
		fixedParameter("cluster-enabled", "no"),
		{Name: "maxmemory-policy", Get: s.evictionPolicy},
		{"notify-keyspace-events", s.pubsub.notifySetting, s.pubsub.setNotifySetting},
		integerParameter("slowlog-log-slower-than", &s.slowLog.thresholdMicros, -1),
		integerParameter("slowlog-max-len", &s.slowLog.maxEntries, 0),
		integerParameter("latency-monitor-threshold", &s.latency.thresholdMs, 0),
		integerParameter("busy-reply-threshold", &s.scripts.busyAfterMs, 0),
		integerParameter("lua-time-limit", &s.scripts.busyAfterMs, 0),
		integerParameter("tracking-table-max-keys", &s.tracking.maxKeys, 0),
	})
	slices.SortStableFunc(all, func(a, b Parameter) int { return cmp.Compare(a.Name, b.Name) })
	return slices.CompactFunc(all, func(a, b Parameter) bool { return a.Name == b.Name })
}

func (s *Server) parameter(name []byte) *Parameter {
	if i := slices.IndexFunc(s.parameters, func(p Parameter) bool { return is(name, p.Name) }); i >= 0 {
		return &s.parameters[i]
	}
	return nil
}

func cmdConfigGet(c *call) error {
	var shown []string
	mark := c.out.Mark()
	for _, arg := range c.args[2:] {
		pattern, err := parsePattern(bytes.ToLower(arg))
		if err != nil {
			c.out.Rewind(mark)
			return err
		}
		for _, p := range c.server.parameters {
			if slices.Contains(shown, p.Name) || !pattern.Match([]byte(p.Name)) {
				continue
			}
			if shown = append(shown, p.Name); is(arg, p.Name) {
				c.out.Bulk(arg) // Redis keeps the client's spelling.
			} else {
				c.out.BulkString(p.Name)
			}
			c.out.BulkString(p.Get())
		}
	}
	c.out.MapAt(mark, len(shown))
	return nil
}

// cmdConfigSet changes all of its parameters or none.
func cmdConfigSet(c *call) error {
	if len(c.args)%2 != 0 {
		return errSyntax
	}
	failure := func(name, why string) error {
		return errorf("ERR CONFIG SET failed (possibly related to argument '%s') - %s", name, why)
	}
	var targets []*Parameter
	for pair := range slices.Chunk(c.args[2:], 2) {
		switch p := c.server.parameter(pair[0]); {
		case p == nil:
			return errorf("ERR Unknown option or number of arguments for CONFIG SET - '%s'", quotable(pair[0], maxQuotedBytes))
		case p.Set == nil && !strings.EqualFold(string(pair[1]), p.Get()):
			return failure(string(pair[0]), "can't set immutable config")
		case slices.Contains(targets, p):
			return failure(string(pair[0]), "duplicate parameter")
		default:
			targets = append(targets, p)
		}
	}
	var undo []func()
	for i, p := range targets {
		if p.Set == nil {
			continue
		}
		old := p.Get()
		if err := p.Set(string(c.args[3+2*i])); err != nil {
			for _, restore := range slices.Backward(undo) {
				restore()
			}
			return failure(p.Name, err.Error())
		}
		undo = append(undo, func() { _ = p.Set(old) }) // It was in force a moment ago.
	}
	c.out.OK()
	return nil
}

func cmdConfigResetStat(c *call) error {
	c.worker.loop.meter.publish()
	for _, l := range c.server.loops {
		l.meter.mu.Lock()
		clear(l.meter.totals)
		clear(l.meter.errors)
		l.meter.mu.Unlock()
	}
	c.out.OK()
	return nil
}
