package simdisk_test

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"kvsidecar/engine/disk"
	"kvsidecar/engine/disk/simdisk"
)

func check(t *testing.T, errs ...error) {
	t.Helper()
	if err := errors.Join(errs...); err != nil {
		t.Fatal(err)
	}
}

func durableFile(t *testing.T, d *simdisk.Disk, name, content string) disk.File {
	f, err := d.Create(name)
	check(t, err)
	check(t, f.WriteAt([]byte(content), 0), f.Sync(), d.Sync())
	return f
}

func contents(t *testing.T, d *simdisk.Disk) map[string]string {
	list, err := d.List()
	check(t, err)
	files := map[string]string{}
	for _, entry := range list {
		f, err := d.Open(entry.Name)
		check(t, err)
		p := make([]byte, entry.Bytes)
		check(t, f.ReadAt(p, 0))
		files[entry.Name] = string(p)
	}
	return files
}

func TestCrashLosesReordersAndTearsOnlyUnsyncedWrites(t *testing.T) {
	outcomes := func() (all []string) {
		d := simdisk.New(7)
		synced, first, second := strings.Repeat("s", 512), strings.Repeat("a", 512), strings.Repeat("b", 512)
		f := durableFile(t, d, "log", synced)
		check(t, f.WriteAt([]byte(first), 512), f.WriteAt([]byte(second), 1024))
		for range 300 {
			switch rest, intact := strings.CutPrefix(contents(t, d.Fork())["log"], synced); {
			case !intact:
				t.Fatal("synced bytes changed")
			case rest == "":
				all = append(all, "lost")
			case rest == first+second:
				all = append(all, "kept")
			case rest[0] == 0 && strings.HasSuffix(rest, second):
				all = append(all, "reordered")
			case len(rest) < 512 && strings.HasPrefix(first, rest):
				all = append(all, "torn")
			}
		}
		if contents(t, d.Restart())["log"] != synced+first+second {
			t.Error("a restart lost writes")
		}
		return all
	}
	seen := outcomes()
	if !slices.Equal(seen, outcomes()) {
		t.Error("the same seed gave other outcomes")
	}
	if kinds := slices.Compact(slices.Sorted(slices.Values(seen))); len(kinds) != 4 {
		t.Errorf("only saw %v", kinds)
	}
}

func TestUnsyncedNamesMayBeLostEvenAfterARestart(t *testing.T) {
	d := simdisk.New(1)
	durableFile(t, d, "old", "x")
	f, err := d.Create("new")
	check(t, err, f.Sync(), d.Remove("old"))
	d = d.Restart()
	seen := map[string]bool{}
	for range 200 {
		seen[fmt.Sprint(slices.Sorted(maps.Keys(contents(t, d.Fork()))))] = true
	}
	if len(seen) != 4 {
		t.Errorf("only saw %v", seen)
	}
	check(t, d.Sync())
	if files := contents(t, d.Crash()); !maps.Equal(files, map[string]string{"new": ""}) {
		t.Errorf("after a sync: %v", files)
	}
}

func TestForksDoNotShareChanges(t *testing.T) {
	parent := simdisk.New(1)
	f := durableFile(t, parent, "a", "same")
	child := parent.Fork()
	check(t, f.WriteAt([]byte("P"), 0), f.Sync(), child.FlipBit("a", 3))
	if p, c := contents(t, parent)["a"], contents(t, child.Crash())["a"]; p != "Pame" || c[:3] != "sam" || c[3] == 'e' {
		t.Errorf("parent %q, child %q", p, c)
	}
}

func TestSyncAfterAFailedSyncProvesNothing(t *testing.T) {
	lost := 0
	for seed := range uint64(20) {
		d := simdisk.New(seed)
		f := durableFile(t, d, "a", "old")
		check(t, f.WriteAt([]byte("new"), 3))
		d.FailAt(d.Counters().Calls+1, syscall.EIO)
		if err := f.Sync(); !errors.Is(err, syscall.EIO) {
			t.Fatal(err)
		}
		check(t, f.Sync())
		if contents(t, d.Crash())["a"] != "oldnew" {
			lost++
		}
	}
	if lost == 0 {
		t.Error("the second sync always saved the write")
	}
}

func TestFullVolumeHonoursAllocateAndWritesShort(t *testing.T) {
	d := simdisk.New(1)
	reserved, other := durableFile(t, d, "reserved", ""), durableFile(t, d, "other", "")
	d.SetCapacity(12 << 10)
	check(t, reserved.Allocate(8<<10))
	if err := other.WriteAt(make([]byte, 5000), 0); !disk.IsFull(err) || len(contents(t, d)["other"]) != 4096 {
		t.Errorf("overfilling: %v", err)
	}
	check(t, reserved.WriteAt(make([]byte, 8<<10), 0), d.Remove("reserved"), other.WriteAt(make([]byte, 5000), 0), other.Sync())
	if c := d.Counters(); c.WrittenBytes != 4096+8192+5000 || c.DirtiedBlocks != 1 || d.UsedBytes() != 8<<10 {
		t.Errorf("counted %+v, with %d in use", c, d.UsedBytes())
	}
}

func TestPowerCutSticksAndDelayMakesReadsCold(t *testing.T) {
	d := simdisk.New(1)
	f := durableFile(t, d, "a", "x")
	warm := f.TryReadAt(make([]byte, 1), 0)
	d.SetReadDelay(time.Nanosecond)
	if !warm || f.TryReadAt(make([]byte, 1), 0) {
		t.Error("TryReadAt does not follow the delay")
	}
	d.CutPowerAt(d.Counters().Calls + 2)
	check(t, f.Sync())
	for _, err := range []error{d.Remove("a"), f.Sync()} {
		if !errors.Is(err, simdisk.ErrPowerCut) {
			t.Errorf("after the cut: %v", err)
		}
	}
	if contents(t, d.Restart())["a"] != "x" {
		t.Error("the failed call took effect")
	}
}
