package resp

import (
	"kvsidecar/engine"
	"kvsidecar/engine/collection"
	"kvsidecar/engine/list"
)

func init() {
	const grow = flagWrite | flagDenyOOM
	register(aclList, []command{
		{name: "lpop", arity: -2, flags: flagWrite | flagFast, keys: oneKey, load: loadAll, reach: atHead, run: listHead.pop},
		{name: "rpop", arity: -2, flags: flagWrite | flagFast, keys: oneKey, load: loadAll, reach: atTail, run: listTail.pop},
		{name: "blpop", arity: -3, flags: flagWrite | flagBlocking, keys: keysThenTimeout, load: loadAll, run: listHead.popOrWait},
		{name: "brpop", arity: -3, flags: flagWrite | flagBlocking, keys: keysThenTimeout, load: loadAll, run: listTail.popOrWait},
		{name: "lmpop", arity: -4, flags: flagWrite, findKeys: countedKeys(1), load: loadAll, run: cmdLMPop},
		{name: "blmpop", arity: -5, flags: flagWrite | flagBlocking, findKeys: countedKeys(2), load: loadAll, run: cmdLMPop},
		{name: "lmove", arity: 5, flags: grow | flagQuick, keys: twoKeys, load: loadAll, run: cmdLMove},
		{name: "blmove", arity: 6, flags: grow | flagBlocking, keys: twoKeys, load: loadAll, run: cmdLMove},
		{name: "rpoplpush", arity: 3, flags: grow | flagQuick, keys: twoKeys, load: loadAll, run: cmdRPopLPush},
		{name: "brpoplpush", arity: 4, flags: grow | flagBlocking, keys: twoKeys, load: loadAll, run: cmdRPopLPush},
	})
}

var keysThenTimeout = keyRange{1, -2, 1}

func listEndAt(tail bool) *listEnd {
	if tail {
		return listTail
	}
	return listHead
}

// take replies with up to count elements, as an array if asked to, and removes them.
func (e *listEnd) take(c *call, k engine.Key, l *list.List, count int, asArray bool) {
	from, to := l.Span(e.End, count)
	if asArray {
		c.out.Array(to - from)
	}
	for element := range l.Range(from, to, e.End) {
		c.out.Bulk(element)
	}
	l.Remove(c.tx.Journal(), from, to)
	c.tx.Save(k, l, e.popped)
}

func (e *listEnd) pop(c *call) error {
	if len(c.args) > 3 {
		return c.cmd.errArity()
	}
	count, given, err := c.parsePopCount()
	if err != nil {
		return err
	}
	l, err := c.tx.List(c.keys[0])
	switch {
	case l != nil:
		e.take(c, c.keys[0], l, count, given)
	case given:
		c.out.NullArray()
	default:
		c.out.Null()
	}
	return err
}

// takeFromFirst replies with the name of the first list that exists and what it takes from it.
func (e *listEnd) takeFromFirst(c *call, timeoutAt, count int, asArray bool) error {
	return c.popFirst(engine.TypeList, timeoutAt, func(k engine.Key, v collection.Value) {
		c.out.Array(2)
		c.out.Bulk(k.Name)
		e.take(c, k, v.(*list.List), count, asArray)
	})
}

func (e *listEnd) popOrWait(c *call) error { return e.takeFromFirst(c, len(c.args)-1, 1, false) }

func cmdLMPop(c *call) error {
	tail, count, err := c.parseMultiPop("left", "right")
	if err != nil {
		return err
	}
	return listEndAt(tail).takeFromFirst(c, 1, count, true)
}

func cmdLMove(c *call) error {
	fromTail, err := parseEither(c.args[3], "left", "right")
	if err != nil {
		return err
	}
	toTail, err := parseEither(c.args[4], "left", "right")
	if err != nil {
		return err
	}
	return c.moveElement(listEndAt(fromTail), listEndAt(toTail))
}

func cmdRPopLPush(c *call) error { return c.moveElement(listTail, listHead) }

func (c *call) moveElement(from, to *listEnd) (err error) {
	w := wait{keys: c.keys[:1], holding: engine.TypeList}
	if c.cmd.is(flagBlocking) {
		if w.timeout, err = parseTimeoutSeconds(c.args[len(c.args)-1]); err != nil {
			return err
		}
	}
	source, err := c.tx.List(c.keys[0])
	if source == nil {
		if err == nil && c.cmd.is(flagBlocking) && c.mayBlock() {
			return c.block(w)
		}
		c.out.Null()
		return err
	}
	target, err := orNew(c.tx.List(c.keys[1]))
	if err != nil {
		return err
	}
	// The push comes first, as its event does in Redis. A list that is its own
	// target is then never empty on the way.
	index, _ := source.Span(from.End, 1)
	element := source.At(index)
	if target == source {
		element = append(c.scratch(len(element)), element...)
	}
	c.out.Bulk(element)
	target.Push(c.tx.Journal(), to.End, element)
	c.tx.Save(c.keys[1], target, to.pushed)
	index, _ = source.Span(from.End, 1)
	source.Remove(c.tx.Journal(), index, index+1)
	c.tx.Save(c.keys[0], source, from.popped)
	return nil
}
