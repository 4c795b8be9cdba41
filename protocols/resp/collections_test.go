package resp_test

import (
	"math/rand/v2"
	"slices"
	"strconv"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"kvsidecar/engine"
	"kvsidecar/engine/disk"
	"kvsidecar/engine/disk/simdisk"
	"kvsidecar/fork"
	"kvsidecar/protocols/resp/resptest"
)

// A meteredServer runs on a disk that counts, by a clock that the test can put forward.
type meteredServer struct {
	*resptest.Server
	*resptest.Conn
	t      testing.TB
	disk   *simdisk.Disk
	skipMs atomic.Int64
}

// usualReclaim copies and folds, as the default settings do.
var usualReclaim = fork.Limits{SealedThreshold: 4}

func startMetered(t *testing.T, opts engine.Options) *meteredServer {
	s := &meteredServer{t: t, disk: simdisk.New(1)}
	opts.Clock = func() time.Time { return time.Now().Add(time.Duration(s.skipMs.Load()) * time.Millisecond) }
	s.Server = resptest.Start(t, resptest.Options{Engine: opts, Reclaim: usualReclaim, OpenDir: func() (disk.Dir, error) {
		s.disk = s.disk.Restart()
		return s.disk, nil
	}})
	s.Conn = s.Dial()
	return s
}

// chill leaves every value on disk only.
func (s *meteredServer) chill() {
	s.Restart()
	s.Conn = s.Dial()
}

// repeat sends count commands in pipelines, and fails on any error.
func (s *meteredServer) repeat(count int, command func(n int) []string) {
	const depth = 200
	for first := 0; first < count; first += depth {
		var pipeline strings.Builder
		last := min(first+depth, count)
		for n := first; n < last; n++ {
			pipeline.WriteString(resptest.Encode(command(n)...))
		}
		s.SendRaw(pipeline.String())
		for range last - first {
			if reply := s.Receive(); reply[0] == '-' {
				s.t.Fatal(reply)
			}
		}
	}
}

func (s *meteredServer) writtenBytes() int64 {
	if _, err := s.Store.Sync(); err != nil {
		s.t.Fatal(err)
	}
	return s.disk.Counters().WrittenBytes
}

func padded(n, width int) string {
	digits := strconv.Itoa(n)
	return strings.Repeat("0", width-len(digits)) + digits
}

func TestTypesShareOneKeyspace(t *testing.T) {
	writes := []string{"APPEND k v", "HSET k f v", "RPUSH k v", "SADD k v", "ZADD k 1 v"}
	s := startMetered(t, engine.Options{})
	for _, first := range writes {
		s.Do("DEL", "k")
		s.Check(first, ":1")
		for range 2 {
			for _, second := range writes {
				if second != first {
					s.Check(second, "-WRONGTYPE Operation against a key holding the wrong kind of value")
				}
			}
			s.Check("KEYS k", "*1 $1 k")
			s.chill()
		}
	}
}

func TestEndlessSamplesAreRefused(t *testing.T) {
	c := resptest.Start(t).Dial()
	c.Check("HSET h f v", ":1")
	c.Check("SADD s m", ":1")
	c.Check("ZADD z 1 m", ":1")
	for _, command := range []string{"HRANDFIELD h", "SRANDMEMBER s", "ZRANDMEMBER z"} {
		c.Check(command+" -4000000000", "-ERR value is out of range")
		if reply := c.Do(append(strings.Fields(command), "4000000000")...); !strings.HasPrefix(reply, "*1\r\n") {
			t.Errorf("%s with a huge count: %q", command, reply)
		}
	}
}

func TestOneChangeToALargeCollectionWritesTensOfBytes(t *testing.T) {
	s := startMetered(t, engine.Options{})
	for _, c := range []struct {
		fill    string
		changes []string
	}{
		{"HSET hash <n>", []string{"HSET hash 00000007 changed", "HINCRBY hash new 1", "HDEL hash 00000009", "HEXPIRE hash 99 FIELDS 1 new"}},
		{"RPUSH list", []string{"LPUSH list new", "RPOP list", "LSET list 5000 new", "LREM list 0 00007000", "LTRIM list 1000 -1000"}},
		{"SADD set", []string{"SADD set new", "SPOP set"}},
		{"ZADD zset <n>", []string{"ZINCRBY zset 0.5 00000007", "ZPOPMIN zset", "ZREMRANGEBYSCORE zset 1000 5000"}},
	} {
		s.repeat(20_000, func(n int) []string {
			return append(strings.Fields(strings.ReplaceAll(c.fill, "<n>", padded(n, 8))), padded(n, 8))
		})
		s.chill()
		for _, change := range c.changes {
			before := s.Store.Stats().LogBytes
			s.Do(strings.Fields(change)...)
			s.writtenBytes()
			if written := s.Store.Stats().LogBytes - before; written == 0 || written >= 100 {
				t.Errorf("%s logged %d bytes", change, written)
			}
		}
	}
}

func TestFieldUpdatesAreCheapToWrite(t *testing.T) {
	for _, shape := range []struct{ keys, fields int }{{1, 10_000}, {500, 20}} {
		s := startMetered(t, engine.Options{SegmentBytes: 256 << 10})
		random, sentBytes := rand.New(rand.NewPCG(1, 1)), 0
		s.repeat(15*shape.keys*shape.fields, func(n int) []string {
			key, field, value := "user:"+padded(random.IntN(shape.keys), 6), padded(random.IntN(shape.fields), 10), padded(n, 50)
			sentBytes += len(key) + len(field) + len(value)
			return []string{"HSET", key, field, value}
		})
		amplification := float64(s.writtenBytes()) / float64(sentBytes)
		t.Logf("%+v: write amplification %.2f, %d bytes on disk", shape, amplification, s.Store.Stats().DiskBytes)
		if amplification > 2.5 {
			t.Errorf("%+v: write amplification is %.2f", shape, amplification)
		}
	}
}

