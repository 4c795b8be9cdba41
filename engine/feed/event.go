package feed

import (
	"bytes"
	"sync/atomic"

	"kvsidecar/engine"
)

// Kind says what an event tells.
type Kind uint8

const (
	// Set carries a key's new entry.
	Set Kind = iota
	// Del says that a key no longer holds a string.
	Del
	// Ready ends the catch-up. Its revision is the point the stream has reached.
	Ready
	// Reset says that the history asked for is gone and the present state follows.
	Reset
)

// String is the kind's name in every protocol.
func (k Kind) String() string { return [...]string{"set", "del", "ready", "reset"}[k] }

// Event is one item of a stream. Watchers share it, so it must not be changed.
type Event struct {
	Kind Kind
	Key  []byte
	engine.Item

	holders atomic.Int32
	// charged is false if the store had no memory to spare for the event.
	charged bool
}

const (
	// eventOverheadBytes covers an Event and its place in a queue.
	eventOverheadBytes = 144
	// spareBytes is what each watcher may hold beyond the memory limit, so
	// that deletions still reach it when the store is full.
	spareBytes = 16 << 10
)

func eventBytes(key []byte, item engine.Item) int64 {
	return int64(eventOverheadBytes + len(key) + len(item.Value) + len(item.Meta))
}

func (e *Event) sizeBytes() int64 { return eventBytes(e.Key, e.Item) }

// newEvent makes a Set, or a Del if the item does not exist, and the caller
// holds it. It copies the key and keeps the item. It returns nil if no watcher
// could afford the event.
func (f *Feed) newEvent(key []byte, item engine.Item) *Event {
	size := eventBytes(key, item)
	charged := f.store.ReserveMemory(size)
	if !charged && size > spareBytes {
		return nil
	}
	e := &Event{Kind: Del, Key: bytes.Clone(key), Item: item, charged: charged}
	if item.Exists() {
		e.Kind = Set
	}
	e.holders.Store(1)
	return e
}

func (f *Feed) release(e *Event) {
	if e != nil && e.holders.Add(-1) == 0 && e.charged {
		f.store.ReleaseMemory(e.sizeBytes())
	}
}

// at is the item of an event that has a revision and nothing else.
func at(revision engine.Seq) engine.Item { return engine.Item{Revision: revision} }

// queue is a list of events that it holds.
type queue struct {
	events    []*Event
	sizeBytes int64
}

func (q *queue) push(e *Event) {
	e.holders.Add(1)
	q.events = append(q.events, e)
	q.sizeBytes += e.sizeBytes()
}

// pop passes the hold on the first event to the caller.
func (q *queue) pop() *Event {
	e := q.events[0]
	q.events[0], q.events = nil, q.events[1:]
	q.sizeBytes -= e.sizeBytes()
	if len(q.events) == 0 {
		q.events = nil
	}
	return e
}

func (q *queue) discard(f *Feed) {
	for len(q.events) > 0 {
		f.release(q.pop())
	}
}
