package packed

import "math/rand/v2"

// Population is a Table or a Rope.
type Population interface {
	Len() int
	Pick() (c *Chunk, index int)
	Chunks(yield func(*Chunk) bool)
}

// Sample visits count entries chosen at random. If they must be distinct there
// must be that many, and if not there must be one.
func Sample(p Population, count int, distinct bool, visit func(entry []byte)) {
	if distinct && count > 1 && count > p.Len()/8 {
		sampleInOrder(p, count, visit)
		return
	}
	type pick struct {
		chunk *Chunk
		index int
	}
	seen := map[pick]bool{}
	for count > 0 {
		c, i := p.Pick()
		if distinct {
			if seen[pick{c, i}] {
				continue
			}
			seen[pick{c, i}] = true
		}
		visit(c.At(i))
		count--
	}
}

// sampleInOrder suits a large share of the entries, where picks would often repeat.
func sampleInOrder(p Population, count int, visit func(entry []byte)) {
	left := p.Len()
	for c := range p.Chunks {
		for i := range c.Len() {
			if rand.IntN(left) < count {
				visit(c.At(i))
				count--
			}
			left--
		}
	}
}
