package rest

import (
	"fmt"
	"slices"
	"strconv"

	"kvsidecar/engine"
)

const (
	// prefetchOps is how many operations have their keys looked up together.
	prefetchOps = 128
	// maxBatchReplyBytes stops a short batch from asking for a boundless reply.
	maxBatchReplyBytes = 1 << 30
	// scalarResultBytes bounds a result that is not an entry.
	scalarResultBytes = 40
)

func (c *call) batch() error {
	if err := c.readBody(); err != nil {
		return err
	}
	decoder := batchDecoders.Get().(*batchDecoder)
	defer decoder.recycle()
	ops, err := decoder.decode(c.in, c.reserve)
	if err != nil {
		return err
	}
	c.out = append(c.out, '[')
	done := 0
	for chunk := range slices.Chunk(ops, prefetchOps) {
		keys := decoder.keys[:len(chunk)]
		for i := range chunk {
			keys[i] = chunk[i].engineKey(c)
		}
		c.session.Preload(keys) // One wait for the disk, not one for each cold key.
		c.session.Prefetch(keys)
		for i := range chunk {
			if done > 0 {
				c.out = append(c.out, ',')
			}
			if err := c.appendResult(&chunk[i], keys[i]); err != nil {
				return atIndex(err, done)
			}
			done++
		}
		c.session.Idle()
	}
	c.out = append(c.out, ']')
	return c.replyJSON()
}

func (c *call) appendResult(op *operation, k engine.Key) error {
	if err := c.growOut(scalarResultBytes); err != nil {
		return err
	}
	result, err := c.run(op, k, (*call).keepJSON)
	switch {
	case err != nil:
		return err
	case op.verb == verbExists:
		c.out = strconv.AppendBool(c.out, result.found)
	case op.verb == verbIncr:
		c.out = appendNumberObject(c.out, "value", result.sum)
	case !result.found:
		c.out = append(c.out, "null"...)
	}
	return nil
}

func (c *call) keepJSON(item engine.Item, nowMs int64) error {
	if len(c.out)+entryBytes(item) > maxBatchReplyBytes {
		return overCapacity(fmt.Sprintf("the reply would be longer than %d bytes", maxBatchReplyBytes)).withHint("split the batch")
	}
	if err := c.growOut(entryBytes(item)); err != nil {
		return err
	}
	c.out = append(appendValue(append(c.out, `{"value":"`...), item.Value), '"')
	c.out = appendEntryFields(c.out, item, nowMs)
	if item.DeadlineMs != 0 {
		c.out = strconv.AppendInt(append(c.out, `,"ttl_ms":`...), msLeft(item.DeadlineMs, nowMs), 10)
	}
	c.out = append(c.out, '}')
	return nil
}
