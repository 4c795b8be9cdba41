package feed

import (
	"cmp"
	"slices"

	"kvsidecar/engine"
	"kvsidecar/engine/internal/latch"
)

const (
	// scanKeys is how many keys are looked at under one hold of the locks.
	scanKeys = 512
	// windowBytesPerKey raises the window for a large namespace, so that the
	// number of passes over it stays about constant.
	windowBytesPerKey = 4
)

// candidate is a key that belongs in the initial state unless it has changed.
type candidate struct {
	revision   engine.Seq
	start, end int // of its name in window.names
}

const candidateBytes = 24

// window holds the keys with the lowest revisions in a range. The index is in
// no such order, so a state that does not fit is sent in several passes.
type window struct {
	// after and through bound the range. through falls when the window is full.
	after, through engine.Seq
	candidates     []candidate
	names          []byte
}

func (w *window) offer(name []byte, info engine.Info) {
	if info.Type == engine.TypeString && info.Revision > w.after && info.Revision <= w.through {
		w.candidates = append(w.candidates, candidate{info.Revision, len(w.names), len(w.names) + len(name)})
		w.names = append(w.names, name...)
	}
}

func (w *window) name(c candidate) []byte { return w.names[c.start:c.end] }

func (w *window) sizeBytes() int { return len(w.candidates)*candidateBytes + len(w.names) }

func (w *window) heldBytes() int64 { return int64(cap(w.candidates)*candidateBytes + cap(w.names)) }

// narrow drops about the later half of the candidates, in place.
func (w *window) narrow() {
	const samples = 63
	revisions := make([]engine.Seq, samples)
	for i := range revisions {
		revisions[i] = w.candidates[i*len(w.candidates)/samples].revision
	}
	slices.Sort(revisions)
	w.through = revisions[samples/2]

	all := *w
	w.candidates, w.names = w.candidates[:0], w.names[:0]
	for _, c := range all.candidates {
		w.offer(all.name(c), engine.Info{Type: engine.TypeString, Revision: c.revision})
	}
}

// sorted also drops the repeats that a scan may make.
func (w *window) sorted() []candidate {
	slices.SortFunc(w.candidates, func(a, b candidate) int { return cmp.Compare(a.revision, b.revision) })
	return slices.CompactFunc(w.candidates, func(a, b candidate) bool { return a.revision == b.revision })
}

// sendPrefixState sends the matching strings that have not changed since c.until.
func (c *catchUp) sendPrefixState() error {
	w := &window{}
	defer func() { c.store().ReleaseMemory(c.windowChargeBytes) }()
	for w.through < c.until {
		*w = window{after: w.through, through: c.until, candidates: w.candidates[:0], names: w.names[:0]}
		if err := c.fill(w); err != nil {
			return err
		}
		if err := c.sendWindow(w); err != nil {
			return err
		}
	}
	return nil
}

// fill makes one pass over the matching keys.
func (c *catchUp) fill(w *window) error {
	walk := walk{ns: c.ns, prefix: []byte(c.names[0])}
	for !walk.done {
		if len(walk.prefix) > 0 {
			select {
			case <-c.store().Order(c.ns):
			case <-c.ctx.Done():
			}
		}
		limitBytes := c.feed.opts.WindowBytes
		err := c.do(&engine.Plan{Access: engine.AllKeys}, func(tx *engine.Tx) error {
			limitBytes = max(limitBytes, int(tx.Count(c.ns))*windowBytesPerKey)
			walk.step(tx, w.offer)
			return nil
		})
		if err != nil {
			return err
		}
		if more := w.heldBytes() - c.windowChargeBytes; more > spareBytes {
			if c.store().ReserveMemory(more) {
				c.windowChargeBytes += more
			} else {
				limitBytes = max(int(c.windowChargeBytes), spareBytes)
			}
		}
		if w.sizeBytes() > limitBytes {
			w.narrow()
		}
		if !walk.done {
			latch.Yield()
		}
	}
	return nil
}

// walk visits the keys with a prefix, a few in each transaction. For the empty
// prefix it scans, which spares the namespace the cost of an order.
type walk struct {
	ns     engine.Namespace
	prefix []byte
	from   []byte
	cursor uint64
	done   bool
}

func (w *walk) step(tx *engine.Tx, visit func([]byte, engine.Info)) {
	if len(w.prefix) == 0 {
		w.cursor = tx.Scan(w.ns, w.cursor, scanKeys, visit)
		w.done = w.cursor == 0
		return
	}
	left := scanKeys
	ordered := tx.Ascend(w.ns, w.prefix, w.from, func(name []byte, info engine.Info) bool {
		if left--; left < 0 {
			w.from = slices.Clone(name)
			return false
		}
		visit(name, info)
		return true
	})
	w.done = ordered && left >= 0
}

func (c *catchUp) sendWindow(w *window) error {
	if len(w.candidates) == 0 {
		return nil
	}
	if err := c.secureOmissions(); err != nil {
		return err
	}
	keys := make([]engine.Key, 0, min(len(w.candidates), loadKeys))
	for chunk := range slices.Chunk(w.sorted(), loadKeys) {
		keys = keys[:0]
		for _, candidate := range chunk {
			keys = append(keys, c.store().Key(c.ns, w.name(candidate), false))
		}
		if err := c.sendUnchanged(keys); err != nil {
			return err
		}
	}
	return nil
}
