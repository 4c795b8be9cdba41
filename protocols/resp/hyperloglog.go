package resp

import (
	"errors"

	"kvsidecar/engine/hyperloglog"
)

func init() {
	const change = flagWrite | flagDenyOOM
	register(aclHyperLogLog, []command{
		{name: "pfadd", arity: -2, flags: change | flagFast, keys: oneKey, load: loadAll, run: cmdPFAdd},
		{name: "pfmerge", arity: -2, flags: change, keys: everyKey, load: loadAll, run: cmdPFMerge},
		{
			name: "pfcount", arity: -2, flags: flagReadOnly, keys: everyKey, load: loadAll, run: cmdPFCount,
			differs: "Does not store the count in the value's header, because reads write nothing.",
		},
	})
}

func sketchError(err error) error {
	switch {
	case errors.Is(err, hyperloglog.ErrNotSketch):
		return replyError("WRONGTYPE Key is not a valid HyperLogLog string value.")
	case errors.Is(err, hyperloglog.ErrCorrupt):
		return replyError("INVALIDOBJ Corrupted HLL object detected")
	}
	return err
}

func cmdPFAdd(c *call) error {
	changed, err := c.tx.AddToSketch(c.keys[0], c.args[2:])
	c.out.Flag(changed)
	return sketchError(err)
}

func cmdPFCount(c *call) error {
	count, err := c.tx.CountSketches(c.keys)
	c.out.Int64(count)
	return sketchError(err)
}

func cmdPFMerge(c *call) error {
	c.out.OK()
	return sketchError(c.tx.MergeSketches(c.keys))
}
