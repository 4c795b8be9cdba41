package simulation

import (
	"bytes"
	"errors"
	"fmt"
	"maps"
	"slices"

	"kvsidecar/engine"
)

var eventChange = &engine.Operation{Class: engine.ClassGeneric, Name: "change"}

func (w *world) bytes(length int) []byte {
	b := make([]byte, length)
	for i := range b {
		b[i] = byte(w.random.Uint32())
	}
	return b
}

// value is mostly small, and otherwise a blob that other keys may share.
func (w *world) value() []byte {
	switch w.random.IntN(12) {
	case 0:
		return bytes.Repeat([]byte{byte(w.random.IntN(4))}, blobBytes)
	case 1:
		return w.bytes(blobBytes + w.random.IntN(blobBytes))
	default:
		return w.bytes(w.random.IntN(blobBytes * 3 / 4))
	}
}

// deadline is odd and the clock even, so that the two are never equal.
func (w *world) deadline(nowMs int64) int64 {
	deadlineMs := nowMs + 2*w.random.Int64N(2000) + 1
	w.allDeadlines = append(w.allDeadlines, deadlineMs)
	return deadlineMs
}

// jumpClock moves time on or, now and then, back.
func (w *world) jumpClock() {
	now := w.nowMs.Load()
	to := now + 2*w.random.Int64N(300)
	if w.oneIn(10) {
		to = now + 2*(w.random.Int64N(3_600_000)-2_400_000)
	}
	for _, deadlineMs := range w.allDeadlines {
		if deadlineMs < now {
			to = max(to, deadlineMs+1)
		}
	}
	w.nowMs.Store(to)
	w.store.Tick()
}

// name favours some keys, so that segments hold both hot and cold ones.
func (w *world) name() name {
	n := name{namespaces[0], fmt.Sprint("key", w.random.IntN(1+w.random.IntN(w.keys)))}
	if w.oneIn(4) {
		n.ns = namespaces[w.random.IntN(len(namespaces))]
	}
	return n
}

// operation is one command. It adds its keys to the plan, and returns its body.
type operation func(*engine.Plan) func(*engine.Tx, state)

func (w *world) declare(plan *engine.Plan, load bool) (name, engine.Key) {
	n := w.name()
	k := w.store.Key(n.ns, []byte(n.key), load)
	plan.Keys = append(plan.Keys, k)
	return n, k
}

// write commits one operation, or several as a transaction or a script does.
func (w *world) write(operations ...operation) {
	plan := &engine.Plan{Access: engine.Grows}
	var bodies []func(*engine.Tx, state)
	for _, op := range operations {
		bodies = append(bodies, op(plan))
	}
	if w.oneIn(10) { // As a script that declares nothing.
		plan.Access, plan.Keys, plan.Values = plan.Access|engine.AllKeys, nil, nil
	}
	w.commit(plan, func(tx *engine.Tx, next state) {
		for _, body := range bodies {
			body(tx, next)
		}
	})
}

func (w *world) writeAtRandom() {
	operations := make([]operation, 1)
	if w.oneIn(4) {
		operations = make([]operation, 2+w.random.IntN(5))
	}
	for i := range operations {
		operations[i] = []operation{
			w.set, w.set, w.set, w.set, w.remove, w.retime, w.patch, w.patch, w.copyOrMove, w.collect, w.collect, w.collect, w.collect,
		}[w.random.IntN(13)]
		if w.oneIn(150) {
			operations[i] = w.flushOrSwap
		}
	}
	w.write(operations...)
}

func (w *world) set(plan *engine.Plan) func(*engine.Tx, state) {
	n, k := w.declare(plan, false)
	value := w.value()
	plan.Values, plan.Bytes = append(plan.Values, value), plan.Bytes+len(value)
	return func(tx *engine.Tx, next state) {
		var opts engine.SetOptions
		if w.deadlines && w.oneIn(4) {
			opts.DeadlineMs = w.deadline(tx.NowMs())
		}
		if w.oneIn(5) {
			opts.Meta = fmt.Appendf(nil, `{"n":%d}`, w.random.IntN(100))
		}
		revision, err := tx.Set(k, value, opts)
		if !w.tolerate("set", err) {
			return
		}
		if revision <= next[n].Revision {
			violate("revision %d follows %d", revision, next[n].Revision)
		}
		info := engine.Info{Type: engine.TypeString, Revision: revision, DeadlineMs: opts.DeadlineMs}
		next.put(n, entry{Info: info, meta: string(opts.Meta), elements: []element{{text: string(value)}}})
	}
}

