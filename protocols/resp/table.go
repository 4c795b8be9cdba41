package resp

import (
	"encoding/binary"
	"fmt"
	"strings"
)

// The table is filled as the package initialises and never changes afterwards.
var (
	// commands holds every row, subcommands included, indexed by id.
	commands []*command
	// slots finds top-level rows by open addressing; a map would cost as much
	// as the rest of a GET's dispatch.
	slots [1 << slotBits]slot
)

const slotBits = 11

type slot struct {
	cmd    *command
	head   uint64
	length int32
	// settled says that head and length prove a match: the name is at most eight letters.
	settled bool
}

// register adds a family's rows to the table. Call it from the file's init.
func register(family category, rows []command) {
	for i := range rows {
		cmd := &rows[i]
		name := []byte(cmd.name)
		if find(name) != nil {
			panic("resp: command registered twice: " + cmd.name)
		}
		head := nameHead(name)
		at := firstSlot(head, len(name))
		for slots[at].cmd != nil {
			at = (at + 1) % uint(len(slots))
		}
		slots[at] = slot{cmd, head, int32(len(name)), len(name) <= 8 && !strings.ContainsAny(cmd.name, "_-:")}
		if cmd.subcommands == nil {
			enrol(cmd, family)
			continue
		}
		enrol(cmd, 0)
		cmd.subcommands = append(cmd.subcommands, helpFor(cmd))
		for j := range cmd.subcommands {
			sub := &cmd.subcommands[j]
			sub.name = cmd.name + "|" + sub.name
			enrol(sub, family)
		}
	}
}

func enrol(cmd *command, family category) {
	cmd.id = len(commands)
	cmd.acl |= family
	cmd.acl |= cmd.impliedCategories()
	cmd.access = cmd.impliedAccess()
	if cmd.keys == oneKey && cmd.findKeys == nil {
		cmd.flags |= flagOneKey
	}
	switch cmd.name {
	case "get", "getex":
		cmd.flags |= flagRevisable
	case "revision":
		cmd.flags |= flagRevision
	}
	commands = append(commands, cmd)
}

// helpFor makes the HELP subcommand from the usage of its siblings.
func helpFor(parent *command) command {
	return command{name: "help", arity: 2, flags: flagLoading | flagStale, usage: ": Print this help.", run: func(c *call) error {
		c.out.Array(1 + 2*len(parent.subcommands))
		c.out.Status(strings.ToUpper(parent.name) + " <subcommand> [<arg> [value] [opt] ...]. Subcommands are:")
		for i := range parent.subcommands {
			sub := &parent.subcommands[i]
			arguments, purpose, _ := strings.Cut(sub.usage, ": ")
			c.out.Status(strings.TrimSpace(strings.ToUpper(sub.name[len(parent.name)+1:]) + " " + arguments))
			c.out.Status("    " + purpose)
		}
		return nil
	}}
}

// nameHead packs a name's first eight bytes, with letters in lower case.
func nameHead(name []byte) uint64 {
	const lowerCase = 0x2020202020202020
	if cap(name) < 8 {
		var padded [8]byte
		copy(padded[:], name)
		return binary.LittleEndian.Uint64(padded[:]) | lowerCase
	}
	used := uint64(1)<<(8*uint(len(name))) - 1
	return binary.LittleEndian.Uint64(name[:8])&used | lowerCase
}

func firstSlot(head uint64, length int) uint {
	return uint((head + uint64(length)) * 0x9e3779b97f4a7c15 >> (64 - slotBits))
}

// find returns the top-level row with this name, in any case, or nil.
func find(name []byte) *command {
	head := nameHead(name)
	for at := firstSlot(head, len(name)); ; at++ {
		s := &slots[at%uint(len(slots))]
		if s.cmd == nil || s.head == head && int(s.length) == len(name) && (s.settled || is(name, s.cmd.name)) {
			return s.cmd
		}
	}
}

func (c *command) subcommand(name []byte) *command {
	for i := range c.subcommands {
		if sub := &c.subcommands[i]; is(name, sub.name[len(c.name)+1:]) {
			return sub
		}
	}
	return nil
}

// resolve finds the row for a request, and reports whether it can run. If not,
// the row is the nearest that it found.
func resolve(args [][]byte) (cmd *command, ok bool) {
	if cmd = find(args[0]); cmd == nil {
		return nil, false
	}
	if cmd.subcommands != nil && len(args) > 1 {
		sub := cmd.subcommand(args[1])
		if sub == nil {
			return cmd, false
		}
		cmd = sub
	}
	return cmd, cmd.accepts(len(args))
}

// lookup is resolve with reasons. The row is nil if the command is unknown; an
// error beside a row means that the number of arguments is wrong.
func lookup(args [][]byte) (*command, error) {
	switch cmd, ok := resolve(args); {
	case ok:
		return cmd, nil
	case cmd == nil:
		return nil, unknownCommand(args)
	case cmd.subcommands != nil && len(args) > 1:
		return nil, errorf("ERR unknown subcommand '%s'. Try %s HELP.", quotable(args[1], maxQuotedBytes), strings.ToUpper(cmd.name))
	default:
		return cmd, cmd.errArity()
	}
}

func unknownCommand(args [][]byte) error {
	var quoted []byte
	for _, arg := range args[1:] {
		if len(quoted) >= maxQuotedBytes {
			break
		}
		quoted = fmt.Appendf(quoted, "'%s' ", quotable(arg, maxQuotedBytes-len(quoted)))
	}
	return errorf("ERR unknown command '%s', with args beginning with: %s", quotable(args[0], maxQuotedBytes), quoted)
}
