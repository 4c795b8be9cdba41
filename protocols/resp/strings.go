package resp

import (
	"errors"
	"math"
	"slices"

	"kvsidecar/engine"
	"kvsidecar/engine/lcs"
	"kvsidecar/protocols/loop"
)

func init() {
	const read, change = flagReadOnly | flagFast, flagWrite | flagDenyOOM | flagFast
	register(aclString, []command{
		{name: "get", arity: 2, flags: read | flagRevisable, keys: oneKey, load: loadAll, run: cmdGet},
		{name: "mget", arity: -2, flags: read, keys: everyKey, load: loadAll, run: cmdMGet},
		{name: "getdel", arity: 2, flags: flagWrite | flagFast, keys: oneKey, load: loadAll, run: cmdGetDel},
		{name: "getex", arity: -2, flags: flagWrite | flagFast | flagRevisable, keys: oneKey, load: loadAll, run: cmdGetEx},
		{name: "strlen", arity: 2, flags: read, keys: oneKey, load: loadAll, run: cmdStrlen},
		{name: "getrange", arity: 4, flags: flagReadOnly, keys: oneKey, load: loadAll, run: cmdGetRange},
		{name: "substr", arity: 4, flags: flagReadOnly, keys: oneKey, load: loadAll, run: cmdGetRange},
		{name: "lcs", arity: -3, flags: flagReadOnly, keys: twoKeys, load: loadAll, run: cmdLCS},
		{name: "append", arity: 3, flags: change, keys: oneKey, load: loadAll, run: cmdAppend},
		{name: "setrange", arity: 4, flags: flagWrite | flagDenyOOM, keys: oneKey, load: loadAll, run: cmdSetRange},
		{name: "incr", arity: 2, flags: change, keys: oneKey, load: loadAll, run: func(c *call) error { return c.incrBy(1) }},
		{name: "decr", arity: 2, flags: change, keys: oneKey, load: loadAll, run: func(c *call) error { return c.incrBy(-1) }},
		{name: "incrby", arity: 3, flags: change, keys: oneKey, load: loadAll, run: cmdIncrBy},
		{name: "decrby", arity: 3, flags: change, keys: oneKey, load: loadAll, run: cmdDecrBy},
		{name: "incrbyfloat", arity: 3, flags: change, keys: oneKey, load: loadAll, run: cmdIncrByFloat},
	})
}

// replyValue writes the string at k, or a null, and reports which. A large one that
// is final, with nothing left for the command to do, may leave at once.
func (c *call) replyValue(k *engine.Key, final bool) (found bool, err error) {
	value, found, err := c.tx.Value(k)
	switch {
	case err != nil:
		return false, err
	case !found:
		c.out.Null()
	case len(value) >= loop.LargeBodyBytes && final && c.origin == fromClient && !c.client.in(repliesOff|skipThisReply):
		c.out.BulkThrough(value, c.client.conn.AppendBody)
	default:
		c.out.Bulk(value)
	}
	return found, nil
}

func cmdGet(c *call) error {
	_, err := c.replyValue(&c.keys[0], true)
	return err
}

func cmdMGet(c *call) error {
	c.out.Array(len(c.keys))
	for i := range c.keys {
		if _, err := c.replyValue(&c.keys[i], false); err != nil {
			if !errors.Is(err, engine.ErrWrongType) {
				return err
			}
			c.out.Null()
		}
	}
	return nil
}

func cmdGetDel(c *call) error {
	c.tx.Reading(true)
	found, err := c.replyValue(&c.keys[0], false)
	if found {
		c.tx.Delete(c.keys[0])
	}
	return err
}

func cmdGetEx(c *call) error {
	var expiry expiryOption
	for args := c.args[2:]; len(args) > 0; {
		var ok bool
		if args, ok = expiry.parse(args, "persist"); !ok {
			return errSyntax
		}
	}
	c.tx.Reading(true)
	found, err := c.replyValue(&c.keys[0], false)
	c.tx.Reading(false)
	if !found {
		return err
	}
	deadlineMs, err := expiry.deadlineMs(c)
	if deadlineMs != 0 {
		c.tx.SetDeadline(c.keys[0], deadlineMs)
	} else if expiry.bare {
		c.tx.Persist(c.keys[0])
	}
	return err
}

func cmdStrlen(c *call) error {
	item, err := c.tx.Get(c.keys[0])
	c.out.Int(len(item.Value))
	return err
}

// clampSpan resolves the inclusive ends of a span of bytes or bits, which count
// from the back if negative. Unlike a list's, an end far before the front still
// takes in the first element.
func clampSpan(first, last, length int64) (from, to int64, ok bool) {
	if first < 0 {
		first = max(first+length, 0)
	}
	if last < 0 {
		last = max(last+length, 0)
	}
	last = min(last, length-1)
	return first, last, first <= last
}

