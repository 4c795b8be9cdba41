package resp

import (
	"time"

	"kvsidecar/engine"
	"kvsidecar/protocols/resp/reply"
)

// A call is one run of a handler. Nothing in it outlives the handler: copy what you keep.
type call struct {
	cmd  *command
	args [][]byte     // args[0] is the command's name.
	keys []engine.Key // The command's keys, in the order of the arguments.
	tx   *engine.Tx   // Holds the keys; nil if the command has none and lacks flagAllKeys.
	out  *reply.Writer

	db int
	ns engine.Namespace

	server *Server
	client *client
	worker *worker

	origin       origin
	requestBytes int
	inline       bool // Its quoted arguments move when it is parsed again, which Plan.Values must not.
}

// origin says on whose behalf a handler runs.
type origin uint8

const (
	fromClient origin = iota
	fromWakeUp        // A blocked command, tried again.
	fromExec
	fromScript
)

// scratch is an empty buffer for the handler's own use, good until the
// transaction ends. Its capacity is size.
func (c *call) scratch(size int) []byte { return c.worker.scratch(size) }

// A wait is what a blocking command waits for.
type wait struct {
	keys      []engine.Key        // Among the call's keys.
	holding   engine.Type         // The handler runs again when one of them changes and holds this type,
	orGone    bool                // or, if this is set, when one is deleted or takes another type.
	timeout   time.Duration       // Zero waits for ever.
	onTimeout func(*reply.Writer) // Nil replies with a null array.
}

// mayBlock is false inside MULTI and scripts.
func (c *call) mayBlock() bool { return c.origin <= fromWakeUp }

// block is what a handler returns when it has nothing to serve yet. It will be
// run again, with c.args as it leaves them, so it may first replace an argument
// such as XREAD's "$" with what that means now. Later runs keep the first
// timeout. Where blocking is not allowed, the reply is a null array at once.
func (c *call) block(w wait) error {
	if !c.mayBlock() {
		c.out.NullArray()
		return nil
	}
	c.worker.wait = w
	return errBlocked
}

// forScript returns a call through which a script runs commands inside c's
// transaction, which must hold all keys. Replies go to out, and a SELECT lasts
// only as long as the returned call.
func (c *call) forScript(out *reply.Writer) call {
	inner := *c
	inner.out, inner.origin = out, fromScript
	return inner
}

// runInScript runs a command that lookup has accepted, on a call from
// forScript. The reply goes to c.out; so does an error, which is also returned.
func (c *call) runInScript(cmd *command, args [][]byte) error {
	w := c.worker
	w.scriptKeys = w.planner.build(w.scriptKeys[:0], cmd, args, c.db, c.ns)
	c.cmd, c.args, c.keys = cmd, args, w.scriptKeys
	err := c.tx.MakeRoomToLoad(c.keys)
	if access := w.planner.access; err == nil && access&engine.Writes != 0 {
		err = c.tx.Admit(access)
	}
	if err != nil {
		c.out.Error(errorText(err))
		return err
	}
	return c.invoke()
}
