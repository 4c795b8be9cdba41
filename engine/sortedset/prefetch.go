package sortedset

import (
	"kvsidecar/engine/collection"
	"kvsidecar/engine/internal/packed"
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
	if p.Entry != nil {
		_, key := packed.Pair(p.Entry)
		z.ranked.PrefetchLeaf(uint64(readKey(key)))
		return false
	}
	if p.Step == 0 && p.Score != nil {
		if score, ok := number.ParseFloat(p.Score); ok {
			z.ranked.PrefetchLeaf(uint64(keyOf(score)))
		}
	}
	return z.scores.Prefetch(p) || p.Entry != nil && p.Score != nil
}
