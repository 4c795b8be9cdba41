package engine

import (
	"bytes"

	"kvsidecar/engine/internal/index"
	"kvsidecar/engine/internal/latch"
)

// fewKeys are sorted on the spot, which takes about a millisecond.
const fewKeys = 2048

var alreadyOrdered = func() chan struct{} {
	c := make(chan struct{})
	close(c)
	return c
}()

// Order starts sorting a namespace's keys, unless that has been done, and returns
// a channel that is closed when it is over. From then on every insert and delete
// keeps the order, so those who never list never pay. A flush or swap may leave
// the namespace unsorted again.
func (s *Store) Order(ns Namespace) <-chan struct{} {
	sp := s.catalog.Load().byName[ns]
	if sp == nil || sp.inOrder.Load() {
		return alreadyOrdered
	}
	sp.ordering.Do(func() { go s.sort(sp) })
	return sp.ordered
}

func (s *Store) sort(sp *space) {
	defer close(sp.ordered)
	for n := range s.shards {
		sh := &s.shards[n]
		for from, done := index.Position(0), false; !done; latch.Yield() {
			sh.Lock()
			if sp.dropped || s.closed.Load() {
				sh.Unlock()
				return
			}
			from, done = sp.tables[n].BuildOrder(from)
			sh.Unlock()
		}
	}
	sp.inOrder.Store(true)
}

// Ascend visits the keys with a prefix in byte order, starting at from, until
// visit returns false. It returns false, having visited none, if the namespace
// has to be given to Order first. It needs AllKeys, and visit must not change the store.
func (tx *Tx) Ascend(ns Namespace, prefix, from []byte, visit func(name []byte, info Info) bool) bool {
	sp := tx.spaceAsWhole(ns)
	if sp == nil {
		return true
	}
	if !sp.inOrder.Load() {
		if sp.keys() > fewKeys {
			return false
		}
		for n := range sp.tables {
			for position, done := index.Position(0), false; !done; {
				position, done = sp.tables[n].BuildOrder(position)
			}
		}
		sp.inOrder.Store(true)
	}
	if bytes.Compare(from, prefix) < 0 {
		from = prefix
	}
	heads := make([]index.Ordered, len(sp.tables))
	for n := range heads {
		heads[n] = sp.tables[n].Seek(from)
	}
	for {
		least := -1
		for n := range heads {
			if heads[n].Entry != nil && (least < 0 || bytes.Compare(heads[n].Key, heads[least].Key) < 0) {
				least = n
			}
		}
		if least < 0 || !bytes.HasPrefix(heads[least].Key, prefix) {
			return true
		}
		head := &heads[least]
		if !tx.expired(head.Entry) && !visit(head.Key, tx.store.shards[least].info(head.Entry)) {
			return true
		}
		head.Next()
	}
}
