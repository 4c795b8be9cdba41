package resp

import (
	"bytes"
	"slices"

	"kvsidecar/engine"
)

func init() {
	const control = flagNoScript | flagLoading | flagStale | flagImmediate
	register(aclTransaction, []command{
		{name: "multi", arity: 1, flags: control | flagFast | flagAllowBusy, run: cmdMulti},
		{name: "discard", arity: 1, flags: control | flagFast | flagAllowBusy, run: cmdDiscard},
		{name: "exec", arity: 1, flags: control | flagSkipSlowLog | flagExec, run: cmdExec,
			differs: "When the store is full, the block is refused at `EXEC`, not as its commands are queued."},
	})
}

// A multiBlock is the commands queued since MULTI, and the plan of the one
// transaction that will run them. It locks only their keys.
type multiBlock struct {
	commands []queued
	args     [][]byte
	text     []byte // Backs the small arguments.
	keys     []engine.Key
	values   [][]byte // Arguments that may become blobs.
	access   engine.Access
	bytes    int
	held     int // Charged to the client.

	db      int // As the queued SELECTs will leave it.
	ns      engine.Namespace
	refused bool
	writes  bool
}

type queued struct {
	cmd            *command
	endArg, endKey int
	requestBytes   int
}

// What a queued argument and key take beside their text.
const queuedArgBytes, queuedKeyBytes = 48, 64

func cmdMulti(c *call) error {
	cl, w := c.client, c.worker
	if cl.multi != nil {
		return replyError("ERR MULTI calls can not be nested")
	}
	if cl.multi, w.spareMulti = w.spareMulti, nil; cl.multi == nil {
		cl.multi = new(multiBlock)
	}
	cl.multi.db, cl.multi.ns = cl.DB, cl.ns
	cl.mode |= inMulti
	c.out.OK()
	return nil
}

func cmdDiscard(c *call) error {
	if c.client.multi == nil {
		return replyError("ERR DISCARD without MULTI")
	}
	c.client.discardMulti()
	c.out.OK()
	return nil
}

// queue copies a call into the client's block.
func (cl *client) queue(c *call, access engine.Access) error {
	m, w := cl.multi, c.worker
	if m.refused {
		c.out.Raw("+QUEUED\r\n")
		return nil
	}
	size := c.requestBytes + len(c.args)*queuedArgBytes + len(c.keys)*queuedKeyBytes
	if err := cl.hold(size); err != nil {
		return err
	}
	m.held += size
	first := len(m.args)
	for _, arg := range c.args {
		m.args = append(m.args, m.keep(arg))
	}
	args := m.args[first:]
	if c.cmd.is(flagOneKey) && c.keys[0].NS == m.ns && c.cmd.adjust == nil {
		m.keys = append(m.keys, c.keys[0]) // It is hashed already.
		m.keys[len(m.keys)-1].Name = args[1]
	} else {
		m.keys = w.planner.build(m.keys, c.cmd, args, m.db, m.ns)
	}
	m.commands = append(m.commands, queued{c.cmd, len(m.args), len(m.keys), c.requestBytes})
	m.access |= access
	m.bytes += c.requestBytes
	m.writes = m.writes || c.cmd.writes()
	if c.requestBytes >= w.blobBytes && c.cmd.is(flagSetsStrings) {
		m.values = append(m.values, args[2:]...)
	}
	if c.cmd.name == "select" {
		if db, err := c.parseDB(args[1]); err == nil {
			m.db, m.ns = db, engine.DB(db)
		}
	}
	c.out.Raw("+QUEUED\r\n")
	return nil
}

// keep returns a copy of arg that lasts as long as the block.
func (m *multiBlock) keep(arg []byte) []byte {
	const chunkBytes = 4 << 10
	if len(arg) > chunkBytes/4 {
		return bytes.Clone(arg)
	}
	if len(arg) >= cap(m.text)-len(m.text) {
		m.text = make([]byte, 0, chunkBytes)
	}
	start := len(m.text)
	m.text = append(m.text, arg...)
	return slices.Clip(m.text[start:])
}

// planExec plans for the queued commands and the watched keys together.
func (cl *client) planExec(plan *engine.Plan) {
	m := cl.multi
	if m == nil || m.refused {
		return
	}
	// The watched keys go in spare capacity, so that planning again adds none.
	m.keys = slices.Grow(m.keys, len(cl.watched))
	plan.Keys, plan.Access, plan.Bytes, plan.Values = m.keys, m.access, m.bytes, m.values
	for _, watched := range cl.watched {
		plan.Keys = append(plan.Keys, watched.key)
	}
}

func cmdExec(c *call) error {
	cl, m := c.client, c.client.multi
	if m == nil {
		return replyError("ERR EXEC without MULTI")
	}
	defer cl.discardMulti()
	if m.refused {
		return replyError("EXECABORT Transaction discarded because of previous errors.")
	}
	if !cl.watchesHold(c.tx) {
		c.out.NullArray()
		return nil
	}
	cl.unwatchAll()
	cmd, args := c.cmd, c.args
	c.origin = fromExec
	c.out.Array(len(m.commands))
	firstArg, firstKey, start := 0, 0, c.out.Mark()
	for _, q := range m.commands {
		c.cmd, c.args, c.keys, c.requestBytes = q.cmd, m.args[firstArg:q.endArg], m.keys[firstKey:q.endKey], q.requestBytes
		firstArg, firstKey = q.endArg, q.endKey
		_ = c.invoke() // The reply carries any error, and the block goes on.
		if c.out.Overflowed {
			c.out.Rewind(start) // An error will take the place of all this.
		}
		c.tx.AdmitObservers() // It may have turned tracking or notifications on.
	}
	c.cmd, c.args, c.keys, c.origin = cmd, args, nil, fromClient
	return nil
}

// discardMulti forgets the block and the watched keys.
func (cl *client) discardMulti() {
	cl.unwatchAll()
	m := cl.multi
	if m == nil {
		return
	}
	cl.multi = nil
	cl.mode &^= inMulti
	cl.letGo(m.held)
	if m.held <= 4*uncountedBytes {
		*m = multiBlock{commands: m.commands[:0], args: m.args[:0], text: m.text[:0], keys: m.keys[:0]}
		cl.loop.worker.spareMulti = m
	}
}