func TestAnEndlessQueueLevelsOff(t *testing.T) {
	const backlog, perRound, jobBytes = 1000, 20_000, 200
	s := startMetered(t, engine.Options{SegmentBytes: 256 << 10})
	s.repeat(backlog, func(n int) []string { return []string{"LPUSH", "q", padded(n, jobBytes)} })
	var memory []int64
	for range 6 {
		s.repeat(2*perRound, func(n int) []string {
			return [][]string{{"LPUSH", "q", padded(n, jobBytes)}, {"RPOP", "q"}}[n%2]
		})
		resptest.Eventually(t, "the disk holds less than one round", func() bool {
			return s.Store.Stats().DiskBytes-s.Store.Survey().ReserveBytes < perRound*jobBytes
		})
		memory = append(memory, s.Store.Stats().MemoryBytes)
	}
	if slices.Min(memory[3:]) > slices.Max(memory[:3])+backlog*jobBytes {
		t.Errorf("memory keeps growing: %v", memory)
	}
	s.chill()
	s.Check("LLEN q", ":"+strconv.Itoa(backlog))
}

func TestFieldExpiryWritesNothing(t *testing.T) {
	s := startMetered(t, engine.Options{})
	for _, key := range []string{"partly", "wholly", "unread"} {
		s.Check("HSET "+key+" a 1 b 2", ":2")
		s.Check("HEXPIRE "+key+" 1000 FIELDS 1 a", "*1 :1")
	}
	s.Check("HEXPIRE wholly 2000 FIELDS 1 b", "*1 :1")
	s.Check("HEXPIRE unread 2000 FIELDS 1 b", "*1 :1")
	s.chill()
	s.Check("HLEN partly", ":2")
	s.Check("HLEN wholly", ":2")
	s.skipMs.Store(3_000_000)
	for range 2 {
		resptest.Eventually(t, "only one key is left", func() bool { return s.Do("DBSIZE") == ":1\r\n" })
		s.Check("HGETALL partly", "*2 $1 b $1 2")
		s.Check("EXISTS wholly unread", ":0")
		s.Stop()
		if changes := s.disk.Counters().Mutations; changes != 0 {
			t.Fatalf("the directory changed %d times", changes)
		}
		s.chill()
	}
}

func TestFieldExpiryIsAnnouncedForColdHashes(t *testing.T) {
	for name, between := range map[string]func(*meteredServer){
		"after a restart": func(*meteredServer) {},
		"after a retime":  func(s *meteredServer) { s.Check("EXPIRE h 9000", ":1") },
		"after reclaim": func(s *meteredServer) {
			s.Check("BGREWRITEAOF", "+Background append only file rewriting started")
			resptest.Eventually(t, "the pass is over", func() bool { return strings.Contains(s.Do("INFO"), "aof_rewrite_in_progress:0") })
		},
	} {
		t.Run(name, func(t *testing.T) {
			s := startMetered(t, engine.Options{})
			s.Check("HSET h a 1 b 2 c 3 d 4", ":4")
			for n, field := range []string{"a", "b", "c"} {
				s.Do("HEXPIRE", "h", strconv.Itoa(1000*(n+1)), "FIELDS", "1", field)
			}
			s.skipMs.Store(1_500_000) // The first goes while nobody listens.
			s.chill()
			between(s)
			s.chill()
			if s.Store.Tick(); s.Store.Stats().CacheMisses != 0 {
				t.Error("the hash was read for nobody")
			}

			s.Check("CONFIG SET notify-keyspace-events Eh", "+OK")
			subscriber := s.Dial()
			subscriber.Do("SUBSCRIBE", "__keyevent@0__:hexpired")
			for _, skipMs := range []int64{2_500_000, 3_500_000} {
				s.skipMs.Store(skipMs)
				s.Store.Tick()
				s.Do("PUBLISH", "__keyevent@0__:hexpired", "over")
				subscriber.Expect("*3 $7 message $23 __keyevent@0__:hexpired $1 h")
				subscriber.Expect("*3 $7 message $23 __keyevent@0__:hexpired $4 over")
			}
			s.Check("HGETALL h", "*2 $1 d $1 4")
		})
	}
}

func TestAColdCollectionLoadsInOneBatchOfReads(t *testing.T) {
	s := startMetered(t, engine.Options{SegmentBytes: 256 << 10})
	s.repeat(4000, func(n int) []string {
		return [][]string{{"HSET", "h", padded(n, 8), "v"}, {"SET", padded(n, 8), padded(n, 1000)}}[n%2]
	})
	s.chill()
	s.disk.SetReadDelay(time.Millisecond)
	before := s.disk.Counters().ReadRounds
	s.Check("HLEN h", ":2000")
	if rounds := s.disk.Counters().ReadRounds - before; rounds != 1 {
		t.Errorf("loading took %d rounds of reads", rounds)
	}
}

func TestAScoreKeepsEveryDigit(t *testing.T) {
	t.Parallel()
	s := resptest.Start(t)
	s.Dial().Check("ZADD z 0.123123123 x", ":1")
	s.Restart()
	s.Dial().Check("ZSCORE z x", "$11 0.123123123")
}
