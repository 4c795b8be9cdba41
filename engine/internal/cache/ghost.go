package cache

const (
	// A ghost is remembered until about a cacheful has left its queue after it.
	ghostEpochs = 32
	// A ghost younger than nearMiss would have been a hit in a slightly longer queue.
	nearMiss = 4
	// adaptItems is how far one near miss moves the boundary between the queues.
	adaptItems = 8
	// Odd stamps are the small queue's, and even ones the main queue's.
	ghostStamps = firstHandle/2 - 1
)

// ghosts dates a queue's evictions.
type ghosts struct {
	epoch      uint32
	epochBytes int64
	// typicalBytes is a running mean of the evicted items' sizes.
	typicalBytes int64
}

func (g *ghosts) stamp(main bool, bytes, share int64) uint32 {
	g.typicalBytes += (bytes - g.typicalBytes + 7) / 8
	if g.epochBytes += bytes; g.epochBytes > share/ghostEpochs {
		g.epoch, g.epochBytes = (g.epoch+1)%ghostStamps, 0
	}
	if main {
		return 2*g.epoch + 2
	}
	return 2*g.epoch + 1
}

// recall reports whether an evicted value that is wanted again skips probation.
//
// With a fixed tenth for the small queue, every key of a new working set has to
// miss twice, and the cache adapts more slowly than LRU. So each near miss moves
// the boundary in favour of the queue that had it.
func (c *Cache[V]) recall(stamp uint32, share int64) bool {
	g, step := &c.small.ghosts, c.small.ghosts.typicalBytes*adaptItems
	if stamp%2 == 0 {
		g, step = &c.main.ghosts, -c.main.ghosts.typicalBytes*adaptItems
	}
	age := (g.epoch + ghostStamps - (stamp-1)/2) % ghostStamps
	if age < nearMiss {
		c.smallExtra = max(0, min(c.smallExtra+step, mostExtra(share)))
	}
	return age < ghostEpochs
}

// mostExtra leaves the main queue as much as the small one has at least.
func mostExtra(share int64) int64 { return share - 2*share/smallShare }
