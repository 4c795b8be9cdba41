package resp

import (
	"cmp"
	"slices"
	"sync"

	"kvsidecar/engine"
)

// blockingTable queues blocked clients by key, oldest first.
//
// A change to such a key marks its queue ready on the writer's loop, which serves
// the waiters straight after its transaction, wherever they are connected. So a
// pipeline that pushes and then pops loses to them, as it does in Redis. A change
// through another protocol is left to the loop of the oldest waiter.
//
// Locks nest in this order: the store's, a waiter's, the table's.
type blockingTable struct {
	server *Server

	mu         sync.Mutex
	queues     keyMap[*waitQueue]
	lastTicket uint64
	observer   observer
}

type waitQueue struct {
	ns      engine.Namespace
	name    string
	waiters []*waiter // By ticket.
	orGone  int       // Those of them that the key's removal wakes too.
	readyOn *loopState
}

func (t *blockingTable) init(s *Server) {
	t.server, t.queues = s, keyMap[*waitQueue]{}
	t.observer = observer{store: s.store, fn: t.observe}
}

// add is called inside the transaction that found nothing, so no change is missed.
func (t *blockingTable) add(w *waiter, keys []engine.Key) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.lastTicket++
	w.ticket = t.lastTicket
	for _, key := range keys {
		q := t.queues[key.NS].byName[string(key.Name)]
		if q == nil {
			q = &waitQueue{ns: key.NS, name: string(key.Name)}
			t.queues.put(q.ns, q.name, q)
		} else if q.waiters[len(q.waiters)-1] == w {
			continue
		}
		q.waiters = append(q.waiters, w)
		w.queues = append(w.queues, q)
		if w.orGone {
			q.orGone++
		}
	}
	t.observer.set(len(t.queues) > 0)
}

func (t *blockingTable) remove(w *waiter) {
	t.mu.Lock()
	defer t.mu.Unlock()
	for _, q := range w.queues {
		if q.waiters = without(q.waiters, w); len(q.waiters) == 0 {
			t.queues.remove(q.ns, q.name)
		}
		if w.orGone {
			q.orGone--
		}
	}
	t.observer.set(len(t.queues) > 0)
}

func (t *blockingTable) observe(effects []engine.Effect) {
	t.mu.Lock()
	defer t.mu.Unlock()
	for i := range effects {
		e := &effects[i]
		t.queues.touchedBy(e, func(q *waitQueue) {
			switch {
			case e.Kind != engine.Changed && e.Kind != engine.Swapped && q.orGone == 0:
			case e.Owner != 0:
				q.markReadyLocked(t.server.loops[ownerLoop(e.Owner)])
			default:
				q.entrustLocked()
			}
		})
	}
}

func (q *waitQueue) markReadyLocked(l *loopState) {
	if q.readyOn != l {
		q.readyOn = l
		l.ready = append(l.ready, q)
		l.hasReady.Store(true)
	}
}

// entrustLocked has the oldest waiter's loop serve the queue.
func (q *waitQueue) entrustLocked() {
	if len(q.waiters) > 0 {
		oldest := q.waiters[0].client
		q.markReadyLocked(oldest.loop)
		oldest.wake()
	}
}

// nextReady takes a ready queue from the loop's list, or returns nil.
func (t *blockingTable) nextReady(l *loopState) *waitQueue {
	t.mu.Lock()
	defer t.mu.Unlock()
	if len(l.ready) == 0 {
		l.hasReady.Store(false)
		return nil
	}
	q := l.ready[0]
	l.ready[0], l.ready = nil, l.ready[1:]
	if q.readyOn == l {
		q.readyOn = nil
	}
	return q
}

// nextWaiter returns the oldest waiter after a ticket, or nil.
func (t *blockingTable) nextWaiter(q *waitQueue, after uint64, keyGone bool) *waiter {
	t.mu.Lock()
	defer t.mu.Unlock()
	i, _ := slices.BinarySearchFunc(q.waiters, after+1, func(w *waiter, ticket uint64) int { return cmp.Compare(w.ticket, ticket) })
	if i == len(q.waiters) || keyGone && q.orGone == 0 {
		return nil
	}
	return q.waiters[i]
}

// serveBlocked serves the waiters whose keys this loop has been told of. It must
// not be called inside a transaction.
func (w *worker) serveBlocked() {
	if w.loop.hasReady.Load() {
		w.serveReadyQueues()
	}
}

func (w *worker) serveReadyQueues() {
	t := &w.server.blocking
	for q := t.nextReady(w.loop); q != nil; q = t.nextReady(w.loop) {
		w.serveQueue(q, 0)
	}
}

// Every reader of a stream gets its own copy of an entry. After maxWokenBytes of
// them, the next reader waits for a turn of its loop, in which those are sent.
const maxWokenBytes = 4 << 20

// serveQueue tries the waiters after a ticket, in order.
func (w *worker) serveQueue(q *waitQueue, after uint64) {
	t, proxy := &w.server.blocking, w.loop.proxy
	defer proxy.Idle()
	w.wokenBytes = 0
	for b := t.nextWaiter(q, after, false); b != nil; {
		if b.holding == engine.TypeStream && w.wokenBytes > maxWokenBytes && b.delegate() {
			return
		}
		proxy.Owner = ownerOf(b.client.id, w.loop)
		keyGone, err := b.attempt(w, proxy, q)
		if err != nil && b.delegate() {
			return
		}
		b = t.nextWaiter(q, b.ticket, keyGone)
	}
}

// passOn gives those behind b their turn, after b has held them up.
func (w *worker) passOn(b *waiter) {
	for _, q := range b.queues {
		w.serveQueue(q, b.ticket)
	}
	w.serveBlocked()
}
