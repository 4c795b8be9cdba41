package rest

import (
	"net/http"
	"strconv"
	"time"

	"kvsidecar/engine"
)

func (c *call) get() error { return c.read((*call).keepEntry) }

func (c *call) head() error { return c.read((*call).keepDescription) }

func (c *call) read(keep keeper) error {
	op := operation{verb: verbGet, returns: true, key: c.key}
	result, err := c.run(&op, op.engineKey(c), keep)
	if err != nil {
		return err
	}
	if !result.found {
		return errNoSuchKey
	}
	return c.replyEntry()
}

func (c *call) put() error {
	op := operation{verb: verbSet, returns: c.has(headerReturnOld), key: c.key}
	if err := c.parsePutCondition(&op); err != nil {
		return err
	}
	if err := c.parsePutExpiry(&op); err != nil {
		return err
	}
	if op.returns && (op.condition != engine.Always || op.expiry.kind == expiryKeep) {
		return invalid("X-KV-Return-Old cannot be combined with nx, xx, If-Match or X-KV-KeepTTL")
	}
	err := c.withHeader(headerMetadata, func(text string) (err error) {
		op.meta, err = engine.ParseMeta(headerToUTF8(text))
		return err
	})
	if err != nil {
		return err
	}
	if err := c.readBody(); err != nil {
		return err
	}
	op.value = c.in
	return c.change(&op)
}

func (c *call) parsePutCondition(op *operation) error {
	for _, flag := range [...]struct {
		param     param
		condition engine.Condition
	}{{paramNX, engine.IfAbsent}, {paramXX, engine.IfPresent}} {
		on, err := c.query.flag(flag.param)
		if on {
			err = op.require(flag.condition)
		}
		if err != nil {
			return err
		}
	}
	return c.parseIfMatch(op)
}

func (c *call) parseIfMatch(op *operation) error {
	return c.withHeader(headerIfMatch, func(text string) error {
		revision, err := parseNumber(headerIfMatch.name, text)
		if err != nil {
			return err
		}
		op.revision = engine.Seq(revision)
		return op.require(engine.IfRevision)
	})
}

func (c *call) parsePutExpiry(op *operation) error {
	setTTL := func(text string) error {
		seconds, err := parseNumber("the TTL", text)
		if err == nil {
			op.expiry, err = expireIn("the TTL", seconds, time.Second)
		}
		return err
	}
	if c.query.given.has(paramTTL) {
		if err := setTTL(c.query.values[paramTTL]); err != nil {
			return err
		}
	}
	if err := c.withHeader(headerTTL, setTTL); err != nil {
		return err
	}
	if c.has(headerKeepTTL) {
		if op.expiry.kind != expiryNone {
			return invalid("X-KV-KeepTTL cannot be combined with a TTL")
		}
		op.expiry.kind = expiryKeep
	}
	return nil
}

var expiryParams = [...]struct {
	param param
	unit  time.Duration
	parse func(string, uint64, time.Duration) (expiry, error)
}{
	{paramTTL, time.Second, expireIn},
	{paramTTLMs, time.Millisecond, expireIn},
	{paramTTLAt, time.Second, expireAt},
	{paramTTLAtMs, time.Millisecond, expireAt},
}

func (c *call) patch() error {
	op := operation{verb: verbExpire, returns: c.has(headerReturnValue), key: c.key}
	changes := 0
	if persist, err := c.query.flag(paramPersist); err != nil {
		return err
	} else if persist {
		changes++
	}
	for _, p := range expiryParams {
		if !c.query.given.has(p.param) {
			continue
		}
		changes++
		n, err := c.query.number(p.param, 0)
		if err == nil {
			op.expiry, err = p.parse(p.param.String(), n, p.unit)
		}
		if err != nil {
			return err
		}
	}
	switch {
	case changes == 1:
		return c.change(&op)
	case changes == 0 && op.returns:
		return c.get()
	}
	return invalid("give exactly one of ttl, ttl_ms, ttl_at, ttl_at_ms and persist")
}

func (c *call) delete() error {
	op := operation{verb: verbDelete, returns: c.has(headerReturnOld), key: c.key}
	if err := c.parseIfMatch(&op); err != nil {
		return err
	}
	if op.returns && op.condition != engine.Always {
		return invalid("X-KV-Return-Old cannot be combined with If-Match")
	}
	return c.change(&op)
}

func (c *call) incr() (err error) {
	op := operation{verb: verbIncr, key: c.key, delta: 1}
	if c.query.given.has(paramDelta) {
		if op.delta, err = parseDelta(c.query.values[paramDelta]); err != nil {
			return err
		}
	}
	result, err := c.run(&op, op.engineKey(c), nil)
	if err != nil {
		return err
	}
	return c.replyNumber("value", result.sum)
}

// change runs a write, and answers with the entry that it returns or else 204.
func (c *call) change(op *operation) error {
	result, err := c.run(op, op.engineKey(c), (*call).keepEntry)
	if err != nil {
		return err
	}
	if result.found {
		return c.replyEntry()
	}
	if err := c.settle(); err != nil {
		return err
	}
	if op.verb == verbSet {
		c.setHeader(headerRevision.name, strconv.FormatUint(uint64(result.revision), 10))
	}
	c.writeStatus(http.StatusNoContent)
	return nil
}
