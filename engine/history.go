package engine

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"

	"kvsidecar/engine/internal/log"
	"kvsidecar/engine/internal/offheap"
	"kvsidecar/engine/internal/segment"
)

// ErrNoHistory says that the changes after a revision cannot all be told.
var ErrNoHistory = errors.New("the history since that revision is gone")

const (
	// A history reaches back over this many segments at most,
	historySegments = 16
	// and the list of its changes, without their values, takes this much.
	historyListBytes = 16 << 20
	// historyReadBytes is how much of the log is fetched at a time.
	historyReadBytes = 256 << 10
)

// historian is what History needs beyond the log.
type historian struct {
	vanished vanished
	// recovered is the last Seq that this run inherited, and reclaimed the Seq at
	// which an earlier run last committed a reclaim.
	recovered, reclaimed Seq
	// prefaced is the segment in which this run last wrote a preface. It belongs
	// to the log's order latch.
	prefaced SegmentID
	// listing lets one caller at a time hold a footer in memory.
	listing sync.Mutex
}

// Newest is the Seq of the latest change. Whatever changes the transaction's
// keys after it has ended gets a greater one.
func (tx *Tx) Newest() Seq {
	tx.see(tx.store.log.Committed())
	return tx.session.seen
}

// NowMs reads the store's clock.
func (s *Store) NowMs() int64 { return s.opts.Clock().UnixMilli() }

// Span selects the changes to some strings of a namespace.
type Span struct {
	NS Namespace
	// After is a revision that a client has seen. Through must have been released.
	After, Through Seq
	Matches        func(key []byte) bool
}

// History is a complete list of the changes in a Span. It must be closed.
type History struct {
	store   *Store
	span    Span
	changes []pastChange
	// listBytes is the size of changes, of which chargedBytes are reserved.
	listBytes, chargedBytes int64
}

type pastChange struct {
	// kind is Put, Delete, or Change for a patch that is still the key's last.
	kind       segment.Kind
	key        []byte
	seq        Seq
	deadlineMs int64
	place      segment.Place
	blobBytes  int64
}

// History lists a span from the log's footers, or fails with ErrNoHistory.
func (s *Store) History(ctx context.Context, span Span) (*History, error) {
	h := &History{store: s, span: span}
	err := h.list(ctx)
	if err == nil {
		err = h.checkPatches(ctx)
	}
	if err != nil {
		h.Close()
		return nil, err
	}
	return h, nil
}

// Close gives back the list's memory.
func (h *History) Close() {
	h.store.ReleaseMemory(h.chargedBytes)
	h.changes, h.chargedBytes = nil, 0
}

// list has two more doubts to settle for a revision from an earlier run. A power
// cut may have lost it, so the log has to reach it without a restart in between.
// And that run's expiries and evictions are known only because this one repeated
// them at its start, or because a key that was written again has a note.
func (h *History) list(ctx context.Context) error {
	s, after := h.store, h.span.After
	s.listing.Lock()
	defer s.listing.Unlock()
	var id segment.SpaceID
	if sp := s.catalog.Load().byName[h.span.NS]; sp != nil {
		id = sp.id
	}
	var lately vanished
	s.log.Ordered(func() { lately = s.vanished })
	segments, wholeFrom := s.log.History(after)
	earlierRun := after < s.log.RunStart()
	if after > h.span.Through || after < max(wholeFrom, lately.forgotten) || len(segments) > historySegments {
		return ErrNoHistory
	}

	w := historyWalk{History: h, space: id, complete: true, known: !earlierRun || after == s.reclaimed || after == wholeFrom}
	for _, segmentID := range segments {
		if err := ctx.Err(); err != nil {
			return err
		}
		footer, err := s.log.Footer(segmentID)
		if err != nil || footer.Walk(w.visit) != nil || !w.complete {
			return ErrNoHistory // Reclaimed a moment ago, or damaged. The present state is neither.
		}
	}
	lately.each(id, func(seq Seq, name []byte) {
		if w.complete && h.covers(seq, name) {
			w.complete = h.add(pastChange{kind: segment.Delete, key: name, seq: seq})
		}
	})
	if !w.complete || !w.known {
		return ErrNoHistory
	}
	slices.SortFunc(h.changes, func(a, b pastChange) int { return cmp.Compare(a.seq, b.seq) })
	return nil
}

func (h *History) covers(seq Seq, key []byte) bool {
	return seq > h.span.After && seq <= h.span.Through && h.span.Matches(key)
}

// add reports false if the list has no room.
func (h *History) add(c pastChange) bool {
	const stepBytes = 16 << 10
	h.listBytes += int64(offheap.SizeOf[pastChange]()) + int64(len(c.key))
	if due := h.listBytes - h.chargedBytes; due > stepBytes {
		if h.listBytes > historyListBytes || !h.store.ReserveMemory(due) {
			return false
		}
		h.chargedBytes += due
	}
	c.key = bytes.Clone(c.key)
	h.changes = append(h.changes, c)
	return true
}

type historyWalk struct {
	*History
	space segment.SpaceID
	// known says that the span starts at a revision that was not lost, and reached
	// that the walk has come to its start.
	known, reached, complete bool
	// rebinding is set during the bindings of a flush or swap of the namespace.
	// Watchers were told the Seq of the last of them.
	rebinding bool
}

