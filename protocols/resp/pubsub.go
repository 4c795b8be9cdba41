package resp

import (
	"maps"
	"slices"

	"kvsidecar/protocols/resp/glob"
)

func init() {
	const (
		general = flagPubSub | flagLoading | flagStale
		control = general | flagNoScript | flagSubscribed
		late    = "Inside `MULTI` or a script, the message leaves at the end, ahead of the block's keyspace notifications."
	)
	// A shard channel is placed like a key, for cluster clients, but is none.
	noKeys := func(positions []int, _ [][]byte) []int { return positions }
	register(0, []command{
		{name: "subscribe", arity: -2, flags: control, run: subscribeTo(plainChannel)},
		{name: "psubscribe", arity: -2, flags: control, run: subscribeTo(patternChannel)},
		{name: "ssubscribe", arity: -2, flags: control, keys: everyKey, findKeys: noKeys, run: subscribeTo(shardChannel)},
		{name: "unsubscribe", arity: -1, flags: control, run: unsubscribeFrom(plainChannel)},
		{name: "punsubscribe", arity: -1, flags: control, run: unsubscribeFrom(patternChannel)},
		{name: "sunsubscribe", arity: -1, flags: control, keys: everyKey, findKeys: noKeys, run: unsubscribeFrom(shardChannel)},
		{name: "publish", arity: 3, flags: general | flagFast, run: publishTo(plainChannel), differs: late},
		{name: "spublish", arity: 3, flags: general | flagFast, keys: oneKey, findKeys: noKeys, run: publishTo(shardChannel), differs: late},
		{name: "pubsub", arity: -2, subcommands: []command{
			{name: "channels", arity: -2, flags: general, run: listChannels(plainChannel), usage: "[<pattern>]: List the channels that have subscribers."},
			{name: "numpat", arity: 2, flags: general, run: cmdPubSubNumPat, usage: ": Count the patterns that have subscribers."},
			{name: "numsub", arity: -2, flags: general, run: countSubscribers(plainChannel), usage: "[<channel> ...]: Count each channel's subscribers."},
			{name: "shardchannels", arity: -2, flags: general, run: listChannels(shardChannel), usage: "[<pattern>]: List the shard channels that have subscribers."},
			{name: "shardnumsub", arity: -2, flags: general, run: countSubscribers(shardChannel), usage: "[<channel> ...]: Count each shard channel's subscribers."},
		}},
	})
}

func subscriptionBytes(name string) int { return 480 + 2*len(name) }

func subscribeTo(kind channelKind) func(*call) error {
	return func(c *call) error {
		cl := c.client
		if kind == shardChannel && c.origin != fromClient {
			return replyError("ERR SSUBSCRIBE isn't allowed for a DENY BLOCKING client")
		}
		for _, arg := range c.args[1:] {
			name := string(arg)
			if err := cl.subscribe(kind, name); err != nil {
				c.worker.writeError(c.out, err) // The earlier confirmations stand.
				return nil
			}
			c.confirm(channelWords[kind].subscribe, kind, &name)
		}
		return nil
	}
}

func unsubscribeFrom(kind channelKind) func(*call) error {
	return func(c *call) error {
		cl := c.client
		names := texts(c.args[1:])
		if len(names) == 0 {
			names = slices.Sorted(maps.Keys(cl.subscriptions[kind].byName))
		}
		if len(names) == 0 {
			c.confirm(channelWords[kind].unsubscribe, kind, nil)
		}
		for _, name := range names {
			cl.unsubscribe(kind, name)
			c.takePushes()
			c.confirm(channelWords[kind].unsubscribe, kind, &name)
		}
		return nil
	}
}

func texts(args [][]byte) []string {
	strings := make([]string, len(args))
	for i, arg := range args {
		strings[i] = string(arg)
	}
	return strings
}

// takePushes puts the pushes that are already queued ahead of a reply after which
// the client will not expect them. It does nothing inside another reply.
func (c *call) takePushes() {
	if conn := c.client.conn; c.origin == fromClient {
		conn.Out = c.out.Buf
		conn.TakePushes()
		c.out.Buf = conn.Out
	}
}

func (cl *client) subscribe(kind channelKind, name string) (err error) {
	if _, already := cl.subscriptions[kind].byName[name]; already {
		return nil
	}
	pattern := new(glob.Pattern)
	if kind == patternChannel {
		if pattern, err = parsePattern([]byte(name)); err != nil {
			return err
		}
	}
	if err := cl.hold(subscriptionBytes(name) + pattern.SizeBytes()); err != nil {
		return err
	}
	cl.subscriptions[kind].put(name, struct{}{})
	cl.noteSubscriptions()
	cl.server.pubsub.subscribe(cl, kind, name, pattern)
	return nil
}

func (cl *client) unsubscribe(kind channelKind, name string) {
	if _, ok := cl.subscriptions[kind].byName[name]; ok {
		pattern := cl.server.pubsub.unsubscribe(cl, kind, name)
		cl.subscriptions[kind].remove(name)
		cl.letGo(subscriptionBytes(name) + pattern.SizeBytes())
		cl.noteSubscriptions()
	}
}

func (cl *client) noteSubscriptions() {
	listens := cl.subscriptionCount(plainChannel)+cl.subscriptionCount(shardChannel) > 0
	cl.setMode(subscribed, listens)
	cl.listens.Store(listens)
}

// subscriptionCount counts channels and patterns together, and shard channels apart.
func (cl *client) subscriptionCount(kind channelKind) int {
	if kind == shardChannel {
		return len(cl.subscriptions[shardChannel].byName)
	}
	return len(cl.subscriptions[plainChannel].byName) + len(cl.subscriptions[patternChannel].byName)
}

func (c *call) confirm(word string, kind channelKind, name *string) {
	c.out.Push(3)
	c.out.BulkString(word)
	if name != nil {
		c.out.BulkString(*name)
	} else {
		c.out.Null()
	}
	c.out.Int(c.client.subscriptionCount(kind))
}

func publishTo(kind channelKind) func(*call) error {
	return func(c *call) error {
		c.out.Int(c.publish(message{kind, c.args[1], c.args[2]}))
		return nil
	}
}

func listChannels(kind channelKind) func(*call) error {
	return func(c *call) error {
		if len(c.args) > 3 {
			return c.errSubcommandSyntax()
		}
		pattern, err := parsePattern(c.args[len(c.args)-1])
		if err != nil {
			return err
		}
		b := &c.server.pubsub
		b.mu.Lock()
		defer b.mu.Unlock()
		var names []string
		for name, ch := range b.channels[kind].byName {
			if len(c.args) == 2 || pattern.Match(ch.name) {
				names = append(names, name)
			}
		}
		slices.Sort(names)
		c.out.Strings(names...)
		return nil
	}
}

func countSubscribers(kind channelKind) func(*call) error {
	return func(c *call) error {
		b := &c.server.pubsub
		b.mu.Lock()
		defer b.mu.Unlock()
		c.out.Array(2 * len(c.args[2:]))
		for _, name := range c.args[2:] {
			c.out.Bulk(name)
			if ch := b.channels[kind].byName[string(name)]; ch != nil {
				c.out.Int(len(ch.subscribers))
			} else {
				c.out.Int(0)
			}
		}
		return nil
	}
}

func cmdPubSubNumPat(c *call) error {
	c.out.Int(c.server.pubsub.size(patternChannel))
	return nil
}

func (b *broker) size(kind channelKind) int {
	b.mu.Lock()
	defer b.mu.Unlock()
	return len(b.channels[kind].byName)
}
