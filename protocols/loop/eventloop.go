package loop

import (
	"encoding/binary"
	"errors"
	"runtime"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sys/unix"

	"kvsidecar/engine"
	"kvsidecar/protocols/loop/rawsocket"
)

// Replies go out in batches, each costing one write of the log. Sending before
// the turn is over lets the first clients work while the rest are served.
const (
	batchConns = 32
	batchBytes = 256 << 10
)

const (
	eventsPerPoll = 256
	forever       = time.Duration(-1)
	// Go's monitor takes the processor from a goroutine that has not yielded for
	// 10 ms, and then polls for a while, which costs a loop up to 7% of its CPU.
	yieldEvery = 6 * time.Millisecond
)

// eventLoop is one thread's share of the connections. Events and signals only
// set a connection's flags and schedule it; all work happens in visit and
// deliver. That is what makes a nested turn safe.
type eventLoop struct {
	server  *Server
	index   int
	epoll   int
	events  []unix.EpollEvent
	conns   map[int32]*Conn // By descriptor.
	started time.Time
	now     time.Duration // Since started, as of this turn.
	done    chan struct{}

	ready      []*Conn // Due a visit, from readyHead on.
	readyHead  int
	batch      []*Conn // Visited, and due a delivery.
	batchBytes int
	ahead      engine.Lookahead
	spareInbox []*Conn
	sweepTimer *time.Timer // Non-nil while a sweep is to come.
	stopping   bool

	assigned atomic.Int64

	mu       sync.Mutex // Guards what follows, which other goroutines write.
	inbox    []*Conn
	tasks    []func()
	doorbell int // An eventfd; negative once the loop has ended.
	asleep   bool
}

func newEventLoop(s *Server, index int) (*eventLoop, error) {
	epoll, err := unix.EpollCreate1(unix.EPOLL_CLOEXEC)
	if err != nil {
		return nil, err
	}
	doorbell, err := unix.Eventfd(0, unix.EFD_CLOEXEC|unix.EFD_NONBLOCK)
	if err != nil {
		return nil, errors.Join(err, unix.Close(epoll))
	}
	// Edge-triggered, each write to an eventfd is an event, so it is never read.
	event := unix.EpollEvent{Events: unix.EPOLLIN | unix.EPOLLET, Fd: -1}
	if err := unix.EpollCtl(epoll, unix.EPOLL_CTL_ADD, doorbell, &event); err != nil {
		return nil, errors.Join(err, unix.Close(epoll), unix.Close(doorbell))
	}
	return &eventLoop{
		server: s, index: index, epoll: epoll, doorbell: doorbell,
		events: make([]unix.EpollEvent, eventsPerPoll), conns: map[int32]*Conn{},
		started: time.Now(), done: make(chan struct{}),
	}, nil
}

