package main

import (
	"bytes"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"maps"
	"net/http"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"

	"kvsidecar/cmd/kvsidecar/servertest"
	"kvsidecar/fork"
)

func valueOf(i int) string { return strings.Repeat(fmt.Sprintf("%07d,", i), 32) }

func fill(t *testing.T, client *redis.Client, keys int) {
	t.Helper()
	pipe := client.Pipeline()
	for i := range keys {
		pipe.Set(t.Context(), strconv.Itoa(i), valueOf(i), 0)
	}
	_, err := pipe.Exec(t.Context())
	must(t, err)
}

func requireFilled(t *testing.T, client *redis.Client, keys int) {
	t.Helper()
	pipe := client.Pipeline()
	for i := range keys {
		pipe.Get(t.Context(), strconv.Itoa(i))
	}
	replies, err := pipe.Exec(t.Context())
	must(t, err)
	for i, reply := range replies {
		if got := reply.(*redis.StringCmd).Val(); got != valueOf(i) {
			t.Fatalf("key %d holds %q", i, got)
		}
	}
}

func TestEveryPortServesOneStore(t *testing.T) {
	t.Parallel()
	socket := filepath.Join(t.TempDir(), "s")
	s := servertest.New(t).Start("--resp-socket", socket, "--log-format", "json")
	for _, protocol := range []int{2, 3} {
		client, ctx := s.Client(redis.Options{Protocol: protocol, DB: protocol}), t.Context()
		must(t, client.Set(ctx, "secret-key", "secret-value", time.Hour).Err())
		if ttl := client.TTL(ctx, "secret-key").Val(); ttl < 50*time.Minute || !errors.Is(client.Get(ctx, "none").Err(), redis.Nil) {
			t.Errorf("RESP%d: TTL %v", protocol, ttl)
		}
	}
	exchange(t, servertest.Dial(t, "unix", socket), "SELECT 2\r\nGET secret-key\r\n", "+OK\r\n$12\r\nsecret-value\r\n")
	exchange(t, dial(t, s.Compact), "g 3 10\ndb3secret-key", "V 12\nsecret-value")
	if status, body := httpOver(t, dial(t, s.HTTP), "GET /v1/kv/secret-key?ns=3"); status != http.StatusOK || body != "secret-value" {
		t.Errorf("REST: %d %q", status, body)
	}

	var metrics string
	servertest.Eventually(t, "the requests to be counted", func() bool {
		_, metrics = httpOver(t, dial(t, s.HTTP), "GET /metrics")
		return strings.Contains(metrics, `kv_ops_total{op="set",result="ok"} 2`) && strings.Contains(metrics, `path="/v1/kv/{key}",status="200"} 1`)
	})
	for _, want := range []string{"\nkv_keys 2\n", `kv_active_connections{proto="compact"} 1`, `kv_op_duration_seconds_count{op="set"}`} {
		if !strings.Contains(metrics, want) {
			t.Errorf("/metrics lacks %q", want)
		}
	}
	s.Stop()
	if strings.Contains(metrics+s.Log(), "secret") {
		t.Error("a key or value shows in the metrics or the log")
	}
	for line := range strings.Lines(s.Log()) {
		if !json.Valid([]byte(line)) {
			t.Errorf("not JSON: %s", line)
		}
	}
}

