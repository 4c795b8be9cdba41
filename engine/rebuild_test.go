package engine

import (
	"errors"
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"kvsidecar/engine/disk"
	"kvsidecar/engine/disk/simdisk"
	"kvsidecar/engine/internal/manifest"
	"kvsidecar/engine/internal/segment"
	"kvsidecar/engine/list"
)

func without(t *testing.T, d *simdisk.Disk, name string) *simdisk.Disk {
	d = d.Fork()
	if err := errors.Join(d.Remove(name), d.Sync()); err != nil {
		t.Fatal(err)
	}
	return d
}

// contents describes each key of the first two databases.
func (r *rig) contents() map[string]string {
	all := map[string]string{}
	r.must(r.do(AllKeys, func(tx *Tx) error {
		for _, ns := range []Namespace{DB(0), DB(1)} {
			for n := range livedKeys {
				k := tx.Key(ns, []byte(numbered(n)))
				info := tx.Info(k)
				var value string
				switch info.Type {
				case TypeNone:
					continue
				case TypeString:
					item, err := tx.Get(k)
					r.must(err)
					value = string(item.Value)
				default:
					l, err := tx.List(k)
					r.must(err)
					value = fmt.Sprint(slices.Collect(l.Range(0, l.Len(), list.Head)))
				}
				all[fmt.Sprint(ns, "/", n)] = fmt.Sprint(info, value)
			}
		}
		return nil
	}))
	return all
}

const livedKeys = 24

// live gives a store a random past, with every way in which a record can hide another.
func (r *rig) live(random *rand.Rand) {
	pushed := &Operation{ClassList, "rpush"}
	for step := range 120 {
		k := r.Key(DB(random.IntN(4)/3), []byte(numbered(random.IntN(livedKeys))), true)
		r.must(r.do(Grows|AllKeys, func(tx *Tx) (err error) {
			switch roll := random.IntN(100); {
			case roll < 50:
				_, err = tx.Set(k, fmt.Append(nil, step), SetOptions{})
			case roll < 70:
				tx.Delete(k)
			case roll < 73:
				tx.SetDeadline(k, tx.NowMs()*2+int64(step))
			case roll < 98:
				l := new(list.List)
				if tx.Info(k).Type == TypeList {
					l, err = tx.List(k)
				}
				l.Push(tx.Journal(), list.Tail, fmt.Append(nil, step))
				tx.Save(k, l, pushed)
			case roll < 99:
				tx.Flush(k.NS)
			default:
				tx.Swap(DB(0), DB(1))
			}
			return err
		}))
		if random.IntN(12) == 0 {
			r.must(r.Seal())
		}
		if random.IntN(25) == 0 {
			job := Job{Evict: random.IntN(4) == 0}
			for _, sealed := range r.Survey().Segments {
				if random.IntN(3) == 0 {
					job.Segments = append(job.Segments, sealed.ID)
				}
			}
			_, err := r.Reclaim(r.t.Context(), job)
			r.must(err)
		}
	}
}

func TestRepairOfAnyLostFileKeepsOnlyWhatIsCurrent(t *testing.T) {
	had, kept, unasked := 0, 0, 0
	for seed := range uint64(6) {
		r := newRig(t, smallStore())
		r.live(rand.New(rand.NewPCG(seed, 0)))
		want := r.contents()
		r.must(r.Close())
		whole := r.disk.Restart()
		files, err := whole.List()
		r.must(err)
		files = slices.DeleteFunc(files, func(file disk.Entry) bool { return file.Bytes == 0 })
		const onlyAMark = 21
		var tail string
		for _, file := range files {
			if id, isSegment := segment.ParseFileName(file.Name); isSegment && !id.Survivors() && file.Bytes > onlyAMark {
				tail = file.Name
			}
		}
		for _, file := range files {
			for how, d := range map[string]*simdisk.Disk{
				"removed": without(t, whole, file.Name),
				"halved":  edited(t, whole, file.Name, func(f disk.File) error { return f.Truncate(file.Bytes / 2) }),
				"holed":   edited(t, whole, file.Name, func(f disk.File) error { return f.WriteAt(make([]byte, file.Bytes/2), file.Bytes/4) }),
			} {
				// A tail that ends early is what a power cut leaves.
				if file.Name == tail && how == "halved" {
					continue
				}
				check(t, d, CheckOptions{})
				before := d.Counters().Mutations
				if _, err := Check(t.Context(), d, CheckOptions{Repair: true}); err == nil {
					unasked++
				} else if !errors.Is(err, ErrUncertain) || d.Counters().Mutations != before {
					t.Fatalf("seed %d, %s %s: %v after %d changes", seed, file.Name, how, err, d.Counters().Mutations-before)
				}
				check(t, d, CheckOptions{Repair: true, Doubtful: DropDoubtful})
				if after := check(t, d, CheckOptions{}); !after.Sound() {
					t.Fatalf("seed %d, %s %s: the repair leaves %+v", seed, file.Name, how, after)
				}
				r.mustOpen(d)
				got := r.contents()
				for key, value := range got {
					if value != want[key] {
						t.Fatalf("seed %d, %s %s: %s is %q, and was %q", seed, file.Name, how, key, value, want[key])
					}
				}
				had, kept = had+len(want), kept+len(got)
				r.must(r.Close())
			}
		}
	}
	if t.Logf("%d of %d keys kept; %d repairs needed no choice", kept, had, unasked); kept < had/2 || unasked == 0 {
		t.Error("the repairs give up too much")
	}
}

