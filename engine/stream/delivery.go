package stream

import "kvsidecar/engine/collection"

// Delivery hands entries to one consumer at one moment. No other Delivery may
// use its journal until it is done.
type Delivery struct {
	Journal  *collection.Journal
	Consumer *Consumer
	NowMs    int64

	journalled bool // The journal names the consumer, so pending entries need not.
}

func (d *Delivery) assign(id ID, deliveredMs, deliveries int64) {
	if !d.journalled {
		d.Consumer.journal(d.Journal)
		d.journalled = true
	}
	p := Pending{ID: id, Owner: d.Consumer, DeliveredMs: deliveredMs, Deliveries: deliveries}
	d.Consumer.group.assign(p)
	journalPending(d.Journal, p)
}

// ReadNew delivers up to limit entries that the group has not read. With noAck
// they do not become pending.
func (d *Delivery) ReadNew(limit int, noAck bool, visit func(Entry)) {
	g := d.Consumer.group
	s := g.stream
	start, ok := g.cursor.LastID.Next()
	if !ok {
		return
	}
	first, count := s.FirstID(), 0
	s.Ascend(start, MaxID, func(entry Entry) bool {
		if g.cursor.EntriesRead != Unknown && !g.cursor.LastID.Less(first) && !s.hasGapFrom(g.cursor.LastID) {
			g.cursor.EntriesRead++
		} else if s.history.EntriesAdded > 0 {
			g.cursor.EntriesRead = s.positionOf(entry.ID)
		}
		g.cursor.LastID = entry.ID
		if !noAck {
			d.Consumer.activeMs = d.NowMs
			d.assign(entry.ID, d.NowMs, 1)
		}
		visit(entry)
		count++
		return count < limit
	})
	if count > 0 {
		g.journal(d.Journal)
	}
}

// ReadAgain delivers up to limit of the consumer's pending entries, from first
// on. Of an entry that was deleted, only the ID is left.
func (d *Delivery) ReadAgain(first ID, limit int, visit func(entry Entry, deleted bool)) {
	for _, p := range take(d.Consumer.Pending, first, limit) {
		entry, found := d.Consumer.group.stream.Find(p.ID)
		if found {
			d.assign(p.ID, d.NowMs, p.Deliveries+1)
		}
		entry.ID = p.ID
		visit(entry, !found)
	}
}

// take copies pending entries out, since a tree must not change while it is walked.
func take(walk func(ID, func(Pending) bool), first ID, limit int) (taken []Pending) {
	walk(first, func(p Pending) bool {
		taken = append(taken, p)
		return len(taken) < limit
	})
	return taken
}

// Claim says when and how a pending entry changes hands.
type Claim struct {
	MinIdleMs   int64
	DeliveredMs int64
	Deliveries  int64 // If negative the count goes up by one, or stays with Uncounted.
	Uncounted   bool
	Force       bool // Claim the entry even if it is not pending.
}

// Claim takes over one entry, and reports whether it did. A pending entry that
// was deleted from the stream is forgotten.
func (d *Delivery) Claim(id ID, claim Claim) (Entry, bool) {
	g := d.Consumer.group
	entry, found := g.stream.Find(id)
	if !found {
		g.Ack(d.Journal, id)
		return Entry{}, false
	}
	p, pending := g.pending.Get(Pending{ID: id})
	switch {
	case !pending && claim.Force:
		p.Deliveries = 1
	case !pending, claim.MinIdleMs > 0 && d.NowMs-p.DeliveredMs < claim.MinIdleMs:
		return Entry{}, false
	}
	if claim.Deliveries >= 0 {
		p.Deliveries = claim.Deliveries
	} else if !claim.Uncounted {
		p.Deliveries++
	}
	d.Consumer.activeMs = d.NowMs
	d.assign(id, claim.DeliveredMs, p.Deliveries)
	return entry, true
}

// AttemptsPerClaim bounds the pending entries that Sweep looks at, per entry asked for.
const AttemptsPerClaim = 10

// Sweep claims pending entries from first on, until limit are claimed or found
// deleted. It returns where to go on from, which is zero at the end.
func (d *Delivery) Sweep(first ID, limit int, claim Claim, visit func(Entry)) (next ID, deleted []ID) {
	g := d.Consumer.group
	for attempts := limit * AttemptsPerClaim; ; attempts-- {
		ahead := take(g.Pending, first, 1)
		if len(ahead) == 0 {
			return ID{}, deleted
		}
		id := ahead[0].ID
		if attempts == 0 || limit == 0 {
			return id, deleted
		}
		before := g.PendingLen()
		if entry, ok := d.Claim(id, claim); ok {
			visit(entry)
			limit--
		} else if g.PendingLen() < before {
			deleted = append(deleted, id)
			limit--
		}
		var more bool
		if first, more = id.Next(); !more {
			return ID{}, deleted
		}
	}
}
