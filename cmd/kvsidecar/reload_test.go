package main

import (
	"io"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/redis/go-redis/v9"

	"kvsidecar/cmd/kvsidecar/servertest"
)

func requireConfig(t *testing.T, client *redis.Client, name, want string) {
	t.Helper()
	if got, err := client.ConfigGet(t.Context(), name).Result(); err != nil || got[name] != want {
		t.Errorf("CONFIG GET %s = %v, %v; want %q", name, got, err, want)
	}
}

func TestTheSettingsFileIsFollowedHoweverItIsReplaced(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	in := func(name string) string { return filepath.Join(dir, name) }
	for _, version := range []string{"v1", "v2"} {
		must(t, os.Mkdir(in(version), 0o700))
	}
	packaged, _, _ := runHere(t, "manual", "env")
	writeFile(t, in("v1/kv.env"), packaged)
	must(t, os.Symlink("v1", in("current")))
	s := servertest.New(t).Start("--config", in("current/kv.env"), "--max-conns", "50")
	client := s.Client(redis.Options{})
	must(t, client.ConfigSet(t.Context(), "appendfsync", "always").Err())

	writeFile(t, in("v1/kv.env"), "\ufeffKV_MAX_VALUE_BYTES = \"2KB\"\r\nKV_MAX_CONNS=60\r\nKV_DATABASES=4\r\n")
	s.AwaitLog("reloaded", 1)
	s.AwaitLog("some changes need a restart: settings=KV_DATABASES", 1)
	// The refusal closes its connection, so that one must not return to the pool in use.
	if err := s.Client(redis.Options{}).Set(t.Context(), "k", make([]byte, 3000), 0).Err(); err == nil {
		t.Error("a value past the new limit was stored")
	}
	requireConfig(t, client, "maxclients", "50")
	requireConfig(t, client, "databases", "1024")
	requireConfig(t, client, "appendfsync", "always")

	must(t, os.Rename(writeFile(t, in("new"), "KV_MAX_VALUE_BYTES=3kb\nKV_MEMORY_BYTES=much\n"), in("v1/kv.env")))
	s.AwaitLog("keeping the running settings", 1)
	s.AwaitLog("line 2: KV_MEMORY_BYTES", 1)
	requireConfig(t, client, "proto-max-bulk-len", "2048")

	writeFile(t, in("v2/kv.env"), "KV_MAX_VALUE_BYTES=4kb")
	must(t, os.Symlink("v2", in("next")))
	must(t, os.Rename(in("next"), in("current")))
	s.AwaitLog("reloaded", 2)
	must(t, client.Set(t.Context(), "k", make([]byte, 3000), 0).Err())

	s.Signal(syscall.SIGHUP)
	s.AwaitLog("reloaded", 3)
}

func TestThePasswordRotates(t *testing.T) {
	t.Parallel()
	file := tempFile(t, "old")
	s := servertest.New(t).Start("--password-file", file)
	early := dial(t, s.RESP)
	exchange(t, early, "AUTH old\r\n", "+OK\r\n")

	writeFile(t, file, "")
	s.AwaitLog("keeping the running settings", 1)
	exchange(t, dial(t, s.RESP), "GET k\r\n", "-NOAUTH")

	writeFile(t, file, "new")
	s.AwaitLog("reloaded", 1)
	exchange(t, dial(t, s.RESP), "AUTH old\r\n", "-WRONGPASS")
	exchange(t, dial(t, s.RESP), "AUTH new\r\n", "+OK\r\n")
	exchange(t, early, "PING\r\n", "+PONG\r\n")
}

func TestConfigSetChangesTheRealSettings(t *testing.T) {
	t.Parallel()
	s := servertest.New(t).Start("--threads", "3")
	client, ctx := s.Client(redis.Options{PoolSize: 1}), t.Context()
	for name, want := range map[string]string{
		"io-threads": "3", "dir": s.DataDir, "port": strings.TrimPrefix(s.RESP, "127.0.0.1:"), "bind": "127.0.0.1 -::1",
		"appendonly": "yes", "maxmemory-policy": "noeviction", "loglevel": "notice", "timeout": "0",
	} {
		requireConfig(t, client, name, want)
	}
	for name, value := range map[string]string{"port": "1", "appendfsync": "no", "maxmemory": "1", "maxmemory-policy": "volatile-ttl", "maxclients": "0"} {
		if client.ConfigSet(ctx, name, value).Err() == nil {
			t.Errorf("CONFIG SET %s %s succeeded", name, value)
		}
	}

	must(t, client.Do(ctx, "CONFIG", "SET", "maxmemory", "100mb", "maxmemory-policy", "allkeys-lru").Err())
	if info := client.Info(ctx, "memory").Val(); !strings.Contains(info, "maxmemory:104857600\r") || !strings.Contains(info, "maxmemory_policy:allkeys-lru\r") {
		t.Errorf("INFO memory: %s", info)
	}
	idle := dial(t, s.RESP)
	exchange(t, idle, "MULTI\r\nCONFIG SET maxclients 1\r\nEXEC\r\n", "+OK\r\n+QUEUED\r\n*1\r\n+OK\r\n")
	exchange(t, dial(t, s.RESP), "", "-ERR max number of clients")
	exchange(t, idle, "CONFIG SET timeout 1\r\n", "+OK\r\n")
	_, err := io.ReadAll(idle)
	must(t, err)
}
