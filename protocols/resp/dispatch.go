package resp

import (
	"bytes"
	"errors"
	"time"

	"kvsidecar/engine"
	"kvsidecar/protocols/resp/request"
)

const (
	// retryInterval paces the few waits that nothing signals the end of.
	retryInterval   = 10 * time.Millisecond
	largeInputBytes = 1 << 20
)

const (
	errNoAuth      replyError = "NOAUTH Authentication required."
	errInsideMulti replyError = "ERR Command not allowed inside a transaction"
	errReplyMemory replyError = "OOM the reply does not fit in --max-memory-bytes; closing the connection"
)

// Serve runs the complete requests at the front of in.
func (cl *client) Serve(in []byte) (consumed int) {
	w := cl.loop.worker
	w.clock = cl.server.now()
	w.call.client, w.call.cmd = cl, nil
	w.serveBlocked()
	if cl.suspended == nil || cl.resume(w) {
		maxArgumentBytes := int(max(cl.server.store.Limits().MaxValueBytes, minArgumentLimit))
		for more := true; more && consumed < len(in) && cl.conn.Ready(); {
			var n int
			n, more = cl.serveBatch(w, in[consumed:], maxArgumentBytes)
			consumed += n
		}
		cl.sendsPairs = cl.sendsPairs && consumed < len(in)
		if cl.suspended != nil || !w.parked && (consumed == len(in) || cl.conn.Ready()) {
			cl.session.Idle()
		}
	}
	if cl.feed != nil && cl.conn.Ready() {
		cl.drainFeed(w)
	}
	cl.applyLimits()
	cl.show(w.call.cmd, w.clock)
	w.parked = false
	w.release(cl.conn.InputCapacity() > largeInputBytes)
	return consumed
}

// borrowOutput points the worker's writer at the connection. Assign w.out.Buf to
// conn.Out afterwards.
func (cl *client) borrowOutput(w *worker) {
	w.out.Buf, w.out.RESP3, w.out.Overflowed = cl.conn.Out, cl.RESP3, false
}

// resume reports whether the suspended command is over.
func (cl *client) resume(w *worker) bool {
	cl.borrowOutput(w)
	if !cl.suspended.resume(w) {
		return false
	}
	cl.suspended = nil
	if !cl.in(repliesOff | skipThisReply) {
		cl.conn.Out = w.out.Buf
	}
	cl.finishCommand(nil)
	return true
}

// dispatch takes request i of the batch as far as it can go, and returns how many
// requests that has dealt with: none if the connection must wait.
func (cl *client) dispatch(w *worker, i int) (ran int) {
	b, c := &w.batch, &w.call
	r := &b.requests[i]
	c.cmd, c.args, c.keys = r.cmd, b.args[r.firstArg:r.endArg], b.keys[r.firstKey:r.endKey]
	c.db, c.ns, c.requestBytes, c.inline = cl.DB, cl.ns, r.end-r.start, b.in[r.start] != '*'
	if b.db != cl.DB && r.cmd != nil {
		w.spareKeys = w.planner.build(emptied(w.spareKeys), r.cmd, c.args, cl.DB, cl.ns)
		c.keys = w.spareKeys
	}
	cl.borrowOutput(w)
	if r.cmd != nil && cl.mode == 0 && cl.server.attention.Load() == 0 {
		if ran = cl.execute(w, i); cl.in(skipNextReply) {
			cl.finishCommand(r.cmd)
		}
	} else {
		ran = cl.dispatchWithCare(w, i)
	}
	if w.out.Overflowed {
		w.out.Buf = cl.conn.Out
		w.writeError(&w.out, errReplyMemory)
		cl.conn.Close()
	}
	cl.conn.Out = w.out.Buf
	w.serveBlocked()
	cl.conn.TakePushes()
	return ran
}

// dispatchWithCare handles a bad request, and any request of a client or a server
// in a special state.
func (cl *client) dispatchWithCare(w *worker, i int) (ran int) {
	c := &w.call
	cmd, access := c.cmd, w.batch.requests[i].access
	err := cl.refusal(c, access)
	if err == nil && cl.isPaused(cmd) {
		return 0
	}
	mark, ran, early := w.out.Mark(), 1, cl.early
	cl.early = nil
	cl.mode &^= revisionKnown
	switch {
	case err != nil:
		cl.reject(w, err)
	case early != nil && cmd.is(flagRevision) && bytes.Equal(c.args[1], early.key):
		cl.sendsPairs = true
		w.loop.meter.count(cmd).calls++
		w.out.Buf = append(w.out.Buf, early.out.Buf...)
	case cl.in(inMulti) && !cmd.is(flagImmediate):
		if err := cl.queue(c, access); err != nil {
			cl.reject(w, err)
		}
	default:
		ran = cl.execute(w, i)
	}
	// Confirmations of subscriptions are pushes, which CLIENT REPLY does not stop.
	if cl.in(repliesOff|skipThisReply) && (cmd == nil || !cmd.is(flagSubscribed) || !cmd.is(flagPubSub)) {
		w.out.Rewind(mark)
	}
	if ran > 0 && cl.suspended == nil {
		cl.finishCommand(cmd)
	}
	return ran
}

