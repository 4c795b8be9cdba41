// Package stream is Redis's append-only log of entries, with consumer groups.
//
// A Stream keeps its entries in packed blocks; a Group keeps the entries that
// its Consumers have read but not acknowledged. Each mutator describes its
// effect in a collection.Journal. Nothing here is safe for concurrent use.
package stream

import (
	"errors"
	"math"
	"slices"
	"sort"

	"github.com/tidwall/btree"

	"kvsidecar/engine/collection"
	"kvsidecar/engine/internal/offheap"
)

// Why an entry cannot get an ID, in Redis's words.
var (
	ErrExhausted  = errors.New("The stream has exhausted the last possible ID, unable to add more items")      //nolint:staticcheck // Sent to clients as it is.
	ErrIDTooSmall = errors.New("The ID specified in XADD is equal or smaller than the target stream top item") //nolint:staticcheck // As above.
)

// History is what a stream remembers of entries that may be gone.
type History struct {
	LastID       ID
	MaxDeletedID ID // Trimming does not move it.
	EntriesAdded uint64
}

// Stream is a collection.Value. The zero value is an empty stream.
type Stream struct {
	blocks []block // In order; none is empty.
	length int

	memoryBytes, encodedBytes int

	history History
	lone    [1]block // Backs blocks while there is one, which saves a small stream a cache miss.
	groups  btree.Map[string, *Group]
}

// Len counts the entries.
func (s *Stream) Len() int { return s.length }

// Blocks counts the packed blocks.
func (s *Stream) Blocks() int { return len(s.blocks) }

// History returns the stream's counters.
func (s *Stream) History() History { return s.history }

// Empty is always false: a stream outlives its entries.
func (s *Stream) Empty() bool { return false }

// MemoryBytes implements collection.Value.
func (s *Stream) MemoryBytes() int { return offheap.SizeOf[Stream]() + s.memoryBytes }

// EncodedBytes implements collection.Value.
func (s *Stream) EncodedBytes() int {
	const historyBytes = 20
	return historyBytes + s.encodedBytes
}

// account adds a block to the totals (sign 1) or takes it out (sign -1).
func (s *Stream) account(b *block, sign int) {
	s.length += sign * int(b.live)
	s.memoryBytes += sign * b.memoryBytes()
	s.encodedBytes += sign * b.encodedBytes()
}

// Wish is the ID that a client asks for, with the parts left to the stream.
type Wish struct {
	ID
	AnyMs, AnySeq bool
}

// ChooseID returns the ID for the next entry.
func (s *Stream) ChooseID(wish Wish, nowMs int64) (ID, error) {
	last := s.history.LastID
	next, ok := last.Next()
	id := wish.ID
	switch {
	case !ok:
		return ID{}, ErrExhausted
	case wish.AnyMs && uint64(nowMs) > last.Ms:
		id = ID{Ms: uint64(nowMs)}
	case wish.AnyMs, wish.AnySeq && wish.Ms == next.Ms:
		id = next
	}
	if !last.Less(id) {
		return ID{}, ErrIDTooSmall
	}
	return id, nil
}

// Add appends an entry under an ID from ChooseID. Pairs holds one or more
// names, each followed by its value.
func (s *Stream) Add(j *collection.Journal, id ID, pairs [][]byte) {
	op, strings, step := opAdd, pairs[1:], 2
	size := sizeOfEvery(strings, step)
	tail := s.tail()
	switch {
	case tail == nil || tail.used >= blockEntries || len(tail.data)+size >= blockBytes:
		op = opAddInNewBlock
		tail = s.openBlock(id, appendEvery(make([]byte, 0, 128), pairs, 2))
	case !tail.hasNames(pairs):
		op, strings, step = opAddWithNames, pairs, 1
		size = sizeOfEvery(strings, step)
	}
	j.Op(op).Uint(id.Ms - s.history.LastID.Ms).Uint(id.Seq)
	if op == opAddInNewBlock {
		j.Bytes(tail.names)
	}
	s.account(tail, -1)
	tail.startEntry(id, op == opAddWithNames, size)
	tail.data = appendEvery(tail.data, strings, step)
	s.added(tail)
	if j != nil { // Packed again, since reading the block back would wait for memory.
		j.Changes = appendEvery(j.Uint(uint64(size)).Changes, strings, step)
		j.ClientBytes += sizeOfEvery(pairs, 1)
	}
}

func (s *Stream) added(tail *block) {
	s.account(tail, 1)
	s.history.LastID = tail.last
	s.history.EntriesAdded++
}

func (s *Stream) tail() *block {
	if len(s.blocks) == 0 {
		return nil
	}
	return &s.blocks[len(s.blocks)-1]
}

