package resp_test

import (
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"kvsidecar/engine"
	"kvsidecar/fork"
	"kvsidecar/protocols/resp/resptest"
)

// startSmall starts a server that can cache next to nothing, on a clock that the test can move on.
func startSmall(t *testing.T) (server *resptest.Server, pass func(time.Duration)) {
	var ahead atomic.Int64
	server = resptest.Start(t, resptest.Options{Engine: engine.Options{
		Limits: engine.Limits{CacheBytes: 16 << 10},
		Clock:  func() time.Time { return time.Now().Add(time.Duration(ahead.Load())) },
	}})
	return server, func(d time.Duration) { ahead.Add(int64(d)) }
}

// repeat pipelines an inline command count times, with # standing for the round.
func repeat(t *testing.T, c *resptest.Conn, count int, line string) {
	t.Helper()
	var pipeline strings.Builder
	for i := range count {
		pipeline.WriteString(strings.ReplaceAll(line, "#", strconv.Itoa(i)) + "\r\n")
	}
	c.SendRaw(pipeline.String())
	for range count {
		if reply := c.Receive(); reply[0] == '-' {
			t.Fatalf("%s: %s", line, reply)
		}
	}
}

var bulkWord = regexp.MustCompile(`\$\d+\r\n(\S+)`)

// words lists the strings in a reply.
func words(reply string) (found []string) {
	for _, match := range bulkWord.FindAllStringSubmatch(reply, -1) {
		found = append(found, match[1])
	}
	return found
}

func TestScanFindsEveryLastingKeyWhileTheIndexGrows(t *testing.T) {
	server, _ := startSmall(t)
	conns := []*resptest.Conn{server.Dial(), server.Dial()}
	repeat(t, conns[0], 2000, "SET old:# v")
	seen := map[string]bool{}
	for round, cursor := 0, "0"; round == 0 || cursor != "0"; round++ {
		page := words(conns[round%2].Do("SCAN", cursor, "MATCH", "old:*", "COUNT", "100"))
		cursor = page[0]
		if n, err := strconv.ParseUint(cursor, 10, 64); err != nil || n >= 1<<53 {
			t.Fatalf("the cursor %s is not a number that JavaScript can hold", cursor)
		}
		for _, key := range page[1:] {
			seen[key] = true
		}
		if round < 15 {
			repeat(t, conns[0], 1000, fmt.Sprintf("SET new:%d:# v", round))
		}
	}
	if len(seen) != 2000 {
		t.Errorf("the scan found %d of 2000 keys", len(seen))
	}
}

func TestFewMatchesComeOnTheFirstPage(t *testing.T) {
	for _, others := range []int{500, 5000} {
		c := resptest.Start(t).Dial()
		repeat(t, c, others, "SET other:# v")
		repeat(t, c, 3, "SET mine:# v")
		if got := c.Do("MULTI") + c.Do("KEYS", "mine:*") + c.Do("EXEC"); len(words(got)) != 3 {
			t.Errorf("KEYS inside MULTI gave %q", got)
		}
		page := words(c.Do("SCAN", "0", "MATCH", "mine:*", "COUNT", "3"))
		if slices.Sort(page); !slices.Equal(page, []string{"0", "mine:0", "mine:1", "mine:2"}) {
			t.Errorf("among %d keys, the first page is %q", others, page)
		}
		c.Check("DEL mine:0 mine:1", ":2")
		c.Check("RPUSH mine:list a", ":1")
		c.Check("SCAN 0 MATCH mine:* TYPE list", "*2 $1 0 *1 $9 mine:list")
		c.Check("KEYS mine:?", "*1 $6 mine:2")
		if page := words(c.Do("SCAN", "0", "MATCH", "other:*")); page[0] == "0" {
			t.Errorf("a scan of %d matches ended after %d", others, len(page)-1)
		}
	}
}

func TestColdKeysAreListedAndJudgedWithoutBeingRead(t *testing.T) {
	server, pass := startSmall(t)
	c := server.Dial()
	repeat(t, c, 1500, "SET live:# "+strings.Repeat("v", 200))
	repeat(t, c, 500, "SET brief:# v EX 100")
	c.Check("EXPIRE live:0 157680000", ":1")
	deadline := resptest.Flatten(c.Do("PEXPIRETIME", "live:0"))
	pass(time.Hour)
	server.Restart()

	c = server.Dial()
	c.Check("DBSIZE", ":1500")
	for _, command := range [][]string{{"KEYS", "*"}, {"KEYS", "live:*"}, {"SCAN", "0", "COUNT", "100000"}} {
		if got := c.Do(command...); strings.Count(got, "live:") != 1500 || strings.Contains(got, "brief:") {
			t.Errorf("%s lists %d live keys and %d expired ones", command, strings.Count(got, "live:"), strings.Count(got, "brief:"))
		}
	}
	c.Check("PEXPIRETIME live:0", deadline)
	c.Check("TYPE brief:1", "+none")
	c.Check("TYPE live:1", "+string")
	c.Check("EXISTS live:2 brief:2", ":1")
	c.Check("SET live:3 new XX KEEPTTL", "+OK")
	c.Check("DEL live:4", ":1")
	if misses := server.Store.Stats().CacheMisses; misses != 0 {
		t.Errorf("%d values were read from disk", misses)
	}
	c.Check("SADD live:5 m", "-WRONGTYPE Operation against a key holding the wrong kind of value")
	c.Check("KEYS live:5", "*1 $6 live:5")
}

func TestObjectAndMemoryUsageDescribeTheValue(t *testing.T) {
	c := resptest.Start(t).Dial()
	for _, kind := range [][2]string{
		{"HSET k field:# v", "$9 hashtable"}, {"RPUSH k element:#", "$9 quicklist"},
		{"SADD k member:#", "$9 hashtable"}, {"ZADD k 1 member:#", "$8 skiplist"},
	} {
		repeat(t, c, 2, kind[0])
		c.Check("OBJECT ENCODING k", "$8 listpack")
		repeat(t, c, 2000, kind[0])
		c.Check("OBJECT ENCODING k", kind[1])
		if bytes, _ := strconv.Atoi(resptest.Flatten(c.Do("MEMORY", "USAGE", "k"))[1:]); bytes < 2000*10 || bytes > 2000*200 {
			t.Errorf("2000 times %s takes %d bytes", kind[0], bytes)
		}
		c.Check("DEL k", ":1")
	}
}

func TestWhatSparesAKeyAnEviction(t *testing.T) {
	t.Parallel()
	s := resptest.Start(t, resptest.Options{
		Engine: engine.Options{SegmentBytes: 64 << 10}, Reclaim: fork.Limits{MaxDiskBytes: 2 << 20, WhenFull: fork.Evict},
	})
	c, quiet, filler := s.Dial(), s.Dial(), strings.Repeat("x", 4000)
	c.Check("MSET read 1 touched 1 peeked 1", "+OK")
	quiet.Check("CLIENT NO-TOUCH ON", "+OK")
	for i := range 1000 {
		c.Do("SET", fmt.Sprint(i), filler)
		c.Check("GET read", "$1 1")
		quiet.Check("TOUCH touched", ":1")
		quiet.Do("GET", "peeked")
	}
	c.Check("EXISTS peeked", ":0")
}
