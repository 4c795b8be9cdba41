package rest

import (
	"encoding/base64"

	"kvsidecar/engine"
)

const (
	defaultPageKeys = 100
	maxPageKeys     = 1000
)

func (c *call) list() error {
	if count, err := c.query.flag(paramCount); err != nil {
		return err
	} else if count {
		return c.count()
	}
	limit, err := c.query.number(paramLimit, defaultPageKeys)
	if err != nil {
		return err
	}
	if limit == 0 {
		return invalid("limit must be at least 1")
	}
	from, err := c.parseCursor()
	if err != nil {
		return err
	}
	// A flush or a swap can discard the order between the wait and the page.
	for listed := false; !listed; {
		select {
		case <-c.store().Order(c.ns):
		case <-c.server.stopping.Done():
			return errStopping
		}
		if listed, err = c.appendPage(from, int(min(limit, maxPageKeys))); err != nil {
			return err
		}
	}
	c.extendWriteDeadline()
	return c.replyJSON()
}

// parseCursor returns the least key that the page may hold.
func (c *call) parseCursor() ([]byte, error) {
	cursor := c.query.values[paramCursor]
	if !c.query.given.has(paramCursor) || cursor == "0" {
		return nil, nil
	}
	from, err := base64.RawURLEncoding.Strict().DecodeString(cursor)
	if err != nil || len(from) == 0 {
		return nil, invalid("cursor is not a next_cursor of this server")
	}
	return from, nil
}

// appendPage reports false if the namespace's order is not ready.
func (c *call) appendPage(from []byte, limit int) (bool, error) {
	c.plan = engine.Plan{Access: engine.AllKeys}
	tx, err := c.begin()
	if err != nil {
		return false, err
	}
	defer c.end(tx)

	var cursor []byte
	listed := 0
	c.out = append(c.out[:0], `{"keys":[`...)
	ready := tx.Ascend(c.ns, []byte(c.query.values[paramPrefix]), from, func(name []byte, _ engine.Info) bool {
		if listed == limit {
			cursor = base64.RawURLEncoding.AppendEncode(nil, separator(c.key, name))
			return false
		}
		if err = c.growOut(len(name) + scalarResultBytes); err != nil {
			return false
		}
		if listed++; listed > 1 {
			c.out = append(c.out, ',')
		}
		c.out = append(appendKey(append(c.out, `{"name":`...), name), '}')
		if listed == limit {
			c.key = append(c.key[:0], name...)
		}
		return true
	})
	c.out = append(c.out, ']')
	if cursor != nil {
		c.out = appendString(append(c.out, `,"next_cursor":`...), cursor)
	}
	c.out = append(c.out, '}')
	return ready, err
}

// separator returns the shortest prefix of next that sorts after last. It is
// never empty, and stays short when the keys are long.
func separator(last, next []byte) []byte {
	shared := 0
	for shared < len(last) && last[shared] == next[shared] {
		shared++
	}
	return next[:shared+1]
}

func (c *call) count() error {
	if c.query.given&accept(paramPrefix, paramCursor, paramLimit) != 0 {
		return invalid("count cannot be combined with prefix, cursor or limit")
	}
	c.plan = engine.Plan{Access: engine.AllKeys}
	tx, err := c.begin()
	if err != nil {
		return err
	}
	count := tx.Count(c.ns)
	c.end(tx)
	return c.replyNumber("count", count)
}

func (c *call) flush() error {
	c.plan = engine.Plan{Access: engine.AllKeys | engine.Writes}
	tx, err := c.begin()
	if err != nil {
		return err
	}
	tx.Flush(c.ns)
	c.end(tx)
	return c.replyNoContent()
}
