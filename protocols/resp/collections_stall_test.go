package resp_test

import (
	"strings"
	"testing"
	"time"

	"kvsidecar/engine"
	"kvsidecar/protocols/resp/resptest"
)

// BenchmarkStalls reports the longest that a client of the same event loop and
// shard waits while a collection of a million elements is handled as a whole.
// Run it with -benchtime 1x.
func BenchmarkStalls(b *testing.B) {
	const elements = 1_000_000
	for _, c := range []struct{ name, add, churn, length string }{
		{"hash", "HSET big <n> <n>", "HSET big <n> <n>", "HLEN"},
		{"list", "RPUSH big <n>", "LMOVE big big LEFT RIGHT", "LLEN"},
		{"set", "SADD big <n>", "SREM big <n>;SADD big <n>", "SCARD"},
		{"zset", "ZADD big <n> <n>", "ZINCRBY big 0.5 <n>", "ZCARD"},
	} {
		b.Run(c.name, func(b *testing.B) {
			server := resptest.Start(b, resptest.Options{Threads: 1, Reclaim: usualReclaim, Engine: engine.Options{Shards: 1, Limits: engine.Limits{CacheBytes: 256 << 20}}})
			s := &meteredServer{t: b, Server: server, Conn: server.Dial()}
			send := func(templates string, first, count int) {
				commands := strings.Split(templates, ";")
				s.repeat(count*len(commands), func(n int) []string {
					return strings.Fields(strings.ReplaceAll(commands[n%len(commands)], "<n>", padded((first+n/len(commands))%elements, 12)))
				})
			}
			load := func() { s.Check(c.length+" big", ":1000000") }
			send(c.add, 0, elements)
			s.reportStall(b, "fold", func() {
				// Only a fold makes the live bytes fall.
				for first, most := 0, int64(0); s.Store.Stats().LiveBytes >= most; first += 10_000 {
					most = s.Store.Stats().LiveBytes
					send(c.churn, first, 10_000)
				}
			})
			s.chill()
			s.reportStall(b, "load", load)
			s.reportStall(b, "evict", func() {
				limits := s.Store.Limits()
				limits.CacheBytes = 1 << 20
				s.Store.SetLimits(limits)
				resptest.Eventually(b, "the collection leaves the cache", func() bool { return s.Store.Stats().CacheBytes <= limits.CacheBytes })
			})
			load()
			s.reportStall(b, "delete", func() { s.Check("DEL big", ":1") })
		})
	}
}

func (s *meteredServer) reportStall(b *testing.B, name string, work func()) {
	bystander, done, longest := s.Dial(), make(chan struct{}), make(chan time.Duration, 1)
	bystander.Check("EXISTS other", ":0")
	go func() {
		var worst time.Duration
		for finished := false; !finished; {
			start := time.Now()
			bystander.Do("EXISTS", "other")
			worst = max(worst, time.Since(start))
			select {
			case <-done:
				finished = true
			case <-time.After(time.Millisecond):
			}
		}
		longest <- worst
	}()
	work()
	close(done)
	b.ReportMetric(float64((<-longest).Microseconds())/1000, name+"-ms")
}
