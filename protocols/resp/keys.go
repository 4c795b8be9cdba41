package resp

import (
	"bytes"
	"errors"
	"math"

	"kvsidecar/engine"
	"kvsidecar/engine/number"
)

func init() {
	const read, whole = flagReadOnly | flagFast, flagWrite | flagAllKeys
	const flushNote = "`SYNC` and `ASYNC` are alike: the keys are gone at once, and their memory is freed in the background."
	register(aclKeyspace, []command{
		{name: "del", arity: -2, flags: flagWrite, keys: everyKey, run: cmdDel},
		{name: "unlink", arity: -2, flags: flagWrite | flagFast, keys: everyKey, run: cmdDel},
		{name: "exists", arity: -2, flags: read, keys: everyKey, run: cmdExists},
		{name: "touch", arity: -2, flags: read, keys: everyKey, load: loadAll, run: cmdTouch, differs: "Also brings the values into the memory cache."},
		{name: "type", arity: 2, flags: read, keys: oneKey, run: cmdType},
		{name: "rename", arity: 3, flags: flagWrite, keys: twoKeys, load: loadFirst, run: cmdRename},
		{name: "renamenx", arity: 3, flags: flagWrite | flagFast, keys: twoKeys, load: loadFirst, run: cmdRenameNX},
		{name: "copy", arity: -3, flags: flagWrite | flagDenyOOM, keys: twoKeys, load: loadFirst, adjust: planCopy, run: cmdCopy},
		{name: "move", arity: 3, flags: flagWrite | flagFast, keys: oneKey, load: loadFirst, adjust: planMove, run: cmdMove},
		{name: "randomkey", arity: 1, flags: flagReadOnly | flagAllKeys, run: cmdRandomKey},
		{name: "dbsize", arity: 1, flags: read | flagAllKeys, run: cmdDBSize},
		{name: "flushdb", arity: -1, flags: whole, acl: aclDangerous, run: cmdFlushDB, differs: flushNote},
		{name: "flushall", arity: -1, flags: whole, acl: aclDangerous, run: cmdFlushAll, differs: flushNote},
		{name: "swapdb", arity: 3, flags: whole | flagFast, acl: aclDangerous, run: cmdSwapDB},
	})
}

func cmdDel(c *call) error {
	deleted := 0
	for _, k := range c.keys {
		if c.tx.Delete(k) {
			deleted++
		}
	}
	c.out.Int(deleted)
	return nil
}

func cmdExists(c *call) error {
	return c.countKeys(func(tx *engine.Tx, k engine.Key) bool { return tx.Info(k).Exists() })
}

func cmdTouch(c *call) error { return c.countKeys((*engine.Tx).Touch) }

func (c *call) countKeys(counts func(*engine.Tx, engine.Key) bool) error {
	found := 0
	for _, k := range c.keys {
		if counts(c.tx, k) {
			found++
		}
	}
	c.out.Int(found)
	return nil
}

func cmdType(c *call) error {
	c.out.Status(c.tx.Info(c.keys[0]).Type.String())
	return nil
}

func sameKey(a, b engine.Key) bool { return a.NS == b.NS && bytes.Equal(a.Name, b.Name) }

func cmdRename(c *call) error {
	c.out.OK()
	return c.tx.Move(c.keys[0], c.keys[1], true)
}

func cmdRenameNX(c *call) error {
	err := c.tx.Move(c.keys[0], c.keys[1], false)
	if errors.Is(err, engine.ErrNotFound) {
		return err
	}
	return c.replyWhether(err)
}

const errSameObject replyError = "ERR source and destination objects are the same"

// plannedDB reads a database number ahead of the handler, which reports a bad one.
func plannedDB(arg []byte) int {
	n, _ := number.ParseInt(arg)
	return int(min(max(n, 0), math.MaxInt32))
}

func planCopy(p *keyPlan) {
	for i := 3; i+1 < len(p.args); i++ {
		if is(p.args[i], "db") {
			p.keys = p.keys[:1]
			p.add(plannedDB(p.args[i+1]), p.args[2], false)
		}
	}
}

func cmdCopy(c *call) error {
	replace := false
	for args := c.args[3:]; len(args) > 0; args = args[1:] {
		switch {
		case is(args[0], "replace"):
			replace = true
		case is(args[0], "db") && len(args) > 1:
			args = args[1:]
			if _, err := c.parseDB(args[0]); err != nil {
				return err
			}
		default:
			return errSyntax
		}
	}
	if sameKey(c.keys[0], c.keys[1]) {
		return errSameObject
	}
	return c.replyWhether(c.tx.Copy(c.keys[0], c.keys[1], replace))
}

func planMove(p *keyPlan) { p.add(plannedDB(p.args[2]), p.args[1], false) }

func cmdMove(c *call) error {
	if _, err := c.parseDB(c.args[2]); err != nil {
		return err
	}
	if sameKey(c.keys[0], c.keys[1]) {
		return errSameObject
	}
	return c.replyWhether(c.tx.Move(c.keys[0], c.keys[1], false))
}

func cmdRandomKey(c *call) error {
	c.replyBulkOrNull(c.tx.RandomKey(c.ns))
	return nil
}

func cmdDBSize(c *call) error {
	c.out.Int64(c.tx.Count(c.ns))
	return nil
}

// validFlushMode reports whether args is SYNC, ASYNC or nothing.
func validFlushMode(args [][]byte) bool {
	return len(args) == 0 || len(args) == 1 && (is(args[0], "sync") || is(args[0], "async"))
}

func cmdFlushDB(c *call) error {
	if !validFlushMode(c.args[1:]) {
		return errSyntax
	}
	c.tx.Flush(c.ns)
	c.out.OK()
	return nil
}

func cmdFlushAll(c *call) error {
	if !validFlushMode(c.args[1:]) {
		return errSyntax
	}
	c.tx.FlushAll()
	c.out.OK()
	return nil
}

func cmdSwapDB(c *call) error {
	first, errFirst := c.parseDB(c.args[1])
	second, errSecond := c.parseDB(c.args[2])
	switch {
	case errFirst != nil && !errors.Is(errFirst, errDBRange):
		return replyError("ERR invalid first DB index")
	case errSecond != nil && !errors.Is(errSecond, errDBRange):
		return replyError("ERR invalid second DB index")
	case errFirst != nil || errSecond != nil:
		return errDBRange
	case first != second:
		c.tx.Swap(engine.DB(first), engine.DB(second))
	}
	c.out.OK()
	return nil
}
