package resp

import "kvsidecar/engine"

func init() {
	key := keyAfterSubcommand
	const untracked = "Always an error for a key that exists, as in Redis under the other kind of eviction policy."
	register(aclKeyspace, []command{{name: "object", arity: -2, subcommands: []command{
		{
			name: "encoding", arity: 3, flags: flagReadOnly, keys: key, load: loadAll, run: aboutKey(replyEncoding),
			usage:   "<key>: Name the form that the value has in memory.",
			differs: "Gives Redis's name for the nearest form: `raw` for every string, `listpack` for a collection packed in one block.",
		},
		{
			name: "refcount", arity: 3, flags: flagReadOnly, keys: key, run: aboutKey(replyRefCount),
			usage: "<key>: Count the references to the value, which is always 1.",
		},
		{
			name: "idletime", arity: 3, flags: flagReadOnly, keys: key, differs: untracked,
			run:   aboutKey(func(*call) error { return errNoIdleTime }),
			usage: "<key>: Fail, since access times are not tracked.",
		},
		{
			name: "freq", arity: 3, flags: flagReadOnly, keys: key, differs: untracked,
			run:   aboutKey(func(*call) error { return errNoFrequency }),
			usage: "<key>: Fail, since access frequencies are not tracked.",
		},
	}}})
	register(0, []command{{name: "memory", arity: -2, subcommands: []command{{
		name: "usage", arity: -3, flags: flagReadOnly, keys: key, load: loadAll, run: cmdMemoryUsage,
		usage:   "<key> [SAMPLES <count>]: Count the bytes that the key and its value take in memory.",
		differs: "Brings the value into memory and counts all of it, so `SAMPLES` makes no difference.",
	}}}})
}

const (
	errNoIdleTime  replyError = "ERR An LRU maxmemory policy is not selected, access time not tracked."
	errNoFrequency replyError = "ERR An LFU maxmemory policy is not selected, access frequency not tracked. Please note that " +
		"when switching between policies at runtime LRU and LFU data will take some time to adjust."
)

// aboutKey answers null for a missing key, and leaves the rest to describe.
func aboutKey(describe func(*call) error) func(*call) error {
	return func(c *call) error {
		c.tx.Reading(false)
		if c.tx.Info(c.keys[0]).Exists() {
			return describe(c)
		}
		c.out.Null()
		return nil
	}
}

var encodingNames = map[engine.Type]string{
	engine.TypeString:    "raw",
	engine.TypeHash:      "hashtable",
	engine.TypeList:      "quicklist",
	engine.TypeSet:       "hashtable",
	engine.TypeSortedSet: "skiplist",
	engine.TypeStream:    "stream",
}

func replyEncoding(c *call) error {
	kind := c.tx.Info(c.keys[0]).Type
	name := encodingNames[kind]
	if kind != engine.TypeString {
		v, err := c.tx.Collection(c.keys[0], kind)
		if err != nil {
			return err
		}
		if small, ok := v.(interface{ Flat() bool }); ok && small.Flat() {
			name = "listpack"
		}
	}
	c.out.BulkString(name)
	return nil
}

func replyRefCount(c *call) error {
	c.out.Int(1)
	return nil
}

func cmdMemoryUsage(c *call) error {
	for args := c.args[3:]; len(args) > 0; args = args[2:] {
		if len(args) < 2 || !is(args[0], "samples") {
			return errSyntax
		}
		if _, err := parseNotNegative(args[1], errSyntax); err != nil {
			return err
		}
	}
	if bytes, _ := c.tx.Usage(c.keys[0]); bytes > 0 {
		c.out.Int64(bytes)
	} else {
		c.out.Null()
	}
	return nil
}
