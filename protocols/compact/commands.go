package compact

import (
	"crypto/sha256"
	"errors"
	"math"
	"slices"
	"strconv"

	"kvsidecar/engine"
	"kvsidecar/engine/number"
	"kvsidecar/protocols/loop"
)

// command is one request being run inside its transaction. If it fails, what it
// has added to the reply is dropped.
type command struct {
	*request
	reply
	batch *batch
	conn  *loop.Conn
	store *engine.Store
	tx    *engine.Tx
}

func (c *command) execute() error {
	keys := c.batch.plan.Keys
	switch c.letter {
	case 'g':
		return c.get(&keys[0])
	case 's', 'k':
		return c.set(keys[0])
	case 'd', 'x':
		matches, err := c.matchesDigest(keys[0])
		c.status(letterIf(matches && c.tx.Delete(keys[0]), 'D'))
		return err
	case 'i':
		return c.incr(keys[0])
	case 't':
		if c.reads {
			return c.get(&keys[0])
		}
		c.status(letterIf(c.touch(keys[0]), 'S'))
	case 'm':
		return c.getMany(keys)
	case 'o':
		return c.setMany(keys)
	case 'y':
		if c.reads {
			return c.getMany(keys)
		}
		c.begin('Y')
		c.number(len(keys))
		for _, k := range keys {
			c.word(letterIf(c.touch(k), 'S'))
		}
		c.end(nil)
	case 'c':
		c.tx.Flush(c.batch.namespace(c.namespace))
		c.status('C')
	case 'F':
		c.tx.FlushAll()
		c.status('C')
	}
	return nil
}

// deadlineMs is the deadline that the request gives its keys, or 0 for none.
func (c *command) deadlineMs() int64 {
	if !c.hasTTL {
		return 0
	}
	nowMs := c.tx.NowMs()
	if c.ttlSeconds > uint64(math.MaxInt64-nowMs)/1000 {
		return 0
	}
	return nowMs + int64(c.ttlSeconds)*1000
}

// readFailed judges the error of a Get. The protocol has no word for a
// collection, so to a read that is a miss.
func readFailed(err error) bool { return err != nil && !errors.Is(err, engine.ErrWrongType) }

func (c *command) get(k *engine.Key) error {
	value, found, err := c.tx.Value(k)
	switch {
	case readFailed(err):
		return err
	case !found || err != nil:
		c.status('N')
		return nil
	case len(value) > maxReplyValueBytes:
		return engine.ErrTooLarge
	}
	c.begin('V')
	c.number(len(value))
	c.ttl(c.tx, c.deadlineMs())
	if c.letter == 'g' && len(value) >= loop.LargeBodyBytes {
		c.end(nil)
		c.out = c.conn.AppendBody(c.out, value, nil)
		return nil
	}
	c.end(value)
	if c.letter == 't' {
		c.touch(*k)
	}
	return nil
}

func (c *command) getMany(keys []engine.Key) error {
	c.begin('M')
	c.number(len(keys))
	values, totalBytes := c.batch.values[:0], 0
	for i := range keys {
		k := &keys[i]
		value, found, err := c.tx.Value(k)
		if readFailed(err) {
			return err
		}
		if !found || err != nil || len(value) > min(maxReplyValueBytes, maxBatchValueBytes-totalBytes) {
			c.word('-')
			continue
		}
		c.number(len(value))
		if c.letter == 'y' {
			value = c.batch.keep(value) // The touch may free it.
			c.touch(*k)
		}
		values, totalBytes = append(values, value), totalBytes+len(value)
	}
	c.end(nil)
	c.out = slices.Grow(c.out, totalBytes)
	for _, value := range values {
		c.out = append(c.out, value...)
	}
	clear(values)
	c.batch.values = values
	return nil
}

func (c *command) touch(k engine.Key) bool {
	if deadlineMs := c.deadlineMs(); deadlineMs != 0 {
		return c.tx.SetDeadline(k, deadlineMs)
	}
	return c.tx.Persist(k) || c.tx.Info(k).Exists()
}

// matchesDigest is true for a request that gives none.
func (c *command) matchesDigest(k engine.Key) (bool, error) {
	if !c.hasDigest {
		return true, nil
	}
	item, err := c.tx.Get(k)
	if readFailed(err) {
		return false, err
	}
	sum := sha256.Sum256(item.Value)
	return item.Exists() && digest(sum[:]) == c.digest, nil
}

func (c *command) set(k engine.Key) error {
	stored, err := c.matchesDigest(k)
	if stored {
		_, err = c.tx.Set(k, c.batch.entries[c.first].value, engine.SetOptions{If: c.condition, DeadlineMs: c.deadlineMs()})
		if err != nil && (errors.Is(err, engine.ErrExists) || errors.Is(err, engine.ErrNotFound)) {
			stored, err = false, nil
		}
	}
	c.status(letterIf(stored, 'S'))
	return err
}

func (c *command) setMany(keys []engine.Key) error {
	entries, limit := c.batch.entriesOf(c.request), c.store.Limits().MaxValueBytes
	for _, e := range entries {
		if int64(len(e.value)) > limit {
			return engine.ErrTooLarge // Before the first write, so that it has no effect.
		}
	}
	c.begin('O')
	c.number(len(keys))
	opts := engine.SetOptions{DeadlineMs: c.deadlineMs()}
	for i, k := range keys {
		if _, err := c.tx.Set(k, entries[i].value, opts); err != nil {
			return err
		}
		c.word('S')
	}
	c.end(nil)
	return nil
}

func (c *command) incr(k engine.Key) error {
	info := c.tx.Info(k)
	if !info.Exists() {
		c.status('N')
		return nil
	}
	sum, err := c.tx.IncrBy(k, c.delta)
	if errors.Is(err, engine.ErrNotInteger) {
		if item, _ := c.tx.Get(k); string(item.Value) == negativeZero {
			sum, err = c.delta, c.tx.Rewrite(k, strconv.AppendInt(nil, c.delta, 10), engine.EventSet)
		}
	}
	if errors.Is(err, engine.ErrNotInteger) || errors.Is(err, engine.ErrOverflow) || errors.Is(err, engine.ErrWrongType) {
		c.status('T')
		return nil
	}
	digits := strconv.AppendInt(make([]byte, 0, number.MaxIntBytes), sum, 10)
	c.begin('I')
	c.number(len(digits))
	c.ttl(c.tx, info.DeadlineMs)
	c.end(digits)
	return err
}
