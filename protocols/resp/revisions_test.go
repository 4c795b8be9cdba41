package resp_test

import (
	"fmt"
	"strconv"
	"strings"
	"testing"
	"time"

	"kvsidecar/protocols/resp"
	"kvsidecar/protocols/resp/resptest"
)

func revisionOf(c *resptest.Conn, key string) string {
	return strings.Trim(c.Do("REVISION", key), ":\r\n")
}

func TestCompareAndSet(t *testing.T) {
	const conflict, notInteger = "-CONFLICT revision mismatch", "-ERR value is not an integer or out of range"
	c := resptest.Start(t).Dial()
	c.Check("REVISION k", ":-2")
	c.Check("SETREV k v 0", conflict)
	c.Check("DELREV k 0", conflict)
	c.Check("SET k v EX 100 META [1]", "+OK")
	first := revisionOf(c, "k")
	c.Check("EXPIRE k 200", ":1")
	c.Check("REVISION k", ":"+first)

	for line, want := range map[string]string{
		"SETREV k w -1":                      notInteger,
		"DELREV k 18446744073709551616":      notInteger,
		"SETREV k w 18446744073709551615":    conflict,
		"SETREV k w":                         "-ERR wrong number of arguments for 'setrev' command",
		"SETREV k w " + first + " EX":        "-ERR syntax error",
		"SETREV k w " + first + " KEEPTTL":   "-ERR syntax error",
		"SETREV k w " + first + " EX 1 EX 1": "-ERR syntax error",
		"SETREV k w " + first + " PX 0":      "-ERR invalid expire time in 'setrev' command",
		"SET k w REV " + first + " XX":       "-ERR syntax error",
		"SET k w REV 1":                      "$-1",
	} {
		c.Check(line, want)
	}
	c.Check("GETMETA k", "$3 [1]")

	second := c.Do("SETREV", "k", "w", first)
	if second != ":"+revisionOf(c, "k")+"\r\n" || second <= ":"+first+"\r\n" {
		t.Errorf("SETREV at %s answered %q", first, second)
	}
	c.Check("TTL k", ":-1")
	c.Check("GETMETA k", "$-1")
	c.Check("DELREV k "+first, conflict)
	c.Do("setrev", "k", "x", revisionOf(c, "k"), "ex", "50")
	c.Check("TTL k", ":50")
	c.Check("DELREV k "+revisionOf(c, "k"), ":1")
	c.Check("EXISTS k", ":0")
}

func TestMetadataAndRevisionsOutliveARestart(t *testing.T) {
	s := resptest.Start(t)
	c := s.Dial()
	c.Check(`SET n 1 META '{"a": 1}'`, "+OK")
	c.Check("INCR n", ":2")
	c.Check("SADD s m", ":1")
	n, set := revisionOf(c, "n"), revisionOf(c, "s")
	s.Restart()
	c = s.Dial()
	c.Check("GETMETA n", `$7 {"a":1}`)
	c.Check("GETMETA s", "$-1")
	c.Check("REVISION n", ":"+n)
	c.Check("DELREV s "+set, ":1")
}

func dialRESP3(s *resptest.Server) *resptest.Conn {
	c := s.Dial()
	c.Do("HELLO", "3")
	return c
}

func watchFrame(fields ...string) string {
	frame := fmt.Sprintf(">%d $5 watch", 1+len(fields))
	for _, field := range fields {
		frame += fmt.Sprintf(" $%d %s", len(field), field)
	}
	return frame
}

func expectDel(t *testing.T, c *resptest.Conn, key string) {
	t.Helper()
	got := resptest.Flatten(c.Receive())
	if _, revision, _ := strings.CutLast(got, " "); got != watchFrame("del", key, "", revision) {
		t.Fatalf("got %q, want a del of %s", got, key)
	}
}

