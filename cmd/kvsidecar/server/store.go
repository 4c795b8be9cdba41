package server

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"path/filepath"
	"syscall"

	"kvsidecar/cmd/kvsidecar/heap"
	"kvsidecar/cmd/kvsidecar/settings"
	"kvsidecar/engine"
	"kvsidecar/engine/disk"
	"kvsidecar/engine/feed"
	"kvsidecar/fork"
)

func (s *server) lockDirectory(current *settings.Settings) (disk.Dir, error) {
	path, err := filepath.Abs(current.DataDir)
	if err != nil {
		return nil, err
	}
	dir, err := disk.Open(path, disk.Options{
		Backend:    current.DiskIO,
		OnFallback: func(reason error) { s.log.Info("using plain system calls in place of io_uring", "reason", reason) },
	})
	if errors.As(err, new(*fs.PathError)) || errors.Is(err, syscall.ENOTDIR) {
		return nil, settings.Errorf("--data-dir: %w; choose a directory that this user may write to", err)
	}
	return dir, err
}

func storeLimits(current *settings.Settings) engine.Limits {
	limits := engine.Limits{
		CacheBytes:     int64(current.MemoryBytes),
		MaxMemoryBytes: int64(current.MaxMemoryBytes),
		MaxValueBytes:  int64(current.MaxValueBytes),
	}
	if current.Fsync == "always" {
		limits.Fsync = engine.FsyncAlways
	}
	return limits
}

func reclaimLimits(current *settings.Settings) fork.Limits {
	return fork.Limits{
		MaxDiskBytes:    int64(current.MaxDiskBytes),
		WhenFull:        fork.WhenFull(current.WhenFull),
		SealedThreshold: current.ReclaimSealedThreshold,
	}
}

// openStore loads the store and starts reclaim. If ctx ends first it abandons
// the load, which writes nothing, to the exit of the process.
func (s *server) openStore(ctx context.Context, dir disk.Dir, current *settings.Settings) error {
	volumeBytes, _, err := dir.Space()
	if err != nil {
		return err
	}
	var store *engine.Store
	loaded := make(chan error, 1)
	go func() {
		var err error
		store, err = engine.Open(engine.Options{
			Dir:           dir,
			Threads:       current.Threads,
			Limits:        storeLimits(current),
			BlobBytes:     int(current.ValueSepThreshold),
			SegmentBytes:  fork.SegmentBytes(int64(current.MaxDiskBytes), volumeBytes),
			MaxNamespaces: current.Databases,
			ExpiryLimitMs: 1, // Nothing expires before the last process's subscribers are back.
			ProcessBytes:  heap.ProcessBytes,
			LimitProcess:  heap.Limit,
			Progress:      s.notifier.Loading,
			Trouble:       func(err error) { s.log.Error("disk trouble", "error", err) },
			Fatal:         func(err error) { s.end(failure{err}) },
		})
		loaded <- err
	}()
	select {
	case <-ctx.Done():
		return ctx.Err()
	case err := <-loaded:
		if errors.Is(err, engine.ErrDamaged) {
			return fmt.Errorf("%w; nothing was changed, and `kvsidecar check --data-dir %s` says more", err, dir.Path())
		} else if err != nil {
			return err
		}
	}

	s.store = store
	store.OnSync(s.monitor.ObserveSync)
	s.reclaim, err = fork.New(store, fork.Options{
		Limits:  reclaimLimits(current),
		Dir:     dir,
		Trouble: func(err error) { s.log.Error("reclaim failed", "error", err) },
	})
	if err != nil {
		return settings.Error{Err: err}
	}
	go s.reclaim.Run()
	s.feed = feed.New(store, feed.Options{})
	return nil
}

func (s *server) closeStore() error {
	// Closing would wait for its locks. Its group is unfinished, so the next start drops it.
	if s.resp != nil && s.resp.RunsScript() {
		return errors.Join(errors.New("stopped in the middle of a script, whose writes are not kept"), s.store.SyncAcknowledged())
	}
	if s.reclaim != nil {
		s.reclaim.Close()
	}
	if s.feed != nil {
		s.feed.Close()
	}
	if s.store == nil {
		return nil
	}
	if err := s.store.Close(); err != nil {
		return fmt.Errorf("close the store: %w", err)
	}
	s.log.Info("stopped")
	return nil
}
