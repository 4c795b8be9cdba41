package resp

import (
	"bytes"

	"kvsidecar/engine"
	"kvsidecar/engine/number"
	"kvsidecar/engine/sortedset"
)

func init() {
	register(aclSortedSet, onOneCollection([]command{
		{name: "zrange", arity: -4, flags: flagReadOnly | flagQuick, run: rangeQuery{open: true}.reply},
		{name: "zrevrange", arity: -4, flags: flagReadOnly | flagQuick, run: rangeQuery{reverse: true}.reply},
		{name: "zrangebyscore", arity: -4, flags: flagReadOnly | flagQuick, run: rangeQuery{by: byScore}.reply},
		{name: "zrevrangebyscore", arity: -4, flags: flagReadOnly | flagQuick, run: rangeQuery{by: byScore, reverse: true}.reply},
		{name: "zrangebylex", arity: -4, flags: flagReadOnly | flagQuick, run: rangeQuery{by: byName}.reply},
		{name: "zrevrangebylex", arity: -4, flags: flagReadOnly | flagQuick, run: rangeQuery{by: byName, reverse: true}.reply},
		{name: "zcount", arity: 4, flags: flagReadOnly | flagFast, run: rangeQuery{by: byScore}.replyCount},
		{name: "zlexcount", arity: 4, flags: flagReadOnly | flagFast, run: rangeQuery{by: byName}.replyCount},
		{name: "zremrangebyrank", arity: 4, flags: flagWrite, run: removeRange(byRank, sortedSetEvent("zremrangebyrank"))},
		{name: "zremrangebyscore", arity: 4, flags: flagWrite, run: removeRange(byScore, sortedSetEvent("zremrangebyscore"))},
		{name: "zremrangebylex", arity: 4, flags: flagWrite, run: removeRange(byName, sortedSetEvent("zremrangebylex"))},
	}))
	register(aclSortedSet, []command{
		{name: "zrangestore", arity: -5, flags: flagWrite | flagDenyOOM, keys: twoKeys, load: loadRest, run: cmdZRangeStore},
	})
}

var eventZRangeStore = sortedSetEvent("zrangestore")

type rangeKind uint8

const (
	byRank rangeKind = iota
	byScore
	byName
)

// A rangeQuery picks a run of a sorted set's members.
type rangeQuery struct {
	by         rangeKind
	reverse    bool
	open       bool // the options may choose by and reverse
	store      bool
	withScores bool
}

// A rangeLimit is the LIMIT option. A negative count means all.
type rangeLimit struct{ offset, count int64 }

func parseRangeLimit(offset, count []byte) (limit rangeLimit, err error) {
	if limit.offset, err = parseInt(offset); err == nil {
		limit.count, err = parseInt(count)
	}
	return limit, err
}

func (q *rangeQuery) parseOptions(args [][]byte) (limit rangeLimit, err error) {
	limit.count = -1
	for ; len(args) > 0; args = args[1:] {
		switch arg := args[0]; {
		case !q.store && is(arg, "withscores"):
			q.withScores = true
		case len(args) > 2 && is(arg, "limit"):
			if limit, err = parseRangeLimit(args[1], args[2]); err != nil {
				return limit, err
			}
			args = args[2:]
		case q.open && !q.reverse && is(arg, "rev"):
			q.reverse = true
		case q.open && q.by == byRank && is(arg, "byscore"):
			q.by = byScore
		case q.open && q.by == byRank && is(arg, "bylex"):
			q.by = byName
		default:
			return limit, errSyntax
		}
	}
	switch {
	case limit.count != -1 && q.by == byRank:
		err = replyError("ERR syntax error, LIMIT is only supported in combination with either BYSCORE or BYLEX")
	case q.withScores && q.by == byName:
		err = replyError("ERR syntax error, WITHSCORES not supported in combination with BYLEX")
	}
	return limit, err
}