// openBlock starts a block, which the caller must put an entry in.
func (s *Stream) openBlock(base ID, names []byte) *block {
	b := block{base: base, names: shareNames(names)}
	if tail := s.tail(); tail != nil && tail.live > 1 {
		// Entries tend to be alike, so the block will probably never have to grow.
		b.data = slices.Grow(b.data, min(len(tail.data)+len(tail.data)/16, blockBytes))
		b.heldBytes = cap(b.data)
	}
	s.appendBlock(&b)
	return s.tail()
}

func (s *Stream) appendBlock(b *block) {
	if len(s.blocks) == 0 {
		s.blocks = s.lone[:0]
	}
	if s.blocks = append(s.blocks, *b); len(s.blocks) > 1 {
		s.lone[0] = block{}
	}
	s.account(b, 1)
}

// blockOf returns the index of the only block that could hold id, or -1.
func (s *Stream) blockOf(id ID) int {
	return sort.Search(len(s.blocks), func(i int) bool { return id.Less(s.blocks[i].base) }) - 1
}

// Delete removes an entry and reports whether it was there.
func (s *Stream) Delete(j *collection.Journal, id ID) bool {
	if _, found := s.Find(id); !found {
		return false
	}
	i := s.blockOf(id)
	b := &s.blocks[i]
	s.account(b, -1)
	start, _ := b.seek(id)
	_, end := b.entryAt(start)
	switch {
	case b.live > 1 && start == 0:
		b.data = b.data[end:]
	case b.live > 1:
		b.data = slices.Concat(b.data[:start], b.data[end:])
		b.heldBytes = cap(b.data)
	}
	if b.live--; b.live == 0 {
		s.dropBlock(i)
	} else {
		s.account(b, 1)
	}
	if s.history.MaxDeletedID.Less(id) {
		s.history.MaxDeletedID = id
	}
	journalID(j.Op(opDelete), id)
	return true
}

func (s *Stream) dropBlock(i int) {
	switch {
	case len(s.blocks) == 1:
		s.blocks, s.lone[0] = nil, block{}
	case i == 0:
		s.blocks[0] = block{}
		s.blocks = s.blocks[1:]
	default:
		s.blocks = slices.Delete(s.blocks, i, i+1)
	}
}

// Trim says which of the oldest entries to remove.
type Trim struct {
	ByID   bool // Those before MinID, instead of those beyond MaxLen.
	MinID  ID
	MaxLen int64
	// WholeBlocks leaves some extra entries rather than split a block, and
	// removes no more than Limit, unless that is 0.
	WholeBlocks bool
	Limit       int64
}

// DefaultTrimLimit is the Limit when a client names none.
const DefaultTrimLimit = 100 * blockEntries

// Trim removes old entries and counts them.
func (s *Stream) Trim(j *collection.Journal, t Trim) int {
	count := 0
	for i := range s.blocks {
		b := &s.blocks[i]
		live := int(b.live)
		if t.Limit > 0 && int64(count+live) > t.Limit {
			break
		}
		excess := max(int64(s.length-count)-t.MaxLen, 0)
		if t.ByID && b.last.Less(t.MinID) || !t.ByID && excess >= int64(live) {
			count += live
			continue
		}
		switch {
		case t.WholeBlocks:
		case t.ByID:
			_, before := b.seek(t.MinID)
			count += before
		default:
			count += int(excess)
		}
		break
	}
	if count > 0 {
		s.dropOldest(count)
		j.Op(opTrim).Uint(uint64(count))
	}
	return count
}

func (s *Stream) dropOldest(count int) {
	for count > 0 {
		b := &s.blocks[0]
		s.account(b, -1)
		if int(b.live) <= count {
			count -= int(b.live)
			s.dropBlock(0)
			continue
		}
		for ; count > 0; count-- {
			_, next := b.entryAt(0)
			b.data = b.data[next:]
			b.live--
		}
		s.account(b, 1)
	}
}

// SetHistory replaces the counters. LastID must not be before the last entry.
func (s *Stream) SetHistory(j *collection.Journal, h History) {
	s.history = h
	journalHistory(j, h)
}

// Unknown stands for a count of entries that deletions have made impossible to tell.
const Unknown int64 = -1

// positionOf returns how many entries were ever added up to and including id, or Unknown.
func (s *Stream) positionOf(id ID) int64 {
	added := int64(min(s.history.EntriesAdded, math.MaxInt64))
	last, deleted, first := s.history.LastID, s.history.MaxDeletedID, s.FirstID()
	switch {
	case added == 0, s.length == 0 && !last.Less(id):
		return added
	case !id.IsZero() && id.Less(deleted):
		return Unknown
	case id == last:
		return added
	case last.Less(id), first.Less(id), !deleted.IsZero() && !deleted.Less(first):
		return Unknown
	case id == first:
		return added - int64(s.length) + 1
	}
	return added - int64(s.length)
}

// hasGapFrom reports whether an entry at or after id may have been deleted.
func (s *Stream) hasGapFrom(id ID) bool {
	deleted := s.history.MaxDeletedID
	return s.length > 0 && !deleted.IsZero() && !deleted.Less(id)
}
