package feed

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"math"
	"time"

	"kvsidecar/engine"
)

const (
	// loadKeys and partBytes bound the values that are read, and then held for
	// the client, at one time. A single value may be larger.
	loadKeys  = 128
	partBytes = 256 << 10
	// busyPause is the wait between tries while a script has overrun.
	busyPause = 50 * time.Millisecond
)

var errNoMemory = fmt.Errorf("%w: no memory to buffer a watched value", engine.ErrFull)

// catchUp sends a watcher everything up to the moment it began.
type catchUp struct {
	*Watcher
	ctx context.Context
	// until divides the catch-up from the backlog.
	until engine.Seq
	// durable is a revision that is known to have been synced.
	durable engine.Seq
	// part collects events for the next hand-over.
	part              queue
	windowChargeBytes int64
}

func (c *catchUp) store() *engine.Store { return c.feed.store }

func (c *catchUp) run(since engine.Seq) error {
	defer c.part.discard(c.feed)
	plan := engine.Plan{Access: engine.AllKeys}
	if !c.byPrefix {
		plan = engine.Plan{}
		for _, name := range c.names {
			plan.Keys = append(plan.Keys, c.store().Key(c.ns, []byte(name), false))
		}
	}
	// The watcher is registered and its keys are locked, so each change is
	// either complete and at most until, or later and bound for the backlog.
	present := window{through: math.MaxUint64}
	var missing [][]byte
	err := c.do(&plan, func(tx *engine.Tx) error {
		for _, k := range plan.Keys {
			info := tx.Info(k)
			if present.offer(k.Name, info); info.Type != engine.TypeString {
				missing = append(missing, k.Name)
			}
		}
		c.until = tx.Newest()
		c.cover(c.until)
		return nil
	})
	if err != nil {
		return err
	}

	if since == 0 {
		err = c.sendState(&present, nil)
	} else if err = c.sendHistory(since); errors.Is(err, engine.ErrNoHistory) {
		c.part.push(&Event{Kind: Reset})
		err = c.sendState(&present, missing)
	}
	if err == nil {
		err = c.stage(c.ctx, &c.part)
	}
	if err == nil {
		c.finishCatchUp()
	}
	return err
}

// sendHistory returns engine.ErrNoHistory only if it has sent nothing.
func (c *catchUp) sendHistory(since engine.Seq) error {
	var history *engine.History
	err := c.patiently(func() (err error) {
		history, err = c.store().History(c.ctx, engine.Span{NS: c.ns, After: since, Through: c.until, Matches: c.matches})
		return err
	})
	if err != nil {
		return err
	}
	defer history.Close()
	if err = history.Replay(c.ctx, c.send); errors.Is(err, engine.ErrNoHistory) {
		return ErrLagged
	}
	return err
}

// do runs a transaction whose lookups do not count as a client's.
func (c *catchUp) do(plan *engine.Plan, fn func(*engine.Tx) error) error {
	return c.patiently(func() error {
		return c.store().Do(c.ctx, plan, func(tx *engine.Tx) error {
			tx.Reading(false)
			return fn(tx)
		})
	})
}

// patiently waits out a script that has overrun.
func (c *catchUp) patiently(try func() error) error {
	for c.ctx.Err() == nil {
		if err := try(); !errors.Is(err, engine.ErrBusy) {
			return err
		}
		select {
		case <-time.After(busyPause):
		case <-c.ctx.Done():
		}
	}
	return c.ctx.Err()
}

func (c *catchUp) sendState(present *window, missing [][]byte) error {
	if c.byPrefix {
		return c.sendPrefixState()
	}
	if err := c.sendWindow(present); err != nil {
		return err
	}
	for _, name := range missing {
		if err := c.send(name, at(c.until)); err != nil {
			return err
		}
	}
	return nil
}

// sendUnchanged sends, in order, those of the keys that are as they were at
// c.until. The backlog has the news of the others.
func (c *catchUp) sendUnchanged(keys []engine.Key) error {
	unchanged := func(info engine.Info) bool { return info.Type == engine.TypeString && info.Revision <= c.until }
	for len(keys) > 0 {
		// Sizes come first, to learn how many values may be loaded together.
		taken := 0
		err := c.do(&engine.Plan{Keys: keys}, func(tx *engine.Tx) error {
			for total := int64(0); taken < len(keys) && total < partBytes; taken++ {
				sizeBytes, _ := tx.Usage(keys[taken])
				total += sizeBytes
				keys[taken].Load = unchanged(tx.Info(keys[taken]))
			}
			return nil
		})
		if err != nil {
			return err
		}
		atRisk := false
		err = c.do(&engine.Plan{Keys: keys[:taken]}, func(tx *engine.Tx) error {
			for _, k := range keys[:taken] {
				if info := tx.Info(k); !k.Load || !unchanged(info) {
					atRisk = atRisk || !info.Exists() || info.Revision > c.durable
					continue
				}
				item, err := tx.Get(k)
				if err == nil {
					err = c.collect(k.Name, item)
				}
				if err != nil {
					return err
				}
			}
			return nil
		})
		if err == nil && atRisk {
			err = c.secureOmissions()
		}
		if err == nil {
			err = c.stage(c.ctx, &c.part)
		}
		if err != nil {
			return err
		}
		keys = keys[taken:]
	}
	return nil
}

// secureOmissions syncs the changes for which keys are left out of the state so
// far. A client may resume from the old revision of any key in it, and could not
// be told that a power cut had brought back one that it was never sent.
func (c *catchUp) secureOmissions() (err error) {
	if !c.byPrefix && len(c.names) == 1 {
		return nil
	}
	if c.durable, err = c.store().Released(); err != nil {
		return err
	}
	return c.store().SyncAcknowledged()
}

// collect adds an event to the part. It does not block.
func (c *catchUp) collect(key []byte, item engine.Item) error {
	item.Value, item.Meta = bytes.Clone(item.Value), bytes.Clone(item.Meta)
	e := c.feed.newEvent(key, item)
	if e == nil {
		return errNoMemory
	}
	c.part.push(e)
	c.feed.release(e)
	return nil
}

// send is collect for use outside a transaction, where it can wait for the client.
func (c *catchUp) send(key []byte, item engine.Item) error {
	if err := c.collect(key, item); err != nil || c.part.sizeBytes < partBytes {
		return err
	}
	return c.stage(c.ctx, &c.part)
}