// find reads two bounds and the options after them, and gives the members of k
// that they pick, as ranks from one up to another.
func (q *rangeQuery) find(c *call, k engine.Key, args [][]byte) (z *sortedset.SortedSet, from, to int, err error) {
	limit, err := q.parseOptions(args[2:])
	if err != nil {
		return nil, 0, 0, err
	}
	if q.by == byRank {
		return q.findRanks(c, k, args)
	}
	lowArg, highArg := args[0], args[1]
	if q.reverse {
		lowArg, highArg = highArg, lowArg
	}
	low, err := parseRangeBound(q.by, lowArg)
	if err != nil {
		return nil, 0, 0, err
	}
	high, err := parseRangeBound(q.by, highArg)
	if err != nil {
		return nil, 0, 0, err
	}
	z, err = c.tx.SortedSet(k)
	from, to = low.rank(z, low.exclusive), high.rank(z, !high.exclusive)
	if limit.offset < 0 || limit.offset >= int64(to-from) {
		return z, 0, 0, err
	}
	count := to - from - int(limit.offset)
	if limit.count >= 0 {
		count = min(count, int(limit.count))
	}
	if from += int(limit.offset); q.reverse {
		from = to - int(limit.offset) - count
	}
	return z, from, from + count, err
}

func (q *rangeQuery) findRanks(c *call, k engine.Key, args [][]byte) (z *sortedset.SortedSet, from, to int, err error) {
	ranks, err := parseIndexRange(args[0], args[1])
	if err == nil {
		z, err = c.tx.SortedSet(k)
	}
	if from, to = ranks.within(z.Len()); q.reverse {
		from, to = z.Len()-to, z.Len()-from
	}
	return z, from, to, err
}

// A rangeBound is one end of a range of scores or of names.
type rangeBound struct {
	score     float64
	name      []byte // with its leading bracket, or - or +; nil for a score
	exclusive bool
}

func parseRangeBound(by rangeKind, arg []byte) (rangeBound, error) {
	text, exclusive := bytes.CutPrefix(arg, []byte("("))
	if by == byScore {
		score, ok := number.ParseBound(text)
		if !ok {
			return rangeBound{}, replyError("ERR min or max is not a float")
		}
		return rangeBound{score: score, exclusive: exclusive}, nil
	}
	if !exclusive && !bytes.HasPrefix(arg, []byte("[")) && string(arg) != "-" && string(arg) != "+" {
		return rangeBound{}, replyError("ERR min or max not valid string range item")
	}
	return rangeBound{name: arg, exclusive: exclusive}, nil
}

// rank counts the members before the bound, and with orEqual those at it.
func (b rangeBound) rank(z *sortedset.SortedSet, orEqual bool) int {
	switch {
	case b.name == nil:
		return z.RankOfScore(b.score, orEqual)
	case b.name[0] == '-':
		return 0
	case b.name[0] == '+':
		return z.Len()
	}
	return z.RankOfName(b.name[1:], orEqual)
}

func (q rangeQuery) reply(c *call) error {
	z, from, to, err := q.find(c, c.keys[0], c.args[2:])
	c.replyRanks(z, from, to, q.reverse, q.withScores)
	return err
}

func (c *call) replyRanks(z *sortedset.SortedSet, from, to int, reverse, withScores bool) {
	if withScores {
		c.out.Pairs(to - from)
	} else {
		c.out.Array(to - from)
	}
	for member, score := range z.Range(from, to, reverse) {
		c.replyScored(member, score, withScores)
	}
}

func (q rangeQuery) replyCount(c *call) error {
	_, from, to, err := q.find(c, c.keys[0], c.args[2:])
	c.out.Int(to - from)
	return err
}

func removeRange(by rangeKind, event engine.Event) func(*call) error {
	return func(c *call) error {
		q := rangeQuery{by: by}
		z, from, to, err := q.find(c, c.keys[0], c.args[2:])
		if from < to {
			z.RemoveRanks(c.tx.Journal(), from, to)
			c.tx.Save(c.keys[0], z, event)
		}
		c.out.Int(to - from)
		return err
	}
}

func cmdZRangeStore(c *call) error {
	q := rangeQuery{open: true, store: true}
	z, from, to, err := q.find(c, c.keys[1], c.args[3:])
	if err != nil {
		return err
	}
	room := c.allowance()
	return c.storeResult(c.keys[0], room, z.Slice(room, from, to), eventZRangeStore)
}
