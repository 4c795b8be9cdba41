package resp

import (
	"math"

	"kvsidecar/engine"
	"kvsidecar/engine/stream"
)

func init() {
	const change = flagWrite | flagFast
	const trimNote = "With `~`, may keep a different number of extra entries."
	register(aclStream, []command{
		{name: "xadd", arity: -5, flags: change | flagDenyOOM, keys: oneKey, load: loadAll, run: cmdXAdd, differs: trimNote},
		{name: "xtrim", arity: -4, flags: flagWrite, keys: oneKey, load: loadAll, run: cmdXTrim, differs: trimNote},
		{name: "xdel", arity: -3, flags: change, keys: oneKey, load: loadAll, run: cmdXDel},
		{name: "xsetid", arity: -3, flags: change | flagDenyOOM, keys: oneKey, load: loadAll, run: cmdXSetID},
		{name: "xlen", arity: 2, flags: flagReadOnly | flagFast, keys: oneKey, load: loadAll, run: cmdXLen},
		{name: "xrange", arity: -4, flags: flagReadOnly, keys: oneKey, load: loadAll, run: cmdXRange},
		{name: "xrevrange", arity: -4, flags: flagReadOnly, keys: oneKey, load: loadAll, run: cmdXRevRange},
	})
}

func streamEvent(name string) engine.Event {
	return &engine.Operation{Class: engine.ClassStream, Name: name}
}

var (
	eventXAdd   = streamEvent("xadd")
	eventXTrim  = streamEvent("xtrim")
	eventXDel   = streamEvent("xdel")
	eventXSetID = streamEvent("xsetid")
)

// addOptions are those of XADD, and of XTRIM, which has only the trimming ones.
type addOptions struct {
	trim            stream.Trim
	trims, hasLimit bool
	mustExist       bool
	wish            stream.Wish
}

// parse returns the arguments that follow XADD's ID.
func (o *addOptions) parse(args [][]byte, adding bool) (rest [][]byte, err error) {
	for sawID := false; len(args) > 0 && !sawID && err == nil; args = args[1:] {
		switch word, hasValue := args[0], len(args) > 1; {
		case hasValue && (is(word, "maxlen") || is(word, "minid")):
			args, err = o.parseThreshold(args)
		case hasValue && is(word, "limit"):
			args, o.hasLimit = args[1:], true
			o.trim.Limit, err = parseNotNegative(args[0], "ERR The LIMIT argument must be >= 0.")
		case !adding:
			err = errSyntax
		case is(word, "nomkstream"):
			o.mustExist = true
		default:
			o.wish, err = parseIDWish(word)
			sawID = true
		}
	}
	switch {
	case err != nil:
	case o.trim.Limit != 0 && !o.trims:
		err = replyError("ERR syntax error, LIMIT cannot be used without specifying a trimming strategy")
	case !adding && !o.trims:
		err = replyError("ERR syntax error, XTRIM must be called with a trimming strategy")
	case o.hasLimit && !o.trim.WholeBlocks:
		err = replyError("ERR syntax error, LIMIT cannot be used without the special ~ option")
	case !o.hasLimit && o.trim.WholeBlocks:
		o.trim.Limit = stream.DefaultTrimLimit
	}
	return args, err
}

// parseThreshold reads MAXLEN or MINID, and returns args from the threshold on.
func (o *addOptions) parseThreshold(args [][]byte) (rest [][]byte, err error) {
	if o.trims {
		return args, replyError("ERR syntax error, MAXLEN and MINID options at the same time are not compatible")
	}
	o.trims, o.trim.ByID, args = true, is(args[0], "minid"), args[1:]
	if len(args) > 1 && (is(args[0], "~") || is(args[0], "=")) {
		o.trim.WholeBlocks, args = is(args[0], "~"), args[1:]
	}
	if o.trim.ByID {
		o.trim.MinID, err = parseStreamID(args[0])
	} else {
		o.trim.MaxLen, err = parseNotNegative(args[0], "ERR The MAXLEN argument must be >= 0.")
	}
	return args, err
}

// parseNotNegative gives its own error for a negative number, and the usual one for no number.
func parseNotNegative(arg []byte, negative replyError) (int64, error) {
	n, err := parseInt(arg)
	if n < 0 {
		return 0, negative
	}
	return n, err
}

func cmdXAdd(c *call) error {
	var opts addOptions
	pairs, err := opts.parse(c.args[2:], true)
	switch {
	case err != nil:
		return err
	case len(pairs) == 0 || len(pairs)%2 != 0:
		return c.cmd.errArity()
	case opts.wish == stream.Wish{}:
		return replyError("ERR The ID specified in XADD must be greater than 0-0")
	}
	s, err := c.tx.Stream(c.keys[0])
	if err != nil || s == nil && opts.mustExist {
		c.out.Null()
		return err
	}
	if s == nil {
		s = new(stream.Stream)
	}
	id, err := s.ChooseID(opts.wish, c.tx.NowMs())
	if err != nil {
		return err
	}
	j := c.tx.Journal()
	s.Add(j, id, pairs)
	trimmed := opts.trims && s.Trim(j, opts.trim) > 0
	c.tx.Save(c.keys[0], s, eventXAdd)
	if trimmed {
		c.tx.Announce(c.keys[0], eventXTrim)
	}
	c.replyID(id)
	return nil
}

