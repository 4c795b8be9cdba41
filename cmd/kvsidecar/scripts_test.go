package main

import (
	"net/http"
	"strings"
	"testing"

	"kvsidecar/cmd/kvsidecar/servertest"
	"kvsidecar/protocols/resp/resptest"
)

func TestRunawayScriptLeavesHealthAnsweringAndNoHalfOfItsWrites(t *testing.T) {
	t.Parallel()
	s := servertest.New(t).Start("--threads", "1")
	runner, other := resptest.Dial(t, "tcp", s.RESP), resptest.Dial(t, "tcp", s.RESP)
	other.Check("CONFIG SET busy-reply-threshold 5", "+OK")
	other.Check("SET k before", "+OK")
	runner.Send("EVAL", `redis.call('SET', 'k', 'during')
		for i = 1, 300 do redis.call('SET', 'bulk' .. i, ('x'):rep(10000)) end
		while true do end`, "0")
	servertest.Eventually(t, "-BUSY", func() bool { return strings.HasPrefix(other.Do("GET", "k"), "-BUSY") })
	for _, path := range []string{"/livez", "/metrics"} {
		if status, body := httpOver(t, dial(t, s.HTTP), "GET "+path); status != http.StatusOK {
			t.Errorf("%s: %d %s", path, status, body)
		}
	}
	other.Send("SHUTDOWN", "NOSAVE")
	if status := s.Wait(); status != 1 || !strings.Contains(s.Log(), "in the middle of a script") {
		t.Errorf("exit status %d:\n%s", status, s.Log())
	}
	resptest.Dial(t, "tcp", s.Start().RESP).Check("MGET k bulk1", "*2 $6 before $-1")
}
