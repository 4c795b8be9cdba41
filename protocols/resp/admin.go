package resp

import (
	"slices"
	"time"

	"kvsidecar/protocols/resp/reply"
)

func init() {
	const (
		anyTime = flagLoading | flagStale
		admin   = flagAdmin | flagNoScript
	)
	register(0, []command{
		{name: "time", arity: 1, flags: anyTime | flagFast, run: cmdTime},
		{name: "monitor", arity: 1, flags: admin | anyTime, run: cmdMonitor,
			differs: "Shows RESP commands only. A monitor has the output limit of a subscriber."},
		{name: "save", arity: 1, flags: admin | flagNoMulti, run: cmdSave,
			differs: "A checkpoint: makes every acknowledged write durable. There is no RDB file, and other clients are not held up."},
		{name: "bgsave", arity: -1, flags: admin, run: cmdBgSave, differs: "`SAVE` in the background."},
		{name: "lastsave", arity: 1, flags: anyTime | flagFast, acl: aclAdmin | aclDangerous, run: cmdLastSave,
			differs: "The time of the last `SAVE` or `BGSAVE`, or of the start. The log is synced far more often."},
		{name: "bgrewriteaof", arity: 1, flags: admin, run: cmdBgRewriteAOF,
			differs: "Starts a full pass of reclaim, and succeeds if one is already running."},
		{name: "shutdown", arity: -1, flags: admin | anyTime | flagNoMulti | flagAllowBusy, run: cmdShutdown,
			differs: "Stops as on SIGTERM, which syncs the log, whatever the options."},
		{name: "role", arity: 1, flags: flagNoScript | anyTime | flagFast, acl: aclAdmin | aclDangerous, run: cmdRole},
		{name: "wait", arity: 3, flags: flagBlocking, acl: aclConnection, run: cmdWait},
		{name: "waitaof", arity: 4, flags: flagBlocking, acl: aclConnection, run: cmdWaitAOF,
			differs: "Syncs the log at once and does not wait for replicas."},
		{name: "cluster", arity: -2, run: refuseCluster},
		{name: "readonly", arity: 1, flags: anyTime | flagFast, acl: aclConnection, run: refuseCluster},
		{name: "readwrite", arity: 1, flags: anyTime | flagFast, acl: aclConnection, run: refuseCluster},
		{name: "asking", arity: 1, flags: flagFast, acl: aclConnection, run: refuseCluster},
		{name: "module", arity: -2, subcommands: []command{
			{name: "list", arity: 2, flags: admin, run: func(c *call) error { c.out.Array(0); return nil }, usage: ": List the modules; there are none."},
		}},
		{name: "acl", arity: -2, subcommands: []command{
			{name: "whoami", arity: 2, flags: flagNoScript | anyTime, run: cmdACLWhoAmI, usage: ": Return this connection's user."},
			{name: "users", arity: 2, flags: admin | anyTime, run: cmdACLUsers, usage: ": List the users; there is one."},
			{name: "cat", arity: -2, flags: flagNoScript | anyTime, run: cmdACLCat, usage: "[<category>]: List the categories, or the commands in one."},
		}},
	})
}

func cmdTime(c *call) error {
	now := time.Now()
	c.out.Array(2)
	c.out.BulkInt(now.Unix())
	c.out.BulkInt(int64(now.Nanosecond() / 1000))
	return nil
}

func (s *Server) save() error {
	_, err := s.config.Fork.Checkpoint()
	if s.gauges.saveFailed.Store(err != nil); err == nil {
		s.gauges.saves.Add(1)
		s.gauges.savedAt.Store(time.Now().Unix())
	}
	return err
}

func (s *Server) lastSave() int64 { return max(s.gauges.savedAt.Load(), s.started.Unix()) }

func cmdSave(c *call) error {
	s := c.server
	return c.offLoop(func(out *reply.Writer) error {
		out.OK()
		return s.save()
	})
}

func cmdBgSave(c *call) error {
	s := c.server
	if len(c.args) > 2 || len(c.args) == 2 && !is(c.args[1], "schedule") {
		return errSyntax
	}
	if !s.gauges.saving.CompareAndSwap(false, true) {
		return replyError("ERR Background save already in progress")
	}
	go func() {
		defer s.gauges.saving.Store(false)
		_ = s.save() // INFO shows a failure, and the store has logged it.
	}()
	c.out.Status("Background saving started")
	return nil
}

func cmdLastSave(c *call) error {
	c.out.Int64(c.server.lastSave())
	return nil
}

func cmdBgRewriteAOF(c *call) error {
	c.server.config.Fork.RequestFullPass()
	c.out.Status("Background append only file rewriting started")
	return nil
}

func cmdShutdown(c *call) error {
	given := c.mentions
	unknown := func(arg []byte) bool {
		return !slices.ContainsFunc([]string{"nosave", "save", "now", "force", "abort"}, func(word string) bool { return is(arg, word) })
	}
	switch s := c.server; {
	case slices.ContainsFunc(c.args[1:], unknown), given("save") && given("nosave"), given("abort") && len(c.args) > 2:
		return errSyntax
	case given("abort"):
		return replyError("ERR No shutdown in progress.")
	case s.attention.Load()&scriptOverran != 0 && !given("nosave"):
		return *s.busyError.Load()
	case s.config.Shutdown == nil:
		return replyError("ERR this server cannot be stopped by a client")
	}
	c.server.config.Shutdown()
	c.client.conn.Close()
	return nil
}

func cmdRole(c *call) error {
	c.out.Array(3)
	c.out.BulkString("master")
	c.out.Int(0)
	c.out.Array(0)
	return nil
}

// cmdWait waits, as Redis does, for replicas that will never come.
func cmdWait(c *call) error {
	replicas, err := parseInt(c.args[1])
	if err != nil {
		return err
	}
	timeout, err := parseTimeoutMs(c.args[2])
	if err != nil {
		return err
	}
	none := func(out *reply.Writer) { out.Int(0) }
	if replicas <= 0 || !c.mayBlock() {
		none(c.out)
		return nil
	}
	return c.block(wait{timeout: timeout, onTimeout: none})
}

func cmdWaitAOF(c *call) error {
	if _, err := parseIntBetween(c.args[1], 0, 1); err != nil {
		return err
	}
	if _, err := parseIntAtLeast(c.args[2], 0, errNotPositive); err != nil {
		return err
	}
	if _, err := parseTimeoutMs(c.args[3]); err != nil {
		return err
	}
	answer := func(out *reply.Writer, synced bool) {
		out.Array(2)
		out.Flag(synced)
		out.Int(0)
	}
	if !c.mayBlock() {
		answer(c.out, false)
		return nil
	}
	store := c.server.store
	return c.offLoop(func(out *reply.Writer) error {
		answer(out, true)
		_, err := store.Sync()
		return err
	})
}

func refuseCluster(*call) error { return replyError("ERR This instance has cluster support disabled") }

func cmdACLWhoAmI(c *call) error {
	c.out.BulkString("default")
	return nil
}

func cmdACLUsers(c *call) error {
	c.out.Strings("default")
	return nil
}

func cmdACLCat(c *call) error {
	switch {
	case len(c.args) == 2:
		c.out.Strings(categoryNames...)
		return nil
	case len(c.args) > 3:
		return c.errSubcommandSyntax()
	}
	acl := categoryNamed(c.args[2])
	if acl == 0 {
		return errorf("ERR Unknown category '%s'", quotable(c.args[2], maxQuotedBytes))
	}
	c.listCommands(func(cmd *command) bool { return cmd.acl&acl != 0 })
	return nil
}
