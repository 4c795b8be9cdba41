package resp_test

import (
	"crypto/sha1"
	"fmt"
	"strconv"
	"strings"
	"sync"
	"testing"

	"kvsidecar/protocols/resp/resptest"
)

func scriptSHA(source string) string { return fmt.Sprintf("%x", sha1.Sum([]byte(source))) }

func requirePrefix(t *testing.T, reply, prefix string) {
	t.Helper()
	if !strings.HasPrefix(reply, prefix) {
		t.Fatalf("got %.200q, want %q...", reply, prefix)
	}
}

func TestScriptsAreAtomicOverUndeclaredColdKeys(t *testing.T) {
	const accounts, clients, rounds = 50, 4, 200
	s := resptest.Start(t)
	for i := range accounts {
		s.Dial().Check(fmt.Sprintf("SET account:%d 100", i), "+OK")
	}
	s.Restart()
	const transferAndSum = `
		redis.call('DECR', 'account:' .. ARGV[1])
		redis.call('INCR', 'account:' .. ARGV[2])
		local sum = 0
		for i = 0, ARGV[3] - 1 do sum = sum + redis.call('GET', 'account:' .. i) end
		return sum`
	var group sync.WaitGroup
	for client := range clients {
		c := s.Dial()
		group.Go(func() {
			for i := range rounds {
				if sum := c.Do("EVAL", transferAndSum, "0", strconv.Itoa(i%accounts), strconv.Itoa(client), strconv.Itoa(accounts)); sum != ":5000\r\n" {
					t.Errorf("the accounts sum to %q", sum)
					return
				}
			}
		})
	}
	group.Wait()
	s.Restart()
	s.Dial().Check("MGET account:0 account:49", "*2 $3 284 $2 84")
}

func TestScriptCacheIsSharedAndBounded(t *testing.T) {
	s := resptest.Start(t)
	first, second := s.Dial(), s.Dial()
	first.Check(`EVAL "return 'oldest'" 0`, "$6 oldest")
	first.Check(`EVAL "return 'used'" 0`, "$4 used")
	first.Do("SCRIPT", "LOAD", "return 'loaded'")
	for i := range 600 {
		first.Do("EVAL", "return "+strconv.Itoa(i), "0")
		second.Check("EVALSHA "+scriptSHA("return 'used'")+" 0", "$4 used")
	}
	second.Check("SCRIPT EXISTS "+scriptSHA("return 'oldest'")+" "+scriptSHA("return 'loaded'"), "*2 :0 :1")
	first.Check("SCRIPT FLUSH", "+OK")
	requirePrefix(t, second.Do("EVALSHA", scriptSHA("return 'loaded'"), "0"), "-NOSCRIPT ")
}

func TestRunawayScriptIsKilled(t *testing.T) {
	for _, threads := range []int{1, 2} {
		s := resptest.Start(t, resptest.Options{Threads: threads})
		runner, other := s.Dial(), s.Dial()
		other.Check("CONFIG SET busy-reply-threshold 5", "+OK")
		other.Do("FUNCTION", "LOAD", "#!lua name=lib\nredis.register_function('spin', function() while true do end end)")
		for _, c := range []struct{ run, right, wrong string }{
			{`EVAL "while true do pcall(redis.call, 'GET', 'k') end" 0`, "SCRIPT", "FUNCTION"},
			{"FCALL spin 0", "FUNCTION", "SCRIPT"},
		} {
			busy := "-BUSY Redis is busy running a script. You can only call " + c.right + " KILL or SHUTDOWN NOSAVE."
			runner.SendRaw(c.run + "\r\nPING\r\n")
			resptest.Eventually(t, "the server is busy", func() bool { return resptest.Flatten(other.Do("GET", "k")) == busy })
			s.Dial().Check("PING", busy)
			other.Check(c.wrong+" KILL", busy)
			if stats := other.Do("FUNCTION", "STATS"); c.right == "FUNCTION" && !strings.Contains(stats, "spin") {
				t.Errorf("FUNCTION STATS gave %q", stats)
			}
			other.Check(c.right+" KILL", "+OK")
			requirePrefix(t, runner.Receive(), "-ERR Script killed by user")
			runner.Expect("+PONG")
			other.Check("SET k v", "+OK")
			requirePrefix(t, other.Do(c.right, "KILL"), "-NOTBUSY ")
		}
	}
}

