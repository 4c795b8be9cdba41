package collection

// Part is where in a collection a command works.
type Part uint8

const (
	// Anywhere is all that is known of most commands.
	Anywhere Part = iota
	// Named is the Member of the Probe.
	Named
	// Head is the first element, or the lowest score.
	Head
	// Tail is the last element, or the highest score.
	Tail
)

// Probe runs ahead of a command, to bring what it will touch into the
// processor's cache. It is only a guess, and changes no result.
type Probe struct {
	Part   Part
	Writes bool
	// Member is a field or member, and Score the text of one that it may be given.
	Member, Score []byte
	// Repeat counts the commands on the same key that come just before.
	Repeat int
	// Step counts the calls of Prefetch so far.
	Step int
	// Hash is the Member's and Entry is where it seems to be, once a step has found out.
	Hash  uint64
	Entry []byte
}
