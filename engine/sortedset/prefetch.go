package sortedset

import (
	"kvsidecar/engine/collection"
	"kvsidecar/engine/number"
)

// Prefetch implements collection.Value.
func (z *SortedSet) Prefetch(p *collection.Probe) bool {
	if z.scores == nil || p.Part == collection.Anywhere {
		return z.ranked.Prefetch(p)
	}
	if p.Part != collection.Named {
		// The same command just before will have taken the members nearer the end.
		rank := min(p.Repeat, z.Len()-1)
		if p.Part == collection.Tail {
			rank = z.Len() - 1 - rank
		}
		p.Part = collection.Named
		p.Member, _ = z.At(rank)
	}
	if z.scores.Prefetch(p) {
		return true
	}
	if p.Score == nil {
		return false
	}
	if score, ok := number.ParseFloat(p.Score); ok {
		z.ranked.PrefetchLeaf(uint64(keyOf(score)))
	}
	return false
}
