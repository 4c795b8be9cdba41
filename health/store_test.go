package health

import (
	"errors"
	"net/http"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"kvsidecar/engine"
	"kvsidecar/engine/disk"
	"kvsidecar/engine/disk/simdisk"
)

// flakyDir fails syncs without losing the writes, so that the store can recover.
type flakyDir struct {
	disk.Dir
	failing *atomic.Bool
}

type flakyFile struct {
	disk.File
	failing *atomic.Bool
}

func (d flakyDir) Create(name string) (disk.File, error) {
	file, err := d.Dir.Create(name)
	return flakyFile{file, d.failing}, err
}

func (d flakyDir) ReadBatch(reads []disk.Read) {
	for i, read := range reads {
		reads[i].Err = read.File.ReadAt(read.Buf, read.Offset)
	}
}

func (f flakyFile) Sync() error {
	if f.failing.Load() {
		return syscall.EIO
	}
	return f.File.Sync()
}

func TestFailingSyncsShowUntilTheStoreRecovers(t *testing.T) {
	var failing atomic.Bool
	dir := flakyDir{simdisk.New(1), &failing}
	store, err := engine.Open(engine.Options{Dir: dir, Limits: engine.Limits{Fsync: engine.FsyncAlways}})
	if err != nil {
		t.Fatal(err)
	}
	defer store.Close()
	m := serving(store)
	set := func() error {
		key := store.Key("", []byte("k"), false)
		return store.Do(t.Context(), &engine.Plan{Keys: []engine.Key{key}, Access: engine.Grows}, func(tx *engine.Tx) error {
			_, err := tx.Set(key, []byte("v"), engine.SetOptions{})
			return err
		})
	}
	awaitReadyz := func(status int) {
		t.Helper()
		for deadline := time.Now().Add(time.Minute); get(t.Context(), m.Readyz).Code != status; time.Sleep(time.Millisecond) {
			if time.Now().After(deadline) {
				t.Fatalf("/readyz never gave %d: %+v", status, store.Health())
			}
		}
	}
	if err := set(); err != nil {
		t.Fatal(err)
	}

	failing.Store(true)
	if err := set(); !errors.Is(err, engine.ErrUnavailable) {
		t.Fatalf("a write whose sync failed gave %v", err)
	}
	awaitReadyz(http.StatusServiceUnavailable)
	if text := get(t.Context(), m.Metrics().ServeHTTP).Body.String(); !strings.Contains(text, "\nkv_log_failed 1\n") || strings.Contains(text, "\nkv_log_sync_failures_total 0\n") {
		t.Errorf("the metrics hide the failure:\n%s", text)
	}

	failing.Store(false)
	awaitReadyz(http.StatusOK)
	for deadline := time.Now().Add(time.Minute); set() != nil; time.Sleep(time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatal("writes did not resume")
		}
	}
}
