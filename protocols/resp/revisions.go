package resp

import (
	"strconv"

	"kvsidecar/engine"
)

func init() {
	const read, write = flagExtension | flagReadOnly | flagFast, flagExtension | flagWrite
	register(aclString, []command{
		{name: "setrev", arity: -4, flags: write | flagDenyOOM | flagSetsStrings, keys: oneKey, run: cmdSetRev},
		{name: "getmeta", arity: 2, flags: read, keys: oneKey, load: loadAll, run: cmdGetMeta},
	})
	register(aclKeyspace, []command{
		{name: "revision", arity: 2, flags: read, keys: oneKey, run: cmdRevision},
		{name: "delrev", arity: 3, flags: write, keys: oneKey, run: cmdDelRev},
	})
}

func parseRevision(arg []byte) (engine.Seq, error) {
	revision, err := strconv.ParseUint(string(arg), 10, 64)
	if err != nil {
		return 0, errNotInteger
	}
	return engine.Seq(revision), nil
}

func cmdRevision(c *call) error {
	if info := c.tx.Info(c.keys[0]); info.Exists() {
		c.out.Int64(int64(info.Revision))
	} else {
		c.out.Int(-2)
	}
	return nil
}

func cmdSetRev(c *call) error {
	r := setRequest{condition: engine.IfRevision, revision: c.args[3]}
	if options := c.args[4:]; len(options) > 0 {
		if rest, ok := r.expiry.parse(options, "keepttl"); !ok || r.expiry.bare || len(rest) > 0 {
			return errSyntax
		}
	}
	opts, err := r.options(c)
	if err != nil {
		return err
	}
	revision, err := c.tx.Set(c.keys[0], c.args[2], opts)
	c.out.Int64(int64(revision))
	return err
}

func cmdDelRev(c *call) error {
	revision, err := parseRevision(c.args[2])
	if err != nil {
		return err
	}
	c.out.Int(1)
	return c.tx.DeleteRevision(c.keys[0], revision)
}

func cmdGetMeta(c *call) error {
	var item engine.Item
	var err error
	if c.tx.Info(c.keys[0]).Type == engine.TypeString {
		item, err = c.tx.Get(c.keys[0])
	}
	if len(item.Meta) > 0 {
		c.out.Bulk(item.Meta)
	} else {
		c.out.Null()
	}
	return err
}
