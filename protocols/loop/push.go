package loop

import (
	"sync"
	"sync/atomic"

	"kvsidecar/engine"
)

const (
	// SharedBytes is the size from which a message is not copied for each of its receivers.
	SharedBytes = 16 << 10
	// unchargedPushBytes of copies may wait for a connection without being reserved.
	unchargedPushBytes = 2 << 10
	// A handler yields once it has pushed fanOutFactor times its share of output.
	fanOutFactor = 32
)

// A Message is a push that many connections may get. Its first byte may be changed between them.
type Message struct{ Head, body []byte }

// NewMessage keeps a frame of SharedBytes or more for good, and borrows a shorter one.
func NewMessage(frame []byte) Message {
	if len(frame) < SharedBytes {
		return Message{Head: frame}
	}
	return Message{frame[:1], frame[1:]}
}

// pushes is what other goroutines have queued for a connection.
type pushes struct {
	waiting atomic.Bool

	mu         sync.Mutex
	limitBytes int64
	refused    bool // The handler has had its last call.
	pushQueue
}

type pushQueue struct {
	copied               *buffer // Nil when the queue is empty.
	bodies               []sharedBody
	bytes, reservedBytes int64
	seq                  engine.Seq
}

// A sharedBody goes after so many of the copied bytes.
type sharedBody struct {
	after int
	bytes []byte
}

// Push queues a message, to be sent between replies once the store has released
// seq. It is safe from any goroutine, even under the store's locks.
func (c *Conn) Push(m Message, seq engine.Seq) {
	p := &c.pushes
	p.mu.Lock()
	if p.refused || c.output.overflowed.Load() {
		p.mu.Unlock()
		return
	}
	first := p.copied == nil
	// A loop that is busy cannot apply the limits, so they are applied here too.
	fits := p.add(c.loop.server.store, m) && (p.limitBytes == 0 || p.bytes <= p.limitBytes)
	if p.seq = max(p.seq, seq); !fits {
		c.output.overflowed.Store(true)
	} else if first {
		p.waiting.Store(true)
	}
	p.mu.Unlock()
	if first || !fits {
		c.signal(signalSend)
	}
}

func (q *pushQueue) add(store Store, m Message) (fits bool) {
	if old := q.copied; old == nil {
		q.copied = newBuffer(len(m.Head))
	} else if old.room() < len(m.Head) {
		q.copied = old.copyTo(max(old.len()+len(m.Head), min(4*old.len(), 2*old.len()+replyBytes)))
		old.release()
	}
	if more := int64(cap(q.copied.data)) - unchargedPushBytes - q.reservedBytes; more > 0 {
		if !store.ReserveMemory(more) {
			return false
		}
		q.reservedBytes += more
	}
	q.copied.data = append(q.copied.data, m.Head...)
	if q.bytes += int64(len(m.Head) + len(m.body)); m.body != nil {
		q.bodies = append(q.bodies, sharedBody{q.copied.len(), m.body})
	}
	return true
}

func (q *pushQueue) discard(store Store) {
	if q.copied != nil {
		q.copied.release()
	}
	if q.reservedBytes > 0 {
		store.ReleaseMemory(q.reservedBytes)
	}
	*q = pushQueue{}
}

// NoteFanOut counts what the handler has pushed to others towards the end of its
// turn, so that a pipeline of messages gives their receivers time to send them.
func (c *Conn) NoteFanOut(bytes int) { c.output.spent += bytes / fanOutFactor }

// TakePushes appends the queued pushes to Out. The loop does so before and
// after each Serve; a handler calls it between replies where the order matters,
// as before confirming an unsubscription. With nothing queued it costs one load.
func (c *Conn) TakePushes() {
	if c.pushes.waiting.Load() {
		c.takePushes()
	}
}

func (c *Conn) takePushes() {
	p := &c.pushes
	p.mu.Lock()
	defer p.mu.Unlock()
	defer p.discard(c.loop.server.store)
	if p.waiting.Store(false); p.copied == nil || c.output.overflowed.Load() {
		return
	}
	copied, taken := p.copied.bytes(), 0
	for _, body := range p.bodies {
		c.Out, taken = append(append(c.Out, copied[taken:body.after]...), body.bytes...), body.after
	}
	c.Out = append(c.Out, copied[taken:]...)
	c.output.gate = max(c.output.gate, p.seq)
}

func (c *Conn) refusePushes() {
	p := &c.pushes
	p.mu.Lock()
	defer p.mu.Unlock()
	p.refused = true
	p.discard(c.loop.server.store)
}