func TestAcknowledgedWritesSurviveKillAndAnotherThreadCount(t *testing.T) {
	t.Parallel()
	const keys = 5000
	s, socket := servertest.New(t), filepath.Join(t.TempDir(), "s")
	var acknowledged [4]atomic.Int64
	for round, flags := range []string{"--threads 3", "--threads 1 --disk-io syscalls --fsync always", "--threads 2", "--threads 4"} {
		s.Start(strings.Fields("--memory-bytes 128kb --resp-socket " + socket + " " + flags)...)
		client := s.Client(redis.Options{})
		if round == 0 {
			fill(t, client, keys)
		}
		requireFilled(t, client, keys)

		var writers sync.WaitGroup
		for i := range acknowledged {
			key := fmt.Sprint("counter", i)
			// The increment that was in flight may have landed too.
			found, _ := client.Get(t.Context(), key).Int64()
			if last := acknowledged[i].Swap(found); found != last && found != last+1 {
				t.Fatalf("round %d: %s is %d, but %d was acknowledged", round, key, found, last)
			}
			writers.Go(func() {
				for t.Context().Err() == nil {
					n, err := client.Incr(t.Context(), key).Result()
					if err != nil {
						return
					}
					acknowledged[i].Store(n)
				}
			})
		}
		goal := acknowledged[0].Load() + 50
		servertest.Eventually(t, "some writes", func() bool { return acknowledged[0].Load() >= goal })
		s.Kill()
		writers.Wait()
	}
}

func TestStopDoesNotWaitForBlockedOrSubscribedClients(t *testing.T) {
	t.Parallel()
	s := servertest.New(t).Start()
	blocked, subscribed := dial(t, s.RESP), dial(t, s.RESP)
	exchange(t, blocked, "SET k v\r\nBLPOP queue 0\r\n", "+OK\r\n")
	exchange(t, subscribed, "SUBSCRIBE news\r\n", "*3\r\n")
	dial(t, s.HTTP)
	s.Stop()
	_, err := io.ReadAll(blocked)
	must(t, err)

	conn := dial(t, s.Start().RESP)
	exchange(t, conn, "GET k\r\n", "$1\r\nv\r\n")
	exchange(t, conn, "SHUTDOWN\r\n", "")
	if status := s.Wait(); status != 0 {
		t.Errorf("SHUTDOWN ended with status %d", status)
	}
}

func TestStopDoesNotWaitForAWriteStuckBehindAScript(t *testing.T) {
	t.Parallel()
	s := servertest.New(t).Start()
	conn := dial(t, s.RESP)
	exchange(t, conn, "CONFIG SET busy-reply-threshold 1\r\n", "+OK\r\n")
	exchange(t, conn, "SET unacknowledged v\r\n"+`EVAL "redis.call('SET', 'k', 'v') while true do end" 0`+"\r\n", "")
	s.AwaitLog("a script is running long", 1)
	s.Signal(syscall.SIGTERM)
	if status := s.Wait(); status != exitFailure {
		t.Errorf("exit status %d:\n%s", status, s.Log())
	}
}

func TestASecondServerIsRefused(t *testing.T) {
	t.Parallel()
	s := servertest.New(t).Start()
	elsewhere := "serve --data-dir " + t.TempDir()
	for args, want := range map[string]string{
		"serve":   "the data directory is in use",
		elsewhere: "--resp-port (KV_RESP_PORT)",
		elsewhere + " --resp-port off --compact-port off": "--http-address (KV_ADDRESS)",
	} {
		if output, status := s.Run(strings.Fields(args)...); status != exitFailure || !strings.Contains(output, want) || strings.Count(output, "\n") != 1 {
			t.Errorf("%s: status %d and %q", args, status, output)
		}
	}
	exchange(t, dial(t, s.RESP), "SET k v\r\n", "+OK\r\n")
}

// snapshot describes every file of a directory, and the directory itself.
func snapshot(t *testing.T, dir string) map[string]string {
	t.Helper()
	files := map[string]string{}
	must(t, filepath.WalkDir(dir, func(path string, entry fs.DirEntry, err error) error {
		var stat syscall.Stat_t
		if err := errors.Join(err, syscall.Stat(path, &stat)); err != nil {
			return err
		}
		files[path] = fmt.Sprint(stat.Ino, stat.Size, stat.Blocks, stat.Mtim, stat.Ctim)
		if entry.IsDir() {
			return nil
		}
		// Reading must not itself move the access time, which is a write too.
		file, err := os.OpenFile(path, os.O_RDONLY|syscall.O_NOATIME, 0)
		if err != nil {
			return err
		}
		defer file.Close()
		digest := sha256.New()
		_, err = io.Copy(digest, file)
		files[path] += fmt.Sprintf(" %v %x", stat.Atim, digest.Sum(nil))
		return err
	}))
	return files
}