// reclaimed is a stopped store in which only the manifest says that "gone" is.
func reclaimed(t *testing.T) (*rig, *simdisk.Disk) {
	r := newRig(t, smallStore())
	r.set("gone", "deleted since", SetOptions{})
	r.set("old", "as it was", SetOptions{})
	r.must(r.Seal())
	r.must(r.do(Writes, func(tx *Tx) error { tx.Delete(r.key("gone")); return nil }, r.key("gone")))
	r.must(r.Seal())
	_, err := r.Reclaim(t.Context(), Job{Segments: []SegmentID{2}})
	r.must(errors.Join(err, r.Close()))
	return r, r.disk.Restart()
}

func TestRepairMendsAnyFlippedBitOfTheManifest(t *testing.T) {
	r, whole := reclaimed(t)
	for offset := range fileBytes(t, whole, manifest.FileName) {
		d := whole.Fork()
		r.must(d.FlipBit(manifest.FileName, offset))
		if report := check(t, d, CheckOptions{Repair: true}); report.Sound() || report.Keys != 1 {
			t.Fatalf("a flip at %d gives %+v", offset, report)
		}
		r.mustOpen(d)
		r.expect("gone", "")
		r.expect("old", "as it was")
		r.must(r.Close())
	}
}

func TestWithoutTheManifestTheOperatorChooses(t *testing.T) {
	r, whole := reclaimed(t)
	whole = without(t, whole, manifest.FileName)
	if err := r.open(whole.Fork()); !errors.Is(err, ErrDamaged) {
		t.Fatalf("the store opens with %v", err)
	}
	for choice, want := range map[Doubtful]string{DropDoubtful: "", KeepDoubtful: "as it was"} {
		d := whole.Fork()
		if report := check(t, d, CheckOptions{Repair: true, Doubtful: choice}); len(report.DoubtfulKeys) != 2 || report.Keys != 0 {
			t.Errorf("%s: %+v", choice, report)
		}
		r.mustOpen(d)
		r.expect("old", want)
		r.must(r.Close())
	}
}

func TestALostSegmentOfPlainWritesCostsOnlyItsOwnKeys(t *testing.T) {
	r := newRig(t, smallStore())
	for _, keys := range []string{"a b c", "b d", "e"} {
		for key := range strings.FieldsSeq(keys) {
			r.set(key, keys, SetOptions{})
		}
		r.must(r.Seal())
	}
	_, err := r.Reclaim(t.Context(), Job{})
	r.must(errors.Join(err, r.Close()))
	d := without(t, r.disk.Restart(), segment.ID(2).FileName())
	check(t, d, CheckOptions{Repair: true})
	r.mustOpen(d)
	for key, want := range map[string]string{"a": "a b c", "b": "", "c": "a b c", "d": "", "e": "e"} {
		r.expect(key, want)
	}
}

func TestAnInterruptedRepairHidesNoLoss(t *testing.T) {
	r, whole, name := overwritten(t, false)
	whole = zeroed(t, whole, name, "a")
	images := map[int64]*simdisk.Disk{}
	whole.SetHook(func(call simdisk.Call) error {
		if call.Op != simdisk.OpRead {
			images[call.N] = whole.Fork()
		}
		return nil
	})
	check(t, whole, CheckOptions{Repair: true, Doubtful: DropDoubtful})
	for d := range maps.Values(images) {
		check(t, d, CheckOptions{Repair: true, Doubtful: DropDoubtful})
		r.mustOpen(d)
		r.expect("a", "")
		r.must(r.Close())
	}
}