func (l *eventLoop) run() {
	for yieldedAt := l.now; !l.stopping || l.assigned.Load() > 0; {
		if l.turn(forever); l.now-yieldedAt > yieldEvery {
			runtime.Gosched()
			yieldedAt = l.now
		}
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	_ = unix.Close(l.epoll)
	_ = unix.Close(l.doorbell)
	l.doorbell = -1
	close(l.done)
}

// turn visits each connection that has work, once, having waited up to patience
// for there to be one.
func (l *eventLoop) turn(patience time.Duration) {
	l.poll(patience)
	l.now = time.Since(l.started)
	l.readInbox()
	for due, readAhead := len(l.ready)-l.readyHead, 0; due > 0 && l.readyHead < len(l.ready); due-- {
		if readAhead == 0 {
			readAhead = l.readAhead(l.ready[l.readyHead:][:min(due, len(l.ready)-l.readyHead, batchConns)])
		}
		readAhead--
		c := l.ready[l.readyHead]
		l.readyHead++
		c.scheduled = false
		c.visit()
		if len(l.batch) >= batchConns || l.batchBytes >= batchBytes {
			l.sendBatch()
		}
	}
	l.sendBatch()
	waiting := copy(l.ready, l.ready[l.readyHead:])
	clear(l.ready[waiting:])
	l.ready, l.readyHead = l.ready[:waiting], 0
}

// readAhead reads for some leading connections, at least one, before any of them
// is served, so that the cache misses of their requests overlap. It returns how many.
func (l *eventLoop) readAhead(conns []*Conn) (count int) {
	if len(conns) == 1 {
		return 1
	}
	defer l.ahead.Prefetch()
	for _, c := range conns {
		// Much input is best served while it is still in the CPU's cache.
		if count++; c.readAhead(&l.ahead) > smallReadBytes {
			break
		}
	}
	return count
}

func (l *eventLoop) nestedTurn(patience time.Duration) {
	l.sendBatch()
	l.turn(max(patience, 0))
}

func (l *eventLoop) poll(patience time.Duration) {
	var n int
	if patience != 0 && l.readyHead == len(l.ready) && l.fallAsleep() {
		timeoutMs := -1
		if patience != forever {
			timeoutMs = int(max(patience.Milliseconds(), 1))
		}
		n, _ = unix.EpollWait(l.epoll, l.events, timeoutMs) // Only a signal can fail it.
	} else {
		n = rawsocket.Poll(l.epoll, l.events)
	}
	for _, event := range l.events[:max(n, 0)] {
		if c := l.conns[event.Fd]; c != nil {
			c.socket.note(event.Events)
			l.schedule(c)
		}
	}
}

// fallAsleep reports whether the inbox is empty, and if so has the next post ring.
func (l *eventLoop) fallAsleep() bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.asleep = len(l.inbox) == 0 && len(l.tasks) == 0
	return l.asleep
}

// post has the loop look at a connection's signals.
func (l *eventLoop) post(c *Conn) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.inbox = append(l.inbox, c)
	l.ringLocked()
}

// submit has the loop run task.
func (l *eventLoop) submit(task func()) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.tasks = append(l.tasks, task)
	l.ringLocked()
}

func (l *eventLoop) ringLocked() {
	if l.asleep && l.doorbell >= 0 {
		l.asleep = false
		var one [8]byte
		binary.NativeEndian.PutUint64(one[:], 1)
		_, _ = unix.Write(l.doorbell, one[:]) // It would take 2^64 rings to fail.
	}
}

func (l *eventLoop) readInbox() {
	l.mu.Lock()
	inbox, tasks := l.inbox, l.tasks
	l.inbox, l.tasks, l.asleep = l.spareInbox, nil, false
	l.mu.Unlock()
	for _, c := range inbox {
		signals := c.signals.Swap(0)
		if signals&signalOpen != 0 {
			l.register(c)
		}
		c.runnable = c.runnable || signals&signalWake != 0
		c.killed = c.killed || signals&signalKill != 0
		l.schedule(c)
	}
	clear(inbox)
	l.spareInbox = inbox[:0]
	for _, task := range tasks {
		task()
	}
}

func (l *eventLoop) register(c *Conn) {
	event := unix.EpollEvent{Events: inputEvents, Fd: int32(c.socket.fd)}
	if err := unix.EpollCtl(l.epoll, unix.EPOLL_CTL_ADD, c.socket.fd, &event); err != nil {
		l.server.log.Error("cannot watch a new connection", "error", err)
		c.killed = true
	}
	l.conns[event.Fd] = c
	c.openedAt, c.activeAt = time.Now(), l.now
	l.planSweep()
}

func (l *eventLoop) schedule(c *Conn) {
	if !c.scheduled {
		c.scheduled = true
		l.ready = append(l.ready, c)
	}
}

// sendBatch has the log written, then delivers to the connections just visited.
func (l *eventLoop) sendBatch() {
	if len(l.batch) == 0 {
		return
	}
	store := l.server.store
	store.Flush()
	released, err := store.Released()
	for _, c := range l.batch {
		c.batched = false
		c.deliver(released, err)
	}
	clear(l.batch)
	l.batch, l.batchBytes = l.batch[:0], 0
}
