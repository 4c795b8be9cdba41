package transfer_test

import (
	"fmt"
	"os"
	"path/filepath"
	"strconv"
	"testing"

	"github.com/redis/go-redis/v9"

	"kvsidecar/cmd/kvsidecar/servertest"
	"kvsidecar/protocols/resp/resptest"
)

// The configuration is that of docs/scaling.md.
func TestThreeSidecarsBehindNutcracker(t *testing.T) {
	t.Parallel()
	const keys = 600
	address := "127.0.0.1:" + servertest.Port(t)
	config := fmt.Sprintf("sidecars:\n  listen: %s\n  redis: true\n  hash: fnv1a_64\n  hash_tag: \"{}\"\n  distribution: ketama\n  auto_eject_hosts: false\n  servers:\n", address)
	var sidecars []*servertest.Server
	for i := range 3 {
		sidecars = append(sidecars, servertest.New(t).Start())
		config += fmt.Sprintf("    - %s:1 kv%d\n", sidecars[i].RESP, i+1)
	}
	path := filepath.Join(t.TempDir(), "nutcracker.yml")
	must(t, os.WriteFile(path, []byte(config), 0o600))
	// Debian's build logs under /var/log unless it is told otherwise.
	startProgram(t, address, "nutcracker", "--conf-file", path, "--output", "/dev/stderr", "--stats-addr", "127.0.0.1", "--stats-port", servertest.Port(t))

	proxy := resptest.Dial(t, "tcp", address)
	readAll, values := []string{"MGET"}, "*"+strconv.Itoa(keys)
	for i := range keys {
		text, hash := fmt.Sprint(i, ":text"), fmt.Sprint(i, ":hash")
		proxy.SendRaw(resptest.Encode("SET", text, "1000", "EX", "600") + resptest.Encode("INCRBY", text, strconv.Itoa(i)) +
			resptest.Encode("HSET", hash, "a", "1", "b", "2") + resptest.Encode("HINCRBY", hash, "a", "4") + resptest.Encode("HMGET", hash, "a", "b"))
		proxy.Expect("+OK", fmt.Sprint(":", 1000+i), ":2", ":5", "*2 $1 5 $1 2")
		readAll, values = append(readAll, text), values+fmt.Sprint(" $4 ", 1000+i)
	}
	proxy.Send(readAll...)
	proxy.Expect(values)

	var total int64
	for _, s := range sidecars {
		held := s.Client(redis.Options{}).DBSize(t.Context()).Val()
		if total += held; held == 0 {
			t.Errorf("%s got no keys", s.RESP)
		}
	}
	if total != 2*keys {
		t.Errorf("the sidecars hold %d keys, want %d", total, 2*keys)
	}
}
