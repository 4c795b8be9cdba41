package fork_test

import (
	"bytes"
	"errors"
	"strings"
	"testing"
	"time"

	"kvsidecar/engine"
	"kvsidecar/engine/disk/simdisk"
	"kvsidecar/fork"
)

// Only the newer of two segments is reclaimed, with the record that hid the
// older one's value.
func TestOldValuesStayHidden(t *testing.T) {
	for name, hide := range map[string]func(*rig){
		"by a delete": func(r *rig) { r.remove(0, 1) },
		"by a flush":  (*rig).flushAll,
		"by an expired value": func(r *rig) {
			r.check(r.trySet(0, []byte("new"), engine.SetOptions{DeadlineMs: r.nowMs.Load() + 100}))
			r.advance(time.Second)
		},
	} {
		t.Run(name, func(t *testing.T) {
			r := newRig(t, fork.Limits{}, engine.Options{Manual: true})
			r.fill(0, 10)
			r.check(r.store.Seal())
			hide(r)
			r.set(10)
			r.check(r.store.Seal())
			if r.on(r.disk.Fork()).get(0) != nil {
				t.Error("a restart brought it back")
			}
			newer := r.store.Survey().Segments[1].ID
			_, err := r.store.Reclaim(t.Context(), engine.Job{Segments: []engine.SegmentID{newer}})
			r.check(err)
			if r = r.crash(); r.get(0) != nil || r.get(10) == nil {
				t.Error("reclaim brought it back, or lost its neighbour")
			}
		})
	}
}

func TestReclaimNeitherSpreadsNorHidesDamage(t *testing.T) {
	r := newRig(t, fork.Limits{}, engine.Options{Manual: true})
	r.fill(0, 100)
	r.remove(50, 100)
	r.check(r.store.Seal())
	neighbour := r.get(1)
	r.check(r.disk.FlipBit(r.store.Survey().Segments[0].ID.FileName(), valueBytes/2))
	r = r.crash()
	r.driver.RequestFullPass()
	r.settle()
	if ledger := r.driver.Ledger(); ledger.ReclaimedFiles != 1 {
		t.Errorf("the segment was not reclaimed:\n%s", ledger)
	}
	r = r.crash()
	k := r.key(0, true)
	err := r.do(&engine.Plan{Keys: []engine.Key{k}}, func(tx *engine.Tx) error {
		_, err := tx.Get(k)
		return err
	})
	if !errors.Is(err, engine.ErrDamaged) || !bytes.Equal(r.get(1), neighbour) {
		t.Errorf("the damaged key gives %v", err)
	}
	if r.set(0); r.crash().get(0) == nil {
		t.Error("overwriting did not heal it")
	}
}

// Each client finds the evicted keys missing, and so logs nothing of its own.
func TestAKillTakesBackNoEviction(t *testing.T) {
	for name, client := range map[string]func(*rig){
		"GET":      func(r *rig) { r.get(0) },
		"GETDEL":   func(r *rig) { r.get(0); r.remove(0, 1) },
		"FLUSHALL": (*rig).flushAll,
	} {
		t.Run(name, func(t *testing.T) {
			r := newRig(t, fork.Limits{}, engine.Options{Manual: true})
			r.fill(0, 10)
			r.check(r.store.Seal())
			var left *simdisk.Disk
			r.disk.SetHook(func(call simdisk.Call) error {
				if call.Op == simdisk.OpWrite && call.Name == "manifest" {
					client(r)
					left = r.disk.Restart()
				}
				return nil
			})
			result, err := r.store.Reclaim(t.Context(), engine.Job{Segments: []engine.SegmentID{r.store.Survey().Segments[0].ID}, Evict: true})
			if err == nil || result.EvictedKeys != 10 {
				t.Fatalf("%+v, %v", result, err)
			}
			r = r.on(left)
			r.set(1)
			for range 2 {
				if keys := r.store.Stats().Keys; keys != 1 || r.get(1) == nil {
					t.Fatalf("%d keys are there instead of the one that was written again", keys)
				}
				_, err = r.store.Reclaim(t.Context(), engine.Job{})
				r.check(err)
				r = r.crash()
			}
		})
	}
}

func TestWritesGoOnAfterATornGroupOrphansAWholeBlob(t *testing.T) {
	r := newRig(t, fork.Limits{}, engine.Options{Manual: true})
	values := [][]byte{r.value(blobBytes), r.value(blobBytes)}
	var blobs []string
	r.disk.SetHook(func(call simdisk.Call) error {
		if call.Op == simdisk.OpCreate && strings.HasSuffix(call.Name, ".blob") {
			blobs = append(blobs, call.Name)
		}
		return nil
	})
	keys := []engine.Key{r.key(0, false), r.key(1, false)}
	r.check(r.do(&engine.Plan{Keys: keys, Access: engine.Grows, Values: values, Bytes: 2 * blobBytes}, func(tx *engine.Tx) error {
		_, first := tx.Set(keys[0], values[0], engine.SetOptions{})
		_, second := tx.Set(keys[1], values[1], engine.SetOptions{})
		return errors.Join(first, second)
	}))
	left := r.disk.Restart()
	r.check(left.Remove(blobs[1]))
	r = r.on(left)
	if r.set(2); r.crash().get(0) != nil {
		t.Error("half of the group is there")
	}
}
