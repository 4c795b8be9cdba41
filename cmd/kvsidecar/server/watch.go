package server

import (
	"context"
	"errors"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"syscall"
	"time"

	"github.com/fsnotify/fsnotify"
	"github.com/hashicorp/go-hclog"
)

// settleTime is how long the files must stay unchanged before they are read, so
// that a half-saved file, or a new certificate without its new key, is not.
const settleTime = 200 * time.Millisecond

// stamp tells one version of a file from another. It is zero for a missing file.
type stamp struct {
	device, inode uint64
	size          int64
	changed       syscall.Timespec
}

func stampsOf(paths []string) map[string]stamp {
	stamps := map[string]stamp{}
	for _, path := range paths {
		var stat syscall.Stat_t
		_ = syscall.Stat(path, &stat)
		stamps[path] = stamp{stat.Dev, stat.Ino, stat.Size, stat.Ctim}
	}
	return stamps
}

// watch closes the channel that it returns once the files differ from their
// stamps and have settled. It watches directories, because files are often
// replaced by a rename or by swapping a symbolic link.
func watch(ctx context.Context, known map[string]stamp, log hclog.Logger) <-chan struct{} {
	if len(known) == 0 {
		return nil
	}
	watcher, err := fsnotify.NewWatcher()
	if err != nil {
		log.Warn("cannot watch the settings; send SIGHUP after changing them", "error", err)
		return nil
	}
	paths := slices.Collect(maps.Keys(known))
	for _, path := range paths {
		for _, dir := range dirsThatDecide(path) {
			if err := watcher.Add(dir); err != nil && !errors.Is(err, fs.ErrNotExist) {
				log.Warn("cannot watch a directory; send SIGHUP after changing a file in it", "directory", dir, "error", err)
			}
		}
	}

	changed := make(chan struct{})
	go func() {
		defer watcher.Close()
		// The first look catches a change from before the watch began.
		seen, look := known, time.After(settleTime)
		for {
			select {
			case <-ctx.Done():
				return
			case <-watcher.Events:
			case <-watcher.Errors: //nolint:errcheck // Events were lost, which is as good as one.
			case <-look:
				now := stampsOf(paths)
				settled := maps.Equal(now, seen)
				seen, look = now, nil
				if maps.Equal(now, known) {
					continue
				}
				if settled {
					close(changed)
					return
				}
			}
			if look == nil {
				look = time.After(settleTime)
			}
		}
	}()
	return changed
}

// dirsThatDecide lists the directories in which a change can alter what path
// leads to: its own, its target's, and those of the links on the way.
func dirsThatDecide(path string) []string {
	dirs := []string{filepath.Dir(path)}
	if target, err := filepath.EvalSymlinks(path); err == nil {
		dirs = append(dirs, filepath.Dir(target))
	}
	for dir := filepath.Dir(path); dir != filepath.Dir(dir); dir = filepath.Dir(dir) {
		if _, err := os.Readlink(dir); err == nil {
			dirs = append(dirs, filepath.Dir(dir))
		}
	}
	return dirs
}