func TestScriptThatWroteCannotBeKilled(t *testing.T) {
	s := resptest.Start(t)
	runner, other := s.Dial(), s.Dial()
	other.Check("CONFIG SET busy-reply-threshold 5", "+OK")
	// The script ends when another client connects, which is all that a busy server allows.
	runner.Send("EVAL", `redis.call('SET', 'k', 'v')
		while not redis.call('INFO', 'clients'):find('connected_clients:3') do end
		return 'finished'`, "0")
	resptest.Eventually(t, "the server is busy", func() bool { return strings.HasPrefix(other.Do("GET", "k"), "-BUSY") })
	requirePrefix(t, other.Do("SCRIPT", "KILL"), "-UNKILLABLE ")
	third := s.Dial()
	runner.Expect("$8 finished")
	third.Check("GET k", "$1 v")
}

func TestScriptWakesBlockedClient(t *testing.T) {
	s := resptest.Start(t)
	waiter, pusher := s.Dial(), s.Dial()
	waiter.Send("BLPOP", "queue", "0")
	resptest.Eventually(t, "the client blocks", func() bool { return strings.Contains(pusher.Do("INFO", "clients"), "blocked_clients:1") })
	pusher.Check(`EVAL "redis.call('RPUSH', 'queue', 'job') return redis.call('LLEN', 'queue')" 0`, ":1")
	waiter.Expect("*2 $5 queue $3 job")
}

func TestLibrariesPersist(t *testing.T) {
	library := func(name string) string {
		return fmt.Sprintf("#!lua name=%s\nredis.register_function('%[1]s', function() return '%[1]s' end)", name)
	}
	s := resptest.Start(t)
	c := s.Dial()
	for _, name := range []string{"kept", "deleted"} {
		c.Do("FUNCTION", "LOAD", library(name))
	}
	_, payload, _ := strings.Cut(strings.TrimSuffix(c.Do("FUNCTION", "DUMP"), "\r\n"), "\r\n")
	c.Check("FUNCTION DELETE deleted", "+OK")
	c.Check("FLUSHALL", "+OK")

	s.Restart()
	c = s.Dial()
	c.Check("FCALL kept 0", "$4 kept")
	c.Check("FCALL deleted 0", "-ERR Function not found")
	c.Check("DBSIZE", ":0")
	requirePrefix(t, c.Do("FUNCTION", "LOAD", "REPLACE", library("kept")), "$4")
	if written := s.Store.Stats().LogBytes; written != 0 {
		t.Errorf("loading the same library again wrote %d bytes", written)
	}

	requirePrefix(t, c.Do("FUNCTION", "RESTORE", payload), "-ERR Library 'kept' already exists")
	c.Check("FCALL deleted 0", "-ERR Function not found")
	requirePrefix(t, c.Do("FUNCTION", "RESTORE", strings.Replace(payload, "kept", "kelt", 1), "FLUSH"), "-ERR DUMP payload")
	requirePrefix(t, c.Do("FUNCTION", "RESTORE", payload, "REPLACE"), "+OK")
	s.Restart()
	c = s.Dial()
	c.Check("FCALL deleted 0", "$7 deleted")
	c.Check("FUNCTION FLUSH", "+OK")
	requirePrefix(t, c.Do("FUNCTION", "LOAD", "#!lua name=endless\nwhile true do end"), "-ERR Error registering functions: ERR FUNCTION LOAD timeout")
	s.Restart()
	s.Dial().Check("FUNCTION LIST", "*0")
}
