package resp

import (
	"slices"
	"strings"

	"kvsidecar/protocols/resp/reply"
)

func init() {
	const (
		own   = flagNoScript | flagLoading | flagStale
		admin = own | flagAdmin
	)
	register(aclConnection, []command{{name: "client", arity: -2, subcommands: []command{
		{name: "id", arity: 2, flags: own, run: cmdClientID, usage: ": Return this connection's id."},
		{name: "getname", arity: 2, flags: own, run: cmdClientGetName, usage: ": Return this connection's name."},
		{name: "setname", arity: 3, flags: own, run: cmdClientSetName, usage: "<name>: Name this connection.",
			differs: "A name is at most 64 KiB."},
		{name: "setinfo", arity: 4, flags: own, run: cmdClientSetInfo, usage: "(LIB-NAME|LIB-VER) <value>: Say which library this connection uses."},
		{name: "info", arity: 2, flags: own, run: cmdClientInfo, usage: ": Describe this connection.",
			differs: "The fields for Redis's own buffers (`qbuf-free`, `argv-mem`, `rbs`, `rbp`, `obl`, `oll`) are 0."},
		{name: "list", arity: -2, flags: admin, run: cmdClientList, usage: "[TYPE (NORMAL|PUBSUB) | ID <id> ...]: Describe the connections.",
			differs: "Lists RESP connections only, with the fields of `CLIENT INFO`."},
		{name: "kill", arity: -3, flags: admin, run: cmdClientKill,
			usage: "<ip:port> | (ID|TYPE|USER|ADDR|LADDR|MAXAGE|SKIPME) <value> ...: Close the connections that match."},
		{name: "unblock", arity: -3, flags: admin, run: cmdClientUnblock, usage: "<id> [TIMEOUT|ERROR]: End a connection's blocking command."},
		{name: "pause", arity: -3, flags: admin, run: cmdClientPause, usage: "<milliseconds> [WRITE|ALL]: Hold back commands for a while.",
			differs: "Pauses RESP clients only. Keys go on expiring."},
		{name: "unpause", arity: 2, flags: admin, run: cmdClientUnpause, usage: ": End a pause."},
		{name: "reply", arity: 3, flags: own, run: cmdClientReply, usage: "(ON|OFF|SKIP): Choose which commands get replies."},
		{name: "no-evict", arity: 3, flags: admin, run: switchOf(func(p *profile) *bool { return &p.NoEvict }),
			usage: "(ON|OFF): Exempt this connection from client eviction."},
		{name: "no-touch", arity: 3, flags: own, run: switchOf(func(p *profile) *bool { return &p.NoTouch }),
			usage:   "(ON|OFF): Keep this connection's reads out of access times.",
			differs: "Its reads spare no key under `--when-full evict`, but the memory cache still counts them."},
		{name: "tracking", arity: -3, flags: own, run: cmdClientTracking,
			usage: "(ON|OFF) [REDIRECT <id>] [BCAST] [PREFIX <prefix> ...] [OPTIN] [OPTOUT] [NOLOOP]: Be told when cached keys change.",
			differs: "`BCAST` sends a message per transaction. `SWAPDB` invalidates everything. " +
				"With `NOLOOP`, a key stays tracked after the client's own write. A client has at most 4,096 prefixes."},
		{name: "caching", arity: 3, flags: own, run: cmdClientCaching, usage: "(YES|NO): Track the next command's keys, or not."},
		{name: "getredir", arity: 2, flags: own, run: cmdClientGetRedir, usage: ": Return the id that invalidations go to."},
		{name: "trackinginfo", arity: 2, flags: own, run: cmdClientTrackingInfo, usage: ": Describe this connection's tracking."},
	}}})
}

func isClientSubcommand(cmd *command) bool { return strings.HasPrefix(cmd.name, "client|") }

func cmdClientID(c *call) error {
	c.out.Int64(c.client.id)
	return nil
}

func cmdClientGetName(c *call) error {
	if c.client.Name == "" {
		c.out.Null()
	} else {
		c.out.BulkString(c.client.Name)
	}
	return nil
}

// checkLabel keeps a value from breaking the lines of CLIENT LIST.
func checkLabel(what string, value []byte) error {
	const maxLabelBytes = 64 << 10
	if len(value) > maxLabelBytes {
		return errorf("ERR %s cannot be longer than %d bytes.", what, maxLabelBytes)
	}
	if slices.ContainsFunc(value, func(b byte) bool { return b < '!' || b > '~' }) {
		return errorf("ERR %s cannot contain spaces, newlines or special characters.", what)
	}
	return nil
}

// changeProfile applies a change to a copy of the client's profile, and replies.
func (c *call) changeProfile(change func(*profile)) error {
	changed := c.client.profile
	change(&changed)
	c.out.OK()
	return c.client.setProfile(changed)
}

func (c *call) setLabel(label func(*profile) *string, what string, value []byte) error {
	if err := checkLabel(what, value); err != nil {
		return err
	}
	return c.changeProfile(func(p *profile) { *label(p) = string(value) })
}

func cmdClientSetName(c *call) error {
	return c.setLabel(func(p *profile) *string { return &p.Name }, "Client names", c.args[2])
}

func cmdClientSetInfo(c *call) error {
	switch attribute := c.args[2]; {
	case is(attribute, "lib-name"):
		return c.setLabel(func(p *profile) *string { return &p.Library }, string(attribute), c.args[3])
	case is(attribute, "lib-ver"):
		return c.setLabel(func(p *profile) *string { return &p.LibraryVersion }, string(attribute), c.args[3])
	default:
		return errorf("ERR Unrecognized option '%s'", quotable(attribute, maxQuotedBytes))
	}
}

func switchOf(field func(*profile) *bool) func(*call) error {
	return func(c *call) error {
		on := is(c.args[2], "on")
		if !on && !is(c.args[2], "off") {
			return errSyntax
		}
		return c.changeProfile(func(p *profile) { *field(p) = on })
	}
}

func cmdClientReply(c *call) error {
	switch cl := c.client; {
	case is(c.args[2], "on"):
		cl.mode &^= repliesOff | skipThisReply
		c.out.OK()
	case is(c.args[2], "off"):
		cl.mode |= repliesOff
	case is(c.args[2], "skip"):
		cl.setMode(skipNextReply, !cl.in(repliesOff))
	default:
		return errSyntax
	}
	return nil
}

func cmdClientUnblock(c *call) error {
	if len(c.args) > 4 {
		return c.errSubcommandSyntax()
	}
	withError := len(c.args) == 4 && is(c.args[3], "error")
	if len(c.args) == 4 && !withError && !is(c.args[3], "timeout") {
		return replyError("ERR CLIENT UNBLOCK reason should be TIMEOUT or ERROR")
	}
	id, err := parseInt(c.args[2])
	if err != nil {
		return err
	}
	var blocked *waiter
	if target := c.server.clients.find(id); target != nil {
		blocked = target.currentWaiter()
	}
	switch {
	case blocked == nil:
		c.out.Int(0)
	case withError:
		c.out.Flag(blocked.finish(func(out *reply.Writer) {
			c.worker.writeError(out, replyError("UNBLOCKED client unblocked via CLIENT UNBLOCK"))
		}))
	default:
		c.out.Flag(blocked.timeOut())
	}
	return nil
}
