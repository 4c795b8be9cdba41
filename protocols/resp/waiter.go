package resp

import (
	"bytes"
	"errors"
	"slices"
	"sync"
	"time"

	"kvsidecar/engine"
	"kvsidecar/protocols/resp/reply"
)

// A waiter is a blocked command, in a form that any loop can run.
type waiter struct {
	client    *client
	cmd       *command
	db        int
	plan      engine.Plan
	holding   engine.Type
	orGone    bool
	tracked   bool
	deadline  time.Duration // On the server's clock; 0 for none.
	onTimeout func(*reply.Writer)
	heldBytes int

	ticket uint64
	queues []*waitQueue

	mu        sync.Mutex // Guards what follows.
	args      [][]byte
	out       reply.Writer
	seen      engine.Seq
	done      bool
	delegated bool // Its own loop is to run it, and those behind it wait for that.
}

// block suspends the client on the worker's call, whose transaction is still open.
func (cl *client) block(w *worker) {
	c := &w.call
	heldBytes := c.requestBytes + len(c.args)*queuedArgBytes + len(c.keys)*watchedKeyBytes
	if err := cl.hold(heldBytes); err != nil {
		w.writeError(c.out, err)
		return
	}
	b := &waiter{
		client: cl, cmd: c.cmd, db: c.db, holding: w.wait.holding, orGone: w.wait.orGone, onTimeout: w.wait.onTimeout,
		tracked: cl.in(tracking) && c.cmd.is(flagReadOnly) && cl.tracksReads(), heldBytes: heldBytes,
		args: make([][]byte, len(c.args)), out: reply.Writer{RESP3: c.out.RESP3},
	}
	for i, arg := range c.args {
		b.args[i] = bytes.Clone(arg)
	}
	b.plan.Keys = w.planner.build(nil, c.cmd, b.args, c.db, c.ns)
	b.plan.Access, b.plan.Bytes = w.planner.access, c.requestBytes
	if timeout := cl.blockTimeout(w.wait.timeout); timeout > 0 {
		b.deadline = cl.server.now() + timeout
		cl.conn.WakeAfter(timeout)
	}
	cl.server.blocking.add(b, w.wait.keys)
	cl.suspended = b
	cl.setWaiter(b)
	cl.conn.Block()
}

func (cl *client) setWaiter(b *waiter) {
	cl.mu.Lock()
	defer cl.mu.Unlock()
	cl.waiter = b
}

func (cl *client) currentWaiter() *waiter {
	cl.mu.Lock()
	defer cl.mu.Unlock()
	return cl.waiter
}

// attempt runs the command again if q's key, or any key when q is nil, may have
// what it wants. It reports whether q's key is gone afterwards. An error means
// that the store cannot run it yet.
func (b *waiter) attempt(w *worker, session *engine.Session, q *waitQueue) (keyGone bool, _ error) {
	w.wakeKeys = append(emptied(w.wakeKeys), b.plan.Keys...)
	plan := b.plan
	plan.Keys = w.wakeKeys
	tx, err := session.Begin(&plan)
	if errors.Is(err, engine.ErrWait) || errors.Is(err, engine.ErrBusy) {
		return false, err
	}
	if err != nil {
		b.finish(func(out *reply.Writer) { w.writeError(out, err) })
		return false, nil
	}
	tx.Reading(false)
	b.mu.Lock()
	defer b.mu.Unlock()
	served := !b.done && b.wants(tx, q) && !b.client.conn.PeerGone() && b.run(w, tx, plan.Keys)
	keyGone = q != nil && b.typeOf(tx, q) == engine.TypeNone
	if served {
		b.client.server.blocking.remove(b)
	}
	w.end(tx, session)
	if served {
		b.seen, b.done = session.Seen(), true
		w.wokenBytes += len(b.out.Buf)
		b.client.wake()
	}
	return keyGone, nil
}

func (b *waiter) wants(tx *engine.Tx, q *waitQueue) bool {
	if q == nil {
		return slices.ContainsFunc(b.queues, func(q *waitQueue) bool { return b.wants(tx, q) })
	}
	return b.orGone || b.typeOf(tx, q) == b.holding
}

func (b *waiter) typeOf(tx *engine.Tx, q *waitQueue) engine.Type {
	i := slices.IndexFunc(b.plan.Keys, func(key engine.Key) bool { return key.NS == q.ns && string(key.Name) == q.name })
	return tx.Info(b.plan.Keys[i]).Type
}

// run reports whether the handler has replied. It was counted when it first ran.
func (b *waiter) run(w *worker, tx *engine.Tx, keys []engine.Key) bool {
	c := &call{
		cmd: b.cmd, args: b.args, keys: keys, tx: tx, out: &b.out, db: b.db, ns: engine.DB(b.db),
		server: w.server, client: b.client, worker: w, origin: fromWakeUp,
	}
	err := b.cmd.run(c)
	if err != nil {
		b.out.Rewind(0)
	}
	switch {
	case errors.Is(err, errBlocked):
		return false
	case err != nil:
		w.writeError(&b.out, err)
	case b.tracked:
		w.server.tracking.remember(b.client.id, keys)
	}
	return true
}

// delegate leaves the command to the client's own session, which can wait for a
// cold key. It returns false if the wait is over.
func (b *waiter) delegate() bool {
	b.mu.Lock()
	defer b.mu.Unlock()
	if !b.done {
		b.delegated = true
		b.client.wake()
	}
	return !b.done
}

// finish ends the wait with a reply, unless it has ended. Any goroutine may call it.
func (b *waiter) finish(write func(*reply.Writer)) bool {
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.done {
		return false
	}
	b.done = true
	write(&b.out)
	b.client.server.blocking.remove(b)
	b.client.wake()
	return true
}

func (b *waiter) timeOut() bool {
	if b.onTimeout != nil {
		return b.finish(b.onTimeout)
	}
	return b.finish((*reply.Writer).NullArray)
}

// takeState returns whether the wait is over, and whether it was delegated.
func (b *waiter) takeState() (done, delegated bool) {
	b.mu.Lock()
	defer b.mu.Unlock()
	delegated, b.delegated = b.delegated, false
	return b.done, delegated
}

func (b *waiter) resume(w *worker) bool {
	cl := b.client
	if b.deadline > 0 && w.clock >= b.deadline {
		b.timeOut()
	}
	done, delegated := b.takeState()
	if delegated {
		if !done {
			if _, err := b.attempt(w, cl.session, nil); err != nil {
				return b.keepTrying(err)
			}
			cl.session.Idle()
		}
		w.passOn(b)
		return b.resume(w)
	}
	if !done {
		if b.deadline > 0 {
			cl.conn.WakeAfter(b.deadline - w.clock)
		}
		cl.conn.Block()
		return false
	}
	w.out.Buf = append(w.out.Buf, b.out.Buf...)
	cl.seen = max(cl.seen, b.seen)
	b.leave()
	return true
}

func (b *waiter) keepTrying(err error) (done bool) {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.delegated = true
	if errors.Is(err, engine.ErrBusy) {
		b.client.conn.WakeAfter(retryInterval)
	}
	b.client.conn.Block()
	return false
}

func (b *waiter) cancel() {
	b.timeOut()
	if _, delegated := b.takeState(); delegated {
		b.client.loop.worker.passOn(b)
	}
	b.leave()
}

func (b *waiter) leave() {
	b.client.conn.StopTimer()
	b.client.setWaiter(nil)
	b.client.letGo(b.heldBytes)
}
