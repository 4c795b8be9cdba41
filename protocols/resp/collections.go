package resp

import (
	"math"
	"slices"

	"kvsidecar/engine"
	"kvsidecar/engine/collection"
	"kvsidecar/protocols/resp/reply"
)

// What the handlers of hashes, lists, sets and sorted sets have in common.

// onOneCollection completes rows whose only key comes first and must be in memory.
func onOneCollection(rows []command) []command {
	for i := range rows {
		rows[i].keys, rows[i].load = oneKey, loadAll
	}
	return rows
}

// orNew turns a missing collection into an empty one, which Save then creates.
func orNew[T any](v *T, err error) (*T, error) {
	if v == nil && err == nil {
		v = new(T)
	}
	return v, err
}

// A sized is a hash, list, set or sorted set.
type sized interface {
	collection.Value
	Len() int
}

func (c *call) replyLen(v sized, err error) error {
	c.out.Int(v.Len())
	return err
}

func (c *call) replyBulkOrNull(value []byte, found bool) {
	if found {
		c.out.Bulk(value)
	} else {
		c.out.Null()
	}
}

// allowance is for the one collection that the command builds from others.
func (c *call) allowance() *collection.Allowance {
	c.worker.allowance = collection.Allowance{Source: c.tx}
	return &c.worker.allowance
}

// storeResult ends a STORE command, whose result was built within room.
func (c *call) storeResult(k engine.Key, room *collection.Allowance, v sized, event engine.Event) error {
	if room.Err != nil {
		return room.Err
	}
	c.out.Int(v.Len())
	return c.tx.Replace(k, v, event)
}

// removeNamed is HDEL, SREM and ZREM.
func (c *call) removeNamed(v sized, remove func(*collection.Journal, []byte) bool, event engine.Event) {
	removed := 0
	if !v.Empty() {
		for _, name := range c.args[2:] {
			if remove(c.tx.Journal(), name) {
				removed++
			}
		}
		c.tx.Save(c.keys[0], v, event)
	}
	c.out.Int(removed)
}

// An indexRange is inclusive, and counts from the end where it is negative.
type indexRange struct{ first, last int64 }

func parseIndexRange(first, last []byte) (r indexRange, err error) {
	if r.first, err = parseInt(first); err == nil {
		r.last, err = parseInt(last)
	}
	return r, err
}

// within gives the range as indexes from one up to another, among length elements.
func (r indexRange) within(length int) (from, to int) {
	from, last := int(r.first), int(r.last)
	if from < 0 {
		from = max(from+length, 0)
	}
	if last < 0 {
		last += length
	}
	if from > last || from >= length {
		return 0, 0
	}
	return from, min(last, length-1) + 1
}

// parsePopCount reads the count that may follow the key of LPOP, SPOP and ZPOPMIN.
func (c *call) parsePopCount() (count int, given bool, err error) {
	if len(c.args) == 2 {
		return 1, false, nil
	}
	if len(c.args) > 3 {
		return 0, false, errSyntax
	}
	n, err := parseIntAtLeast(c.args[2], 0, errNotPositive)
	return int(n), true, err
}

const errNumKeys replyError = "ERR numkeys should be greater than 0"

// parseMultiPop reads the arguments of LMPOP, ZMPOP and their blocking forms,
// and reports whether the end that they name is the high one.
func (c *call) parseMultiPop(low, high string) (fromHigh bool, count int, err error) {
	args := c.args[1:]
	if c.cmd.is(flagBlocking) {
		args = args[1:]
	}
	keyCount, err := parseIntAtLeast(args[0], 1, errNumKeys)
	if err != nil {
		return false, 0, err
	}
	if keyCount >= int64(len(args)-1) {
		return false, 0, errSyntax
	}
	args = args[1+keyCount:]
	if fromHigh, err = parseEither(args[0], low, high); err != nil || len(args) == 1 {
		return fromHigh, 1, err
	}
	if len(args) < 3 || !is(args[1], "count") {
		return false, 0, errSyntax
	}
	n, err := parseIntAtLeast(args[2], 1, replyError("ERR count should be greater than 0"))
	if err == nil && len(args) > 3 {
		err = errSyntax
	}
	return fromHigh, int(n), err
}

