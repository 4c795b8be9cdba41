package stream

import (
	"bytes"
	"slices"

	"github.com/tidwall/btree"

	"kvsidecar/engine/collection"
	"kvsidecar/engine/internal/varint"
)

// The changes on disk, with their operands. An ID is its ms and its seq.
const (
	opAdd            byte = iota + 1 // ms since the last ID, seq, values
	opAddWithNames                   // ms since the last ID, seq, names and values
	opAddInNewBlock                  // ms since the last ID, seq, names, values
	opBlock                          // base ID, last ID, entries ever held, names, data
	opDelete                         // ID
	opTrim                           // how many of the oldest entries go
	opHistory                        // last ID, max deleted ID, entries added
	opGroup                          // group, last ID, entries read
	opDestroyGroup                   // group
	opConsumer                       // group, consumer, seen ms, active ms
	opDeleteConsumer                 // group, consumer
	opPending                        // ID, ms from then to delivery, deliveries; for the last opConsumer
	opAck                            // group, ID
)

func journalID(j *collection.Journal, id ID) *collection.Journal { return j.Uint(id.Ms).Uint(id.Seq) }

func readID(r *varint.Reader) ID { return ID{r.Uint(), r.Uint()} }

func journalHistory(j *collection.Journal, h History) {
	journalID(journalID(j.Op(opHistory), h.LastID), h.MaxDeletedID).Uint(h.EntriesAdded)
}

func journalPending(j *collection.Journal, p Pending) {
	journalID(j.Op(opPending), p.ID).Int(p.DeliveredMs - int64(p.ID.Ms)).Int(p.Deliveries)
}

func (g *Group) journal(j *collection.Journal) {
	journalID(j.Op(opGroup).Bytes([]byte(g.name)), g.cursor.LastID).Int(g.cursor.EntriesRead)
}

func (c *Consumer) journal(j *collection.Journal) {
	j.Op(opConsumer).Bytes([]byte(c.group.name)).Bytes([]byte(c.name)).Int(c.seenMs).Int(c.activeMs)
}

// AppendSnapshot implements collection.Value.
func (s *Stream) AppendSnapshot(dst []byte) []byte { return s.Freeze()(dst) }

// Freeze implements collection.Value. It shares the blocks' bytes, which never
// change, and the trees of pending entries, which are copied on write.
func (s *Stream) Freeze() func(dst []byte) []byte {
	type frozenConsumer struct {
		change []byte
		ids    *btree.BTreeG[ID]
		group  *btree.BTreeG[Pending]
	}
	blocks := slices.Clone(s.blocks)
	var state collection.Journal
	var consumers []frozenConsumer
	journalHistory(&state, s.history)
	for _, g := range s.Groups() {
		g.journal(&state)
		pending := g.pending.Copy()
		for _, c := range g.Consumers() {
			var j collection.Journal
			c.journal(&j)
			consumers = append(consumers, frozenConsumer{j.Changes, c.pending.Copy(), pending})
		}
	}
	return func(dst []byte) []byte {
		j := &collection.Journal{Changes: dst}
		for _, b := range blocks {
			journalID(journalID(j.Op(opBlock), b.base), b.last).Uint(uint64(b.used)).Bytes(b.names).Bytes(b.data)
		}
		j.Changes = append(j.Changes, state.Changes...)
		for _, c := range consumers {
			j.Changes = append(j.Changes, c.change...)
			c.ids.Scan(func(id ID) bool {
				p, _ := c.group.Get(Pending{ID: id})
				journalPending(j, p)
				return true
			})
		}
		return j.Changes
	}
}

// Apply implements collection.Value.
func (s *Stream) Apply(changes []byte) error {
	r := varint.NewReader(changes)
	var consumer *Consumer
	for r.More() {
		var ok bool
		if op := r.Byte(); op < opGroup {
			ok = s.applyToEntries(op, &r)
		} else {
			consumer, ok = s.applyToGroups(op, &r, consumer)
		}
		if !ok {
			r.Fail()
		}
	}
	return r.Err()
}

