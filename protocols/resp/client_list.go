package resp

import (
	"cmp"
	"fmt"
	"net"
	"slices"
	"strings"
	"time"
)

// A clientView is what other loops may know of a client: its state as of the end
// of its loop's last visit.
type clientView struct {
	profile
	mode                mode
	lastCommand         *command
	tracker             *tracker
	createdAt, activeAt time.Duration
	subscriptions       [channelKinds]int
	queued, queuedBytes int
	watched             int
	heldBytes           int64
}

// show publishes the client's state. cmd is its latest command, if it has sent one.
func (cl *client) show(cmd *command, now time.Duration) {
	cl.mu.Lock()
	defer cl.mu.Unlock()
	v := &cl.shown
	if cmd != nil {
		v.lastCommand, v.activeAt = cmd, now
	}
	v.profile, v.mode, v.tracker, v.watched, v.heldBytes = cl.profile, cl.mode, cl.tracker, len(cl.watched), cl.heldBytes
	for kind := range v.subscriptions {
		v.subscriptions[kind] = len(cl.subscriptions[kind].byName)
	}
	if v.queued, v.queuedBytes = -1, 0; cl.multi != nil {
		v.queued, v.queuedBytes = len(cl.multi.commands), cl.multi.held
	}
}

func (cl *client) view() clientView {
	cl.mu.Lock()
	defer cl.mu.Unlock()
	return cl.shown
}

// blocked reports whether the client waits in a blocking command. It is safe from
// any goroutine.
func (cl *client) blocked() bool {
	b := cl.currentWaiter()
	if b == nil {
		return false
	}
	b.mu.Lock()
	defer b.mu.Unlock()
	return !b.done
}

func (cl *client) socketPath() (path string, ok bool) {
	if addr, ok := cl.conn.LocalAddr().(*net.UnixAddr); ok {
		return addr.Name, true
	}
	return "", false
}

func (cl *client) addresses() (remote, local string) {
	if path, ok := cl.socketPath(); ok {
		return path + ":0", path + ":0"
	}
	return cl.conn.RemoteAddr().String(), cl.conn.LocalAddr().String()
}

func (cl *client) appendDescription(dst []byte, now time.Duration) []byte {
	v := cl.view()
	_, local := cl.socketPath()
	flags := strings.Join(chosenWords([]choice{
		{v.mode&monitoring != 0, "O"}, {v.mode&subscribed != 0, "P"}, {v.mode&inMulti != 0, "x"}, {cl.blocked(), "b"},
		{v.tracker != nil, "t"}, {v.tracker != nil && v.tracker.broken.Load(), "R"}, {v.tracker != nil && v.tracker.Broadcast, "B"},
		{cl.watchBroken.Load(), "d"}, {local, "U"}, {v.NoEvict, "e"}, {v.NoTouch, "T"},
	}), "")
	lastCommand, events := "NULL", "r"
	if v.lastCommand != nil {
		lastCommand = v.lastCommand.name
	}
	input, output := cl.conn.Buffered()
	if output > 0 {
		events = "rw"
	}
	addr, laddr := cl.addresses()
	dst = fmt.Appendf(dst, "id=%d addr=%s laddr=%s fd=%d name=%s age=%d idle=%d flags=%s db=%d", cl.id, addr, laddr,
		cl.conn.Descriptor(), v.Name, (now-v.createdAt)/time.Second, (now-max(v.activeAt, v.createdAt))/time.Second, cmp.Or(flags, "N"), v.DB)
	dst = fmt.Appendf(dst, " sub=%d psub=%d ssub=%d multi=%d watch=%d",
		v.subscriptions[plainChannel], v.subscriptions[patternChannel], v.subscriptions[shardChannel], v.queued, v.watched)
	dst = fmt.Appendf(dst, " qbuf=%d qbuf-free=0 argv-mem=0 multi-mem=%d rbs=0 rbp=0 obl=0 oll=0 omem=%d tot-mem=%d",
		input, v.queuedBytes, output, input+output+v.heldBytes)
	return fmt.Appendf(dst, " events=%s cmd=%s user=default redir=%d resp=%d lib-name=%s lib-ver=%s\n",
		events, lastCommand, v.tracker.redirect(), v.protocolVersion(), v.Library, v.LibraryVersion)
}

