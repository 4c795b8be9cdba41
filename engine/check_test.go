package engine

import (
	"errors"
	"fmt"
	"strings"
	"testing"

	"kvsidecar/engine/disk"
	"kvsidecar/engine/disk/simdisk"
	"kvsidecar/engine/internal/log"
	"kvsidecar/engine/internal/segment"
)

func check(t *testing.T, d *simdisk.Disk, opts CheckOptions) Report {
	t.Helper()
	before := d.Counters().Mutations
	report, err := Check(t.Context(), d, opts)
	if err != nil || !opts.Repair && d.Counters().Mutations != before {
		t.Fatalf("Check(%+v) gives %v after %d changes", opts, err, d.Counters().Mutations-before)
	}
	return report
}

func damagedNames(report Report) string {
	var names []string
	for _, k := range report.DamagedKeys {
		names = append(names, string(k.Name))
	}
	return strings.Join(names, " ")
}

// overwritten is a stopped store in which each of three keys has an older value
// in the first segment, and its newest in the second.
func overwritten(t *testing.T, sealed bool) (r *rig, d *simdisk.Disk, name string) {
	r = newRig(t, smallStore())
	for _, value := range []string{"old", "new value"} {
		r.must(r.Seal())
		for _, key := range []string{"a", "b", "c"} {
			r.set(key, value, SetOptions{})
		}
	}
	if sealed {
		r.must(r.Seal())
	}
	r.must(r.Close())
	return r, r.disk.Restart(), segment.ID(2).FileName()
}

// zeroed is a copy of a disk without the head of a key's first record in a file.
func zeroed(t *testing.T, d *simdisk.Disk, name, key string) *simdisk.Disk {
	data, err := log.ReadFile(d, name, fileBytes(t, d, name))
	id, _ := segment.ParseFileName(name)
	scanned, scanErr := segment.Scan(data, id)
	var offset int64
	if err := errors.Join(err, scanErr, scanned.Builder.Footer().Walk(func(r *segment.Record, place segment.Place) bool {
		offset = int64(place.Offset)
		return string(r.Key) != key
	})); err != nil {
		t.Fatal(err)
	}
	return edited(t, d, name, func(f disk.File) error { return f.WriteAt(make([]byte, 12), offset) })
}

func TestRepairOfAnyFlippedBitKeepsTheRestAndRevivesNothing(t *testing.T) {
	for _, sealed := range []bool{false, true} {
		r, whole, name := overwritten(t, sealed)
		if report := check(t, whole, CheckOptions{}); !report.Sound() || report.Keys != 3 {
			t.Fatalf("a sound store gives %+v", report)
		}
		lost := 0
		for offset := range fileBytes(t, whole, name) {
			d := whole.Fork()
			r.must(d.FlipBit(name, offset))
			found, repaired := check(t, d, CheckOptions{}), check(t, d, CheckOptions{Repair: true})
			if damagedNames(found) != damagedNames(repaired) || len(repaired.DamagedKeys) > 1 || repaired.RolledBack {
				t.Fatalf("a flip at %d is found as %+v and repaired as %+v", offset, found, repaired)
			}
			if after := check(t, d, CheckOptions{}); !after.Sound() {
				t.Fatalf("a flip at %d leaves %+v", offset, after)
			}
			r.mustOpen(d)
			for _, key := range []string{"a", "b", "c"} {
				if key == damagedNames(repaired) {
					r.expect(key, "")
					lost++
				} else {
					r.expect(key, "new value")
				}
			}
			r.must(r.Close())
		}
		if lost < 3*len("new value") {
			t.Errorf("sealed=%v: only %d flips cost a key, though each in a value must", sealed, lost)
		}
	}
}

func TestRepairRollsBackOnlyWhenTold(t *testing.T) {
	r, whole, name := overwritten(t, false)
	d := zeroed(t, whole, name, "b")
	before := d.Counters().Mutations
	if _, err := Check(t.Context(), d, CheckOptions{Repair: true}); !errors.Is(err, ErrUncertain) || d.Counters().Mutations != before {
		t.Fatalf("a repair gives %v after %d changes", err, d.Counters().Mutations-before)
	}
	if report := check(t, d, CheckOptions{Repair: true, RollBack: true}); !report.RolledBack {
		t.Errorf("the roll-back is not reported: %+v", report)
	}
	r.mustOpen(d)
	r.expect("a", "new value")
	r.expect("b", "old")
	r.expect("c", "old")
}

func TestCheckNamesTheKeysOfADamagedBlob(t *testing.T) {
	opts := smallStore()
	opts.BlobBytes = 4096
	r := newRig(t, opts)
	for i, value := range []string{"x", "x", "y"} {
		r.set(fmt.Sprint(i), strings.Repeat(value, 4096), SetOptions{})
		if i == 1 {
			entries, _ := r.disk.List()
			for _, entry := range entries {
				if strings.HasSuffix(entry.Name, ".blob") {
					r.must(r.disk.FlipBit(entry.Name, 500))
				}
			}
		}
	}
	r.must(r.Close())
	d := r.disk.Restart()
	if report := check(t, d, CheckOptions{Repair: true}); damagedNames(report) != "0 1" || report.Keys != 1 {
		t.Errorf("%+v", report)
	}
	r.mustOpen(d)
	if blobs := r.Survey().BlobBytes; blobs != 4096 {
		t.Errorf("%d bytes of blobs are left", blobs)
	}
}