// finishCommand ages the modes that last for one command.
func (cl *client) finishCommand(cmd *command) {
	cl.setMode(skipThisReply, cl.in(skipNextReply))
	cl.mode &^= skipNextReply | reblocking
	if cl.in(cachingChosen) && !cl.in(inMulti) && (cmd == nil || !isClientSubcommand(cmd)) {
		cl.mode &^= cachingChosen
	}
}

// refusal gives the reason not to run or queue a request, in Redis's order.
func (cl *client) refusal(c *call, access engine.Access) error {
	cmd := c.cmd
	if cmd == nil {
		var err error
		c.cmd, err = lookup(c.args)
		return err
	}
	switch {
	case !cmd.is(flagNoAuth) && cl.needsAuth():
		return errNoAuth
	case cl.in(following) && cmd.name != "ping" && cmd.name != "quit" && cmd.name != "unwatch":
		return replyError("ERR only PING, QUIT and UNWATCH are allowed while watching")
	case cl.in(inMulti) && cmd.is(flagNoMulti):
		return errInsideMulti
	case cl.in(subscribed) && !cl.RESP3 && !cmd.is(flagSubscribed):
		return errorf("ERR Can't execute '%s': only (P|S)SUBSCRIBE / (P|S)UNSUBSCRIBE / PING / QUIT / RESET are allowed in this context", cmd.name)
	case cl.server.attention.Load()&scriptOverran != 0 && !cmd.is(flagAllowBusy):
		return *cl.server.busyError.Load()
	case cl.in(monitoring) && (access&engine.Writes != 0 || cmd.is(flagReadOnly|flagMayWrite)):
		return replyError("ERR Replica can't interact with the keyspace")
	}
	return nil
}

// reject answers the worker's call, which has not run, with an error.
func (cl *client) reject(w *worker, err error) {
	cmd := w.call.cmd
	if errors.Is(err, engine.ErrBusy) && cl.server.busyError.Load() != nil {
		err = *cl.server.busyError.Load()
	}
	if cmd != nil {
		w.loop.meter.count(cmd).rejected++
	}
	switch {
	case cmd != nil && cmd.is(flagExec):
		cl.discardMulti()
		err = replyError("EXECABORT Transaction discarded because of: " + withoutGenericCode(errorText(err)))
	case cl.multi != nil:
		cl.multi.refused = true
	}
	w.writeError(&w.out, err)
}

// execute runs the worker's call in a transaction of its own, if it needs one.
func (cl *client) execute(w *worker, i int) (ran int) {
	b, c, plan := &w.batch, &w.call, &w.plan
	plan.Keys, plan.Access, plan.Bytes, plan.Values = c.keys, b.requests[i].access, c.requestBytes, nil
	switch {
	case c.cmd.is(flagExec):
		cl.planExec(plan)
	case len(plan.Keys) == 0 && plan.Access&engine.AllKeys == 0:
		c.tx = nil
		if err := c.invoke(); errors.Is(err, errBlocked) {
			cl.block(w)
		}
		return 1
	case c.requestBytes >= w.blobBytes && c.cmd.is(flagSetsStrings) && !c.inline:
		plan.Values = c.args[2:]
	}
	tx, err := cl.session.Begin(plan)
	if plan.Access&engine.AllKeys != 0 && err == nil && c.cmd.loadMore != nil {
		err = c.cmd.loadMore(c, tx)
	}
	if err != nil {
		return cl.cannotBegin(w, i, err)
	}
	c.tx, ran = tx, 1
	if err := c.invoke(); err != nil && errors.Is(err, errBlocked) {
		cl.block(w)
	} else if c.cmd.is(flagRevisable) {
		ran += cl.pairRevision(w, i)
	}
	w.end(tx, cl.session)
	return ran
}

func (cl *client) cannotBegin(w *worker, i int, err error) (ran int) {
	if !errors.Is(err, engine.ErrWait) {
		cl.reject(w, err)
		return 1
	}
	if b := &w.batch; b.db == cl.DB {
		cl.session.Preload(b.keys[b.requests[i].endKey:])
	}
	cl.conn.Park()
	w.parked = true
	return 0
}

// end closes a transaction that handlers have run in.
func (w *worker) end(tx *engine.Tx, session *engine.Session) {
	if len(w.messages) > 0 {
		w.deliverMessages(session.Seen())
	}
	if w.overran {
		w.overran = false
		w.server.setAttention(scriptOverran, false)
	}
	tx.End()
	w.arena = w.arena[:0]
}

// abandon answers broken framing and closes the connection.
func (cl *client) abandon(w *worker, err error) {
	cl.borrowOutput(w)
	w.writeError(&w.out, err)
	cl.conn.Out = w.out.Buf
	cl.conn.Close()
	if errors.Is(err, request.ErrHTTP) {
		cl.server.warnOfHTTP.Do(func() {
			cl.server.config.Logger.Warn("closed a connection that sent HTTP to the RESP port", "peer", cl.conn.RemoteAddr())
		})
	}
}
