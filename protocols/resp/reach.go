package resp

import (
	"kvsidecar/engine"
	"kvsidecar/engine/collection"
)

// A reach says where in a collection a command works, so that a pipeline can
// prefetch it. member and score are positions of arguments, or 0. They count from
// the end if negative, and the command's arity must guarantee them.
type reach struct {
	part          collection.Part
	member, score int8
}

var (
	firstMember = reach{part: collection.Named, member: 2}
	lastMember  = reach{part: collection.Named, member: -1}
	lastScored  = reach{part: collection.Named, member: -1, score: -2}
	atHead      = reach{part: collection.Head}
	atTail      = reach{part: collection.Tail}
)

// Describe implements engine.Batch.
func (b *batch) Describe(key int, probe *collection.Probe) {
	// Most requests have one key, so the search seldom moves.
	i := min(key, len(b.requests)-1)
	for b.requests[i].firstKey > key {
		i--
	}
	for b.requests[i].endKey <= key {
		i++
	}
	r := &b.requests[i]
	args, reach := b.args[r.firstArg:r.endArg], r.cmd.reach
	probe.Part, probe.Writes = reach.part, r.access&engine.Writes != 0
	probe.Member, probe.Score = argumentAt(args, reach.member), argumentAt(args, reach.score)
}

func argumentAt(args [][]byte, position int8) []byte {
	switch {
	case position > 0:
		return args[position]
	case position < 0:
		return args[len(args)+int(position)]
	}
	return nil
}
