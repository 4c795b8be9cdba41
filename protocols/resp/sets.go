package resp

import (
	"kvsidecar/engine"
	"kvsidecar/engine/collection"
	"kvsidecar/engine/set"
)

func init() {
	const read, grow = flagReadOnly | flagFast, flagWrite | flagDenyOOM
	register(aclSet, onOneCollection([]command{
		{name: "sadd", arity: -3, flags: grow | flagFast, reach: firstMember, run: cmdSAdd},
		{name: "srem", arity: -3, flags: flagWrite | flagFast, reach: firstMember, run: cmdSRem},
		{name: "spop", arity: -2, flags: flagWrite | flagFast, run: cmdSPop},
		{name: "scard", arity: 2, flags: read, run: cmdSCard},
		{name: "sismember", arity: 3, flags: read, reach: firstMember, run: cmdSIsMember},
		{name: "smismember", arity: -3, flags: read, run: cmdSMIsMember},
		{name: "smembers", arity: 2, flags: flagReadOnly | flagQuick, run: cmdSMembers},
		{name: "srandmember", arity: -2, flags: flagReadOnly, run: cmdSRandMember, differs: differsRepeats},
		{name: "sscan", arity: -3, flags: flagReadOnly, run: cmdSScan},
	}))
	register(aclSet, []command{
		{name: "smove", arity: 4, flags: flagWrite | flagFast, keys: twoKeys, load: loadAll, run: cmdSMove},
		{name: "sunion", arity: -2, flags: flagReadOnly, keys: everyKey, load: loadAll, run: replySets(set.Union)},
		{name: "sinter", arity: -2, flags: flagReadOnly, keys: everyKey, load: loadAll, run: replySets(set.Intersection)},
		{name: "sdiff", arity: -2, flags: flagReadOnly, keys: everyKey, load: loadAll, run: replySets(set.Difference)},
		{name: "sunionstore", arity: -3, flags: grow, keys: everyKey, load: loadRest, run: storeSets(set.Union, setEvent("sunionstore"))},
		{name: "sinterstore", arity: -3, flags: grow, keys: everyKey, load: loadRest, run: storeSets(set.Intersection, setEvent("sinterstore"))},
		{name: "sdiffstore", arity: -3, flags: grow, keys: everyKey, load: loadRest, run: storeSets(set.Difference, setEvent("sdiffstore"))},
		{name: "sintercard", arity: -3, flags: flagReadOnly, findKeys: countedKeys(1), load: loadAll, run: cmdSInterCard},
	})
}

func setEvent(name string) engine.Event { return &engine.Operation{Class: engine.ClassSet, Name: name} }

var (
	eventSAdd = setEvent("sadd")
	eventSRem = setEvent("srem")
	eventSPop = setEvent("spop")
)

func cmdSAdd(c *call) error {
	s, err := orNew(c.tx.Members(c.keys[0]))
	if err != nil {
		return err
	}
	before := s.Len()
	for _, member := range c.args[2:] {
		s.Add(c.tx.Journal(), member)
	}
	c.out.Int(s.Len() - before)
	c.tx.Save(c.keys[0], s, eventSAdd)
	return nil
}

func cmdSRem(c *call) error {
	s, err := c.tx.Members(c.keys[0])
	c.removeNamed(s, s.Remove, eventSRem)
	return err
}

func cmdSPop(c *call) error {
	count, given, err := c.parsePopCount()
	if err != nil {
		return err
	}
	s, err := c.tx.Members(c.keys[0])
	if count = min(count, s.Len()); given {
		c.out.Set(count)
	} else if count == 0 {
		c.out.Null()
	}
	if count > 0 {
		for range count {
			s.Pop(c.tx.Journal(), c.out.Bulk)
		}
		c.tx.Save(c.keys[0], s, eventSPop)
	}
	return err
}

