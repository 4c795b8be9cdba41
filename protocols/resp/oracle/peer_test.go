package oracle

import (
	"fmt"
	"slices"
	"strconv"
	"strings"
	"testing"

	"kvsidecar/engine"
	"kvsidecar/protocols/resp"
	"kvsidecar/protocols/resp/resptest"
)

// Steps that are not commands.
const (
	// stepStart, with a protocol version, reconnects. Our server restarts first.
	stepStart = "#start"
	// stepReclaim has our server compact its log.
	stepReclaim = "#reclaim"
	// stepDump reads every key.
	stepDump = "#dump"
)

const (
	usedDatabases = 3
	eventPrefix   = "__keyevent@"
	endOfEvents   = eventPrefix + "end"
)

// A peer is one of the two servers.
type peer struct {
	t                *testing.T
	dial             func() *resptest.Conn
	restart, reclaim func()

	conn, subscriber, marker *resptest.Conn
}

// startOurs makes the cache and the segments so small that most values come from disk.
func startOurs(t *testing.T) *peer {
	server := resptest.Start(t, resptest.Options{Resp: resp.Config{Databases: 16}, Engine: engine.Options{
		Limits: engine.Limits{CacheBytes: 4 << 10, MaxValueBytes: 512 << 20}, SegmentBytes: 64 << 10,
	}})
	return &peer{t: t, dial: server.Dial, restart: server.Restart, reclaim: func() {
		server.Fork.RequestFullPass()
		resptest.Eventually(t, "compaction ends", func() bool { return !server.Fork.FullPassStatus().Running })
		if err := server.Fork.FullPassStatus().LastErr; err != nil {
			t.Fatal(err)
		}
	}}
}

func startRedis(t *testing.T) *peer {
	socket := resptest.StartRedis(t)
	p := &peer{t: t, dial: func() *resptest.Conn { return resptest.Dial(t, "unix", socket) }, reclaim: func() {}}
	p.restart = func() { p.dial().Do("SCRIPT", "FLUSH") }
	return p
}

// observe takes one step and returns what must be alike on both servers.
func (p *peer) observe(args []string) string {
	switch args[0] {
	case stepStart:
		p.start(args[1])
		return ""
	case stepReclaim:
		p.reclaim()
		return ""
	case stepDump:
		return p.dump()
	}
	return resptest.Flatten(probeFor(args)(p.conn, args)) + p.events()
}

func (p *peer) start(protocol string) {
	if p.conn != nil {
		for _, c := range []*resptest.Conn{p.conn, p.subscriber, p.marker} {
			_ = c.Close()
		}
		p.restart()
	}
	p.conn, p.subscriber, p.marker = p.dial(), p.dial(), p.dial()
	p.conn.Do("HELLO", protocol)
	p.marker.Check("CONFIG SET notify-keyspace-events EAn", "+OK")
	p.subscriber.Do("PSUBSCRIBE", eventPrefix+"*")
}

// events lists the notifications raised since it was last called.
func (p *peer) events() string {
	p.marker.Send("PUBLISH", endOfEvents, "")
	defer p.marker.Receive()
	var events strings.Builder
	for {
		message := parse(p.subscriber.Receive()).texts()
		if message[2] == endOfEvents {
			return events.String()
		}
		db, event, _ := strings.Cut(strings.TrimPrefix(message[2], eventPrefix), "__:")
		fmt.Fprintf(&events, " !%s %s/%s", event, db, message[3])
	}
}

// readers read a whole value of each type. The key goes in place of the empty argument.
var readers = map[string][]string{
	"string": {"GET", ""},
	"hash":   {"HGETALL", ""},
	"list":   {"LRANGE", "", "0", "-1"},
	"set":    {"SMEMBERS", ""},
	"zset":   {"ZRANGE", "", "0", "-1", "WITHSCORES"},
	"stream": {"XINFO", "STREAM", "", "FULL", "COUNT", "0"},
}

func (p *peer) dump() string {
	var dump strings.Builder
	c := p.marker
	for db := range usedDatabases {
		c.Do("SELECT", strconv.Itoa(db))
		for _, key := range slices.Sorted(slices.Values(parse(c.Do("KEYS", "*")).texts())) {
			read := slices.Clone(readers[parse(c.Do("TYPE", key)).text])
			read[slices.Index(read, "")] = key
			deadline := []string{"PEXPIRETIME", key}
			fmt.Fprintf(&dump, "%d/%s = %s %s; ", db, key, probeFor(read)(c, read), probeFor(deadline)(c, deadline))
		}
	}
	return dump.String()
}