func cmdXTrim(c *call) error {
	var opts addOptions
	if _, err := opts.parse(c.args[2:], false); err != nil {
		return err
	}
	s, err := c.tx.Stream(c.keys[0])
	if s == nil {
		c.out.Int(0)
		return err
	}
	c.out.Int(s.Trim(c.tx.Journal(), opts.trim))
	c.tx.Save(c.keys[0], s, eventXTrim)
	return nil
}

func cmdXDel(c *call) error {
	s, err := c.tx.Stream(c.keys[0])
	if s == nil {
		c.out.Int(0)
		return err
	}
	ids, err := parseStreamIDs(make([]stream.ID, 0, 8), c.args[2:])
	if err != nil {
		return err
	}
	before, j := s.Len(), c.tx.Journal()
	for _, id := range ids {
		s.Delete(j, id)
	}
	c.out.Int(before - s.Len())
	c.tx.Save(c.keys[0], s, eventXDel)
	return nil
}

// existingStream is for the commands to which a missing key is an error.
func (c *call) existingStream() (*stream.Stream, error) {
	s, err := c.tx.Stream(c.keys[0])
	if s == nil && err == nil {
		return nil, errNoSuchKey
	}
	return s, err
}

func cmdXSetID(c *call) error {
	var maxDeleted stream.ID
	added := int64(-1)
	last, err := parseStreamID(c.args[2])
	for args := c.args[3:]; len(args) > 0 && err == nil; args = args[min(2, len(args)):] {
		switch hasValue := len(args) > 1; {
		case hasValue && is(args[0], "entriesadded"):
			added, err = parseNotNegative(args[1], "ERR entries_added must be positive")
		case hasValue && is(args[0], "maxdeletedid"):
			if maxDeleted, err = parseStreamID(args[1]); last.Less(maxDeleted) {
				err = replyError("ERR The ID specified in XSETID is smaller than the provided max_deleted_entry_id")
			}
		default:
			err = errSyntax
		}
	}
	if err != nil {
		return err
	}
	s, err := c.existingStream()
	if err != nil {
		return err
	}
	history := s.History()
	switch {
	case last.Less(history.MaxDeletedID):
		return replyError("ERR The ID specified in XSETID is smaller than current max_deleted_entry_id")
	case last.Less(s.NewestID()):
		return replyError("ERR The ID specified in XSETID is smaller than the target stream top item")
	case added >= int64(s.Len()):
		history.EntriesAdded = uint64(added)
	case added >= 0:
		return replyError("ERR The entries_added specified in XSETID is smaller than the target stream length")
	}
	if history.LastID = last; !maxDeleted.IsZero() {
		history.MaxDeletedID = maxDeleted
	}
	s.SetHistory(c.tx.Journal(), history)
	c.tx.Save(c.keys[0], s, eventXSetID)
	c.out.OK()
	return nil
}

func cmdXLen(c *call) error {
	s, err := c.tx.Stream(c.keys[0])
	if s == nil {
		c.out.Int(0)
	} else {
		c.out.Int(s.Len())
	}
	return err
}

func cmdXRange(c *call) error    { return c.xrange(c.args[2], c.args[3], false) }
func cmdXRevRange(c *call) error { return c.xrange(c.args[3], c.args[2], true) }

func (c *call) xrange(start, end []byte, reverse bool) error {
	first, last, err := parseIDInterval(start, end)
	limit := int64(math.MaxInt64)
	for args := c.args[4:]; len(args) > 0 && err == nil; args = args[2:] {
		if len(args) < 2 || !is(args[0], "count") {
			return errSyntax
		}
		limit, err = parseInt(args[1])
	}
	if err != nil {
		return err
	}
	s, err := c.tx.Stream(c.keys[0])
	switch {
	case s == nil:
		c.out.Array(0)
	case limit <= 0:
		c.out.NullArray()
	default:
		c.replyEntries(s, first, last, int(limit), reverse)
	}
	return err
}

// replyEntries writes an array of up to limit entries, and counts them.
func (c *call) replyEntries(s *stream.Stream, first, last stream.ID, limit int, reverse bool) (count int) {
	mark := c.out.Mark()
	visit := func(entry stream.Entry) bool {
		c.replyEntry(entry)
		count++
		return count < limit
	}
	if reverse {
		s.Descend(first, last, visit)
	} else {
		s.Ascend(first, last, visit)
	}
	c.out.ArrayAt(mark, count)
	return count
}

func (c *call) replyEntry(entry stream.Entry) {
	c.out.Array(2)
	c.replyID(entry.ID)
	c.out.Array(2 * entry.Len())
	for name, value := range entry.Fields {
		c.out.Bulk(name)
		c.out.Bulk(value)
	}
}

// limitOrAll turns a COUNT for which 0 means "all" into a limit.
func limitOrAll(count int64) int {
	if count <= 0 {
		return math.MaxInt
	}
	return int(count)
}
