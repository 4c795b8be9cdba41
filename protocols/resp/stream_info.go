package resp

import "kvsidecar/engine/stream"

func init() {
	key := keyAfterSubcommand
	register(aclStream, []command{{name: "xinfo", arity: -2, subcommands: []command{
		{
			name: "stream", arity: -3, flags: flagReadOnly, keys: key, load: loadAll, run: cmdXInfoStream,
			usage:   "<key> [FULL [COUNT <count>]]: Describe the stream.",
			differs: "`radix-tree-keys` and `radix-tree-nodes` both count the stream's blocks.",
		},
		{
			name: "groups", arity: 3, flags: flagReadOnly, keys: key, load: loadAll, run: cmdXInfoGroups,
			usage: "<key>: Describe the stream's groups.",
		},
		{
			name: "consumers", arity: 4, flags: flagReadOnly, keys: key, load: loadAll, run: cmdXInfoConsumers,
			usage:   "<key> <group>: Describe the group's consumers.",
			differs: "A read that finds nothing is not logged, so once the stream has left memory `idle` counts from the consumer's last delivery.",
		},
	}}})
}

func (c *call) replyNamedInt(name string, n int64) {
	c.out.BulkString(name)
	c.out.Int64(n)
}

// replyNamedIntIf writes a null in place of a number that is not known.
func (c *call) replyNamedIntIf(name string, n int64, known bool) {
	if known {
		c.replyNamedInt(name, n)
		return
	}
	c.out.BulkString(name)
	c.out.Null()
}

func (c *call) replyNamedID(name string, id stream.ID) {
	c.out.BulkString(name)
	c.replyID(id)
}

// replyMapNamed opens a map whose first pair is the name.
func (c *call) replyMapNamed(pairs int, name string) {
	c.out.Map(pairs)
	c.out.BulkString("name")
	c.out.BulkString(name)
}

func (c *call) replyGroupProgress(g *stream.Group) {
	cursor := g.Cursor()
	c.replyNamedID("last-delivered-id", cursor.LastID)
	c.replyNamedIntIf("entries-read", cursor.EntriesRead, cursor.EntriesRead != stream.Unknown)
	lag, known := g.Lag()
	c.replyNamedIntIf("lag", lag, known)
}

func cmdXInfoGroups(c *call) error {
	s, err := c.existingStream()
	if err != nil {
		return err
	}
	groups := s.Groups()
	c.out.Array(len(groups))
	for _, g := range groups {
		c.replyMapNamed(6, g.Name())
		c.replyNamedInt("consumers", int64(len(g.Consumers())))
		c.replyNamedInt("pending", int64(g.PendingLen()))
		c.replyGroupProgress(g)
	}
	return nil
}

func cmdXInfoConsumers(c *call) error {
	_, g, err := c.subcommandGroup(errNoSuchKey)
	if err != nil {
		return err
	}
	consumers := g.Consumers()
	c.out.Array(len(consumers))
	for _, consumer := range consumers {
		inactiveMs := stream.Never
		if consumer.ActiveMs() != stream.Never {
			inactiveMs = max(c.tx.NowMs()-consumer.ActiveMs(), 0)
		}
		c.replyMapNamed(4, consumer.Name())
		c.replyNamedInt("pending", int64(consumer.PendingLen()))
		c.replyNamedInt("idle", max(c.tx.NowMs()-consumer.SeenMs(), 0))
		c.replyNamedInt("inactive", inactiveMs)
	}
	return nil
}

func cmdXInfoStream(c *call) error {
	const defaultCount = 10
	s, err := c.existingStream()
	if err != nil {
		return err
	}
	count, args := int64(defaultCount), c.args[3:]
	switch {
	case len(args) == 0:
		c.replyStreamSummary(s)
		return nil
	case !is(args[0], "full") || len(args) != 1 && (len(args) != 3 || !is(args[1], "count")):
		return c.errSubcommandSyntax()
	case len(args) == 3:
		if count, err = parseInt(args[2]); count < 0 {
			count = defaultCount
		}
	}
	if err == nil {
		c.replyStreamInFull(s, limitOrAll(count))
	}
	return err
}

func (c *call) replyStreamCounters(s *stream.Stream, morePairs int) {
	history := s.History()
	c.out.Map(7 + morePairs)
	c.replyNamedInt("length", int64(s.Len()))
	c.replyNamedInt("radix-tree-keys", int64(s.Blocks()))
	c.replyNamedInt("radix-tree-nodes", int64(s.Blocks()))
	c.replyNamedID("last-generated-id", history.LastID)
	c.replyNamedID("max-deleted-entry-id", history.MaxDeletedID)
	c.replyNamedInt("entries-added", int64(history.EntriesAdded))
	c.replyNamedID("recorded-first-entry-id", s.FirstID())
}

func (c *call) replyStreamSummary(s *stream.Stream) {
	c.replyStreamCounters(s, 3)
	c.replyNamedInt("groups", int64(len(s.Groups())))
	end := func(name string, id stream.ID) {
		c.out.BulkString(name)
		if entry, found := s.Find(id); found {
			c.replyEntry(entry)
		} else {
			c.out.Null()
		}
	}
	end("first-entry", s.FirstID())
	end("last-entry", s.NewestID())
}

func (c *call) replyStreamInFull(s *stream.Stream, limit int) {
	c.replyStreamCounters(s, 2)
	c.out.BulkString("entries")
	c.replyEntries(s, stream.ID{}, stream.MaxID, limit, false)
	c.out.BulkString("groups")
	groups := s.Groups()
	c.out.Array(len(groups))
	for _, g := range groups {
		c.replyMapNamed(7, g.Name())
		c.replyGroupProgress(g)
		c.replyPendingList(g, limit, true)
		c.out.BulkString("consumers")
		consumers := g.Consumers()
		c.out.Array(len(consumers))
		for _, consumer := range consumers {
			c.replyMapNamed(5, consumer.Name())
			c.replyNamedInt("seen-time", consumer.SeenMs())
			c.replyNamedInt("active-time", consumer.ActiveMs())
			c.replyPendingList(consumer, limit, false)
		}
	}
}

// A pendingList is a group or a consumer.
type pendingList interface {
	PendingLen() int
	Pending(first stream.ID, visit func(stream.Pending) bool)
}

func (c *call) replyPendingList(list pendingList, limit int, withOwners bool) {
	c.replyNamedInt("pel-count", int64(list.PendingLen()))
	c.out.BulkString("pending")
	left := min(list.PendingLen(), limit)
	c.out.Array(left)
	list.Pending(stream.ID{}, func(p stream.Pending) bool {
		c.out.Array(3 + countTrue(withOwners))
		c.replyID(p.ID)
		if withOwners {
			c.out.BulkString(p.Owner.Name())
		}
		c.out.Int64(p.DeliveredMs)
		c.out.Int64(p.Deliveries)
		left--
		return left > 0
	})
}
