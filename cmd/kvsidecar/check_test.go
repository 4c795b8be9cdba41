package main

import (
	"bytes"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/redis/go-redis/v9"

	"kvsidecar/cmd/kvsidecar/servertest"
	"kvsidecar/protocols/resp/resptest"
)

// checker returns a function that runs check and looks at its outcome.
func checker(t *testing.T, dir string) func(wantStatus int, want string, args ...string) {
	return func(wantStatus int, want string, args ...string) {
		t.Helper()
		stdout, stderr, status := runHere(t, append([]string{"check", "--data-dir", dir}, args...)...)
		if status != wantStatus || !strings.Contains(stdout+stderr, want) {
			t.Fatalf("check %v exits with %d:\n%s%s\nwant %d and %q", args, status, stdout, stderr, wantStatus, want)
		}
	}
}

func TestCheckFindsDamageAndRepairKeepsTheRest(t *testing.T) {
	t.Parallel()
	s := servertest.New(t).Start()
	client := s.Client(redis.Options{})
	must(t, client.MSet(t.Context(), "hit\n", "older", "spared", "intact").Err())
	must(t, client.Set(t.Context(), "hit\n", "the value to damage", 0).Err())
	expect := checker(t, s.DataDir)
	expect(1, "another")
	s.Stop()
	expect(0, "2 keys intact, 0 damaged")

	path := filepath.Join(s.DataDir, "00000001.seg")
	data, err := os.ReadFile(path)
	must(t, err)
	writeFile(t, path, string(bytes.Replace(data, []byte("to damage"), []byte("XXXXXXXXX"), 1)))
	if output, status := s.Run("serve"); status != 1 || !strings.Contains(output, "00000001.seg at offset") || !strings.Contains(output, "kvsidecar check") {
		t.Fatalf("serve exits with %d: %s", status, output)
	}
	expect(1, `damaged key "hit\n"`)
	expect(2, "needs --repair", "--roll-back")
	expect(0, `dropped key "hit\n"`, "--repair")
	expect(0, "1 keys intact, 0 damaged")

	values, err := s.Start().Client(redis.Options{}).MGet(t.Context(), "hit\n", "spared").Result()
	if must(t, err); values[0] != nil || values[1] != "intact" {
		t.Errorf("after the repair: %q", values)
	}
}

func TestRepairWithoutTheManifestNamesTheChoices(t *testing.T) {
	t.Parallel()
	s := servertest.New(t).Start()
	client, ctx := s.Client(redis.Options{}), t.Context()
	must(t, client.MSet(ctx, "older", "value", "garbage", strings.Repeat("x", 10_000)).Err())
	must(t, client.Del(ctx, "garbage").Err())
	must(t, client.BgRewriteAOF(ctx).Err())
	resptest.Eventually(t, "the pass ends", func() bool {
		return strings.Contains(client.Info(ctx, "persistence").Val(), "aof_rewrite_in_progress:0")
	})
	must(t, client.Set(ctx, "newer", "value", 0).Err())
	s.Stop()
	must(t, os.Remove(filepath.Join(s.DataDir, "manifest")))

	expect := checker(t, s.DataDir)
	expect(1, "doubtful key \"older\"\n1 keys intact, 0 damaged, 1 doubtful")
	expect(1, "add --doubtful drop", "--repair")
	expect(2, "needs --repair", "--doubtful", "drop")
	expect(2, "--doubtful", "--repair", "--doubtful", "guess")
	expect(0, `kept doubtful key "older"`, "--repair", "--doubtful", "keep")
	expect(0, "2 keys intact, 0 damaged")
	if n := s.Start().Client(redis.Options{}).Exists(ctx, "older", "newer").Val(); n != 2 {
		t.Errorf("%d keys are left", n)
	}
}