func TestWatchStream(t *testing.T) {
	s := resptest.Start(t)
	writer, c := s.Dial(), dialRESP3(s)
	writer.Check("MSET b 1 a 2", "+OK")
	a, b := revisionOf(writer, "a"), revisionOf(writer, "b")
	c.Check("WATCH a b a missing SINCE 0", watchFrame("set", "b", "1", b), watchFrame("set", "a", "2", a), watchFrame("ready"))
	c.Check("PING", "+PONG")
	c.Check("GET a", "-ERR only PING, QUIT and UNWATCH are allowed while watching")
	writer.Check("APPEND a 3", ":2")
	appended := watchFrame("set", "a", "23", revisionOf(writer, "a"))
	c.Expect(appended)
	writer.Check("PEXPIRE b 1", ":1")
	expectDel(t, c, "b")
	c.Send("UNWATCH")
	if rest := c.Rest(); rest != "" {
		t.Errorf("UNWATCH answered %q", rest)
	}

	c = dialRESP3(s)
	c.Check(`pwatch "" since `+a, appended)
	expectDel(t, c, "b")
	c.Expect(watchFrame("ready"))
	c.Check("QUIT", "+OK")
	resptest.Eventually(t, "no watch is left", func() bool { return s.Feed.Watches() == 0 })
}

func TestWhenWatchSubscribes(t *testing.T) {
	const needsRESP3 = "-ERR watching needs RESP3, send HELLO 3"
	s := resptest.Start(t)
	s.Dial().Check("WATCH k SINCE 0", "+OK")
	s.Dial().Check("PWATCH k", needsRESP3)
	c := dialRESP3(s)
	c.Check("WATCH k", "+OK")
	c.Check("WATCH SINCE 0", "+OK")
	c.Check("UNWATCH", "+OK")
	c.Check("WATCH k SINCE x", "-ERR value is not an integer or out of range")
	c.Check(`PWATCH k SINCE ""`, "-ERR value is not an integer or out of range")
	c.Check("PWATCH k SINCE", "-ERR syntax error")
	c.Check("PWATCH", "-ERR wrong number of arguments for 'pwatch' command")
	tooMany := []string{"WATCH"}
	for i := range 100_001 {
		tooMany = append(tooMany, strconv.Itoa(i))
	}
	c.Send(append(tooMany, "SINCE", "0")...)
	c.Expect("-ERR watch limit reached")
	c.Check("GET k", "_")

	s = resptest.Start(t, resptest.Options{Resp: resp.Config{WatchStreams: true}})
	s.Dial().Check("WATCH k", needsRESP3)
	c = dialRESP3(s)
	c.Check("SELECT 2", "+OK")
	c.Check("WATCH k", watchFrame("ready"))
	writer := s.Dial()
	writer.Check("SET k elsewhere\r\nSELECT 2\r\nSET k v", "+OK", "+OK", "+OK")
	c.Expect(watchFrame("set", "k", "v", revisionOf(writer, "k")))
}

func TestWatcherThatStopsReadingIsDropped(t *testing.T) {
	s := resptest.Start(t)
	writer, c := s.Dial(), dialRESP3(s)
	c.Check("PWATCH k", watchFrame("ready"))
	value := strings.Repeat("v", 1<<20)
	for range 64 {
		writer.Do("SET", "k", value)
	}
	resptest.Eventually(t, "the watch has ended", func() bool { return s.Feed.Watches() == 0 })
	if rest := c.Rest(); !strings.HasSuffix(rest, "\r\n-LAGGED reconnect with SINCE\r\n") {
		t.Errorf("the stream ends in %q", rest[max(len(rest)-60, 0):])
	}
}

func TestQuietWatchStreamGetsHeartbeats(t *testing.T) {
	c := dialRESP3(resptest.Start(t, resptest.Options{Resp: resp.Config{WatchHeartbeat: 10 * time.Millisecond}}))
	c.Send("PWATCH", "k")
	got := ""
	for got != watchFrame("ready") { // On a slow machine the catch-up is quiet too.
		got = resptest.Flatten(c.Receive())
	}
	c.Expect(watchFrame("heartbeat"))
	c.Expect(watchFrame("heartbeat"))
}
