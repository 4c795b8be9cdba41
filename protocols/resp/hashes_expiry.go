package resp

import (
	"kvsidecar/engine"
	"kvsidecar/engine/hash"
)

func init() {
	const read, grow = flagReadOnly | flagFast, flagWrite | flagDenyOOM | flagFast
	register(aclHash, onOneCollection([]command{
		{name: "hexpire", arity: -6, flags: grow, run: inSeconds.expireFields},
		{name: "hpexpire", arity: -6, flags: grow, run: inMilliseconds.expireFields},
		{name: "hexpireat", arity: -6, flags: grow, run: atUnixSeconds.expireFields},
		{name: "hpexpireat", arity: -6, flags: grow, run: atUnixMilliseconds.expireFields},
		{name: "httl", arity: -5, flags: read, run: inSeconds.tellFieldDeadlines},
		{name: "hpttl", arity: -5, flags: read, run: inMilliseconds.tellFieldDeadlines},
		{name: "hexpiretime", arity: -5, flags: read, run: atUnixSeconds.tellFieldDeadlines},
		{name: "hpexpiretime", arity: -5, flags: read, run: atUnixMilliseconds.tellFieldDeadlines},
		{name: "hpersist", arity: -5, flags: flagWrite | flagFast, run: cmdHPersist},
	}))
}

var (
	eventHExpire  = &engine.Operation{Class: engine.ClassHash, Name: "hexpire"}
	eventHPersist = &engine.Operation{Class: engine.ClassHash, Name: "hpersist"}
)

// What these commands reply for each field.
const (
	fieldMissing    = -2
	fieldPersistent = -1
	fieldRefused    = 0
	fieldRetimed    = 1
	fieldDeleted    = 2
)

const errFieldCount replyError = "ERR Number of fields must be a positive integer"

// parseFieldList reads FIELDS, a count, and that many fields.
func parseFieldList(args [][]byte, badCount error) ([][]byte, error) {
	if !is(args[0], "fields") {
		return nil, replyError("ERR Mandatory argument FIELDS is missing or not at the right position")
	}
	count, err := parseIntAtLeast(args[1], 1, badCount)
	if err == nil && count != int64(len(args)-2) {
		err = replyError("ERR The `numfields` parameter must match the number of arguments")
	}
	return args[2:], err
}

// replyPerField replies with what outcome says for each field that exists.
func (c *call) replyPerField(h *hash.Hash, fields [][]byte, outcome func(field []byte, deadlineMs int64) int64) {
	c.out.Array(len(fields))
	for _, field := range fields {
		if _, exists := h.Get(field); exists {
			c.out.Int64(outcome(field, h.Deadline(field)))
		} else {
			c.out.Int(fieldMissing)
		}
	}
}

func (s timeScale) parseFieldDeadline(c *call) (int64, error) {
	amount, err := parseInt(c.args[2])
	switch origin := s.originMs(c.tx); {
	case err != nil:
		return 0, err
	case amount < 0:
		return 0, replyError("ERR invalid expire time, must be >= 0")
	case amount > (hash.MaxDeadlineMs-origin)/s.unitMs:
		return 0, errorf("ERR invalid expire time in '%s' command", c.cmd.name)
	default:
		return origin + amount*s.unitMs, nil
	}
}

func (s timeScale) expireFields(c *call) error {
	h, err := c.tx.Hash(c.keys[0])
	if err != nil {
		return err
	}
	nextMs, err := s.parseFieldDeadline(c)
	if err != nil {
		return err
	}
	rest := c.args[3:]
	rule := parseDeadlineRule(rest[0])
	if rule != 0 {
		rest = rest[1:]
	}
	fields, err := parseFieldList(rest, replyError("ERR Parameter `numFields` should be greater than 0"))
	if err != nil {
		return err
	}
	var event engine.Event
	c.replyPerField(h, fields, func(field []byte, presentMs int64) int64 {
		switch {
		case !rule.Allows(presentMs, nextMs):
			return fieldRefused
		case nextMs <= c.tx.NowMs():
			h.Remove(c.tx.Journal(), field)
			event = eventHDel
			return fieldDeleted
		default:
			h.SetDeadline(c.tx.Journal(), field, nextMs)
			event = eventHExpire
			return fieldRetimed
		}
	})
	if event != nil {
		c.tx.Save(c.keys[0], h, event)
	}
	return nil
}

func (c *call) hashAndFields() (*hash.Hash, [][]byte, error) {
	h, err := c.tx.Hash(c.keys[0])
	if err != nil {
		return nil, nil, err
	}
	fields, err := parseFieldList(c.args[2:], errFieldCount)
	return h, fields, err
}

func (s timeScale) tellFieldDeadlines(c *call) error {
	h, fields, err := c.hashAndFields()
	if err != nil {
		return err
	}
	c.replyPerField(h, fields, func(_ []byte, deadlineMs int64) int64 {
		if deadlineMs == 0 {
			return fieldPersistent
		}
		return (deadlineMs - s.originMs(c.tx) + s.unitMs - 1) / s.unitMs
	})
	return nil
}

func cmdHPersist(c *call) error {
	h, fields, err := c.hashAndFields()
	if err != nil {
		return err
	}
	c.replyPerField(h, fields, func(field []byte, deadlineMs int64) int64 {
		if deadlineMs == 0 {
			return fieldPersistent
		}
		h.SetDeadline(c.tx.Journal(), field, 0)
		return fieldRetimed
	})
	if h != nil {
		c.tx.Save(c.keys[0], h, eventHPersist)
	}
	return nil
}
