//go:build apps

package apps

import (
	"fmt"
	"io"
	"net/http"
	"strings"
	"testing"

	"github.com/redis/go-redis/v9"

	"kvsidecar/cmd/kvsidecar/servertest"
	"kvsidecar/protocols/resp/resptest"
)

func requireAll(t *testing.T, output string, wanted ...string) {
	t.Helper()
	for _, want := range wanted {
		if !strings.Contains(output, want) {
			t.Fatalf("no %q in:\n%s", want, output)
		}
	}
}

func TestRedisCLI(t *testing.T) {
	t.Parallel()
	s := servertest.New(t).Start()
	cli := func(input string, args ...string) string {
		cmd := command(t, s, "", append([]string{"redis-cli", "-u", "redis://" + s.RESP}, args...)...)
		cmd.Stdin = strings.NewReader(input)
		return run(t, cmd)
	}
	var load strings.Builder
	for i := range 5000 {
		load.WriteString(resptest.Encode("SET", fmt.Sprint("key:", i), "value"))
	}
	load.WriteString("SET largest 0123456789\nRPUSH list a b c\nHSET hash f v\nSADD set m\nZADD zset 1 m\nXADD stream * f v\n")
	requireAll(t, cli(load.String(), "--pipe"), "errors: 0, replies: 5006")
	if keys := strings.Fields(cli("", "--scan", "--pattern", "key:*")); len(keys) != 5000 {
		t.Errorf("--scan listed %d keys", len(keys))
	}
	requireAll(t, cli("", "--bigkeys"), "Sampled 5006 keys", `"largest" has 10 bytes`, `"list" has 3 items`, `"stream" has 1 entries`)
	requireAll(t, cli("", "--memkeys"), "Sampled 5006 keys", "5001 strings with")

	requireAll(t, run(t, command(t, s, "python", "python", "terminal.py", "set greeting hello", "get greeting", "help get", "select 2")),
		"OK", `"hello"`, "Returns the string value of a key", s.RESP+"[2]>")
}

func TestRedisBenchmark(t *testing.T) {
	t.Parallel()
	s := servertest.New(t).Start()
	output := run(t, command(t, s, "", "redis-benchmark", "-u", "redis://"+s.RESP, "-n", "5000", "--csv"))
	requireAll(t, output, `"PING_INLINE"`, `"SET"`, `"ZPOPMIN"`, `"LRANGE_600`, `"MSET`, `"XADD"`)
	if strings.Contains(output, "WARNING") || strings.Contains(output, "Error") {
		t.Error(output)
	}
}

func TestExporter(t *testing.T) {
	t.Parallel()
	s := servertest.New(t).Start()
	client := s.Client(redis.Options{})
	servertest.Must(t, client.Set(t.Context(), "k", "v", 0).Err())
	servertest.Must(t, client.Get(t.Context(), "k").Err())

	address := "127.0.0.1:" + servertest.Port(t)
	exporter := command(t, s, "", "prometheus-redis-exporter", "-redis.addr", s.RESP, "-web.listen-address", address)
	var log strings.Builder
	exporter.Stderr = &log
	servertest.Must(t, exporter.Start())
	var metrics []byte
	servertest.Eventually(t, "the exporter", func() bool {
		response, err := http.Get("http://" + address + "/metrics")
		if err == nil {
			defer response.Body.Close()
			metrics, err = io.ReadAll(response.Body)
		}
		return err == nil
	})
	servertest.Must(t, exporter.Cancel())
	_ = exporter.Wait() // It was killed.
	requireAll(t, string(metrics), "redis_up 1", `redis_db_keys{db="db0"} 1`, `redis_commands_total{cmd="set"} 1`,
		"redis_keyspace_hits_total 1", "redis_memory_used_bytes ", "redis_connected_clients 2", "redis_config_maxclients ")
	if strings.Contains(log.String(), "level=error") {
		t.Error(log.String())
	}
}
