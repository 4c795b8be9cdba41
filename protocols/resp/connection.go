package resp

import (
	"slices"

	"kvsidecar/engine"
	"kvsidecar/engine/number"
	"kvsidecar/protocols/resp/script"
)

// redisVersion is the Redis whose behaviour we follow. Clients pick features by it.
const redisVersion = script.RedisVersion

func init() {
	const (
		anyTime   = flagLoading | flagStale | flagFast
		handshake = anyTime | flagNoScript | flagNoAuth | flagAllowBusy
	)
	register(aclConnection, []command{
		{name: "ping", arity: -1, flags: flagFast | flagSubscribed, run: cmdPing},
		{name: "echo", arity: 2, flags: anyTime, run: cmdEcho},
		{name: "select", arity: 2, flags: anyTime, run: cmdSelect},
		{name: "hello", arity: -1, flags: handshake, run: cmdHello},
		{name: "auth", arity: -2, flags: handshake, run: cmdAuth, differs: "There is one user, `default`."},
		{name: "quit", arity: -1, flags: handshake | flagImmediate | flagSubscribed, run: cmdQuit},
		{name: "reset", arity: 1, flags: handshake | flagImmediate | flagSubscribed, run: cmdReset},
	})
}

func cmdPing(c *call) error {
	switch {
	case len(c.args) > 2:
		return c.cmd.errArity()
	case c.client.in(subscribed) && !c.out.RESP3 && c.origin != fromScript:
		c.out.Array(2)
		c.out.BulkString("pong")
		c.out.Bulk(slices.Concat(c.args[1:]...))
	case len(c.args) == 2:
		c.out.Bulk(c.args[1])
	default:
		c.out.Raw("+PONG\r\n")
	}
	return nil
}

func cmdEcho(c *call) error {
	c.out.Bulk(c.args[1])
	return nil
}

func cmdSelect(c *call) error {
	db, err := c.parseDB(c.args[1])
	if err != nil {
		return err
	}
	if c.db, c.ns = db, engine.DB(db); c.origin != fromScript {
		c.client.selectDB(db)
	}
	c.out.OK()
	return nil
}

func cmdAuth(c *call) error {
	user := []byte("default")
	switch {
	case len(c.args) > 3:
		return errSyntax
	case len(c.args) == 3:
		user = c.args[1]
	case !c.server.config.Access.NeedsPassword():
		return replyError("ERR AUTH <password> called without any password configured for the default user. " +
			"Are you sure your configuration is correct?")
	}
	if err := c.client.authenticate(user, c.args[len(c.args)-1]); err != nil {
		return err
	}
	c.out.OK()
	return nil
}

func (cl *client) authenticate(user, password []byte) error {
	if accepted := cl.server.config.Access.Accepts(password); !accepted || string(user) != "default" {
		cl.server.gauges.authFailures.Add(1)
		return replyError("WRONGPASS invalid username-password pair or user is disabled.")
	}
	cl.mode &^= unauthenticated
	return nil
}

func cmdHello(c *call) error {
	cl := c.client
	resp3, options := cl.RESP3, c.args[1:]
	if len(options) > 0 {
		version, ok := number.ParseInt(options[0])
		if !ok {
			return replyError("ERR Protocol version is not an integer or out of range")
		}
		if version != 2 && version != 3 {
			return replyError("NOPROTO unsupported protocol version")
		}
		resp3, options = version == 3, options[1:]
	}
	name, credentials := cl.Name, [][]byte(nil)
	for len(options) > 0 {
		switch {
		case is(options[0], "auth") && len(options) >= 3:
			credentials, options = options[1:3], options[3:]
		case is(options[0], "setname") && len(options) >= 2:
			if err := checkLabel("Client names", options[1]); err != nil {
				return err
			}
			name, options = string(options[1]), options[2:]
		default:
			return errorf("ERR Syntax error in HELLO option '%s'", quotable(options[0], maxQuotedBytes))
		}
	}
	if credentials != nil {
		if err := cl.authenticate(credentials[0], credentials[1]); err != nil {
			return err
		}
	}
	if cl.needsAuth() {
		return replyError("NOAUTH HELLO must be called with the client already authenticated, otherwise the " +
			"HELLO <proto> AUTH <user> <pass> option can be used to authenticate the client and select the RESP protocol version at the same time")
	}
	named := cl.profile
	named.Name = name
	if err := cl.setProfile(named); err != nil {
		return err
	}
	c.speak(resp3)
	c.writeGreeting()
	return nil
}

// speak changes the protocol version, after the pushes encoded in the old one.
func (c *call) speak(resp3 bool) {
	c.client.RESP3, c.out.RESP3 = resp3, resp3
	c.client.speaksRESP3.Store(resp3)
	c.takePushes()
}

func (p *profile) protocolVersion() int {
	if p.RESP3 {
		return 3
	}
	return 2
}

func (c *call) writeGreeting() {
	out := c.out
	text := func(name, value string) {
		out.BulkString(name)
		out.BulkString(value)
	}
	out.Map(7)
	text("server", "redis")
	text("version", redisVersion)
	out.BulkString("proto")
	out.Int(c.client.protocolVersion())
	out.BulkString("id")
	out.Int64(c.client.id)
	text("mode", "standalone")
	text("role", "master")
	out.BulkString("modules")
	out.Array(0)
}

func cmdQuit(c *call) error {
	c.out.OK()
	c.client.conn.Close()
	return nil
}

func cmdReset(c *call) error {
	cl := c.client
	cl.leaveModes()
	_ = cl.setProfile(profile{Library: cl.Library, LibraryVersion: cl.LibraryVersion})
	cl.setMode(unauthenticated, c.server.config.Access.NeedsPassword())
	c.speak(false)
	c.out.Status("RESET")
	return nil
}
