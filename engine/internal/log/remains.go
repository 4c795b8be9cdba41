package log

import (
	"maps"
	"math"
	"slices"

	"kvsidecar/engine/internal/manifest"
	"kvsidecar/engine/internal/segment"
	"kvsidecar/engine/internal/varint"
)

// Remains is what the segments that are left say about the store, and what they
// leave in doubt. It is given them, and the losses between them, in order.
type Remains struct {
	Catalog manifest.Catalog
	// Unnamed are the spaces with records whose namespace is lost, newest first.
	Unnamed []segment.SpaceID
	// Evicted are the revisions of all the evictions that are still in the log.
	Evicted []segment.Seq

	// horizons has, for each type, the newest Seq of a record that may be lost and
	// that a key of that type would miss.
	horizons [8]segment.Seq
	// unbounded is the reach of losses of which no later record has been seen.
	unbounded   segment.Reach
	deathsKnown bool
	oldest      map[segment.ID]segment.Seq
	newest      segment.Seq
	// named says of each space in use whether its name was ever found.
	named map[segment.SpaceID]bool
}

func newRemains(committed manifest.Catalog, deathsKnown bool) Remains {
	spaces := map[string]segment.SpaceID{}
	maps.Copy(spaces, committed.Spaces)
	committed.Spaces = spaces
	return Remains{
		Catalog: committed, deathsKnown: deathsKnown, newest: committed.Seq,
		oldest: map[segment.ID]segment.Seq{}, named: map[segment.SpaceID]bool{},
	}
}

func (m *Remains) noteLoss(id segment.ID, reach segment.Reach) {
	if id.Survivors() {
		m.doubt(reach, m.latest(reach))
	} else {
		m.unbounded |= reach
	}
}

// latest bounds a loss that no record follows. Only a commit states a reach.
func (m *Remains) latest(reach segment.Reach) segment.Seq {
	if reach == segment.ReachesAll {
		return math.MaxUint64
	}
	return m.Catalog.Seq
}

func (m *Remains) doubt(reach segment.Reach, horizon segment.Seq) {
	for t := range m.horizons {
		if reach.Includes(uint8(t)) {
			m.horizons[t] = max(m.horizons[t], horizon)
		}
	}
}

func (m *Remains) walk(footer segment.Footer) error {
	return footer.Walk(func(r *segment.Record, _ segment.Place) bool {
		m.newest = max(m.newest, r.Seq)
		if r.Space > m.Catalog.LastSpace {
			m.named[r.Space] = m.named[r.Space] || r.Kind == segment.Bind
		}
		if !footer.ID.Survivors() {
			if m.oldest[footer.ID] == 0 {
				m.oldest[footer.ID] = r.Seq
			}
			m.follow(r)
		}
		return true
	})
}

func (m *Remains) follow(r *segment.Record) {
	memo, contents := r.Memo()
	restates := (memo == segment.RunPreface || memo == segment.SegmentPreface) && len(contents) > 0
	// A loss of unknown reach may have swapped namespaces, so it lasts until they are restated.
	if m.unbounded != 0 && (restates || m.unbounded != segment.ReachesAll) {
		m.doubt(m.unbounded, r.Seq-1)
		m.unbounded = 0
	}
	switch {
	case memo == segment.Evictions:
		m.Evicted = segment.ReadSeqs(m.Evicted, contents)
	case r.Seq <= m.Catalog.Seq:
	case restates:
		c := varint.NewReader(contents)
		m.Catalog.Spaces = manifest.ReadSpaces(&c)
		for _, id := range m.Catalog.Spaces {
			m.named[id] = true
		}
	case r.Kind == segment.Bind:
		maps.DeleteFunc(m.Catalog.Spaces, func(name string, id segment.SpaceID) bool { return name == string(r.Key) || id == r.Space })
		if r.Space != 0 {
			m.Catalog.Spaces[string(r.Key)] = r.Space
		}
	}
}

func (m *Remains) finish() {
	m.doubt(m.unbounded, m.latest(m.unbounded))
	for _, id := range slices.Backward(slices.Sorted(maps.Keys(m.named))) {
		// After a restatement, a space without a name is one that was flushed.
		if !m.named[id] && m.unbounded == segment.ReachesAll {
			m.Unnamed = append(m.Unnamed, id)
		}
		m.Catalog.LastSpace = max(m.Catalog.LastSpace, id)
	}
}

// Doubts reports whether a lost record may have changed, replaced or deleted a key.
func (m *Remains) Doubts(valueType uint8, revision segment.Seq, base segment.Place, changes []segment.Place) bool {
	// Without the deaths, changes that reclaim merged are there beside their originals.
	if !m.deathsKnown && slices.ContainsFunc(changes, func(p segment.Place) bool { return p.Segment.Survivors() }) {
		return true
	}
	based := revision
	if len(changes) > 0 {
		based = max(m.oldest[base.Segment], 1)
	}
	return based <= m.horizons[valueType]
}
