package resp

import (
	"strconv"

	"kvsidecar/engine"
	"kvsidecar/engine/hash"
	"kvsidecar/engine/number"
)

func init() {
	const read, grow = flagReadOnly | flagFast, flagWrite | flagDenyOOM | flagFast
	register(aclHash, onOneCollection([]command{
		{name: "hset", arity: -4, flags: grow, reach: firstMember, run: cmdHSet},
		{name: "hmset", arity: -4, flags: grow, reach: firstMember, run: cmdHMSet},
		{name: "hsetnx", arity: 4, flags: grow, reach: firstMember, run: cmdHSetNX},
		{name: "hincrby", arity: 4, flags: grow, reach: firstMember, run: cmdHIncrBy},
		{name: "hincrbyfloat", arity: 4, flags: grow, reach: firstMember, run: cmdHIncrByFloat},
		{name: "hdel", arity: -3, flags: flagWrite | flagFast, reach: firstMember, run: cmdHDel},
		{name: "hget", arity: 3, flags: read, reach: firstMember, run: cmdHGet},
		{name: "hmget", arity: -3, flags: read, run: cmdHMGet},
		{name: "hexists", arity: 3, flags: read, reach: firstMember, run: cmdHExists},
		{name: "hstrlen", arity: 3, flags: read, reach: firstMember, run: cmdHStrLen},
		{name: "hlen", arity: 2, flags: read, run: cmdHLen},
		{name: "hgetall", arity: 2, flags: flagReadOnly | flagQuick, run: cmdHGetAll},
		{name: "hkeys", arity: 2, flags: flagReadOnly | flagQuick, run: cmdHKeys},
		{name: "hvals", arity: 2, flags: flagReadOnly | flagQuick, run: cmdHVals},
		{name: "hrandfield", arity: -2, flags: flagReadOnly, run: cmdHRandField, differs: differsRepeats},
		{name: "hscan", arity: -3, flags: flagReadOnly, run: cmdHScan},
	}))
}

var (
	eventHSet         = &engine.Operation{Class: engine.ClassHash, Name: "hset"}
	eventHIncrBy      = &engine.Operation{Class: engine.ClassHash, Name: "hincrby"}
	eventHIncrByFloat = &engine.Operation{Class: engine.ClassHash, Name: "hincrbyfloat"}
	eventHDel         = &engine.Operation{Class: engine.ClassHash, Name: "hdel"}
)

func (c *call) setFields() (added int, err error) {
	if len(c.args)%2 != 0 {
		return 0, c.cmd.errArity()
	}
	h, err := orNew(c.tx.Hash(c.keys[0]))
	if err != nil {
		return 0, err
	}
	for i := 2; i < len(c.args); i += 2 {
		if h.Set(c.tx.Journal(), c.args[i], c.args[i+1]) {
			added++
		}
	}
	c.tx.Save(c.keys[0], h, eventHSet)
	return added, nil
}

func cmdHSet(c *call) error {
	added, err := c.setFields()
	c.out.Int(added)
	return err
}

func cmdHMSet(c *call) error {
	_, err := c.setFields()
	c.out.OK()
	return err
}

func cmdHSetNX(c *call) error {
	h, err := orNew(c.tx.Hash(c.keys[0]))
	if err != nil {
		return err
	}
	_, exists := h.Get(c.args[2])
	if !exists {
		c.updateField(h, c.args[3], eventHSet)
	}
	c.out.Flag(!exists)
	return nil
}

func (c *call) updateField(h *hash.Hash, value []byte, event engine.Event) {
	h.Update(c.tx.Journal(), c.args[2], value)
	c.tx.Save(c.keys[0], h, event)
}

