package resp

import (
	"fmt"

	"kvsidecar/engine"
	"kvsidecar/engine/stream"
)

// keyAfterSubcommand is the place of the key in XGROUP, XINFO, OBJECT and MEMORY.
var keyAfterSubcommand = keyRange{2, 2, 1}

func init() {
	key := keyAfterSubcommand
	register(aclStream, []command{{name: "xgroup", arity: -2, subcommands: []command{
		{
			name: "create", arity: -5, flags: flagWrite | flagDenyOOM, keys: key, load: loadAll, run: cmdXGroupCreate,
			usage: "<key> <group> <id|$> [MKSTREAM] [ENTRIESREAD <count>]: Create a group that reads what follows the ID.",
		},
		{
			name: "setid", arity: -5, flags: flagWrite, keys: key, load: loadAll, run: cmdXGroupSetID,
			usage: "<key> <group> <id|$> [ENTRIESREAD <count>]: Make the group read what follows the ID.",
		},
		{
			name: "destroy", arity: 4, flags: flagWrite, keys: key, load: loadAll, run: cmdXGroupDestroy,
			usage: "<key> <group>: Remove the group.",
		},
		{
			name: "createconsumer", arity: 5, flags: flagWrite | flagDenyOOM, keys: key, load: loadAll, run: cmdXGroupCreateConsumer,
			usage: "<key> <group> <consumer>: Add a consumer to the group.",
		},
		{
			name: "delconsumer", arity: 5, flags: flagWrite, keys: key, load: loadAll, run: cmdXGroupDelConsumer,
			usage: "<key> <group> <consumer>: Remove the consumer and its pending entries.",
		},
	}}})
}

var (
	eventGroupCreate    = streamEvent("xgroup-create")
	eventGroupSetID     = streamEvent("xgroup-setid")
	eventGroupDestroy   = streamEvent("xgroup-destroy")
	eventConsumerCreate = streamEvent("xgroup-createconsumer")
	eventConsumerDelete = streamEvent("xgroup-delconsumer")
	// Reading, claiming and acknowledging raise no notification, so this has no class.
	eventDelivery = &engine.Operation{Name: "delivery"}
)

// isStreamUpkeep reports a change to a stream that leaves its entries alone. As
// in Redis, it neither aborts a WATCH nor invalidates a tracked key.
func isStreamUpkeep(e *engine.Effect) bool {
	switch e.Event {
	case eventDelivery, eventGroupCreate, eventGroupSetID, eventGroupDestroy, eventConsumerCreate, eventConsumerDelete, eventXSetID:
		return e.Was == engine.TypeStream
	}
	return false
}

const errGroupNeedsKey replyError = "ERR The XGROUP subcommand requires the key to exist. " +
	"Note that for CREATE you may want to use the MKSTREAM option to create an empty stream automatically."

func errNoKeyOrGroup(key, group []byte) replyError {
	return replyError(fmt.Sprintf("NOGROUP No such key '%s' or consumer group '%s'", quotable(key, len(key)), quotable(group, len(group))))
}

// subcommandGroup finds the group that follows the key in XGROUP and XINFO.
func (c *call) subcommandGroup(noKey replyError) (*stream.Stream, *stream.Group, error) {
	s, err := c.tx.Stream(c.keys[0])
	switch {
	case err != nil:
		return nil, nil, err
	case s == nil:
		return nil, nil, noKey
	}
	key, name := c.args[2], c.args[3]
	g := s.Group(name)
	if g == nil {
		err = errorf("NOGROUP No such consumer group '%s' for key name '%s'", quotable(name, len(name)), quotable(key, len(key)))
	}
	return s, g, err
}

