package cache

import "kvsidecar/engine/internal/offheap"

// queue is a first-in, first-out run of items.
type queue struct {
	pages []queuePage
	head  int // The offset of the oldest item in pages[0].
	// bytes is everything from head to tail, plus the objects that stand in
	// line here; deadBytes is the part of it in dead items.
	bytes, deadBytes int64
	ghosts           ghosts
}

type queuePage struct {
	page offheap.Page
	end  uint32
}

func (p queuePage) handle(offset int) uint32 {
	return uint32(p.page)*(pageBytes/itemUnit) + uint32(offset/itemUnit)
}

func (q *queue) empty() bool { return len(q.pages) == 0 }

// push makes room for an item at the tail.
func (q *queue) push(pool *Pool, span int) (handle uint32) {
	if q.empty() || int(q.pages[len(q.pages)-1].end)+span > pageBytes {
		if !q.empty() {
			q.bytes += int64(pageBytes - q.pages[len(q.pages)-1].end)
		}
		q.pages = append(q.pages, queuePage{page: pool.Take()})
	}
	tail := &q.pages[len(q.pages)-1]
	handle = tail.handle(int(tail.end))
	tail.end += uint32(span)
	q.bytes += int64(span)
	return handle
}

func (q *queue) oldest(pool *Pool) *item { return pool.item(q.pages[0].handle(q.head)) }

// pop removes the oldest item, which must be dead.
func (q *queue) pop(pool *Pool) {
	span := q.oldest(pool).span()
	q.head += span
	q.bytes -= int64(span)
	q.deadBytes -= int64(span)
	if first := q.pages[0]; q.head == int(first.end) {
		if q.pages, q.head = q.pages[1:], 0; !q.empty() {
			q.bytes -= int64(pageBytes - first.end)
		}
		pool.Free(first.page)
	}
}

// wasteful reports whether dead items take more than one part in every parts.
func (q *queue) wasteful(parts int64) bool {
	return q.deadBytes > pageBytes && q.deadBytes*parts > q.bytes
}