// parseEither reports whether arg is the second of the two words that it may be.
func parseEither(arg []byte, first, second string) (bool, error) {
	if is(arg, second) {
		return true, nil
	}
	if !is(arg, first) {
		return false, errSyntax
	}
	return false, nil
}

// popFirst finds the first of the call's keys that exists and serves the client
// from it. If none does, a blocking command waits for as long as the argument
// at timeoutAt says, and any other replies with a null.
func (c *call) popFirst(holding engine.Type, timeoutAt int, serve func(engine.Key, collection.Value)) (err error) {
	w := wait{keys: c.keys, holding: holding}
	if c.cmd.is(flagBlocking) {
		if w.timeout, err = parseTimeoutSeconds(c.args[timeoutAt]); err != nil {
			return err
		}
	}
	for _, k := range c.keys {
		v, err := c.tx.Collection(k, holding)
		if err != nil {
			return err
		}
		if v != nil {
			serve(k, v)
			return nil
		}
	}
	if c.cmd.is(flagBlocking) {
		return c.block(w)
	}
	c.out.NullArray()
	return nil
}

// A negative count repeats elements without end, so its reply needs a bound of its own.
const maxRepeatedReplyBytes = 256 << 20

const (
	errCountRange replyError = "ERR value is out of range"

	differsRepeats = "A negative count whose reply would pass about 256 MiB is refused."
)

// A sampling is what HRANDFIELD, SRANDMEMBER or ZRANDMEMBER asks for.
type sampling struct {
	count    int
	counted  bool // the reply is an array
	distinct bool
	paired   bool // WITHVALUES or WITHSCORES
}

func (c *call) parseSampling(pairOption string) (sampling, error) {
	if len(c.args) == 2 {
		return sampling{count: 1}, nil
	}
	n, err := parseIntBetween(c.args[2], -math.MaxInt64, math.MaxInt64)
	s := sampling{count: int(max(n, -n)), counted: true, distinct: n >= 0, paired: len(c.args) == 4}
	switch {
	case err != nil:
	case len(c.args) > 4 || s.paired && !is(c.args[3], pairOption):
		err = errSyntax
	case s.paired && s.count > math.MaxInt64/2:
		err = errCountRange
	}
	return s, err
}

// open fits the count to v and starts the reply, which the sample completes.
func (s *sampling) open(out *reply.Writer, v sized) error {
	const framingBytes = 16
	if s.distinct || v.Empty() {
		s.count = min(s.count, v.Len())
	} else if s.count > max(v.Len(), maxRepeatedReplyBytes/(v.EncodedBytes()/v.Len()+framingBytes)) {
		return errCountRange
	}
	switch {
	case s.paired:
		out.Pairs(s.count)
	case s.counted:
		out.Array(s.count)
	case s.count == 0:
		out.Null()
	}
	return nil
}

// A scanPage gathers one reply of HSCAN, SSCAN or ZSCAN.
type scanPage struct {
	scanOptions
	cursor uint64
	start  reply.Mark
	length int
}

// openScan reads a scan's arguments, given the outcome of looking its key up.
// If there is nothing to scan it replies at once, and more is false.
func (c *call) openScan(v sized, lookupErr error) (page scanPage, more bool, err error) {
	if page.cursor, err = parseCursor(c.args[2]); err != nil {
		return page, false, err
	}
	page.start = c.out.Mark()
	if v.Empty() {
		c.closeScan(&page, 0)
		return page, false, lookupErr
	}
	page.scanOptions, err = c.parseScanOptions(c.args[3:])
	return page, err == nil, err
}

// addName puts a field or member on the page if it matches, and reports whether it did.
func (p *scanPage) addName(out *reply.Writer, name []byte) bool {
	if !p.matches(name) {
		return false
	}
	p.add(out, name)
	return true
}

func (p *scanPage) add(out *reply.Writer, item []byte) {
	out.Bulk(item)
	p.length++
}

func (c *call) closeScan(page *scanPage, next uint64) {
	insertScanHead(c.out, page.start, next, page.length)
}

// insertScanHead puts the next cursor and a page's length in front of the page.
func insertScanHead(out *reply.Writer, page reply.Mark, next uint64, length int) {
	var scratch [64]byte
	head := reply.Writer{Buf: scratch[:0]}
	head.Array(2)
	head.BulkInt(int64(next))
	head.Array(length)
	out.Buf = slices.Insert(out.Buf, int(page), head.Buf...)
}