func (c *call) parseGroupOptions(creating bool) (entriesRead int64, makeStream bool, err error) {
	entriesRead = stream.Unknown
	for args := c.args[5:]; len(args) > 0 && err == nil; args = args[1:] {
		switch {
		case creating && is(args[0], "mkstream"):
			makeStream = true
		case is(args[0], "entriesread") && len(args) > 1:
			args = args[1:]
			if entriesRead, err = parseInt(args[0]); entriesRead < stream.Unknown {
				err = replyError("ERR value for ENTRIESREAD must be positive or -1")
			}
		default:
			err = c.errSubcommandSyntax()
		}
	}
	return entriesRead, makeStream, err
}

func cmdXGroupCreate(c *call) error {
	entriesRead, makeStream, err := c.parseGroupOptions(true)
	if err != nil {
		return err
	}
	s, err := c.tx.Stream(c.keys[0])
	switch {
	case err != nil:
		return err
	case s == nil && !makeStream:
		return errGroupNeedsKey
	case len(c.args) > 8:
		return c.errSubcommandSyntax()
	case s == nil:
		s = new(stream.Stream)
	}
	id := s.History().LastID
	if !is(c.args[4], "$") {
		if id, err = parseStreamID(c.args[4]); err != nil {
			return err
		}
	}
	if s.Group(c.args[3]) != nil {
		return replyError("BUSYGROUP Consumer Group name already exists")
	}
	s.SetGroup(c.tx.Journal(), c.args[3], stream.Cursor{LastID: id, EntriesRead: entriesRead})
	c.tx.Save(c.keys[0], s, eventGroupCreate)
	c.out.OK()
	return nil
}

func cmdXGroupSetID(c *call) error {
	entriesRead, _, err := c.parseGroupOptions(false)
	if err != nil {
		return err
	}
	s, _, err := c.subcommandGroup(errGroupNeedsKey)
	if err != nil {
		return err
	}
	if len(c.args) > 7 {
		return c.errSubcommandSyntax()
	}
	id := s.History().LastID
	if !is(c.args[4], "$") {
		if id, err = parseIDOrExtreme(c.args[4], 0); err != nil {
			return err
		}
	}
	s.SetGroup(c.tx.Journal(), c.args[3], stream.Cursor{LastID: id, EntriesRead: entriesRead})
	c.tx.Save(c.keys[0], s, eventGroupSetID)
	c.out.OK()
	return nil
}

func cmdXGroupDestroy(c *call) error {
	s, g, err := c.subcommandGroup(errGroupNeedsKey)
	if s == nil {
		return err
	}
	if g != nil {
		g.Destroy(c.tx.Journal())
		c.tx.Save(c.keys[0], s, eventGroupDestroy)
	}
	c.out.Flag(g != nil)
	return nil
}

func cmdXGroupCreateConsumer(c *call) error {
	s, g, err := c.subcommandGroup(errGroupNeedsKey)
	if err != nil {
		return err
	}
	missing := g.Consumer(c.args[4]) == nil
	if missing {
		c.joinGroup(c.keys[0], s, g, c.args[4])
	}
	c.out.Flag(missing)
	return nil
}

func cmdXGroupDelConsumer(c *call) error {
	s, g, err := c.subcommandGroup(errGroupNeedsKey)
	if err != nil {
		return err
	}
	pending := 0
	if consumer := g.Consumer(c.args[4]); consumer != nil {
		pending = consumer.PendingLen()
		consumer.Leave(c.tx.Journal())
		c.tx.Save(c.keys[0], s, eventConsumerDelete)
	}
	c.out.Int(pending)
	return nil
}

func (c *call) joinGroup(k engine.Key, s *stream.Stream, g *stream.Group, name []byte) *stream.Consumer {
	consumer, created := g.Join(c.tx.Journal(), name, c.tx.NowMs())
	if created {
		c.tx.Save(k, s, eventConsumerCreate)
	}
	return consumer
}

// startDelivery must be followed by a Save of the stream.
func (c *call) startDelivery(k engine.Key, s *stream.Stream, g *stream.Group, name []byte) stream.Delivery {
	consumer := c.joinGroup(k, s, g, name)
	return stream.Delivery{Journal: c.tx.Journal(), Consumer: consumer, NowMs: c.tx.NowMs()}
}
