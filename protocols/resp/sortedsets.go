package resp

import (
	"kvsidecar/engine"
	"kvsidecar/engine/collection"
	"kvsidecar/engine/number"
	"kvsidecar/engine/sortedset"
)

func init() {
	const read, write = flagReadOnly | flagFast, flagWrite | flagFast
	register(aclSortedSet, onOneCollection([]command{
		{name: "zadd", arity: -4, flags: write | flagDenyOOM, reach: lastScored, run: cmdZAdd, differs: "A score of -0 is stored as 0 in sets of any size, not only in small ones."},
		{name: "zincrby", arity: 4, flags: write | flagDenyOOM, reach: lastMember, run: cmdZIncrBy},
		{name: "zrem", arity: -3, flags: write, reach: firstMember, run: cmdZRem},
		{name: "zpopmin", arity: -2, flags: write, reach: atHead, run: lowestScores.pop},
		{name: "zpopmax", arity: -2, flags: write, reach: atTail, run: highestScores.pop},
		{name: "zcard", arity: 2, flags: read, run: cmdZCard},
		{name: "zscore", arity: 3, flags: read, reach: firstMember, run: cmdZScore},
		{name: "zmscore", arity: -3, flags: read, run: cmdZMScore},
		{name: "zrank", arity: -3, flags: read, reach: firstMember, run: lowestScores.rank},
		{name: "zrevrank", arity: -3, flags: read, reach: firstMember, run: highestScores.rank},
		{name: "zrandmember", arity: -2, flags: flagReadOnly, run: cmdZRandMember, differs: differsRepeats},
		{name: "zscan", arity: -3, flags: flagReadOnly, run: cmdZScan},
	}))
	register(aclSortedSet, []command{
		{name: "bzpopmin", arity: -3, flags: write | flagBlocking, keys: keysThenTimeout, load: loadAll, run: lowestScores.popOrWait},
		{name: "bzpopmax", arity: -3, flags: write | flagBlocking, keys: keysThenTimeout, load: loadAll, run: highestScores.popOrWait},
		{name: "zmpop", arity: -4, flags: flagWrite, findKeys: countedKeys(1), load: loadAll, run: cmdZMPop},
		{name: "bzmpop", arity: -5, flags: flagWrite | flagBlocking, findKeys: countedKeys(2), load: loadAll, run: cmdZMPop},
	})
}

func sortedSetEvent(name string) engine.Event {
	return &engine.Operation{Class: engine.ClassSortedSet, Name: name}
}

var (
	eventZAdd  = sortedSetEvent("zadd")
	eventZIncr = sortedSetEvent("zincr")
	eventZRem  = sortedSetEvent("zrem")
)

type zaddOptions struct {
	rule         sortedset.Rule
	countUpdates bool // CH
}

// take consumes the options at the start of args and returns the rest.
func (o *zaddOptions) take(args [][]byte) [][]byte {
	for ; len(args) > 0; args = args[1:] {
		switch arg := args[0]; {
		case is(arg, "nx"):
			o.rule |= sortedset.OnlyNew
		case is(arg, "xx"):
			o.rule |= sortedset.OnlyExisting
		case is(arg, "gt"):
			o.rule |= sortedset.OnlyGreater
		case is(arg, "lt"):
			o.rule |= sortedset.OnlyLess
		case is(arg, "incr"):
			o.rule |= sortedset.Increment
		case is(arg, "ch"):
			o.countUpdates = true
		default:
			return args
		}
	}
	return nil
}

func (o *zaddOptions) check(argCount int) error {
	const newOrExisting = sortedset.OnlyNew | sortedset.OnlyExisting
	exclusive := o.rule & (sortedset.OnlyNew | sortedset.OnlyGreater | sortedset.OnlyLess)
	switch {
	case argCount == 0 || argCount%2 != 0:
		return errSyntax
	case o.rule&newOrExisting == newOrExisting:
		return replyError("ERR XX and NX options at the same time are not compatible")
	case exclusive&(exclusive-1) != 0:
		return replyError("ERR GT, LT, and/or NX options at the same time are not compatible")
	case o.rule&sortedset.Increment != 0 && argCount > 2:
		return replyError("ERR INCR option supports a single increment-element pair")
	}
	return nil
}

type scoredMember struct {
	member []byte
	score  float64
}

func cmdZAdd(c *call) error { return c.zadd(zaddOptions{}) }

func cmdZIncrBy(c *call) error { return c.zadd(zaddOptions{rule: sortedset.Increment}) }

func (c *call) zadd(opts zaddOptions) error {
	args := opts.take(c.args[2:])
	if err := opts.check(len(args)); err != nil {
		return err
	}
	members := make([]scoredMember, 0, 4)
	for ; len(args) > 0; args = args[2:] {
		score, err := parseFloat(args[0])
		if err != nil {
			return err
		}
		members = append(members, scoredMember{args[1], score})
	}
	return c.addScored(c.keys[0], members, opts)
}

