package resp

import (
	"bytes"
	"context"
	"math"

	"kvsidecar/engine"
	"kvsidecar/protocols/resp/reply"
)

func init() {
	const flags = flagReadOnly | flagAllKeys
	register(aclKeyspace, []command{
		{name: "keys", arity: 2, flags: flags, acl: aclDangerous, run: cmdKeys},
		{
			name: "scan", arity: -2, flags: flags, run: cmdScan,
			differs: "If no more than `COUNT` keys start with the pattern's literal prefix, the first call returns every match.",
		},
	})
}

// A listing is one SCAN or KEYS.
type listing struct {
	scanOptions
	ns     engine.Namespace
	paged  bool // SCAN.
	cursor uint64
}

func cmdKeys(c *call) error {
	opts := scanOptions{count: math.MaxInt}
	if err := opts.setPattern(c.args[1]); err != nil {
		return err
	}
	return c.list(listing{scanOptions: opts, ns: c.ns})
}

func cmdScan(c *call) error {
	cursor, err := parseCursor(c.args[1])
	if err != nil {
		return err
	}
	opts, err := c.parseScanOptions(c.args[2:])
	if err != nil {
		return err
	}
	return c.list(listing{scanOptions: opts, ns: c.ns, paged: true, cursor: cursor})
}

// list answers at once unless the answer should come from an order that has yet to be built.
func (c *call) list(l listing) error {
	if l.reply(c.tx, c.out, c.origin == fromClient) {
		return nil
	}
	l.typeName = bytes.Clone(l.typeName)
	store := c.server.store
	return c.offLoop(func(out *reply.Writer) error {
		<-store.Order(l.ns)
		return store.Do(context.Background(), &engine.Plan{Access: engine.AllKeys}, func(tx *engine.Tx) error {
			l.reply(tx, out, false)
			return nil
		})
	})
}

// reply writes nothing and returns false if it would rather wait for the order, and may.
func (l *listing) reply(tx *engine.Tx, out *reply.Writer, mayWait bool) bool {
	mark, found := out.Mark(), 0
	emit := func(name []byte, info engine.Info) {
		if l.matches(name) && (l.typeName == nil || is(l.typeName, info.Type.String())) {
			out.Bulk(name)
			found++
		}
	}
	complete := false
	if l.pattern != nil && len(l.pattern.Prefix()) > 0 && l.cursor == 0 {
		prefix, candidates := l.pattern.Prefix(), 0
		visit := func(name []byte, info engine.Info) bool {
			if candidates++; candidates <= l.count {
				emit(name, info)
			}
			return candidates <= l.count
		}
		walked := tx.Ascend(l.ns, prefix, prefix, visit)
		if !walked && mayWait {
			return false
		}
		if complete = walked && candidates <= l.count; !complete {
			out.Rewind(mark)
			found = 0
		}
	}
	var next uint64
	if !complete {
		next = tx.Scan(l.ns, l.cursor, l.count, emit)
	}
	if l.paged {
		insertScanHead(out, mark, next, found)
	} else {
		out.ArrayAt(mark, found)
	}
	return true
}
