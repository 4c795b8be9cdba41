package engine

import (
	"errors"
	"fmt"
	"strings"
	"sync"
	"testing"
	"time"

	"kvsidecar/engine/bell"
	"kvsidecar/engine/hash"
)

// parked is a session that is driven as an event loop would drive it.
type parked struct {
	*Session
	woken chan struct{}
}

func (r *rig) park() parked {
	woken := bell.New()
	return parked{r.NewSession(woken.Ring), woken}
}

func (p parked) await(t *testing.T, plan *Plan) *Tx {
	t.Helper()
	for {
		tx, err := p.Begin(plan)
		if err == nil {
			return tx
		} else if !errors.Is(err, ErrWait) {
			t.Fatal(err)
		}
		select {
		case <-p.woken:
		case <-time.After(time.Minute):
			t.Fatal("the session was never woken")
		}
	}
}

func (r *rig) numberedKeys(from, to int) (keys []Key) {
	for i := from; i < to; i++ {
		keys = append(keys, r.key(numbered(i)))
	}
	return keys
}

func TestColdKeysTakeOneRoundOfReadsAndHoldUpNobody(t *testing.T) {
	opts := smallStore()
	opts.Limits.CacheBytes = 8 << 10 // Far less than the keys that are read together.
	r := filled(t, opts)
	r.set("hot", "value", SetOptions{})
	r.disk.SetReadDelay(200 * time.Millisecond)
	before := r.disk.Counters().ReadRounds

	p, plan := r.park(), &Plan{Keys: r.numberedKeys(0, 100)}
	if _, err := p.Begin(plan); !errors.Is(err, ErrWait) {
		t.Fatalf("Begin on cold keys gives %v", err)
	}
	ahead := r.numberedKeys(100, 200)
	p.Preload(ahead)
	tx, err := r.park().Begin(&Plan{Keys: []Key{r.key("hot")}})
	if err != nil {
		t.Fatalf("a cached read had to wait: %v", err)
	}
	tx.End()

	tx = p.await(t, plan)
	for i, k := range plan.Keys {
		if item, err := tx.Get(k); err != nil || string(item.Value) != filledValue(i) {
			t.Fatalf("%s is %.20q, %v", k.Name, item.Value, err)
		}
	}
	tx.End()
	for _, k := range ahead {
		p.await(t, &Plan{Keys: []Key{k}}).End()
	}
	if rounds := r.disk.Counters().ReadRounds - before; rounds != 2 {
		t.Errorf("%d rounds of reads, want one for the command and one for the pipeline behind it", rounds)
	}
}

func TestAValueThatChangesWhileItIsReadIsNotUsed(t *testing.T) {
	r := filled(t, smallStore())
	r.disk.SetReadDelay(20 * time.Millisecond)
	p, plan := r.park(), &Plan{Keys: r.numberedKeys(0, 2)}
	if _, err := p.Begin(plan); !errors.Is(err, ErrWait) {
		t.Fatalf("Begin on cold keys gives %v", err)
	}
	r.set(numbered(0), "newer", SetOptions{})
	r.reclaimAll()
	tx := p.await(t, plan)
	defer tx.End()
	for i, want := range []string{"newer", filledValue(1)} {
		if item, err := tx.Get(plan.Keys[i]); err != nil || string(item.Value) != want {
			t.Errorf("key %d is %.20q, %v", i, item.Value, err)
		}
	}
}

func TestRepliesWaitForWhatTheySaw(t *testing.T) {
	r := newRig(t, smallStore())
	r.set("old", "value", SetOptions{})
	r.set("doomed", "value", SetOptions{})
	seenBy := func(name string) Seq {
		p := r.park()
		tx := p.await(t, &Plan{Keys: []Key{r.key(name)}})
		tx.Info(r.key(name))
		tx.End()
		return p.Seen()
	}
	gated := func(name string) bool {
		released, _ := r.Released()
		return seenBy(name) > released
	}

	tx := r.park().await(t, &Plan{Access: Grows | AllKeys})
	_, err := tx.Set(r.key("new"), []byte("value"), SetOptions{})
	tx.End()
	if r.must(err); !gated("new") || gated("old") {
		t.Error("a reader must wait for an unwritten value, and only for that one")
	}
	tx = r.park().await(t, &Plan{Access: Writes | AllKeys})
	tx.Delete(r.key("doomed"))
	if tx.End(); !gated("doomed") {
		t.Error("a reader must wait for an unwritten delete")
	}
	if r.Flush(); gated("new") || gated("doomed") {
		t.Error("a flush must release them")
	}
}

