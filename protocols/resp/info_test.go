package resp_test

import (
	"slices"
	"strings"
	"testing"

	"kvsidecar/protocols/resp"
	"kvsidecar/protocols/resp/resptest"
)

func TestInfoHasWhatClientsRead(t *testing.T) {
	t.Parallel()
	c := resptest.Start(t, resptest.Options{Resp: resp.Config{Version: "1.2.3"}}).Dial()
	c.Check("SET a 1\r\nSET b 22 EX 1000\r\nGET a\r\nGET nosuch", "+OK", "+OK", "$1 1", "$-1")
	for name, pattern := range map[string]string{
		"redis_version": `7\.4\.0`, "kvsidecar_version": `1\.2\.3`, "redis_mode": "standalone", "role": "master", "loading": "0",
		"maxmemory_policy": "noeviction", "run_id": "[0-9a-f]{40}", "uptime_in_days": "0", "connected_clients": "1",
		"used_memory_human": `[\d.]+[BKM]`, "used_memory_peak_human": `[\d.]+[MG]`, "used_memory_rss": `\d{7,}`,
		"keyspace_hits": "1", "keyspace_misses": "1", "client_write_bytes": "5", "db0": `keys=2,expires=1,avg_ttl=\d+`,
	} {
		mustMatch(t, name+":"+infoField(c, name), "^"+name+":"+pattern+"$")
	}
	c.Check("INFO cluster REPLICATION nosuch", "$80 # Replication role:master connected_slaves:0  # Cluster cluster_enabled:0 ")
	c.Check("CONFIG GET appendonly", "*2 $10 appendonly $3 yes")
	c.Do("HELLO", "3")
	c.Check("MULTI\r\nINFO cluster\r\nEXEC", "+OK", "+QUEUED", "*1 =34 txt:# Cluster cluster_enabled:0 ")
}

func TestCommandStatisticsCountEveryCall(t *testing.T) {
	t.Parallel()
	s := resptest.Start(t)
	for range 3 {
		c := s.Dial()
		c.SendRaw(strings.Repeat("GET k\r\n", 333) + "RPUSH l x\r\nGET l\r\nGET\r\nQUIT\r\n")
		c.Rest()
	}
	c := s.Dial()
	mustMatch(t, infoField(c, "cmdstat_get"), `^calls=1002,usec=[1-9]\d*,usec_per_call=[\d.]+,rejected_calls=3,failed_calls=3$`)
	mustMatch(t, infoField(c, "errorstat_WRONGTYPE"), "^count=3$")
	mustMatch(t, infoField(c, "latency_percentiles_usec_get"), `^p50=\d+\.000,p99=`)
	mustMatch(t, c.Do("LATENCY", "HISTOGRAM", "get"), `^\*2 \$3 get \*4 \$5 calls :1002 \$14 histogram_usec .* :1002$`)
	if got := s.Resp.Operations(); !slices.Contains(got, resp.Operation{Name: "get", OK: 999, Failed: 6}) {
		t.Errorf("Operations() = %v", got)
	}
	c.Check("CONFIG RESETSTAT", "+OK")
	mustMatch(t, infoField(c, "cmdstat_get"), "^$")
}

