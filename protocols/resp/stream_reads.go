package resp

import (
	"time"

	"kvsidecar/engine"
	"kvsidecar/engine/stream"
)

func init() {
	register(aclStream, []command{
		{name: "xread", arity: -4, flags: flagReadOnly | flagBlocking, findKeys: findStreamKeys, load: loadAll, run: cmdXRead},
		{name: "xreadgroup", arity: -7, flags: flagWrite | flagBlocking, findKeys: findStreamKeys, load: loadAll, run: cmdXRead},
	})
}

// findStreamKeys finds the first half of what follows STREAMS.
func findStreamKeys(positions []int, args [][]byte) []int {
	for at := 1; at < len(args); at++ {
		switch word := args[at]; {
		case is(word, "block"), is(word, "count"):
			at++
		case is(word, "group"):
			at += 2
		case is(word, "streams"):
			for i := range (len(args) - at - 1) / 2 {
				positions = append(positions, at+1+i)
			}
			return positions
		}
	}
	return positions
}

type streamRead struct {
	count           int64
	blocks          bool
	timeout         time.Duration
	inGroup, noAck  bool
	group, consumer []byte
	ids             [][]byte
}

func (r *streamRead) parse(cmd *command, args [][]byte) (err error) {
	forGroup := cmd.is(flagWrite)
	for ; len(args) > 0 && r.ids == nil && err == nil; args = args[1:] {
		switch word, values := args[0], len(args)-1; {
		case is(word, "block") && values > 0:
			args, r.blocks = args[1:], true
			r.timeout, err = parseTimeoutMs(args[0])
		case is(word, "count") && values > 0:
			args = args[1:]
			r.count, err = parseInt(args[0])
		case is(word, "streams") && values%2 != 0:
			symbol := '$'
			if forGroup {
				symbol = '>'
			}
			err = errorf("ERR Unbalanced '%s' list of streams: for each stream key an ID or '%c' must be specified.", cmd.name, symbol)
		case is(word, "streams") && values > 0:
			r.ids = args[1+values/2:]
		case is(word, "group") && values > 1:
			if !forGroup {
				return replyError("ERR The GROUP option is only supported by XREADGROUP. You called XREAD instead.")
			}
			r.inGroup, r.group, r.consumer, args = true, args[1], args[2], args[2:]
		case is(word, "noack"):
			if !forGroup {
				return replyError("ERR The NOACK option is only supported by XREADGROUP. You called XREAD instead.")
			}
			r.noAck = true
		default:
			err = errSyntax
		}
	}
	switch {
	case err != nil:
	case r.ids == nil:
		err = errSyntax
	case forGroup && !r.inGroup:
		err = replyError("ERR Missing GROUP option for XREADGROUP")
	}
	return err
}

// streamSource is one stream of a read, and the ID that it reads after.
type streamSource struct {
	stream *stream.Stream
	group  *stream.Group
	after  stream.ID // In a group, MaxID means what no consumer has read.
}

func (c *call) openSource(r *streamRead, k engine.Key, id []byte) (src streamSource, err error) {
	if src.stream, err = c.tx.Stream(k); err != nil {
		return src, err
	}
	if r.inGroup {
		if src.stream != nil {
			src.group = src.stream.Group(r.group)
		}
		if src.group == nil {
			return src, errNoKeyOrGroup(k.Name, r.group) + " in XREADGROUP with GROUP option"
		}
	}
	switch special := is(id, "$") || is(id, "+"); {
	case special && r.inGroup:
		err = errorf("ERR The %[1]s ID is meaningless in the context of XREADGROUP: you want to read the history of this consumer "+
			"by specifying a proper ID, or use the > ID to get new messages. The %[1]s ID would just return an empty result set.", id)
	case special && src.stream == nil:
	case is(id, "$"):
		src.after = src.stream.History().LastID
	case is(id, "+"):
		if src.stream.Len() > 0 {
			src.after, _ = src.stream.NewestID().Previous()
		}
	case is(id, ">") && r.inGroup:
		src.after = stream.MaxID
	case is(id, ">"):
		err = replyError("ERR The > ID can be specified only when calling XREADGROUP using the GROUP <group> <consumer> option.")
	default:
		src.after, err = parseStreamID(id)
	}
	return src, err
}

func cmdXRead(c *call) error {
	var r streamRead
	if err := r.parse(c.cmd, c.args[1:]); err != nil {
		return err
	}
	sources := make([]streamSource, 0, 4)
	for i, k := range c.keys {
		src, err := c.openSource(&r, k, r.ids[i])
		if err != nil {
			return err
		}
		sources = append(sources, src)
	}

	start, served := c.out.Mark(), 0
	for i, src := range sources {
		mark := c.out.Mark()
		if !c.out.RESP3 {
			c.out.Array(2)
		}
		c.out.Bulk(c.keys[i].Name)
		if r.inGroup && c.readAsConsumer(&r, c.keys[i], src) || !r.inGroup && c.readAfter(&r, src) {
			served++
		} else {
			c.out.Rewind(mark)
		}
	}
	switch {
	case served > 0 && c.out.RESP3:
		c.out.MapAt(start, served)
	case served > 0:
		c.out.ArrayAt(start, served)
	case !r.blocks:
		c.out.NullArray()
	default:
		for i, id := range r.ids {
			if is(id, "$") {
				r.ids[i] = sources[i].after.Append(nil)
			}
		}
		return c.block(wait{keys: c.keys, holding: engine.TypeStream, orGone: r.inGroup, timeout: r.timeout})
	}
	return nil
}

func (c *call) readAfter(r *streamRead, src streamSource) (served bool) {
	first, ok := src.after.Next()
	return ok && src.stream != nil && c.replyEntries(src.stream, first, stream.MaxID, limitOrAll(r.count), false) > 0
}

func (c *call) readAsConsumer(r *streamRead, k engine.Key, src streamSource) (served bool) {
	delivery := c.startDelivery(k, src.stream, src.group, r.consumer)
	mark, count := c.out.Mark(), 0
	first, history := src.after.Next()
	if history {
		delivery.ReadAgain(first, limitOrAll(r.count), func(entry stream.Entry, deleted bool) {
			if count++; !deleted {
				c.replyEntry(entry)
				return
			}
			c.out.Array(2)
			c.replyID(entry.ID)
			c.out.NullArray()
		})
	} else {
		delivery.ReadNew(limitOrAll(r.count), r.noAck, func(entry stream.Entry) {
			c.replyEntry(entry)
			count++
		})
	}
	c.out.ArrayAt(mark, count)
	c.tx.Save(k, src.stream, eventDelivery)
	return history || count > 0
}