func cmdGetRange(c *call) error {
	start, err := parseInt(c.args[2])
	if err != nil {
		return err
	}
	end, err := parseInt(c.args[3])
	if err != nil {
		return err
	}
	item, err := c.tx.Get(c.keys[0])
	if first, last, ok := clampSpan(start, end, int64(len(item.Value))); ok && (start >= 0 || start <= end) {
		c.out.Bulk(item.Value[first : last+1])
	} else {
		c.out.Bulk(nil)
	}
	return err
}

func cmdAppend(c *call) error {
	length, err := c.tx.Append(c.keys[0], c.args[2])
	c.out.Int(length)
	return err
}

var eventSetRange = &engine.Operation{Class: engine.ClassString, Name: "setrange"}

func cmdSetRange(c *call) error {
	offset, err := parseInt(c.args[2])
	switch {
	case err != nil:
		return err
	case offset < 0:
		return replyError("ERR offset is out of range")
	case len(c.args[3]) == 0:
		return cmdStrlen(c)
	}
	length, err := c.tx.Patch(c.keys[0], int(min(offset, math.MaxInt32)), c.args[3], eventSetRange)
	c.out.Int(length)
	return err
}

func (c *call) incrBy(delta int64) error {
	sum, err := c.tx.IncrBy(c.keys[0], delta)
	c.out.Int64(sum)
	return err
}

func cmdIncrBy(c *call) error {
	delta, err := parseInt(c.args[2])
	if err != nil {
		return err
	}
	return c.incrBy(delta)
}

func cmdDecrBy(c *call) error {
	delta, err := parseInt(c.args[2])
	if err != nil {
		return err
	}
	if delta == math.MinInt64 {
		return replyError("ERR decrement would overflow")
	}
	return c.incrBy(-delta)
}

func cmdIncrByFloat(c *call) error {
	sum, err := c.tx.IncrByFloat(c.keys[0], c.args[2])
	c.out.Bulk(sum)
	return err
}

// maxLCSCells bounds the time that LCS takes, at the sizes where Redis's default limit does.
const maxLCSCells = 512 << 20 / 4

type lcsOptions struct {
	length, indexes, matchLengths bool
	minMatch                      int64
}

func parseLCSOptions(args [][]byte) (opts lcsOptions, err error) {
	for ; len(args) > 0 && err == nil; args = args[1:] {
		switch {
		case is(args[0], "len"):
			opts.length = true
		case is(args[0], "idx"):
			opts.indexes = true
		case is(args[0], "withmatchlen"):
			opts.matchLengths = true
		case is(args[0], "minmatchlen") && len(args) > 1:
			args = args[1:]
			opts.minMatch, err = parseInt(args[0])
		default:
			err = errSyntax
		}
	}
	if err == nil && opts.length && opts.indexes {
		err = replyError("ERR If you want both the length and indexes, please just use IDX.")
	}
	return opts, err
}

func cmdLCS(c *call) error {
	a, errA := c.tx.Get(c.keys[0])
	b, errB := c.tx.Get(c.keys[1])
	if err := errors.Join(errA, errB); errors.Is(err, engine.ErrWrongType) {
		return replyError("ERR The specified keys must contain string values")
	} else if err != nil {
		return err
	}
	opts, err := parseLCSOptions(c.args[3:])
	switch {
	case err != nil:
		return err
	case (len(a.Value)+1)*(len(b.Value)+1) > maxLCSCells:
		return replyError("ERR Insufficient memory, transient memory for LCS exceeds proto-max-bulk-len")
	case opts.length:
		c.out.Int(lcs.Length(a.Value, b.Value))
	case opts.indexes:
		c.replyLCSMatches(a.Value, b.Value, opts)
	default:
		c.out.Bulk(lcs.Subsequence(a.Value, b.Value))
	}
	return nil
}

func (c *call) replyLCSMatches(a, b []byte, opts lcsOptions) {
	matches, length := lcs.Matches(a, b)
	matches = slices.DeleteFunc(matches, func(m lcs.Match) bool { return int64(m.Len) < opts.minMatch })
	c.out.Map(2)
	c.out.BulkString("matches")
	c.out.Array(len(matches))
	for _, m := range matches {
		c.out.Array(2 + countTrue(opts.matchLengths))
		for _, start := range [...]int{m.A, m.B} {
			c.out.Array(2)
			c.out.Int(start)
			c.out.Int(start + m.Len - 1)
		}
		if opts.matchLengths {
			c.out.Int(m.Len)
		}
	}
	c.out.BulkString("len")
	c.out.Int(length)
}

func countTrue(conditions ...bool) (count int) {
	for _, condition := range conditions {
		if condition {
			count++
		}
	}
	return count
}
