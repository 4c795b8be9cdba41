package engine

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"maps"
	"math"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"kvsidecar/engine/hash"
)

// modelValue is a string, or a hash if it has fields.
type modelValue struct {
	text, meta string
	fields     map[string]string
	deadlineMs int64
	revision   Seq
}

type modelKey struct {
	ns   Namespace
	name string
}

// modelRun applies one random history to a store and to a map.
type modelRun struct {
	*rig
	random *rand.Rand
	model  map[modelKey]modelValue
}

var modelNamespaces = []Namespace{"", "db1", "\xff named"}

func TestStoreMatchesAMap(t *testing.T) {
	for seed := range uint64(8) {
		t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) {
			t.Parallel()
			m := &modelRun{random: rand.New(rand.NewPCG(seed, 0)), model: map[modelKey]modelValue{}}
			m.rig = newRig(t, Options{
				Manual: seed%3 != 0, Shards: 1 << (seed % 7), SegmentBytes: 64 << 10, BlobBytes: 40 << 10,
				Limits: Limits{CacheBytes: []int64{1, 32 << 10, 1 << 20}[seed%4%3], Fsync: FsyncMode(seed % 2)},
			})
			for range 2000 {
				m.step()
			}
			m.compareAll()
			m.must(m.do(Writes|AllKeys, func(tx *Tx) error { tx.FlushAll(); return nil }))
			m.Tick()
			m.reclaimAll()
			if s := m.Survey(); len(s.Segments) != 0 || s.BlobBytes != 0 || m.Stats().IndexBytes > 1<<20 {
				t.Errorf("an empty store keeps %+v", s)
			}
		})
	}
}

func (m *modelRun) pick() (modelKey, Key) {
	n := m.random.IntN(40)
	mk := modelKey{modelNamespaces[m.random.IntN(5)%3], strings.Repeat("k", n*n*n/200) + fmt.Sprint(n)}
	if n == 0 {
		mk.name = ""
	}
	return mk, m.Key(mk.ns, []byte(mk.name), true)
}

func (m *modelRun) text() string {
	size := []int{0, 3, 20, 20, 300, 300, 2000, 17 << 10, 50 << 10}[m.random.IntN(9)]
	return strings.Repeat(string(rune('a'+m.random.IntN(4))), size)
}

func (m *modelRun) deadline() int64 {
	return []int64{0, 0, 0, m.nowMs.Load() + 1 + m.random.Int64N(300), m.nowMs.Load() + 157_680_000_123, math.MaxInt64}[m.random.IntN(6)]
}

func (m *modelRun) step() {
	maps.DeleteFunc(m.model, func(_ modelKey, v modelValue) bool { return v.deadlineMs != 0 && v.deadlineMs < m.nowMs.Load() })
	switch n := m.random.IntN(1000); {
	case n < 900:
		m.operate()
	case n < 950:
		m.nowMs.Add(m.random.Int64N(40))
	case n < 960:
		m.Tick()
	case n < 985:
		m.reclaimSome()
	case n < 988:
		m.rebind()
	default:
		m.opts.Shards = 1 << m.random.IntN(7)
		if n%2 == 0 {
			m.restart()
		} else {
			m.mustOpen(m.kill())
		}
		m.compareAll()
	}
}

func (m *modelRun) operate() {
	mk, k := m.pick()
	otherName, other := m.pick()
	k.Load = m.random.IntN(4) > 0 // Otherwise it is read while the locks are held.
	m.must(m.do(Grows, func(tx *Tx) error {
		for range 1 + m.random.IntN(3) {
			m.change(tx, mk, k, otherName, other)
			if err := m.compare(tx, mk, k); err != nil {
				return err
			}
		}
		return m.compare(tx, otherName, other)
	}, k, other))
}

func (m *modelRun) change(tx *Tx, mk modelKey, k Key, otherName modelKey, other Key) {
	v, exists := m.model[mk]
	switch n := m.random.IntN(20); {
	case n < 4:
		v = modelValue{text: m.text(), meta: []string{"", "", `{"a":1}`}[m.random.IntN(3)], deadlineMs: m.deadline()}
		_, err := tx.Set(k, []byte(v.text), SetOptions{DeadlineMs: v.deadlineMs, Meta: []byte(v.meta)})
		m.must(err)
	case n < 8 && v.fields == nil:
		offset, data := m.random.IntN(len(v.text)+50), m.text()
		data = data[:min(len(data), 300)]
		_, err := tx.Patch(k, offset, []byte(data), EventSet)
		m.must(err)
		padded := v.text + strings.Repeat("\x00", max(0, offset+len(data)-len(v.text)))
		v.text = padded[:offset] + data + padded[offset+len(data):]
	case n < 14 && (!exists || v.fields != nil):
		if v.fields = m.changeHash(tx, k, v.fields); len(v.fields) == 0 {
			delete(m.model, mk)
			return
		}
	case n == 14:
		tx.Delete(k)
		delete(m.model, mk)
		return
	case n < 17 && exists:
		v.deadlineMs = m.deadline()
		tx.SetDeadline(k, v.deadlineMs)
		m.model[mk] = v
		return
	case n < 19 && exists && mk != otherName:
		if n == 17 {
			m.must(tx.Copy(k, other, true))
		} else {
			m.must(tx.Move(k, other, true))
			delete(m.model, mk)
		}
		mk, k = otherName, other
	default:
		return
	}
	if revision := tx.Info(k).Revision; revision <= v.revision {
		m.t.Fatalf("revision %d follows %d", revision, v.revision)
	}
	v.revision = tx.Info(k).Revision
	m.model[mk] = v
}