func cmdHIncrBy(c *call) error {
	delta, err := parseInt(c.args[3])
	if err != nil {
		return err
	}
	h, err := orNew(c.tx.Hash(c.keys[0]))
	if err != nil {
		return err
	}
	text, exists := h.Get(c.args[2])
	old, ok := number.ParseInt(text)
	if exists && !ok {
		return replyError("ERR hash value is not an integer")
	}
	sum, ok := number.AddInt(old, delta)
	if !ok {
		return engine.ErrOverflow
	}
	var scratch [number.MaxIntBytes]byte
	c.updateField(h, strconv.AppendInt(scratch[:0], sum, 10), eventHIncrBy)
	c.out.Int64(sum)
	return nil
}

func cmdHIncrByFloat(c *call) error {
	delta, ok := number.ParseExtended(c.args[3])
	if !ok {
		return errNotFloat
	}
	if delta.IsInf() {
		return replyError("ERR value is NaN or Infinity")
	}
	h, err := orNew(c.tx.Hash(c.keys[0]))
	if err != nil {
		return err
	}
	text, exists := h.Get(c.args[2])
	old, ok := number.ParseExtended(text)
	if exists && !ok {
		return replyError("ERR hash value is not a float")
	}
	sum, ok := number.AppendSum(nil, old, delta)
	if !ok {
		return engine.ErrNotFinite
	}
	c.updateField(h, sum, eventHIncrByFloat)
	c.out.Bulk(sum)
	return nil
}

func cmdHDel(c *call) error {
	h, err := c.tx.Hash(c.keys[0])
	c.removeNamed(h, h.Remove, eventHDel)
	return err
}

func cmdHGet(c *call) error {
	h, err := c.tx.Hash(c.keys[0])
	c.replyBulkOrNull(h.Get(c.args[2]))
	return err
}

func cmdHMGet(c *call) error {
	h, err := c.tx.Hash(c.keys[0])
	c.out.Array(len(c.args) - 2)
	for _, field := range c.args[2:] {
		c.replyBulkOrNull(h.Get(field))
	}
	return err
}

func cmdHExists(c *call) error {
	h, err := c.tx.Hash(c.keys[0])
	_, exists := h.Get(c.args[2])
	c.out.Flag(exists)
	return err
}

func cmdHStrLen(c *call) error {
	h, err := c.tx.Hash(c.keys[0])
	value, _ := h.Get(c.args[2])
	c.out.Int(len(value))
	return err
}

func cmdHLen(c *call) error { return c.replyLen(c.tx.Hash(c.keys[0])) }

func cmdHGetAll(c *call) error {
	h, err := c.tx.Hash(c.keys[0])
	c.out.Map(h.Len())
	for field, value := range h.All {
		c.out.Bulk(field)
		c.out.Bulk(value)
	}
	return err
}

func cmdHKeys(c *call) error {
	h, err := c.tx.Hash(c.keys[0])
	c.out.Array(h.Len())
	for field := range h.All {
		c.out.Bulk(field)
	}
	return err
}

func cmdHVals(c *call) error {
	h, err := c.tx.Hash(c.keys[0])
	c.out.Array(h.Len())
	for _, value := range h.All {
		c.out.Bulk(value)
	}
	return err
}

func cmdHRandField(c *call) error {
	s, err := c.parseSampling("withvalues")
	if err != nil {
		return err
	}
	h, err := c.tx.Hash(c.keys[0])
	if err != nil {
		return err
	}
	if err := s.open(c.out, h); err != nil || h == nil {
		return err
	}
	h.Sample(s.count, s.distinct, func(field, value []byte) {
		if !s.paired {
			c.out.Bulk(field)
			return
		}
		c.out.Pair()
		c.out.Bulk(field)
		c.out.Bulk(value)
	})
	return nil
}

func cmdHScan(c *call) error {
	h, err := c.tx.Hash(c.keys[0])
	page, more, err := c.openScan(h, err)
	if more {
		c.closeScan(&page, h.Scan(page.cursor, page.count, func(field, value []byte) {
			if page.addName(c.out, field) && !page.noValues {
				page.add(c.out, value)
			}
		}))
	}
	return err
}
