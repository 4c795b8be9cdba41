package resp

import (
	"slices"

	"kvsidecar/engine"
	"kvsidecar/engine/number"
)

// keyRange gives the positions of a command's keys, as COMMAND reports them.
// A negative last counts from the end.
type keyRange struct{ first, last, step int }

var (
	oneKey   = keyRange{1, 1, 1}
	twoKeys  = keyRange{1, 2, 1}
	everyKey = keyRange{1, -1, 1}
)

// A keyFinder appends the positions of a request's keys. The request has passed
// only the arity check: if it is malformed, the finder leaves out what it cannot
// place and the handler reports the error.
type keyFinder func(positions []int, args [][]byte) []int

// countedKeys finds the keys at the fixed positions, then those that follow a
// count of them at countAt, as in ZUNIONSTORE and EVAL.
func countedKeys(countAt int, fixed ...int) keyFinder {
	return func(positions []int, args [][]byte) []int {
		positions = append(positions, fixed...)
		if count, ok := number.ParseInt(args[countAt]); ok && count < int64(len(args)-countAt) {
			for i := range count {
				positions = append(positions, countAt+1+int(i))
			}
		}
		return positions
	}
}

// keyPositions appends the positions of the request's keys.
func (c *command) keyPositions(positions []int, args [][]byte) []int {
	if c.findKeys != nil {
		return c.findKeys(positions, args)
	}
	if c.keys.first == 0 {
		return positions
	}
	last := c.keys.last
	if last < 0 {
		last += len(args)
	}
	for at := c.keys.first; at <= min(last, len(args)-1); at += c.keys.step {
		positions = append(positions, at)
	}
	return positions
}

// A keyMask picks among a command's keys.
type keyMask uint8

const (
	loadFirst keyMask = 1 << iota
	loadRest
	loadAll = loadFirst | loadRest
)

// A keyPlan works out what a request will touch, before any lock is taken.
type keyPlan struct {
	store *engine.Store
	args  [][]byte
	db    int
	// keys are the request's, in order. adjust may set their Load, replace them or add to them.
	keys   []engine.Key
	access engine.Access

	positions []int
}

// add declares one more key, perhaps in another database.
func (p *keyPlan) add(db int, name []byte, load bool) {
	p.keys = append(p.keys, p.store.Key(engine.DB(db), name, load))
}

// build appends the request's keys to dst and leaves its needs in p.access.
func (p *keyPlan) build(dst []engine.Key, cmd *command, args [][]byte, db int, ns engine.Namespace) []engine.Key {
	start := len(dst)
	p.access = cmd.access
	switch {
	case cmd.is(flagOneKey):
		dst = extended(dst, 1)
		p.store.SetKey(&dst[start], ns, args[1], cmd.load&loadFirst != 0)
	case cmd.keys.first != 0 || cmd.findKeys != nil:
		p.positions = cmd.keyPositions(p.positions[:0], args)
		dst = extended(dst, len(p.positions))
		which := loadFirst
		for i, at := range p.positions {
			p.store.SetKey(&dst[start+i], ns, args[at], cmd.load&which != 0)
			which = loadRest
		}
	}
	if cmd.adjust == nil {
		return dst
	}
	p.args, p.db, p.keys = args, db, dst[start:]
	cmd.adjust(p)
	return append(dst[:start], p.keys...)
}

// extended adds n elements with stale contents, to be filled in place. Appending
// a struct that was just built stalls the processor as it reads its own stores.
func extended[T any](s []T, n int) []T {
	if n > cap(s)-len(s) {
		s = slices.Grow(s, n)
	}
	return s[:len(s)+n]
}
