package engine

import (
	"errors"
	"fmt"
	"runtime"
	"strings"
	"syscall"
	"testing"

	"kvsidecar/engine/disk"
	"kvsidecar/engine/disk/simdisk"
	"kvsidecar/engine/internal/segment"
)

var firstSegment = segment.ID(1).FileName()

func smallStore() Options { return Options{Manual: true, Shards: 4, SegmentBytes: 32 << 10} }

func fileBytes(t *testing.T, d disk.Dir, name string) int64 {
	t.Helper()
	entries, err := d.List()
	if err != nil {
		t.Fatal(err)
	}
	for _, entry := range entries {
		if entry.Name == name {
			return entry.Bytes
		}
	}
	t.Fatalf("no file %s in %v", name, entries)
	return 0
}

// edited is a copy of a disk, with one file changed.
func edited(t *testing.T, d *simdisk.Disk, name string, edit func(disk.File) error) *simdisk.Disk {
	t.Helper()
	d = d.Fork()
	f, err := d.Open(name)
	if err = errors.Join(err, edit(f), f.Sync(), f.Close()); err != nil {
		t.Fatal(err)
	}
	return d
}

func TestLogCutAtEveryByte(t *testing.T) {
	r := newRig(t, smallStore())
	names := []string{"a", "b", "c"}
	var ends []int64
	for round := range 4 {
		r.must(r.do(Grows|AllKeys, func(tx *Tx) (err error) {
			for _, name := range names {
				_, err = tx.Set(r.key(name), fmt.Append(nil, "round ", round), SetOptions{})
			}
			return err
		}))
		ends = append(ends, fileBytes(t, r.disk, firstSegment))
	}
	r.must(r.log.Sync())
	whole := r.kill()

	fillers := map[string]string{"nothing": "", "zeros": strings.Repeat("\x00", 99), "garbage": strings.Repeat("\x06\xa7\x01", 33)}
	for cut := range ends[3] + 1 {
		for kind, filler := range fillers {
			d := edited(t, whole, firstSegment, func(f disk.File) error {
				return errors.Join(f.Truncate(cut), f.WriteAt([]byte(filler), cut))
			})
			want := ""
			for round, end := range ends {
				// A mark ends in zeros here, so zeros can complete it.
				if end <= cut || kind == "zeros" && end-4 <= cut {
					want = fmt.Sprint("round ", round)
				}
			}
			before := d.Counters().Mutations
			r.mustOpen(d)
			for _, name := range names {
				r.expect(name, want)
			}
			if d.Counters().Mutations != before {
				t.Fatalf("opening a log cut at %d changed it", cut)
			}
			r.set("later", "write", SetOptions{})
			r.mustOpen(r.kill())
			r.expect("later", "write")
			r.expect("a", want)
			r.must(r.Close())
		}
	}
}

func TestAFlippedBitInSyncedDataIsNotTheEndOfTheLog(t *testing.T) {
	r := newRig(t, smallStore())
	for i := range 5 {
		r.set(numbered(i), "value", SetOptions{})
	}
	end := fileBytes(t, r.disk, firstSegment)
	r.must(r.Close())
	whole := r.disk.Restart()
	for offset := range end {
		d := whole.Fork()
		r.must(d.FlipBit(firstSegment, offset))
		err := r.open(d)
		if !errors.Is(err, ErrDamaged) || !strings.Contains(err.Error(), firstSegment+" at offset") || d.Counters().Mutations != 0 {
			t.Fatalf("a flip at %d gives %v after %d changes", offset, err, d.Counters().Mutations)
		}
	}
}

// filled is a store with several sealed segments.
func filled(t *testing.T, opts Options) *rig {
	r := newRig(t, opts)
	for i := range 300 {
		r.set(numbered(i), filledValue(i), SetOptions{})
	}
	r.restart()
	return r
}

func filledValue(i int) string { return strings.Repeat(fmt.Sprintf("%04d", i), 125) }

