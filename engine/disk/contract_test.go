package disk_test

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"math/rand/v2"
	"strings"
	"sync"
	"testing"

	"kvsidecar/engine/disk"
	"kvsidecar/engine/disk/simdisk"
)

const testOpenFiles = 12

func check(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func open(t testing.TB, path string, opts disk.Options) disk.Dir {
	t.Helper()
	opts.OnFallback = func(reason error) { t.Logf("no io_uring here, so this tests the fallback: %v", reason) }
	d, err := disk.Open(path, opts)
	check(t, err)
	t.Cleanup(func() { _ = d.Close() })
	return d
}

func onRealDisks(t *testing.T, test func(*testing.T, disk.Dir)) {
	for _, backend := range []string{disk.BackendAuto, disk.BackendSyscalls} {
		t.Run(backend, func(t *testing.T) {
			test(t, open(t, t.TempDir(), disk.Options{Backend: backend, MaxOpenFiles: testOpenFiles}))
		})
	}
}

func onEveryDisk(t *testing.T, test func(*testing.T, disk.Dir)) {
	onRealDisks(t, test)
	t.Run("simulated", func(t *testing.T) { test(t, simdisk.New(1)) })
}

func create(t testing.TB, d disk.Dir, name, content string) disk.File {
	t.Helper()
	f, err := d.Create(name)
	check(t, err)
	check(t, f.WriteAt([]byte(content), 0))
	return f
}

func requireContent(t *testing.T, f disk.File, want string) {
	t.Helper()
	got := make([]byte, len(want))
	check(t, f.ReadAt(got, 0))
	if string(got) != want {
		t.Fatalf("read %q, want %q", got, want)
	}
}

// crowd opens enough other files to evict every earlier descriptor.
func crowd(t *testing.T, d disk.Dir) {
	for i := range 3 * testOpenFiles {
		create(t, d, fmt.Sprint("crowd", i), "other")
	}
}

func TestFilesAreCreatedOnceAndListedInOrder(t *testing.T) {
	onEveryDisk(t, func(t *testing.T, d disk.Dir) {
		create(t, d, "b", "four")
		check(t, create(t, d, "a", "x").Sync())
		check(t, d.Sync())
		if _, err := d.Create("a"); !errors.Is(err, fs.ErrExist) {
			t.Errorf("second create: %v", err)
		}
		_, err := d.Open("c")
		for _, err := range []error{err, d.Remove("c"), d.Rename("c", "a")} {
			if !errors.Is(err, fs.ErrNotExist) {
				t.Errorf("missing file: %v", err)
			}
		}
		list, err := d.List()
		check(t, err)
		if len(list) != 2 || list[0].Name != "a" || list[1].Name != "b" || list[1].Bytes != 4 {
			t.Errorf("listed %v", list)
		}
		if total, free, err := d.Space(); err != nil || free <= 0 || free > total {
			t.Errorf("space: %d free of %d, %v", free, total, err)
		}
	})
}

func TestReadPastTheEndNamesItsPlace(t *testing.T) {
	onEveryDisk(t, func(t *testing.T, d disk.Dir) {
		f, p := create(t, d, "short", "0123456789"), make([]byte, 4)
		batch := []disk.Read{{File: f, Offset: 7, Buf: p}, {File: f, Offset: 2, Buf: make([]byte, 3)}, {File: f}, {File: f, Offset: -1, Buf: p}}
		d.ReadBatch(batch)
		for _, err := range []error{f.ReadAt(p, 7), batch[0].Err} {
			if !errors.Is(err, io.ErrUnexpectedEOF) || !strings.Contains(err.Error(), "short at offset 7") {
				t.Errorf("got %v", err)
			}
		}
		if batch[1].Err != nil || string(batch[1].Buf) != "234" || batch[2].Err != nil || batch[3].Err == nil {
			t.Errorf("the rest of the batch: %v", batch[1:])
		}
		if f.TryReadAt(p, 7) {
			t.Error("TryReadAt succeeded")
		}
	})
}

func TestAllocateKeepsTheLengthAndTruncateGivesSpaceBack(t *testing.T) {
	onEveryDisk(t, func(t *testing.T, d disk.Dir) {
		f := create(t, d, "a", "abc")
		check(t, f.Allocate(1<<20))
		if list, _ := d.List(); list[0].Bytes != 3 || list[0].AllocatedBytes < 1<<20 {
			t.Errorf("after Allocate: %v", list)
		}
		check(t, f.Truncate(3))
		if list, _ := d.List(); list[0].Bytes != 3 || list[0].AllocatedBytes > 64<<10 {
			t.Errorf("after Truncate: %v", list)
		}
	})
}

func TestHandlesNeverReadAnotherFile(t *testing.T) {
	onEveryDisk(t, func(t *testing.T, d disk.Dir) {
		moved, replaced, removed := create(t, d, "a", "moved"), create(t, d, "b", "loser"), create(t, d, "c", "first")
		second, err := d.Open("a")
		check(t, err)
		check(t, d.Rename("a", "b"))
		check(t, d.Remove("c"))
		create(t, d, "a", "newer")
		create(t, d, "c", "newer")
		check(t, second.Close())
		crowd(t, d)
		requireContent(t, moved, "moved")
		for _, f := range []disk.File{replaced, removed, second} {
			if p := make([]byte, 5); f.ReadAt(p, 0) == nil || f.TryReadAt(p, 0) || f.WriteAt(p, 0) == nil || f.Sync() == nil {
				t.Errorf("a dead handle still works, and read %q", p)
			}
		}
	})
}

func TestNothingWorksAfterClose(t *testing.T) {
	onEveryDisk(t, func(t *testing.T, d disk.Dir) {
		f := create(t, d, "a", "x")
		check(t, d.Close())
		_, createErr := d.Create("b")
		batch := []disk.Read{{File: f, Buf: make([]byte, 1)}}
		d.ReadBatch(batch)
		for i, err := range []error{createErr, batch[0].Err, f.WriteAt([]byte("y"), 0), f.Sync(), d.Sync(), d.Remove("a")} {
			if err == nil {
				t.Errorf("call %d succeeded", i)
			}
		}
	})
}

func TestBatchesOverMoreFilesThanDescriptors(t *testing.T) {
	onEveryDisk(t, func(t *testing.T, d disk.Dir) {
		content := func(i int) string { return strings.Repeat(fmt.Sprintf("%04d", i), 100) }
		files := make([]disk.File, 5*testOpenFiles)
		for i := range files {
			files[i] = create(t, d, fmt.Sprint(i), content(i))
		}
		var workers sync.WaitGroup
		for worker := range 8 {
			workers.Go(func() {
				random := rand.New(rand.NewPCG(uint64(worker), 0))
				for range 10 {
					picks, reads := random.Perm(len(files)), make([]disk.Read, len(files))
					for i, pick := range picks {
						reads[i] = disk.Read{File: files[pick], Buf: make([]byte, 400)}
					}
					d.ReadBatch(reads)
					for i, read := range reads {
						if read.Err != nil || !bytes.Equal(read.Buf, []byte(content(picks[i]))) {
							t.Errorf("file %d: %v, %.8q", picks[i], read.Err, read.Buf)
						}
					}
					name := fmt.Sprint("scratch", worker)
					f, err := d.Create(name)
					if err != nil || errors.Join(f.WriteAt([]byte("x"), 0), d.Rename(name, name+"!"), d.Remove(name+"!"), f.Close()) != nil {
						t.Errorf("%s could not be written and removed: %v", name, err)
					}
				}
			})
		}
		workers.Wait()
	})
}
