package disk_test

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"kvsidecar/engine/disk"
)

func TestDirectoryIsPrivateAndHeldWithoutALockFile(t *testing.T) {
	path := filepath.Join(t.TempDir(), "new", "data")
	d := open(t, path, disk.Options{})
	if info, err := os.Stat(path); err != nil || info.Mode().Perm() != 0o700 {
		t.Errorf("stat: %v, %v", info, err)
	}
	for _, opts := range []disk.Options{{}, {ReadOnly: true}} {
		if _, err := disk.Open(path, opts); !errors.Is(err, disk.ErrLocked) || !strings.Contains(err.Error(), "stop the other") {
			t.Errorf("second open: %v", err)
		}
	}
	if names, _ := os.ReadDir(path); len(names) != 0 {
		t.Errorf("left %v", names)
	}
	check(t, d.Close())
	open(t, path, disk.Options{})
}

func TestBadOptionsAndPathsAreNamed(t *testing.T) {
	path := t.TempDir()
	if _, err := disk.Open(path, disk.Options{Backend: "aio"}); err == nil || !strings.Contains(err.Error(), `"aio"`) {
		t.Errorf("unknown backend: %v", err)
	}
	create(t, open(t, path, disk.Options{}), "file", "")
	if _, err := disk.Open(filepath.Join(path, "file"), disk.Options{}); !errors.Is(err, unix.ENOTDIR) {
		t.Errorf("a file for a directory: %v", err)
	}
	if _, err := disk.Open(filepath.Join(path, "absent"), disk.Options{ReadOnly: true}); !errors.Is(err, unix.ENOENT) {
		t.Errorf("read-only and absent: %v", err)
	}
}

func TestReadingChangesNoTimestamp(t *testing.T) {
	path := t.TempDir()
	paths := []string{filepath.Join(path, "a"), path}
	check(t, os.WriteFile(paths[0], []byte("abc"), 0o600))
	for _, p := range paths {
		// So old that relatime would renew it.
		check(t, os.Chtimes(p, time.Unix(1000, 0), time.Unix(2000, 0)))
	}
	times := func() (all string) {
		for _, p := range paths {
			var stat unix.Stat_t
			check(t, unix.Stat(p, &stat))
			all += fmt.Sprintln(stat.Atim, stat.Mtim, stat.Ctim)
		}
		return all
	}
	before := times()
	for _, opts := range []disk.Options{{}, {Backend: disk.BackendSyscalls}, {ReadOnly: true}} {
		d := open(t, path, opts)
		_, err := d.List()
		check(t, err)
		f, err := d.Open("a")
		check(t, err)
		requireContent(t, f, "abc")
		f.TryReadAt(make([]byte, 3), 0)
		d.ReadBatch([]disk.Read{{File: f, Buf: make([]byte, 3)}})
		check(t, errors.Join(f.Sync(), d.Sync()))
		if opts.ReadOnly {
			if _, err := d.Create("b"); err == nil || f.WriteAt([]byte("x"), 0) == nil || f.Truncate(0) == nil || d.Remove("a") == nil {
				t.Error("a read-only directory took a change")
			}
		}
		check(t, d.Close())
	}
	if after := times(); after != before {
		t.Errorf("times went from\n%sto\n%s", before, after)
	}
}

func descriptorsBelow(t *testing.T, path string) (count int) {
	links, err := filepath.Glob("/proc/self/fd/*")
	check(t, err)
	for _, link := range links {
		if target, _ := os.Readlink(link); strings.HasPrefix(target, path+"/") {
			count++
		}
	}
	return count
}

func TestDescriptorsAreBoundedAndTryReadOpensNone(t *testing.T) {
	onRealDisks(t, func(t *testing.T, d disk.Dir) {
		first := create(t, d, "first", "abc")
		crowd(t, d)
		if count := descriptorsBelow(t, d.Path()); count == 0 || count > testOpenFiles {
			t.Errorf("%d descriptors", count)
		}
		if first.TryReadAt(make([]byte, 3), 0) {
			t.Error("TryReadAt opened an evicted file")
		}
		requireContent(t, first, "abc")
		before := descriptorsBelow(t, d.Path())
		check(t, d.Remove("first"))
		if descriptorsBelow(t, d.Path()) != before-1 {
			t.Error("a removed file's descriptor still holds its space")
		}
		check(t, d.Close())
		if count := descriptorsBelow(t, d.Path()); count != 0 {
			t.Errorf("%d descriptors after Close", count)
		}
	})
}

func TestHotCallsAllocateNothing(t *testing.T) {
	f, p := create(t, open(t, t.TempDir(), disk.Options{}), "a", "abc"), make([]byte, 3)
	if allocations := testing.AllocsPerRun(100, func() {
		f.TryReadAt(p, 0)
		check(t, f.WriteAt(p, 3))
	}); allocations != 0 {
		t.Errorf("%v allocations", allocations)
	}
}

func TestSmallColdReadFetchesOnlyItsPage(t *testing.T) {
	onRealDisks(t, func(t *testing.T, d disk.Dir) {
		f, p := create(t, d, "a", strings.Repeat("x", 1<<20)), make([]byte, 100)
		check(t, f.Sync())
		var volume unix.Statfs_t
		check(t, unix.Statfs(d.Path(), &volume))
		if volume.Type != unix.EXT4_SUPER_MAGIC {
			t.Skip("the temporary directory is not on ext4")
		}
		other, err := os.Open(filepath.Join(d.Path(), "a"))
		check(t, err)
		defer other.Close()
		check(t, unix.Fadvise(int(other.Fd()), 0, 0, unix.FADV_DONTNEED))
		d.ReadBatch([]disk.Read{{File: f, Buf: p}})
		if !f.TryReadAt(p, 200) || p[0] != 'x' {
			t.Error("TryReadAt missed a cached page")
		}
		var cached unix.Cachestat_t
		if unix.Cachestat(uint(other.Fd()), &unix.CachestatRange{}, &cached, 0) == nil && cached.Cache > 1 {
			t.Errorf("%d pages are cached", cached.Cache)
		}
	})
}

func TestIsFull(t *testing.T) {
	for err, want := range map[error]bool{unix.ENOSPC: true, unix.EDQUOT: true, unix.EIO: false} {
		if disk.IsFull(fmt.Errorf("write: %w", err)) != want {
			t.Errorf("IsFull(%v) is not %v", err, want)
		}
	}
}
