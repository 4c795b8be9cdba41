package main

import (
	"flag"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"kvsidecar/cmd/kvsidecar/servertest"
	"kvsidecar/protocols/resp/resptest"
)

var newFixture = flag.String("new-fixture", "", "write a data directory of the present format to this new folder of testdata")

// far is a deadline in the year 2286.
const far = "9999999999999"

var (
	fixtureBlob    = strings.Repeat("blob", 300)
	fixturePadding = strings.Repeat("p", 200)
)

// fixtureWrites make every kind of record and every type, and run twice, with the
// keys' prefix changed: once to be reclaimed, and once to stay as written.
var fixtureWrites = []string{
	"SET @plain value", "SET @gone value", "DEL @gone", "SET @expired value PX 1",
	"SET @timed value PXAT " + far, "SET @retimed value", "PEXPIREAT @retimed " + far,
	"SET @meta value META [1]", "SET @blob " + fixtureBlob, "COPY @blob @shared", "APPEND @shared +",
	"SET @patched " + fixturePadding, "SETRANGE @patched 198 end",
	"HSET @hash a " + fixturePadding, "HSET @hash b 2 c 3", "HDEL @hash a", "HPEXPIREAT @hash " + far + " FIELDS 2 b c",
	"RPUSH @list " + fixturePadding + " a b c", "LPUSH @list z", "LSET @list 1 y", "LINSERT @list BEFORE c x", "LREM @list 1 b",
	"SADD @set " + fixturePadding, "SADD @set a b", "SREM @set b " + fixturePadding,
	"ZADD @zset 0 " + fixturePadding, "ZADD @zset 1.5 a 2 b", "ZINCRBY @zset 1 a", "ZPOPMIN @zset",
	"XADD @stream 1-1 f " + fixturePadding, "XADD @stream 2-1 f a", "XADD @stream 3-1 f b", "XADD @stream 4-1 f c", "XTRIM @stream MAXLEN 3",
	"XGROUP CREATE @stream group 0", "XREADGROUP GROUP group reader COUNT 2 STREAMS @stream >", "XACK @stream group 2-1", "XDEL @stream 4-1",
	"SELECT 1", "SET flushed value", "FLUSHDB", "SELECT 0",
}

var fixtureReads = [][2]string{
	{"MGET @plain @gone @expired", "*3 $5 value $-1 $-1"},
	{"PEXPIRETIME @timed", ":" + far}, {"PEXPIRETIME @retimed", ":" + far},
	{"GETMETA @meta", "$3 [1]"},
	{"GET @blob", "$1200 " + fixtureBlob}, {"GET @shared", "$1201 " + fixtureBlob + "+"},
	{"GETRANGE @patched 196 -1", "$5 ppend"},
	{"HMGET @hash a b c", "*3 $-1 $1 2 $1 3"}, {"HPEXPIRETIME @hash FIELDS 1 b", "*1 :" + far},
	{"LRANGE @list 0 -1", "*5 $1 z $1 y $1 a $1 x $1 c"},
	{"SMEMBERS @set", "*1 $1 a"},
	{"ZRANGE @zset 0 -1 WITHSCORES", "*4 $1 b $1 2 $1 a $3 2.5"},
	{"XRANGE @stream - +", "*2 *2 $3 2-1 *2 $1 f $1 a *2 $3 3-1 *2 $1 f $1 b"},
	{"XPENDING @stream group", "*4 :1 $3 3-1 $3 3-1 *1 *2 $6 reader $1 1"},
}

var fixturePrefixes = []string{"reclaimed:", "logged:"}

func writeFixture(t *testing.T, dir string) {
	s := servertest.New(t).Start("--value-sep-threshold", "1KiB")
	c := resptest.Dial(t, "tcp", s.RESP)
	run := func(args ...string) {
		if reply := c.Do(args...); strings.HasPrefix(reply, "-") {
			t.Fatalf("%.40q: %s", args, reply)
		}
	}
	for i, prefix := range fixturePrefixes {
		for _, line := range fixtureWrites {
			run(strings.Fields(strings.ReplaceAll(line, "@", prefix))...)
		}
		if i == 0 {
			run("SET", "garbage", strings.Repeat("g", 1000))
			run("DEL", "garbage")
			run("BGREWRITEAOF")
			servertest.Eventually(t, "reclaim", func() bool { return strings.Contains(c.Do("INFO", "persistence"), "aof_rewrite_in_progress:0") })
		}
	}
	run("FUNCTION", "LOAD", "#!lua name=library\nredis.register_function('answer', function() return 42 end)")
	run("SELECT", "2")
	run("SET", "swapped", "value")
	run("SWAPDB", "2", "3")
	s.Stop()
	must(t, os.CopyFS(dir, os.DirFS(s.DataDir)))
}

// The folders of testdata/formats were written by earlier releases. They never
// change, and every later release must open each of them whole.
func TestEveryReleasedFormatOpensWhole(t *testing.T) {
	t.Parallel()
	if *newFixture != "" {
		writeFixture(t, filepath.Join("testdata", "formats", *newFixture))
	}
	fixtures, err := filepath.Glob(filepath.Join("testdata", "formats", "*"))
	if must(t, err); len(fixtures) == 0 {
		t.Fatal("no fixtures")
	}
	for _, fixture := range fixtures {
		s := servertest.New(t)
		must(t, os.CopyFS(s.DataDir, os.DirFS(fixture)))
		if output, status := s.Run("check", "--data-dir", s.DataDir); status != 0 {
			t.Fatalf("%s: %s", fixture, output)
		}
		c := resptest.Dial(t, "tcp", s.Start().RESP)
		for _, prefix := range fixturePrefixes {
			for _, read := range fixtureReads {
				c.Check(strings.ReplaceAll(read[0], "@", prefix), read[1])
			}
		}
		c.Check("DBSIZE", ":24")
		c.Check("FCALL answer 0", ":42")
		for db, keys := range map[string]string{"1": ":0", "2": ":0", "3": ":1"} {
			c.Check("SELECT "+db, "+OK")
			c.Check("DBSIZE", keys)
		}
	}
}
