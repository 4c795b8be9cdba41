package resp

import (
	"cmp"
	"math"

	"kvsidecar/engine"
	"kvsidecar/engine/list"
)

func init() {
	const grow = flagWrite | flagDenyOOM
	register(aclList, onOneCollection([]command{
		{name: "lpush", arity: -3, flags: grow | flagFast, reach: atHead, run: listHead.push},
		{name: "rpush", arity: -3, flags: grow | flagFast, reach: atTail, run: listTail.push},
		{name: "lpushx", arity: -3, flags: grow | flagFast, reach: atHead, run: listHead.pushIfPresent},
		{name: "rpushx", arity: -3, flags: grow | flagFast, reach: atTail, run: listTail.pushIfPresent},
		{name: "linsert", arity: 5, flags: grow, run: cmdLInsert},
		{name: "lset", arity: 4, flags: grow | flagQuick, run: cmdLSet, differs: "An index beyond 32 bits is out of range, where Redis may cut it short and overwrite another element."},
		{name: "lrem", arity: 4, flags: flagWrite, run: cmdLRem},
		{name: "ltrim", arity: 4, flags: flagWrite, run: cmdLTrim},
		{name: "llen", arity: 2, flags: flagReadOnly | flagFast, run: cmdLLen},
		{name: "lindex", arity: 3, flags: flagReadOnly | flagQuick, run: cmdLIndex},
		{name: "lrange", arity: 4, flags: flagReadOnly | flagQuick, run: cmdLRange},
		{name: "lpos", arity: -3, flags: flagReadOnly, run: cmdLPos},
	}))
}

func listEvent(name string) engine.Event {
	return &engine.Operation{Class: engine.ClassList, Name: name}
}

var (
	eventLInsert = listEvent("linsert")
	eventLSet    = listEvent("lset")
	eventLRem    = listEvent("lrem")
	eventLTrim   = listEvent("ltrim")
)

// A listEnd is an end of a list, with the events that happen there.
type listEnd struct {
	list.End
	pushed, popped engine.Event
}

var (
	listHead = &listEnd{list.Head, listEvent("lpush"), listEvent("lpop")}
	listTail = &listEnd{list.Tail, listEvent("rpush"), listEvent("rpop")}
)

func (e *listEnd) push(c *call) error {
	l, err := orNew(c.tx.List(c.keys[0]))
	if err == nil {
		e.pushArguments(c, l)
	}
	return err
}

func (e *listEnd) pushIfPresent(c *call) error {
	l, err := c.tx.List(c.keys[0])
	if l == nil {
		return c.replyLen(l, err)
	}
	e.pushArguments(c, l)
	return nil
}

func (e *listEnd) pushArguments(c *call, l *list.List) {
	for _, element := range c.args[2:] {
		l.Push(c.tx.Journal(), e.End, element)
	}
	c.out.Int(l.Len())
	c.tx.Save(c.keys[0], l, e.pushed)
}

func cmdLInsert(c *call) error {
	after, err := parseEither(c.args[2], "before", "after")
	if err != nil {
		return err
	}
	l, err := c.tx.List(c.keys[0])
	if l == nil {
		return c.replyLen(l, err)
	}
	for index := range l.Find(c.args[3], list.Head, l.Len()) {
		if after {
			index++
		}
		l.Insert(c.tx.Journal(), index, c.args[4])
		c.out.Int(l.Len())
		c.tx.Save(c.keys[0], l, eventLInsert)
		return nil
	}
	c.out.Int(-1)
	return nil
}

// parseListIndex reads an index, which counts from the tail if it is negative.
func parseListIndex(arg []byte, l *list.List) (index int, inRange bool, err error) {
	n, err := parseInt(arg)
	if index = int(n); index < 0 {
		index += l.Len()
	}
	return index, err == nil && index >= 0 && index < l.Len(), err
}

func cmdLSet(c *call) error {
	l, err := c.tx.List(c.keys[0])
	if l == nil {
		return cmp.Or[error](err, errNoSuchKey)
	}
	index, inRange, err := parseListIndex(c.args[2], l)
	if !inRange {
		return cmp.Or[error](err, replyError("ERR index out of range"))
	}
	l.Set(c.tx.Journal(), index, c.args[3])
	c.tx.Save(c.keys[0], l, eventLSet)
	c.out.OK()
	return nil
}