func TestSlowLog(t *testing.T) {
	t.Parallel()
	c := resptest.Start(t).Dial()
	c.Check("CLIENT SETNAME me\r\nCONFIG SET slowlog-log-slower-than 0 slowlog-max-len 3", "+OK", "+OK")
	c.Do("GET", strings.Repeat("k", 130))
	c.Do("AUTH", "default", "secret")
	c.Do(append([]string{"DEL"}, strings.Fields(strings.Repeat("k ", 40))...)...)
	entry := `\*6 :\d+ :\d{10} :\d+ `
	mustMatch(t, c.Do("SLOWLOG", "GET"), `^\*3 `+
		entry+`\*32 \$3 DEL (\$1 k ){30}\$23 \.\.\. \(10 more arguments\) \$\d+ `+c.LocalAddr().String()+` \$2 me `+
		entry+`\*3 \$4 AUTH \$10 \(redacted\) \$10 \(redacted\) .*`+
		entry+`\*2 \$3 GET \$146 k{128}\.\.\. \(2 more bytes\) `)
	c.Check("CONFIG SET slowlog-log-slower-than -1\r\nSLOWLOG RESET\r\nKEYS *\r\nSLOWLOG LEN", "+OK", "+OK", "*0", ":0")

	// At an ordinary threshold, a slow command is caught however often it has been quick.
	c.Check("CONFIG SET slowlog-log-slower-than 2000 latency-monitor-threshold 2", "+OK")
	const spin = "local function now() local t = redis.call('TIME') return t[1]*1e6 + t[2] end local stop = now() + ARGV[1] while now() < stop do end"
	c.Do("EVAL", spin, "0", "0")
	c.Do("EVAL", spin, "0", "3000")
	mustMatch(t, c.Do("SLOWLOG", "GET", "1"), `EVAL .* 3000 `)
	mustMatch(t, c.Do("LATENCY", "LATEST"), `\*4 \$7 command :\d{10} :\d+ :\d+`)
	mustMatch(t, c.Do("LATENCY", "HISTORY", "command"), `\*2 :\d{10} :\d+$`)
	c.Check("CONFIG SET latency-monitor-threshold 0\r\nLATENCY RESET command\r\nLATENCY HISTORY command", "+OK", ":1", "*0")
}

func TestMonitor(t *testing.T) {
	t.Parallel()
	s := resptest.Start(t)
	monitor, c := s.Dial(), s.Dial()
	monitor.Check("MONITOR", "+OK")
	c.SendRaw("SET k \"a\\\"\\r\\n\\xff\"\r\nCONFIG GET save\r\nHELLO 2 AUTH default secret\r\nMULTI\r\nSELECT 1\r\nEXEC\r\n" +
		"EVAL \"redis.call('GET','k')\" 0\r\n")
	from := c.LocalAddr().String()
	for _, want := range []string{
		`[0 ` + from + `] "SET" "k" "a\"\r\n\xff"`, `[0 ` + from + `] "HELLO" "2" "AUTH" "(redacted)" "(redacted)"`,
		`[0 ` + from + `] "MULTI"`, `[1 ` + from + `] "SELECT" "1"`, `[1 ` + from + `] "EXEC"`,
		`[1 ` + from + `] "EVAL" "redis.call('GET','k')" "0"`, `[1 lua] "GET" "k"`,
	} {
		stamp, got, _ := strings.Cut(resptest.Flatten(monitor.Receive()), " ")
		if mustMatch(t, stamp, `^\+\d{10}\.\d{6}$`); got != want {
			t.Errorf("got %s, want %s", got, want)
		}
	}
}

func TestPersistenceCommands(t *testing.T) {
	t.Parallel()
	stopped := make(chan struct{})
	c := resptest.Start(t, resptest.Options{Resp: resp.Config{Shutdown: func() { close(stopped) }}}).Dial()
	c.Check("SET k v\r\nSAVE\r\nWAITAOF 1 0 0\r\nBGSAVE", "+OK", "+OK", "*2 :1 :0", "+Background saving started")
	mustMatch(t, infoField(c, "log_syncs"), "^[1-9]")
	awaitInfo(t, c, "rdb_saves", "2")
	mustMatch(t, c.Do("LASTSAVE"), `^:\d{10}$`)
	const started = "+Background append only file rewriting started"
	c.Check("BGREWRITEAOF\r\nBGREWRITEAOF", started, started)
	resptest.Eventually(t, "a pass has finished", func() bool { return infoField(c, "aof_rewrites") != "0" })
	c.Send("SHUTDOWN")
	mustMatch(t, c.Rest(), "^$")
	<-stopped
}