// addScored runs and answers a ZADD whose arguments have been read.
func (c *call) addScored(k engine.Key, members []scoredMember, opts zaddOptions) error {
	z, err := orNew(c.tx.SortedSet(k))
	if err != nil {
		return err
	}
	if opts.rule&sortedset.Increment != 0 {
		score, outcome := z.Add(c.tx.Journal(), members[0].member, members[0].score, opts.rule)
		if outcome == sortedset.NotANumber {
			return replyError("ERR resulting score is not a number (NaN)")
		}
		c.replyScoreOrNull(score, outcome != sortedset.Refused)
		c.tx.Save(k, z, eventZIncr)
		return nil
	}
	count := 0
	for _, m := range members {
		_, outcome := z.Add(c.tx.Journal(), m.member, m.score, opts.rule)
		if outcome == sortedset.Added || outcome == sortedset.Updated && opts.countUpdates {
			count++
		}
	}
	c.out.Int(count)
	c.tx.Save(k, z, eventZAdd)
	return nil
}

func (c *call) replyScoreOrNull(score float64, found bool) {
	if found {
		c.out.Double(score)
	} else {
		c.out.Null()
	}
}

func cmdZRem(c *call) error {
	z, err := c.tx.SortedSet(c.keys[0])
	c.removeNamed(z, z.Remove, eventZRem)
	return err
}

func cmdZCard(c *call) error { return c.replyLen(c.tx.SortedSet(c.keys[0])) }

func cmdZScore(c *call) error {
	z, err := c.tx.SortedSet(c.keys[0])
	c.replyScoreOrNull(z.Score(c.args[2]))
	return err
}

func cmdZMScore(c *call) error {
	z, err := c.tx.SortedSet(c.keys[0])
	c.out.Array(len(c.args) - 2)
	for _, member := range c.args[2:] {
		c.replyScoreOrNull(z.Score(member))
	}
	return err
}

// replyScored writes one element of an array of members, or of Pairs if withScore is set.
func (c *call) replyScored(member []byte, score float64, withScore bool) {
	if !withScore {
		c.out.Bulk(member)
		return
	}
	c.out.Pair()
	c.out.Bulk(member)
	c.out.Double(score)
}

func cmdZRandMember(c *call) error {
	s, err := c.parseSampling("withscores")
	if err != nil {
		return err
	}
	z, err := c.tx.SortedSet(c.keys[0])
	if err != nil {
		return err
	}
	if err := s.open(c.out, z); err != nil || z == nil {
		return err
	}
	z.Sample(s.count, s.distinct, func(member []byte, score float64) { c.replyScored(member, score, s.paired) })
	return nil
}

func cmdZScan(c *call) error {
	z, err := c.tx.SortedSet(c.keys[0])
	page, more, err := c.openScan(z, err)
	if more {
		c.closeScan(&page, z.Scan(page.cursor, page.count, func(member []byte, score float64) {
			if page.addName(c.out, member) {
				var scratch [32]byte
				page.add(c.out, number.AppendFloat(scratch[:0], score))
			}
		}))
	}
	return err
}

// A scoreEnd is an end of a sorted set.
type scoreEnd struct {
	highest bool
	popped  engine.Event
}

var (
	lowestScores  = &scoreEnd{false, sortedSetEvent("zpopmin")}
	highestScores = &scoreEnd{true, sortedSetEvent("zpopmax")}
)

func (e *scoreEnd) rank(c *call) error {
	withScore := len(c.args) == 4
	if len(c.args) > 4 {
		return c.cmd.errArity()
	}
	if withScore && !is(c.args[3], "withscore") {
		return errSyntax
	}
	z, err := c.tx.SortedSet(c.keys[0])
	rank, score, found := z.Rank(c.args[2])
	if e.highest {
		rank = z.Len() - 1 - rank
	}
	switch {
	case found && withScore:
		c.out.Array(2)
		c.out.Int(rank)
		c.out.Double(score)
	case found:
		c.out.Int(rank)
	case withScore:
		c.out.NullArray()
	default:
		c.out.Null()
	}
	return err
}

// take writes count members with their scores, each pair as an array if nested
// is set, and removes them.
func (e *scoreEnd) take(c *call, k engine.Key, z *sortedset.SortedSet, count int, nested bool) {
	if count == 0 {
		return
	}
	from := 0
	if e.highest {
		from = z.Len() - count
	}
	for member, score := range z.Range(from, from+count, e.highest) {
		if nested {
			c.out.Array(2)
		}
		c.out.Bulk(member)
		c.out.Double(score)
	}
	z.RemoveRanks(c.tx.Journal(), from, from+count)
	c.tx.Save(k, z, e.popped)
}

func (e *scoreEnd) pop(c *call) error {
	count, given, err := c.parsePopCount()
	if err != nil {
		return err
	}
	z, err := c.tx.SortedSet(c.keys[0])
	if count = min(count, z.Len()); given {
		c.out.Pairs(count)
	} else {
		c.out.Array(2 * count)
	}
	e.take(c, c.keys[0], z, count, given && c.out.RESP3)
	return err
}

func (e *scoreEnd) popOrWait(c *call) error {
	return c.popFirst(engine.TypeSortedSet, len(c.args)-1, func(k engine.Key, v collection.Value) {
		c.out.Array(3)
		c.out.Bulk(k.Name)
		e.take(c, k, v.(*sortedset.SortedSet), 1, false)
	})
}

func cmdZMPop(c *call) error {
	highest, count, err := c.parseMultiPop("min", "max")
	if err != nil {
		return err
	}
	end := lowestScores
	if highest {
		end = highestScores
	}
	return c.popFirst(engine.TypeSortedSet, 1, func(k engine.Key, v collection.Value) {
		z := v.(*sortedset.SortedSet)
		count = min(count, z.Len())
		c.out.Array(2)
		c.out.Bulk(k.Name)
		c.out.Array(count)
		end.take(c, k, z, count, true)
	})
}