func (c *call) describe(clients []*client) error {
	now := c.server.now()
	c.client.show(c.cmd, now)
	var text []byte
	for _, cl := range clients {
		// The text is in memory twice, until the reply has it.
		if text = cl.appendDescription(text, now); !c.out.Affords(2 * cap(text)) {
			return nil
		}
	}
	c.out.Verbatim(text)
	return nil
}

func cmdClientInfo(c *call) error { return c.describe([]*client{c.client}) }

// A clientFilter picks among the connections.
type clientFilter func(*client) bool

func (c *call) clientsWhere(filters ...clientFilter) []*client {
	c.client.show(c.cmd, c.server.now())
	return slices.DeleteFunc(c.server.clients.all(), func(cl *client) bool {
		return slices.ContainsFunc(filters, func(matches clientFilter) bool { return !matches(cl) })
	})
}

func ofType(name []byte) (clientFilter, error) {
	switch {
	case is(name, "normal"), is(name, "pubsub"):
		return func(cl *client) bool { return cl.listens.Load() == is(name, "pubsub") }, nil
	case is(name, "master"), is(name, "replica"), is(name, "slave"):
		return func(*client) bool { return false }, nil
	}
	return nil, errorf("ERR Unknown client type '%s'", quotable(name, maxQuotedBytes))
}

func cmdClientList(c *call) error {
	switch args := c.args[2:]; {
	case len(args) == 0:
		return c.describe(c.clientsWhere())
	case len(args) == 2 && is(args[0], "type"):
		filter, err := ofType(args[1])
		if err != nil {
			return err
		}
		return c.describe(c.clientsWhere(filter))
	case len(args) >= 2 && is(args[0], "id"):
		var clients []*client
		for _, arg := range args[1:] {
			id, err := parseInt(arg)
			if err != nil {
				return replyError("ERR Invalid client ID")
			}
			if cl := c.server.clients.find(id); cl != nil && !slices.Contains(clients, cl) {
				clients = append(clients, cl)
			}
		}
		return c.describe(clients)
	}
	return errSyntax
}

func cmdClientKill(c *call) error {
	options := c.args[2:]
	if len(options) == 1 {
		filter, _ := c.killFilter([]byte("addr"), options[0])
		if c.kill(c.clientsWhere(filter)) == 0 {
			return replyError("ERR No such client")
		}
		c.out.OK()
		return nil
	}
	skipMe := true
	filters := []clientFilter{func(cl *client) bool { return !skipMe || cl != c.client }}
	for ; len(options) > 0; options = options[2:] {
		if len(options) == 1 {
			return errSyntax
		}
		if is(options[0], "skipme") {
			if skipMe = is(options[1], "yes"); !skipMe && !is(options[1], "no") {
				return errSyntax
			}
			continue
		}
		filter, err := c.killFilter(options[0], options[1])
		if err != nil {
			return err
		}
		filters = append(filters, filter)
	}
	c.out.Int(c.kill(c.clientsWhere(filters...)))
	return nil
}

func (c *call) killFilter(option, value []byte) (clientFilter, error) {
	switch {
	case is(option, "id"):
		id, err := parseIntAtLeast(value, 1, replyError("ERR client-id should be greater than 0"))
		return func(cl *client) bool { return cl.id == id }, err
	case is(option, "maxage"):
		seconds, err := parseInt(value)
		if err != nil {
			err = replyError("ERR maxage is not an integer or out of range")
		} else if seconds <= 0 {
			err = replyError("ERR maxage should be greater than 0")
		}
		return func(cl *client) bool { return int64((c.server.now()-cl.view().createdAt)/time.Second) >= seconds }, err
	case is(option, "type"):
		return ofType(value)
	case is(option, "addr"), is(option, "laddr"):
		return func(cl *client) bool {
			addr, laddr := cl.addresses()
			if is(option, "laddr") {
				addr = laddr
			}
			return addr == string(value)
		}, nil
	case is(option, "user") && string(value) == "default":
		return func(*client) bool { return true }, nil
	case is(option, "user"):
		return nil, errorf("ERR No such user '%s'", quotable(value, maxQuotedBytes))
	}
	return nil, errSyntax
}

func (c *call) kill(clients []*client) int {
	for _, cl := range clients {
		if cl == c.client {
			cl.conn.Close()
			continue
		}
		// Its loop closes it a moment from now; until then it must not be found or served.
		c.server.clients.remove(cl)
		cl.conn.Kill()
		if b := cl.currentWaiter(); b != nil {
			b.timeOut()
		}
	}
	return len(clients)
}
