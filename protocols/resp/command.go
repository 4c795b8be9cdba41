package resp

import "kvsidecar/engine"

// A command is one row of the table.
type command struct {
	name  string // Lower case. register turns a subcommand's into "parent|name".
	arity int    // Arguments, the name included; -n means at least n.
	flags flag
	acl   category // Beyond the family's, and those that follow from the flags.

	keys     keyRange
	findKeys keyFinder // Replaces keys, except in COMMAND INFO, if positions depend on the arguments.
	load     keyMask   // The keys whose values the handler reads or changes in place.
	reach    reach     // Where in a collection it works, if that is known.
	// adjust amends the plan when what the command touches depends on its
	// options. It runs before the handler, so it must tolerate bad arguments.
	adjust func(*keyPlan)
	// loadMore continues Begin, for keys that only the declared keys' values name.
	loadMore func(*call, *engine.Tx) error

	// run writes one reply, or returns an error, which replaces whatever it
	// wrote. A command with subcommands needs it only if it may stand alone.
	run         func(*call) error
	subcommands []command

	// usage is a subcommand's line in HELP: its arguments, a colon and what it does.
	usage string
	// differs tells users how the command departs from Redis, if it does.
	differs string

	id     int // Index into per-command statistics.
	access engine.Access
}

type flag uint32

// The flags of Redis, in the order in which COMMAND lists them, then our own.
const (
	flagWrite flag = 1 << iota
	flagReadOnly
	flagDenyOOM
	flagAdmin
	flagPubSub
	flagNoScript
	flagBlocking
	flagLoading
	flagStale
	flagSkipMonitor
	flagSkipSlowLog
	flagFast
	flagNoAuth
	flagNoMandatoryKeys
	flagNoMulti
	flagAllowBusy

	// flagAllKeys takes every lock. A command with neither keys nor this flag
	// runs outside any transaction, unless MULTI or a script lends it one.
	flagAllKeys
	// flagSetsStrings says that arguments may be stored as whole strings, so
	// those of blob size are written out before the command runs.
	flagSetsStrings
	// flagQuick is flagFast by our own measure: a short request with a short reply
	// cannot take long, so it need not be timed every time.
	flagQuick
	// flagMayWrite marks a script that can write though Redis does not flag it so.
	flagMayWrite
	// flagExtension marks a command that Redis does not have.
	flagExtension
	// flagImmediate runs at once inside MULTI instead of being queued.
	flagImmediate
	// flagSubscribed is allowed on a RESP2 connection that has subscriptions.
	flagSubscribed
	// flagOneKey is derived: the only key is the first argument.
	flagOneKey
	// flagExec plans its transaction from the client's queue.
	flagExec
	// A flagRevisable command shares its transaction with a flagRevision that follows it.
	flagRevisable
	flagRevision
)

func (c *command) is(f flag) bool { return c.flags&f != 0 }

func (c *command) accepts(argCount int) bool {
	return argCount == c.arity || c.arity < 0 && argCount >= -c.arity
}

// A category is a set of ACL categories.
type category uint32

// In the order in which COMMAND lists them.
const (
	aclKeyspace category = 1 << iota
	aclRead
	aclWrite
	aclSet
	aclSortedSet
	aclList
	aclHash
	aclString
	aclBitmap
	aclHyperLogLog
	aclGeo
	aclStream
	aclPubSub
	aclAdmin
	aclFast
	aclSlow
	aclBlocking
	aclDangerous
	aclConnection
	aclTransaction
	aclScripting
)

// impliedCategories are those that Redis derives from a command's flags.
func (c *command) impliedCategories() category {
	acl := aclSlow
	if c.is(flagFast) {
		acl = aclFast
	}
	for f, implied := range map[flag]category{
		flagWrite:    aclWrite,
		flagAdmin:    aclAdmin | aclDangerous,
		flagPubSub:   aclPubSub,
		flagBlocking: aclBlocking,
	} {
		if c.is(f) {
			acl |= implied
		}
	}
	if c.is(flagReadOnly) && c.acl&aclScripting == 0 {
		acl |= aclRead
	}
	return acl
}

func (c *command) impliedAccess() engine.Access {
	var access engine.Access
	if c.is(flagWrite) {
		access |= engine.Writes
	}
	if c.is(flagDenyOOM) {
		access |= engine.Writes | engine.Grows
	}
	if c.is(flagAllKeys) {
		access |= engine.AllKeys
	}
	return access
}

// writes reports whether CLIENT PAUSE WRITE holds the command back.
func (c *command) writes() bool {
	return c.is(flagWrite|flagMayWrite) || c.name == "publish" || c.name == "spublish"
}