func cmdSMove(c *call) error {
	source, err := c.tx.Members(c.keys[0])
	if source == nil {
		return c.replyLen(source, err)
	}
	target, err := orNew(c.tx.Members(c.keys[1]))
	if err != nil {
		return err
	}
	member := c.args[3]
	found := source.Has(member)
	if found && target != source {
		source.Remove(c.tx.Journal(), member)
		c.tx.Save(c.keys[0], source, eventSRem)
		target.Add(c.tx.Journal(), member)
		c.tx.Save(c.keys[1], target, eventSAdd)
	}
	c.out.Flag(found)
	return nil
}

func cmdSCard(c *call) error { return c.replyLen(c.tx.Members(c.keys[0])) }

func cmdSIsMember(c *call) error {
	s, err := c.tx.Members(c.keys[0])
	c.out.Flag(s.Has(c.args[2]))
	return err
}

func cmdSMIsMember(c *call) error {
	s, err := c.tx.Members(c.keys[0])
	c.out.Array(len(c.args) - 2)
	for _, member := range c.args[2:] {
		c.out.Flag(s.Has(member))
	}
	return err
}

func cmdSMembers(c *call) error {
	s, err := c.tx.Members(c.keys[0])
	c.replyMembers(s)
	return err
}

func (c *call) replyMembers(s *set.Set) {
	c.out.Set(s.Len())
	for member := range s.All {
		c.out.Bulk(member)
	}
}

func cmdSRandMember(c *call) error {
	if len(c.args) > 3 {
		return errSyntax
	}
	sample, err := c.parseSampling("")
	if err != nil {
		return err
	}
	s, err := c.tx.Members(c.keys[0])
	if err != nil {
		return err
	}
	if err := sample.open(c.out, s); err != nil || s == nil {
		return err
	}
	s.Sample(sample.count, sample.distinct, c.out.Bulk)
	return nil
}

func cmdSScan(c *call) error {
	s, err := c.tx.Members(c.keys[0])
	page, more, err := c.openScan(s, err)
	if more {
		c.closeScan(&page, s.Scan(page.cursor, page.count, func(member []byte) { page.addName(c.out, member) }))
	}
	return err
}

func (c *call) setsAt(keys []engine.Key) (sets []*set.Set, err error) {
	sets = make([]*set.Set, len(keys))
	for i, k := range keys {
		if sets[i], err = c.tx.Members(k); err != nil {
			break
		}
	}
	return sets, err
}

type setAlgebra func(*collection.Allowance, []*set.Set) *set.Set

func replySets(combine setAlgebra) func(*call) error {
	return func(c *call) error {
		sets, err := c.setsAt(c.keys)
		if err != nil {
			return err
		}
		room := c.allowance()
		if result := combine(room, sets); room.Err == nil {
			c.replyMembers(result)
		}
		return room.Err
	}
}

func storeSets(combine setAlgebra, event engine.Event) func(*call) error {
	return func(c *call) error {
		sets, err := c.setsAt(c.keys[1:])
		if err != nil {
			return err
		}
		room := c.allowance()
		return c.storeResult(c.keys[0], room, combine(room, sets), event)
	}
}

// parseLimitOption reads the options of SINTERCARD and ZINTERCARD.
func parseLimitOption(args [][]byte) (limit int64, err error) {
	for ; len(args) > 0 && err == nil; args = args[2:] {
		if len(args) == 1 || !is(args[0], "limit") {
			return 0, errSyntax
		}
		limit, err = parseIntAtLeast(args[1], 0, replyError("ERR LIMIT can't be negative"))
	}
	return limit, err
}

func cmdSInterCard(c *call) error {
	keyCount, err := parseIntAtLeast(c.args[1], 1, errNumKeys)
	if err != nil {
		return err
	}
	if keyCount > int64(len(c.args)-2) {
		return replyError("ERR Number of keys can't be greater than number of args")
	}
	limit, err := parseLimitOption(c.args[2+keyCount:])
	if err != nil {
		return err
	}
	sets, err := c.setsAt(c.keys)
	if err == nil {
		c.out.Int(set.CountCommon(sets, int(limit)))
	}
	return err
}