func TestAFailedReadStopsRecovery(t *testing.T) {
	r := filled(t, smallStore())
	calls := r.disk.Counters().Calls
	whole := r.kill()
	for n := range calls {
		d := whole.Fork()
		d.FailAt(n+1, syscall.EIO)
		if err := r.open(d); err == nil {
			r.expect(numbered(299), filledValue(299))
			r.must(r.Close())
		} else if !errors.Is(err, syscall.EIO) {
			t.Fatalf("call %d: %v", n, err)
		}
		if d.Counters().Mutations != 0 {
			t.Fatalf("call %d: the directory changed", n)
		}
	}
}

func TestStartReadsNoSealedValuesAndWritesNothing(t *testing.T) {
	r := filled(t, smallStore())
	c, survey := r.disk.Counters(), r.Survey()
	if sealed := c.ReadBytes - survey.TailBytes; len(survey.Segments) < 4 || sealed > 300*25 || c.ReadRounds > 5 {
		t.Errorf("the start read %d bytes of %d sealed segments, in %d rounds", sealed, len(survey.Segments), c.ReadRounds)
	}
	for range 20 {
		r.expect(numbered(7), filledValue(7))
		r.Tick()
		r.must(r.Close())
		if n := r.disk.Counters().Mutations; n != 0 {
			t.Fatalf("a run without writes made %d changes", n)
		}
		r.mustOpen(r.disk.Restart())
	}
}

func TestABadFooterIsScannedForAndWrittenAgain(t *testing.T) {
	r := filled(t, smallStore())
	size := fileBytes(t, r.disk, firstSegment)
	whole := r.kill()
	for name, edit := range map[string]func(disk.File) error{
		"cut":     func(f disk.File) error { return f.Truncate(size - 30) },
		"footer":  func(f disk.File) error { return f.WriteAt([]byte("junk"), size-60) },
		"trailer": func(f disk.File) error { return f.WriteAt([]byte("junk"), size-4) },
	} {
		r.mustOpen(edited(t, whole, firstSegment, edit))
		r.expect(numbered(1), filledValue(1))
		scanned := r.disk.Counters().ReadBytes
		r.set("any", "write", SetOptions{})
		r.restart()
		if read := r.disk.Counters().ReadBytes; read > scanned-size/2 {
			t.Errorf("%s: the next start read %d bytes, the one that scanned %d", name, read, scanned)
		}
		r.expect(numbered(1), filledValue(1))
		r.audit()
		r.must(r.Close())
	}
}

func TestADamagedValueIsAnErrorForThatKeyAlone(t *testing.T) {
	r := filled(t, smallStore())
	r.must(r.disk.FlipBit(firstSegment, 200))
	for _, stage := range []func(){r.restart, r.reclaimAll, r.restart} {
		stage()
		if _, _, err := r.get(numbered(0)); !errors.Is(err, ErrDamaged) || !strings.Contains(err.Error(), ".seg at offset") {
			t.Fatalf("the damaged key gives %v", err)
		}
		for i := 1; i < 300; i++ {
			r.expect(numbered(i), filledValue(i))
		}
	}
	if n := r.Stats().DamagedReads; n != 1 {
		t.Errorf("%d damaged reads are counted, want 1", n)
	}
	r.set(numbered(0), "healed", SetOptions{})
	r.restart()
	r.expect(numbered(0), "healed")
}

func TestAMissingSegmentIsRefused(t *testing.T) {
	for _, reclaimed := range []bool{false, true} {
		r := filled(t, smallStore())
		name := segment.ID(2).FileName()
		if reclaimed {
			r.reclaimAll()
			name = segment.FirstSurvivors.FileName()
		}
		d := r.kill()
		r.must(d.Remove(name))
		if err := r.open(d); !errors.Is(err, ErrDamaged) || !strings.Contains(err.Error(), name) {
			t.Errorf("without %s: %v", name, err)
		}
	}
}

