package resp

import (
	"errors"
	"slices"

	"kvsidecar/engine"
)

func init() {
	const sets = flagWrite | flagDenyOOM | flagSetsStrings
	keysWithValues := keyRange{1, -1, 2}
	register(aclString, []command{
		{
			name: "set", arity: -3, flags: sets, keys: oneKey, adjust: loadIfSetGets, run: cmdSet,
			differs: "Also takes `REV revision` and `META json`.",
		},
		{name: "setnx", arity: 3, flags: sets | flagFast, keys: oneKey, run: cmdSetNX},
		{name: "setex", arity: 4, flags: sets, keys: oneKey, run: setWithExpiry(inSeconds)},
		{name: "psetex", arity: 4, flags: sets, keys: oneKey, run: setWithExpiry(inMilliseconds)},
		{name: "getset", arity: 3, flags: sets | flagFast, keys: oneKey, load: loadAll, run: cmdGetSet},
		{name: "mset", arity: -3, flags: sets, keys: keysWithValues, run: cmdMSet},
		{name: "msetnx", arity: -3, flags: sets, keys: keysWithValues, run: cmdMSetNX},
	})
}

func loadIfSetGets(p *keyPlan) {
	p.keys[0].Load = slices.ContainsFunc(p.args[3:], func(arg []byte) bool { return is(arg, "get") })
}

// expiryOption is the EX, PX, EXAT or PXAT of a command, or the bare word that
// it takes in their place.
type expiryOption struct {
	scale  timeScale // Zero if there is no amount.
	amount []byte
	bare   bool
}

// parse takes one option off the front of args. As in Redis, an option may be
// given again, but not beside another.
func (e *expiryOption) parse(args [][]byte, bareWord string) (rest [][]byte, ok bool) {
	var scale timeScale
	switch word := args[0]; {
	case is(word, bareWord):
		e.bare = true
		return args[1:], e.scale == timeScale{}
	case is(word, "ex"):
		scale = inSeconds
	case is(word, "px"):
		scale = inMilliseconds
	case is(word, "exat"):
		scale = atUnixSeconds
	case is(word, "pxat"):
		scale = atUnixMilliseconds
	default:
		return nil, false
	}
	if len(args) < 2 || e.bare || e.scale != (timeScale{}) && e.scale != scale {
		return nil, false
	}
	e.scale, e.amount = scale, args[1]
	return args[2:], true
}

// deadlineMs is 0 if the option names no time.
func (e *expiryOption) deadlineMs(c *call) (int64, error) {
	if e.scale == (timeScale{}) {
		return 0, nil
	}
	return c.parseDeadline(e.amount, e.scale, 1)
}

// setRequest is SET with its options, of which the other commands here are special cases.
type setRequest struct {
	condition      engine.Condition
	expiry         expiryOption
	get            bool
	revision, meta []byte
}

func (r *setRequest) parse(args [][]byte) error {
	var conditions, gets, expiries, revisions, metas int
	for len(args) > 0 {
		ok := true
		switch word, hasValue := args[0], len(args) > 1; {
		case is(word, "nx"), is(word, "xx"):
			condition := engine.IfAbsent
			if is(word, "xx") {
				condition = engine.IfPresent
			}
			ok = conditions == 0 || r.condition == condition
			r.condition, args = condition, args[1:]
			conditions++
		case is(word, "get"):
			r.get, args = true, args[1:]
			gets++
		case is(word, "rev") && hasValue:
			r.revision, args = args[1], args[2:]
			revisions++
		case is(word, "meta") && hasValue:
			r.meta, args = args[1], args[2:]
			metas++
		default:
			args, ok = r.expiry.parse(args, "keepttl")
			expiries++
		}
		if !ok {
			return errSyntax
		}
	}
	// Redis lets an option repeat. Our own options do not.
	if revisions+metas > 0 && max(conditions, gets, expiries, revisions, metas) > 1 || revisions > 0 && conditions+gets > 0 {
		return errSyntax
	}
	if revisions > 0 {
		r.condition = engine.IfRevision
	}
	return nil
}

func (r *setRequest) options(c *call) (opts engine.SetOptions, err error) {
	opts.If, opts.KeepDeadline = r.condition, r.expiry.bare
	if r.condition == engine.IfRevision {
		if opts.Revision, err = parseRevision(r.revision); err != nil {
			return opts, err
		}
	}
	if opts.DeadlineMs, err = r.expiry.deadlineMs(c); err == nil && r.meta != nil {
		opts.Meta, err = engine.ParseMeta(r.meta)
	}
	return opts, err
}

func (c *call) set(value []byte, r *setRequest) error {
	opts, err := r.options(c)
	if err == nil && r.get {
		c.tx.Reading(true)
		_, err = c.replyValue(&c.keys[0], false)
	}
	if err != nil {
		return err
	}
	revision, err := c.tx.Set(c.keys[0], value, opts)
	refused := err != nil && conditionFailed(err)
	switch {
	case err != nil && !refused:
		return err
	case r.get:
	case refused:
		c.out.Null()
	case r.condition == engine.IfRevision:
		c.out.Int64(int64(revision))
	default:
		c.out.OK()
	}
	return nil
}

func conditionFailed(err error) bool {
	return errors.Is(err, engine.ErrExists) || errors.Is(err, engine.ErrNotFound) || errors.Is(err, engine.ErrConflict)
}

// replyWhether writes 1 if err is nil, and 0 if it only says that a condition failed.
func (c *call) replyWhether(err error) error {
	if err != nil && !conditionFailed(err) {
		return err
	}
	c.out.Flag(err == nil)
	return nil
}

func cmdSet(c *call) error {
	if len(c.args) == 3 {
		_, err := c.tx.Set(c.keys[0], c.args[2], engine.SetOptions{})
		c.out.OK()
		return err
	}
	var r setRequest
	if err := r.parse(c.args[3:]); err != nil {
		return err
	}
	return c.set(c.args[2], &r)
}

func cmdSetNX(c *call) error {
	_, err := c.tx.Set(c.keys[0], c.args[2], engine.SetOptions{If: engine.IfAbsent})
	return c.replyWhether(err)
}

func setWithExpiry(scale timeScale) func(*call) error {
	return func(c *call) error {
		return c.set(c.args[3], &setRequest{expiry: expiryOption{scale: scale, amount: c.args[2]}})
	}
}

func cmdGetSet(c *call) error { return c.set(c.args[2], &setRequest{get: true}) }

func cmdMSet(c *call) error {
	if len(c.args)%2 == 0 {
		return c.cmd.errArity()
	}
	c.out.OK()
	return c.setEvery()
}

func cmdMSetNX(c *call) error {
	if len(c.args)%2 == 0 {
		return c.cmd.errArity()
	}
	if slices.ContainsFunc(c.keys, func(k engine.Key) bool { return c.tx.Info(k).Exists() }) {
		c.out.Int(0)
		return nil
	}
	c.out.Int(1)
	return c.setEvery()
}

func (c *call) setEvery() error {
	// There is no rollback, so no value may be refused once one is set.
	limit := c.server.store.Limits().MaxValueBytes
	for i := range c.keys {
		if int64(len(c.args[2+2*i])) > limit {
			return engine.ErrTooLarge
		}
	}
	for i := range c.keys {
		if _, err := c.tx.Set(c.keys[i], c.args[2+2*i], engine.SetOptions{}); err != nil {
			return err
		}
	}
	return nil
}
