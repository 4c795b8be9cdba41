package resp

import (
	"bytes"
	"math/bits"
	"slices"
	"strings"
)

func init() {
	const (
		flags = flagLoading | flagStale
		bare  = "Tips and key specifications are empty."
	)
	register(aclConnection, []command{{name: "command", arity: -1, flags: flags, acl: aclConnection, run: cmdCommandInfo, differs: bare, subcommands: []command{
		{name: "count", arity: 2, flags: flags, run: cmdCommandCount, usage: ": Count the commands."},
		{name: "info", arity: -2, flags: flags, run: cmdCommandInfo, usage: "[<command> ...]: Describe some commands, or all.", differs: bare},
		{name: "list", arity: -2, flags: flags, run: cmdCommandList, usage: "[FILTERBY (MODULE|ACLCAT|PATTERN) <value>]: List the commands' names."},
		{name: "getkeys", arity: -3, flags: flags, run: cmdCommandGetKeys, usage: "<command> [<arg> ...]: Return the keys in a request.",
			differs: "For a malformed request it may return the keys that it can place, where Redis gives an error."},
	}}})
}

// The names of flags and categories, by bit.
var (
	flagNames = strings.Fields("write readonly denyoom admin pubsub noscript blocking loading stale skip_monitor " +
		"skip_slowlog fast no_auth no_mandatory_keys no_multi allow_busy")
	categoryNames = strings.Fields("keyspace read write set sortedset list hash string bitmap hyperloglog geo stream " +
		"pubsub admin fast slow blocking dangerous connection transaction scripting")
)

func namesOf(set uint32, names []string) (chosen []string) {
	for ; set != 0 && bits.TrailingZeros32(set) < len(names); set &= set - 1 {
		chosen = append(chosen, names[bits.TrailingZeros32(set)])
	}
	return chosen
}

// categoryNamed returns 0 for an unknown name.
func categoryNamed(name []byte) category {
	if i := slices.IndexFunc(categoryNames, func(known string) bool { return is(name, known) }); i >= 0 {
		return 1 << i
	}
	return 0
}

// findByFullName also finds a subcommand, as "client|list".
func findByFullName(name []byte) *command {
	parent, sub, hasSub := bytes.Cut(name, []byte("|"))
	cmd := find(parent)
	if cmd != nil && hasSub {
		return cmd.subcommand(sub)
	}
	return cmd
}

func topLevelCommands() []*command {
	return slices.DeleteFunc(slices.Clone(commands), func(cmd *command) bool { return strings.Contains(cmd.name, "|") })
}

func cmdCommandCount(c *call) error {
	c.out.Int(len(topLevelCommands()))
	return nil
}

func cmdCommandInfo(c *call) error {
	var chosen []*command
	for _, name := range c.args[min(2, len(c.args)):] {
		chosen = append(chosen, findByFullName(name))
	}
	if chosen == nil {
		chosen = topLevelCommands()
	}
	c.out.Array(len(chosen))
	for _, cmd := range chosen {
		if cmd == nil {
			c.out.Null()
		} else {
			c.writeCommand(cmd)
		}
	}
	return nil
}

func (c *call) writeCommand(cmd *command) {
	out := c.out
	statuses := func(prefix string, names []string) {
		out.Set(len(names))
		for _, name := range names {
			out.Status(prefix + name)
		}
	}
	flags := namesOf(uint32(cmd.flags), flagNames)
	if cmd.findKeys != nil && !cmd.is(flagPubSub) {
		flags = append(flags, "movablekeys")
	}
	out.Array(10)
	out.BulkString(cmd.name)
	out.Int(cmd.arity)
	statuses("", flags)
	out.Int(cmd.keys.first)
	out.Int(cmd.keys.last)
	out.Int(cmd.keys.step)
	statuses("@", namesOf(uint32(cmd.acl), categoryNames))
	out.Set(0) // Tips.
	out.Set(0) // Key specifications.
	if len(cmd.subcommands) == 0 {
		out.Set(0)
		return
	}
	out.Array(len(cmd.subcommands))
	for i := range cmd.subcommands {
		c.writeCommand(&cmd.subcommands[i])
	}
}

func cmdCommandList(c *call) error {
	switch args := c.args[2:]; {
	case len(args) == 0:
		c.listCommands(func(*command) bool { return true })
	case len(args) != 3 || !is(args[0], "filterby"):
		return errSyntax
	case is(args[1], "module"):
		c.out.Array(0)
	case is(args[1], "aclcat"):
		acl := categoryNamed(args[2])
		c.listCommands(func(cmd *command) bool { return cmd.acl&acl != 0 })
	case is(args[1], "pattern"):
		pattern, err := parsePattern(bytes.ToLower(args[2]))
		if err != nil {
			return err
		}
		c.listCommands(func(cmd *command) bool { return pattern.Match([]byte(cmd.name)) })
	default:
		return errSyntax
	}
	return nil
}

func (c *call) listCommands(keep func(*command) bool) {
	var names []string
	for _, cmd := range commands {
		if keep(cmd) {
			names = append(names, cmd.name)
		}
	}
	c.out.Strings(names...)
}

func cmdCommandGetKeys(c *call) error {
	args := c.args[2:]
	cmd, err := lookup(args)
	switch {
	case cmd == nil:
		return replyError("ERR Invalid command specified")
	case cmd.keys.first == 0 && cmd.findKeys == nil || cmd.is(flagPubSub):
		return replyError("ERR The command has no key arguments")
	case err != nil:
		return replyError("ERR Invalid number of arguments specified for command")
	}
	positions := cmd.keyPositions(nil, args)
	if len(positions) == 0 && !cmd.is(flagNoMandatoryKeys) {
		return replyError("ERR Invalid arguments specified for command")
	}
	c.out.Array(len(positions))
	for _, at := range positions {
		c.out.Bulk(args[at])
	}
	return nil
}