func (w *world) remove(plan *engine.Plan) func(*engine.Tx, state) {
	n, k := w.declare(plan, false)
	return func(tx *engine.Tx, next state) {
		if want := next[n].at(tx.NowMs()).Exists(); tx.Delete(k) != want {
			violate("deleting %v does not report %v", n, want)
		}
		delete(next, n)
	}
}

func (w *world) retime(plan *engine.Plan) func(*engine.Tx, state) {
	n, k := w.declare(plan, false)
	return func(tx *engine.Tx, next state) {
		e := next[n].at(tx.NowMs())
		if e.DeadlineMs = 0; w.deadlines && w.oneIn(2) {
			e.DeadlineMs = w.deadline(tx.NowMs())
		}
		if tx.SetDeadline(k, e.DeadlineMs) != e.Exists() {
			violate("retiming %v does not report %v", n, e.Exists())
		}
		next.put(n, e)
	}
}

// inPlace checks keys against the model, changes them, and has the model take
// the outcome from the store. What commands mean is tested elsewhere; the point
// here is that the outcome lasts.
func (w *world) inPlace(plan *engine.Plan, count int, change func(*engine.Tx, []engine.Key) error) func(*engine.Tx, state) {
	names, keys := make([]name, count), make([]engine.Key, count)
	for i := range count {
		names[i], keys[i] = w.declare(plan, true)
	}
	return func(tx *engine.Tx, next state) {
		for i, n := range names {
			got, err := read(tx, keys[i])
			if !w.tolerate("read", err) {
				return
			}
			if want := next[n].at(tx.NowMs()); !got.equal(want) {
				violate("%v holds %v\n  instead of %v", n, got, want)
			}
		}
		if err := change(tx, keys); !errors.Is(err, engine.ErrWrongType) && !errors.Is(err, engine.ErrNotFound) && !errors.Is(err, engine.ErrExists) {
			w.tolerate("change", err)
		}
		for i, n := range names {
			got, err := read(tx, keys[i])
			if err != nil {
				violate("reading back %v: %w", n, err)
			}
			next.put(n, got)
		}
	}
}

func (w *world) patch(plan *engine.Plan) func(*engine.Tx, state) {
	return w.inPlace(plan, 1, func(tx *engine.Tx, keys []engine.Key) error {
		_, err := tx.Patch(keys[0], w.random.IntN(2*blobBytes), w.bytes(1+w.random.IntN(100)), eventChange)
		return err
	})
}

func (w *world) copyOrMove(plan *engine.Plan) func(*engine.Tx, state) {
	return w.inPlace(plan, 2, func(tx *engine.Tx, keys []engine.Key) error {
		switch {
		case keys[0].NS == keys[1].NS && bytes.Equal(keys[0].Name, keys[1].Name):
			return nil
		case w.oneIn(2):
			return tx.Copy(keys[0], keys[1], true)
		default:
			return tx.Move(keys[0], keys[1], true)
		}
	})
}

func (w *world) collect(plan *engine.Plan) func(*engine.Tx, state) {
	return w.inPlace(plan, 1, func(tx *engine.Tx, keys []engine.Key) error {
		t := tx.Info(keys[0]).Type
		if !slices.Contains(collectionTypes, t) {
			t = collectionTypes[w.random.IntN(len(collectionTypes))]
		}
		v, err := tx.Collection(keys[0], t)
		if v == nil && (err == nil || errors.Is(err, engine.ErrWrongType)) {
			v, err = emptyCollection(t), nil
		}
		if err != nil {
			return err
		}
		for range 1 + w.random.IntN(1+w.random.IntN(100)) {
			w.change(v, tx.Journal(), tx.NowMs())
		}
		tx.Save(keys[0], v, eventChange)
		return nil
	})
}

func (w *world) flushOrSwap(plan *engine.Plan) func(*engine.Tx, state) {
	plan.Access |= engine.AllKeys
	return func(tx *engine.Tx, next state) {
		order := w.random.Perm(len(namespaces))
		a, b := namespaces[order[0]], namespaces[order[1]]
		switch w.random.IntN(3) {
		case 0:
			tx.FlushAll()
			clear(next)
		case 1:
			tx.Flush(a)
			maps.DeleteFunc(next, func(n name, _ entry) bool { return n.ns == a })
		default:
			tx.Swap(a, b)
			before := maps.Clone(next)
			clear(next)
			for n, e := range before {
				if other, swapped := map[engine.Namespace]engine.Namespace{a: b, b: a}[n.ns]; swapped {
					n.ns = other
				}
				next[n] = e
			}
		}
	}
}
