package resp

import (
	"bytes"

	"kvsidecar/protocols/resp/reply"
)

// An earlyRevision is the answer to a REVISION that seemed to be on its way when the
// GET before it ran.
type earlyRevision struct {
	key []byte
	out reply.Writer
}

// pairRevision follows a GET or GETEX, request i, inside its transaction. A
// REVISION of the same key pipelined behind it is answered from that transaction,
// since a client that got an old value with a newer revision could overwrite a
// write that it never saw. It returns how many more requests it has run.
func (cl *client) pairRevision(w *worker, i int) (ran int) {
	b, c := &w.batch, &w.call
	if i+1 == len(b.requests) {
		// TCP may cut a long pipeline of pairs just after a GET.
		if rest := b.in[b.size:]; mayBeRevision(rest) && (len(rest) > 0 || cl.sendsPairs || cl.conn.MoreInput()) {
			cl.answerRevisionEarly(*c)
		}
		return 0
	}
	next := &b.requests[i+1]
	cl.sendsPairs = next.cmd != nil && next.cmd.is(flagRevision) && bytes.Equal(c.args[1], b.args[next.firstArg+1])
	if !cl.sendsPairs || cl.in(skipThisReply) {
		return 0
	}
	c.cmd, c.args = next.cmd, b.args[next.firstArg:next.endArg]
	_ = c.invoke() // The reply carries any error.
	return 1
}

func mayBeRevision(start []byte) bool {
	agrees := func(opening string) bool {
		n := min(len(start), len(opening))
		return is(start[:n], opening[:n])
	}
	return agrees("*2\r\n$8\r\nrevision") || agrees("revision")
}

func (cl *client) answerRevisionEarly(c call) {
	name := []byte("revision")
	early := &earlyRevision{key: bytes.Clone(c.args[1]), out: reply.Writer{RESP3: cl.RESP3}}
	c.tx.Reading(false) // Nobody may turn out to have asked.
	c.cmd, c.args, c.out = find(name), [][]byte{name, early.key}, &early.out
	if c.cmd != nil && c.cmd.run(&c) == nil {
		cl.early = early
		cl.mode |= revisionKnown
	}
}