func cmdLIndex(c *call) error {
	l, err := c.tx.List(c.keys[0])
	if l == nil {
		c.out.Null()
		return err
	}
	index, inRange, err := parseListIndex(c.args[2], l)
	if inRange {
		c.out.Bulk(l.At(index))
	} else {
		c.out.Null()
	}
	return err
}

// fromSign reads a count whose sign says at which end to start.
func fromSign(n int64) (start list.End, count int) {
	if n < 0 {
		return list.Tail, int(-n)
	}
	return list.Head, int(n)
}

func cmdLRem(c *call) error {
	n, err := parseIntBetween(c.args[2], -math.MaxInt64, math.MaxInt64)
	if err != nil {
		return err
	}
	l, err := c.tx.List(c.keys[0])
	if l == nil {
		return c.replyLen(l, err)
	}
	start, limit := fromSign(n)
	c.out.Int(l.RemoveEqual(c.tx.Journal(), c.args[3], start, limit))
	c.tx.Save(c.keys[0], l, eventLRem)
	return nil
}

// listRange reads the key and the two indexes of LRANGE and LTRIM.
func (c *call) listRange() (l *list.List, from, to int, err error) {
	indexes, err := parseIndexRange(c.args[2], c.args[3])
	if err == nil {
		l, err = c.tx.List(c.keys[0])
	}
	from, to = indexes.within(l.Len())
	return l, from, to, err
}

func cmdLTrim(c *call) error {
	l, from, to, err := c.listRange()
	switch {
	case l == nil:
	case to-from == l.Len():
		c.tx.AnnounceTouch(c.keys[0], eventLTrim)
	default:
		l.Remove(c.tx.Journal(), to, l.Len())
		l.Remove(c.tx.Journal(), 0, from)
		c.tx.Save(c.keys[0], l, eventLTrim)
	}
	c.out.OK()
	return err
}

func cmdLRange(c *call) error {
	l, from, to, err := c.listRange()
	c.out.Array(to - from)
	for element := range l.Range(from, to, list.Head) {
		c.out.Bulk(element)
	}
	return err
}

func cmdLLen(c *call) error { return c.replyLen(c.tx.List(c.keys[0])) }

type lposOptions struct {
	rank, maxLen int64
	count        int64 // -1 if not given
}

func parseLPosOptions(args [][]byte) (opts lposOptions, err error) {
	opts = lposOptions{rank: 1, count: -1}
	for ; len(args) > 0 && err == nil; args = args[2:] {
		switch {
		case len(args) == 1:
			return opts, errSyntax
		case is(args[0], "rank"):
			if opts.rank, err = parseIntBetween(args[1], -math.MaxInt64, math.MaxInt64); err == nil && opts.rank == 0 {
				err = replyError("ERR RANK can't be zero: use 1 to start from the first match, 2 from the second ... or use negative to start from the end of the list")
			}
		case is(args[0], "count"):
			opts.count, err = parseIntAtLeast(args[1], 0, replyError("ERR COUNT can't be negative"))
		case is(args[0], "maxlen"):
			opts.maxLen, err = parseIntAtLeast(args[1], 0, replyError("ERR MAXLEN can't be negative"))
		default:
			err = errSyntax
		}
	}
	return opts, err
}

func cmdLPos(c *call) error {
	opts, err := parseLPosOptions(c.args[3:])
	if err != nil {
		return err
	}
	l, err := c.tx.List(c.keys[0])
	start, rank := fromSign(opts.rank)
	mark, found := c.out.Mark(), 0
	for index := range l.Find(c.args[2], start, cmp.Or(int(opts.maxLen), l.Len())) {
		if rank--; rank > 0 {
			continue
		}
		c.out.Int(index)
		if found++; opts.count != 0 && found >= int(opts.count) {
			break
		}
	}
	if opts.count >= 0 {
		c.out.ArrayAt(mark, found)
	} else if found == 0 {
		c.out.Null()
	}
	return err
}