func (s *Stream) applyToEntries(op byte, r *varint.Reader) bool {
	switch op {
	case opAdd, opAddWithNames, opAddInNewBlock:
		return s.applyAdd(op, r)
	case opBlock:
		return s.applyBlock(r)
	case opDelete:
		return s.Delete(nil, readID(r))
	case opTrim:
		s.dropOldest(r.UpTo(s.length))
		return true
	case opHistory:
		h := History{readID(r), readID(r), r.Uint()}
		if !r.OK() || h.LastID.Less(s.NewestID()) {
			return false
		}
		s.history = h
		return true
	}
	return false
}

func (s *Stream) applyAdd(op byte, r *varint.Reader) bool {
	entry := Entry{ID: ID{s.history.LastID.Ms + r.Uint(), r.Uint()}}
	tail := s.tail()
	switch {
	case op == opAddInNewBlock:
		entry.names = r.Bytes()
	case tail == nil || tail.used >= blockEntries:
		return false
	case op == opAdd:
		entry.names = tail.names
	}
	entry.body = r.Bytes()
	if !s.history.LastID.Less(entry.ID) || !entry.wellFormed() {
		return false
	}
	if op == opAddInNewBlock {
		tail = s.openBlock(entry.ID, entry.names)
	}
	s.account(tail, -1)
	tail.startEntry(entry.ID, op == opAddWithNames, len(entry.body))
	tail.data = append(tail.data, entry.body...)
	s.added(tail)
	return true
}

func (e Entry) wellFormed() bool {
	strings := countStrings(e.body)
	if e.names == nil {
		return strings > 0 && strings%2 == 0
	}
	return strings > 0 && strings == countStrings(e.names)
}

func (s *Stream) applyBlock(r *varint.Reader) bool {
	b := block{base: readID(r), last: readID(r), used: int32(r.UpTo(blockEntries))}
	b.names, b.data = shareNames(r.Bytes()), bytes.Clone(r.Bytes())
	b.heldBytes = cap(b.data)
	if countStrings(b.names) == 0 || !s.history.LastID.Less(b.base) {
		return false
	}
	newest, _ := b.base.Previous()
	for offset := 0; offset < len(b.data); b.live++ {
		// entryAt trusts the header, so that is checked first.
		header := varint.NewReader(b.data[offset:])
		header.Uint()
		header.Uint()
		size := header.Uint() >> 1
		if !header.OK() || size > uint64(len(header.Rest())) {
			return false
		}
		var entry Entry
		if entry, offset = b.entryAt(offset); !newest.Less(entry.ID) || !entry.wellFormed() {
			return false
		}
		newest = entry.ID
	}
	if b.live == 0 || b.live > b.used || b.last.Less(newest) {
		return false
	}
	s.appendBlock(&b)
	s.history.LastID = newest
	return true
}

// applyToGroups returns the consumer that a following opPending belongs to.
func (s *Stream) applyToGroups(op byte, r *varint.Reader, c *Consumer) (*Consumer, bool) {
	if op == opPending {
		p := Pending{ID: readID(r), Owner: c, DeliveredMs: r.Int(), Deliveries: r.Int()}
		p.DeliveredMs += int64(p.ID.Ms)
		if c != nil {
			c.group.assign(p)
		}
		return c, c != nil
	}
	name := r.Bytes()
	g := s.Group(name)
	switch {
	case op == opGroup:
		s.SetGroup(nil, name, Cursor{readID(r), r.Int()})
		return c, true
	case g == nil:
	case op == opAck:
		return c, g.Ack(nil, readID(r))
	case op == opConsumer:
		c, _ = g.Join(nil, r.Bytes(), r.Int())
		c.activeMs = r.Int()
		return c, true
	case op == opDestroyGroup:
		g.Destroy(nil)
		return nil, true
	case op == opDeleteConsumer:
		if c = g.Consumer(r.Bytes()); c != nil {
			c.Leave(nil)
			return nil, true
		}
	}
	return nil, false
}