func TestDeadlinesAreJudgedAfterReplay(t *testing.T) {
	r := newRig(t, smallStore())
	soon := r.nowMs.Load() + 500
	r.set("hidden", "old", SetOptions{})
	r.set("kept", "10", SetOptions{DeadlineMs: soon})
	r.must(r.Seal())
	r.set("hidden", "new", SetOptions{DeadlineMs: soon})
	r.must(r.do(Grows, func(tx *Tx) error {
		_, err := tx.IncrBy(r.key("kept"), 1)
		tx.Persist(r.key("kept"))
		return err
	}, r.key("kept")))
	r.nowMs.Add(1000)
	for _, stage := range []func(){r.restart, r.reclaimAll, r.restart} {
		stage()
		if keys := r.Stats().Keys; keys != 1 {
			t.Fatalf("%d keys, want 1", keys)
		}
		r.expect("hidden", "")
		r.expect("kept", "11")
	}
}

func TestRecordsCostLittleBesideTheirKeys(t *testing.T) {
	r := newRig(t, Options{Manual: true, SegmentBytes: 1 << 20})
	const keys, batch = 20_000, 10
	for i := 0; i < keys; i += batch {
		r.must(r.do(Grows|AllKeys, func(tx *Tx) (err error) {
			for n := range batch {
				// Keys that share no prefix, and deadlines, are the worst case.
				name := fmt.Sprintf("%016x", fixedHash([]byte(numbered(i+n))))
				_, err = tx.Set(r.key(name), make([]byte, 256), SetOptions{DeadlineMs: tx.NowMs() + 60_000})
			}
			return err
		}))
		r.nowMs.Add(1)
	}
	r.must(r.Seal())
	s := r.Stats()
	if overhead := float64(s.LogBytes+s.FooterBytes-s.ClientBytes)/keys - 16; overhead > 20 {
		t.Errorf("header and footer entry take %.1f bytes beside the key, want at most 20", overhead)
	}
}

func TestACommandThatMayWriteButDoesNotChangesNothing(t *testing.T) {
	for _, manual := range []bool{true, false} {
		opts := smallStore()
		opts.Manual = manual
		for _, r := range []*rig{newRig(t, opts), filled(t, opts)} {
			r.must(r.do(Grows|AllKeys, func(tx *Tx) error {
				tx.Delete(r.key("missing"))
				tx.Flush("unused")
				_, err := tx.Set(r.key("missing"), nil, SetOptions{If: IfPresent})
				if !errors.Is(err, ErrNotFound) {
					return fmt.Errorf("the condition gives %w", err)
				}
				return tx.Admit(Grows)
			}))
			r.Tick()
			r.must(r.Close())
			if n := r.disk.Counters().Mutations; n != 0 {
				t.Errorf("manual=%v: %d changes", manual, n)
			}
		}
	}
}

// Otherwise a store that runs within its memory limit might not start within it.
func TestAStartTakesLittleMoreMemoryThanTheIndexOfCopiedChanges(t *testing.T) {
	const keys, rounds = 2000, 100
	r := newRig(t, Options{Manual: true, SegmentBytes: 64 << 10})
	for round := range rounds {
		for i := range keys {
			k := r.key(numbered(i))
			r.must(r.do(Grows, func(tx *Tx) error {
				_, err := tx.Patch(k, 200+round*20, []byte(numbered(round)), EventSet)
				return err
			}, k))
		}
		r.must(r.Seal())
	}
	r.reclaimAll()
	r.must(r.Close())

	liveBytes := func() int64 {
		var stats runtime.MemStats
		runtime.GC()
		runtime.ReadMemStats(&stats)
		return int64(stats.HeapAlloc)
	}
	var peak int64
	r.opts.Progress = func(_, _ int64) { peak = max(peak, liveBytes()) }
	r.mustOpen(r.disk.Restart())
	// The footers that are read ahead are part of it; they stop at two waves.
	if extra := (peak - liveBytes()) / (keys * rounds); extra > 24 {
		t.Errorf("the start took %d bytes more for each change than the running store", extra)
	}
	if value, _, err := r.get(numbered(7)); err != nil || !strings.HasSuffix(value, numbered(rounds-1)) {
		t.Errorf("the value ends in %q: %v", value[max(len(value)-20, 0):], err)
	}
	r.audit()
}
