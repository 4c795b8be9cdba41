package resp

import (
	"math"
	"slices"

	"kvsidecar/engine/number"
	"kvsidecar/engine/stream"
)

func init() {
	const change = flagWrite | flagFast
	register(aclStream, []command{
		{name: "xack", arity: -4, flags: change, keys: oneKey, load: loadAll, run: cmdXAck},
		{name: "xclaim", arity: -6, flags: change, keys: oneKey, load: loadAll, run: cmdXClaim},
		{name: "xautoclaim", arity: -6, flags: change, keys: oneKey, load: loadAll, run: cmdXAutoClaim},
		{name: "xpending", arity: -3, flags: flagReadOnly, keys: oneKey, load: loadAll, run: cmdXPending},
	})
}

// findGroup returns the group that follows the key, or nil if it or the key is missing.
func (c *call) findGroup() (*stream.Stream, *stream.Group, error) {
	s, err := c.tx.Stream(c.keys[0])
	if s == nil {
		return nil, nil, err
	}
	return s, s.Group(c.args[2]), nil
}

func (c *call) existingGroup() (*stream.Stream, *stream.Group, error) {
	s, g, err := c.findGroup()
	if g == nil && err == nil {
		err = errNoKeyOrGroup(c.args[1], c.args[2])
	}
	return s, g, err
}

func cmdXAck(c *call) error {
	s, g, err := c.findGroup()
	if g == nil {
		c.out.Int(0)
		return err
	}
	ids, err := parseStreamIDs(make([]stream.ID, 0, 8), c.args[3:])
	if err != nil {
		return err
	}
	before, j := g.PendingLen(), c.tx.Journal()
	for _, id := range ids {
		g.Ack(j, id)
	}
	c.out.Int(before - g.PendingLen())
	c.tx.Save(c.keys[0], s, eventDelivery)
	return nil
}

type pendingQuery struct {
	minIdleMs, count int64
	first, last      stream.ID
	consumer         []byte // Nil for the whole group.
}

func (q *pendingQuery) parse(args [][]byte) (err error) {
	if len(args) < 3 || len(args) > 6 {
		return errSyntax
	}
	if is(args[0], "idle") {
		if q.minIdleMs, err = parseInt(args[1]); err != nil {
			return err
		}
		if args = args[2:]; len(args) < 3 {
			return errSyntax
		}
	}
	if len(args) > 3 {
		q.consumer = args[3]
	}
	if q.count, err = parseInt(args[2]); err == nil {
		q.first, q.last, err = parseIDInterval(args[0], args[1])
	}
	return err
}

func cmdXPending(c *call) error {
	var q pendingQuery
	summary := len(c.args) == 3
	if !summary {
		if err := q.parse(c.args[3:]); err != nil {
			return err
		}
	}
	_, g, err := c.existingGroup()
	if err != nil {
		return err
	}
	if summary {
		c.replyPendingSummary(g)
		return nil
	}
	mark, count := c.out.Mark(), 0
	visit := func(p stream.Pending) bool {
		if int64(count) >= q.count || q.last.Less(p.ID) {
			return false
		}
		if idleMs := max(c.tx.NowMs()-p.DeliveredMs, 0); idleMs >= q.minIdleMs {
			c.out.Array(4)
			c.replyID(p.ID)
			c.out.BulkString(p.Owner.Name())
			c.out.Int64(idleMs)
			c.out.Int64(p.Deliveries)
			count++
		}
		return true
	}
	if q.consumer == nil {
		g.Pending(q.first, visit)
	} else if consumer := g.Consumer(q.consumer); consumer != nil {
		consumer.Pending(q.first, visit)
	}
	c.out.ArrayAt(mark, count)
	return nil
}

func (c *call) replyPendingSummary(g *stream.Group) {
	c.out.Array(4)
	c.out.Int(g.PendingLen())
	if g.PendingLen() == 0 {
		c.out.Null()
		c.out.Null()
		c.out.NullArray()
		return
	}
	first, last := g.PendingBounds()
	c.replyID(first)
	c.replyID(last)
	owners := slices.DeleteFunc(g.Consumers(), func(consumer *stream.Consumer) bool { return consumer.PendingLen() == 0 })
	c.out.Array(len(owners))
	for _, owner := range owners {
		c.out.Array(2)
		c.out.BulkString(owner.Name())
		c.out.BulkInt(int64(owner.PendingLen()))
	}
}

// parseClaimNumber names the argument and the command in its error.
func parseClaimNumber(arg []byte, what, command string) (int64, error) {
	n, ok := number.ParseInt(arg)
	if !ok {
		return 0, errorf("ERR Invalid %s argument for %s", what, command)
	}
	return n, nil
}