func (w *historyWalk) visit(r *segment.Record, place segment.Place) bool {
	if !w.reached && r.Seq >= w.span.After {
		memo, _ := r.Memo()
		w.reached, w.known = true, w.known || r.Seq == w.span.After || memo != segment.RunPreface
	}
	w.rebinding = r.Kind == segment.Bind && r.Notes&segment.Displaces != 0 && (w.rebinding || string(r.Key) == string(w.span.NS))
	if w.rebinding && r.Seq >= w.span.After {
		w.complete = false
	} else if r.Kind != segment.Bind && r.Space == w.space && r.Space != 0 && w.covers(r.Seq, r.Key) {
		w.complete = w.take(r, place)
	}
	return w.complete
}

// take reports false if the record's meaning for a watcher cannot be told.
func (w *historyWalk) take(r *segment.Record, place segment.Place) bool {
	c := pastChange{kind: r.Kind, key: r.Key, seq: r.Seq, deadlineMs: r.DeadlineMs, place: place}
	vanished := r.Notes&segment.AfterVanish != 0 && r.Seq <= w.store.recovered
	if vanished && Type(r.Type) == TypeString && !w.removeJustBefore(r) {
		return false
	}
	switch {
	case r.Notes&segment.Displaces != 0, vanished && Type(r.Type) != TypeString:
		c.kind = segment.Delete
	case Type(r.Type) != TypeString, r.Kind == segment.Retime, r.Notes&segment.Interim != 0:
		return true
	case r.Blob != nil && !w.store.blobs.Has(*r.Blob):
		return false
	case r.Blob != nil:
		c.blobBytes = r.Blob.Bytes
	}
	return w.add(c)
}

// removeJustBefore tells of a string that vanished at some time before r wrote it
// again. It reports false if another change has that revision.
func (w *historyWalk) removeJustBefore(r *segment.Record) bool {
	seq := r.Seq - 1
	if n := len(w.changes); n > 0 && w.changes[n-1].seq == seq {
		return false
	}
	return seq == w.span.After || w.add(pastChange{kind: segment.Delete, key: r.Key, seq: seq})
}

// checkPatches refuses a patch whose result has changed since, for the log holds
// only the difference.
func (h *History) checkPatches(ctx context.Context) error {
	for i := range h.changes {
		if c := &h.changes[i]; c.kind == segment.Change {
			if _, err := h.patched(ctx, c, false); err != nil {
				return err
			}
		}
	}
	return nil
}

func (h *History) patched(ctx context.Context, c *pastChange, load bool) (item Item, err error) {
	k := h.store.Key(h.span.NS, c.key, load)
	err = h.store.Do(ctx, &Plan{Keys: []Key{k}}, func(tx *Tx) (err error) {
		if tx.Reading(false); tx.Info(k).Revision != c.seq {
			return ErrNoHistory
		}
		if load {
			item, err = tx.Get(k)
			item.Value, item.Meta = bytes.Clone(item.Value), bytes.Clone(item.Meta)
		}
		return err
	})
	return item, err
}

// Replay visits the changes in order, with no lock held. A removal has only a
// revision. What visit is given lasts until it returns. If a value has gone
// since the list was made, Replay stops with ErrNoHistory, and so will a new
// History from the last change visited.
func (h *History) Replay(ctx context.Context, visit func(key []byte, item Item) error) error {
	var (
		batch  log.Batch
		places []segment.Place
	)
	for rest := h.changes; len(rest) > 0; {
		n := 0
		places = places[:0]
		for total := 0; n < len(rest) && total < historyReadBytes; n++ {
			if rest[n].kind == segment.Put {
				places, total = append(places, rest[n].place), total+int(rest[n].place.Bytes)+log.NearBytes/4
			}
		}
		h.store.log.Read(places, &batch)
		for i, read := 0, 0; i < n; i++ {
			c, item, err := &rest[i], Item{Revision: rest[i].seq}, error(nil)
			switch c.kind {
			case segment.Put:
				item, err = h.stored(c, &batch, read)
				read++
			case segment.Change:
				item, err = h.patched(ctx, c, true)
			}
			if err == nil {
				err = visit(c.key, item)
			}
			if err != nil {
				return err
			}
		}
		rest = rest[n:]
	}
	return nil
}

func (h *History) stored(c *pastChange, batch *log.Batch, i int) (Item, error) {
	s := h.store
	if !s.ReserveMemory(c.blobBytes) && c.blobBytes > 0 {
		return Item{}, s.limits.Load().refusal()
	}
	defer s.ReleaseMemory(c.blobBytes)
	var r segment.Record
	err := batch.Record(i, &r)
	if err == nil && r.Blob != nil {
		r.Body, err = s.blobs.Read(*r.Blob)
	}
	if err != nil {
		// Whatever the cause, the client must not be sent back to this record.
		s.log.Ordered(func() { s.vanished.forgotten = max(s.vanished.forgotten, c.seq) })
		return Item{}, fmt.Errorf("%w: %w", ErrNoHistory, err)
	}
	return Item{Info{TypeString, c.seq, c.deadlineMs}, r.Body, r.Meta}, nil
}
