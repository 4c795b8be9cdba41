package resp

import (
	"math"

	"kvsidecar/engine"
)

func init() {
	const change, read = flagWrite | flagFast, flagReadOnly | flagFast
	register(aclKeyspace, []command{
		{name: "expire", arity: -3, flags: change, keys: oneKey, run: expireKey(inSeconds)},
		{name: "pexpire", arity: -3, flags: change, keys: oneKey, run: expireKey(inMilliseconds)},
		{name: "expireat", arity: -3, flags: change, keys: oneKey, run: expireKey(atUnixSeconds)},
		{name: "pexpireat", arity: -3, flags: change, keys: oneKey, run: expireKey(atUnixMilliseconds)},
		{name: "persist", arity: 2, flags: change, keys: oneKey, run: cmdPersist},
		{name: "ttl", arity: 2, flags: read, keys: oneKey, run: tellDeadline(inSeconds)},
		{name: "pttl", arity: 2, flags: read, keys: oneKey, run: tellDeadline(inMilliseconds)},
		{name: "expiretime", arity: 2, flags: read, keys: oneKey, run: tellDeadline(atUnixSeconds)},
		{name: "pexpiretime", arity: 2, flags: read, keys: oneKey, run: tellDeadline(atUnixMilliseconds)},
	})
}

// A timeScale is one of the four ways in which commands state a deadline.
type timeScale struct {
	unitMs  int64
	fromNow bool
}

var (
	inSeconds          = timeScale{1000, true}
	inMilliseconds     = timeScale{1, true}
	atUnixSeconds      = timeScale{1000, false}
	atUnixMilliseconds = timeScale{1, false}
)

func (s timeScale) originMs(tx *engine.Tx) int64 {
	if s.fromNow {
		return tx.NowMs()
	}
	return 0
}

// parseDeadline turns an amount of time, which must be at least lowest, into Unix milliseconds.
func (c *call) parseDeadline(arg []byte, scale timeScale, lowest int64) (int64, error) {
	amount, err := parseInt(arg)
	if err != nil {
		return 0, err
	}
	originMs := scale.originMs(c.tx)
	if amount < lowest || amount > (math.MaxInt64-originMs)/scale.unitMs {
		return 0, errorf("ERR invalid expire time in '%s' command", c.cmd.name)
	}
	return originMs + amount*scale.unitMs, nil
}

// parseDeadlineRule reads NX, XX, GT or LT, and returns 0 for anything else.
func parseDeadlineRule(arg []byte) engine.DeadlineRule {
	switch {
	case is(arg, "nx"):
		return engine.IfNoDeadline
	case is(arg, "xx"):
		return engine.IfHasDeadline
	case is(arg, "gt"):
		return engine.IfLater
	case is(arg, "lt"):
		return engine.IfEarlier
	}
	return 0
}

func expireKey(scale timeScale) func(*call) error {
	return func(c *call) error {
		var rules engine.DeadlineRule
		for _, arg := range c.args[3:] {
			rule := parseDeadlineRule(arg)
			if rule == 0 {
				return errorf("ERR Unsupported option %s", quotable(arg, len(arg)))
			}
			rules |= rule
		}
		if rules&engine.IfNoDeadline != 0 && rules != engine.IfNoDeadline {
			return replyError("ERR NX and XX, GT or LT options at the same time are not compatible")
		}
		if rules&engine.IfLater != 0 && rules&engine.IfEarlier != 0 {
			return replyError("ERR GT and LT options at the same time are not compatible")
		}
		deadlineMs, err := c.parseDeadline(c.args[2], scale, math.MinInt64/scale.unitMs)
		if err != nil {
			return err
		}
		c.out.Flag(c.tx.Expire(c.keys[0], deadlineMs, rules))
		return nil
	}
}

func cmdPersist(c *call) error {
	c.out.Flag(c.tx.Persist(c.keys[0]))
	return nil
}

func tellDeadline(scale timeScale) func(*call) error {
	return func(c *call) error {
		switch info := c.tx.Info(c.keys[0]); {
		case !info.Exists():
			c.out.Int(-2)
		case info.DeadlineMs == 0:
			c.out.Int(-1)
		default:
			ms, unit := uint64(max(info.DeadlineMs-scale.originMs(c.tx), 0)), uint64(scale.unitMs)
			c.out.Int64(int64((ms + unit/2) / unit))
		}
		return nil
	}
}