// parseClaimOptions reads what follows XCLAIM's IDs, and returns its LASTID.
func parseClaimOptions(claim *stream.Claim, args [][]byte, nowMs int64) (lastID stream.ID, err error) {
	for ; len(args) > 0 && err == nil; args = args[1:] {
		switch word, hasValue := args[0], len(args) > 1; {
		case is(word, "force"):
			claim.Force = true
		case is(word, "justid"):
			claim.Uncounted = true
		case is(word, "idle") && hasValue:
			args = args[1:]
			var idleMs int64
			idleMs, err = parseClaimNumber(args[0], "IDLE option", "XCLAIM")
			claim.DeliveredMs = nowMs - idleMs
		case is(word, "time") && hasValue:
			args = args[1:]
			claim.DeliveredMs, err = parseClaimNumber(args[0], "TIME option", "XCLAIM")
		case is(word, "retrycount") && hasValue:
			args = args[1:]
			claim.Deliveries, err = parseClaimNumber(args[0], "RETRYCOUNT option", "XCLAIM")
		case is(word, "lastid") && hasValue:
			args = args[1:]
			lastID, err = parseStreamID(args[0])
		default:
			err = errorf("ERR Unrecognized XCLAIM option '%s'", quotable(word, len(word)))
		}
	}
	if claim.DeliveredMs < 0 || claim.DeliveredMs > nowMs {
		claim.DeliveredMs = nowMs
	}
	return lastID, err
}

// replyClaimed writes an entry, or under JUSTID its ID.
func (c *call) replyClaimed(entry stream.Entry, claim stream.Claim) {
	if claim.Uncounted {
		c.replyID(entry.ID)
	} else {
		c.replyEntry(entry)
	}
}

func cmdXClaim(c *call) error {
	s, g, err := c.existingGroup()
	if err != nil {
		return err
	}
	claim := stream.Claim{DeliveredMs: c.tx.NowMs(), Deliveries: -1}
	if claim.MinIdleMs, err = parseClaimNumber(c.args[4], "min-idle-time", "XCLAIM"); err != nil {
		return err
	}
	ids, _ := parseStreamIDs(nil, c.args[5:]) // The options start where the IDs stop.
	lastID, err := parseClaimOptions(&claim, c.args[5+len(ids):], c.tx.NowMs())
	if err != nil {
		return err
	}
	delivery := c.startDelivery(c.keys[0], s, g, c.args[3])
	if cursor := g.Cursor(); cursor.LastID.Less(lastID) {
		cursor.LastID = lastID
		s.SetGroup(delivery.Journal, c.args[2], cursor)
	}
	mark, count := c.out.Mark(), 0
	for _, id := range ids {
		if entry, ok := delivery.Claim(id, claim); ok {
			c.replyClaimed(entry, claim)
			count++
		}
	}
	c.out.ArrayAt(mark, count)
	c.tx.Save(c.keys[0], s, eventDelivery)
	return nil
}

func cmdXAutoClaim(c *call) (err error) {
	const maxCount = math.MaxInt64 / 16 // Redis's bound.
	claim := stream.Claim{DeliveredMs: c.tx.NowMs(), Deliveries: -1}
	if claim.MinIdleMs, err = parseClaimNumber(c.args[4], "min-idle-time", "XAUTOCLAIM"); err != nil {
		return err
	}
	first, err := startBound.parse(c.args[5])
	limit := int64(100)
	for args := c.args[6:]; len(args) > 0 && err == nil; args = args[1:] {
		switch {
		case is(args[0], "count") && len(args) > 1:
			args = args[1:]
			if limit, _ = number.ParseInt(args[0]); limit < 1 || limit > maxCount {
				err = replyError("ERR COUNT must be > 0")
			}
		case is(args[0], "justid"):
			claim.Uncounted = true
		default:
			err = errSyntax
		}
	}
	if err != nil {
		return err
	}
	s, g, err := c.existingGroup()
	if err != nil {
		return err
	}
	delivery := c.startDelivery(c.keys[0], s, g, c.args[3])
	var claimed []stream.Entry
	next, deleted := delivery.Sweep(first, int(limit), claim, func(entry stream.Entry) { claimed = append(claimed, entry) })
	c.out.Array(3)
	c.replyID(next)
	c.out.Array(len(claimed))
	for _, entry := range claimed {
		c.replyClaimed(entry, claim)
	}
	c.out.Array(len(deleted))
	for _, id := range deleted {
		c.replyID(id)
	}
	c.tx.Save(c.keys[0], s, eventDelivery)
	return nil
}