func TestAnOverrunSendsWaitersAway(t *testing.T) {
	r := newRig(t, Options{Shards: 4})
	script := r.park().await(t, &Plan{Access: Grows | AllKeys})
	_, err := script.Set(r.key("k"), []byte("v"), SetOptions{})
	r.must(err)
	waiter := make(chan error)
	go func() {
		_, _, err := r.get("k")
		waiter <- err
	}()
	script.Overrun()
	if err := <-waiter; !errors.Is(err, ErrBusy) {
		t.Errorf("a waiter gets %v", err)
	}
	r.Stats()
	r.Flush()
	script.End()
	r.expect("k", "v")
}

func TestTransfersStayBalancedBesideReclaim(t *testing.T) {
	r := newRig(t, Options{Shards: 8, SegmentBytes: 16 << 10, Limits: Limits{CacheBytes: 1}})
	accounts := r.numberedKeys(0, 16)
	var workers sync.WaitGroup
	for w := range 4 {
		workers.Go(func() {
			for i := range 1500 {
				from, to := accounts[(i+w)%16], accounts[(i*7+w*3)%16]
				if err := r.do(Grows, func(tx *Tx) error {
					_, err1 := tx.IncrBy(from, -int64(i))
					_, err2 := tx.IncrBy(to, int64(i))
					return errors.Join(err1, err2)
				}, from, to); err != nil {
					t.Error(err)
					return
				}
			}
		})
	}
	balanced := func() {
		r.must(r.do(Grows, func(tx *Tx) error {
			var total int64
			for _, k := range accounts {
				n, err := tx.IncrBy(k, 0)
				if total += n; err != nil {
					return err
				}
			}
			if total != 0 {
				return fmt.Errorf("the accounts add up to %d", total)
			}
			return nil
		}, accounts...))
	}
	for range 20 {
		balanced()
		r.reclaimAll()
	}
	workers.Wait()
	r.restart()
	balanced()
}

func (r *rig) setField(name, field, value string) {
	r.t.Helper()
	k := r.key(name)
	r.must(r.do(Grows, func(tx *Tx) error {
		h, err := tx.Hash(k)
		if h == nil {
			h = new(hash.Hash)
		}
		h.Set(tx.Journal(), []byte(field), []byte(value))
		tx.Save(k, h, EventSet)
		return err
	}, k))
}

func (r *rig) links(k Key) (links int) {
	r.must(r.do(0, func(tx *Tx) error {
		at := tx.find(&k)
		links = len(at.recipe().places)
		return nil
	}, k))
	return links
}

func TestLongChainsAreShortened(t *testing.T) {
	const fields = 2000
	for name, c := range map[string]struct {
		rounds, valueBytes, gapBytes int
	}{
		"folded when heavy":        {rounds: 4, valueBytes: 600},
		"coalesced when scattered": {rounds: 1, valueBytes: 100, gapBytes: 5000},
	} {
		t.Run(name, func(t *testing.T) {
			r := newRig(t, Options{Manual: true, SegmentBytes: 1 << 20})
			value := func(round, i int) string { return strings.Repeat(fmt.Sprint(round), c.valueBytes) + fmt.Sprint(i) }
			for round := range c.rounds {
				for i := range fields {
					r.setField("h", numbered(i), value(round, i))
					r.set("other", strings.Repeat("x", c.gapBytes), SetOptions{})
				}
			}
			if r.Survey().FoldBytes == 0 || r.links(r.key("h")) < fields/2 {
				t.Fatalf("no fold waits for a chain of %d", r.links(r.key("h")))
			}
			_, err := r.Reclaim(t.Context(), Job{Fold: true})
			if r.must(err); r.links(r.key("h")) > 2 || r.Survey().FoldBytes != 0 {
				t.Errorf("%d links are left", r.links(r.key("h")))
			}
			r.setField("h", "last", "change")
			r.audit()
			r.mustOpen(r.kill())
			r.audit()
			r.must(r.do(0, func(tx *Tx) error {
				h, err := tx.Hash(r.key("h"))
				for i := 0; i < fields && err == nil; i++ {
					if got, _ := h.Get([]byte(numbered(i))); string(got) != value(c.rounds-1, i) || h.Len() != fields+1 {
						err = fmt.Errorf("field %d of %d is %.20q", i, h.Len(), got)
					}
				}
				return err
			}, r.key("h")))
		})
	}
}

func TestCachedGetAndSetAllocateNothing(t *testing.T) {
	r := newRig(t, Options{Manual: true})
	r.set("k", "value", SetOptions{})
	p, plan, value := r.park(), &Plan{Keys: []Key{r.key("k")}, Access: Grows}, []byte("other")
	if allocs := testing.AllocsPerRun(1000, func() {
		tx, _ := p.Begin(plan)
		_, _ = tx.Get(plan.Keys[0])
		_, _ = tx.Set(plan.Keys[0], value, SetOptions{})
		tx.End()
	}); allocs != 0 {
		t.Errorf("%v allocations", allocs)
	}
}
