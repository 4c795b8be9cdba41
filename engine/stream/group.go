package stream

import (
	"github.com/tidwall/btree"

	"kvsidecar/engine/collection"
)

// Estimates for accounting: heap, tree nodes included, and snapshot bytes.
const (
	groupMemoryBytes     = 320
	consumerMemoryBytes  = 280
	pendingMemoryBytes   = 128
	groupEncodedBytes    = 14
	consumerEncodedBytes = 18
	pendingEncodedBytes  = 12
)

// Cursor is how far a group has read.
type Cursor struct {
	LastID      ID
	EntriesRead int64 // May be Unknown.
}

// Group shares a stream's entries among its consumers.
type Group struct {
	stream    *Stream
	name      string
	cursor    Cursor
	consumers btree.Map[string, *Consumer]
	pending   *btree.BTreeG[Pending]
}

// Consumer is one reader in a group.
type Consumer struct {
	group *Group
	name  string
	// seenMs reaches the journal only along with some other change, so that
	// polling a drained stream writes nothing.
	seenMs, activeMs int64
	pending          *btree.BTreeG[ID]
}

// Never is the ActiveMs of a consumer that has not been given an entry.
const Never int64 = -1

// Pending is an entry that was delivered and not yet acknowledged.
type Pending struct {
	ID          ID
	Owner       *Consumer
	DeliveredMs int64
	Deliveries  int64
}

func newTree[T any](less func(a, b T) bool) *btree.BTreeG[T] {
	return btree.NewBTreeGOptions(less, btree.Options{NoLocks: true})
}

func (s *Stream) charge(sign, memoryBytes, encodedBytes int) {
	s.memoryBytes += sign * memoryBytes
	s.encodedBytes += sign * encodedBytes
}

// Group returns the named group, or nil.
func (s *Stream) Group(name []byte) *Group {
	g, _ := s.groups.Get(string(name))
	return g
}

// Groups lists the groups by name.
func (s *Stream) Groups() []*Group { return s.groups.Values() }

// SetGroup moves a group's cursor, creating the group if need be.
func (s *Stream) SetGroup(j *collection.Journal, name []byte, cursor Cursor) {
	g := s.Group(name)
	if g == nil {
		g = &Group{stream: s, name: string(name), pending: newTree(func(a, b Pending) bool { return a.ID.Less(b.ID) })}
		s.groups.Set(g.name, g)
		s.charge(1, groupMemoryBytes+len(name), groupEncodedBytes+len(name))
	}
	g.cursor = cursor
	g.journal(j)
}

// Destroy removes the group from its stream.
func (g *Group) Destroy(j *collection.Journal) {
	for _, c := range g.Consumers() {
		c.uncharge()
	}
	g.stream.groups.Delete(g.name)
	g.stream.charge(-1, groupMemoryBytes+len(g.name), groupEncodedBytes+len(g.name))
	j.Op(opDestroyGroup).Bytes([]byte(g.name))
}

// Name returns the group's name.
func (g *Group) Name() string { return g.name }

// Cursor returns how far the group has read.
func (g *Group) Cursor() Cursor { return g.cursor }

// Lag counts the entries still to be delivered, and reports whether that can be told.
func (g *Group) Lag() (int64, bool) {
	s := g.stream
	first := s.FirstID()
	read := g.cursor.EntriesRead
	switch {
	case s.history.EntriesAdded == 0 || s.length == 0:
		return 0, true
	case g.cursor.LastID.Less(first) && s.history.MaxDeletedID.Less(first):
		return int64(s.length), true
	case read == Unknown || s.hasGapFrom(g.cursor.LastID):
		read = s.positionOf(g.cursor.LastID)
	}
	return int64(s.history.EntriesAdded) - read, read != Unknown
}

// Consumer returns the named consumer, or nil.
func (g *Group) Consumer(name []byte) *Consumer {
	c, _ := g.consumers.Get(string(name))
	return c
}

// Consumers lists the consumers by name.
func (g *Group) Consumers() []*Consumer { return g.consumers.Values() }

// Join returns the named consumer, created if need be, and marks it as seen.
func (g *Group) Join(j *collection.Journal, name []byte, nowMs int64) (c *Consumer, created bool) {
	if c = g.Consumer(name); c != nil {
		c.seenMs = nowMs
		return c, false
	}
	c = &Consumer{group: g, name: string(name), seenMs: nowMs, activeMs: Never, pending: newTree(ID.Less)}
	g.consumers.Set(c.name, c)
	g.stream.charge(1, consumerMemoryBytes+len(name), consumerEncodedBytes+len(g.name)+len(name))
	c.journal(j)
	return c, true
}

// Leave removes the consumer, with its pending entries.
func (c *Consumer) Leave(j *collection.Journal) {
	c.uncharge()
	c.pending.Scan(func(id ID) bool {
		c.group.pending.Delete(Pending{ID: id})
		return true
	})
	c.group.consumers.Delete(c.name)
	j.Op(opDeleteConsumer).Bytes([]byte(c.group.name)).Bytes([]byte(c.name))
}

func (c *Consumer) uncharge() {
	s := c.group.stream
	s.charge(-1, consumerMemoryBytes+len(c.name), consumerEncodedBytes+len(c.group.name)+len(c.name))
	s.charge(-c.pending.Len(), pendingMemoryBytes, pendingEncodedBytes)
}

// Name returns the consumer's name.
func (c *Consumer) Name() string { return c.name }

// SeenMs is when the consumer last tried to read or claim.
func (c *Consumer) SeenMs() int64 { return c.seenMs }

// ActiveMs is when the consumer last got an entry, or Never.
func (c *Consumer) ActiveMs() int64 { return c.activeMs }

// PendingLen counts the group's pending entries.
func (g *Group) PendingLen() int { return g.pending.Len() }

// PendingLen counts the consumer's pending entries.
func (c *Consumer) PendingLen() int { return c.pending.Len() }

// PendingBounds returns the first and last pending IDs.
func (g *Group) PendingBounds() (first, last ID) {
	oldest, _ := g.pending.Min()
	newest, _ := g.pending.Max()
	return oldest.ID, newest.ID
}

// Pending visits the group's pending entries, from first on, until visit returns false.
func (g *Group) Pending(first ID, visit func(Pending) bool) {
	g.pending.Ascend(Pending{ID: first}, visit)
}

// Pending visits the consumer's pending entries, from first on, until visit returns false.
func (c *Consumer) Pending(first ID, visit func(Pending) bool) {
	c.pending.Ascend(first, func(id ID) bool {
		p, _ := c.group.pending.Get(Pending{ID: id})
		return visit(p)
	})
}

// Ack forgets a pending entry and reports whether there was one.
func (g *Group) Ack(j *collection.Journal, id ID) bool {
	p, found := g.pending.Delete(Pending{ID: id})
	if found {
		p.Owner.pending.Delete(id)
		g.stream.charge(-1, pendingMemoryBytes, pendingEncodedBytes)
		journalID(j.Op(opAck).Bytes([]byte(g.name)), id)
	}
	return found
}

// assign records p, taking the entry from whoever had it.
func (g *Group) assign(p Pending) {
	old, had := g.pending.Set(p)
	switch {
	case !had:
		g.stream.charge(1, pendingMemoryBytes, pendingEncodedBytes)
	case old.Owner == p.Owner:
		return
	default:
		old.Owner.pending.Delete(p.ID)
	}
	p.Owner.pending.Set(p.ID)
}
