package rest

import (
	"math"
	"time"

	"kvsidecar/engine"
)

type verb uint8

const (
	verbGet verb = iota
	verbExists
	verbSet
	verbDelete
	verbIncr
	verbExpire
)

// operation is one step on one key. The single-key routes and batches both
// come down to it, which is why they behave alike.
type operation struct {
	verb verb
	// returns asks for the entry: as it was before a set or a delete, and as it
	// is after a change of expiry.
	returns   bool
	condition engine.Condition
	revision  engine.Seq
	expiry    expiry
	delta     int64
	key       []byte
	value     []byte
	meta      []byte
}

// require sets the operation's one condition.
func (op *operation) require(condition engine.Condition) error {
	if op.condition != engine.Always {
		return invalid("at most one of nx, xx and a revision to match may be given")
	}
	op.condition = condition
	return nil
}

// expiry is a change of deadline. The zero value means no deadline.
type expiry struct {
	kind expiryKind
	ms   int64
}

type expiryKind uint8

const (
	expiryNone expiryKind = iota
	expiryKeep
	expiryIn
	expiryAt
)

// expireIn checks a time to live of n units.
func expireIn(name string, n uint64, unit time.Duration) (expiry, error) {
	if n == 0 {
		return expiry{}, invalid("%s must be at least 1", name)
	}
	if n > uint64((math.MaxInt64-time.Now().UnixMilli())/unit.Milliseconds()) {
		return expiry{}, invalid("%s is too far in the future", name)
	}
	return expiry{expiryIn, int64(n) * unit.Milliseconds()}, nil
}

// expireAt checks a Unix time of n units.
func expireAt(name string, n uint64, unit time.Duration) (expiry, error) {
	if n > uint64(math.MaxInt64/unit.Milliseconds()) {
		return expiry{}, invalid("%s is too far in the future", name)
	}
	// The engine reads 0 as no deadline; 1 is just as long ago.
	return expiry{expiryAt, max(int64(n)*unit.Milliseconds(), 1)}, nil
}

func (e expiry) deadlineMs(nowMs int64) int64 {
	if e.kind == expiryIn {
		return nowMs + min(e.ms, math.MaxInt64-nowMs)
	}
	return e.ms
}

// outcome is what an operation leaves for its reply, apart from an entry.
type outcome struct {
	// found says that an exists found its key, or that an entry was returned.
	found    bool
	revision engine.Seq // of a set
	sum      int64      // of an incr
}

// keeper copies what a reply needs of an entry. It runs inside the
// transaction, before any change, and its error cancels the operation.
type keeper func(c *call, item engine.Item, nowMs int64) error

func (op *operation) engineKey(c *call) engine.Key {
	return c.store().Key(c.ns, op.key, op.returns || op.verb == verbIncr)
}

// run applies op to k in a transaction of its own.
func (c *call) run(op *operation, k engine.Key, keep keeper) (outcome, error) {
	c.keys[0] = k
	c.plan = engine.Plan{Keys: c.keys[:], Bytes: len(op.key) + len(op.value) + len(op.meta)}
	switch op.verb {
	case verbSet:
		c.values[0] = op.value
		c.plan.Access, c.plan.Values = engine.Grows, c.values[:]
	case verbIncr:
		c.plan.Access = engine.Grows
	case verbDelete, verbExpire:
		c.plan.Access = engine.Writes
	}
	tx, err := c.begin()
	if err != nil {
		return outcome{}, err
	}
	defer c.end(tx)

	var result outcome
	deadlineMs := op.expiry.deadlineMs(tx.NowMs())
	if op.returns {
		item, err := tx.Get(k)
		if err != nil {
			return outcome{}, err
		}
		if op.verb == verbExpire {
			item.DeadlineMs = deadlineMs
		}
		if result.found = item.Exists(); result.found {
			if err := keep(c, item, tx.NowMs()); err != nil {
				return outcome{}, err
			}
		}
	}
	switch op.verb {
	case verbExists:
		result.found = tx.Info(k).Exists()
	case verbSet:
		result.revision, err = tx.Set(k, op.value, engine.SetOptions{
			If: op.condition, Revision: op.revision, Meta: op.meta,
			DeadlineMs: deadlineMs, KeepDeadline: op.expiry.kind == expiryKeep,
		})
	case verbDelete:
		if op.condition == engine.IfRevision {
			err = tx.DeleteRevision(k, op.revision)
		} else {
			tx.Delete(k)
		}
	case verbIncr:
		result.sum, err = tx.IncrBy(k, op.delta)
	case verbExpire:
		switch {
		case !tx.Info(k).Exists():
			err = errNoSuchKey
		case deadlineMs == 0:
			tx.Persist(k)
		default:
			tx.SetDeadline(k, deadlineMs)
		}
	}
	return result, err
}
