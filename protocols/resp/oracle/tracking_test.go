package oracle

import (
	"regexp"
	"slices"
	"strings"
	"testing"

	"kvsidecar/protocols/resp/resptest"
)

// invalidations lists, in order of name, what a tracking client has been told to drop.
func invalidations(c *resptest.Conn) string {
	var keys []string
	for frame := c.Do("PING"); frame[0] == '>'; frame = c.Receive() {
		keys = append(keys, strings.TrimPrefix(resptest.Flatten(frame), ">2 $10 invalidate "))
	}
	slices.Sort(keys)
	return strings.Join(slices.Compact(keys), ", ")
}

func startTracking(p *peer) *resptest.Conn {
	c := p.dial()
	c.Do("HELLO", "3")
	c.Check("CLIENT TRACKING ON", "+OK")
	return c
}

// Redis tells nobody of a swap, or of a failed BITFIELD that lengthens a string.
var misreported = regexp.MustCompile(`^(?i)(swapdb|fail)$`)

// Whatever the command, a client that caches every key is told of the same ones
// as by Redis, and one that watches them all has the same EXECs aborted.
func TestCommandsTouchTheSameKeys(t *testing.T) {
	redis, ours, j := startRedis(t), startOurs(t), judge{t: t}
	caches := map[*peer]*resptest.Conn{}
	observe := func(p *peer, args []string) string {
		if args[0] == stepStart {
			p.observe(args)
			caches[p] = startTracking(p)
			return ""
		}
		c := caches[p]
		c.Do(append([]string{"EXISTS"}, keyNames...)...)
		c.Do(append([]string{"WATCH"}, keyNames...)...)
		p.observe(args)
		dropped := invalidations(c)
		c.Do("MULTI")
		return dropped + " " + c.Do("EXEC")
	}
	for args := range history("mixed", *seed, 2**steps) {
		if slices.ContainsFunc(args, misreported.MatchString) {
			continue
		}
		j.begin(args)
		j.compare(args, observe(ours, args), observe(redis, args))
	}
}

// Within one transaction, a write invalidates the reads before it and not those after.
func TestReadsAndWritesOfOneTransactionAreTrackedInOrder(t *testing.T) {
	redis, ours, j := startRedis(t), startOurs(t), judge{t: t}
	caches := map[*peer]*resptest.Conn{redis: startTracking(redis), ours: startTracking(ours)}
	writers := map[*peer]*resptest.Conn{redis: redis.dial(), ours: ours.dial()}
	observe := func(p *peer, commands []string) string {
		c := caches[p]
		for _, command := range slices.Concat([]string{"MULTI"}, commands, []string{"EXEC"}) {
			c.Do(strings.Split(command, "|")...)
		}
		during := invalidations(c)
		writers[p].Check("MSET a 1 b 2", "+OK")
		return during + " then " + invalidations(c)
	}
	choices := []string{
		"GET|a", "GET|b", "MGET|a|b", "SET|a|1", "SET|a|1|NX", "DEL|b", "PEXPIRE|b|100000", "FLUSHALL",
		"EVAL|redis.call('SET', 'a', 1) return redis.call('GET', 'a')|0",
		"EVAL|redis.call('GET', 'b') return redis.call('INCR', 'b')|0",
	}
	g := newGenerator("tracking", *seed)
	for range 400 {
		commands := []string{g.pick(choices), g.pick(choices), g.pick(choices)}[:1+g.IntN(3)]
		j.begin(commands)
		j.compare(commands, observe(ours, commands), observe(redis, commands))
	}
}