func (m *modelRun) changeHash(tx *Tx, k Key, fields map[string]string) map[string]string {
	h, err := tx.Hash(k)
	m.must(err)
	if fields = maps.Clone(fields); h == nil {
		h, fields = new(hash.Hash), map[string]string{}
	}
	field := fmt.Sprint(m.random.IntN(8))
	if _, ok := fields[field]; ok && m.random.IntN(3) == 0 {
		h.Remove(tx.Journal(), []byte(field))
		delete(fields, field)
	} else {
		fields[field] = m.text()
		h.Set(tx.Journal(), []byte(field), []byte(fields[field]))
	}
	tx.Save(k, h, EventSet)
	return fields
}

func (m *modelRun) reclaimSome() {
	if m.random.IntN(4) == 0 {
		m.must(m.Seal())
	}
	job := Job{Fold: true}
	for _, segment := range m.Survey().Segments {
		if m.random.IntN(2) == 0 {
			job.Segments = append(job.Segments, segment.ID)
		}
	}
	_, err := m.Reclaim(context.Background(), job)
	m.must(err)
}

func (m *modelRun) rebind() {
	a, b := modelNamespaces[m.random.IntN(3)], modelNamespaces[m.random.IntN(3)]
	next := map[modelKey]modelValue{}
	for mk, v := range m.model {
		switch {
		case mk.ns == a && a == b:
		case mk.ns == a:
			next[modelKey{b, mk.name}] = v
		case mk.ns == b:
			next[modelKey{a, mk.name}] = v
		default:
			next[mk] = v
		}
	}
	m.model = next
	m.must(m.do(Writes|AllKeys, func(tx *Tx) error {
		if tx.Swap(a, b); a == b {
			tx.Flush(a)
		}
		return nil
	}))
}

func (m *modelRun) compare(tx *Tx, mk modelKey, k Key) error {
	want, exists := m.model[mk]
	info := tx.Info(k)
	got := modelValue{deadlineMs: info.DeadlineMs, revision: info.Revision}
	item, err := tx.Get(k)
	if got.text, got.meta = string(item.Value), string(item.Meta); errors.Is(err, ErrWrongType) {
		var h *hash.Hash
		if h, err = tx.Hash(k); err == nil {
			got.fields = map[string]string{}
			for field, value := range h.All {
				got.fields[string(field)] = string(value)
			}
		}
	}
	if err == nil && (info.Exists() != exists || fmt.Sprint(got) != fmt.Sprint(want)) {
		return fmt.Errorf("%.30q is %.20v, want %.20v", mk, got, want)
	}
	return err
}

func (m *modelRun) compareAll() {
	m.t.Helper()
	if m.opts.Manual {
		m.audit()
	}
	m.must(m.do(AllKeys, func(tx *Tx) error {
		for _, ns := range modelNamespaces {
			var want, scanned, ordered []string
			for mk, v := range m.model {
				if mk.ns != ns || v.deadlineMs != 0 && v.deadlineMs < tx.NowMs() {
					continue
				}
				want = append(want, mk.name)
				if err := m.compare(tx, mk, tx.Key(ns, []byte(mk.name))); err != nil {
					return err
				}
			}
			for cursor, first := uint64(0), true; first || cursor != 0; first = false {
				cursor = tx.Scan(ns, cursor, 3, func(name []byte, _ Info) { scanned = append(scanned, string(name)) })
			}
			tx.Ascend(ns, nil, nil, func(name []byte, _ Info) bool {
				ordered = append(ordered, string(bytes.Clone(name)))
				return true
			})
			slices.Sort(want)
			if slices.Sort(scanned); !slices.Equal(scanned, want) || !slices.Equal(ordered, want) {
				return fmt.Errorf("%q has %.9q by scan and %.9q in order, want %.9q", ns, scanned, ordered, want)
			}
		}
		return nil
	}))
}
