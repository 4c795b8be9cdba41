package resp

import (
	"slices"
	"sync"

	"kvsidecar/engine"
)

func init() {
	const flags = flagNoScript | flagLoading | flagStale | flagFast | flagAllowBusy
	register(aclTransaction, []command{
		{name: "watch", arity: -2, flags: flags | flagImmediate, keys: everyKey, run: cmdWatch,
			differs: "Subscribes to changes instead when it ends in `SINCE rev` under RESP3, or with `--watch-streams`."},
		{name: "unwatch", arity: 1, flags: flags, run: cmdUnwatch},
	})
}

// A watchedKey guards one client's next EXEC.
type watchedKey struct {
	client  *client
	key     engine.Key
	name    string
	existed bool
}

const watchedKeyBytes = 192

// watchTable finds the clients whose EXEC a change must abort.
type watchTable struct {
	mu       sync.Mutex
	keys     keyMap[[]*watchedKey]
	observer observer
}

func (t *watchTable) init(s *Server) {
	t.keys = keyMap[[]*watchedKey]{}
	t.observer = observer{store: s.store, fn: t.observe}
}

func (t *watchTable) observe(effects []engine.Effect) {
	t.mu.Lock()
	defer t.mu.Unlock()
	for i := range effects {
		e := &effects[i]
		if isStreamUpkeep(e) {
			continue
		}
		t.keys.touchedBy(e, func(watchers []*watchedKey) {
			for _, w := range watchers {
				// A key that had already expired is not changed by going away.
				if w.existed || e.Kind == engine.Changed {
					w.client.watchBroken.Store(true)
				}
			}
		})
	}
}

func cmdWatch(c *call) error {
	cl, t := c.client, &c.server.watches
	if cl.multi != nil {
		return replyError("ERR WATCH inside MULTI is not allowed")
	}
	if c.watchSubscribes() {
		return c.watchKeys()
	}
	c.tx.Reading(false)
	for _, key := range c.keys {
		if err := cl.hold(watchedKeyBytes + 2*len(key.Name)); err != nil {
			cl.watchBroken.Store(true) // A guard with a gap must not let EXEC through.
			return err
		}
		key.Name = slices.Clone(key.Name)
		w := &watchedKey{client: cl, key: key, name: string(key.Name), existed: c.tx.Info(key).Exists()}
		if t.add(w) {
			cl.watched = append(cl.watched, w)
		} else {
			cl.letGo(watchedKeyBytes + 2*len(key.Name))
		}
	}
	c.out.OK()
	return nil
}

// add returns false if the client watches the key already.
func (t *watchTable) add(w *watchedKey) bool {
	t.mu.Lock()
	defer t.mu.Unlock()
	watchers := t.keys[w.key.NS].byName[w.name]
	if slices.ContainsFunc(watchers, func(other *watchedKey) bool { return other.client == w.client }) {
		return false
	}
	t.keys.put(w.key.NS, w.name, append(watchers, w))
	t.observer.set(true)
	return true
}

func cmdUnwatch(c *call) error {
	if c.client.in(following) {
		c.client.stopFollowing()
		c.client.conn.Close()
		return nil
	}
	c.client.unwatchAll()
	c.out.OK()
	return nil
}

// watchesHold also catches what raises no effect on a key: a deadline that has
// passed unnoticed, and a key that SWAPDB brought in.
func (cl *client) watchesHold(tx *engine.Tx) bool {
	tx.Reading(false)
	return !cl.watchBroken.Load() &&
		!slices.ContainsFunc(cl.watched, func(w *watchedKey) bool { return tx.Info(w.key).Exists() != w.existed })
}

func (cl *client) unwatchAll() {
	if len(cl.watched) > 0 {
		cl.server.watches.remove(cl.watched)
		for _, w := range cl.watched {
			cl.letGo(watchedKeyBytes + 2*len(w.name))
		}
		cl.watched = nil
	}
	if cl.watchBroken.Load() {
		cl.watchBroken.Store(false)
	}
}

func (t *watchTable) remove(watched []*watchedKey) {
	t.mu.Lock()
	defer t.mu.Unlock()
	for _, w := range watched {
		if others := without(t.keys[w.key.NS].byName[w.name], w); len(others) > 0 {
			t.keys.put(w.key.NS, w.name, others)
		} else {
			t.keys.remove(w.key.NS, w.name)
		}
	}
	t.observer.set(len(t.keys) > 0)
}

// without removes item from s, in place and keeping the order.
func without[T comparable](s []T, item T) []T {
	if i := slices.Index(s, item); i >= 0 {
		return slices.Delete(s, i, i+1)
	}
	return s
}