func TestStartReadsExpiryAndStopChangeNothingOnDisk(t *testing.T) {
	t.Parallel()
	const keys = 3000
	s, ctx := servertest.New(t).Start(), t.Context()
	client := s.Client(redis.Options{})
	blob := bytes.Repeat([]byte("b"), 300<<10)
	fill(t, client, keys)
	must(t, client.Set(ctx, "blob", blob, 0).Err())
	must(t, client.Set(ctx, "brief", "v", 700*time.Millisecond).Err())
	s.Kill()
	before := snapshot(t, s.DataDir)

	for _, backend := range []string{"auto", "syscalls"} {
		client := s.Start("--memory-bytes", "64kb", "--disk-io", backend).Client(redis.Options{})
		requireFilled(t, client, keys)
		if client.Get(ctx, "blob").Val() != string(blob) {
			t.Error("the blob changed")
		}
		servertest.Eventually(t, "the key to expire", func() bool { return client.DBSize(ctx).Val() == keys+1 })
		s.Stop()
	}
	if after := snapshot(t, s.DataDir); !maps.Equal(before, after) {
		t.Errorf("the directory was\n%v\nand is\n%v", before, after)
	}
}

func TestStartsWithoutAWriteLeaveNoFiles(t *testing.T) {
	t.Parallel()
	s := servertest.New(t)
	for range 3 {
		s.Start().Kill()
		s.Start().Stop()
	}
	info, err := os.Stat(s.DataDir)
	must(t, err)
	if files := snapshot(t, s.DataDir); len(files) != 1 || info.Mode().Perm() != 0o700 {
		t.Errorf("mode %v, files %v", info.Mode(), files)
	}
}

func TestReadyStatsAndCheckpoint(t *testing.T) {
	t.Parallel()
	s := servertest.New(t)
	s.Env = append(s.Env, "KV_PASSWORD_FILE="+tempFile(t, "sesame\r\n"), "KV_MAX_DISK_BYTES=4mb")
	expect := func(args string, wantStatus int, want string) string {
		t.Helper()
		output, status := s.Run(strings.Fields(args)...)
		if status != wantStatus || !strings.Contains(output, want) {
			t.Fatalf("%s: status %d and %q", args, status, output)
		}
		return output
	}
	expect("ready", exitFailure, "check that the server runs")
	client := s.Start().Client(redis.Options{Password: "sesame"})
	must(t, client.Set(t.Context(), "key", "1234567", 0).Err())

	expect("ready --password-file /missing", 0, "ready\n")
	expect("checkpoint", 0, "durable through revision 1")
	expect("checkpoint --password-file "+tempFile(t, "wrong"), exitFailure, "401")
	expect("stats", 0, "Write amplification")
	var ledger fork.Ledger
	must(t, json.Unmarshal([]byte(expect("stats --json", 0, "")), &ledger))
	if ledger.ClientBytes != 10 || ledger.LogBytes <= 10 {
		t.Errorf("ledger: %+v", ledger)
	}

	var err error
	for i := 0; err == nil && i < 1000; i++ {
		err = client.Set(t.Context(), strconv.Itoa(i), make([]byte, 32<<10), 0).Err()
	}
	if !redis.HasErrorPrefix(err, "OOM") {
		t.Fatalf("past the disk limit: %v", err)
	}
	expect("ready", exitFailure, "max-disk-bytes")
	must(t, client.FlushAll(t.Context()).Err())
	servertest.Eventually(t, "readiness", func() bool { _, status := s.Run("ready"); return status == 0 })
}
